//! Reads a page of numbers: packed, run-length or delta.

use std::ops::Range;

use super::{CHECKPOINT_SHIFT_MAX, OpenPage};
use crate::error::{Result, ensure};
use crate::input::Input;
use crate::lanes::{Lane, Scale};
use crate::packed::Packed;
use crate::selection::Picked;

pub(super) const PACKED: u8 = 0;
pub(super) const RUNS: u8 = 1;
pub(super) const DELTA: u8 = 2;

const RUNS_OUT_OF_ORDER: &str = "runs are out of order";

pub(crate) enum NumberPage<'a> {
    Packed(Packed<'a>),
    Runs { count: usize, ends: Packed<'a>, numbers: Packed<'a> },
    Delta { shift: usize, checkpoints: Packed<'a>, deltas: Packed<'a> },
}

impl<'a> NumberPage<'a> {
    #[inline]
    pub fn parse(page: &OpenPage<'a>) -> Result<Self> {
        let (mut input, rows) = (Input(page.body), page.row_count);
        let parsed = match page.encoding {
            PACKED => Self::Packed(Packed::parse(&mut input, rows)?),
            RUNS => {
                let count = input.count(rows)?;
                let (ends, numbers) = (Packed::parse(&mut input, count)?, Packed::parse(&mut input, count)?);
                ensure(count > 0 && ends.get(count - 1) == rows as u64, "runs do not cover their page")?;
                Self::Runs { count, ends, numbers }
            }
            DELTA => {
                let shift = input.count(CHECKPOINT_SHIFT_MAX)?;
                let checkpoints = Packed::parse(&mut input, rows.div_ceil(1 << shift))?;
                Self::Delta { shift, checkpoints, deltas: Packed::parse(&mut input, rows.saturating_sub(1))? }
            }
            _ => return Err(page.unknown_encoding()),
        };
        input.finish()?;
        Ok(parsed)
    }

    #[inline]
    pub fn get(&self, row: usize) -> u64 {
        match self {
            Self::Packed(numbers) => numbers.get(row),
            Self::Runs { count, ends, numbers } => numbers.get(run_of(row, ends, *count)),
            Self::Delta { shift, checkpoints, deltas } => {
                checkpoints.get(row >> shift).wrapping_add(deltas.sum(row >> shift << shift..row))
            }
        }
    }

    /// Appends the scaled numbers of the picked rows.
    pub fn decode<T: Lane>(&self, picked: &Picked, scale: Scale<T>, out: &mut Vec<T>) -> Result<()> {
        match self {
            Self::Packed(numbers) if picked.is_rarer_than(if numbers.is_narrow() { 24 } else { 6 }) => {
                picked.append_each(out, |row| scale.apply(numbers.get(row)));
            }
            Self::Packed(numbers) if numbers.is_narrow() && picked.mask().is_some() => {
                numbers.decode_narrow(picked, scale, out);
            }
            _ if picked.is_rarer_than(100) => picked.append_each(out, |row| scale.apply(self.get(row))),
            _ => {
                let start = out.len();
                self.decode_range(picked.rows.clone(), scale, out)?;
                picked.compact(out, start);
            }
        }
        Ok(())
    }

    fn decode_range<T: Lane>(&self, rows: Range<usize>, scale: Scale<T>, out: &mut Vec<T>) -> Result<()> {
        match self {
            Self::Packed(numbers) => numbers.decode(rows, scale, out),
            Self::Runs { count, ends, numbers } => {
                let runs = run_of(rows.start, ends, *count)..run_of(rows.end - 1, ends, *count) + 1;
                ensure(!runs.is_empty(), RUNS_OUT_OF_ORDER)?;
                let mut values = Vec::with_capacity(runs.len());
                numbers.decode(runs.clone(), scale, &mut values);
                expand_runs(&ends.to_vec(runs), &values, rows, out)?;
            }
            // Negative deltas wrap at 64 bits, so wider lanes cannot sum them.
            Self::Delta { .. } if size_of::<T>() > size_of::<u64>() => {
                let mut numbers = Vec::with_capacity(rows.len());
                self.decode_range::<u64>(rows, Scale::identity(), &mut numbers)?;
                scale.append(&numbers, out);
            }
            Self::Delta { deltas, .. } => {
                let (start, mut sum) = (out.len(), T::truncate(0));
                out.push(scale.apply(self.get(rows.start)));
                deltas.decode(rows.start..rows.end - 1, Scale { base: sum, step: scale.step }, out);
                for value in &mut out[start..] {
                    sum = sum.plus(*value);
                    *value = sum;
                }
            }
        }
        Ok(())
    }
}

/// Appends `rows`, from the runs that cover them.
fn expand_runs<T: Lane>(ends: &[u32], values: &[T], rows: Range<usize>, out: &mut Vec<T>) -> Result<()> {
    /// Each run writes at least this many, so that the length of a short one costs no branch.
    const STRIDE: usize = 8;
    let start = out.len();
    out.resize(start + rows.len() + STRIDE, T::default());
    let (slots, mut row) = (&mut out[start..], rows.start);
    for (&end, &value) in ends.iter().zip(values) {
        let end = rows.end.min(end as usize);
        ensure(end > row, RUNS_OUT_OF_ORDER)?;
        let run = &mut slots[row - rows.start..];
        run[..STRIDE].fill(value);
        if end - row > STRIDE {
            run[..end - row].fill(value);
        }
        row = end;
    }
    out.truncate(start + rows.len());
    ensure(row == rows.end, RUNS_OUT_OF_ORDER)
}

/// The first run that ends after `row`.
fn run_of(row: usize, ends: &Packed, count: usize) -> usize {
    let (mut low, mut size) = (0, count);
    while size > 1 {
        let half = size / 2;
        low = std::hint::select_unpredictable(ends.get(low + half - 1) <= row as u64, low + half, low);
        size -= half;
    }
    low
}
