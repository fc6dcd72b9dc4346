//! Rows that an operator keeps in memory, counted against the query's pool.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_empty_array};
use arrow::datatypes::SchemaRef;
use coppice_kernels::columns::{Keeper, concat, gather};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};

use crate::operator::record_batch;

/// The kernels number rows in 32 bits.
const ROWS_MAX: usize = u32::MAX as usize - 1;
/// However full the pool is, an operator may hold this much, so that it spills in pieces of a useful size.
const ALLOWANCE_BYTES_MAX: usize = 8 << 20;

pub(crate) struct Held {
    batches: Vec<RecordBatch>,
    /// One for each column.
    keepers: Vec<Keeper>,
    row_count: usize,
    /// What working on a row takes beyond its values.
    bytes_per_row: usize,
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
}

/// All the rows that were held, as one batch.
pub(crate) struct Whole {
    pub rows: RecordBatch,
    _reservation: MemoryReservation,
}

impl Held {
    pub fn new(purpose: &str, bytes_per_row: usize, context: &TaskContext) -> Self {
        let pool = context.memory_pool().clone();
        let reservation = MemoryConsumer::new(purpose).with_can_spill(true).register(&pool);
        Self { batches: Vec::new(), keepers: Vec::new(), row_count: 0, bytes_per_row, reservation, pool }
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    pub fn bytes(&self) -> usize {
        self.reservation.size()
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let (row_count, slack_bytes) = (batch.num_rows(), self.allowance_bytes() / 2);
        self.keepers.resize(batch.num_columns(), Keeper::default());
        let kept =
            self.keepers.iter_mut().zip(batch.columns()).map(|(keeper, column)| keeper.keep(column, slack_bytes));
        let (columns, bytes): (Vec<_>, Vec<_>) = kept.unzip();
        self.reservation.grow(bytes.iter().sum::<usize>() + row_count * self.bytes_per_row);
        self.row_count += row_count;
        self.batches.push(record_batch(batch.schema_ref(), columns, row_count)?);
        Ok(())
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// Keeps only `batches`, which are picked from its own and so need no more memory.
    pub fn narrow_to(&mut self, batches: Vec<RecordBatch>) {
        self.row_count = batches.iter().map(RecordBatch::num_rows).sum();
        self.batches = batches;
    }

    fn limit_bytes(&self) -> usize {
        if let MemoryLimit::Finite(limit) = self.pool.memory_limit() { limit } else { usize::MAX }
    }

    fn allowance_bytes(&self) -> usize {
        ALLOWANCE_BYTES_MAX.min(self.limit_bytes() / 16)
    }

    /// Whether it is time to spill, if `holder_count` like this one are filling. Together they leave as much free as
    /// they take, for the operators that start later.
    pub fn is_full(&self, holder_count: usize) -> bool {
        let is_over = || self.pool.reserved() + self.bytes() * holder_count > self.limit_bytes();
        self.row_count > ROWS_MAX / 2 / holder_count || self.bytes() > self.allowance_bytes() && is_over()
    }

    /// For rows that cannot be spilled.
    pub fn check_fits(&self) -> Result<()> {
        if self.row_count > ROWS_MAX || self.pool.reserved() > self.limit_bytes() && self.is_full(1) {
            return Err(DataFusionError::ResourcesExhausted(format!(
                "{} cannot be spilled to disk",
                self.reservation.consumer().name()
            )));
        }
        Ok(())
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.batches.append(&mut other.batches);
        self.row_count += other.row_count;
        self.reservation.grow(other.reservation.free());
    }

    pub fn take_batches(&mut self) -> (Vec<RecordBatch>, MemoryReservation) {
        (self.row_count, self.keepers) = (0, Vec::new());
        (std::mem::take(&mut self.batches), self.reservation.take())
    }

    pub fn take(&mut self, schema: &SchemaRef) -> Result<Whole> {
        let (batches, reservation) = self.take_batches();
        Ok(Whole { rows: concat_batches(schema, batches)?, _reservation: reservation })
    }
}

/// Frees each column's parts before it copies the next column.
pub(crate) fn concat_batches(schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    let row_count = batches.iter().map(RecordBatch::num_rows).sum();
    let mut parts = vec![Vec::new(); schema.fields().len()];
    for batch in batches {
        parts.iter_mut().zip(batch.into_parts().1).for_each(|(parts, column)| parts.push(column));
    }
    let column = |(parts, field): (Vec<_>, &arrow::datatypes::FieldRef)| {
        if parts.is_empty() { Ok(new_empty_array(field.data_type())) } else { concat(&parts) }
    };
    record_batch(schema, parts.into_iter().zip(schema.fields()).map(column).collect::<Result<_, _>>()?, row_count)
}

pub(crate) fn gather_rows(batch: &RecordBatch, rows: &UInt32Array) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|column| gather(column, rows));
    record_batch(batch.schema_ref(), columns.collect::<Result<_, _>>()?, rows.len())
}
