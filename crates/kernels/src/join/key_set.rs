//! Which keys one side of a join has: exactly if they are dense enough for a bitmap, or else as a Bloom filter.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow_buffer::BooleanBuffer;
use rayon::prelude::*;

use super::codes::{Coder, NO_MATCH};
use crate::columns::TASK_ROWS;
use crate::key_column::{Integer, Values, mix, with_integers};
use crate::{KeyColumn, Outlook};

/// A bitmap may take a megabyte, or this many bits for each row.
const BITMAP_BITS_PER_ROW_MAX: u64 = 96;
const BITMAP_BITS_FREE: u64 = 1 << 23;
const BLOOM_ROWS_PER_WORD: usize = 4;

pub struct KeySet {
    pub(super) coder: Coder,
    /// A bitmap ends in an empty word, which answers for every code beyond it.
    pub(super) words: Vec<u64>,
    pub(super) is_bitmap: bool,
}

#[inline]
fn bloom_bits(code: u64, word_count: usize) -> (usize, u64) {
    let hash = mix(code, 0);
    (hash as usize & (word_count - 1), 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63))
}

#[inline]
fn bitmap_has(words: &[u64], code: u64) -> bool {
    words[(code / 64).min(words.len() as u64 - 1) as usize] >> (code % 64) & 1 == 1
}

#[inline]
fn bloom_has(words: &[u64], code: u64) -> bool {
    let (word, bits) = bloom_bits(code, words.len());
    (words[word] & bits == bits) & (code != NO_MATCH)
}

impl KeySet {
    /// The set, and each row's code.
    pub(super) fn with_codes(keys: &[KeyColumn], nulls_match: &[bool], row_count: usize) -> (Self, Vec<u64>) {
        let coder = Coder::new(keys, nulls_match);
        let bits_max = BITMAP_BITS_FREE.max(row_count as u64 * BITMAP_BITS_PER_ROW_MAX);
        let bit_count = coder.exact_code_count().filter(|count| *count <= bits_max);
        let is_bitmap = bit_count.is_some();
        let word_count = match bit_count {
            Some(count) => count.div_ceil(64) as usize + 1,
            None => (row_count / BLOOM_ROWS_PER_WORD).next_power_of_two().max(512),
        };
        let words: Vec<_> = (0..word_count).map(|_| AtomicU64::new(0)).collect();
        let mut codes = vec![0; row_count];
        codes.par_chunks_mut(TASK_ROWS).enumerate().for_each(|(index, codes)| {
            let keys: Vec<_> = keys.iter().map(|key| key.slice(index * TASK_ROWS, codes.len())).collect();
            codes.copy_from_slice(&coder.codes(&keys, codes.len()));
            let add = |(word, bits): (usize, u64)| {
                if words[word].load(Relaxed) & bits != bits {
                    words[word].fetch_or(bits, Relaxed);
                }
            };
            // Keys in order fill a word before they leave it, and so take one atomic write for many.
            let mut pending = (0, 0);
            for code in codes.iter().filter(|code| **code != NO_MATCH) {
                let next =
                    if is_bitmap { ((code / 64) as usize, 1 << (code % 64)) } else { bloom_bits(*code, word_count) };
                if next.0 == pending.0 { pending.1 |= next.1 } else { add(std::mem::replace(&mut pending, next)) }
            }
            add(pending);
        });
        (Self { coder, words: words.into_iter().map(AtomicU64::into_inner).collect(), is_bitmap }, codes)
    }

    /// The rows whose codes may be members.
    pub(super) fn candidates(&self, codes: &[u64]) -> Vec<u32> {
        let members = self.test_codes(codes);
        if members.count_set_bits() == codes.len() {
            return (0..codes.len() as u32).collect();
        }
        let mut rows = Vec::with_capacity(members.count_set_bits());
        rows.extend(members.set_indices_u32());
        rows
    }

    fn test_codes(&self, codes: &[u64]) -> BooleanBuffer {
        let words = &self.words[..];
        if self.is_bitmap {
            test_each(codes, move |code| bitmap_has(words, code))
        } else {
            test_each(codes, move |code| bloom_has(words, code))
        }
    }

    /// Which values may be in a set of one key.
    pub(crate) fn test(&self, column: &KeyColumn) -> BooleanBuffer {
        let words = &self.words[..];
        match (&column.values, self.coder.only_range()) {
            (Values::Integers(integers), Some(range))
                if self.is_bitmap && column.nulls.is_none() && !self.coder.any_null_matches() =>
            {
                let min = range.min;
                with_integers!(integers, values => {
                    test_each(values, move |value| bitmap_has(words, value.above(min).min(NO_MATCH.into()) as u64))
                })
            }
            _ => self.test_codes(&self.coder.codes(std::slice::from_ref(column), column.len())),
        }
    }

    /// What `test` would make of integers from `min` to `max`.
    pub(crate) fn outlook(&self, min: i128, max: i128, has_nulls: bool) -> Outlook {
        let Some(range) = self.coder.only_range().filter(|_| !has_nulls || !self.coder.any_null_matches()) else {
            return Outlook::SomePass;
        };
        let (first, last) = (min.max(range.min), max.min(range.min + i128::from(range.count - 1)));
        if first > last {
            return Outlook::NonePass;
        }
        if !self.is_bitmap {
            return Outlook::SomePass;
        }
        let is_within = (first, last) == (min, max);
        let (first, last) = ((first - range.min) as usize, (last - range.min) as usize);
        let mut masked = (first / 64..=last / 64).map(|word| {
            let mask = u64::MAX << first.saturating_sub(word * 64) & u64::MAX >> (word * 64 + 63).saturating_sub(last);
            (self.words[word] & mask, mask)
        });
        if masked.clone().all(|(bits, _)| bits == 0) {
            Outlook::NonePass
        } else if is_within && masked.all(|(bits, mask)| bits == mask) {
            Outlook::AllPass
        } else {
            Outlook::SomePass
        }
    }
}

#[inline]
fn test_each<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> BooleanBuffer {
    BooleanBuffer::new(coppice_simd::collect_bits(values, passes).into(), 0, values.len())
}
