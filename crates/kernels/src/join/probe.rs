//! Walks a table's chains for one batch of rows, a bounded number of matches at a time.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{END, JoinTable, PREFETCH_ROWS};
use crate::KeyColumn;

const PAIRS_MAX: usize = 8192;

/// Rows with equal keys.
#[derive(Clone)]
pub struct Pairs {
    pub probe_rows: Vec<u32>,
    pub table_rows: Vec<u32>,
}

/// Which rows have found a match, on any thread.
pub struct Marks(Vec<AtomicBool>);

impl Marks {
    pub fn new(row_count: usize) -> Self {
        Self((0..row_count).map(|_| AtomicBool::new(false)).collect())
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        self.0[row as usize].load(Relaxed)
    }

    pub fn set(&self, rows: &[u32]) {
        // Writing what is there already would take the cache line from the other cores.
        rows.iter().filter(|row| !self.has(**row)).for_each(|row| self.0[*row as usize].store(true, Relaxed));
    }
}

pub struct Probe {
    keys: Vec<KeyColumn>,
    /// The answer, if no chain needs walking.
    direct: Option<Pairs>,
    /// A probe row, and the next link of its chain.
    pending: VecDeque<(u32, u32)>,
}

impl JoinTable {
    pub fn probe(&self, keys: Vec<KeyColumn>, row_count: usize) -> Probe {
        let first = self.first_pairs(&self.set.coder.codes(&keys, row_count));
        if self.links.is_empty() {
            return Probe { keys, direct: Some(first), pending: VecDeque::new() };
        }
        let pending = first.probe_rows.into_iter().zip(first.table_rows.into_iter().map(|row| row + 1)).collect();
        Probe { keys, direct: None, pending }
    }

    #[inline]
    fn link_after(&self, row: u32) -> u32 {
        self.links[row as usize].load(Relaxed)
    }
}

impl Probe {
    /// The next matches, in the order of the probe's rows.
    pub fn next_pairs(&mut self, table: &JoinTable) -> Option<Pairs> {
        self.walk(table, usize::MAX, |_| false, |row| table.link_after(row))
    }

    /// A few more matches for each probe row that is not yet `marked`, for when one good match settles it.
    pub fn next_for_unmarked_probe_rows(&mut self, table: &JoinTable, marked: &Marks) -> Option<Pairs> {
        let share = (PAIRS_MAX / self.pending.len().max(1)).max(1);
        self.walk(table, share, |row| marked.has(row), |row| table.link_after(row))
    }

    /// The next matches, without most of those whose table row is `marked`. Such rows leave their chains for good.
    pub fn next_for_unmarked_table_rows(&mut self, table: &JoinTable, marked: &Marks) -> Option<Pairs> {
        let unmarked_after = |row: u32| {
            let first = table.link_after(row);
            let mut link = first;
            while link != END && marked.has(link - 1) {
                link = table.link_after(link - 1);
            }
            // Whichever thread's write wins, the link skips only marked rows.
            if link != first {
                table.links[row as usize].store(link, Relaxed);
            }
            link
        };
        self.walk(table, usize::MAX, |_| false, unmarked_after)
    }

    /// Gives each probe row up to `share` matches before the next has its turn.
    #[inline]
    fn walk(
        &mut self,
        table: &JoinTable,
        share: usize,
        is_settled: impl Fn(u32) -> bool,
        link_after: impl Fn(u32) -> u32,
    ) -> Option<Pairs> {
        if self.pending.is_empty() {
            return self.direct.take().map(|pairs| self.with_equal_keys(table, pairs));
        }
        let capacity = self.pending.len().min(PAIRS_MAX);
        let (mut probe_rows, mut table_rows) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        for _ in 0..self.pending.len() {
            if let Some((_, ahead)) = self.pending.get(PREFETCH_ROWS) {
                coppice_simd::prefetch(table.links.as_ptr().wrapping_add(*ahead as usize));
            }
            let Some((row, mut link)) = self.pending.pop_front().filter(|(row, _)| !is_settled(*row)) else { continue };
            let end = probe_rows.len().saturating_add(share).min(PAIRS_MAX);
            while link != END && probe_rows.len() < end {
                probe_rows.push(row);
                table_rows.push(link - 1);
                link = link_after(link - 1);
            }
            if link != END && share == usize::MAX {
                self.pending.push_front((row, link));
            } else if link != END {
                self.pending.push_back((row, link));
            }
            if probe_rows.len() == PAIRS_MAX {
                break;
            }
        }
        Some(self.with_equal_keys(table, Pairs { probe_rows, table_rows }))
    }

    /// Drops the pairs that have only their hashes in common.
    fn with_equal_keys(&self, table: &JoinTable, pairs: Pairs) -> Pairs {
        if table.set.coder.exact_code_count().is_some() {
            return pairs;
        }
        let is_equal = |(row, table_row): &(u32, u32)| {
            self.keys.iter().zip(&table.keys).all(|(key, other)| key.is_same(*row as usize, other, *table_row as usize))
        };
        let (probe_rows, table_rows) = pairs.probe_rows.into_iter().zip(pairs.table_rows).filter(is_equal).unzip();
        Pairs { probe_rows, table_rows }
    }
}
