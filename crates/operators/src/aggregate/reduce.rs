//! The first pass over one partition of the input, which spills what the memory pool has no room for.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use coppice_kernels::group::{Chunk, PARTITION_COUNT, Reducer, Rows};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::TryStreamExt;

use super::GroupBy;
use crate::operator::{Operators, partition_count, record_batch};
use crate::spill::{SpillFile, Spilled};

/// Less than this is kept even if the pool is full, or a full pool would have every batch written by itself.
const SPILL_BYTES_MIN: usize = 1 << 20;
/// Up to this many groups from each thread are quicker to merge on one.
const UNPARTITIONED_GROUPS_MAX: usize = 2048;

/// One thread's rows, oldest first.
pub(super) struct Reduced {
    pub spilled: Vec<Piece>,
    pub chunks: Vec<Chunk>,
    /// The rows of a thread that made no chunk.
    pub unpartitioned: Option<Rows>,
    pub _memory: MemoryReservation,
}

/// Some rows of one partition of the keys, in a file.
pub(super) struct Piece {
    pub partition: usize,
    pub batch: Spilled,
    pub row_count: usize,
    pub are_reduced: bool,
}

pub(super) async fn reduce(
    group_by: Arc<GroupBy>,
    input: Operators,
    partition: usize,
    context: Arc<TaskContext>,
) -> Result<Reduced> {
    let memory = MemoryConsumer::new("GROUP BY").with_can_spill(true).register(context.memory_pool());
    let (mut reducer, error) = (Reducer::new(group_by.grouping.clone()), |error| group_by.error(error));
    let (mut chunks, mut spilled, file) = (Vec::new(), Vec::new(), SpillFile::default());
    let held_bytes = |chunks: &[Chunk]| chunks.iter().map(Chunk::memory_bytes).sum::<usize>();
    let mut batches = input.execute(partition, context.clone())?;
    while let Some(batch) = batches.try_next().await? {
        chunks.extend(reducer.add(group_by.input_rows(&batch)?).map_err(error)?);
        let bytes = reducer.memory_bytes() + held_bytes(&chunks);
        if bytes != memory.size() && memory.try_resize(bytes).is_err() && bytes >= SPILL_BYTES_MIN {
            chunks.extend(reducer.flush().map_err(error)?);
            set_aside(&mut chunks, &mut spilled, &file)?;
            memory.free();
        }
    }
    // The operators below hold their memory for as long as their stream lives.
    drop(batches);
    let mut unpartitioned = reducer.take_rows().map_err(error)?;
    let (has_chunks, is_alone) = (!chunks.is_empty() || !spilled.is_empty(), partition_count(&input) == 1);
    if let Some(rows) = unpartitioned.take_if(|rows| has_chunks || !is_alone && rows.count > UNPARTITIONED_GROUPS_MAX) {
        chunks.push(Chunk::new(&rows, group_by.grouping.keys.len())?);
    }
    if !spilled.is_empty() {
        set_aside(&mut chunks, &mut spilled, &file)?;
    }
    memory.resize(held_bytes(&chunks) + unpartitioned.as_ref().map_or(0, Rows::memory_bytes));
    Ok(Reduced { spilled, chunks, unpartitioned, _memory: memory })
}

fn set_aside(chunks: &mut Vec<Chunk>, pieces: &mut Vec<Piece>, file: &SpillFile) -> Result<()> {
    for partition in 0..PARTITION_COUNT {
        let slices: Vec<_> = chunks.iter().filter_map(|chunk| chunk.partitions(partition..partition + 1)).collect();
        for alike in slices.chunk_by(|left, right| left.are_reduced == right.are_reduced) {
            let Rows { columns, count, are_reduced } = Rows::concat(alike)?.compacted();
            let fields: Vec<_> =
                columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
            let batch = file.write(&record_batch(&Arc::new(Schema::new(fields)), columns, count)?)?;
            pieces.push(Piece { partition, batch, row_count: count, are_reduced });
        }
    }
    chunks.clear();
    Ok(())
}
