//! An open repository: its latest state, and the one way to change it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use arrow_buffer::BooleanBuffer;
use coppice_store::{ChunkId, Collected, Disk, Intake, LockFile, OsDisk, Store, Verified, WriteLock};
use coppice_table::{Batch, BoxError, Schema};
use parking_lot::Mutex;

use crate::remotes::Borrowing;
use crate::snapshot::State;
use crate::transaction::Coordinator;
use crate::{Compression, Draft, Error, Host, Identity, Network, Result, Snapshot, Transaction, reflog};

/// Cheap to clone. Open a folder once in a process: two openings keep apart as two processes do.
#[derive(Clone)]
pub struct Repository(Arc<Shared>);

struct Shared {
    store: Mutex<Store>,
    lock_file: LockFile,
    published: ArcSwap<State>,
    /// While this is set, we hold the write lock and `published` has all that other processes committed.
    is_writing: AtomicBool,
    is_closed: AtomicBool,
    coordinator: Coordinator,
    borrowing: Borrowing,
}

pub struct GcOptions {
    /// Rewrites every page with this compression.
    pub recompress: Option<Compression>,
    /// Older reflog entries are dropped, and with them the commits that nothing else reaches.
    pub reflog_age: Duration,
}

impl Default for GcOptions {
    fn default() -> Self {
        Self { recompress: None, reflog_age: Duration::from_secs(90 * 24 * 60 * 60) }
    }
}

/// For operations that touch no rows.
pub(crate) struct NoRows;

impl Host for NoRows {
    fn check(&self, _: &Schema, sql: &str, _: &Batch) -> Result<BooleanBuffer, BoxError> {
        Err(format!("nothing here can evaluate {sql}").into())
    }
}

impl Repository {
    /// The folder, inside a repository's, that holds all of its data.
    pub const DATA_FOLDER: &str = ".coppice";

    pub fn exists_in(folder: &Path) -> bool {
        folder.join(Self::DATA_FOLDER).is_dir()
    }

    pub fn init(folder: &Path, author: &Identity, branch: &str) -> Result<Self> {
        if Self::exists_in(folder) {
            return Err(Error::RepositoryExists(folder.to_owned()));
        }
        crate::revision::check_name(branch)?;
        // It is built aside and moved into place, so that no crash leaves half a repository.
        let aside = folder.join(format!("{}.new-{}", Self::DATA_FOLDER, std::process::id()));
        let failed = |cause| coppice_store::Error::Io { file: folder.display().to_string(), cause: Arc::new(cause) };
        std::fs::create_dir_all(&aside).map_err(failed)?;
        Self::init_on(Arc::new(OsDisk(aside.clone())), author, branch)?;
        std::fs::rename(&aside, folder.join(Self::DATA_FOLDER))
            .and_then(|()| OsDisk(folder.to_owned()).sync())
            .map_err(failed)?;
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        if !Self::exists_in(folder) {
            return Err(Error::NoRepository(PathBuf::from(folder)));
        }
        Self::open_on(Arc::new(OsDisk(folder.join(Self::DATA_FOLDER))))
    }

    pub fn init_on(disk: Arc<dyn Disk>, author: &Identity, branch: &str) -> Result<Self> {
        let repository = Self::of(Store::create(disk.clone())?, Borrowing::new(Network::default(), &*disk))?;
        repository.write(branch, Arc::new(NoRows), |draft| draft.make_first_commit(author))?;
        Ok(repository)
    }

    pub fn open_on(disk: Arc<dyn Disk>) -> Result<Self> {
        Self::open_with(disk, Network::default())
    }

    pub fn open_with(disk: Arc<dyn Disk>, network: Network) -> Result<Self> {
        Self::of(Store::open(disk.clone())?, Borrowing::new(network, &*disk))
    }

    fn of(store: Store, borrowing: Borrowing) -> Result<Self> {
        borrowing.attach(&store)?;
        Ok(Self(Arc::new(Shared {
            lock_file: store.lock_file().clone(),
            published: ArcSwap::from_pointee(State::of(&store, None)?),
            store: Mutex::new(store),
            is_writing: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            coordinator: Coordinator::default(),
            borrowing,
        })))
    }

    /// Waits for a write in progress and refuses all later ones, which could reach a new repository at the same path.
    pub fn close(&self) {
        let _store = self.0.store.lock();
        self.0.is_closed.store(true, Ordering::SeqCst);
    }

    /// Whether the two are one opening of one folder.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The branch that the command line works on, and that sessions start on.
    pub fn checked_out_branch(&self) -> Result<String> {
        self.latest()?.checked_out_branch()
    }

    pub fn snapshot(&self, branch: &str) -> Result<Snapshot> {
        let state = self.latest()?;
        state.head(branch).map(|_| Snapshot { state: State::clone(&state), branch: branch.to_owned() })
    }

    /// Takes no lock. Dropping the transaction rolls it back.
    pub fn begin(&self, branch: &str, host: Arc<dyn Host>) -> Result<Transaction> {
        if !self.0.published.load().working_sets.contains_key(branch) {
            self.latest()?.working_set(branch)?;
        }
        Ok(Transaction::new(self.clone(), branch, host))
    }

    /// Keeps other processes from writing while `work` runs, so that its transactions cannot lose a race to them.
    pub fn exclusively<R>(&self, work: impl FnOnce() -> R) -> Result<R> {
        let _lock = self.0.lock_file.acquire()?;
        Ok(work())
    }

    pub fn collect_garbage(&self, options: &GcOptions) -> Result<Collected> {
        self.write_refs(|draft| reflog::expire(draft, options.reflog_age))?;
        self.with_store(|store, lock| {
            let collected = store.collect_garbage(lock, options.recompress)?;
            self.publish(store)?;
            Ok(collected)
        })
    }

    /// Checks every chunk against its hash, and that every commit and working set can be opened.
    pub fn verify(&self) -> Result<Verified> {
        let mut verified = {
            let mut store = self.0.store.lock();
            self.catch_up(&mut store)?;
            store.verify()?
        };
        let open_all = || -> Result<()> {
            let snapshot = self.snapshot(&self.checked_out_branch()?)?;
            let open_tables = |root: &crate::Root| root.tables.values().try_for_each(|slot| slot.table().map(drop));
            snapshot.log_of_all()?.try_for_each(|commit| commit?.root().map(drop))?;
            for branch in snapshot.branches()? {
                let set = snapshot.state.working_set(&branch.name)?;
                [&branch.head.root()?, &set.index.staged, &set.root].into_iter().try_for_each(open_tables)?;
            }
            Ok(())
        };
        match verified.faults.is_empty().then(open_all) {
            // A branch beyond a shallow clone's depth is no damage, even if the remote is out of reach.
            Some(Err(Error::Table(coppice_table::Error::Store(coppice_store::Error::Unavailable { .. })))) => {}
            Some(Err(Error::Table(coppice_table::Error::Store(fault)))) => verified.faults.push(fault),
            opened => opened.unwrap_or(Ok(()))?,
        }
        Ok(verified)
    }

    pub(crate) fn coordinator(&self) -> &Coordinator {
        &self.0.coordinator
    }

    pub(crate) fn borrowing(&self) -> &Borrowing {
        &self.0.borrowing
    }

    /// On no branch.
    pub(crate) fn refs_snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { state: State::clone(&*self.latest()?), branch: String::new() })
    }

    /// The borrowed chunks that the repository would still refer to without the refs that start with `prefix`.
    pub(crate) fn borrowed_without(&self, prefix: &str) -> Result<Vec<ChunkId>> {
        self.with_store(|store, _| Ok(store.borrowed(|name| !name.starts_with(prefix))?))
    }

    /// See `Store::admit`.
    pub(crate) fn admit(&self, intakes: Vec<Intake>) -> Result<bool> {
        self.with_store(|store, lock| {
            let is_admitted = store.admit(lock, intakes)?;
            self.publish(store).map(|()| is_admitted)
        })
    }

    /// With all that this process has committed.
    pub(crate) fn published(&self) -> Arc<State> {
        self.0.published.load_full()
    }

    /// With all that any process has committed. Waits for no writer.
    pub(crate) fn latest(&self) -> Result<Arc<State>> {
        while !self.0.is_writing.load(Ordering::SeqCst) && self.0.published.load().probe.has_news() {
            if let Some(mut store) = self.0.store.try_lock_for(Duration::from_millis(1)) {
                self.catch_up(&mut store)?;
                break;
            }
        }
        Ok(self.published())
    }

    fn catch_up(&self, store: &mut Store) -> Result<()> {
        if self.0.published.load().probe.has_news() {
            store.refresh()?;
            self.publish(store)?;
        }
        Ok(())
    }

    fn publish(&self, store: &Store) -> Result<()> {
        self.0.borrowing.attach(store)?;
        self.0.published.store(Arc::new(State::of(store, Some(&self.published()))?));
        Ok(())
    }

    fn with_store<R>(&self, work: impl FnOnce(&mut Store, &WriteLock) -> Result<R>) -> Result<R> {
        struct Writing<'a>(&'a AtomicBool);
        impl Drop for Writing<'_> {
            fn drop(&mut self) {
                self.0.store(false, Ordering::SeqCst);
            }
        }
        let lock = self.0.lock_file.acquire()?;
        let mut store = self.0.store.lock();
        if self.0.is_closed.load(Ordering::SeqCst) {
            return Err(Error::Closed);
        }
        self.catch_up(&mut store)?;
        self.0.is_writing.store(true, Ordering::SeqCst);
        let _writing = Writing(&self.0.is_writing);
        work(&mut store, &lock)
    }

    /// As `write`, on no branch, for changes that touch no rows.
    pub(crate) fn write_refs<R>(&self, change: impl FnOnce(&mut Draft) -> Result<R>) -> Result<R> {
        self.write("", Arc::new(NoRows), change)
    }

    /// Runs `change` on the latest state and, if it succeeds, makes the result durable and then visible.
    pub(crate) fn write<R>(
        &self,
        branch: &str,
        host: Arc<dyn Host>,
        change: impl FnOnce(&mut Draft) -> Result<R>,
    ) -> Result<R> {
        self.with_store(|store, lock| {
            let mut draft = Draft::new(self.published(), branch, host);
            let result = change(&mut draft)?;
            let edits = draft.finish()?;
            if !edits.is_empty() {
                store.commit(lock, &edits)?;
                self.0.borrowing.attach(store)?;
                let state = State { refs: store.refs().clone(), probe: store.probe(), ..draft.snapshot.state };
                self.0.published.store(Arc::new(state));
            }
            Ok(result)
        })
    }
}
