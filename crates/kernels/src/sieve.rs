//! What an operator learns, while a query runs, about the values it can use, for the scans below it to apply.

use std::cmp::Ordering;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SortOptions;
use coppice_simd::collect_bits;
use parking_lot::RwLock;

use crate::KeyColumn;
use crate::join::KeySet;
use crate::key_column::{Integer, Key, Values, compare, with_integers};

/// A sieve that passes most values costs more than it saves, but is tried on every so many groups of rows.
const RETRY_INTERVAL: usize = 16;

/// Passes everything until it is told more. Applying it is never needed for a right answer.
#[derive(Default)]
pub struct Sieve {
    keys: OnceLock<Arc<KeySet>>,
    /// A column of one value, after which none is wanted.
    last: RwLock<Option<(KeyColumn, SortOptions)>>,
}

/// One scan's use of a sieve, and its record there.
pub struct Sifter {
    sieve: Arc<Sieve>,
    group_count: AtomicUsize,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    NonePass,
    SomePass,
    /// Or so many that a test is not worth its time.
    AllPass,
}

impl Sieve {
    pub fn keep_only(&self, keys: Arc<KeySet>) {
        self.keys.get_or_init(|| keys);
    }

    /// Rejects what sorts after the one value of `last`.
    pub fn keep_up_to(&self, last: KeyColumn, options: SortOptions) {
        let mut known = self.last.write();
        if known.as_ref().is_none_or(|(known, _)| compare(last.get(0), known.get(0), options).is_lt()) {
            *known = Some((last, options));
        }
    }

    pub fn test(&self, column: &KeyColumn) -> BooleanBuffer {
        if let Some(keys) = self.keys.get() {
            return keys.test(column);
        }
        let (last, row_count) = (self.last.read().clone(), column.len());
        let Some((last, options)) = last else { return BooleanBuffer::new_set(row_count) };
        let passed = match (&column.values, last.get(0)) {
            (Values::Integers(integers), Some(Key::Integer(last))) => {
                with_integers!(integers, values => integers_up_to(values, last, options.descending))
            }
            (Values::Strings(strings), Some(Key::String(last))) => strings_up_to(strings, last, options.descending),
            (_, last) => {
                return BooleanBuffer::collect_bool(row_count, |row| compare(column.get(row), last, options).is_le());
            }
        };
        match &column.nulls {
            Some(nulls) if options.nulls_first => &passed | &!nulls.inner(),
            Some(nulls) => &passed & nulls.inner(),
            None => passed,
        }
    }

    fn outlook(&self, bounds: &KeyColumn, has_nulls: bool) -> Outlook {
        let (min, max) = (bounds.get(0), bounds.get(1));
        if let Some(keys) = self.keys.get() {
            let (Some(Key::Integer(min)), Some(Key::Integer(max))) = (min, max) else { return Outlook::SomePass };
            return keys.outlook(min, max, has_nulls);
        }
        let Some((last, options)) = &*self.last.read() else { return Outlook::SomePass };
        let passes = |key| compare(key, last.get(0), *options).is_le();
        let first = if options.descending { max } else { min };
        if first.is_none() || passes(first) || has_nulls && passes(None) {
            Outlook::SomePass
        } else {
            Outlook::NonePass
        }
    }
}

fn integers_up_to<T: Integer + TryFrom<i128>>(values: &[T], last: i128, descending: bool) -> BooleanBuffer {
    let words = match T::try_from(last) {
        Ok(last) if descending => collect_bits(values, move |value| value >= last),
        Ok(last) => collect_bits(values, move |value| value <= last),
        Err(_) => collect_bits(values, move |value| (value.wide() > last) == descending),
    };
    BooleanBuffer::new(words.into(), 0, values.len())
}

fn strings_up_to(strings: &BinaryViewArray, last: &[u8], descending: bool) -> BooleanBuffer {
    let rejected = if descending { Ordering::Less } else { Ordering::Greater };
    // Most strings differ from the bound early, which spares them a call.
    let start = |string: &[u8]| string.first_chunk().map(|start| u128::from_be_bytes(*start));
    let last_start = start(last);
    BooleanBuffer::collect_bool(strings.len(), |row| {
        let string = strings.value(row);
        match (start(string), last_start) {
            (Some(start), Some(last_start)) if start != last_start => start.cmp(&last_start) != rejected,
            _ => string.cmp(last) != rejected,
        }
    })
}

impl Sifter {
    pub fn new(sieve: Arc<Sieve>) -> Self {
        Self { sieve, group_count: 0.into(), tested: 0.into(), passed: 0.into() }
    }

    /// Judges a group of rows by `bounds`: a value that none is below and one that none is above, NULL if unknown.
    pub fn outlook(&self, bounds: &KeyColumn, has_nulls: bool) -> Outlook {
        let outlook = self.sieve.outlook(bounds, has_nulls);
        // A bound only tightens, so its record says little.
        if outlook != Outlook::SomePass || self.sieve.last.read().is_some() {
            return outlook;
        }
        if self.group_count.fetch_add(1, Relaxed).is_multiple_of(RETRY_INTERVAL) {
            self.tested.store(0, Relaxed);
            self.passed.store(0, Relaxed);
        }
        if self.passed.load(Relaxed) * 4 > self.tested.load(Relaxed) * 3 { Outlook::AllPass } else { outlook }
    }

    pub fn test(&self, column: &KeyColumn) -> BooleanBuffer {
        let passed = self.sieve.test(column);
        self.tested.fetch_add(passed.len(), Relaxed);
        self.passed.fetch_add(passed.count_set_bits(), Relaxed);
        passed
    }
}
