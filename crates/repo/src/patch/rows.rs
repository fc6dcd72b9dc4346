//! A diff's rows as INSERT, UPDATE and DELETE statements.

use std::sync::Arc;

use arrow_array::ArrayRef;
use coppice_table::{Diff, DiffBatch, Schema};
use coppice_types::{SqlType, Value, key, quote_identifier, sql_literal, value_at};
use foldhash::HashSet;
use itertools::Itertools;

use super::Statements;
use crate::Result;

/// Both sides of `diff` have the columns of `schema`, in its order. `unique` lists those of each unique index.
pub(super) fn statements(
    name: &str,
    schema: Arc<Schema>,
    unique: Vec<Vec<usize>>,
    diff: &Diff,
) -> Result<Statements<String>> {
    let written = (0..schema.columns.len()).filter(|position| schema.columns[*position].generated.is_none()).collect();
    let mut writer = Writer { table: quote_identifier(name), schema, written, unique, taken: HashSet::default() };
    for batch in (!writer.unique.is_empty()).then(|| diff.batches()).transpose()?.into_iter().flatten() {
        let batch = batch?;
        let taken: Vec<_> =
            (0..batch.row_count()).flat_map(|row| writer.changed_entries(&batch, &batch.to, row)).collect();
        writer.taken.extend(taken);
    }
    let writer = Arc::new(writer);
    let pass = |wanted: &'static [Action]| -> Result<Statements<String>> {
        let writer = writer.clone();
        Ok(Box::new(diff.batches()?.flat_map(move |batch| match batch {
            Ok(batch) => {
                (0..batch.row_count()).flat_map(|row| writer.statements(&batch, row, wanted)).map(Ok).collect()
            }
            Err(error) => vec![Err(error.into())],
        })))
    };
    if writer.unique.is_empty() {
        return pass(&[Action::Delete, Action::Update, Action::Insert]);
    }
    // A unique value must be given up before another row takes it.
    Ok(Box::new(pass(&[Action::Delete])?.chain(pass(&[Action::Update])?).chain(pass(&[Action::Insert])?)))
}

#[derive(Clone, Copy)]
enum Action {
    Delete,
    Update,
    Insert,
}

/// The number of a unique index, and a row's values in it.
type Entry = (usize, Vec<u8>);

struct Writer {
    table: String,
    schema: Arc<Schema>,
    /// The columns that are not generated.
    written: Vec<usize>,
    unique: Vec<Vec<usize>>,
    /// What the edited rows change their entries to. One that gives up any of these is deleted and inserted again,
    /// since no order of updates lets two rows trade values.
    taken: HashSet<Entry>,
}

impl Writer {
    /// Those that an edit of the row changes, as one side has them.
    fn changed_entries(&self, batch: &DiffBatch, side: &[ArrayRef], row: usize) -> Vec<Entry> {
        let is_changed =
            |(_, positions): &(usize, &Vec<usize>)| positions.iter().any(|at| batch.changed[*at].value(row));
        let entry = |(index, positions): (usize, &Vec<usize>)| {
            let values: Vec<_> = positions.iter().map(|at| value_at(&side[*at], row)).collect();
            (!values.iter().any(Value::is_null)).then(|| (index, key::of_values(&values)))
        };
        self.unique.iter().enumerate().filter(is_changed).filter_map(entry).collect()
    }

    fn statements(&self, batch: &DiffBatch, row: usize, wanted: &[Action]) -> Vec<String> {
        let (was_present, is_present) = (batch.in_from.value(row), batch.in_to.value(row));
        let is_updated = was_present
            && is_present
            && !self.changed_entries(batch, &batch.from, row).iter().any(|entry| self.taken.contains(entry));
        let statements = wanted.iter().flat_map(|action| match action {
            Action::Delete if was_present && !is_updated => vec![self.delete(batch, row)],
            Action::Update if is_updated => self.update(batch, row).into_iter().collect(),
            Action::Insert if is_present && !is_updated => self.insert(batch, row),
            _ => Vec::new(),
        });
        statements.collect()
    }

    fn name(&self, position: usize) -> String {
        quote_identifier(&self.schema.columns[position].name)
    }

    fn new_value(&self, batch: &DiffBatch, row: usize, position: usize) -> String {
        sql_literal(&value_at(&batch.to[position], row), &self.schema.columns[position].ty)
    }

    fn condition(&self, batch: &DiffBatch, row: usize) -> String {
        let key = if self.schema.is_keyless() { self.written.clone() } else { self.schema.key_positions() };
        let matching =
            |at: usize| self.name(at) + &equals(&value_at(&batch.from[at], row), &self.schema.columns[at].ty);
        key.into_iter().map(matching).join(" AND ")
    }

    fn delete(&self, batch: &DiffBatch, row: usize) -> String {
        let limit = if self.schema.is_keyless() { " LIMIT 1" } else { "" };
        format!("DELETE FROM {} WHERE {}{limit};", self.table, self.condition(batch, row))
    }

    fn insert(&self, batch: &DiffBatch, row: usize) -> Vec<String> {
        let names = self.written.iter().map(|at| self.name(*at)).join(",");
        let values = self.written.iter().map(|at| self.new_value(batch, row, *at)).join(",");
        let insert = format!("INSERT INTO {} ({names}) VALUES ({values});", self.table);
        let counter = self.schema.columns.iter().position(|column| column.auto_increment);
        if counter.is_none_or(|at| value_at(&batch.to[at], row).as_integer() != Some(0)) {
            return vec![insert];
        }
        let keep_zero = "SET @sql_mode=@@sql_mode, sql_mode=CONCAT(@@sql_mode, ',NO_AUTO_VALUE_ON_ZERO');";
        vec![keep_zero.to_owned(), insert, "SET sql_mode=@sql_mode;".to_owned()]
    }

    /// `None` if only generated columns differ.
    fn update(&self, batch: &DiffBatch, row: usize) -> Option<String> {
        // Left out, an ON UPDATE column would take the time at which the patch is applied.
        let is_set = |at: &&usize| batch.changed[**at].value(row) || self.schema.columns[**at].on_update.is_some();
        let assignment = |at: &usize| format!("{}={}", self.name(*at), self.new_value(batch, row, *at));
        let set = self.written.iter().filter(is_set).map(assignment).join(",");
        (!set.is_empty()).then(|| format!("UPDATE {} SET {set} WHERE {};", self.table, self.condition(batch, row)))
    }
}

fn equals(value: &Value, ty: &SqlType) -> String {
    match ty {
        _ if value.is_null() => " IS NULL".to_owned(),
        // The bare literal would be compared as a DOUBLE or a string.
        SqlType::Float | SqlType::Json => format!("=CAST({} AS {ty})", sql_literal(value, ty)),
        _ => format!("={}", sql_literal(value, ty)),
    }
}
