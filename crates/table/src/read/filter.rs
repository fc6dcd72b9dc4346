//! Runs a scan's filters on one row group, the most rewarding first.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use super::scan::{Verdict, next_window};
use crate::shape::Field;
use crate::storage::{FieldReader, Group};
use crate::{BoxError, Error, Result, Statistics};

/// A scan of fewer row groups would not earn back the cost of trying each filter first.
const TRIAL_PARTS_MIN: usize = 8;
/// One row group in this many measures a filter again, since the data may change along the table.
const RETRIAL_PARTS: usize = 24;

/// A condition that a scan applies exactly.
pub trait ScanFilter: Send + Sync {
    fn positions(&self) -> &[usize];
    /// Judges a row group by the statistics of `positions`.
    fn verdict(&self, statistics: &[Statistics]) -> Verdict;
    /// Which rows to keep. It may be shown dead rows, rows that other filters reject, and any value between a
    /// column's bounds, so it must not fail on any value.
    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError>;
}

pub(super) struct Filter {
    pub condition: Arc<dyn ScanFilter>,
    /// For each of its positions, which of the scan's readers has it.
    pub readers: Vec<usize>,
    /// These two count only the row groups in which it ran first, and so on every row.
    nanoseconds: AtomicU64,
    rows_rejected: AtomicU64,
}

pub(super) struct Filters {
    pub all: Vec<Filter>,
    has_trials: bool,
    parts_begun: AtomicUsize,
}

impl Filters {
    /// Until they are measured, filters run in the order given.
    pub fn new(all: Vec<Filter>, part_count: usize) -> Self {
        Self { all, has_trials: part_count >= TRIAL_PARTS_MIN, parts_begun: AtomicUsize::new(0) }
    }

    /// Those of the `live` rows, or of all `row_count`, that pass the filters at `undecided`.
    pub fn run(
        &self,
        mut undecided: Vec<usize>,
        readers: &mut [FieldReader],
        mut live: Option<BooleanBuffer>,
        row_count: usize,
    ) -> Result<Option<BooleanBuffer>> {
        if self.has_trials && undecided.len() > 1 {
            undecided.sort_by_cached_key(|index| self.all[*index].cost_per_rejection());
            let part = self.parts_begun.fetch_add(1, Relaxed) + 1;
            if part.is_multiple_of(RETRIAL_PARTS) {
                let tried = 1 + part / RETRIAL_PARTS % (undecided.len() - 1);
                undecided[..=tried].rotate_right(1);
            }
        }
        let mut live_count = live.as_ref().map_or(row_count, BooleanBuffer::count_set_bits);
        for (turn, index) in undecided.into_iter().enumerate() {
            if live_count == 0 {
                break;
            }
            let (filter, start) = (&self.all[index], Instant::now());
            let passed = filter.run(readers, live.as_ref(), live_count, row_count)?;
            let rejected = std::mem::replace(&mut live_count, passed.count_set_bits()) - live_count;
            if turn == 0 {
                filter.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
                filter.rows_rejected.fetch_add(rejected as u64, Relaxed);
            }
            live = Some(passed);
        }
        Ok(live)
    }
}

impl Filter {
    pub fn new(condition: Arc<dyn ScanFilter>, readers: Vec<usize>) -> Self {
        Self { condition, readers, nanoseconds: AtomicU64::new(0), rows_rejected: AtomicU64::new(0) }
    }

    /// By the group's statistics alone.
    pub fn verdict(&self, group: &Group, fields: &[Field]) -> Result<Verdict> {
        let statistics = self.readers.iter().map(|field| Ok(group.summary(&fields[*field])?.statistics()));
        Ok(self.condition.verdict(&statistics.collect::<Result<Vec<_>>>()?))
    }

    /// In picoseconds. Zero until it is measured, which gives it the next turn to be first.
    fn cost_per_rejection(&self) -> u64 {
        self.nanoseconds.load(Relaxed).saturating_mul(1000) / self.rows_rejected.load(Relaxed).max(1)
    }

    fn run(
        &self,
        readers: &mut [FieldReader],
        candidates: Option<&BooleanBuffer>,
        candidate_count: usize,
        row_count: usize,
    ) -> Result<BooleanBuffer> {
        let evaluate = |columns: &[ArrayRef], row_count| {
            self.condition.evaluate(columns, row_count).map_err(|error| Error::Filter(error.into()))
        };
        let among_candidates = |passed: BooleanBuffer| candidates.map_or(passed.clone(), |rows| rows & &passed);
        if let [only] = self.readers[..] {
            let test = |values: &ArrayRef| evaluate(std::slice::from_ref(values), values.len());
            if let Some(passed) = readers[only].filter_distinct(candidate_count, &test)? {
                return Ok(among_candidates(passed));
            }
        }
        // Picking rows out, and putting their verdicts back, pays only if it leaves out most.
        let picked = candidates.filter(|_| candidate_count * 2 < row_count);
        let (mut passed, mut rows_left) = (BooleanBufferBuilder::new(row_count), 0..row_count);
        while let Some((rows, selection)) = next_window(&mut rows_left, picked) {
            let columns = self.readers.iter().map(|index| readers[*index].read(rows.clone(), selection.as_ref()));
            let count = selection.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
            passed.append_buffer(&evaluate(&columns.collect::<Result<Vec<_>>>()?, count)?);
        }
        let passed = passed.finish();
        Ok(if let Some(picked) = picked { spread(&passed, picked) } else { among_candidates(passed) })
    }
}

/// Puts `bits` in the places of the set bits of `mask`.
fn spread(bits: &BooleanBuffer, mask: &BooleanBuffer) -> BooleanBuffer {
    let mut taken = 0;
    let words = mask.bit_chunks().iter_padded().map(|mut places| {
        let mut word = 0_u64;
        while places != 0 {
            word |= u64::from(bits.value(taken)) << places.trailing_zeros();
            places &= places - 1;
            taken += 1;
        }
        word.to_le()
    });
    BooleanBuffer::new(words.collect::<Vec<_>>().into(), 0, mask.len())
}
