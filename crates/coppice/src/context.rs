//! The repository that a command works on.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use coppice_repo::{BoxError, Draft, Host, Identity, Names, Namespace, Repository, Snapshot, Transaction};
use coppice_table::{Batch, Schema};

use crate::config;
use crate::error::Result;

pub struct Context {
    pub folder: PathBuf,
    pub repository: Repository,
}

/// The command line acts for the owner of the files, and leaves a conflicted merge on disk.
pub struct Owner;

impl Host for Owner {
    fn check(&self, schema: &Schema, sql: &str, rows: &Batch) -> Result<BooleanBuffer, BoxError> {
        Ok(coppice_sql::rows_breaking_check(schema, sql, rows)?)
    }

    fn read_names(&self, sql: &str, namespace: Namespace) -> Result<Names, BoxError> {
        Ok(coppice_sql::read_names(sql, namespace)?)
    }

    fn generate(&self, schema: &Schema, rows: &mut Batch) -> Result<(), BoxError> {
        Ok(coppice_sql::compute_generated(schema, rows)?)
    }

    fn allows_conflicts(&self) -> bool {
        true
    }
}

/// The nearest repository at or above the current folder.
pub fn repository_folder() -> Result<Option<PathBuf>> {
    Ok(std::env::current_dir()?.ancestors().find(|folder| Repository::exists_in(folder)).map(Path::to_owned))
}

impl Context {
    pub fn open() -> Result<Self> {
        let folder = repository_folder()?.map_or_else(std::env::current_dir, Ok)?;
        Ok(Self { repository: Repository::open(&folder)?, folder })
    }

    pub fn author(&self) -> Result<Identity> {
        config::identity(&config::settings(Some(&self.folder))?)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.repository.snapshot(&self.repository.checked_out_branch()?)?)
    }

    /// Runs `work` in a transaction on the checked-out branch, and commits it. Other processes wait meanwhile.
    pub fn write<R>(&self, work: impl FnOnce(&mut Transaction) -> Result<R>) -> Result<R> {
        self.repository.exclusively(|| {
            let mut transaction = self.repository.begin(&self.repository.checked_out_branch()?, Arc::new(Owner))?;
            let result = work(&mut transaction)?;
            transaction.commit()?;
            Ok(result)
        })?
    }

    /// Runs version control operations, all or nothing.
    pub fn operate<R>(&self, operate: impl FnOnce(&mut Draft) -> coppice_repo::Result<R>) -> Result<R> {
        self.write(|transaction| Ok(transaction.operate_and_commit(operate)?))
    }
}
