//! Selection: when few ranks of many rows are wanted, a sample shows which values of the first key they lie between,
//! and one pass drops the other rows. The counts then prove that the sample was right, or all rows are sorted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, interleave};
use coppice_kernels::sort::sort;
use coppice_kernels::{KeyColumn, Sieve};
use datafusion::error::Result;
use datafusion::execution::TaskContext;

use super::{Sorter, sifted};
use crate::held::Held;
use crate::stage::on_all_cores;

const SAMPLE_ROWS: usize = 4096;
const SAMPLED_ROWS_MIN: usize = 16 * SAMPLE_ROWS;
/// Four standard deviations of a row's rank in the sample, at its widest.
const MARGIN_ROWS: usize = 128;

/// Passes the values of the first key on one side of a bound.
struct Side {
    sieve: Sieve,
    drops_earlier: bool,
}

impl Sorter {
    /// Rows that include the wanted ones, and the ranks of those among them.
    pub(super) async fn near_wanted(&self, all: Held, context: &TaskContext) -> Result<(Held, Range<usize>)> {
        let wanted = self.wanted.start..self.wanted.end.min(all.row_count());
        let is_few = all.row_count() >= SAMPLED_ROWS_MIN && (1..all.row_count() / 4).contains(&wanted.len());
        let Some(&(key, options)) = self.keys.first().filter(|_| is_few) else { return Ok((all, wanted)) };
        let Some(sides) = sides(&all, key, options, &wanted)? else { return Ok((all, wanted)) };
        let shared = Arc::new((all, sides, AtomicUsize::new(0)));
        let sift = |_| {
            let shared = shared.clone();
            async move {
                let ((all, sides, next), mut kept) = (&*shared, Vec::new());
                while let Some(index) =
                    Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < all.batches().len())
                {
                    kept.push((index, between(&all.batches()[index], key, sides)?));
                    tokio::task::coop::consume_budget().await;
                }
                Ok(kept)
            }
        };
        let tasks = Vec::from_iter((0..context.session_config().target_partitions()).map(sift));
        let mut kept = on_all_cores(tasks).await?.concat();
        // Equal rows must keep their order.
        kept.sort_unstable_by_key(|(index, _)| *index);
        let (near, dropped_counts): (Vec<_>, Vec<_>) = kept.into_iter().map(|(_, kept)| kept).unzip();
        let (mut all, start): (_, usize) =
            (Arc::into_inner(shared).expect("the tasks have ended").0, dropped_counts.iter().sum());
        if wanted.start < start || wanted.end > start + near.iter().map(RecordBatch::num_rows).sum::<usize>() {
            return Ok((all, wanted));
        }
        all.narrow_to(near);
        Ok((all, wanted.start - start..wanted.end - start))
    }
}

/// The side that drops more comes first. `None` if so many rows tie that few would be dropped.
fn sides(all: &Held, key: usize, options: SortOptions, wanted: &Range<usize>) -> Result<Option<Vec<Side>>> {
    let columns: Vec<_> = all.batches().iter().map(|batch| batch.column(key).as_ref()).collect();
    let (mut picks, mut batch, mut start) = (Vec::new(), 0, 0);
    for stretch in 0..SAMPLE_ROWS {
        // A place that varies within its stretch, so that no period in the data misleads.
        let row =
            stretch * all.row_count() / SAMPLE_ROWS + stretch * stretch * 40_503 % (all.row_count() / SAMPLE_ROWS);
        while row >= start + columns[batch].len() {
            (batch, start) = (batch + 1, start + columns[batch].len());
        }
        picks.push((batch, row - start));
    }
    let sample = interleave(&columns, &picks)?;
    let keys = KeyColumn::new(&sample)?;
    let order = sort(&[(keys.clone(), options)], SAMPLE_ROWS as u32, 0..SAMPLE_ROWS);
    let [first, last] = [wanted.start, wanted.end].map(|rank| rank * SAMPLE_ROWS / all.row_count());
    let (mut sides, mut passed) = (Vec::new(), 0);
    for (rank, drops_earlier) in [(first.wrapping_sub(MARGIN_ROWS), true), (last + MARGIN_ROWS, false)] {
        let sieve = Sieve::default();
        if let Some(row) = order.get(rank) {
            let bound = KeyColumn::new(&sample.slice(*row as usize, 1))?;
            sieve.keep_up_to(bound, if drops_earlier { !options } else { options });
        }
        passed += sieve.test(&keys).count_set_bits();
        sides.push(Side { sieve, drops_earlier });
    }
    sides.rotate_left(usize::from(first + last < SAMPLE_ROWS));
    // Every row passes one side at least.
    Ok((passed - SAMPLE_ROWS < SAMPLE_ROWS / 2).then_some(sides))
}

/// The rows that pass both sides, and how many sort before them.
fn between(batch: &RecordBatch, key: usize, sides: &[Side]) -> Result<(RecordBatch, usize)> {
    sides.iter().try_fold((batch.clone(), 0), |(batch, earlier_count), side| {
        let passed = sifted(&batch, key, &side.sieve)?;
        let dropped_count = if side.drops_earlier { batch.num_rows() - passed.num_rows() } else { 0 };
        Ok((passed, earlier_count + dropped_count))
    })
}
