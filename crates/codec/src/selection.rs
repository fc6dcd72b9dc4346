//! Applies a row selection to the values and NULLs of one page.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use coppice_simd::{append_mapped, vectorised};

use crate::page::Validity;

/// The wanted rows of one page: at least one.
pub(crate) struct Picked {
    pub rows: Range<usize>,
    /// One bit for each of `rows`, unless all are wanted.
    mask: Option<BooleanBuffer>,
    count: usize,
}

impl Picked {
    pub fn new(rows: Range<usize>, mask: Option<BooleanBuffer>) -> Option<Self> {
        let count = mask.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
        let mask = mask.filter(|_| count < rows.len());
        (count > 0).then_some(Self { rows, mask, count })
    }

    pub fn mask(&self) -> Option<&BooleanBuffer> {
        self.mask.as_ref()
    }

    /// Whether less than one row in `rows` is wanted.
    pub fn is_rarer_than(&self, rows: usize) -> bool {
        self.count * rows < self.rows.len()
    }

    pub fn try_for_each<E>(&self, mut visit: impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
        match &self.mask {
            Some(mask) => mask.set_indices().try_for_each(|index| visit(self.rows.start + index)),
            None => self.rows.clone().try_for_each(visit),
        }
    }

    /// Appends `value` of each wanted row.
    #[inline]
    pub fn append_each<T>(&self, out: &mut Vec<T>, value: impl Fn(usize) -> T) {
        match &self.mask {
            Some(mask) => {
                // Apart from the search for set bits, the loads of the values overlap.
                let mut rows = Vec::with_capacity(self.count);
                for (first, mut word) in (self.rows.start..).step_by(64).zip(mask.bit_chunks().iter_padded()) {
                    while word != 0 {
                        rows.push(first as u32 + word.trailing_zeros());
                        word &= word - 1;
                    }
                }
                append_mapped(&rows, out, |row| value(row as usize));
            }
            None => out.extend(self.rows.clone().map(value)),
        }
    }

    /// Drops the unwanted of `values[start..]`, which holds one value for each of `rows`.
    pub fn compact<T: Copy>(&self, values: &mut Vec<T>, start: usize) {
        let Some(mask) = &self.mask else { return };
        let tail = &mut values[start..];
        assert_eq!(tail.len(), mask.len());
        let mut kept = 0;
        if (mask.len() - self.count) * 24 < mask.len() {
            for (from, to) in mask.set_slices() {
                tail.copy_within(from..to, kept);
                kept += to - from;
            }
        } else {
            let tail = tail.as_mut_ptr();
            vectorised(
                #[inline(always)]
                move || {
                    for (index, mut word) in mask.bit_chunks().iter_padded().enumerate() {
                        while word != 0 {
                            // SAFETY: each set bit is a position in `tail`, and `kept` counts only the bits before it.
                            unsafe { *tail.add(kept) = *tail.add(index * 64 + word.trailing_zeros() as usize) };
                            kept += 1;
                            word &= word - 1;
                        }
                    }
                },
            );
        }
        values.truncate(start + self.count);
    }
}

/// Gathers the validity of picked rows, page after page. Allocates only once a page has NULLs.
#[derive(Default)]
pub(crate) struct NullCollector {
    bits: Option<BooleanBufferBuilder>,
    row_count: usize,
}

impl NullCollector {
    pub fn append(&mut self, validity: Validity, picked: &Picked) {
        let start = self.row_count;
        self.row_count += picked.count;
        if matches!(validity, Validity::All) && self.bits.is_none() {
            return;
        }
        let bits = self.bits.get_or_insert_with(|| {
            let mut bits = BooleanBufferBuilder::new(start + picked.count);
            bits.append_n(start, true);
            bits
        });
        match (validity, &picked.mask) {
            (Validity::All, _) => bits.append_n(picked.count, true),
            (Validity::None, _) => bits.append_n(picked.count, false),
            (Validity::Bitmap(valid), None) => bits.append_packed_range(picked.rows.clone(), valid),
            (Validity::Bitmap(valid), Some(mask)) => {
                bits.append_n(picked.count, true);
                let valid = arrow_buffer::bit_chunk_iterator::BitChunks::new(valid, picked.rows.start, mask.len());
                let mut position = start;
                for (wanted, valid) in mask.bit_chunks().iter_padded().zip(valid.iter_padded()) {
                    let mut nulls = wanted & !valid;
                    while nulls != 0 {
                        let earlier = wanted & ((1 << nulls.trailing_zeros()) - 1);
                        bits.set_bit(position + earlier.count_ones() as usize, false);
                        nulls &= nulls - 1;
                    }
                    position += wanted.count_ones() as usize;
                }
            }
        }
    }

    pub fn finish(self) -> Option<NullBuffer> {
        self.bits.map(|mut bits| NullBuffer::new(bits.finish())).filter(|nulls| nulls.null_count() > 0)
    }
}
