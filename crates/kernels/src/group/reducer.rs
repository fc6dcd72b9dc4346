//! One thread's first pass over its rows: groups them while that pays, and otherwise only partitions them.

use std::sync::Arc;

use super::strings::is_string;
use super::{Chunk, GroupError, GroupTable, Grouping, Rows};

/// A table is emptied at this size, beyond which most lookups would miss the cache.
const TABLE_GROUPS_MAX: usize = 1 << 18;
/// Leaves room for a last batch within a power of two.
const HASHED_GROUPS_MAX: usize = (1 << 16) - (1 << 13);
const TABLE_BYTES_MAX: usize = 32 << 20;
/// A table is judged early, so that keys which never repeat waste little work.
const TRIAL_GROUPS: usize = 1 << 15;
const CHUNK_ROWS: usize = 1 << 17;
const CHUNK_BYTES: usize = 16 << 20;
/// After a table that did not pay, this many times its rows pass without one.
const PASSING_FACTOR: usize = 16;

pub struct Reducer {
    grouping: Arc<Grouping>,
    table: GroupTable,
    table_rows: usize,
    /// How many more rows go straight to chunks.
    rows_to_pass: usize,
    passed: Vec<Rows>,
    passed_rows: usize,
    passed_bytes: usize,
}

impl Reducer {
    pub fn new(grouping: Arc<Grouping>) -> Self {
        let table = GroupTable::new(grouping.clone(), 0);
        Self { grouping, table, table_rows: 0, rows_to_pass: 0, passed: Vec::new(), passed_rows: 0, passed_bytes: 0 }
    }

    /// Takes rows in, and gives a chunk out now and then.
    pub fn add(&mut self, rows: Rows) -> Result<Option<Chunk>, GroupError> {
        if self.rows_to_pass > 0 {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(rows.count);
            self.passed_rows += rows.count;
            self.passed_bytes += rows.memory_bytes();
            self.passed.push(rows);
            let is_full = self.passed_rows >= CHUNK_ROWS || self.passed_bytes >= CHUNK_BYTES;
            return if is_full || self.rows_to_pass == 0 { self.flush() } else { Ok(None) };
        }
        self.table.add(&rows);
        self.table_rows += rows.count;
        let groups = self.table.group_count();
        let groups_max = if self.table.is_hashed() { HASHED_GROUPS_MAX } else { TABLE_GROUPS_MAX };
        let is_full = groups >= groups_max || self.table.memory_bytes() >= TABLE_BYTES_MAX;
        // Even among as many keys as a table holds, one row in twenty would have been a repeat by now.
        let never_repeats = groups >= TRIAL_GROUPS && (self.table_rows - groups) * 32 < self.table_rows;
        if self.grouping.keys.is_empty() || !(is_full || never_repeats) {
            return Ok(None);
        }
        // A repeat saves more where there is a string to copy.
        let paying_rows = if self.grouping.keys.iter().any(is_string) { groups + groups / 4 } else { 2 * groups };
        if self.table_rows < paying_rows {
            self.rows_to_pass = PASSING_FACTOR * self.table_rows;
        }
        self.flush()
    }

    /// Gives out all that it holds.
    pub fn flush(&mut self) -> Result<Option<Chunk>, GroupError> {
        let rows = self.take(false)?;
        Ok(rows.map(|rows| Chunk::new(&rows, self.grouping.keys.len())).transpose()?)
    }

    /// All that it holds, not partitioned.
    pub fn take_rows(&mut self) -> Result<Option<Rows>, GroupError> {
        self.take(true)
    }

    fn take(&mut self, is_last: bool) -> Result<Option<Rows>, GroupError> {
        if !self.passed.is_empty() {
            (self.passed_rows, self.passed_bytes) = (0, 0);
            return Ok(Some(Rows::concat(&std::mem::take(&mut self.passed))?));
        }
        if std::mem::take(&mut self.table_rows) == 0 {
            return Ok(None);
        }
        let capacity = if is_last { 0 } else { self.table.group_count() };
        std::mem::replace(&mut self.table, GroupTable::new(self.grouping.clone(), capacity)).finish().map(Some)
    }

    pub fn memory_bytes(&self) -> usize {
        self.table.memory_bytes() + self.passed_bytes
    }
}
