//! A hash table from 64-bit keys to ids, with linear probing.

use coppice_simd::prefetch;

use super::mix;

const SLOTS_MIN: usize = 16;

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    key: u64,
    /// One more than the id, or zero if the slot is free.
    mark: u32,
}

/// Invariant: the slots number a power of two, and after `reserve` at most half will be used.
pub(super) struct Slots {
    slots: Vec<Slot>,
    shift: u32,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        let count = (2 * capacity).max(SLOTS_MIN).next_power_of_two();
        Self { slots: vec![Slot::default(); count], shift: u64::BITS - count.ilog2() }
    }

    pub fn capacity(&self) -> usize {
        self.slots.len() / 2
    }

    /// Makes room for `capacity` entries in all.
    pub fn reserve(&mut self, capacity: usize) {
        if capacity > self.capacity() {
            let old = std::mem::replace(self, Self::new(2 * capacity));
            for Slot { key, mark } in old.slots.into_iter().filter(|slot| slot.mark != 0) {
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

    /// The id of the entry with `key` that `is_same` accepts. If there is none, `new_id` becomes it.
    #[inline(always)]
    pub fn find_or_insert(&mut self, home: usize, key: u64, new_id: u32, is_same: impl Fn(usize) -> bool) -> u32 {
        let (mut position, mask) = (home, self.slots.len() - 1);
        loop {
            let slot = &mut self.slots[position & mask];
            if slot.mark == 0 {
                *slot = Slot { key, mark: new_id + 1 };
                return new_id;
            }
            if slot.key == key && is_same(slot.mark as usize - 1) {
                return slot.mark - 1;
            }
            position += 1;
        }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
