//! What a transaction has written, and how that is put on top of a later state.

use std::sync::Arc;

use coppice_store::Encoder;
use coppice_table::Table;
use imbl::OrdMap;

use crate::format::refs;
use crate::root::{Slot, new_stamp};
use crate::working_set::{Index, WorkingSet};
use crate::{Commit, Draft, Error, Result, Root, View};

#[derive(Clone, Default)]
pub(super) struct Changes {
    pub tables: OrdMap<String, Change>,
    pub views: OrdMap<String, Option<View>>,
    /// From version control operations that have made no commit: the index and head that they found and left.
    pub version: Option<VersionChange>,
}

#[derive(Clone)]
pub(super) struct VersionChange {
    pub index_stamp: u64,
    pub index: Arc<Index>,
    pub heads: (Commit, Commit),
}

#[derive(Clone)]
pub(super) enum Change {
    /// Pending rows in `table`, which is otherwise the committed table of this epoch and stamp. They apply to any
    /// later table of the epoch.
    Rows { epoch: u64, stamp: u64, table: Table },
    /// Replaces exactly the table of this stamp, or no table.
    Whole { stamp: Option<u64>, table: Option<Table> },
}

pub(super) fn table_conflict(name: &str) -> Error {
    Error::WriteConflict(format!("table '{name}'"))
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        let is_read_only = |change: &Change| matches!(change, Change::Rows { table, .. } if table.pending_rows() == 0);
        self.tables.values().all(is_read_only) && self.views.is_empty() && self.version.is_none()
    }

    /// How many rows it writes to each table, apart from the tables that it replaces whole.
    pub fn row_counts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.tables.iter().filter_map(|(name, change)| match change {
            Change::Rows { table, .. } if table.pending_rows() > 0 => {
                Some((name.as_str(), table.pending_rows() as u64))
            }
            _ => None,
        })
    }

    /// For reading. `is_latest` says that `root` is no older than the rows that were overwritten.
    pub fn over(&self, root: &Root, is_latest: bool) -> Result<Root> {
        let mut root = root.clone();
        for (name, change) in &self.tables {
            let table = match (change, root.tables.get(name)) {
                (Change::Rows { table, .. }, _) if table.pending_rows() == 0 => continue,
                (Change::Rows { epoch, stamp, table }, Some(slot)) if slot.epoch == *epoch && slot.stamp != *stamp => {
                    Some(if is_latest {
                        slot.table()?.with_pending_of(table)
                    } else {
                        slot.table()?.with_pending_rows_of(table)?
                    })
                }
                (Change::Rows { table, .. }, _) => Some(table.clone()),
                (Change::Whole { table, .. }, _) => table.clone(),
            };
            root.set_table(name, table);
        }
        self.views.iter().for_each(|(name, view)| root.set_view(name, view.clone()));
        Ok(root)
    }

    /// Commits them to the draft's branch. A failure leaves the draft as it was.
    pub fn apply(&self, draft: &mut Draft) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut set = draft.working_set()?.clone();
        match &self.version {
            Some(version) if version.index_stamp != set.index.stamp || version.heads.0 != draft.head()? => {
                return Err(Error::WriteConflict(format!("branch '{}'", draft.branch)));
            }
            Some(version) => set.index = version.index.clone(),
            None => draft.check_unprotected(&draft.branch)?,
        }
        let (mut note, mut needs_saving) = (Encoder::default(), self.version.is_some() || !self.views.is_empty());
        for (name, change) in &self.tables {
            match (change, set.root.tables.get(name)) {
                (Change::Rows { epoch, table, .. }, Some(slot)) if slot.epoch == *epoch => {
                    if table.pending_rows() > 0 {
                        let mut table = slot.table()?.with_pending_of(table);
                        table.absorb_pending(note.text(name));
                        let mut slot = slot.rearranged(table);
                        slot.stamp = new_stamp();
                        set.root.set_slot(name, Some(slot));
                    }
                }
                (Change::Whole { stamp, table }, slot) if slot.map(|slot| slot.stamp) == *stamp => {
                    let mut table = table.clone();
                    table.iter_mut().try_for_each(|table| table.save(&draft.writer).map(drop))?;
                    set.root.set_slot(name, table.map(Slot::new));
                    needs_saving = true;
                }
                _ => return Err(table_conflict(name)),
            }
        }
        self.views.iter().for_each(|(name, view)| set.root.set_view(name, view.clone()));
        if let Some(VersionChange { heads: (old, new), .. }) = &self.version
            && old != new
        {
            draft.set_head(new);
        }
        if needs_saving {
            draft.set_working_set(set);
        } else {
            let branch = draft.branch.clone();
            draft.snapshot.state.set_working_set(&branch, set);
            draft.notes.push((format!("{}{branch}", refs::WORKING_SETS), note.0));
        }
        Ok(())
    }

    /// Takes in what an operation did. `committed` is the working set without these changes, `before` with them.
    pub fn extend(
        &mut self,
        committed: &WorkingSet,
        before: &WorkingSet,
        after: &WorkingSet,
        heads: (Commit, Commit),
    ) -> Result<()> {
        for name in before.root.names_stored_apart(&after.root) {
            let stamp = |set: &WorkingSet| set.root.tables.get(&name).map(|slot| slot.stamp);
            if stamp(before) != stamp(after) {
                self.tables
                    .insert(name.clone(), Change::Whole { stamp: stamp(committed), table: after.root.table(&name)? });
            }
            if before.root.view(&name) != after.root.view(&name) {
                self.views.insert(name.clone(), after.root.view(&name).cloned());
            }
        }
        if after.index.stamp != committed.index.stamp || heads.0 != heads.1 {
            self.version =
                Some(VersionChange { index_stamp: committed.index.stamp, index: after.index.clone(), heads });
        }
        Ok(())
    }
}
