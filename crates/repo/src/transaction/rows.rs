//! Row writes: they lock what they touch, and enforce NOT NULL, keys and foreign keys.
//!
//! The caller converts values to the columns' types, and deals with defaults, generated columns and CHECK.

use std::sync::Arc;

use coppice_table::{Batch, ForeignKey, ReferentialAction, Row, Schema, Table};
use coppice_types::{Value, convert, key};

use super::Transaction;
use super::changes::{Change, table_conflict};
use super::coordinator::Counter;
use super::locks::Mode;
use crate::constraints::{Lookup, parent_positions, values_at};
use crate::root::may_name;
use crate::{Error, Result, Rule, Violation};

/// As in InnoDB.
const CASCADE_DEPTH_MAX: usize = 15;

impl Transaction {
    /// Waits for any change of the table's schema to end, and keeps off the next. Fails with `WriteConflict` unless
    /// the schema is still the one that the caller made its rows for.
    pub fn expect_schema(&mut self, table: &str, schema: &Arc<Schema>) -> Result<()> {
        if self.writable(table)?.schema() == schema { Ok(()) } else { Err(table_conflict(table)) }
    }

    /// Waits for the row's lock, and gives its latest version.
    pub fn lock_row(&mut self, table: &str, key: &[u8]) -> Result<Option<Row>> {
        let positions = self.writable(table)?.schema().key_positions();
        self.lock_values(table, &positions, key, Mode::Exclusive)?;
        Ok(self.writable(table)?.get_row(key)?)
    }

    /// `values` has no hidden row number. On `DuplicateKey` nothing has changed.
    pub fn insert_row(&mut self, table: &str, mut values: Vec<Value>) -> Result<()> {
        if self.writable(table)?.schema().is_keyless() {
            values.push(Value::Int(self.reserve(table, Counter::RowNumber, 1)? as i64));
        }
        self.write_row(table, None, Some(values.into()), 0)
    }

    /// `old` comes from `lock_row`, and `new` is a whole stored row.
    pub fn update_row(&mut self, table: &str, old: &Row, new: Vec<Value>) -> Result<()> {
        self.write_row(table, Some(old), Some(new.into()), 0)
    }

    pub fn delete_row(&mut self, table: &str, old: &Row) -> Result<()> {
        self.write_row(table, Some(old), None, 0)
    }

    /// The first of `count` numbers that no transaction or branch has used.
    pub fn reserve_auto_increment(&mut self, table: &str, count: u64) -> Result<u64> {
        self.reserve(table, Counter::AutoIncrement, count)
    }

    fn reserve(&mut self, name: &str, counter: Counter, count: u64) -> Result<u64> {
        let table = self.writable(name)?;
        let (id, mut floor) = (
            table.id(),
            if counter == Counter::RowNumber { table.next_row_number() } else { table.next_auto_increment() },
        );
        let counters = &self.repository.coordinator().counters;
        if counter == Counter::AutoIncrement && !counters.lock().contains_key(&(id, counter)) {
            let state = self.repository.published();
            for branch in state.working_sets.keys() {
                let twin = state.working_set(branch)?.root.tables.values().find(|slot| slot.id() == id);
                floor = floor.max(twin.map(|slot| slot.table()).transpose()?.map_or(0, Table::next_auto_increment));
            }
        }
        let mut counters = counters.lock();
        let next = counters.entry((id, counter)).or_default();
        let first = floor.max(*next);
        *next = first.saturating_add(count);
        Ok(first)
    }

    /// A primary key, a unique value and a referenced value are all locked as the values of some columns.
    fn lock_values(&mut self, table: &str, positions: &[usize], key: &[u8], mode: Mode) -> Result<()> {
        let is_ours_alone = matches!(self.changes.tables.get(table), Some(Change::Whole { .. }));
        if is_ours_alone { Ok(()) } else { self.lock((table, positions, key), mode) }
    }

    fn write_row(&mut self, name: &str, old: Option<&Row>, new: Option<Row>, depth: usize) -> Result<()> {
        let schema = self.writable(name)?.schema().clone();
        let mut cells = new.iter().flat_map(|row| row.iter().zip(&schema.columns));
        if let Some((_, column)) = cells.find(|(value, column)| value.is_null() && !column.nullable) {
            return Err(coppice_table::Error::Null { column: column.name.clone(), origin: None }.into());
        }
        if let Err(clash) = self.claim_unique_values(name, &schema, old, new.as_ref()) {
            // As in MySQL 9.6, a new row needs its parents even if it then updates the row that it clashes with.
            if matches!(clash, Error::DuplicateKey { .. }) && old.is_none() && self.host.foreign_key_checks() {
                let others = schema.foreign_keys.iter().filter(|key| key.parent_table != name);
                self.check_parents(name, &schema, others, None, new.as_ref())?;
            }
            return Err(clash);
        }
        let is_referenced = old.is_some() && !self.child_tables(name)?.is_empty();
        let follows_keys = (is_referenced || !schema.foreign_keys.is_empty()) && self.host.foreign_key_checks();
        // A row may refer to itself, so foreign keys are checked with the row in place.
        let before = follows_keys.then(|| self.savepoint());
        self.writable(name)?.write_row(old, new.clone());
        if let Some(before) = before {
            let checked = self.check_parents(name, &schema, schema.foreign_keys.iter(), old, new.as_ref());
            let followed = checked
                .and_then(|()| old.map_or(Ok(()), |old| self.follow_children(name, &schema, old, new.as_ref(), depth)));
            followed.inspect_err(|_| self.roll_back_to(&before))?;
        }
        if new.is_some() && schema.columns.iter().any(|column| column.auto_increment) {
            self.reserve(name, Counter::AutoIncrement, 0)?;
        }
        Ok(())
    }

    fn claim_unique_values(&mut self, name: &str, schema: &Schema, old: Option<&Row>, new: Option<&Row>) -> Result<()> {
        let unique = schema
            .indexes
            .iter()
            .filter(|index| index.unique)
            .map(|index| (index.name.as_str(), schema.positions(&index.columns)));
        for (index, positions) in [("PRIMARY", schema.key_positions())].into_iter().chain(unique) {
            let [old_values, new_values] = [old, new].map(|row| values_at(row?, &positions));
            if old_values == new_values {
                continue;
            }
            for values in [&old_values, &new_values].into_iter().flatten() {
                self.lock_values(name, &positions, &key::of_values(values), Mode::Exclusive)?;
            }
            if let Some(values) = new_values
                && let Some(holder) = Lookup::new(self.writable(name)?, &positions).keys(&values, 1)?.pop()
            {
                let values = values.iter().map(Value::to_string).collect();
                return Err(Error::DuplicateKey { table: name.to_owned(), index: index.to_owned(), values, holder });
            }
        }
        Ok(())
    }

    fn check_parents<'k>(
        &mut self,
        name: &str,
        schema: &Schema,
        keys: impl Iterator<Item = &'k ForeignKey>,
        old: Option<&Row>,
        new: Option<&Row>,
    ) -> Result<()> {
        for foreign_key in keys {
            let positions = schema.positions(&foreign_key.columns);
            let [old_values, new_values] = [old, new].map(|row| values_at(row?, &positions));
            if let Some((values, row)) = new_values.filter(|values| Some(values) != old_values.as_ref()).zip(new)
                && !self.lock_parent(foreign_key, &values)?
            {
                return Err(Violation::new(name, schema, Rule::ForeignKey(foreign_key.clone()), row.to_vec()).into());
            }
        }
        Ok(())
    }

    /// Whether there is such a parent row.
    fn lock_parent(&mut self, foreign_key: &ForeignKey, values: &[Value]) -> Result<bool> {
        let name = &foreign_key.parent_table;
        let parent = match self.writable(name) {
            Err(Error::UnknownTable(_)) => return Ok(false),
            parent => parent?,
        };
        let Some(positions) = parent_positions(foreign_key, parent.schema()) else { return Ok(false) };
        let Some(key) = Lookup::new(parent, &positions).prefix(values) else { return Ok(false) };
        self.lock_values(name, &positions, &key, Mode::Shared)?;
        Ok(!Lookup::new(self.writable(name)?, &positions).keys(values, 1)?.is_empty())
    }

    pub(super) fn child_tables(&self, parent: &str) -> Result<Vec<String>> {
        let state = self.repository.published();
        let committed = state.working_set(&self.branch)?.root.children_of(parent);
        let is_replaced = |name: &&str| matches!(self.changes.tables.get(*name), Some(Change::Whole { .. }));
        let mut children: Vec<_> = committed.filter(|name| !is_replaced(name)).map(str::to_owned).collect();
        for (name, change) in &self.changes.tables {
            let refers = |table: &Table| table.schema().foreign_keys.iter().any(|key| key.parent_table == parent);
            children.extend(
                matches!(change, Change::Whole { table: Some(table), .. } if refers(table)).then(|| name.clone()),
            );
        }
        Ok(children)
    }

    fn follow_children(
        &mut self,
        name: &str,
        schema: &Schema,
        old: &Row,
        new: Option<&Row>,
        depth: usize,
    ) -> Result<()> {
        for child in self.child_tables(name)? {
            let child_schema = self.writable(&child)?.schema().clone();
            for foreign_key in child_schema.foreign_keys.iter().filter(|key| key.parent_table == name) {
                let Some(referenced) = parent_positions(foreign_key, schema) else { continue };
                let replacement =
                    new.map(|row| referenced.iter().map(|position| row[*position].clone()).collect::<Vec<_>>());
                let Some(values) = values_at(old, &referenced).filter(|values| Some(values) != replacement.as_ref())
                else {
                    continue;
                };
                self.lock_values(name, &referenced, &key::of_values(&values), Mode::Exclusive)?;
                self.follow(&child, &child_schema, foreign_key, &values, replacement, depth)?;
            }
        }
        Ok(())
    }

    /// Deals with the children of the parent values `old`, which become `new` or are deleted.
    fn follow(
        &mut self,
        child: &str,
        schema: &Schema,
        foreign_key: &ForeignKey,
        old: &[Value],
        new: Option<Vec<Value>>,
        depth: usize,
    ) -> Result<()> {
        let action = if new.is_some() { foreign_key.on_update } else { foreign_key.on_delete };
        let restricts = matches!(action, ReferentialAction::NoAction | ReferentialAction::Restrict);
        let refusal = || Error::RowIsReferenced { child: child.to_owned(), constraint: foreign_key.name.clone() };
        let positions = schema.positions(&foreign_key.columns);
        let lookup = Lookup::new(self.writable(child)?, &positions);
        let wanted = lookup.prefix(old);
        for key in lookup.keys(old, if restricts { 1 } else { usize::MAX })? {
            if restricts {
                return Err(refusal());
            } else if depth >= CASCADE_DEPTH_MAX {
                return Err(Error::CascadeTooDeep(CASCADE_DEPTH_MAX));
            }
            let still_refers = |row: &Row| values_at(row, &positions).map(|values| key::of_values(&values)) == wanted;
            let Some(row) = self.lock_row(child, &key)?.filter(still_refers) else { continue };
            let mut changed = row.to_vec();
            for (index, position) in positions.iter().enumerate() {
                let value = new
                    .as_ref()
                    .filter(|_| action == ReferentialAction::Cascade)
                    .map_or(Value::Null, |new| new[index].clone());
                changed[*position] = convert(value, schema.stored_type(*position)).map_err(|_| refusal())?;
            }
            let is_deleted = new.is_none() && action == ReferentialAction::Cascade;
            let changed = (!is_deleted).then(|| self.completed(child, schema, foreign_key, changed)).transpose()?;
            self.write_row(child, Some(&row), changed, depth + 1)?;
        }
        Ok(())
    }

    /// No statement sees a row that a cascade changes, so its generated columns and checks are dealt with here.
    fn completed(&self, name: &str, schema: &Schema, key: &ForeignKey, row: Vec<Value>) -> Result<Row> {
        let changed = schema.names(&key.columns);
        let reads_key = |sql: &str| changed.iter().any(|column| may_name(sql, column));
        let generates = schema.columns.iter().flat_map(|column| &column.generated).any(|it| reads_key(&it.sql));
        let checks: Vec<_> =
            schema.checks.iter().filter(|it| it.enforced && (generates || reads_key(&it.sql))).collect();
        if !generates && checks.is_empty() {
            return Ok(row.into());
        }
        let mut batch = Batch::from_rows((0..row.len()).map(|position| schema.stored_type(position)), &[row]);
        if generates {
            self.host.generate(schema, &mut batch).map_err(|error| Error::Check(error.into()))?;
        }
        for check in checks {
            if self.host.check(schema, &check.sql, &batch).map_err(|error| Error::Check(error.into()))?.value(0) {
                return Err(Violation::new(name, schema, Rule::Check(check.clone()), batch.row(0)).into());
            }
        }
        Ok(batch.row(0).into())
    }
}
