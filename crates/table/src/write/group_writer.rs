//! Cuts sorted rows into row groups and encodes them on all cores.

use std::sync::Arc;

use coppice_store::ChunkWriter;

use crate::Result;
use crate::batch::{KeyedBatch, map_on_all_cores};
use crate::shape::Shape;
use crate::storage::{GROUP_ROWS_MAX, Group, StoredColumn};

/// Wide rows end a group early, which bounds the memory of whoever writes or merges it.
const GROUP_BYTES_MAX: usize = 40 << 20;
/// One column often takes most of a group's time, so several groups are encoded together.
const WAITING_BYTES_MAX: usize = 48 << 20;
const WAITING_GROUPS_MAX: usize = 4;

pub(crate) struct GroupWriter {
    shape: Arc<Shape>,
    writer: ChunkWriter,
    open: Vec<KeyedBatch>,
    open_rows: usize,
    open_bytes: usize,
    waiting: Vec<KeyedBatch>,
    waiting_bytes: usize,
    groups: Vec<Arc<Group>>,
}

impl GroupWriter {
    pub fn new(shape: Arc<Shape>, writer: &ChunkWriter) -> Self {
        let writer = writer.clone();
        Self {
            shape,
            writer,
            open: Vec::new(),
            open_rows: 0,
            open_bytes: 0,
            waiting: Vec::new(),
            waiting_bytes: 0,
            groups: Vec::new(),
        }
    }

    /// The keys must follow those of earlier batches.
    pub fn push(&mut self, batch: &KeyedBatch) -> Result<()> {
        let row_bytes = batch.value_bytes().div_ceil(batch.len().max(1)).max(1);
        let mut start = 0;
        while start < batch.len() {
            let room = (GROUP_ROWS_MAX - self.open_rows).min((GROUP_BYTES_MAX - self.open_bytes).div_ceil(row_bytes));
            let count = room.min(batch.len() - start);
            self.open.push(batch.slice(start..start + count).compacted());
            (self.open_rows, self.open_bytes, start) =
                (self.open_rows + count, self.open_bytes + count * row_bytes, start + count);
            if count == room {
                self.close_group()?;
            }
        }
        Ok(())
    }

    /// Takes over a stored group that follows the rows so far.
    pub fn adopt(&mut self, group: Arc<Group>) -> Result<()> {
        self.close_group()?;
        self.encode_waiting()?;
        self.groups.push(group);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Group>>> {
        self.close_group()?;
        self.encode_waiting()?;
        Ok(self.groups)
    }

    fn close_group(&mut self) -> Result<()> {
        if self.open_rows > 0 {
            self.waiting.push(KeyedBatch::concat(std::mem::take(&mut self.open))?);
            self.waiting_bytes += self.open_bytes;
            (self.open_rows, self.open_bytes) = (0, 0);
        }
        if self.waiting.len() >= WAITING_GROUPS_MAX || self.waiting_bytes >= WAITING_BYTES_MAX {
            self.encode_waiting()?;
        }
        Ok(())
    }

    fn encode_waiting(&mut self) -> Result<()> {
        let (batches, fields) = (std::mem::take(&mut self.waiting), &self.shape.fields);
        self.waiting_bytes = 0;
        let row_count = batches.iter().map(KeyedBatch::len).sum();
        let columns = map_on_all_cores(0..batches.len() * fields.len(), row_count, |task| {
            let position = task % fields.len();
            StoredColumn::write(&fields[position], &batches[task / fields.len()].columns[position], &self.writer)
        })?;
        let mut columns = columns.into_iter();
        for batch in &batches {
            self.groups.push(Arc::new(Group::write(
                &batch.keys,
                columns.by_ref().take(fields.len()).collect(),
                &self.writer,
            )?));
        }
        Ok(())
    }
}
