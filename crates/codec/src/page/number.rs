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
            Self::Packed(numbers) if picked.is_rarer_than(6) => {
                picked.append_each(out, |row| scale.apply(numbers.get(row)));
            }
            _ if picked.is_rarer_than(40) => picked.append_each(out, |row| scale.apply(self.get(row))),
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
                let mut row = rows.start;
                for run in run_of(row, ends, *count)..*count {
                    let end = ends.get(run).min(rows.end as u64) as usize;
                    ensure(end > row, "runs are out of order")?;
                    out.resize(out.len() + end - row, scale.apply(numbers.get(run)));
                    row = end;
                    if row == rows.end {
                        break;
                    }
                }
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
