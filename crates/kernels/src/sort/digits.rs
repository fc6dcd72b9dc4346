//! Cuts the rows' keys into digits that compare as integers.

use arrow_array::BinaryViewArray;
use arrow_buffer::NullBuffer;
use arrow_schema::SortOptions;
use rayon::prelude::*;

use crate::KeyColumn;
use crate::columns::TASK_ROWS;
use crate::key_column::{Integer, Integers, Values, with_integers};

/// After the bytes of a string that a digit holds: how many are the string's own, or one more if it goes on.
const LENGTH_BITS: u32 = 3;
const STRING_BYTES_MAX: u32 = 6;
/// In a longer tie, the loop that fills it overlaps its own cache misses.
const PREFETCHED_ENTRIES_MAX: usize = 16;

pub(super) struct Digits<'a> {
    fields: Vec<Field<'a>>,
    row_bits: u32,
}

struct Field<'a> {
    source: Source<'a>,
    /// The rows that must all get the same bits, whatever lies under them.
    nulls: Option<&'a NullBuffer>,
    is_inverted: bool,
}

enum Source<'a> {
    Validity(&'a NullBuffer),
    Integers { values: &'a Integers, min: i128, bits: u32 },
    Strings(&'a BinaryViewArray),
}

/// Where a digit starts: `offset` counts bits of an integer, or bytes of a string.
#[derive(Clone, Copy)]
pub(super) struct Place {
    field: u32,
    offset: u32,
}

/// What follows a digit.
pub(super) struct Digit {
    next: Option<Place>,
    /// If it ends in a string: where the entries go on whose bits under the mask are the pattern.
    unfinished: Option<(u64, u64, Place)>,
}

impl Digit {
    pub fn is_last(&self) -> bool {
        self.next.is_none() && self.unfinished.is_none()
    }

    pub fn next(&self, entry: u64) -> Option<Place> {
        match self.unfinished {
            Some((mask, pattern, place)) if entry & mask == pattern => Some(place),
            _ => self.next,
        }
    }
}

fn low_bits(count: u32) -> u64 {
    (1 << count) - 1
}

impl<'a> Digits<'a> {
    pub fn new(keys: &'a [(KeyColumn, SortOptions)], row_count: u32) -> Self {
        let mut fields = Vec::new();
        for (key, options) in keys {
            let nulls = key.nulls.as_ref();
            if let Some(nulls) = nulls {
                fields.push(Field { source: Source::Validity(nulls), nulls: None, is_inverted: !options.nulls_first });
            }
            let source = match &key.values {
                Values::Strings(strings) => Source::Strings(strings),
                Values::Integers(values) => match key.bounds() {
                    Some((min, max)) if min < max => {
                        Source::Integers { values, min, bits: max.abs_diff(min).ilog2() + 1 }
                    }
                    _ => continue,
                },
            };
            fields.push(Field { source, nulls, is_inverted: options.descending });
        }
        Self { fields, row_bits: row_count.ilog2() + 1 }
    }

    pub fn row_bits(&self) -> u32 {
        self.row_bits
    }

    #[inline]
    pub fn row(&self, entry: u64) -> usize {
        (entry & low_bits(self.row_bits)) as usize
    }

    pub fn first(&self) -> Option<Place> {
        self.start_of(0)
    }

    fn start_of(&self, field: u32) -> Option<Place> {
        ((field as usize) < self.fields.len()).then_some(Place { field, offset: 0 })
    }

    /// Starts loading what `fill` will first read for these entries.
    #[inline]
    pub fn prefetch(&self, entries: &[u64], place: Place) {
        fn values<T>(values: &[T], rows: impl Iterator<Item = usize>) {
            rows.for_each(|row| coppice_simd::prefetch(values.as_ptr().wrapping_add(row)));
        }
        for field in self.fields[place.field as usize..].iter().take(2) {
            let rows = entries.iter().take(PREFETCHED_ENTRIES_MAX).map(|entry| self.row(*entry));
            match field.source {
                Source::Validity(_) => {}
                Source::Integers { values: integers, .. } => {
                    with_integers!(integers, integers => values(integers, rows))
                }
                Source::Strings(strings) => return values(strings.views(), rows),
            }
        }
    }

    /// Gives each entry the digit that starts at `place`.
    pub fn fill(&self, entries: &mut [u64], mut place: Place) -> Digit {
        // The bits from here up are filled.
        let mut top = 64;
        loop {
            let (field, free) = (&self.fields[place.field as usize], top - self.row_bits);
            let next = self.start_of(place.field + 1);
            match field.source {
                Source::Validity(nulls) if free > 0 => {
                    self.put(entries, field, top, 1, |row| nulls.is_valid(row).into());
                    top -= 1;
                }
                Source::Integers { values, min, bits } if free > 0 => {
                    let width = free.min(bits - place.offset);
                    let left_over = bits - place.offset - width;
                    with_integers!(values, values => {
                        let values = &values[..];
                        self.put(entries, field, top, width, move |row| (values[row].above(min) >> left_over) as u64);
                    });
                    if left_over > 0 {
                        return Digit { next: Some(Place { offset: place.offset + width, ..place }), unfinished: None };
                    }
                    top -= width;
                }
                Source::Strings(strings) if free >= 8 + LENGTH_BITS => {
                    let bytes = ((free - LENGTH_BITS) / 8).min(STRING_BYTES_MAX);
                    let width = 8 * bytes + LENGTH_BITS;
                    let start = self.shared_length(entries, field, strings, place.offset as usize);
                    self.put(entries, field, top, width, |row| string_bits(&strings.value(row)[start..], bytes));
                    let pattern = u64::from(if field.is_inverted { !(bytes + 1) } else { bytes + 1 });
                    let mask = low_bits(LENGTH_BITS) << (top - width);
                    let rest = Place { offset: start as u32 + bytes, ..place };
                    return Digit { next, unfinished: Some((mask, (pattern << (top - width)) & mask, rest)) };
                }
                _ => return Digit { next: Some(place), unfinished: None },
            }
            match next {
                Some(next) => place = next,
                None => return Digit { next, unfinished: None },
            }
        }
    }

    /// Writes the low `width` of each row's `bits` just below bit `top`, and clears the rest of the digit below.
    #[inline]
    fn put(&self, entries: &mut [u64], field: &Field<'_>, top: u32, width: u32, bits: impl Fn(usize) -> u64 + Sync) {
        let (rows, mask, shift) = (low_bits(self.row_bits), low_bits(width), top - width);
        let (kept, flipped) = (rows | u64::MAX.unbounded_shl(top), if field.is_inverted { mask } else { 0 });
        let put = |entries: &mut [u64]| {
            let with = move |entry: u64, bits: u64| entry & kept | (bits & mask ^ flipped) << shift;
            match field.nulls {
                None => entries.iter_mut().for_each(|entry| *entry = with(*entry, bits((*entry & rows) as usize))),
                Some(nulls) => entries.iter_mut().for_each(|entry| {
                    let row = (*entry & rows) as usize;
                    *entry = with(*entry, if nulls.is_valid(row) { bits(row) } else { 0 });
                }),
            }
        };
        if entries.len() > 2 * TASK_ROWS { entries.par_chunks_mut(TASK_ROWS).for_each(put) } else { put(entries) }
    }

    /// How many bytes all the entries' strings start with alike, which is at least `known`.
    fn shared_length(&self, entries: &[u64], field: &Field<'_>, strings: &BinaryViewArray, known: usize) -> usize {
        let tail = |entry: &u64| {
            let row = self.row(*entry);
            field.nulls.is_none_or(|nulls| nulls.is_valid(row)).then(|| &strings.value(row)[known..])
        };
        let Some(first) = entries.iter().find_map(tail) else { return known };
        let shared_by = |entries: &[u64]| {
            let mut shared = first;
            for tail in entries.iter().filter_map(tail) {
                if !tail.starts_with(shared) {
                    shared = &shared[..shared.iter().zip(tail).take_while(|(left, right)| left == right).count()];
                }
                if shared.is_empty() {
                    break;
                }
            }
            shared.len()
        };
        if entries.len() <= 2 * TASK_ROWS {
            return known + shared_by(entries);
        }
        // A few bytes are not worth a pass over every string, and a sample shows whether there can be more.
        let sample: Vec<_> = entries.iter().step_by(entries.len() / 64).copied().collect();
        if shared_by(&sample) < 4 {
            known
        } else {
            known + entries.par_chunks(TASK_ROWS).map(shared_by).min().unwrap_or(0)
        }
    }
}

#[inline]
fn string_bits(string: &[u8], bytes: u32) -> u64 {
    let word = match string.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => {
            string.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)).unbounded_shl(64 - 8 * string.len() as u32)
        }
    };
    (word >> (64 - 8 * bytes)) << LENGTH_BITS | string.len().min(bytes as usize + 1) as u64
}
