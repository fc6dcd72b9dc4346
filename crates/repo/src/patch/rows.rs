//! A diff's rows as INSERT, UPDATE and DELETE statements.

use std::sync::Arc;

use coppice_table::{Diff, DiffBatch, Schema};
use coppice_types::{SqlType, Value, quote_identifier, sql_literal, value_at};

use crate::Result;

type Statements = Box<dyn Iterator<Item = Result<String>> + Send>;

/// Both sides of `diff` have the columns of `schema`, in its order.
pub(super) fn statements(name: &str, schema: Arc<Schema>, diff: &Diff) -> Result<Statements> {
    let written = (0..schema.columns.len()).filter(|position| schema.columns[*position].generated.is_none()).collect();
    let has_unique_index = schema.indexes.iter().any(|index| index.unique);
    let writer = Arc::new(Writer { table: quote_identifier(name), schema, written });
    let pass = |takes: fn(&DiffBatch, usize) -> bool| -> Result<Statements> {
        let writer = writer.clone();
        Ok(Box::new(diff.batches()?.flat_map(move |batch| {
            match batch {
                Ok(batch) => (0..batch.row_count())
                    .filter(|row| takes(&batch, *row))
                    .filter_map(|row| writer.statement(&batch, row).map(Ok))
                    .collect(),
                Err(error) => vec![Err(error.into())],
            }
        })))
    };
    if !has_unique_index {
        return pass(|_, _| true);
    }
    // A unique value must be given up before another row takes it.
    let deletes = pass(|batch, row| !batch.in_to.value(row))?;
    let updates = pass(|batch, row| batch.in_from.value(row) && batch.in_to.value(row))?;
    Ok(Box::new(deletes.chain(updates).chain(pass(|batch, row| !batch.in_from.value(row))?)))
}

struct Writer {
    table: String,
    schema: Arc<Schema>,
    /// The columns that are not generated.
    written: Vec<usize>,
}

impl Writer {
    /// `None` if only generated columns differ.
    fn statement(&self, batch: &DiffBatch, row: usize) -> Option<String> {
        let (table, columns) = (&self.table, &self.schema.columns);
        let name = |position: &usize| quote_identifier(&columns[*position].name);
        let new = |position: &usize| sql_literal(&value_at(&batch.to[*position], row), &columns[*position].ty);
        if !batch.in_from.value(row) {
            let names: Vec<_> = self.written.iter().map(name).collect();
            let values: Vec<_> = self.written.iter().map(new).collect();
            return Some(format!("INSERT INTO {table} ({}) VALUES ({});", names.join(","), values.join(",")));
        }
        let is_keyless = self.schema.is_keyless();
        let key = if is_keyless { self.written.clone() } else { self.schema.key_positions() };
        let matching =
            |position: &usize| name(position) + &equals(&value_at(&batch.from[*position], row), &columns[*position].ty);
        let condition = key.iter().map(matching).collect::<Vec<_>>().join(" AND ");
        if !batch.in_to.value(row) {
            return Some(format!("DELETE FROM {table} WHERE {condition}{};", if is_keyless { " LIMIT 1" } else { "" }));
        }
        // Left out, an ON UPDATE column would take the time at which the patch is applied.
        let is_set =
            |position: &&usize| batch.changed[**position].value(row) || columns[**position].on_update.is_some();
        let set = self.written.iter().filter(is_set).map(|position| format!("{}={}", name(position), new(position)));
        let set = set.collect::<Vec<_>>().join(",");
        (!set.is_empty()).then(|| format!("UPDATE {table} SET {set} WHERE {condition};"))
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
