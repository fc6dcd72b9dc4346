//! The rows of one table's diff that the options ask for.

use std::sync::Arc;

use arrow_array::ArrayRef;
use coppice_repo::{Host, TableDelta};
use coppice_table::{Batch, Column, Diff, DiffBatch, Schema};
use coppice_types::{ColumnBuilder, SqlType, Value};

use super::Options;
use crate::context::Owner;
use crate::error::{CliError, Result};

pub(super) struct DiffRows<'a> {
    pub diff: Diff,
    /// A side that lacks the table has the other's.
    pub schemas: [Arc<Schema>; 2],
    options: &'a Options,
}

impl<'a> DiffRows<'a> {
    pub fn new(delta: &TableDelta, options: &'a Options) -> Result<Self> {
        let sides = [delta.from_table().or(delta.to_table()), delta.to_table().or(delta.from_table())];
        Ok(Self {
            diff: delta.diff()?.clone(),
            schemas: sides.map(|table| table.map(|table| table.schema().clone()).unwrap_or_default()),
            options,
        })
    }

    pub fn for_each(&self, mut visit: impl FnMut(&DiffBatch) -> Result) -> Result {
        let mut remaining = self.options.limit.unwrap_or(usize::MAX);
        let mut batches = self.diff.batches()?;
        while remaining > 0
            && let Some(batch) = batches.next().transpose()?
        {
            let mut keep = self.matching(&batch)?;
            if let Some(end) = keep.set_indices().nth(remaining) {
                keep = arrow_buffer::BooleanBuffer::collect_bool(keep.len(), |row| row < end && keep.value(row));
            }
            remaining -= keep.count_set_bits();
            visit(&batch.filter(&keep)?)?;
        }
        Ok(())
    }

    pub fn kind_column() -> (String, SqlType) {
        ("diff_type".to_owned(), SqlType::LONGTEXT)
    }

    /// The diff as one table: `diff_type`, then `from_` and `to_` columns.
    pub fn flat_columns(&self) -> Vec<(String, SqlType)> {
        let sides = ["from", "to"].into_iter().zip(&self.schemas);
        let columns = sides.flat_map(|(side, schema)| {
            schema.columns.iter().map(move |column| (format!("{side}_{}", column.name), column.ty.clone()))
        });
        [Self::kind_column()].into_iter().chain(columns).collect()
    }

    pub fn flatten(&self, batch: &DiffBatch) -> Vec<ArrayRef> {
        let kinds: Vec<Value> = (0..batch.row_count()).map(|row| batch.kind(row).into()).collect();
        let [from, to] = self.schemas.each_ref().map(|schema| schema.columns.len());
        [&[ColumnBuilder::collect(&SqlType::LONGTEXT, &kinds)], &batch.from[..from], &batch.to[..to]].concat()
    }

    fn matching(&self, batch: &DiffBatch) -> Result<arrow_buffer::BooleanBuffer> {
        let Some(condition) = &self.options.condition else {
            return Ok(arrow_buffer::BooleanBuffer::new_set(batch.row_count()));
        };
        let schema =
            Schema::new(self.flat_columns().into_iter().map(|(name, ty)| Column::new(name, ty)).collect(), &[]);
        let rows = Batch { columns: self.flatten(batch), row_count: batch.row_count() };
        // The rows that would break a CHECK against the condition are those that meet it.
        Owner.check(&schema, &format!("({condition}) IS NOT TRUE"), &rows).map_err(|error| {
            CliError::new(format_args!("--where: {error}"))
                .hint("Name columns as to_NAME or from_NAME, and name the table that has them.")
        })
    }
}
