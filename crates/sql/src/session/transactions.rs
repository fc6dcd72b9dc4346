//! SQL transactions: when they begin and end, savepoints, and undoing one failed statement.
//!
//! Invariant: a transaction reads any number of branches but writes to one, so that its commit is atomic.
//! Temporary tables do not count, since no crash leaves them behind.

use std::ops::Range;

use coppice_dialect::parse::{TableName, TransactionControl};
use coppice_repo::{Savepoint, Transaction};
use coppice_rows::sql_error;

use super::workspaces::Place;
use super::{Session, Sight};
use crate::access::Access;
use crate::engine::is_information_schema;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Isolation {
    Committed,
    Snapshot,
    /// Reads what was last committed, and locks each table that it reads.
    Serializable,
}

impl Isolation {
    pub fn named(level: &str) -> Self {
        match level {
            "REPEATABLE-READ" => Self::Snapshot,
            "SERIALIZABLE" => Self::Serializable,
            _ => Self::Committed,
        }
    }
}

#[derive(Default)]
pub(super) struct TransactionState {
    /// Whether it outlasts the statement.
    pub is_open: bool,
    /// Set for this transaction alone, in place of the session's variables.
    pub is_read_only: Option<bool>,
    pub isolation: Option<Isolation>,
    /// Whether LOCK TABLES opened it.
    ends_at_unlock: bool,
    written: Vec<Written>,
    savepoint_names: Vec<String>,
}

/// A workspace that the transaction has written to, and the points that it can go back to.
struct Written {
    workspace: usize,
    /// One for each of `savepoint_names`.
    savepoints: Vec<Savepoint>,
    /// Not taken under autocommit, where a failure rolls everything back.
    before_statement: Option<Savepoint>,
}

impl TransactionState {
    pub fn forget(&mut self, workspace: usize) {
        self.written.retain(|written| written.workspace != workspace);
    }
}

impl Session {
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_open
    }

    pub fn has_uncommitted_writes(&self) -> bool {
        self.workspaces.open.iter().flat_map(|workspace| &workspace.transaction).any(Transaction::has_changes)
    }

    pub fn autocommit(&self) -> bool {
        self.variables.autocommit
    }

    pub(super) fn isolation(&self) -> Isolation {
        self.transaction.isolation.unwrap_or(self.variables.isolation)
    }

    /// Under SERIALIZABLE, keeps writers from a table that is about to be read. A query that is its own transaction
    /// sees one moment without that.
    pub(crate) fn prepare_to_read(&mut self, database: &str, table: &str, sight: Sight) -> Result<()> {
        let is_lone_query = sight == Sight::Snapshot && self.autocommit() && !self.in_transaction();
        if self.isolation() != Isolation::Serializable
            || is_lone_query
            || !self.runs_on_rows
            || is_information_schema(database)
        {
            return Ok(());
        }
        self.require(database, Access::Read)?;
        if let Place { workspace, revision: None } = self.place(database)? {
            self.transaction_at(workspace)?.freeze_table(table, sight == Sight::Latest).map_err(sql_error)?;
            self.workspaces.open[workspace].latest = None;
        }
        Ok(())
    }

    /// Fails unless `database` is a branch that the session may write to now.
    pub(crate) fn workspace_to_write(&mut self, database: &str, access: Access) -> Result<usize> {
        if is_information_schema(database) {
            return Err(Error::new(1044, "42000", "Access denied to database 'information_schema'"));
        }
        self.require(database, access)?;
        if self.transaction.is_read_only.unwrap_or(self.variables.is_read_only) {
            return Err(Error::new(1792, "25006", "Cannot execute statement in a READ ONLY transaction."));
        }
        let place = self.place(database)?;
        if place.revision.is_some() {
            return Err(Error::new(
                1036,
                "HY000",
                format!("Database '{database}' is read-only, since it is not a branch"),
            ));
        }
        Ok(place.workspace)
    }

    /// The transaction in which to write to, or lock rows of, `database`. If the statement fails, its writes are
    /// undone. The next read with `Sight::Latest` sees them, and whatever else has been committed.
    pub(crate) fn writable(&mut self, database: &str, access: Access) -> Result<&mut Transaction> {
        let workspace = self.workspace_to_write(database, access)?;
        let is_lasting = |index: usize| !self.workspaces.open[index].is_temporary();
        let is_rival = |written: &Written| written.workspace != workspace && is_lasting(written.workspace);
        if self.transaction.written.iter().any(is_rival) && is_lasting(workspace) {
            return Err(Error::unsupported("writing to several databases or branches in one transaction"));
        }
        self.transaction_at(workspace)?;
        let open = &mut self.workspaces.open[workspace];
        open.latest = None;
        let transaction = open.transaction.as_mut().expect("it was begun above");
        let TransactionState { written, savepoint_names, is_open, .. } = &mut self.transaction;
        let index = written.iter().position(|written| written.workspace == workspace).unwrap_or_else(|| {
            let savepoints = savepoint_names.iter().map(|_| transaction.savepoint()).collect();
            written.push(Written { workspace, savepoints, before_statement: None });
            written.len() - 1
        });
        if *is_open {
            written[index].before_statement.get_or_insert_with(|| transaction.savepoint());
        }
        Ok(transaction)
    }

    fn for_each_written(&mut self, mut visit: impl FnMut(&mut Written, &mut Transaction)) {
        for written in &mut self.transaction.written {
            if let Some(transaction) = &mut self.workspaces.open[written.workspace].transaction {
                visit(written, transaction);
            }
        }
    }

    pub(super) fn keep_statement(&mut self) -> Result<()> {
        if !self.transaction.is_open {
            // SET TRANSACTION waits for a statement that uses one.
            let is_used = self.workspaces.open.iter().any(|workspace| workspace.transaction.is_some());
            return if is_used { self.commit() } else { Ok(()) };
        }
        self.workspaces.open.iter_mut().for_each(|workspace| workspace.latest = None);
        self.transaction.written.iter_mut().for_each(|written| written.before_statement = None);
        Ok(())
    }

    pub(super) fn undo_statement(&mut self) {
        if !self.transaction.is_open {
            return self.roll_back();
        }
        self.workspaces.open.iter_mut().for_each(|workspace| workspace.latest = None);
        self.for_each_written(|written, transaction| {
            written.before_statement.take().iter().for_each(|savepoint| transaction.roll_back_to(savepoint));
        });
    }

    /// Ends the transaction even if it fails, unless it fails for a merge's conflicts, which can still be resolved.
    pub(crate) fn commit(&mut self) -> Result<()> {
        // The one that can be refused goes first.
        self.transaction.written.sort_by_key(|written| self.workspaces.open[written.workspace].is_temporary());
        let mut committed = Ok(());
        self.for_each_written(|_, transaction| {
            if committed.is_ok() {
                committed = transaction.commit();
            }
        });
        if !matches!(committed, Err(coppice_repo::Error::Unresolved(_))) {
            self.roll_back();
        }
        committed.map_err(sql_error)
    }

    /// Commits what was written to one database, and leaves the transaction open for the others.
    pub(super) fn commit_apart(&mut self, database: &str) -> Result<()> {
        let workspace = self.place(database)?.workspace;
        self.transaction.forget(workspace);
        self.workspaces.open[workspace].latest = None;
        self.transaction_at(workspace)?.commit().map_err(sql_error)
    }

    pub(crate) fn roll_back(&mut self) {
        self.transaction = TransactionState::default();
        for workspace in &mut self.workspaces.open {
            (workspace.transaction, workspace.latest) = (None, None);
        }
    }

    fn begin(&mut self, is_read_only: Option<bool>) -> Result<()> {
        if self.transaction.is_open {
            self.commit()?;
        }
        self.transaction.is_open = true;
        self.transaction.is_read_only = is_read_only.or(self.transaction.is_read_only);
        Ok(())
    }

    pub(crate) fn control_transaction(&mut self, control: &TransactionControl) -> Result<()> {
        match control {
            TransactionControl::Begin { read_only, takes_snapshot } => {
                self.begin(*read_only)?;
                if *takes_snapshot {
                    self.take_snapshots()?;
                }
            }
            TransactionControl::Commit { chain } => {
                self.commit()?;
                self.transaction.is_open = *chain;
            }
            TransactionControl::Rollback { chain } => {
                self.roll_back();
                self.transaction.is_open = *chain;
            }
            TransactionControl::Savepoint(name) => {
                self.transaction.is_open |= !self.autocommit();
                if self.transaction.is_open {
                    if let Ok(older) = self.savepoint_named(name) {
                        self.release(older..older + 1);
                    }
                    self.transaction.savepoint_names.push(name.clone());
                    self.for_each_written(|written, transaction| written.savepoints.push(transaction.savepoint()));
                }
            }
            TransactionControl::RollbackTo(name) => {
                let index = self.savepoint_named(name)?;
                self.release(index + 1..self.transaction.savepoint_names.len());
                self.for_each_written(|written, transaction| transaction.roll_back_to(&written.savepoints[index]));
            }
            TransactionControl::Release(name) => {
                self.release(self.savepoint_named(name)?..self.transaction.savepoint_names.len());
            }
            TransactionControl::LockTables(tables) => self.lock_tables(tables)?,
            TransactionControl::UnlockTables if self.transaction.ends_at_unlock => self.commit()?,
            TransactionControl::UnlockTables => {}
        }
        Ok(())
    }

    /// mysqldump asks for its snapshot before it names a database.
    fn take_snapshots(&mut self) -> Result<()> {
        for database in self.visible_databases()?.into_iter().chain(self.database.clone()) {
            if !is_information_schema(&database) {
                self.root(&database, Sight::Snapshot)?;
            }
        }
        Ok(())
    }

    fn savepoint_named(&self, name: &str) -> Result<usize> {
        let found = self.transaction.savepoint_names.iter().position(|known| known == name);
        found.ok_or_else(|| Error::new(1305, "42000", format!("SAVEPOINT {name} does not exist")))
    }

    fn release(&mut self, savepoints: Range<usize>) {
        self.transaction.written.iter_mut().for_each(|written| drop(written.savepoints.drain(savepoints.clone())));
        self.transaction.savepoint_names.drain(savepoints);
    }

    /// READ locks become a snapshot, which shows as still a picture and holds nobody up. WRITE locks are taken
    /// only with autocommit off, since a commit releases them.
    fn lock_tables(&mut self, tables: &[(TableName, bool)]) -> Result<()> {
        self.commit()?;
        let only_reads = tables.iter().all(|(_, writes)| !writes);
        let lasts = only_reads || !self.autocommit();
        for (table, writes) in tables {
            let database = self.database_of(table)?;
            self.relation(&database, &table.name, None, Sight::Snapshot)?;
            if *writes && lasts {
                self.writable(&database, Access::Read)?.lock_table(&table.name).map_err(sql_error)?;
            }
        }
        if !lasts {
            self.report("Warning", Error::other("LOCK TABLES keeps other writers out only while autocommit is off"));
        }
        self.transaction.is_read_only = only_reads.then_some(true);
        (self.transaction.is_open, self.transaction.ends_at_unlock) = (lasts, lasts);
        Ok(())
    }
}
