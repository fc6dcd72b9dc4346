//! Sorts rows by key in bounded memory. What does not fit is spilled as runs, which are then merged.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;

use super::GroupWriter;
use crate::Result;
use crate::batch::{BATCH_ROWS, KeyedBatch, SortedBatches, interleave_columns};
use crate::keys::Keys;
use crate::read::{merge_sorted, read_slices};
use crate::shape::Shape;
use crate::storage::{Group, Slice};

const DEFAULT_BUFFER_BYTES: usize = 192 << 20;
/// What sorting a row takes beside the row.
const ENTRY_BYTES: usize = 20;

/// Is shown a row whose key an earlier row has. If it returns `Ok`, the row is dropped.
type OnDuplicate = Arc<dyn Fn(&KeyedBatch, usize) -> Result<()> + Send + Sync>;

pub(crate) struct Sorter {
    pub buffer_bytes_max: usize,
    shape: Arc<Shape>,
    writer: ChunkWriter,
    on_duplicate: OnDuplicate,
    keys: Keys,
    batches: Vec<Vec<ArrayRef>>,
    value_bytes: usize,
    spills: Vec<Vec<Arc<Group>>>,
    /// The last spill and its last key. Rows that follow that key extend it, so sorted input makes one run.
    open_spill: Option<(GroupWriter, Vec<u8>)>,
}

pub(crate) enum Sorted {
    /// The input was large and in order, and is already stored.
    Groups(Arc<Shape>, Vec<Arc<Group>>),
    Batches(SortedBatches),
}

impl Sorted {
    pub fn into_batches(self) -> SortedBatches {
        match self {
            Self::Groups(shape, groups) => {
                read_slices(shape, groups.into_iter().map(|group| Slice { group, selection: None }).collect())
            }
            Self::Batches(batches) => batches,
        }
    }
}

impl Sorter {
    pub fn new(shape: Shape, writer: &ChunkWriter, on_duplicate: OnDuplicate) -> Self {
        Self {
            buffer_bytes_max: DEFAULT_BUFFER_BYTES,
            shape: Arc::new(shape),
            writer: writer.scratch(),
            on_duplicate,
            keys: Keys::default(),
            batches: Vec::new(),
            value_bytes: 0,
            spills: Vec::new(),
            open_spill: None,
        }
    }

    pub fn push(&mut self, batch: KeyedBatch) -> Result<()> {
        if batch.len() > 0 {
            let batch = batch.compacted();
            self.value_bytes += batch.value_bytes() + ENTRY_BYTES * batch.len();
            self.keys.extend(&batch.keys, 0..batch.len());
            self.batches.push(batch.columns);
        }
        if self.value_bytes + self.keys.memory_bytes() >= self.buffer_bytes_max { self.spill() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.open_spill.is_none() {
            return Ok(Sorted::Batches(self.drain()));
        }
        self.spill()?;
        self.close_spill()?;
        let mut spills: Vec<_> =
            self.spills.into_iter().map(|groups| Sorted::Groups(self.shape.clone(), groups)).collect();
        if spills.len() == 1 {
            return Ok(spills.remove(0));
        }
        let merged = merge_sorted(spills.into_iter().map(Sorted::into_batches).collect());
        Ok(Sorted::Batches(distinct(merged, self.on_duplicate)))
    }

    fn spill(&mut self) -> Result<()> {
        for batch in self.drain() {
            let batch = batch?;
            if self.open_spill.as_ref().is_some_and(|(_, last_key)| batch.keys.get(0) <= last_key.as_slice()) {
                self.close_spill()?;
            }
            let (groups, last_key) =
                self.open_spill.get_or_insert_with(|| (GroupWriter::new(self.shape.clone(), &self.writer), Vec::new()));
            *last_key = batch.keys.last().to_vec();
            groups.push(&batch)?;
        }
        Ok(())
    }

    fn close_spill(&mut self) -> Result<()> {
        self.spills.extend(self.open_spill.take().map(|(groups, _)| groups.finish()).transpose()?);
        Ok(())
    }

    /// The buffered rows, in order.
    fn drain(&mut self) -> SortedBatches {
        let (keys, batches) = (std::mem::take(&mut self.keys), std::mem::take(&mut self.batches));
        self.value_bytes = 0;
        let starts: Vec<_> =
            batches.iter().scan(0, |next, columns| Some(std::mem::replace(next, *next + columns[0].len()))).collect();
        let sorted: SortedBatches = match keys.sorted_rows() {
            None => Box::new(batches.into_iter().zip(starts).map(move |(columns, start)| {
                let mut own_keys = Keys::default();
                own_keys.extend(&keys, start..start + columns[0].len());
                Ok(KeyedBatch { keys: own_keys, columns })
            })),
            Some(order) => Box::new((0..order.len()).step_by(4 * BATCH_ROWS).map(move |first| {
                let rows = order[first..order.len().min(first + 4 * BATCH_ROWS)].iter().map(|row| *row as usize);
                let pick = |row: usize| {
                    let batch = starts.partition_point(|start| *start <= row) - 1;
                    (batch, row - starts[batch])
                };
                let sources: Vec<_> = batches.iter().map(Vec::as_slice).collect();
                let columns = interleave_columns(&sources, &rows.clone().map(pick).collect::<Vec<_>>())?;
                Ok(KeyedBatch { keys: rows.map(|row| keys.get(row)).collect(), columns })
            })),
        };
        distinct(sorted, self.on_duplicate.clone())
    }
}

fn distinct(batches: SortedBatches, on_duplicate: OnDuplicate) -> SortedBatches {
    let mut previous_key = Vec::new();
    let batches = batches.map(move |batch| {
        let batch = batch?;
        let is_first = BooleanBuffer::collect_bool(batch.len(), |row| {
            batch.keys.get(row) != if row == 0 { &previous_key } else { batch.keys.get(row - 1) }
        });
        previous_key = batch.keys.last().to_vec();
        (!&is_first).set_indices().try_for_each(|row| on_duplicate(&batch, row))?;
        batch.filter(&is_first)
    });
    Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.len() == 0)))
}
