//! One integer for each row's keys: the keys themselves if their ranges fit in it together, or else a hash.

use crate::KeyColumn;
use crate::key_column::{Integer, Values, hash_rows, with_integers};

/// The code of a row that is known to match nothing.
pub(super) const NO_MATCH: u64 = u64::MAX;

pub(super) struct Coder {
    nulls_match: Vec<bool>,
    /// A range for each key, if codes are the keys themselves.
    ranges: Option<Vec<KeyRange>>,
}

/// The key's part of a code is its distance from `min`, or `count` for NULL, times `stride`.
#[derive(Clone, Copy)]
pub(super) struct KeyRange {
    pub min: i128,
    pub count: u64,
    stride: u64,
    has_null: bool,
}

impl KeyRange {
    fn code_count(&self) -> Option<u64> {
        self.count.checked_add(self.has_null.into())?.checked_mul(self.stride)
    }
}

impl Coder {
    /// A coder under which none of these rows is out of range.
    pub fn new(keys: &[KeyColumn], nulls_match: &[bool]) -> Self {
        let mut stride = 1;
        // The first key varies slowest, so rows in key order touch the table in order.
        let ranges = keys.iter().zip(nulls_match).rev().map(|(key, nulls_match)| {
            let (min, max) = key.bounds()?;
            let count = u64::try_from(max.abs_diff(min)).ok()?.checked_add(1)?;
            let range = KeyRange { min, count, stride, has_null: *nulls_match && key.nulls.is_some() };
            stride = range.code_count()?;
            Some(range)
        });
        let ranges = ranges.collect::<Option<Vec<_>>>().map(|ranges| ranges.into_iter().rev().collect());
        Self { nulls_match: nulls_match.to_vec(), ranges }
    }

    /// If equal codes mean equal keys, a number above them all.
    pub fn exact_code_count(&self) -> Option<u64> {
        self.ranges.as_ref()?.first().map_or(Some(1), KeyRange::code_count)
    }

    pub fn only_range(&self) -> Option<KeyRange> {
        if let [range] = self.ranges.as_deref()? { Some(*range) } else { None }
    }

    pub fn any_null_matches(&self) -> bool {
        self.nulls_match.contains(&true)
    }

    pub fn codes(&self, keys: &[KeyColumn], row_count: usize) -> Vec<u64> {
        let Some(ranges) = &self.ranges else {
            let mut codes = hash_rows(keys, row_count, 0);
            codes.iter_mut().for_each(|code| *code >>= 1);
            for (key, _) in keys.iter().zip(&self.nulls_match).filter(|(_, nulls_match)| !**nulls_match) {
                key.null_rows().into_iter().for_each(|row| codes[row] = NO_MATCH);
            }
            return codes;
        };
        let mut parts = keys.iter().zip(ranges).map(|(key, range)| parts(key, *range));
        let mut codes = parts.next().unwrap_or_else(|| vec![0; row_count]);
        for parts in parts {
            codes.iter_mut().zip(parts).for_each(|(code, part)| *code = code.saturating_add(part));
        }
        codes
    }
}

fn parts(key: &KeyColumn, range: KeyRange) -> Vec<u64> {
    let KeyRange { min, count, stride, has_null } = range;
    let part = move |distance: u128| {
        std::hint::select_unpredictable(distance < count.into(), (distance as u64).wrapping_mul(stride), NO_MATCH)
    };
    let mut parts: Vec<u64> = match &key.values {
        Values::Integers(integers) => {
            with_integers!(integers, values => coppice_simd::mapped(values, move |value| part(value.above(min))))
        }
        Values::Strings(_) => vec![NO_MATCH; key.len()],
    };
    key.null_rows().into_iter().for_each(|row| parts[row] = if has_null { count * stride } else { NO_MATCH });
    parts
}
