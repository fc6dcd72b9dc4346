//! The result of a filter on a column's distinct values, applied to its codes.

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use coppice_simd::collect_bits;

use super::output::check_codes;
use crate::error::Result;

pub(super) struct Verdicts {
    entries: Entries,
    entry_count: usize,
    /// `None` if the column has no NULL.
    null_passes: Option<bool>,
}

/// Which dictionary entries pass.
enum Entries {
    All(bool),
    /// The verdict on adjacent entries differs from the rest, as for `=`, `<>` and a range of integers.
    Run {
        first: u16,
        more: u16,
        passes: bool,
    },
    Each(Vec<bool>),
}

impl Verdicts {
    pub fn new(passing: &BooleanBuffer, null_passes: Option<bool>) -> Self {
        let (entry_count, pass_count) = (passing.len(), passing.count_set_bits());
        let only_run = |bits: &BooleanBuffer, passes| match bits.set_slices().take(2).collect::<Vec<_>>()[..] {
            [(start, end)] => Some(Entries::Run { first: start as u16, more: (end - start - 1) as u16, passes }),
            _ => None,
        };
        let entries = if pass_count == 0 || pass_count == entry_count {
            Entries::All(pass_count > 0)
        } else {
            let run = only_run(passing, true).or_else(|| only_run(&!passing, false));
            run.unwrap_or_else(|| Entries::Each(passing.iter().collect()))
        };
        Self { entries, entry_count, null_passes }
    }

    /// The verdict on every row, if it is known without reading them.
    pub fn unanimous(&self) -> Option<bool> {
        match self.entries {
            Entries::All(passes) if self.null_passes.is_none_or(|null_passes| null_passes == passes) => Some(passes),
            _ => None,
        }
    }

    pub fn apply(&self, codes: &[u16], nulls: Option<NullBuffer>) -> Result<BooleanBuffer> {
        check_codes(codes, self.entry_count)?;
        let passing = match &self.entries {
            &Entries::All(passes) => uniform(passes, codes.len()),
            &Entries::Run { first, more, passes } => {
                collect(codes, move |code| (code.wrapping_sub(first) <= more) == passes)
            }
            // SAFETY: every code was just checked.
            Entries::Each(verdicts) => collect(codes, |code| unsafe { *verdicts.get_unchecked(usize::from(code)) }),
        };
        Ok(match nulls {
            None => passing,
            Some(nulls) if self.null_passes == Some(true) => &passing | &!nulls.inner(),
            Some(nulls) => &passing & nulls.inner(),
        })
    }
}

pub(super) fn uniform(passes: bool, count: usize) -> BooleanBuffer {
    if passes { BooleanBuffer::new_set(count) } else { BooleanBuffer::new_unset(count) }
}

fn collect(codes: &[u16], passes: impl Fn(u16) -> bool) -> BooleanBuffer {
    BooleanBuffer::new(Buffer::from_vec(collect_bits(codes, passes)), 0, codes.len())
}
