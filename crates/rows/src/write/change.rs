//! Applies an UPDATE, DELETE or FOR UPDATE to the rows that its query selected.
//!
//! A few rows are selected without locks, then locked and checked; if one changed meanwhile the caller selects
//! again. Many rows are selected under a lock on the table, and go through the repository's load by columns.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use coppice_expr::{Expr, Result, Vector};
use coppice_table::{Batch, LoadMode, ReferentialAction, Row, Table};
use coppice_types::{SqlType, Value, key};
use foldhash::HashSet;
use sqlparser::ast::Query;

use super::rules::TableRules;
use super::scope::qualified;
use super::selection::add_column;
use super::writer::{Step, Writer};
use super::{Batches, Lookahead};
use crate::{RowBuffer, sql_error};

#[derive(Debug)]
pub struct ChangePlan {
    /// Selects each target's key, and the values that its own row does not give.
    pub query: Box<Query>,
    pub(super) targets: Vec<Target>,
    /// A join may select a row more than once.
    pub(super) is_join: bool,
    /// Whether the query is the user's, whose `*` leaves the keys' places unknown but for their being last.
    pub(super) keys_come_last: bool,
}

#[derive(Debug)]
pub(super) struct Target {
    pub alias: String,
    pub rules: Arc<TableRules>,
    /// Where the query has the key.
    pub key: Range<usize>,
    pub action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Update(Vec<Setting>),
    Delete,
    Lock,
}

/// A `Step` whose value may still lack its type.
#[derive(Debug)]
pub(super) struct Setting {
    pub position: usize,
    pub value: NewValue,
    pub sets_insert_id: bool,
}

#[derive(Debug)]
pub(super) enum NewValue {
    Default,
    Computed(Expr),
    /// A column of the query.
    Selected(usize),
}

/// Each target's assignments, once the types of the query's columns are known. They read the stored row and then
/// the selected one.
#[derive(Debug)]
pub struct Steps(Vec<Vec<Step>>);

/// A table as a query saw it, and the columns that the query read.
pub struct Seen<'a> {
    pub table: &'a Table,
    pub positions: &'a [usize],
}

impl ChangePlan {
    pub fn tables(&self) -> impl Iterator<Item = &Arc<TableRules>> {
        self.targets.iter().map(|target| &target.rules)
    }

    /// That of all its tables, of which there must be one.
    pub fn database(&self) -> &str {
        &self.targets[0].rules.database
    }

    /// How many of the query's `width` columns are the user's own, if it is the user's query.
    pub fn shown_columns(&self, width: usize) -> Option<usize> {
        self.keys_come_last.then(|| width - self.targets.iter().map(|target| target.key.len()).sum::<usize>())
    }

    pub fn steps(&self, types: &[SqlType], ignores_faults: bool) -> Result<Steps> {
        let steps_of = |target: &Target| {
            let Action::Update(values) = &target.action else { return Ok(Vec::new()) };
            let step = |&Setting { position, ref value, sets_insert_id }| {
                let value = match value {
                    NewValue::Default => None,
                    NewValue::Computed(expr) => Some(expr.clone()),
                    NewValue::Selected(column) => {
                        Some(Expr::column(target.rules.schema.stored_width() + column, types[*column].clone(), true))
                    }
                };
                let value = value.map(|value| target.rules.assignable(position, value, ignores_faults)).transpose()?;
                Ok(Step { position, value, sets_insert_id })
            };
            values.iter().map(step).collect()
        };
        self.targets.iter().map(steps_of).collect::<Result<_>>().map(Steps)
    }

    /// `None` where an outer join found no row.
    fn key(&self, target: &Target, selected: &[Value]) -> Option<Vec<u8>> {
        let planned_width = self.targets.last().map_or(0, |last| last.key.end);
        let shift = if self.keys_come_last { selected.len() - planned_width } else { 0 };
        let values = &selected[shift..][target.key.clone()];
        (!values[0].is_null()).then(|| key::of_values(values))
    }

    /// Locks the selected rows and changes them. Returns false, having changed nothing, if another transaction
    /// changed one since the query read it. `seen` lists the query's readings of the table of the target so numbered.
    pub fn apply_to_rows<'s>(
        &self,
        selected: &RowBuffer,
        steps: &Steps,
        seen: &dyn Fn(usize) -> Vec<Seen<'s>>,
        writer: &mut Writer,
    ) -> Result<bool> {
        let (mut locked, mut before) = (Vec::with_capacity(selected.len()), Vec::new());
        for (index, target) in self.targets.iter().enumerate() {
            writer.claim(&target.rules)?;
            let (seen, key_positions) = (seen(index), target.rules.schema.key_positions());
            for key in selected.iter().filter_map(|row| self.key(target, row)) {
                let Some(now) = writer.transaction.lock_row(&target.rules.name, &key).map_err(sql_error)? else {
                    return Ok(false);
                };
                for Seen { table, positions } in &seen {
                    if positions.iter().any(|position| !key_positions.contains(position))
                        && table.get(&key, positions, &mut before).map_err(sql_error)?
                        && !positions.iter().map(|position| &now[*position]).eq(&before)
                    {
                        return Ok(false);
                    }
                }
                locked.push(now);
            }
        }
        // One row can be changed by nothing else. Among several, a cascade or another target may get there first.
        let mut only = locked.pop().filter(|_| locked.is_empty());
        let mut done = Done::default();
        selected.iter().try_for_each(|row| self.apply_to_row(row, steps, &mut only, &mut done, writer))?;
        Ok(true)
    }

    fn apply_to_row(
        &self,
        selected: &[Value],
        steps: &Steps,
        locked: &mut Option<Row>,
        done: &mut Done,
        writer: &mut Writer,
    ) -> Result<()> {
        for (index, (target, steps)) in self.targets.iter().zip(&steps.0).enumerate() {
            let (rules, Some(key)) = (&target.rules, self.key(target, selected)) else { continue };
            if matches!(target.action, Action::Lock) || self.is_join && !done.insert((index, key.clone())) {
                continue;
            }
            let latest = match locked.take() {
                None => writer.transaction.lock_row(&rules.name, &key).map_err(sql_error)?,
                locked => locked,
            };
            let Some(old) = latest else { continue };
            writer.tally.records += 1;
            let is_changed = match target.action {
                Action::Delete => writer.attempt(|transaction| transaction.delete_row(&rules.name, &old))?,
                _ => writer.update(rules, &old, old.iter().chain(selected).cloned().collect(), steps)?,
            };
            writer.tally.affected += u64::from(is_changed);
        }
        Ok(())
    }

    /// The columns of the one target that a bulk update writes, and those that it needs the old values of.
    fn bulk_columns(&self) -> Option<(Vec<usize>, Vec<usize>)> {
        let [Target { rules, action: Action::Update(values), .. }] = &self.targets[..] else { return None };
        let mut written: Vec<_> = values.iter().map(|setting| setting.position).collect();
        written.extend(rules.generated.iter().map(|(position, _)| *position));
        written.sort_unstable();
        written.dedup();
        let computed = values.iter().filter_map(|Setting { position, value, .. }| match value {
            NewValue::Computed(expr) => Some(expr),
            NewValue::Default => rules.default(*position).ok(),
            NewValue::Selected(_) => None,
        });
        let mut read: Vec<_> =
            computed.chain(rules.generated.iter().map(|(_, expr)| expr)).flat_map(Expr::columns).collect();
        read.sort_unstable();
        read.dedup();
        Some((written, read))
    }

    /// The query for `apply_to_batches`: it also selects the columns that the assignments read.
    pub fn bulk_query(&self) -> Box<Query> {
        let mut query = self.query.clone();
        for position in self.bulk_columns().map(|(_, read)| read).unwrap_or_default() {
            let target = &self.targets[0];
            add_column(&mut query, qualified(&target.alias, &target.rules.schema.columns[position].name));
        }
        query
    }

    /// The caller locked the tables before it ran the query.
    pub fn apply_to_batches(&self, batches: &mut Batches, steps: &Steps, writer: &mut Writer) -> Result<()> {
        let (mut batches, mut done) = (Lookahead::new(batches)?, Done::default());
        if !batches.is_long || !self.allows_bulk(writer)? {
            while let Some(batch) = batches.next()? {
                for rules in self.tables().filter(|_| batches.is_long) {
                    writer.transaction.store_written_rows(&rules.name).map_err(sql_error)?;
                }
                (0..batch.row_count)
                    .try_for_each(|row| self.apply_to_row(&batch.row(row), steps, &mut None, &mut done, writer))?;
            }
            return Ok(());
        }
        let (target, columns) = (&self.targets[0], self.bulk_columns());
        let mut positions = target.rules.schema.key_positions();
        positions.extend(columns.iter().flat_map(|(written, _)| written));
        let mode = if columns.is_some() { LoadMode::Update } else { LoadMode::Delete };
        let mut load = writer.transaction.begin_load(&target.rules.name, mode, &positions).map_err(sql_error)?;
        while let Some(mut batch) = batches.next()? {
            if self.is_join {
                batch = first_mentions(&batch, target, &mut done)?;
            }
            let mut arrays = batch.columns[target.key.clone()].to_vec();
            if let Some((written, read)) = &columns {
                let vectors = new_columns(&target.rules, &batch, read, &steps.0[0], writer)?;
                let array =
                    |at: &usize| vectors[*at].clone().into_array(target.rules.schema.stored_type(*at), batch.row_count);
                arrays.extend(written.iter().map(array));
            }
            writer.tally.records += batch.row_count as u64;
            load.push(Batch { columns: arrays, row_count: batch.row_count }, None).map_err(sql_error)?;
        }
        let counts = writer.transaction.finish_load(&target.rules.name, load).map_err(sql_error)?;
        writer.tally.affected += counts.modified + counts.removed;
        writer.tally.unchanged += counts.unchanged;
        Ok(())
    }

    /// A load moves no keys, skips no faults, runs no cascades, and does not say which rows it changed.
    fn allows_bulk(&self, writer: &mut Writer) -> Result<bool> {
        let ([Target { rules, action, .. }], false) = (&self.targets[..], writer.ignores_faults) else {
            return Ok(false);
        };
        if let (Some((written, _)), Action::Update(settings)) = (self.bulk_columns(), action)
            && (settings.iter().any(|setting| setting.sets_insert_id)
                || !rules.on_update.is_empty()
                || rules.schema.key_positions().iter().any(|key| written.contains(key)))
        {
            return Ok(false);
        }
        let root = writer.transaction.latest_root().map_err(sql_error)?;
        for name in root.children_of(&rules.name) {
            let Some(child) = root.table(name).map_err(sql_error)? else { continue };
            for key in child.schema().foreign_keys.iter().filter(|key| key.parent_table == rules.name) {
                let reaction = if matches!(action, Action::Delete) { key.on_delete } else { key.on_update };
                if matches!(reaction, ReferentialAction::Cascade | ReferentialAction::SetNull) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// The rows already changed, by target and key.
type Done = HashSet<(usize, Vec<u8>)>;

fn first_mentions(batch: &Batch, target: &Target, done: &mut Done) -> Result<Batch> {
    let columns = &batch.columns[target.key.clone()];
    let encoders: Vec<_> = columns.iter().map(|column| key::column_encoder(column)).collect();
    let is_first = BooleanBuffer::collect_bool(batch.row_count, |row| {
        let mut key = Vec::new();
        encoders.iter().for_each(|encode| encode(row, &mut key));
        columns[0].is_valid(row) && done.insert((0, key))
    });
    batch.filter(&is_first).map_err(sql_error)
}

/// The stored rows after the assignments. The batch's last columns are the old values at `read`.
fn new_columns(
    rules: &TableRules,
    batch: &Batch,
    read: &[usize],
    steps: &[Step],
    writer: &Writer,
) -> Result<Vec<Vector>> {
    let mut vectors = vec![Vector::Constant(Value::Null); rules.schema.stored_width()];
    vectors.extend(batch.columns.iter().cloned().map(Vector::Array));
    for (position, column) in read.iter().zip(&batch.columns[batch.columns.len() - read.len()..]) {
        vectors[*position] = Vector::Array(column.clone());
    }
    for Step { position, value, .. } in steps {
        let expr = value.as_ref().map_or_else(|| rules.default(*position), Ok)?;
        vectors[*position] = expr.eval_batch(&vectors, batch.row_count, &writer.context)?;
    }
    for (position, expr) in &rules.generated {
        vectors[*position] = expr.eval_batch(&vectors, batch.row_count, &writer.context)?;
    }
    Ok(vectors)
}
