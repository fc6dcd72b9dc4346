//! A sort beyond memory: sorted runs on disk, merged on all cores.
//!
//! The runs' batches are read in the order of their first rows, some dozens at a time, and sorted together. No row
//! that is still on disk comes before the first row of the last batch read, so all rows before that one are done.

use std::future::ready;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::SortOptions;
use coppice_kernels::KeyColumn;
use coppice_kernels::columns::{concat, gather, trim};
use coppice_kernels::sort::sort;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::{Sorter, gathered};
use crate::held::{Held, gather_rows};
use crate::operator::Batches;
use crate::spill::{SpillFile, Spilled};
use crate::stage::{BATCH_ROWS, in_order};

/// A merge holds this many new batches, and the rest of one batch from each of as many runs.
const MERGED_BATCHES: usize = 64;
/// So a merge holds no more rows than a run did.
const BATCHES_PER_RUN_MIN: usize = 2 * MERGED_BATCHES;

pub(super) struct Run {
    /// Each with the keys of its first row.
    batches: Vec<(Spilled, Vec<ArrayRef>)>,
    batch_rows: usize,
}

struct Merge {
    sorter: Arc<Sorter>,
    context: Arc<TaskContext>,
    /// Each with the number of its run.
    unread: std::vec::IntoIter<(Spilled, u32)>,
    /// The rows that are read and not done, and the run of each, which orders equal rows.
    held: Held,
    runs: Vec<u32>,
    batch_rows: usize,
}

impl Sorter {
    pub(super) fn write_run(&self, held: &mut Held, file: &SpillFile) -> Result<Run> {
        let whole = held.take(&self.schema)?;
        let order = self.order(&whole.rows, 0..self.wanted.end)?;
        let batch_rows = (order.len() / BATCHES_PER_RUN_MIN).clamp(4, BATCH_ROWS);
        let write = |start| {
            self.write(&gather_rows(&whole.rows, &order.slice(start, batch_rows.min(order.len() - start)))?, file)
        };
        Ok(Run { batches: (0..order.len()).step_by(batch_rows).map(write).collect::<Result<_>>()?, batch_rows })
    }

    fn write(&self, batch: &RecordBatch, file: &SpillFile) -> Result<(Spilled, Vec<ArrayRef>)> {
        let first = |(place, _): &(usize, _)| Ok(trim(&gather(batch.column(*place), &vec![0].into())?));
        Ok((file.write(batch)?, self.keys.iter().map(first).collect::<Result<_>>()?))
    }

    pub(super) async fn merge(self: &Arc<Self>, mut runs: Vec<Run>, context: &Arc<TaskContext>) -> Result<Batches> {
        while runs.len() > MERGED_BATCHES {
            let (mut rest, file) = (std::mem::take(&mut runs).into_iter(), SpillFile::default());
            while rest.len() > 0 {
                let (merged, batch_rows) = self.merge_once(rest.by_ref().take(MERGED_BATCHES).collect(), context)?;
                let batches = merged.map(|batch| self.write(&batch?, &file)).try_collect().await?;
                runs.push(Run { batches, batch_rows });
            }
        }
        let (wanted, mut rank) = (self.wanted.clone(), 0);
        let within = self.merge_once(runs, context)?.0.map_ok(move |batch| {
            let (start, end) = (rank.max(wanted.start), wanted.end.min(rank + batch.num_rows()));
            let kept = (start < end).then(|| batch.slice(start - rank, end - start));
            let is_wanted_yet = rank < wanted.end;
            rank += batch.num_rows();
            (kept, is_wanted_yet)
        });
        let within = within.try_take_while(|(_, is_wanted_yet)| ready(Ok(*is_wanted_yet)));
        Ok(within.try_filter_map(|(kept, _)| ready(Ok(kept))).boxed())
    }

    /// The rows, and how many come in a batch.
    fn merge_once(self: &Arc<Self>, runs: Vec<Run>, context: &Arc<TaskContext>) -> Result<(Batches, usize)> {
        let batch_rows = runs.iter().map(|run| run.batch_rows).max().unwrap_or(BATCH_ROWS);
        let (mut batches, mut firsts) = (Vec::new(), vec![Vec::new(); self.keys.len()]);
        for (run, number) in runs.into_iter().zip(0..) {
            for (batch, first) in run.batches {
                batches.push(Some((batch, number)));
                firsts.iter_mut().zip(first).for_each(|(firsts, key)| firsts.push(key));
            }
        }
        if batches.is_empty() {
            return Ok((stream::empty().boxed(), batch_rows));
        }
        let key = |(parts, (_, options)): (Vec<_>, &(_, _))| Ok((KeyColumn::new(&concat(&parts)?)?, *options));
        let keys = firsts.into_iter().zip(&self.keys).map(key).collect::<Result<Vec<_>>>()?;
        let order = sort(&keys, batches.len() as u32, 0..batches.len());
        let unread = Vec::from_iter(order.into_iter().filter_map(|index| batches[index as usize].take())).into_iter();
        let (sorter, context, held) = (self.clone(), context.clone(), self.holder(context));
        let merge = Merge { sorter, context, unread, held, runs: Vec::new(), batch_rows };
        Ok((stream::try_unfold(merge, Merge::step).try_flatten().boxed(), batch_rows))
    }
}

impl Merge {
    async fn step(mut self) -> Result<Option<(Batches, Self)>> {
        let (batches, runs): (Vec<_>, Vec<_>) = self.unread.by_ref().take(MERGED_BATCHES).unzip();
        if batches.is_empty() {
            return Ok(None);
        }
        let mut batches = in_order(batches, &self.context, |batch| batch.read()).zip(stream::iter(runs));
        let mut last_start = 0;
        while let Some((batch, run)) = batches.next().await {
            last_start = self.runs.len() as u32;
            self.held.push(&batch?)?;
            self.runs.resize(self.held.row_count(), run);
        }
        let (whole, runs) = (self.held.take(&self.sorter.schema)?, UInt32Array::from(std::mem::take(&mut self.runs)));
        let mut keys = self.sorter.keys_of(&whole.rows)?;
        keys.push((KeyColumn::new(&runs)?, SortOptions::default()));
        let order = UInt32Array::from(sort(&keys, runs.len() as u32, 0..runs.len()));
        let bound = order.values().iter().rposition(|row| *row == last_start).filter(|_| self.unread.len() > 0);
        let done_count = bound.unwrap_or(order.len());
        let rest = order.slice(done_count, order.len() - done_count);
        self.runs = rest.values().iter().map(|row| runs.value(*row as usize)).collect();
        self.held.push(&gather_rows(&whole.rows, &rest)?)?;
        Ok(Some((gathered(whole, order.slice(0, done_count), self.batch_rows, &self.context), self)))
    }
}
