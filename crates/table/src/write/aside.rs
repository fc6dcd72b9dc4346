//! A compaction that is made aside, with no lock, while writers go on.

use std::sync::Arc;

use coppice_store::ChunkWriter;

use super::compact::plan_aside;
use super::rewrite::Plan;
use crate::storage::Group;
use crate::{Result, Table};

/// While it lives, saving the table leaves its runs alone.
pub struct Compaction {
    /// Counts the rows' tree and then the indexes.
    tree: usize,
    plan: Plan,
    groups: Vec<Arc<Group>>,
}

impl Table {
    /// Merges the working runs of one tree: the rows for 0, and then each index. It merges those that are due, and
    /// more if that rewrites at most `budget_rows`. `None` if there is nothing to do, or if it was stopped.
    pub fn compact_aside(
        &self,
        tree: usize,
        budget_rows: u64,
        writer: &ChunkWriter,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<Option<Compaction>> {
        let Some(source) = self.state().trees().nth(tree) else { return Ok(None) };
        let Some(plan) = plan_aside(source, budget_rows) else { return Ok(None) };
        plan.sources.iter().for_each(|run| run.set_claimed(true));
        let mut compaction = Compaction { tree, plan, groups: Vec::new() };
        let Some(groups) = compaction.plan.rewrite(&source.shape, writer, is_stopping)? else { return Ok(None) };
        compaction.groups = groups;
        Ok(Some(compaction))
    }
}

impl Compaction {
    /// `table` is the one that was compacted, with any row writes since. `None` if its runs have been rearranged.
    pub fn put_into(self, table: &Table, writer: &ChunkWriter) -> Result<Option<Table>> {
        let mut table = table.clone();
        let Some(tree) = table.change().trees_mut().nth(self.tree) else { return Ok(None) };
        let working = || tree.runs.iter().filter(|stored| !stored.is_settled);
        if !self.plan.sources.iter().all(|source| working().any(|stored| stored.run.chunk == source.chunk)) {
            return Ok(None);
        }
        *tree = self.plan.install(tree, self.groups.clone(), writer)?;
        Ok(Some(table))
    }
}

impl Drop for Compaction {
    fn drop(&mut self) {
        self.plan.sources.iter().for_each(|run| run.set_claimed(false));
    }
}
