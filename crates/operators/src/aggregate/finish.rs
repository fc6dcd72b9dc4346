//! The second pass: merges every thread's rows for one range of the keys' hashes at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_kernels::group::{Chunk, GroupTable, PARTITION_COUNT, Rows};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};

use super::GroupBy;
use super::reduce::Reduced;
use crate::operator::{Batches, record_batch};

/// About how many rows are merged in one table, if there are enough partitions for that.
const TASK_ROWS: usize = 8192;
const BATCH_ROWS: usize = 8192;
/// A table may grow to this size in a full pool: it is brief, and what filled the pool can spill.
const ASSURED_BYTES: usize = 16 << 20;

pub(super) struct Finishing {
    group_by: Arc<GroupBy>,
    reduced: Vec<Reduced>,
    /// A power of two.
    task_count: usize,
    rows_per_task: usize,
    next_task: AtomicUsize,
}

impl Finishing {
    pub fn new(group_by: Arc<GroupBy>, mut reduced: Vec<Reduced>) -> Result<Self> {
        let chunked = reduced.iter().flat_map(|reduced| &reduced.chunks).map(Chunk::row_count);
        let pieces = reduced.iter().flat_map(|reduced| &reduced.spilled);
        let rows: usize = chunked.chain(pieces.map(|piece| piece.row_count)).sum();
        let task_count = (rows / TASK_ROWS).next_power_of_two().min(PARTITION_COUNT);
        if task_count > 1 {
            for reduced in &mut reduced {
                let chunk = reduced.unpartitioned.take().map(|rows| Chunk::new(&rows, group_by.grouping.keys.len()));
                reduced.chunks.extend(chunk.transpose()?);
            }
        }
        Ok(Self { group_by, reduced, task_count, rows_per_task: rows / task_count, next_task: AtomicUsize::new(0) })
    }

    /// The groups of the tasks that this stream is the first to come to.
    pub fn batches(self: Arc<Self>, context: &TaskContext) -> Batches {
        let memory = MemoryConsumer::new("GROUP BY").register(context.memory_pool());
        let schema = self.group_by.schema.clone();
        let finished = std::iter::from_fn(move || {
            let (task, width) = (self.next_task.fetch_add(1, Ordering::Relaxed), PARTITION_COUNT / self.task_count);
            let rows = (task < self.task_count).then(|| self.merge(task * width..(task + 1) * width, &memory));
            memory.free();
            rows
        });
        let in_batches = move |rows: Rows| {
            let schema = schema.clone();
            stream::iter((0..rows.count).step_by(BATCH_ROWS).map(move |start| {
                let batch = rows.slice(start, BATCH_ROWS.min(rows.count - start));
                record_batch(&schema, batch.columns, batch.count)
            }))
        };
        stream::iter(finished).map_ok(in_batches).try_flatten().boxed()
    }

    fn merge(&self, partitions: Range<usize>, memory: &MemoryReservation) -> Result<Rows> {
        if let [Reduced { unpartitioned: Some(rows), .. }] = &self.reduced[..] {
            return Ok(rows.clone());
        }
        let mut table = GroupTable::new(self.group_by.grouping.clone(), self.rows_per_task);
        let mut add = |rows: &Rows| {
            table.add(rows);
            let bytes = table.memory_bytes();
            if bytes > ASSURED_BYTES { memory.try_resize(bytes) } else { Ok(()) }
        };
        for reduced in &self.reduced {
            for piece in reduced.spilled.iter().filter(|piece| partitions.contains(&piece.partition)) {
                let columns = piece.batch.read()?.into_parts().1;
                add(&Rows { columns, count: piece.row_count, are_reduced: piece.are_reduced })?;
            }
            let slices = reduced.chunks.iter().filter_map(|chunk| chunk.partitions(partitions.clone()));
            slices.chain(reduced.unpartitioned.clone()).try_for_each(|rows| add(&rows))?;
        }
        table.finish().map_err(|error| self.group_by.error(error))
    }
}
