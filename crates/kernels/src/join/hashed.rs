//! Gives each distinct code a slot, by linear probing, from many threads at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rayon::prelude::*;

use super::END;
use super::codes::NO_MATCH;
use crate::columns::TASK_ROWS;
use crate::key_column::mix;

pub(super) struct HashedSlots(Vec<Slot>);

/// A probe finds both in one cache line.
struct Slot {
    /// `NO_MATCH` while the slot is free.
    code: AtomicU64,
    head: AtomicU32,
}

impl HashedSlots {
    pub fn new(row_count: usize) -> Self {
        let free = |_| Slot { code: NO_MATCH.into(), head: END.into() };
        Self((0..2 * row_count + 1).into_par_iter().with_min_len(TASK_ROWS).map(free).collect())
    }

    #[inline]
    fn home(&self, code: u64) -> usize {
        ((u128::from(mix(code, 1)) * self.0.len() as u128) >> 64) as usize
    }

    #[inline]
    pub fn prefetch(&self, code: u64) {
        coppice_simd::prefetch(self.0.as_ptr().wrapping_add(self.home(code)));
    }

    /// The head in the first slot from the code's home on that `ends_search`.
    #[inline]
    fn search(&self, code: u64, ends_search: impl Fn(&AtomicU64) -> bool) -> &AtomicU32 {
        let mut index = self.home(code);
        while !ends_search(&self.0[index].code) {
            index = if index + 1 == self.0.len() { 0 } else { index + 1 };
        }
        &self.0[index].head
    }

    /// The head of the code's chain, which is `END` if it has none.
    #[inline]
    pub fn find(&self, code: u64) -> &AtomicU32 {
        self.search(code, |held| [code, NO_MATCH].contains(&held.load(Relaxed)))
    }

    #[inline]
    pub fn find_or_add(&self, code: u64) -> &AtomicU32 {
        self.search(code, |held| match held.load(Relaxed) {
            NO_MATCH => held.compare_exchange(NO_MATCH, code, Relaxed, Relaxed).err().is_none_or(|other| other == code),
            other => other == code,
        })
    }
}
