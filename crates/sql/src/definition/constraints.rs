//! Adds and drops the keys and constraints of a schema, and names them as MySQL does.

use coppice_dialect::parse::{ConstraintKind, ForeignKeyDefinition};
use coppice_rows::sql_error;
use coppice_table::{Check, ColumnId, ForeignKey, Index, ReferentialAction, Schema, same_name};
use coppice_types::SqlType;

use super::check_name;
use super::edit::Edit;
use crate::{Error, Result};

const PRIMARY: &str = "PRIMARY";

pub(super) fn cannot_drop(name: &str) -> Error {
    Error::new(1091, "42000", format!("Can't DROP '{name}'; check that column/key exists"))
}

pub(super) fn unknown_check(name: &str) -> Error {
    Error::new(3821, "HY000", format!("Check constraint '{name}' is not found in the table."))
}

/// `prefix` and one more than the highest number that follows it in `taken`.
fn numbered<'a>(prefix: &str, taken: impl Iterator<Item = &'a String>) -> String {
    let highest = taken.filter_map(|name| name.strip_prefix(prefix)?.parse::<u32>().ok()).max();
    format!("{prefix}{}", u64::from(highest.unwrap_or(0)) + 1)
}

/// Whether it removed anything.
fn remove<T>(items: &mut Vec<T>, is_named: impl Fn(&T) -> bool) -> bool {
    items.iter().position(is_named).map(|index| items.remove(index)).is_some()
}

fn can_refer(child: &SqlType, parent: &SqlType) -> bool {
    match (child, parent) {
        (SqlType::Char(_) | SqlType::VarChar(_), SqlType::Char(_) | SqlType::VarChar(_)) => true,
        (SqlType::Decimal { .. }, SqlType::Decimal { .. }) => child.scale() == parent.scale(),
        _ => child.arrow() == parent.arrow(),
    }
}

impl Edit<'_> {
    fn key_columns(&self, names: &[String]) -> Result<Vec<ColumnId>> {
        let id = |name: &String| match self.schema.position_named(name).map(|position| &self.schema.columns[position]) {
            Some(column) if column.ty == SqlType::Json => {
                Err(Error::new(3152, "42000", format!("JSON column '{name}' cannot be in a key")))
            }
            Some(column) => Ok(column.id),
            None => Err(Error::new(1072, "42000", format!("Key column '{name}' doesn't exist in table"))),
        };
        names.iter().map(id).collect()
    }

    /// Whether the primary key or an index starts with these columns.
    pub(super) fn has_index_on(&self, columns: &[ColumnId]) -> bool {
        self.schema.primary_key.starts_with(columns)
            || self.schema.indexes.iter().any(|index| index.columns.starts_with(columns))
    }

    pub(super) fn add_primary_key(&mut self, names: &[String]) -> Result<()> {
        if !self.schema.is_keyless() {
            return Err(Error::new(1068, "42000", "Multiple primary key defined"));
        }
        let key = self.key_columns(names)?;
        if key.iter().any(|id| self.declared_nullable.contains(id)) {
            return Err(Error::new(1171, "42000", "All parts of a PRIMARY KEY must be NOT NULL"));
        }
        self.schema.columns.iter_mut().for_each(|column| column.nullable &= !key.contains(&column.id));
        self.schema.primary_key = key;
        Ok(())
    }

    fn is_index_name_taken(&self, name: &str) -> bool {
        same_name(name, PRIMARY) || self.schema.indexes.iter().any(|index| same_name(&index.name, name))
    }

    fn check_index_name(&self, name: &str) -> Result<()> {
        check_name("index", 1280, name)?;
        match self.is_index_name_taken(name) {
            true if same_name(name, PRIMARY) => {
                Err(Error::new(1280, "42000", format!("Incorrect index name '{name}'")))
            }
            true => Err(Error::new(1061, "42000", format!("Duplicate key name '{name}'"))),
            false => Ok(()),
        }
    }

    pub(super) fn add_index(&mut self, name: Option<&str>, names: &[String], unique: bool) -> Result<()> {
        let columns = self.key_columns(names)?;
        let first = self.schema.names(&columns[..1]).concat();
        let mut candidates = std::iter::once(first.clone()).chain((2..).map(|number| format!("{first}_{number}")));
        let name = match name {
            Some(name) => self.check_index_name(name).map(|()| name.to_owned())?,
            None => candidates.find(|name| !self.is_index_name_taken(name)).unwrap_or_default(),
        };
        self.schema.indexes.push(Index { name, columns, unique });
        Ok(())
    }

    pub(super) fn rename_index(&mut self, from: &str, to: &str) -> Result<()> {
        if !same_name(from, to) {
            self.check_index_name(to)?;
        }
        let index = self.schema.indexes.iter_mut().find(|index| same_name(&index.name, from));
        let unknown = || Error::new(1176, "42000", format!("Key '{from}' doesn't exist in table '{}'", self.table));
        to.clone_into(&mut index.ok_or_else(unknown)?.name);
        Ok(())
    }

    pub(super) fn add_check(&mut self, name: Option<&str>, sql: &str, enforced: bool) -> Result<()> {
        let taken = self.schema.checks.iter().map(|check| &check.name);
        let name = name.map_or_else(|| numbered(&format!("{}_chk_", self.table), taken), str::to_owned);
        if self.schema.checks.iter().any(|check| same_name(&check.name, &name)) {
            return Err(Error::new(3822, "HY000", format!("Duplicate check constraint name '{name}'.")));
        }
        // A dump wraps the condition in the second pair of parentheses that SHOW CREATE TABLE adds.
        let is_wrapped = matches!(coppice_dialect::parse::parse_expr(sql)?, sqlparser::ast::Expr::Nested(_));
        let sql = if is_wrapped { &sql[1..sql.len() - 1] } else { sql };
        self.schema.checks.push(Check { name, sql: sql.to_owned(), enforced });
        Ok(())
    }

    pub(super) fn add_foreign_key(&mut self, definition: &ForeignKeyDefinition) -> Result<()> {
        let ForeignKeyDefinition { name, index_name, parent, on_delete, on_update, .. } = definition;
        if parent.database.as_ref().is_some_and(|database| database != self.database) {
            return Err(Error::unsupported("a foreign key to another database"));
        }
        let columns = self.key_columns(&definition.columns)?;
        if !self.has_index_on(&columns) {
            self.add_index(name.as_deref().or(index_name.as_deref()), &definition.columns, false)?;
        }
        let taken = self.schema.foreign_keys.iter().map(|key| &key.name);
        let name = name.clone().unwrap_or_else(|| numbered(&format!("{}_ibfk_", self.table), taken));
        if self.schema.foreign_keys.iter().any(|key| same_name(&key.name, &name)) {
            return Err(Error::new(1826, "HY000", format!("Duplicate foreign key constraint name '{name}'")));
        }
        let mut parent_columns = definition.parent_columns.clone();
        match self.schema_of(&parent.name)? {
            Some(schema) if parent_columns.is_empty() => parent_columns = schema.names(&schema.primary_key),
            None if self.session.number_variable("foreign_key_checks") == 1 => {
                return Err(Error::new(
                    1824,
                    "HY000",
                    format!("Failed to open the referenced table '{}'", parent.name),
                ));
            }
            _ => {}
        }
        if parent_columns.len() != columns.len() {
            let message =
                format!("Incorrect foreign key definition for '{name}': Key reference and table reference don't match");
            return Err(Error::new(1239, "42000", message));
        }
        let parent_table = parent.name.clone();
        let key =
            ForeignKey { name, columns, parent_table, parent_columns, on_delete: *on_delete, on_update: *on_update };
        self.schema_of(&parent.name)?.map_or(Ok(()), |parent| check_reference(&self.schema, &key, &parent, &parent))?;
        self.schema.foreign_keys.push(key);
        Ok(())
    }

    fn schema_of(&self, table: &str) -> Result<Option<Schema>> {
        if table == self.table {
            return Ok(Some(self.schema.clone()));
        }
        Ok(self.root.table(table).map_err(sql_error)?.map(|table| Schema::clone(table.schema())))
    }

    /// The foreign keys that there were, from and to this table, must still have their types and indexes.
    pub(super) fn check_foreign_keys(&self, original: &Schema) -> Result<()> {
        for key in self.schema.foreign_keys.iter().filter(|key| original.foreign_keys.contains(key)) {
            if !self.has_index_on(&key.columns) {
                return Err(Error::new(
                    1553,
                    "HY000",
                    format!("Cannot drop an index that foreign key constraint '{}' needs", key.name),
                ));
            }
            match self.schema_of(&key.parent_table)? {
                Some(_) if key.parent_table == self.table => {
                    check_reference(&self.schema, key, original, &self.schema)?
                }
                Some(parent) => check_reference(&self.schema, key, &parent, &parent)?,
                None => {}
            }
        }
        let named_by = if original.columns.is_empty() { &self.schema } else { original };
        for child in self.root.children_of(self.table).filter(|child| *child != self.table) {
            let child = self.schema_of(child)?.unwrap_or_default();
            let mut keys = child.foreign_keys.iter().filter(|key| key.parent_table == self.table);
            keys.try_for_each(|key| check_reference(&child, key, named_by, &self.schema))?;
        }
        Ok(())
    }

    pub(super) fn drop_constraint(&mut self, kind: ConstraintKind, name: &str) -> Result<()> {
        let is = |wanted| kind == wanted || kind == ConstraintKind::Any;
        let Schema { primary_key, indexes, checks, foreign_keys, .. } = &mut self.schema;
        let is_dropped = (is(ConstraintKind::Check) && remove(checks, |check| same_name(&check.name, name)))
            || (is(ConstraintKind::ForeignKey) && remove(foreign_keys, |key| same_name(&key.name, name)))
            || (is(ConstraintKind::Index) && remove(indexes, |index| same_name(&index.name, name)))
            || (is(ConstraintKind::Index) && same_name(name, PRIMARY) && !std::mem::take(primary_key).is_empty());
        match kind {
            _ if is_dropped => Ok(()),
            ConstraintKind::Check => Err(unknown_check(name)),
            ConstraintKind::Any => Err(Error::new(3940, "HY000", format!("Constraint '{name}' does not exist."))),
            _ => Err(cannot_drop(name)),
        }
    }
}

/// `named_by` is the version of `parent` whose column names the key uses.
fn check_reference(child: &Schema, key: &ForeignKey, named_by: &Schema, parent: &Schema) -> Result<()> {
    let ForeignKey { name, parent_table, .. } = key;
    let mut referenced = Vec::new();
    for (position, parent_name) in child.positions(&key.columns).into_iter().zip(&key.parent_columns) {
        let own = &child.columns[position];
        let found = named_by.position_named(parent_name).and_then(|at| parent.position(named_by.columns[at].id));
        let Some(target) = found.map(|at| &parent.columns[at]) else {
            let message = format!(
                "Missing column '{parent_name}' for constraint '{name}' in the referenced table '{parent_table}'"
            );
            return Err(Error::new(3734, "HY000", message));
        };
        if !can_refer(&own.ty, &target.ty) {
            let columns = format!("Referencing column '{}' and referenced column '{parent_name}'", own.name);
            return Err(Error::new(
                3780,
                "HY000",
                format!("{columns} in foreign key constraint '{name}' are incompatible."),
            ));
        }
        if !own.nullable && [key.on_delete, key.on_update].contains(&ReferentialAction::SetNull) {
            let message = format!(
                "Column '{}' cannot be NOT NULL: needed in a foreign key constraint '{name}' SET NULL",
                own.name
            );
            return Err(Error::new(1830, "HY000", message));
        }
        referenced.push(target.id);
    }
    if parent.primary_key == referenced
        || parent.indexes.iter().any(|index| index.unique && index.columns == referenced)
    {
        return Ok(());
    }
    Err(Error::new(
        6125,
        "HY000",
        format!("Missing unique key for constraint '{name}' in the referenced table '{parent_table}'"),
    ))
}
