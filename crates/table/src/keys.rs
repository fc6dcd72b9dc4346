//! Many keys in one buffer, and ranges of keys.

use std::ops::Range;

use arrow_array::ArrayRef;
use coppice_types::key::{AFTER_ALL, column_encoder};
use rayon::slice::ParallelSliceMut;

/// The keys from `start` up to but not including `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    pub fn all() -> Self {
        Self::prefix(&[])
    }

    /// The keys whose first values are those of `key`.
    pub fn prefix(key: &[u8]) -> Self {
        Self { start: key.to_vec(), end: [key, &[AFTER_ALL]].concat() }
    }
}

#[derive(Clone)]
pub(crate) struct Keys {
    bytes: Vec<u8>,
    offsets: Vec<usize>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl<'a> FromIterator<&'a [u8]> for Keys {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(keys: I) -> Self {
        let mut collected = Self::default();
        for key in keys {
            collected.bytes.extend_from_slice(key);
            collected.offsets.push(collected.bytes.len());
        }
        collected
    }
}

/// The first index in `range` for which `is_before` is false; it must be true up to some index and false after.
pub(crate) fn partition_point<E>(
    range: Range<usize>,
    mut is_before: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let Range { mut start, mut end } = range;
    while start < end {
        let middle = start + (end - start) / 2;
        if is_before(middle)? { start = middle + 1 } else { end = middle }
    }
    Ok(start)
}

impl Keys {
    pub fn of_columns<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, row_count: usize) -> Self {
        let encoders: Vec<_> = columns.into_iter().map(|column| column_encoder(column.as_ref())).collect();
        let mut keys = Self {
            bytes: Vec::with_capacity(row_count * encoders.len() * 5 + 16),
            offsets: Vec::with_capacity(row_count + 1),
        };
        keys.offsets.push(0);
        for row in 0..row_count {
            encoders.iter().for_each(|encode| encode(row, &mut keys.bytes));
            keys.offsets.push(keys.bytes.len());
        }
        keys
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + size_of::<usize>() * self.offsets.capacity()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.offsets[row]..self.offsets[row + 1]]
    }

    pub fn last(&self) -> &[u8] {
        self.get(self.len() - 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.offsets.windows(2).map(|span| &self.bytes[span[0]..span[1]])
    }

    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        let (base, start) = (self.bytes.len(), other.offsets[rows.start]);
        self.bytes.extend_from_slice(&other.bytes[start..other.offsets[rows.end]]);
        self.offsets.extend(other.offsets[rows.start + 1..=rows.end].iter().map(|offset| offset - start + base));
    }

    /// How many of these sorted keys pass `is_before`.
    #[inline]
    pub fn count_while(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let Ok(count) = partition_point::<std::convert::Infallible>(0..self.len(), |row| Ok(is_before(self.get(row))));
        count
    }

    /// The rows in key order, equal keys in their own order. `None` if that is the order they are in.
    pub fn sorted_rows(&self) -> Option<Vec<u32>> {
        if self.iter().is_sorted() {
            return None;
        }
        // Sorts on twelve bytes at a time, packed above the row number, and then only the ties on the next twelve.
        const STEP: usize = 12;
        const PARALLEL_ROWS_MIN: usize = 1 << 16;
        let mut entries: Vec<u128> = (0..self.len() as u128).collect();
        let mut waiting = vec![(0..entries.len(), 0)];
        while let Some((range, depth)) = waiting.pop() {
            let tied = &mut entries[range.clone()];
            let mut has_more_bytes = false;
            for entry in tied.iter_mut() {
                let rest = self.get(*entry as u32 as usize).get(depth..).unwrap_or_default();
                let mut word = [0; 16];
                word[..rest.len().min(STEP)].copy_from_slice(&rest[..rest.len().min(STEP)]);
                has_more_bytes |= rest.len() > STEP;
                *entry = u128::from_be_bytes(word) | u128::from(*entry as u32);
            }
            if tied.len() >= PARALLEL_ROWS_MIN {
                tied.par_sort_unstable()
            } else {
                tied.sort_unstable()
            }
            let mut start = range.start;
            for equal in tied.chunk_by(|left, right| left >> 32 == right >> 32).take_while(|_| has_more_bytes) {
                waiting.extend((equal.len() > 1).then_some((start..start + equal.len(), depth + STEP)));
                start += equal.len();
            }
        }
        Some(entries.into_iter().map(|entry| entry as u32).collect())
    }
}
