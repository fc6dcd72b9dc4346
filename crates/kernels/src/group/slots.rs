//! A hash table from 64-bit keys to ids, with linear probing.

use coppice_simd::prefetch;

use super::mix;

const SLOTS_MIN: usize = 16;

/// The halves of a key, and one more than its id, or zero if the slot is free. An array of integers, unlike a struct,
/// is allocated as zeroed memory.
type Slot = [u32; 3];

/// Invariant: the slots number a power of two, and after `reserve` at most half will be used.
pub(super) struct Slots {
    slots: Vec<Slot>,
    shift: u32,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        let count = (2 * capacity).max(SLOTS_MIN).next_power_of_two();
        Self { slots: vec![[0; 3]; count], shift: u64::BITS - count.ilog2() }
    }

    pub fn capacity(&self) -> usize {
        self.slots.len() / 2
    }

    /// Makes room for `capacity` entries in all.
    pub fn reserve(&mut self, capacity: usize) {
        if capacity > self.capacity() {
            let old = std::mem::replace(self, Self::new(capacity));
            for [low, high, mark] in old.slots.into_iter().filter(|slot| slot[2] != 0) {
                let key = u64::from(low) | u64::from(high) << 32;
                self.find_or_insert(self.home(key), key, mark - 1, |_| false);
            }
        }
    }

    /// Where the search for `key` starts.
    #[inline(always)]
    pub fn home(&self, key: u64) -> usize {
        (mix(key, 0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }

    #[inline(always)]
    pub fn prefetch(&self, home: usize) {
        prefetch(self.slots.as_ptr().wrapping_add(home));
    }

    /// The id in the slot where the search for `key` starts: most likely its own, if it has one.
    #[inline(always)]
    pub fn likely_id(&self, key: u64) -> usize {
        self.slots[self.home(key)][2].saturating_sub(1) as usize
    }

    /// The id of the entry with `key` that `is_same` accepts. If there is none, `new_id` becomes it.
    #[inline(always)]
    pub fn find_or_insert(&mut self, home: usize, key: u64, new_id: u32, is_same: impl Fn(usize) -> bool) -> u32 {
        let (mut position, mask) = (home, self.slots.len() - 1);
        loop {
            let slot = &mut self.slots[position & mask];
            let [low, high, mark] = *slot;
            if mark == 0 {
                *slot = [key as u32, (key >> 32) as u32, new_id + 1];
                return new_id;
            }
            if u64::from(low) | u64::from(high) << 32 == key && is_same(mark as usize - 1) {
                return mark - 1;
            }
            position += 1;
        }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
