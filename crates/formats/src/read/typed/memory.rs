//! Batches that are already in memory, such as a data frame's.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::{BATCH_ROWS, Batch, Heading, TypedFile};
use crate::ReadError;
use crate::read::Parts;

pub(super) struct InMemory {
    headings: Vec<Heading>,
    /// Each small enough to be one part.
    batches: Vec<RecordBatch>,
}

impl InMemory {
    pub fn new(schema: &Schema, batches: Vec<RecordBatch>) -> Self {
        let slices = batches.iter().flat_map(|batch| {
            let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
            starts.map(|start| batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))
        });
        Self { headings: schema.fields().iter().map(|field| Heading::of(field)).collect(), batches: slices.collect() }
    }
}

impl TypedFile for InMemory {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn estimated_rows(&self) -> u64 {
        self.batches.iter().map(|batch| batch.num_rows() as u64).sum()
    }

    fn parts(self: Arc<Self>, positions: Vec<usize>) -> Result<Parts<Batch>, ReadError> {
        Ok(Box::new(self.batches.clone().into_iter().scan(0, move |total, batch| {
            let rows_before = std::mem::replace(total, *total + batch.num_rows() as u64);
            let columns = positions.iter().map(|position| batch.column(*position).clone());
            Some(Batch::slices(columns.collect(), rows_before, batch.num_rows()))
        })))
    }
}
