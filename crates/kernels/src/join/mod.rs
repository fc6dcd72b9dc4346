//! Finds the rows of one side of a join that have the keys of the other's.
//!
//! Each row's keys become one integer, its code. A set of the codes answers most probes that match nothing. The rows
//! of a code are chained from a slot: the code's rank in the set if that is a bitmap, and otherwise its hash.

mod codes;
mod key_set;
mod probe;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use codes::NO_MATCH;
pub use key_set::KeySet;
pub use probe::{Marks, Pairs, Probe};
use rayon::prelude::*;

use crate::KeyColumn;
use crate::columns::TASK_ROWS;
use crate::key_column::mix;

/// What a `JoinTable` allocates for each row at most, beyond a megabyte or two.
pub const JOIN_BYTES_PER_ROW: usize = 40;

/// Ends a chain. Links count rows from 1.
const END: u32 = 0;

pub struct JoinTable {
    keys: Vec<KeyColumn>,
    set: Arc<KeySet>,
    /// If the set is a bitmap, how many members come before each of its words.
    ranks: Vec<u32>,
    /// If it is not, each row's code.
    codes: Vec<u64>,
    heads: Vec<AtomicU32>,
    /// Empty if no two rows share a slot.
    links: Vec<AtomicU32>,
}

fn chain_ends(count: usize) -> Vec<AtomicU32> {
    (0..count).into_par_iter().with_min_len(8 * TASK_ROWS).map(|_| AtomicU32::new(END)).collect()
}

impl JoinTable {
    /// NULL matches NULL in the keys where `nulls_match`, and elsewhere nothing. With no keys, all rows match.
    pub fn new(keys: Vec<KeyColumn>, nulls_match: &[bool], row_count: u32) -> Self {
        let row_count = row_count as usize;
        let (set, codes) = KeySet::with_codes(&keys, nulls_match, row_count);
        let mut ranks = Vec::new();
        let mut slot_count = 0;
        for word in set.bitmap().unwrap_or_default() {
            ranks.push(slot_count as u32);
            slot_count += word.count_ones() as usize;
        }
        let is_ranked = set.bitmap().is_some();
        let mut table = Self {
            heads: chain_ends(if is_ranked { slot_count } else { (row_count + row_count / 2).next_power_of_two() }),
            links: chain_ends(if is_ranked && slot_count == row_count { 0 } else { row_count }),
            keys,
            set: Arc::new(set),
            ranks,
            codes: Vec::new(),
        };
        codes.par_chunks(TASK_ROWS).enumerate().for_each(|(index, codes)| table.insert(index * TASK_ROWS, codes));
        if !is_ranked {
            table.codes = codes;
        }
        table
    }

    /// Goes backwards, so that a chain gives these rows in their order.
    fn insert(&self, first_row: usize, codes: &[u64]) {
        for (index, code) in codes.iter().enumerate().rev().filter(|(_, code)| **code != NO_MATCH) {
            let (row, head) = (first_row + index, &self.heads[self.slot(*code)]);
            match self.links.get(row) {
                Some(link) => link.store(head.swap(row as u32 + 1, Relaxed), Relaxed),
                None => head.store(row as u32 + 1, Relaxed),
            }
        }
    }

    /// The slot of a code that the set may contain.
    #[inline]
    fn slot(&self, code: u64) -> usize {
        match self.set.bitmap() {
            Some(words) => {
                let word = (code / 64) as usize;
                (self.ranks[word] + (words[word] & ((1 << (code % 64)) - 1)).count_ones()) as usize
            }
            None => mix(code, 1) as usize & (self.heads.len() - 1),
        }
    }

    /// The values of the key at `index`.
    pub fn key_set(&self, index: usize, nulls_match: bool) -> Arc<KeySet> {
        match &self.keys[..] {
            [_] => self.set.clone(),
            keys => Arc::new(KeySet::with_codes(&keys[index..=index], &[nulls_match], keys[index].len()).0),
        }
    }
}
