//! Finds the distinct values of a column, and gives up early when there are too many.

use std::hash::{BuildHasher, Hash};

use arrow_buffer::NullBuffer;
use hashbrown::HashTable;

/// Building stops if nearly all of this many values are distinct.
const TRIAL_ROWS: usize = 4096;
const TRIAL_ENTRIES_MAX: usize = TRIAL_ROWS - TRIAL_ROWS / 32;

pub(crate) struct Dictionary {
    /// Where each distinct value first appears. Codes follow this order, so the hash's seed leaves no trace.
    first_rows: Vec<usize>,
    /// One for each row. A NULL repeats the code before it.
    pub codes: Vec<u64>,
}

impl Dictionary {
    pub fn build<V: Copy + Eq + Hash>(values: &[V], nulls: Option<&NullBuffer>, entries_max: usize) -> Option<Self> {
        let hasher = foldhash::fast::RandomState::default();
        let mut table: HashTable<u16> = HashTable::with_capacity(entries_max.min(TRIAL_ROWS));
        let (mut entries, mut codes) = (Vec::<V>::new(), Vec::with_capacity(values.len()));
        let (mut first_rows, mut code, mut tried) = (Vec::new(), 0, 0);
        for (row, value) in values.iter().enumerate() {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                let hash = hasher.hash_one(value);
                tried += 1;
                code = match table.find(hash, |&code| entries[usize::from(code)] == *value) {
                    Some(&code) => code,
                    None if entries.len() == entries_max => return None,
                    None if entries.len() == TRIAL_ENTRIES_MAX && tried <= TRIAL_ROWS => return None,
                    None => {
                        let rehash = |&code: &u16| hasher.hash_one(entries[usize::from(code)]);
                        if entries.len() == TRIAL_ROWS {
                            // Grow once, rather than hash long strings again at every doubling.
                            table.reserve(entries_max - TRIAL_ROWS, rehash);
                        }
                        let code = *table.insert_unique(hash, entries.len() as u16, rehash).get();
                        entries.push(*value);
                        first_rows.push(row);
                        code
                    }
                };
            }
            codes.push(code.into());
        }
        (!entries.is_empty()).then_some(Self { first_rows, codes })
    }

    /// The distinct of `values`, in the order of their codes.
    pub fn entries<V: Copy>(&self, values: &[V]) -> Vec<V> {
        self.first_rows.iter().map(|&row| values[row]).collect()
    }
}
