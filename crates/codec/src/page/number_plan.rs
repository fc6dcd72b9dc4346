//! Cuts numbers into pages, chooses each page's encoding, and writes it.

use std::ops::Range;

use arrow_buffer::NullBuffer;
use coppice_simd::vectorised;

use super::number::{DELTA, PACKED, RUNS};
use super::{CHECKPOINT_SHIFT_MAX, PAGE_BYTES, WrittenPage};
use crate::input::put_count;
use crate::packed::{Packed, width_for};

/// Pages are whole blocks of this many rows.
const BLOCK_ROWS: usize = 1024;
/// About what one more page costs in directories and in the work to fetch it.
const PAGE_OVERHEAD_BYTES: usize = 512;
/// Direct access to a delta page sums fewer than `1 << 5` deltas.
const DELTA_CHECKPOINT_SHIFT: usize = 5;
/// Shorter runs decode too slowly, at one mispredicted branch each.
const MEAN_RUN_ROWS_MIN: usize = 24;

/// The pages that some numbers will become.
pub(crate) struct NumberPlan<'a> {
    numbers: &'a [u64],
    pages: Vec<Summary>,
}

impl<'a> NumberPlan<'a> {
    pub fn new(numbers: &'a [u64]) -> Self {
        let mut pages: Vec<Summary> = Vec::new();
        for start in (0..numbers.len()).step_by(BLOCK_ROWS) {
            let block = Summary::of(numbers, start..numbers.len().min(start + BLOCK_ROWS));
            if let Some(page) = pages.last_mut() {
                let joined = page.join(&block, numbers);
                let apart_bytes = page.best().1 + block.best().1 + PAGE_OVERHEAD_BYTES;
                if joined.best().1 <= PAGE_BYTES.min(apart_bytes + apart_bytes / 8) {
                    *page = joined;
                    continue;
                }
            }
            pages.push(block);
        }
        Self { numbers, pages }
    }

    pub fn size_bytes(&self) -> usize {
        self.pages.iter().map(|page| page.best().1).sum()
    }

    pub fn write(&self, nulls: Option<&NullBuffer>) -> Vec<WrittenPage> {
        self.pages.iter().map(|page| page.write(&self.numbers[page.rows.clone()], nulls)).collect()
    }
}

/// All that is needed to size some adjacent numbers in every encoding.
struct Summary {
    rows: Range<usize>,
    min: u64,
    max: u64,
    delta_min: i64,
    delta_max: i64,
    runs: usize,
}

impl Summary {
    fn of(numbers: &[u64], rows: Range<usize>) -> Self {
        let numbers = &numbers[rows.clone()];
        vectorised(
            #[inline(always)]
            || {
                let (mut min, mut max, mut runs) = (numbers[0], numbers[0], 1);
                let (mut delta_min, mut delta_max) = (i64::MAX, i64::MIN);
                for (&before, &number) in numbers.iter().zip(&numbers[1..]) {
                    let delta = number.wrapping_sub(before) as i64;
                    (min, max) = (min.min(number), max.max(number));
                    (delta_min, delta_max) = (delta_min.min(delta), delta_max.max(delta));
                    runs += usize::from(delta != 0);
                }
                Self { rows, min, max, delta_min, delta_max, runs }
            },
        )
    }

    fn join(&self, next: &Self, numbers: &[u64]) -> Self {
        let delta = numbers[next.rows.start].wrapping_sub(numbers[next.rows.start - 1]) as i64;
        Self {
            rows: self.rows.start..next.rows.end,
            min: self.min.min(next.min),
            max: self.max.max(next.max),
            delta_min: self.delta_min.min(next.delta_min).min(delta),
            delta_max: self.delta_max.max(next.delta_max).max(delta),
            runs: self.runs + next.runs - usize::from(delta == 0),
        }
    }

    fn delta_span(&self) -> u64 {
        self.delta_max.wrapping_sub(self.delta_min) as u64
    }

    fn checkpoint_shift(&self) -> usize {
        // Equal deltas are summed by one multiplication.
        if self.delta_span() == 0 { CHECKPOINT_SHIFT_MAX } else { DELTA_CHECKPOINT_SHIFT }
    }

    /// The encoding to use, and about how many bytes it takes.
    fn best(&self) -> (u8, usize) {
        let (rows, width) = (self.rows.len(), width_for(self.max - self.min));
        let packed = rows * width / 8;
        let delta = 8 + (rows * width_for(self.delta_span()) + (rows >> self.checkpoint_shift()) * width) / 8;
        let runs = 8 + self.runs * (width + width_for(rows as u64)) / 8;
        let (encoding, size) =
            if runs < delta && self.runs * MEAN_RUN_ROWS_MIN <= rows { (RUNS, runs) } else { (DELTA, delta) };
        // Packed numbers decode fastest, so another encoding must save a third.
        if size * 3 < packed * 2 { (encoding, size) } else { (PACKED, packed) }
    }

    fn write(&self, numbers: &[u64], nulls: Option<&NullBuffer>) -> WrittenPage {
        let (encoding, size) = self.best();
        let mut page = WrittenPage::start(encoding, nulls, self.rows.clone(), size);
        let out = &mut page.bytes;
        match encoding {
            RUNS => {
                let (mut ends, mut values) = (Vec::with_capacity(self.runs), Vec::with_capacity(self.runs));
                for run in numbers.chunk_by(|left, right| left == right) {
                    ends.push(ends.last().unwrap_or(&0) + run.len() as u64);
                    values.push(run[0]);
                }
                put_count(out, ends.len());
                Packed::write(&ends, out);
                Packed::write(&values, out);
            }
            DELTA => {
                let shift = self.checkpoint_shift();
                put_count(out, shift);
                Packed::write(&numbers.iter().copied().step_by(1 << shift).collect::<Vec<_>>(), out);
                let deltas = numbers.iter().zip(&numbers[1..]).map(|(&before, number)| number.wrapping_sub(before));
                Packed::write_within(deltas, self.delta_min as u64, self.delta_span(), out);
            }
            _ => Packed::write_within(numbers.iter().copied(), self.min, self.max - self.min, out),
        }
        page
    }
}
