//! What all sessions share: the databases under one folder, accounts, global variables and the process list.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use coppice_repo::{Identity, Repository};
use coppice_rows::sql_error;
use parking_lot::Mutex;

use crate::analytic::Memory;
use crate::named_locks::NamedLocks;
use crate::process::Processes;
use crate::session::Variables;
use crate::{Accounts, Error, Result, Session, User};

pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";
const FIRST_BRANCH: &str = "main";

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    author: Identity,
    home_database: Option<String>,
    /// Those opened so far. The folder is the truth about which exist.
    repositories: Mutex<BTreeMap<String, Repository>>,
    drop_count: AtomicU64,
    accounts: Accounts,
    globals: Mutex<Variables>,
    processes: Processes,
    named_locks: NamedLocks,
    started: Instant,
    memory: OnceLock<Memory>,
}

/// A name becomes a folder's, so it must be one plain part of a path. `/` and `@` introduce a revision.
fn is_database_name(name: &str) -> bool {
    let is_plain = |character: char| !character.is_control() && !matches!(character, '/' | '\\' | '@');
    (1..=64).contains(&name.chars().count())
        && name.chars().all(is_plain)
        && !name.starts_with('.')
        && !name.ends_with(' ')
}

pub(crate) fn is_information_schema(database: &str) -> bool {
    database.eq_ignore_ascii_case(INFORMATION_SCHEMA)
}

pub(crate) fn unknown_database(name: &str) -> Error {
    Error::new(1049, "42000", format!("Unknown database '{name}'"))
}

impl Engine {
    /// Serves `folder` if it is a repository, under the folder's name, and each repository directly inside it.
    /// `author` signs the first commit of a new database.
    pub fn open(folder: &Path, author: Identity) -> Result<Self> {
        let folder =
            folder.canonicalize().map_err(|error| Error::other(format_args!("{}: {error}", folder.display())))?;
        let name = folder.file_name().unwrap_or("coppice".as_ref()).to_string_lossy().replace('@', "_");
        Ok(Self(Arc::new(Shared {
            home_database: Repository::exists_in(&folder).then_some(name),
            accounts: Accounts::new(&folder),
            folder,
            author,
            repositories: Mutex::default(),
            drop_count: AtomicU64::new(0),
            globals: Mutex::default(),
            processes: Processes::default(),
            named_locks: NamedLocks::default(),
            started: Instant::now(),
            memory: OnceLock::new(),
        })))
    }

    /// Bounds what all queries and cached pages hold together, in place of a share of the machine. Call it before the
    /// first query.
    pub fn limit_memory(&self, limit_bytes: u64) {
        self.0.memory.get_or_init(|| Memory::new(Some(limit_bytes)));
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.0.memory.get_or_init(|| Memory::new(None))
    }

    pub fn home_database(&self) -> Option<&str> {
        self.0.home_database.as_deref()
    }

    pub fn session(&self, user: User) -> Session {
        Session::new(self.clone(), user)
    }

    pub fn accounts(&self) -> &Accounts {
        &self.0.accounts
    }

    /// Stops every running statement.
    pub fn interrupt_all(&self) {
        self.0.processes.list().iter().for_each(|process| process.interrupt());
    }

    /// One round of [`Repository::keep_up`] for every open database. A failure loses nothing, and so stops nothing.
    pub fn keep_up(&self, rest: Duration, is_stopping: &dyn Fn() -> bool) -> Vec<Error> {
        // The default limit holds for cached pages too, in a process that runs no analytic query.
        self.memory();
        let repositories: Vec<_> = self.0.repositories.lock().values().cloned().collect();
        repositories
            .iter()
            .filter_map(|repository| repository.keep_up(rest, is_stopping).err())
            .map(sql_error)
            .collect()
    }

    pub(crate) fn author(&self) -> &Identity {
        &self.0.author
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.0.started.elapsed()
    }

    pub(crate) fn globals(&self) -> &Mutex<Variables> {
        &self.0.globals
    }

    pub(crate) fn named_locks(&self) -> &NamedLocks {
        &self.0.named_locks
    }

    pub(crate) fn processes(&self) -> &Processes {
        &self.0.processes
    }

    /// Changes whenever a session's open repositories may have gone.
    pub(crate) fn drop_count(&self) -> u64 {
        self.0.drop_count.load(Ordering::Acquire)
    }

    pub(crate) fn database_names(&self) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.0.folder).map_err(Error::other)?.flatten();
        let names = entries
            .filter(|entry| Repository::exists_in(&entry.path()))
            .filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> =
            names.filter(|name| is_database_name(name)).chain(self.0.home_database.clone()).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn folder_of(&self, database: &str) -> Option<PathBuf> {
        if self.home_database() == Some(database) {
            return Some(self.0.folder.clone());
        }
        is_database_name(database).then(|| self.0.folder.join(database))
    }

    pub(crate) fn repository(&self, database: &str) -> Result<Repository> {
        let mut repositories = self.0.repositories.lock();
        if let Some(repository) = repositories.get(database) {
            return Ok(repository.clone());
        }
        let folder = self.folder_of(database).filter(|folder| Repository::exists_in(folder));
        let repository = Repository::open(&folder.ok_or_else(|| unknown_database(database))?).map_err(sql_error)?;
        repositories.insert(database.to_owned(), repository.clone());
        Ok(repository)
    }

    /// Where a database of this name would go, if there can be one.
    pub(crate) fn folder_for_new(&self, name: &str) -> Result<PathBuf> {
        let folder = self
            .folder_of(name)
            .ok_or_else(|| Error::new(1102, "42000", format!("Incorrect database name '{name}'")))?;
        if is_information_schema(name) || Repository::exists_in(&folder) {
            return Err(Error::new(1007, "HY000", format!("Can't create database '{name}'; database exists")));
        }
        Ok(folder)
    }

    pub(crate) fn create_database(&self, name: &str) -> Result<()> {
        let mut repositories = self.0.repositories.lock();
        let folder = self.folder_for_new(name)?;
        repositories
            .insert(name.to_owned(), Repository::init(&folder, self.author(), FIRST_BRANCH).map_err(sql_error)?);
        Ok(())
    }

    /// Removes the repository, and its folder if nothing else is there.
    pub(crate) fn drop_database(&self, name: &str) -> Result<()> {
        let mut repositories = self.0.repositories.lock();
        let Some(folder) = self.folder_of(name).filter(|folder| Repository::exists_in(folder)) else {
            return Err(Error::new(1008, "HY000", format!("Can't drop database '{name}'; database doesn't exist")));
        };
        if self.home_database() == Some(name) {
            return Err(Error::new(
                3552,
                "HY000",
                format!("Can't drop database '{name}': it is the folder being served"),
            ));
        }
        // The rename makes it go at once, and never leaves half a repository under its name.
        let failed = |error| Error::new(1010, "HY000", format!("Error dropping database '{name}': {error}"));
        let bin = tempfile::Builder::new().prefix(".dropped").tempdir_in(&self.0.folder).map_err(failed)?;
        repositories.remove(name).iter().for_each(Repository::close);
        self.0.drop_count.fetch_add(1, Ordering::Release);
        fs::rename(folder.join(Repository::DATA_FOLDER), bin.path().join(name)).map_err(failed)?;
        if fs::read_dir(&folder).map_err(failed)?.next().is_none() {
            fs::remove_dir(&folder).map_err(failed)?;
        }
        bin.close().map_err(failed)
    }
}
