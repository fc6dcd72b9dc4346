//! Keeps the tables that row transactions write quick to read, without making any writer wait for a long merge.

use std::sync::Arc;
use std::time::{Duration, Instant};

use coppice_table::Table;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::repository::NoRows;
use crate::{Repository, Result};

/// When a table's writes pause, it may be rewritten up to this many rows for each that was written.
const REWRITES_PER_ROW: u64 = 8;
/// Fewer rows slow no reader down, and stay in the overlay.
const WRITTEN_ROWS_MIN: u64 = 256;

/// The row writes of this process that no upkeep at rest has followed yet, by branch and table.
#[derive(Default)]
pub(crate) struct RecentWrites(Mutex<HashMap<(String, String), Written>>);

#[derive(Clone, Copy)]
struct Written {
    row_count: u64,
    last_time: Instant,
}

impl RecentWrites {
    pub fn add(&self, branch: &str, table: &str, row_count: u64) {
        let (mut tables, last_time) = (self.0.lock(), Instant::now());
        let written = tables.entry((branch.into(), table.into())).or_insert(Written { row_count: 0, last_time });
        *written = Written { row_count: written.row_count + row_count, last_time };
    }

    /// The tables to look at, each with the rows that it may rewrite: none, unless it has been left alone for `rest`.
    fn take_due(&self, rest: Duration) -> Vec<((String, String), u64)> {
        let mut due = Vec::new();
        self.0.lock().retain(|name, written| {
            let (is_much, is_resting) = (written.row_count >= WRITTEN_ROWS_MIN, written.last_time.elapsed() >= rest);
            if is_much {
                due.push((name.clone(), if is_resting { written.row_count * REWRITES_PER_ROW } else { 0 }));
            }
            !(is_much && is_resting)
        });
        due
    }
}

impl Repository {
    /// One round of upkeep, for a long-lived process to call again and again on a thread of its own. It makes the
    /// merges that are about to fall to a writer, and merges further in a table that nobody has written for `rest`.
    pub fn keep_up(&self, rest: Duration, is_stopping: &dyn Fn() -> bool) -> Result<()> {
        for ((branch, name), budget_rows) in self.coordinator().recent_writes.take_due(rest) {
            let slot = || -> Result<_> {
                let state = self.published();
                let set = state.working_sets.contains_key(&branch).then(|| state.working_set(&branch)).transpose()?;
                Ok(set.and_then(|set| set.root.tables.get(&name).cloned()))
            };
            let Some(first) = slot()? else { continue };
            if budget_rows > 0 && first.chunk().is_none() {
                self.rearrange(&branch, &name, first.epoch, |table| Ok(Some(table.clone())))?;
            }
            for tree in 0..=first.table()?.schema().indexes.len() {
                let (Some(slot), writer) = (slot()?, self.published().chunks.writer(Default::default())) else { break };
                if let Some(compaction) = slot.table()?.compact_aside(tree, budget_rows, &writer, is_stopping)? {
                    self.rearrange(&branch, &name, slot.epoch, |table| compaction.put_into(table, &writer))?;
                }
            }
        }
        Ok(())
    }

    /// Saves a working table as `store` has it, unless something other than a row transaction has changed it.
    fn rearrange(
        &self,
        branch: &str,
        name: &str,
        epoch: u64,
        store: impl FnOnce(&Table) -> coppice_table::Result<Option<Table>>,
    ) -> Result<()> {
        self.write(branch, Arc::new(NoRows), |draft| {
            if !draft.has_branch(branch) {
                return Ok(());
            }
            let mut set = draft.working_set()?.clone();
            if let Some(slot) = set.root.tables.get(name).filter(|slot| slot.epoch == epoch)
                && let Some(table) = store(slot.table()?)?
            {
                set.root.set_slot(name, Some(slot.rearranged(table)));
                draft.set_working_set(set);
            }
            Ok(())
        })
    }
}
