//! What a database's name means to a session: a branch that it may write, or a revision that it only reads.

use coppice_repo::{Repository, Root, Transaction};
use coppice_rows::sql_error;
use foldhash::HashMap;

use super::transactions::Isolation;
use super::{Session, temporary};
use crate::engine::unknown_database;
use crate::{Error, Result};

/// Which version of a branch a statement reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sight {
    /// As the transaction first saw it.
    Snapshot,
    /// As last committed, which is what writes and locks must go by.
    Latest,
}

#[derive(Default)]
pub(super) struct Workspaces {
    pub open: Vec<Workspace>,
    /// `db` and `db/main` share a workspace, or a session would wait for its own locks.
    names: HashMap<String, Place>,
    /// The branch that a database's plain name stands for.
    checked_out: HashMap<String, String>,
    drop_count: u64,
}

/// One branch of one database.
pub(super) struct Workspace {
    database: String,
    branch: String,
    repository: Repository,
    pub transaction: Option<Transaction>,
    /// Kept for the length of a query, so that all its tables are of one moment.
    pub latest: Option<Root>,
}

impl Workspace {
    pub fn is_temporary(&self) -> bool {
        temporary::is_temporary(&self.database)
    }
}

#[derive(Clone)]
pub(super) struct Place {
    pub workspace: usize,
    /// A tag or commit.
    pub revision: Option<String>,
}

/// Splits `db/revision` or `db@revision`.
pub(crate) fn split_revision(name: &str) -> (&str, Option<&str>) {
    name.split_once(['/', '@']).map_or((name, None), |(database, revision)| (database, Some(revision)))
}

impl Session {
    pub(super) fn place(&mut self, name: &str) -> Result<Place> {
        if let Some(place) = self.workspaces.names.get(name) {
            return Ok(place.clone());
        }
        if let Some(repository) = self.temporary_repository(name) {
            return Ok(self.workspace(name, temporary::BRANCH, repository));
        }
        let (database, revision) = split_revision(name);
        let repository = self.engine.repository(database)?;
        let own_branch = match self.workspaces.checked_out.get(database) {
            Some(branch) => branch.clone(),
            None => repository.checked_out_branch().map_err(sql_error)?,
        };
        self.workspaces.checked_out.insert(database.to_owned(), own_branch.clone());
        let place = match revision {
            None => self.workspace(database, &own_branch, repository),
            Some(branch) if repository.snapshot(branch).is_ok() => self.workspace(database, branch, repository),
            Some(revision) => {
                repository
                    .snapshot(&own_branch)
                    .map_err(sql_error)?
                    .revision(revision)
                    .map_err(|_| unknown_database(name))?;
                Place { revision: Some(revision.to_owned()), ..self.workspace(database, &own_branch, repository) }
            }
        };
        self.workspaces.names.insert(name.to_owned(), place.clone());
        Ok(place)
    }

    fn workspace(&mut self, database: &str, branch: &str, repository: Repository) -> Place {
        let open = &mut self.workspaces.open;
        let workspace =
            open.iter().position(|it| it.database == database && it.branch == branch).unwrap_or_else(|| {
                open.push(Workspace {
                    database: database.into(),
                    branch: branch.into(),
                    repository,
                    transaction: None,
                    latest: None,
                });
                open.len() - 1
            });
        Place { workspace, revision: None }
    }

    pub(super) fn open_database(&mut self, name: &str) -> Result<()> {
        self.place(name).map(drop)
    }

    /// The repository and the branch that a database's name stands for.
    pub(crate) fn branch_of(&mut self, database: &str) -> Result<(Repository, String)> {
        let index = self.place(database)?.workspace;
        let workspace = &self.workspaces.open[index];
        Ok((workspace.repository.clone(), workspace.branch.clone()))
    }

    /// Makes a database's plain name stand for `branch`, in this session only.
    pub(crate) fn check_out(&mut self, database: &str, branch: &str) {
        self.workspaces.checked_out.insert(split_revision(database).0.to_owned(), branch.to_owned());
        self.workspaces.names.clear();
    }

    pub(super) fn transaction_at(&mut self, workspace: usize) -> Result<&mut Transaction> {
        self.transaction.is_open |= !self.variables.autocommit;
        let Workspace { repository, branch, transaction, .. } = &mut self.workspaces.open[workspace];
        match transaction {
            Some(transaction) => Ok(transaction),
            none => Ok(none.insert(repository.begin(branch, self.process.clone()).map_err(sql_error)?)),
        }
    }

    /// For reading. `writable` gives it for writing.
    pub(crate) fn transaction(&mut self, database: &str) -> Result<&mut Transaction> {
        let workspace = self.place(database)?.workspace;
        self.transaction_at(workspace)
    }

    pub(crate) fn root(&mut self, database: &str, sight: Sight) -> Result<Root> {
        let Place { workspace, revision } = self.place(database)?;
        if let Some(revision) = revision {
            return self.transaction_at(workspace)?.root_at(&revision).map_err(sql_error);
        }
        if sight == Sight::Snapshot && self.isolation() == Isolation::Snapshot {
            return self.transaction_at(workspace)?.root().map_err(sql_error);
        }
        if let Some(root) = &self.workspaces.open[workspace].latest {
            return Ok(root.clone());
        }
        let root = self.transaction_at(workspace)?.latest_root().map_err(sql_error)?;
        Ok(self.workspaces.open[workspace].latest.insert(root).clone())
    }

    /// Rolls back what was written to a database, and lets go of it.
    pub(super) fn close_workspaces(&mut self, database: &str) {
        for (index, workspace) in self.workspaces.open.iter_mut().enumerate().filter(|(_, it)| it.database == database)
        {
            // Its place in the list stays, since others are known by theirs.
            (workspace.database, workspace.transaction, workspace.latest) = (String::new(), None, None);
            self.transaction.forget(index);
        }
        while self.workspaces.open.pop_if(|workspace| workspace.database.is_empty()).is_some() {}
        self.workspaces.checked_out.remove(database);
        self.workspaces.names.clear();
    }

    /// Lets go of repositories that DROP DATABASE has removed. What was written to one is lost, and says so.
    pub(super) fn forget_dropped_databases(&mut self) -> Result<()> {
        let drop_count = self.engine.drop_count();
        if std::mem::replace(&mut self.workspaces.drop_count, drop_count) == drop_count {
            return Ok(());
        }
        let is_there =
            |it: &Workspace| self.engine.repository(&it.database).is_ok_and(|now| now.is_same(&it.repository));
        let gone: Vec<_> = self.workspaces.open.iter().filter(|it| !it.is_temporary() && !is_there(it)).collect();
        let lost_writes = gone.iter().flat_map(|workspace| &workspace.transaction).any(Transaction::has_changes);
        let names: Vec<_> = gone.into_iter().map(|workspace| workspace.database.clone()).collect();
        names.iter().for_each(|name| self.close_workspaces(name));
        if lost_writes {
            self.roll_back();
            return Err(Error::new(1049, "42000", "The database that this transaction wrote to was dropped"));
        }
        Ok(())
    }
}
