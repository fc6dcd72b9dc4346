//! Gives each distinct row of words an id, by the cheapest means that the words seen so far allow.
//!
//! Each lane takes only the bits that its range needs. Rows that then fit few bits index an array; those that fit 64
//! are exact keys of a hash table; wider ones are hashed and compared. A word outside its range widens the range, and
//! the groups so far are entered anew.

use coppice_simd::{bounds, mapped, vectorised};

use super::keys::Lane;
use super::mix;
use super::slots::Slots;

/// An array of up to this many bits is used if the rows so far outweigh the cost of clearing it.
const DIRECT_BITS_MAX: u32 = 22;
const DIRECT_SLOTS_PER_ROW: usize = 32;
/// How many rows ahead a hash table's slots are fetched.
const PREFETCH_ROWS: usize = 16;

pub(super) struct Index {
    /// For each lane, the word of each group. Empty while the lane has only been zeros.
    lanes: Vec<Vec<i64>>,
    /// For each lane. Empty until the first rows come.
    ranges: Vec<Range>,
    table: Table,
    group_count: usize,
    capacity: usize,
    rows_seen: usize,
}

/// The words from `base` on that fit `bits`, in wrapping arithmetic.
#[derive(Clone, Copy)]
struct Range {
    base: i64,
    bits: u32,
}

enum Table {
    /// One more than the id, or zero.
    Direct(Vec<u32>),
    Exact(Slots),
    Wide(Slots),
}

type Words<'a> = Option<&'a [i64]>;

impl Range {
    fn holds(self, word: i64) -> bool {
        (word.wrapping_sub(self.base) as u64).unbounded_shr(self.bits) == 0
    }

    /// A range for `min..=max`. One that replaces another at least doubles, which bounds how often that happens.
    fn covering(min: i64, max: i64, old: Option<Self>) -> Self {
        let span = max.abs_diff(min);
        let needed = u64::BITS - span.leading_zeros();
        let (bits, grows_down) = match old {
            Some(old) if old.bits == u64::BITS => return old,
            Some(old) if old.holds(min) && old.holds(max) && needed <= old.bits => return old,
            Some(old) => (needed.max(old.bits + 1), !old.holds(min)),
            None => (needed, false),
        };
        let slack = u64::MAX.unbounded_shr(u64::BITS - bits) - span;
        // Most keys count from zero, and then no later one can fall below the range.
        let below = if grows_down { slack / 2 } else { 0 };
        let base = if min as u64 <= slack / 2 { 0 } else { min.wrapping_sub_unsigned(below) };
        Self { base, bits }
    }
}

impl Index {
    /// `capacity` is a guess at the number of groups.
    pub fn new(lane_count: usize, capacity: usize) -> Self {
        let (lanes, table) = (vec![Vec::new(); lane_count], Table::Direct(Vec::new()));
        Self { lanes, ranges: Vec::new(), table, group_count: 0, capacity, rows_seen: 0 }
    }

    pub fn group_count(&self) -> usize {
        self.group_count
    }

    pub fn is_hashed(&self) -> bool {
        !matches!(self.table, Table::Direct(_))
    }

    pub fn into_lanes(self) -> Vec<Vec<i64>> {
        self.lanes
    }

    pub fn memory_bytes(&self) -> usize {
        let table = match &self.table {
            Table::Direct(marks) => size_of_val(&marks[..]),
            Table::Exact(slots) | Table::Wide(slots) => slots.memory_bytes(),
        };
        table + self.lanes.iter().map(|lane| lane.capacity() * size_of::<i64>()).sum::<usize>()
    }

    /// The id of each of one or more rows. New groups take the next ids, in the order of their first rows.
    pub fn ids(&mut self, lanes: &[Lane], row_count: usize) -> Vec<u32> {
        let lanes: Vec<Words> = lanes.iter().map(Option::as_deref).collect();
        self.rows_seen += row_count;
        for (stored, _) in self.lanes.iter_mut().zip(&lanes).filter(|(_, lane)| lane.is_some()) {
            stored.resize(self.group_count, 0);
        }
        let has_room = match &self.table {
            Table::Direct(marks) => !marks.is_empty(),
            Table::Exact(slots) | Table::Wide(slots) => self.group_count + row_count <= slots.capacity(),
        };
        let keys = has_room.then(|| self.keys(&lanes, row_count)).flatten().unwrap_or_else(|| {
            self.rebuild(&lanes, row_count);
            self.keys(&lanes, row_count).expect("the ranges were just fitted to these rows")
        });
        let (first_id, stored) = (self.group_count, &self.lanes);
        let mut new_rows = Vec::new();
        let ids = match &mut self.table {
            Table::Direct(marks) => look_up_directly(marks, &keys, first_id, &mut new_rows),
            Table::Exact(slots) => look_up(slots, &keys, first_id, &mut new_rows, |_, _, _| true),
            Table::Wide(slots) => {
                let pairs = lanes.iter().zip(stored).filter(|(lane, stored)| lane.is_some() || !stored.is_empty());
                let pairs: Vec<_> = pairs.collect();
                look_up(slots, &keys, first_id, &mut new_rows, |row, id, new_rows| match id.checked_sub(first_id) {
                    Some(new) => {
                        pairs.iter().all(|(lane, _)| word(**lane, row) == word(**lane, new_rows[new] as usize))
                    }
                    None => pairs.iter().all(|(lane, stored)| word(**lane, row) == stored[id]),
                })
            }
        };
        self.group_count += new_rows.len();
        for (stored, lane) in self.lanes.iter_mut().zip(lanes) {
            match lane {
                Some(words) => stored.extend(new_rows.iter().map(|row| words[*row as usize])),
                None if stored.is_empty() => {}
                None => stored.resize(self.group_count, 0),
            }
        }
        ids
    }

    /// What the table knows each row by, unless a word is out of range.
    fn keys(&self, lanes: &[Words], row_count: usize) -> Option<Vec<u64>> {
        let mut keys = vec![0_u64; row_count];
        if let Table::Wide(_) = self.table {
            // A sum to which zeros add nothing, so that it is the same whether or not a lane spells them out.
            for (salt, words) in lanes.iter().enumerate().filter_map(|(salt, lane)| Some((salt as u64, (*lane)?))) {
                let multiplier = mix(salt, 0x94d0_49bb_1331_11eb) | 1;
                for (key, word) in keys.iter_mut().zip(words) {
                    *key = key.wrapping_add(mix(*word as u64, multiplier).wrapping_sub(mix(0, multiplier)));
                }
            }
            return Some(keys);
        }
        let mut shift = 0;
        for (lane, &Range { base, bits }) in lanes.iter().zip(&self.ranges) {
            let offsets_seen = match lane {
                Some(words) => pack(words, base, shift % u64::BITS, &mut keys),
                None if base == 0 => 0,
                None => pack(&vec![0; row_count], base, shift % u64::BITS, &mut keys),
            };
            if offsets_seen.unbounded_shr(bits) != 0 {
                return None;
            }
            shift += bits;
        }
        Some(keys)
    }

    /// Chooses ranges and a table for the groups so far and for the rows in `lanes`.
    fn rebuild(&mut self, lanes: &[Words], row_count: usize) {
        let ranges = lanes.iter().zip(&self.lanes).enumerate().map(|(position, (lane, stored))| {
            let given = lane.and_then(bounds).unwrap_or_default();
            let (min, max) = if self.group_count == 0 { given } else { bounds(stored).unwrap_or_default() };
            Range::covering(min.min(given.0), max.max(given.1), self.ranges.get(position).copied())
        });
        self.ranges = ranges.collect();
        let bits: u32 = self.ranges.iter().map(|range| range.bits).sum();
        let capacity = self.capacity.max(self.group_count + row_count);
        self.table = match bits {
            ..=DIRECT_BITS_MAX if 1 << bits <= DIRECT_SLOTS_PER_ROW * self.rows_seen => {
                Table::Direct(vec![0; 1 << bits])
            }
            ..=u64::BITS => Table::Exact(Slots::new(capacity)),
            _ => Table::Wide(Slots::new(capacity)),
        };
        if let (Table::Exact(_), Some(only)) = (&self.table, self.ranges.iter_mut().find(|range| range.bits == bits)) {
            only.bits = if bits > DIRECT_BITS_MAX { u64::BITS } else { bits };
        }
        if self.group_count == 0 {
            return;
        }
        let stored: Vec<Words> = self.lanes.iter().map(|lane| (!lane.is_empty()).then_some(&lane[..])).collect();
        let keys = self.keys(&stored, self.group_count).expect("the ranges cover the groups");
        match &mut self.table {
            Table::Direct(marks) => keys.iter().zip(1..).for_each(|(key, mark)| marks[*key as usize] = mark),
            Table::Exact(slots) | Table::Wide(slots) => {
                drop(look_up(slots, &keys, 0, &mut Vec::new(), |_, _, _| false))
            }
        }
    }
}

#[inline(always)]
fn word(lane: Words, row: usize) -> i64 {
    lane.map_or(0, |words| words[row])
}

/// Puts each word's offset from `base` into its key, and returns all the bits that the offsets use.
fn pack(words: &[i64], base: i64, shift: u32, keys: &mut [u64]) -> u64 {
    vectorised(
        #[inline(always)]
        move || {
            let mut offsets_seen = 0;
            for (key, word) in keys.iter_mut().zip(words) {
                let offset = word.wrapping_sub(base) as u64;
                offsets_seen |= offset;
                *key |= offset << shift;
            }
            offsets_seen
        },
    )
}

fn look_up_directly(marks: &mut [u32], keys: &[u64], first_id: usize, new_rows: &mut Vec<u32>) -> Vec<u32> {
    let mut ids = mapped(keys, |key| marks[key as usize & (marks.len() - 1)].wrapping_sub(1));
    if bounds(&ids).is_some_and(|(_, max)| max == u32::MAX) {
        // Without a branch, since in sorted keys the next new one is hard to predict.
        new_rows.resize(keys.len(), 0);
        let mut new_count = 0;
        for (row, (key, id)) in keys.iter().zip(&mut ids).enumerate() {
            let mark = &mut marks[*key as usize];
            let is_new = *mark == 0;
            new_rows[new_count] = row as u32;
            new_count += usize::from(is_new);
            *mark = std::hint::select_unpredictable(is_new, (first_id + new_count) as u32, *mark);
            *id = *mark - 1;
        }
        new_rows.truncate(new_count);
    }
    ids
}

/// `is_same` is given a row, the id of a group with the same key, and the first rows of the groups that are new.
#[inline]
fn look_up(
    slots: &mut Slots,
    keys: &[u64],
    first_id: usize,
    new_rows: &mut Vec<u32>,
    is_same: impl Fn(usize, usize, &[u32]) -> bool,
) -> Vec<u32> {
    let mut ids = mapped(keys, |key| slots.home(key) as u32);
    ids.iter().take(PREFETCH_ROWS).for_each(|home| slots.prefetch(*home as usize));
    new_rows.reserve(keys.len());
    for (row, &key) in keys.iter().enumerate() {
        if let Some(ahead) = ids.get(row + PREFETCH_ROWS) {
            slots.prefetch(*ahead as usize);
        }
        let new_id = (first_id + new_rows.len()) as u32;
        ids[row] = slots.find_or_insert(ids[row] as usize, key, new_id, |id| is_same(row, id, new_rows));
        if ids[row] == new_id {
            new_rows.push(row as u32);
        }
    }
    ids
}
