//! Clones that share a remote, over a wire that counts requests and can fail.

mod crashes;
mod faults;
mod model;
mod partial;
mod pushes;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use coppice_remote::{Error as RemoteError, FolderTransport, Result as Answer, Transport, Version};
use coppice_repo::{
    CloneOptions, FetchOptions, GcOptions, LoadMode, MergeOptions, MergeOutcome, Network, PushOptions, RefUpdate,
    Repository, Result, UNWATCHED,
};
use coppice_store::Disk;
use coppice_table::{Batch, Column, Schema};
use coppice_types::{SqlType, Value};
use rand::prelude::*;

use crate::simulated_disk::SimulatedDisk;
use crate::support::*;

const URL: &str = "file:///remote";

#[derive(Clone, Copy, Default, Debug)]
struct Traffic {
    requests: usize,
    read_bytes: u64,
    sent_bytes: u64,
}

type Hook = Box<dyn FnMut(&str) -> Answer<()> + Send>;

/// A remote on a simulated disk.
#[derive(Clone)]
struct Wire {
    disk: SimulatedDisk,
    traffic: Arc<Mutex<Traffic>>,
    /// Called before each request, with its kind and file.
    hook: Arc<Mutex<Option<Hook>>>,
}

impl Wire {
    fn new() -> Self {
        Self::to(SimulatedDisk::new())
    }

    fn to(disk: SimulatedDisk) -> Self {
        Self { disk, traffic: Arc::default(), hook: Arc::default() }
    }

    fn network(&self) -> Network {
        let wire = self.clone();
        Network { connector: Arc::new(move |_| Ok(Arc::new(wire.clone()))), cache: None }
    }

    fn before_each_request(&self, hook: impl FnMut(&str) -> Answer<()> + Send + 'static) {
        *self.hook.lock().unwrap() = Some(Box::new(hook));
    }

    /// With an error that is not retried, to keep the tests quick.
    fn set_offline(&self, is_offline: bool) {
        self.before_each_request(move |_| if is_offline { Err(cut()) } else { Ok(()) });
    }

    fn measure<R>(&self, work: impl FnOnce() -> R) -> (R, Traffic) {
        *self.traffic.lock().unwrap() = Traffic::default();
        (work(), *self.traffic.lock().unwrap())
    }

    fn stored_bytes(&self) -> u64 {
        self.disk.list().unwrap().iter().map(|name| self.disk.open(name, false).unwrap().size().unwrap()).sum()
    }

    fn request(&self, description: String, sent_bytes: usize) -> Answer<FolderTransport> {
        self.hook.lock().unwrap().as_mut().map_or(Ok(()), |hook| hook(&description))?;
        let mut traffic = self.traffic.lock().unwrap();
        traffic.requests += 1;
        traffic.sent_bytes += sent_bytes as u64;
        Ok(FolderTransport::on(Arc::new(self.disk.clone())))
    }

    fn open(&self, disk: &SimulatedDisk) -> Result<Repository> {
        Repository::open_with(Arc::new(disk.clone()), self.network())
    }

    /// A repository with an empty table `t`, and this as its `origin`.
    fn founder_on(&self, disk: &SimulatedDisk) -> Repository {
        Repository::init_on(Arc::new(disk.clone()), &author(), "main").unwrap();
        let repository = self.open(disk).unwrap();
        create(&repository, "t", pairs_schema()).unwrap();
        commit_all(&mut begin(&repository)).unwrap();
        repository.add_remote("origin", URL).unwrap();
        repository
    }

    fn founder(&self) -> Repository {
        self.founder_on(&SimulatedDisk::new())
    }

    fn clone_on(&self, disk: &SimulatedDisk, options: &CloneOptions) -> Result<Repository> {
        Repository::clone_on(Arc::new(disk.clone()), self.network(), URL, options, UNWATCHED)
    }

    fn clone_with(&self, options: &CloneOptions) -> Repository {
        self.clone_on(&SimulatedDisk::new(), options).unwrap()
    }
}

fn cut() -> RemoteError {
    RemoteError::Refused { url: URL.to_owned(), reason: "the wire is cut".to_owned() }
}

impl Transport for Wire {
    fn get(&self, name: &str, range: Range<u64>) -> Answer<Bytes> {
        let bytes = self.request(format!("get {name}"), 0)?.get(name, range)?;
        self.traffic.lock().unwrap().read_bytes += bytes.len() as u64;
        Ok(bytes)
    }

    fn size(&self, name: &str) -> Answer<Option<u64>> {
        self.request(format!("size {name}"), 0)?.size(name)
    }

    fn put(&self, name: &str, bytes: Bytes) -> Answer<()> {
        self.request(format!("put {name}"), bytes.len())?.put(name, bytes)
    }

    fn get_refs(&self) -> Answer<Option<(Bytes, Version)>> {
        self.request("get refs".to_owned(), 0)?.get_refs()
    }

    fn swap_refs(&self, expected: Option<&Version>, bytes: Bytes) -> Answer<bool> {
        self.request("swap refs".to_owned(), bytes.len())?.swap_refs(expected, bytes)
    }
}

fn lazy() -> CloneOptions {
    CloneOptions { is_lazy: true, ..CloneOptions::default() }
}

fn shallow(depth: u64) -> CloneOptions {
    CloneOptions { depth: Some(depth), ..CloneOptions::default() }
}

fn push(repository: &Repository) -> Result<Vec<RefUpdate>> {
    repository.push("main", &PushOptions::default(), UNWATCHED)
}

fn push_refs(repository: &Repository, refs: &[&str]) -> Result<Vec<RefUpdate>> {
    let options = PushOptions { refs: refs.iter().map(|word| (*word).to_owned()).collect(), ..PushOptions::default() };
    repository.push("main", &options, UNWATCHED)
}

fn fetch(repository: &Repository) -> Result<Vec<RefUpdate>> {
    repository.fetch("origin", &FetchOptions { prunes: true, ..FetchOptions::default() }, UNWATCHED)
}

fn pull(repository: &Repository) -> Result<MergeOutcome> {
    let revision = repository.fetch_upstream("main", None, None, UNWATCHED)?;
    begin(repository).operate_and_commit(|draft| draft.merge(&revision, &author(), &MergeOptions::default()))
}

fn collect(repository: &Repository) {
    repository.collect_garbage(&GcOptions { reflog_age: Default::default(), ..GcOptions::default() }).unwrap();
}

/// Adds `amount` to one row of `t`, and commits.
fn commit_row(repository: &Repository, id: i64, amount: i64) {
    let mut transaction = begin(repository);
    add(&mut transaction, "t", id, amount).unwrap();
    commit_all(&mut transaction).unwrap();
}

fn commit_rows(repository: &Repository, table: &str, types: &[SqlType], rows: &[Vec<Value>]) {
    let mut transaction = begin(repository);
    let mut load = transaction.begin_load(table, LoadMode::Insert, &(0..types.len()).collect::<Vec<_>>()).unwrap();
    load.push(Batch::from_rows(types, rows), None).unwrap();
    transaction.finish_load(table, load).unwrap();
    commit_all(&mut transaction).unwrap();
}

/// Commits rows of `t` whose values take pages of their own.
fn commit_noise(repository: &Repository, ids: Range<i64>) -> Vec<(i64, i64)> {
    let mut random = StdRng::seed_from_u64(ids.start as u64);
    let pairs: Vec<_> = ids.map(|id| (id, random.random_range(0..1 << 60))).collect();
    let rows: Vec<_> = pairs.iter().map(|(id, value)| vec![Value::Int(*id), Value::Int(*value)]).collect();
    commit_rows(repository, "t", &[SqlType::BIGINT, SqlType::BIGINT], &rows);
    pairs
}

/// Commits a table `files` of values large enough to be chunks of their own.
fn commit_files(repository: &Repository, count: i64) {
    let columns = vec![Column::new("id", SqlType::BIGINT), Column::new("contents", SqlType::LONGBLOB)];
    create(repository, "files", Schema::new(columns, &[0])).unwrap();
    let row = |id: i64| {
        let mut contents = vec![0; 70_000];
        StdRng::seed_from_u64(id as u64).fill_bytes(&mut contents);
        vec![id.into(), Value::from(contents)]
    };
    commit_rows(repository, "files", &[SqlType::BIGINT, SqlType::LONGBLOB], &(0..count).map(row).collect::<Vec<_>>());
}

fn rows_at(repository: &Repository, revision: &str, table: &str) -> Result<Vec<Vec<Value>>> {
    let table = repository.snapshot("main")?.revision(revision)?.root.existing_table(table)?;
    let batches = table.sorted_batches(&[0, 1])?.collect::<Result<Vec<_>, _>>()?;
    Ok(batches.iter().flat_map(|batch| (0..batch.row_count).map(|row| batch.row(row))).collect())
}

fn log_length(repository: &Repository) -> usize {
    repository.snapshot("main").unwrap().log(&["HEAD"]).unwrap().map(Result::unwrap).count()
}

/// Returns how many chunks it borrows.
#[track_caller]
fn assert_sound(repository: &Repository) -> usize {
    let verified = repository.verify().unwrap();
    assert!(verified.faults.is_empty(), "{:?}", verified.faults);
    verified.borrowed_count
}
