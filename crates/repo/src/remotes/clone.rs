//! Making a repository from a remote: in a folder, or in memory to read it in place.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::Arc;

use coppice_remote::{Address, Cache, Error as RemoteError, Link, Listing, Watch};
use coppice_store::{Chunk, Disk, MemoryDisk, OsDisk, Store};

use super::fetch::{listed, read_listing};
use super::network::CACHE_FOLDER;
use super::{FetchOptions, Network, Partial, Remote, Upstream};
use crate::format::refs;
use crate::{Error, Repository, Result};

/// A clone is built here and moved into place. One that was interrupted stays, for the next try to resume.
const UNFINISHED_FOLDER: &str = ".coppice.clone";

#[derive(Clone)]
pub struct CloneOptions {
    /// The name that the remote gets.
    pub remote: String,
    /// The branch to check out, if not the remote's default.
    pub branch: Option<String>,
    /// Takes only that branch, now and in later fetches.
    pub is_single_branch: bool,
    /// Takes only this many of that branch's commits, and no other branch.
    pub depth: Option<u64>,
    /// Leaves the pages until they are read.
    pub is_lazy: bool,
    /// Bounds what a shallow or lazy clone keeps of that which it reads later.
    pub cache_bytes: Option<u64>,
}

impl Default for CloneOptions {
    fn default() -> Self {
        let remote = Remote::DEFAULT_NAME.to_owned();
        Self { remote, branch: None, is_single_branch: false, depth: None, is_lazy: false, cache_bytes: None }
    }
}

/// What a clone will be, which is settled before anything is written.
struct Plan {
    remote: Remote,
    listing: Listing,
    upstream: Upstream,
    partial: Option<Partial>,
    depth: Option<u64>,
}

impl Plan {
    fn new(url: &str, options: &CloneOptions, network: &Network) -> Result<Self> {
        let CloneOptions { depth, is_lazy, .. } = *options;
        let mut remote = Remote::new(&options.remote, Address::parse(url)?)?;
        if remote.address.folder().is_some_and(|folder| Repository::exists_in(&folder) && !folder.join("refs").exists())
        {
            return Err(Error::RepositoryIsNoRemote(remote.address.to_string()));
        }
        let listing = read_listing(&Link::new(remote.address.clone(), network.connector.clone()))?;
        let branch = options.branch.clone().unwrap_or_else(|| listing.default_branch.clone());
        let upstream = Upstream { remote: remote.name.clone(), branch };
        if listed(&listing, refs::HEADS).next().is_none() {
            return Err(
                RemoteError::Refused { url: remote.address.to_string(), reason: "it has no branch".into() }.into()
            );
        } else if listed(&listing, refs::HEADS).all(|(name, _)| name != upstream.branch) {
            return Err(Error::UnknownRemoteBranch(upstream));
        }
        remote.branches.extend((options.is_single_branch || depth.is_some()).then(|| upstream.branch.clone()));
        let partial = (is_lazy || depth.is_some()).then_some(Partial {
            is_lazy,
            // The fetch lowers it.
            floor_height: if depth.is_some() { u64::MAX } else { 0 },
            cache_bytes: options.cache_bytes.unwrap_or(Partial::DEFAULT_CACHE_BYTES),
        });
        Ok(Self { remote, listing, upstream, partial, depth })
    }

    fn begin(&self, disk: Arc<dyn Disk>, network: Network) -> Result<Repository> {
        Store::create(disk.clone())?;
        let repository = Repository::open_with(disk, network)?;
        repository.write_refs(|draft| {
            draft.set_remote(&self.remote)?;
            self.partial.map_or(Ok(()), |partial| draft.set_partial(partial))
        })?;
        Ok(repository)
    }

    /// An earlier try at the same clone, if it stopped before its end.
    fn resume(&self, disk: Arc<dyn Disk>, network: Network) -> Option<Repository> {
        let repository = Repository::open_with(disk, network).ok()?;
        let snapshot = repository.refs_snapshot().ok()?;
        let Remote { address, branches, .. } = snapshot.remote(&self.remote.name).ok()?;
        let is_same = (address, branches) == (self.remote.address.clone(), self.remote.branches.clone());
        (is_same && snapshot.partial().ok()? == self.partial && snapshot.tracking_names().is_empty())
            .then_some(repository)
    }

    fn run(&self, disk: Arc<dyn Disk>, network: Network, watch: Watch) -> Result<Repository> {
        let repository = match self.resume(disk.clone(), network.clone()) {
            Some(repository) => repository,
            None => {
                let empty =
                    || disk.list()?.iter().filter(|name| *name != CACHE_FOLDER).try_for_each(|name| disk.remove(name));
                empty().map_err(|cause| coppice_store::Error::io(&disk.path_of(""), cause))?;
                self.begin(disk, network)?
            }
        };
        let options = FetchOptions { depth: self.depth, ..FetchOptions::default() };
        repository.fetch_listed(
            &repository.refs_snapshot()?.remote(&self.remote.name)?,
            &self.listing,
            &options,
            watch,
        )?;
        repository.write_refs(|draft| {
            draft.create_branch(&self.upstream.branch, &self.upstream.revision(), false)?;
            draft.set_checkout(&self.upstream.branch)
        })?;
        Ok(repository)
    }
}

impl Repository {
    /// Makes `folder` if need be. If the connection fails or the clone is stopped, the same call resumes it.
    pub fn clone_from(url: &str, folder: &Path, options: &CloneOptions, watch: Watch) -> Result<Self> {
        if Self::exists_in(folder) {
            return Err(Error::RepositoryExists(folder.to_owned()));
        }
        let plan = Plan::new(url, options, &Network::default())?;
        let (aside, is_new) = (folder.join(UNFINISHED_FOLDER), !folder.exists());
        let failed = |cause| Error::from(coppice_store::Error::io(&folder.display().to_string(), cause));
        let guard = fs::create_dir_all(&aside).and_then(|()| File::open(&aside)).map_err(failed)?;
        guard.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => failed(std::io::Error::other("another process is cloning into it")),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let cloned = plan.run(Arc::new(OsDisk(aside.clone())), Network::default(), watch).map(drop);
        if let Err(error) = cloned {
            if !matches!(error, Error::Remote(RemoteError::Unreachable { .. } | RemoteError::Stopped)) {
                // What cannot be removed is emptied by the next try.
                let _ = fs::remove_dir_all(&aside).and_then(|()| if is_new { fs::remove_dir(folder) } else { Ok(()) });
            }
            return Err(error);
        }
        fs::rename(&aside, folder.join(Self::DATA_FOLDER))
            .and_then(|()| OsDisk(folder.into()).sync())
            .map_err(failed)?;
        Self::open(folder)
    }

    /// Resumes an unfinished clone on `disk`, and otherwise empties it first.
    pub fn clone_on(
        disk: Arc<dyn Disk>,
        network: Network,
        url: &str,
        options: &CloneOptions,
        watch: Watch,
    ) -> Result<Self> {
        Plan::new(url, options, &network)?.run(disk, network, watch)
    }

    /// A view of a remote as it is now, with its branches and tags, and any commit by its hash. It fetches only the
    /// indexes; the rest is read when it is wanted, through `cache`. Writes to it last only as long as it does.
    pub fn open_remote(url: &str, cache: Option<Arc<Cache>>) -> Result<Self> {
        let network = Network { cache, ..Network::default() };
        let plan = Plan::new(url, &CloneOptions { is_lazy: true, ..CloneOptions::default() }, &network)?;
        let repository = plan.begin(Arc::new(MemoryDisk::default()), network)?;
        repository.see(&plan.remote, &plan.listing)?;
        let chunks = repository.latest()?.chunks.clone();
        Chunk::fetch_all(&plan.listing.refs.values().map(|at| chunks.get(at.chunk)).collect::<Vec<_>>())?;
        repository.write_refs(|draft| {
            for (name, at) in listed(&plan.listing, refs::HEADS) {
                let tracking = plan.remote.tracking_name(name);
                draft.set_ref(refs::TRACKING, &tracking, Some(&chunks.get(at.chunk)));
                draft.create_branch(name, &format!("{}{tracking}", refs::TRACKING), false)?;
            }
            listed(&plan.listing, refs::TAGS)
                .try_for_each(|(name, at)| draft.take_tag(name, &chunks.get(at.chunk)).map(drop))?;
            draft.set_checkout(&plan.upstream.branch)
        })?;
        Ok(repository)
    }
}
