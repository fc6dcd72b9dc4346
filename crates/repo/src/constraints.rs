//! Finding the rows that break a constraint after a bulk change or a merge. Only what changed is looked at.

use std::fmt;

use coppice_table::{Batch, Check, Diff, ForeignKey, Index, KeyRange, Schema, Table};
use coppice_types::{Value, convert, key, value_at};
use foldhash::HashSet;

use crate::{Error, Host, Result, Root};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rule {
    NotNull(String),
    Unique(Index),
    Check(Check),
    ForeignKey(ForeignKey),
}

impl Rule {
    /// Of the constraint, or of the NOT NULL column.
    pub fn name(&self) -> &str {
        match self {
            Self::NotNull(name) | Self::Unique(Index { name, .. }) | Self::Check(Check { name, .. }) => name,
            Self::ForeignKey(key) => &key.name,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::NotNull(_) => "not null",
            Self::Unique(_) => "unique index",
            Self::Check(_) => "check constraint",
            Self::ForeignKey(_) => "foreign key",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub table: String,
    pub rule: Rule,
    /// The stored row.
    pub row: Vec<Value>,
    /// The values that break the rule; for a CHECK or NOT NULL, the row's primary key or else all of them.
    pub values: Vec<String>,
}

impl Violation {
    pub(crate) fn new(table: &str, schema: &Schema, rule: Rule, row: Vec<Value>) -> Self {
        let positions = match &rule {
            Rule::Unique(Index { columns, .. }) | Rule::ForeignKey(ForeignKey { columns, .. }) => {
                schema.positions(columns)
            }
            _ if schema.is_keyless() => (0..schema.columns.len()).collect(),
            _ => schema.key_positions(),
        };
        Self {
            table: table.to_owned(),
            rule,
            values: positions.iter().map(|position| row[*position].to_string()).collect(),
            row,
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (table, name, values) = (&self.table, self.rule.name(), self.values.join("-"));
        match &self.rule {
            Rule::NotNull(_) => {
                write!(f, "column '{name}' cannot be null, but is in row '{values}' of table '{table}'")
            }
            Rule::Unique(_) => write!(f, "duplicate entry '{values}' for key '{table}.{name}'"),
            Rule::Check(_) => write!(f, "check constraint '{name}' is violated by row '{values}' of table '{table}'"),
            Rule::ForeignKey(key) => write!(
                f,
                "cannot add or update a child row: foreign key constraint '{name}' of table '{table}' finds no '{values}' in table '{}'",
                key.parent_table
            ),
        }
    }
}

impl From<Violation> for Error {
    fn from(violation: Violation) -> Self {
        Self::Violation(Box::new(violation))
    }
}

/// `None` if one is NULL, which no key or foreign key is concerned with.
pub(crate) fn values_at(row: &[Value], positions: &[usize]) -> Option<Vec<Value>> {
    positions.iter().map(|position| Some(row[*position].clone()).filter(|value| !value.is_null())).collect()
}

pub(crate) fn parent_positions(foreign_key: &ForeignKey, parent: &Schema) -> Option<Vec<usize>> {
    foreign_key.parent_columns.iter().map(|name| parent.position_named(name)).collect()
}

/// Finds rows by their values in some columns: through a key that starts with those, or else by reading them all.
pub(crate) struct Lookup<'a> {
    table: &'a Table,
    positions: &'a [usize],
}

impl<'a> Lookup<'a> {
    pub fn new(table: &'a Table, positions: &'a [usize]) -> Self {
        Self { table, positions }
    }

    /// `None` if the columns cannot hold these values.
    pub fn prefix(&self, values: &[Value]) -> Option<Vec<u8>> {
        let mut prefix = Vec::new();
        for (value, position) in values.iter().zip(self.positions) {
            key::push_value(&convert(value.clone(), self.table.schema().stored_type(*position)).ok()?, &mut prefix);
        }
        Some(prefix)
    }

    /// The keys of up to `limit` such rows.
    pub fn keys(&self, values: &[Value], limit: usize) -> Result<Vec<Vec<u8>>> {
        let (schema, mut row) = (self.table.schema(), Vec::new());
        let (key_positions, Some(prefix)) = (schema.key_positions(), self.prefix(values)) else {
            return Ok(Vec::new());
        };
        if key_positions == self.positions {
            return Ok(self.table.get(&prefix, &[], &mut row)?.then_some(prefix).into_iter().collect());
        }
        let index = (0..schema.indexes.len()).find(|index| schema.index_positions(*index).starts_with(self.positions));
        let range = if index.is_some() || key_positions.starts_with(self.positions) {
            KeyRange::prefix(&prefix)
        } else {
            KeyRange::all()
        };
        let (mut cursor, mut keys) =
            (self.table.cursor(index, range, false, &[self.positions, &key_positions].concat())?, Vec::new());
        while keys.len() < limit && cursor.next(&mut row)? {
            let (found, key) = row.split_at(self.positions.len());
            keys.extend((key::of_values(found) == prefix).then(|| key::of_values(key)));
        }
        Ok(keys)
    }
}

/// Checks `after`, taking for granted that `before` keeps its own constraints.
pub(crate) struct Audit<'a> {
    pub before: &'a Root,
    pub after: &'a Root,
    pub host: &'a dyn Host,
    /// How many violations of each rule are enough.
    pub limit: usize,
    pub checks_foreign_keys: bool,
}

impl Audit<'_> {
    pub fn table(&self, name: &str) -> Result<Vec<Violation>> {
        let (old, table) = (self.earlier(name)?, self.after.existing_table(name)?);
        let schema = table.schema();
        let old_rules = old.as_ref().map(|old| rules(old.schema())).unwrap_or_default();
        let mut violations = Vec::new();
        for rule in rules(schema) {
            let clean = old.as_ref().filter(|old| old_rules.contains(&rule) && keeps_types(old.schema(), schema));
            let keys = match &rule {
                Rule::NotNull(column) => self.null_rows(&table, clean, column)?,
                Rule::Unique(index) => {
                    let position = schema.indexes.iter().position(|other| other == index).unwrap_or_default();
                    table.unique_clashes(position, clean, self.limit)?
                }
                Rule::Check(check) => self.changed_rows(&table, clean, |rows| {
                    let broken =
                        self.host.check(schema, &check.sql, rows).map_err(|error| Error::Check(error.into()))?;
                    Ok(broken.set_indices().collect())
                })?,
                Rule::ForeignKey(key) if self.checks_foreign_keys => self.orphans(&table, clean, key)?,
                Rule::ForeignKey(_) => Vec::new(),
            };
            for key in keys.iter().take(self.limit) {
                violations
                    .extend(table.get_row(key)?.map(|row| Violation::new(name, schema, rule.clone(), row.to_vec())));
            }
        }
        Ok(violations)
    }

    fn earlier(&self, name: &str) -> Result<Option<Table>> {
        self.before.counterpart(name, self.after).map(|name| self.before.existing_table(name)).transpose()
    }

    fn null_rows(&self, table: &Table, clean: Option<&Table>, column: &str) -> Result<Vec<Vec<u8>>> {
        let position = table.schema().position_named(column).unwrap_or_default();
        if table.statistics(position)?.null_count == 0 {
            return Ok(Vec::new());
        }
        self.changed_rows(table, clean, |rows| {
            Ok(rows.columns[position].nulls().map(|nulls| (!nulls.inner()).set_indices().collect()).unwrap_or_default())
        })
    }

    /// The keys of those rows, added or changed since `clean`, that `pick` finds in their batch.
    fn changed_rows(
        &self,
        table: &Table,
        clean: Option<&Table>,
        mut pick: impl FnMut(&Batch) -> Result<Vec<usize>>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        for batch in Diff::new(clean, Some(table))?.batches()? {
            let batch = batch?;
            let rows = Batch { row_count: batch.row_count(), columns: batch.to }.filter(&batch.in_to)?;
            keys.extend(pick(&rows)?.into_iter().map(|row| table.key_of(&rows.row(row))));
            if keys.len() >= self.limit {
                break;
            }
        }
        Ok(keys)
    }

    /// New rows with no parent, and the children of parents that are gone.
    fn orphans(&self, table: &Table, clean: Option<&Table>, foreign_key: &ForeignKey) -> Result<Vec<Vec<u8>>> {
        let positions = table.schema().positions(&foreign_key.columns);
        let with_positions =
            |parent: Table| parent_positions(foreign_key, parent.schema()).map(|positions| (parent, positions));
        let parent = self.after.table(&foreign_key.parent_table)?.and_then(with_positions);
        let old_parent = self.earlier(&foreign_key.parent_table)?.and_then(with_positions);
        let mut known = HashSet::default();
        let mut has_parent = |values: Vec<Value>| -> Result<bool> {
            const KNOWN_MAX: usize = 1 << 20;
            let Some((parent, referenced)) = &parent else { return Ok(false) };
            if known.contains(&values) {
                return Ok(true);
            }
            let is_found = !Lookup::new(parent, referenced).keys(&values, 1)?.is_empty();
            known.extend((is_found && known.len() < KNOWN_MAX).then_some(values));
            Ok(is_found)
        };
        let cells = |columns: &[_], row, positions: &[usize]| -> Option<Vec<Value>> {
            let cell = |position: &usize| Some(value_at(&columns[*position], row)).filter(|value| !value.is_null());
            positions.iter().map(cell).collect()
        };
        let parents = parent.as_ref().zip(old_parent.as_ref());
        let mut keys = self.changed_rows(table, clean.filter(|_| parents.is_some()), |rows| {
            let mut orphans = Vec::new();
            for row in 0..rows.row_count {
                orphans
                    .extend((!cells(&rows.columns, row, &positions).map_or(Ok(true), &mut has_parent)?).then_some(row));
            }
            Ok(orphans)
        })?;
        if let Some(((parent, _), (old_parent, referenced))) = parents.filter(|_| clean.is_some()) {
            for batch in Diff::new(Some(old_parent), Some(parent))?.batches()? {
                let batch = batch?;
                for values in batch.in_from.set_indices().filter_map(|row| cells(&batch.from, row, referenced)) {
                    if keys.len() < self.limit && !has_parent(values.clone())? {
                        keys.extend(Lookup::new(table, &positions).keys(&values, self.limit)?);
                    }
                }
            }
        }
        keys.sort();
        keys.dedup();
        Ok(keys)
    }
}

fn rules(schema: &Schema) -> Vec<Rule> {
    let not_null =
        schema.columns.iter().filter(|column| !column.nullable).map(|column| Rule::NotNull(column.name.clone()));
    let unique = schema.indexes.iter().filter(|index| index.unique).cloned().map(Rule::Unique);
    let checks = schema.checks.iter().filter(|check| check.enforced).cloned().map(Rule::Check);
    not_null.chain(unique).chain(checks).chain(schema.foreign_keys.iter().cloned().map(Rule::ForeignKey)).collect()
}

/// A conversion can make unequal values equal, so after one no rule is taken for granted.
fn keeps_types(old: &Schema, new: &Schema) -> bool {
    new.columns
        .iter()
        .all(|column| old.position(column.id).is_none_or(|position| old.columns[position].ty.widens_to(&column.ty)))
}
