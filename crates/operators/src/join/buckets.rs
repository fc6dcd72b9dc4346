//! Writes one side of a join to disk, in buckets by the hash of its keys.

use std::sync::Arc;

use coppice_kernels::hash_rows;
use coppice_kernels::join::JOIN_BYTES_PER_ROW;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::TryStreamExt;

use super::Joiner;
use crate::held::{Held, gather_rows};
use crate::operator::Batches;
use crate::spill::{SpillFile, Spilled};
use crate::stage::{BATCH_ROWS, on_all_cores};

const BUCKET_COUNT: usize = 32;
/// Enough for batches of a useful size in each bucket.
const SPLIT_ROWS: usize = BUCKET_COUNT * BATCH_ROWS / 2;

pub(super) struct Buckets {
    joiner: Arc<Joiner>,
    side: usize,
    seed: u64,
    file: SpillFile,
    batches: [Vec<Spilled>; BUCKET_COUNT],
}

impl Buckets {
    pub async fn fill(
        joiner: &Arc<Joiner>,
        side: usize,
        inputs: Vec<Batches>,
        splits: u64,
        context: &TaskContext,
    ) -> Result<[Vec<Spilled>; BUCKET_COUNT]> {
        let (file, input_count) = (SpillFile::default(), inputs.len());
        let drain = |input| {
            // The tables hash with seed 0.
            let own = Self {
                joiner: joiner.clone(),
                side,
                seed: splits + 1,
                file: file.clone(),
                batches: Default::default(),
            };
            own.drain(input, Held::new("a join", JOIN_BYTES_PER_ROW, context), input_count)
        };
        let draining: Vec<_> = inputs.into_iter().map(drain).collect();
        let mut all: [Vec<_>; BUCKET_COUNT] = Default::default();
        for own in on_all_cores(draining).await? {
            all.iter_mut().zip(own.batches).for_each(|(all, own)| all.extend(own));
        }
        Ok(all)
    }

    async fn drain(mut self, mut input: Batches, mut held: Held, input_count: usize) -> Result<Self> {
        while let Some(batch) = input.try_next().await? {
            held.push(&batch)?;
            if held.row_count() >= SPLIT_ROWS || held.is_full(input_count) {
                self.write(&mut held)?;
            }
        }
        self.write(&mut held).map(|()| self)
    }

    fn write(&mut self, held: &mut Held) -> Result<()> {
        let whole = held.take(&self.joiner.inputs[self.side])?;
        let hashes = hash_rows(&self.joiner.join.keys_of(self.side, &whole.rows)?, whole.rows.num_rows(), self.seed);
        let mut rows: [Vec<u32>; BUCKET_COUNT] = Default::default();
        hashes.into_iter().zip(0..).for_each(|(hash, row)| rows[(hash >> 32) as usize % BUCKET_COUNT].push(row));
        for (batches, rows) in self.batches.iter_mut().zip(rows) {
            for rows in rows.chunks(BATCH_ROWS) {
                batches.push(self.file.write(&gather_rows(&whole.rows, &rows.to_vec().into())?)?);
            }
        }
        Ok(())
    }
}
