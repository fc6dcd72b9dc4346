//! Temporary tables. Each is the one table of a repository of its own, in a folder that goes with it.
//!
//! That repository is reached as a revision of the table's database, so privileges apply as to any table.

use coppice_repo::Repository;
use coppice_rows::sql_error;
use tempfile::TempDir;

use super::Session;
use crate::{Error, Result};

/// No branch can be called so, since it has a space.
const REVISION_PREFIX: &str = "temporary ";
pub(super) const BRANCH: &str = "main";

pub(super) struct TemporaryTable {
    database: String,
    name: String,
    /// What stands for its repository where a database's name is wanted.
    home: String,
    repository: Repository,
    _folder: TempDir,
}

pub(super) fn is_temporary(database: &str) -> bool {
    super::split_revision(database).1.is_some_and(|revision| revision.starts_with(REVISION_PREFIX))
}

impl Session {
    /// Where the temporary table of this name is, if there is one. It hides any other table of the name.
    pub(crate) fn temporary_home(&self, database: &str, name: &str) -> Option<&str> {
        let table = self.temporary_tables.iter().find(|table| table.database == database && table.name == name)?;
        Some(&table.home)
    }

    pub(super) fn temporary_repository(&self, home: &str) -> Option<Repository> {
        self.temporary_tables.iter().find(|table| table.home == home).map(|table| table.repository.clone())
    }

    /// Has `create` make the table in a new, empty database. The open transaction neither ends nor can undo it.
    pub(crate) fn create_temporary<T>(
        &mut self,
        database: &str,
        name: &str,
        create: impl FnOnce(&mut Self, &str) -> Result<T>,
    ) -> Result<T> {
        self.open_database(database)?;
        let folder = tempfile::tempdir().map_err(Error::other)?;
        let repository = Repository::init(folder.path(), self.engine.author(), BRANCH).map_err(sql_error)?;
        self.plan_epoch += 1;
        let home = format!("{}@{REVISION_PREFIX}{}", super::split_revision(database).0, self.plan_epoch);
        // It gets its name last, since its query may read the table that it will hide.
        let table = TemporaryTable {
            database: database.into(),
            name: String::new(),
            home: home.clone(),
            repository,
            _folder: folder,
        };
        self.temporary_tables.push(table);
        let created = create(self, &home).and_then(|made| self.commit_apart(&home).map(|()| made));
        match &created {
            Ok(_) => self.temporary_tables.last_mut().into_iter().for_each(|table| name.clone_into(&mut table.name)),
            Err(_) => self.drop_temporary(&home),
        }
        created
    }

    pub(crate) fn drop_temporary(&mut self, home: &str) {
        self.close_workspaces(home);
        self.temporary_tables.retain(|table| table.home != home);
        self.plan_epoch += 1;
    }
}
