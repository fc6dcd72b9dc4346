//! SQL transactions on one branch's working set.
//!
//! Plain reads see a snapshot. Writes lock their keys and then see the latest committed rows, as in InnoDB, so two
//! increments of one row both count. Locks hold within a process; what another process or a version control
//! operation changes meanwhile is noticed by its epoch, and fails the transaction with `WriteConflict`.

mod changes;
mod coordinator;
mod locks;
mod rows;
mod tables;

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use changes::{Change, Changes, table_conflict};
pub(crate) use coordinator::Coordinator;
use coppice_table::Table;
use locks::{LockName, Mode, Owner};

use crate::format::refs;
use crate::host::blocking;
use crate::snapshot::State;
use crate::{Draft, Error, Host, Repository, Result, Root, Snapshot};

pub struct Transaction {
    repository: Repository,
    branch: String,
    host: Arc<dyn Host>,
    /// Taken at the first read.
    snapshot: Option<Arc<State>>,
    changes: Changes,
    owner: Owner,
    held_locks: Vec<LockName>,
}

/// Rolling back to it keeps the locks taken since, as InnoDB does.
#[derive(Clone)]
pub struct Savepoint(Changes);

impl Transaction {
    pub(crate) fn new(repository: Repository, branch: &str, host: Arc<dyn Host>) -> Self {
        let (branch, owner) = (branch.to_owned(), crate::root::new_stamp());
        Self { repository, branch, host, snapshot: None, changes: Changes::default(), owner, held_locks: Vec::new() }
    }

    pub fn branch(&self) -> &str {
        &self.branch
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    fn state(&mut self) -> Result<Arc<State>> {
        let state = self.snapshot.take().map_or_else(|| self.repository.latest(), Ok)?;
        Ok(self.snapshot.insert(state).clone())
    }

    /// The snapshot's tables, with this transaction's writes.
    pub fn root(&mut self) -> Result<Root> {
        let state = self.state()?;
        self.changes.over(&state.working_set(&self.branch)?.root, false)
    }

    /// The latest committed tables, with this transaction's writes.
    pub fn latest_root(&mut self) -> Result<Root> {
        self.changes.over(&self.repository.latest()?.working_set(&self.branch)?.root, true)
    }

    pub fn root_at(&mut self, revision: &str) -> Result<Root> {
        Ok(self.snapshot()?.revision(revision)?.root)
    }

    /// The whole repository as this transaction sees it.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut state = State::clone(&*self.state()?);
        let mut set = state.working_set(&self.branch)?.clone();
        set.root = self.root()?;
        if let Some(version) = &self.changes.version {
            set.index = version.index.clone();
            state.refs.insert(
                format!("{}{}", refs::HEADS, self.branch),
                coppice_store::Ref::new(version.heads.1.chunk().clone()),
            );
        }
        state.set_working_set(&self.branch, set);
        Ok(Snapshot { state, branch: self.branch.clone() })
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint(self.changes.clone())
    }

    pub fn roll_back_to(&mut self, savepoint: &Savepoint) {
        self.changes = savepoint.0.clone();
    }

    /// Durable on return. Whether it succeeds or not, the transaction starts afresh; but if it is refused for
    /// open conflicts, it stays as it was so that they can be resolved.
    pub fn commit(&mut self) -> Result<()> {
        if let Some(version) = &self.changes.version {
            self.check_resolved(&self.repository.published(), &version.index)?;
        }
        let changes = std::mem::take(&mut self.changes);
        let commit =
            || self.repository.coordinator().commit(&self.repository, &self.branch, changes.clone(), self.host.clone());
        let result = if changes.is_empty() { Ok(()) } else { blocking(&*self.host, commit) };
        self.roll_back();
        result
    }

    pub fn roll_back(&mut self) {
        (self.snapshot, self.changes) = (None, Changes::default());
        if !self.held_locks.is_empty() {
            self.repository.coordinator().locks.release(self.owner, self.held_locks.drain(..));
        }
    }

    /// Conflicts that are saved already may stay.
    fn check_resolved(&self, committed: &State, index: &crate::working_set::Index) -> Result<()> {
        let tables: Vec<_> = index.operation.iter().flat_map(|operation| operation.unresolved.table_names()).collect();
        if tables.is_empty()
            || self.host.allows_conflicts()
            || !committed.working_set(&self.branch)?.unresolved_tables().is_empty()
        {
            return Ok(());
        }
        Err(Error::Unresolved(tables))
    }

    /// Runs version control operations and commits the transaction with them, all or nothing.
    pub fn operate_and_commit<R>(&mut self, operate: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.run(true, operate)
    }

    /// Runs version control operations. What they do to this branch's working set stays in the transaction, unless
    /// they leave it a new head and no conflicts, which commits the transaction. Other refs change at once.
    pub fn operate<R>(&mut self, operate: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.run(false, operate)
    }

    fn run<R>(&mut self, must_commit: bool, operate: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        let change = |draft: &mut Draft| {
            let (committed, branch) = (draft.base.clone(), self.branch.as_str());
            self.changes.apply(draft)?;
            let before = draft.working_set()?.clone();
            let result = operate(draft)?;
            // The operation may have renamed the branch, or moved to another.
            if draft.branch != branch {
                return Ok((result, None));
            }
            let (after, heads) = (draft.working_set()?.clone(), (committed.head(branch)?, draft.head()?));
            if must_commit || (heads.0 != heads.1 && after.unresolved_tables().is_empty()) {
                return self.check_resolved(&committed, &after.index).map(|()| (result, None));
            }
            let mut changes = self.changes.clone();
            changes.extend(committed.working_set(branch)?, &before, &after, heads)?;
            draft.set_head(&committed.head(branch)?);
            draft.snapshot.state.set_working_set(branch, committed.working_set(branch)?.clone());
            draft.changed_refs.retain(|name| {
                [refs::HEADS, refs::WORKING_SETS].iter().all(|prefix| name.strip_prefix(prefix) != Some(branch))
            });
            draft.notes.clear();
            Ok((result, Some(changes)))
        };
        let (result, kept) = blocking(&*self.host, || self.repository.write(&self.branch, self.host.clone(), change))?;
        match kept {
            Some(changes) => (self.snapshot, self.changes) = (None, changes),
            None => self.roll_back(),
        }
        Ok(result)
    }

    fn lock(&mut self, what: impl Hash, mode: Mode) -> Result<()> {
        let name = foldhash::quality::FixedState::default().hash_one((&self.branch, what));
        if self.repository.coordinator().locks.acquire(self.owner, name, mode, &*self.host)? {
            self.held_locks.push(name);
        }
        Ok(())
    }

    /// The latest committed table with this transaction's writes, ready for more of them. Call it again after
    /// waiting for a lock.
    fn writable(&mut self, name: &str) -> Result<&mut Table> {
        let unknown = || Error::UnknownTable(name.to_owned());
        if !self.changes.tables.contains_key(name) {
            self.lock(name, Mode::Shared)?;
            let state = self.repository.latest()?;
            let slot = state.working_set(&self.branch)?.root.tables.get(name).ok_or_else(unknown)?;
            let change = Change::Rows { epoch: slot.epoch, stamp: slot.stamp, table: slot.table()?.clone() };
            self.changes.tables.insert(name.to_owned(), change);
        }
        match self.changes.tables.get_mut(name).ok_or_else(unknown)? {
            Change::Whole { table, .. } => table.as_mut().ok_or_else(unknown),
            Change::Rows { epoch, stamp, table } => {
                let state = self.repository.published();
                let slot = state.working_set(&self.branch)?.root.tables.get(name).filter(|slot| slot.epoch == *epoch);
                let slot = slot.ok_or_else(|| table_conflict(name))?;
                if slot.stamp != *stamp {
                    (*table, *stamp) = (slot.table()?.with_pending_of(table), slot.stamp);
                }
                Ok(table)
            }
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.roll_back();
    }
}
