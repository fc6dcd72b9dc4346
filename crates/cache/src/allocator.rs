//! Hands out the data file's space in blocks of twelve size classes, and the index file's slots.
//!
//! It is a buddy allocator, so space moves between classes as the load changes, and a block is aligned to its size.

use std::collections::BTreeSet;
use std::ops::Range;

const UNIT_BYTES_MIN: u64 = 512;
/// The most bytes that are stored together.
pub const UNIT_BYTES_MAX: u64 = 1 << 20;
const CLASS_COUNT: usize = class_of(UNIT_BYTES_MAX) + 1;

const fn class_of(block_bytes: u64) -> usize {
    (block_bytes / UNIT_BYTES_MIN).ilog2() as usize
}

/// The size of the smallest block that holds `length` bytes.
pub fn block_bytes(length: u64) -> u64 {
    length.next_power_of_two().max(UNIT_BYTES_MIN)
}

/// The block for the first unit of `length` bytes. Where one block would waste over a quarter, it is a smaller one.
pub fn first_block_bytes(length: u64) -> u64 {
    let whole = block_bytes(length.min(UNIT_BYTES_MAX));
    if whole > 4096 && length < whole / 4 * 3 { whole / 2 } else { whole }
}

/// A block of the data file, and the slot of the index file that describes it.
#[derive(Clone, Copy)]
pub struct Place {
    pub position: u64,
    pub block_bytes: u64,
    pub slot: u32,
}

pub struct Allocator {
    free_blocks: [BTreeSet<u64>; CLASS_COUNT],
    /// The end of the space, which the file has yet to grow into.
    untouched: Range<u64>,
    free_bytes: u64,
    free_slots: Vec<u32>,
    untouched_slots: Range<u32>,
}

impl Allocator {
    /// Everything is free but `taken`, whose blocks are in order and apart.
    pub fn new(capacity_bytes: u64, slot_count: u32, taken: &[Place]) -> Self {
        let end = taken.last().map_or(0, |last| last.position + last.block_bytes);
        let slot_end = taken.iter().map(|place| place.slot + 1).max().unwrap_or(0);
        let mut is_taken = vec![false; slot_end as usize];
        taken.iter().for_each(|place| is_taken[place.slot as usize] = true);
        let mut allocator = Self {
            free_blocks: Default::default(),
            untouched: end..capacity_bytes,
            free_bytes: capacity_bytes - taken.iter().map(|place| place.block_bytes).sum::<u64>(),
            free_slots: (0..slot_end).rev().filter(|&slot| !is_taken[slot as usize]).collect(),
            untouched_slots: slot_end..slot_count,
        };
        for mut gap in gaps(taken) {
            while allocator.free_first_block(&mut gap) {}
        }
        allocator
    }

    pub fn free_bytes(&self) -> u64 {
        self.free_bytes
    }

    pub fn allocate(&mut self, block_bytes: u64) -> Option<Place> {
        if self.free_slots.is_empty() && self.untouched_slots.is_empty() {
            return None;
        }
        let wanted = class_of(block_bytes);
        let (position, found) = loop {
            let mut classes = wanted..CLASS_COUNT;
            if let Some(block) = classes.find_map(|class| Some((self.free_blocks[class].pop_first()?, class))) {
                break block;
            }
            let mut untouched = self.untouched.clone();
            self.free_first_block(&mut untouched).then_some(())?;
            self.untouched = untouched;
        };
        for class in wanted..found {
            self.free_blocks[class].insert(position + (UNIT_BYTES_MIN << class));
        }
        self.free_bytes -= block_bytes;
        let slot = self.free_slots.pop().or_else(|| self.untouched_slots.next())?;
        Some(Place { position, block_bytes, slot })
    }

    /// The largest free block of at most `block_bytes`.
    pub fn allocate_up_to(&mut self, block_bytes: u64) -> Option<Place> {
        (0..=class_of(block_bytes)).rev().find_map(|class| self.allocate(UNIT_BYTES_MIN << class))
    }

    pub fn release(&mut self, place: Place) {
        self.free_block(place.position, class_of(place.block_bytes));
        self.free_bytes += place.block_bytes;
        self.free_slots.push(place.slot);
    }

    fn free_first_block(&mut self, space: &mut Range<u64>) -> bool {
        let fits = |bytes: u64| space.start.is_multiple_of(bytes) && space.start + bytes <= space.end;
        let Some(class) = (0..CLASS_COUNT).rfind(|&class| fits(UNIT_BYTES_MIN << class)) else { return false };
        self.free_block(space.start, class);
        space.start += UNIT_BYTES_MIN << class;
        true
    }

    fn free_block(&mut self, mut position: u64, mut class: usize) {
        while class + 1 < CLASS_COUNT && self.free_blocks[class].remove(&(position ^ (UNIT_BYTES_MIN << class))) {
            position &= !(UNIT_BYTES_MIN << class);
            class += 1;
        }
        self.free_blocks[class].insert(position);
    }
}

/// The free space before and between blocks that are in order and apart.
pub fn gaps(taken: &[Place]) -> impl Iterator<Item = Range<u64>> {
    let starts = [0].into_iter().chain(taken.iter().map(|place| place.position + place.block_bytes));
    starts.zip(taken).map(|(start, next)| start..next.position).filter(|gap| !gap.is_empty())
}
