//! What a table's columns, key, indexes and constraints are.
//!
//! Expressions are kept as SQL text: nothing at this level can evaluate them.

use coppice_types::{SqlType, Value};

use crate::shape::Shape;

/// Stays with a column through renames and changes of type. Random, so that two branches never pick the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub(crate) u64);

impl ColumnId {
    /// The hidden column that keys a table with no primary key.
    pub(crate) const ROW_NUMBER: Self = Self(0);
    /// Where a row came from, while it is being sorted.
    pub(crate) const ORIGIN: Self = Self(1);
    /// No row group has this column, so it reads as its fill.
    pub(crate) const ABSENT: Self = Self(2);
    const FIRST_FREE: u64 = 16;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    /// What follows DEFAULT: a literal, `CURRENT_TIMESTAMP`, or an expression in parentheses.
    pub default: Option<String>,
    /// What follows ON UPDATE.
    pub on_update: Option<String>,
    pub generated: Option<Generated>,
    pub auto_increment: bool,
    pub comment: String,
    /// The value in rows written before the column existed. Unlike the default, it never changes.
    pub fill: Value,
}

/// A column computed from others. Its values are stored whether or not it was declared STORED.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generated {
    pub sql: String,
    pub declared_stored: bool,
}

impl Column {
    /// A nullable column with a new id.
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self {
            id: ColumnId(rand::random_range(ColumnId::FIRST_FREE..=u64::MAX)),
            name: name.into(),
            ty,
            nullable: true,
            default: None,
            on_update: None,
            generated: None,
            auto_increment: false,
            comment: String::new(),
            fill: Value::Null,
        }
    }

    /// The default as an expression. That of a TIMESTAMP is kept in UTC, whatever the zone of whoever inserts.
    pub fn default_sql(&self) -> Option<String> {
        let sql = self.default.as_ref()?;
        let time = sql.strip_suffix('\'').filter(|_| matches!(self.ty, SqlType::Timestamp(_)));
        Some(time.map_or_else(|| sql.clone(), |time| format!("{time}+00:00'")))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub unique: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub name: String,
    pub sql: String,
    pub enforced: bool,
}

/// What happens to child rows when their parent row is deleted or its key changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReferentialAction {
    #[default]
    NoAction,
    Restrict,
    Cascade,
    SetNull,
}

/// Names its parent, since a dump may create the child first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub parent_table: String,
    pub parent_columns: Vec<String>,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
}

/// A stored row has a value for each column, in order. If there is no primary key it has one more at the end:
/// a hidden BIGINT row number, which serves as the key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    pub columns: Vec<Column>,
    pub primary_key: Vec<ColumnId>,
    pub indexes: Vec<Index>,
    pub checks: Vec<Check>,
    pub foreign_keys: Vec<ForeignKey>,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    #[error("a table needs at least one column")]
    NoColumns,
    #[error("a table can have at most {} columns", Schema::COLUMNS_MAX)]
    TooManyColumns,
    #[error("duplicate column name '{0}'")]
    DuplicateColumn(String),
    #[error("duplicate key or constraint name '{0}'")]
    DuplicateConstraint(String),
    #[error("key or constraint '{0}' uses a column that the table does not have, or uses one twice")]
    BadKeyColumns(String),
    #[error("primary key column '{0}' must be NOT NULL")]
    NullableKey(String),
    #[error("column '{name}' cannot be stored as {ty}")]
    UnstorableType { name: String, ty: SqlType },
}

/// Names of columns, keys and constraints match in any letter case.
pub fn same_name(left: &str, right: &str) -> bool {
    left.chars().flat_map(char::to_lowercase).eq(right.chars().flat_map(char::to_lowercase))
}

impl Schema {
    pub const COLUMNS_MAX: usize = 4096;

    /// Makes the columns at `primary_key` NOT NULL.
    pub fn new(mut columns: Vec<Column>, primary_key: &[usize]) -> Self {
        primary_key.iter().for_each(|position| columns[*position].nullable = false);
        let primary_key = primary_key.iter().map(|position| columns[*position].id).collect();
        Self { columns, primary_key, ..Self::default() }
    }

    pub fn is_keyless(&self) -> bool {
        self.primary_key.is_empty()
    }

    pub fn position_named(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| same_name(&column.name, name))
    }

    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().position(|column| column.id == id)
    }

    /// Where a column of another version is in this one: by id, or else by name if neither schema knows the
    /// other's id, as when both sides added it.
    pub fn counterpart(&self, column: &Column, its_schema: &Self) -> Option<usize> {
        let by_name =
            self.position_named(&column.name).filter(|found| its_schema.position(self.columns[*found].id).is_none());
        self.position(column.id).or(by_name)
    }

    /// Whether both versions have a primary key, and equal keys mean the same row in both.
    pub fn has_key_of(&self, other: &Self) -> bool {
        let key = other.positions(&other.primary_key).into_iter().map(|at| self.counterpart(&other.columns[at], other));
        key.eq(self.key_positions().into_iter().map(Some)) && Shape::of(self).has_same_keys(&Shape::of(other))
    }

    /// Whether the two read the same to a user, whatever their ids and fills.
    pub fn looks_like(&self, other: &Self) -> bool {
        self == other || self.definition() == other.definition()
    }

    pub fn names(&self, ids: &[ColumnId]) -> Vec<String> {
        self.positions(ids).into_iter().map(|position| self.columns[position].name.clone()).collect()
    }

    /// The positions of a key's or constraint's columns.
    pub fn positions(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter().filter_map(|id| self.position(*id)).collect()
    }

    /// Where a stored row has its key: the primary key, or else the hidden row number.
    pub fn key_positions(&self) -> Vec<usize> {
        if self.is_keyless() { vec![self.columns.len()] } else { self.positions(&self.primary_key) }
    }

    /// The number of values in a stored row.
    pub fn stored_width(&self) -> usize {
        self.columns.len() + usize::from(self.is_keyless())
    }

    pub fn stored_type(&self, position: usize) -> &SqlType {
        self.columns.get(position).map_or(&SqlType::BIGINT, |column| &column.ty)
    }

    /// The columns that an index holds, in its order: its own, then the rest of the row's key.
    pub fn index_positions(&self, index: usize) -> Vec<usize> {
        let mut positions = self.positions(&self.indexes[index].columns);
        let rest: Vec<_> = self.key_positions().into_iter().filter(|position| !positions.contains(position)).collect();
        positions.extend(rest);
        positions
    }

    pub fn validate(&self) -> Result<(), SchemaError> {
        match self.columns.len() {
            0 => return Err(SchemaError::NoColumns),
            1..=Self::COLUMNS_MAX => {}
            _ => return Err(SchemaError::TooManyColumns),
        }
        if let Some(name) = repeated_name(self.columns.iter().map(|column| &column.name)) {
            return Err(SchemaError::DuplicateColumn(name));
        }
        for Column { id, name, ty, nullable, .. } in &self.columns {
            if matches!(ty, SqlType::Null | SqlType::Truth) {
                return Err(SchemaError::UnstorableType { name: name.clone(), ty: ty.clone() });
            }
            if *nullable && self.primary_key.contains(id) {
                return Err(SchemaError::NullableKey(name.clone()));
            }
        }
        let repeated = repeated_name(self.indexes.iter().map(|index| &index.name))
            .or_else(|| repeated_name(self.checks.iter().map(|check| &check.name)))
            .or_else(|| repeated_name(self.foreign_keys.iter().map(|key| &key.name)));
        if let Some(name) = repeated {
            return Err(SchemaError::DuplicateConstraint(name));
        }
        let primary = (!self.is_keyless()).then_some(("PRIMARY", &self.primary_key));
        let indexes = self.indexes.iter().map(|index| (index.name.as_str(), &index.columns));
        let foreign_keys = self.foreign_keys.iter().map(|key| (key.name.as_str(), &key.columns));
        for (name, ids) in primary.into_iter().chain(indexes).chain(foreign_keys) {
            let distinct: std::collections::BTreeSet<_> = self.positions(ids).into_iter().collect();
            if ids.is_empty() || distinct.len() != ids.len() {
                return Err(SchemaError::BadKeyColumns(name.to_owned()));
            }
        }
        Ok(())
    }
}

fn repeated_name<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut seen = std::collections::HashSet::new();
    names.find(|name| !seen.insert(name.to_lowercase())).cloned()
}
