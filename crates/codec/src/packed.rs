//! Frame of reference with bit-packing: the array of numbers that every kind of page is built from.

use std::ops::Range;

use coppice_simd::{bounds, retain_by_bits};

use crate::error::{Result, ensure};
use crate::input::{Input, put_varint};
use crate::lanes::{Lane, Scale};
use crate::selection::Picked;
use crate::unpack::{NARROW_WIDTH_MAX, WIDE_WIDTH_MAX, Word, number_at, unpack};

/// Numbers are unpacked in blocks of this many, which stay in the first-level cache until they are scaled.
const BLOCK_NUMBERS: usize = 512;

/// The bits needed for numbers from zero to `span`.
pub(crate) fn width_for(span: u64) -> usize {
    let width = (u64::BITS - span.leading_zeros()) as usize;
    if width > WIDE_WIDTH_MAX { 64 } else { width }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Packed<'a> {
    width: usize,
    base: u64,
    bits: &'a [u8],
}

impl<'a> Packed<'a> {
    pub fn write(numbers: &[u64], out: &mut Vec<u8>) {
        let (min, max) = bounds(numbers).unwrap_or_default();
        Self::write_within(numbers.iter().copied(), min, max - min, out);
    }

    /// Writes numbers that exceed `base` by at most `span`, in wrapping arithmetic.
    pub fn write_within(numbers: impl ExactSizeIterator<Item = u64>, base: u64, span: u64, out: &mut Vec<u8>) {
        let width = width_for(span);
        out.push(width as u8);
        put_varint(out, base);
        let (start, size) = (out.len(), (numbers.len() * width).div_ceil(8));
        let numbers = numbers.map(|number| number.wrapping_sub(base));
        if width == 64 {
            out.extend(numbers.flat_map(u64::to_le_bytes));
        } else if width > 0 {
            out.resize(start + size + 8, 0);
            let bits = &mut out[start..];
            let (mut at, mut pending, mut pending_bits) = (0, 0, 0);
            for number in numbers {
                pending |= number << pending_bits;
                pending_bits += width;
                bits[at..at + 8].copy_from_slice(&pending.to_le_bytes());
                at += pending_bits / 8;
                pending >>= pending_bits & !7;
                pending_bits %= 8;
            }
            out.truncate(start + size);
        }
    }

    #[inline]
    pub fn parse(input: &mut Input<'a>, count: usize) -> Result<Self> {
        let width = usize::from(input.byte()?);
        ensure(width <= WIDE_WIDTH_MAX || width == 64, "packed numbers have an impossible width")?;
        Ok(Self { width, base: input.varint()?, bits: input.bytes((count * width).div_ceil(8))? })
    }

    /// Whether the header alone shows that no number exceeds `limit`.
    pub fn is_at_most(&self, limit: u64) -> bool {
        self.width < 64 && self.base.checked_add((1 << self.width) - 1).is_some_and(|max| max <= limit)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        self.base.wrapping_add(number_at(self.bits, self.width, index))
    }

    /// The wrapping sum of the numbers in `range`.
    #[inline]
    pub fn sum(&self, range: Range<usize>) -> u64 {
        let bases = self.base.wrapping_mul(range.len() as u64);
        if self.width == 0 {
            return bases;
        }
        range.fold(bases, |sum, index| sum.wrapping_add(number_at(self.bits, self.width, index)))
    }

    pub fn to_vec<T: Lane>(self, range: Range<usize>) -> Vec<T> {
        let mut numbers = Vec::with_capacity(range.len());
        self.decode(range, Scale::identity(), &mut numbers);
        numbers
    }

    /// Appends the scaled numbers of `range`.
    pub fn decode<T: Lane>(&self, range: Range<usize>, scale: Scale<T>, out: &mut Vec<T>) {
        let scale = scale.shifted(self.base);
        match self.width {
            0 => out.resize(out.len() + range.len(), scale.base),
            1..=NARROW_WIDTH_MAX => self.decode_through::<u32, T>(range, scale, out),
            _ => self.decode_through::<u64, T>(range, scale, out),
        }
    }

    pub fn is_narrow(&self) -> bool {
        (1..=NARROW_WIDTH_MAX).contains(&self.width)
    }

    /// Appends the picked of these narrow numbers, scaled. Dropping the others first spares their scaling.
    pub fn decode_narrow<T: Lane>(&self, picked: &Picked, scale: Scale<T>, out: &mut Vec<T>) {
        let (first, skipped) = (picked.rows.start & !7, picked.rows.start % 8);
        let mut numbers = Vec::with_capacity(picked.rows.len() + 128);
        numbers.resize(picked.rows.end - first, 0);
        unpack(&self.bits[first / 8 * self.width..], self.width, &mut numbers);
        numbers.drain(..skipped);
        if let Some(mask) = picked.mask() {
            retain_by_bits(&mut numbers, mask.bit_chunks().iter_padded());
        }
        scale.shifted(self.base).append(&numbers, out);
    }

    fn decode_through<W: Word, T: Lane>(&self, range: Range<usize>, scale: Scale<T>, out: &mut Vec<T>) {
        let mut block = [W::default(); BLOCK_NUMBERS];
        // Only every eighth number is sure to start on a byte.
        for first in (range.start & !7..range.end).step_by(BLOCK_NUMBERS) {
            let block = &mut block[..BLOCK_NUMBERS.min(range.end - first)];
            unpack(&self.bits[first / 8 * self.width..], self.width, block);
            scale.append(&block[range.start.saturating_sub(first)..], out);
        }
    }
}
