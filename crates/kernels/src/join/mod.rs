//! Finds the rows of one side of a join that have the keys of the other's.
//!
//! Each row's keys become one integer, its code. A set of the codes answers most probes that match nothing. The rows
//! of a code are chained from a slot: the code's rank in the set if that is a bitmap, and otherwise its hash.

mod codes;
mod hashed;
mod key_set;
mod probe;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use codes::NO_MATCH;
use coppice_simd::mapped;
use hashed::HashedSlots;
pub use key_set::KeySet;
pub use probe::{Marks, Pairs, Probe};
use rayon::prelude::*;

use crate::KeyColumn;
use crate::columns::TASK_ROWS;

/// What a `JoinTable` allocates for each row at most, beyond a megabyte or two.
pub const JOIN_BYTES_PER_ROW: usize = 48;

/// Ends a chain. Links count rows from 1.
const END: u32 = 0;
/// How many rows ahead a loop asks for the memory that it will need.
const PREFETCH_ROWS: usize = 16;

pub struct JoinTable {
    keys: Vec<KeyColumn>,
    set: Arc<KeySet>,
    slots: Slots,
    /// Empty if no two rows share a code.
    links: Vec<AtomicU32>,
}

enum Slots {
    /// How many members come before each word of the set's bitmap, and a head for each member.
    Ranked {
        ranks: Vec<u32>,
        heads: Vec<AtomicU32>,
    },
    Hashed(HashedSlots),
}

fn chain_ends(count: usize) -> Vec<AtomicU32> {
    (0..count).into_par_iter().with_min_len(8 * TASK_ROWS).map(|_| AtomicU32::new(END)).collect()
}

#[inline(always)]
fn rank(words: &[u64], ranks: &[u32], code: u64) -> usize {
    let word = (code / 64) as usize;
    (ranks[word] + (words[word] & ((1 << (code % 64)) - 1)).count_ones()) as usize
}

impl JoinTable {
    /// NULL matches NULL in the keys where `nulls_match`, and elsewhere nothing. With no keys, all rows match.
    pub fn new(keys: Vec<KeyColumn>, nulls_match: &[bool], row_count: u32) -> Self {
        let row_count = row_count as usize;
        let (set, codes) = KeySet::with_codes(&keys, nulls_match, row_count);
        let (slots, is_unique) = if set.is_bitmap {
            let mut count = 0;
            let before = |word: &u64| {
                count += word.count_ones();
                count - word.count_ones()
            };
            let ranks = set.words.iter().map(before).collect();
            (Slots::Ranked { ranks, heads: chain_ends(count as usize) }, count as usize == row_count)
        } else {
            (Slots::Hashed(HashedSlots::new(row_count)), false)
        };
        let mut table =
            Self { keys, set: Arc::new(set), slots, links: chain_ends(if is_unique { 0 } else { row_count }) };
        codes.par_chunks(TASK_ROWS).enumerate().for_each(|(index, codes)| table.insert(index * TASK_ROWS, codes));
        if table.links.iter().all(|link| link.load(Relaxed) == END) {
            table.links = Vec::new();
        }
        table
    }

    /// Goes backwards, so that a chain gives these rows in their order.
    fn insert(&self, first_row: usize, codes: &[u64]) {
        for (index, code) in codes.iter().enumerate().rev().filter(|(_, code)| **code != NO_MATCH) {
            let head = match &self.slots {
                Slots::Ranked { ranks, heads } => &heads[rank(&self.set.words, ranks, *code)],
                Slots::Hashed(slots) => {
                    slots.prefetch(codes[index.saturating_sub(PREFETCH_ROWS)]);
                    slots.find_or_add(*code)
                }
            };
            let row = first_row + index;
            match self.links.get(row) {
                Some(link) => link.store(head.swap(row as u32 + 1, Relaxed), Relaxed),
                None => head.store(row as u32 + 1, Relaxed),
            }
        }
    }

    /// Each row whose code is in the table, with the first table row that has it.
    fn first_pairs(&self, codes: &[u64]) -> Pairs {
        let (words, mut probe_rows) = (&self.set.words[..], self.set.candidates(codes));
        let table_rows = match &self.slots {
            Slots::Ranked { ranks, heads } => {
                let (ranks, heads) = (&ranks[..], &heads[..]);
                mapped(
                    &probe_rows,
                    #[inline(always)]
                    move |row| heads[rank(words, ranks, codes[row as usize])].load(Relaxed) - 1,
                )
            }
            Slots::Hashed(slots) => {
                let mut table_rows = Vec::with_capacity(probe_rows.len());
                for index in 0..probe_rows.len() {
                    probe_rows.get(index + PREFETCH_ROWS).inspect(|ahead| slots.prefetch(codes[**ahead as usize]));
                    let row = probe_rows[index];
                    probe_rows[table_rows.len()] = row;
                    table_rows.extend(slots.find(codes[row as usize]).load(Relaxed).checked_sub(1));
                }
                probe_rows.truncate(table_rows.len());
                table_rows
            }
        };
        Pairs { probe_rows, table_rows }
    }

    /// The values of the key at `index`.
    pub fn key_set(&self, index: usize, nulls_match: bool) -> Arc<KeySet> {
        match &self.keys[..] {
            [_] => self.set.clone(),
            keys => Arc::new(KeySet::with_codes(&keys[index..=index], &[nulls_match], keys[index].len()).0),
        }
    }
}
