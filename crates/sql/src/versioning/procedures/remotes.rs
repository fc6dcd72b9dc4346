//! The procedures that reach remotes.
//!
//! Invariant: a client's call reaches, or records, only an address that `permit` has passed.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use coppice_repo::{Address, CloneOptions, FetchOptions, PushOptions, Remote, Repository, Watch};

use super::merging::{Manner, merge_result};
use super::{Listing, Result, Session, refuse, row, status_with, succeeded};
use crate::Error;
use crate::access::{Access, Privileges};
use crate::process::blocking;

#[derive(Args)]
pub(super) struct EditRemotes {
    #[command(subcommand)]
    edit: Edit,
}

#[derive(Subcommand)]
enum Edit {
    Add {
        name: String,
        url: String,
    },
    #[command(alias = "rm")]
    Remove {
        name: String,
    },
    SetUrl {
        name: String,
        url: String,
    },
}

#[derive(Args)]
pub(super) struct CloneCall {
    #[arg(short, long)]
    branch: Option<String>,
    #[arg(long)]
    single_branch: bool,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    depth: Option<u64>,
    #[arg(long)]
    lazy: bool,
    #[arg(short = 'o', long, default_value = Remote::DEFAULT_NAME)]
    remote: String,
    url: String,
    database: Option<String>,
}

#[derive(Args)]
pub(super) struct Fetch {
    #[arg(short, long)]
    prune: bool,
    #[arg(long, conflicts_with = "remote")]
    all: bool,
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    depth: Option<u64>,
    #[arg(long, conflicts_with = "depth")]
    unshallow: bool,
    remote: Option<String>,
    branches: Vec<String>,
}

#[derive(Args)]
pub(super) struct Push {
    #[arg(short = 'u', long)]
    set_upstream: bool,
    #[arg(short, long)]
    force: bool,
    #[arg(short, long)]
    delete: bool,
    #[arg(long)]
    all: bool,
    #[arg(long)]
    tags: bool,
    remote: Option<String>,
    refs: Vec<String>,
}

#[derive(Args)]
pub(super) struct Pull {
    #[command(flatten)]
    manner: Manner,
    #[arg(short, long, conflicts_with = "Manner")]
    rebase: bool,
    remote: Option<String>,
    branch: Option<String>,
}

#[derive(Args)]
pub(super) struct Prefetch {
    #[arg(long, conflicts_with = "revision")]
    all: bool,
    revision: Option<String>,
    tables: Vec<String>,
}

/// The path with the links in it followed, as far as it exists.
fn resolved(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok().filter(|rest| rest.iter().all(|part| part != ".."))?;
    Some(existing.canonicalize().ok()?.join(rest))
}

impl Session {
    /// One refusal serves all places outside, so that it tells nothing about them.
    fn permit(&self, address: &Address) -> Result<()> {
        if self.user.is_operator() {
            return Ok(());
        }
        let places = self.user.limits().map_or(&[][..], |limits| &limits.remote_places);
        let is_within = |place: &Address| match (address.folder(), place.folder()) {
            (Some(folder), Some(place)) => resolved(&folder).zip(resolved(&place)).is_some_and(|(folder, place)| {
                folder.starts_with(place) && !folder.iter().any(|part| part.as_encoded_bytes().starts_with(b".coppice"))
            }),
            _ => address.is_within(place),
        };
        let message = format!("{address} is not in a place that the server's --allow-remote option names");
        Ok(places.iter().any(is_within).then_some(()).ok_or_else(|| Error::new(1290, "HY000", message))?)
    }

    /// Choosing where data goes or comes from takes the privilege that reading and writing files does.
    fn permit_new(&self, url: &str) -> Result<Address> {
        self.require_privileges(Privileges::FILE, None)?;
        let address = Address::parse(url).map_err(coppice_repo::Error::from)?;
        self.permit(&address).map(|()| address)
    }

    /// The current database's repository and branch, for a call that changes them or their remote.
    fn repository_to_write(&mut self) -> Result<(Repository, String)> {
        let database = self.database_or_current(None)?;
        self.require(&database, Access::Read)?;
        self.workspace_to_write(&database, Access::Write)?;
        Ok(self.branch_of(&database)?)
    }

    /// The remote named, or the default one.
    fn permitted_remote(&mut self, name: Option<&str>) -> Result<(Repository, String, Remote)> {
        let (repository, branch) = self.repository_to_write()?;
        let remote = repository.snapshot(&branch)?.remote_or_default(name)?;
        self.permit(&remote.address).map(|()| (repository, branch, remote))
    }

    /// Runs a transfer, which KILL stops.
    fn transfer<R>(&self, transfer: impl FnOnce(Watch) -> coppice_repo::Result<R>) -> Result<R> {
        let process = &*self.process;
        let watch = |_| process.check_interrupt().map_or(ControlFlow::Break(()), ControlFlow::Continue);
        blocking(|| transfer(&watch))
            .or_else(|error| process.check_interrupt().map_err(Into::into).and(Err(error.into())))
    }

    /// Lets an open transaction see the refs that a call has changed outside it.
    fn see_new_refs(&mut self) -> Result<()> {
        self.operate_on_refs(|_| Ok(()))
    }

    pub(super) fn call_remote(&mut self, call: EditRemotes) -> Result<Listing> {
        let (repository, _) = self.repository_to_write()?;
        match &call.edit {
            Edit::Add { url, .. } | Edit::SetUrl { url, .. } => self.permit_new(url).map(drop)?,
            Edit::Remove { .. } => self.require_privileges(Privileges::FILE, None)?,
        }
        blocking(|| match &call.edit {
            Edit::Add { name, url } => repository.add_remote(name, url),
            Edit::SetUrl { name, url } => repository.set_remote_url(name, url),
            Edit::Remove { name } => repository.remove_remote(name),
        })?;
        self.see_new_refs().map(|()| succeeded())
    }

    pub(super) fn call_clone(&mut self, call: CloneCall) -> Result<Listing> {
        let address = self.permit_new(&call.url)?;
        let Some(database) = call.database.or(address.last_part()) else {
            return refuse("give the new database's name");
        };
        self.require(&database, Access::Create)?;
        let folder = self.engine.folder_for_new(&database)?;
        let CloneCall { remote, branch, single_branch, depth, lazy, .. } = call;
        let options =
            CloneOptions { remote, branch, is_single_branch: single_branch, depth, is_lazy: lazy, cache_bytes: None };
        self.transfer(|watch| Repository::clone_from(&call.url, &folder, &options, watch)).map(|_| succeeded())
    }

    pub(super) fn call_fetch(&mut self, call: Fetch) -> Result<Listing> {
        let (repository, branch) = self.repository_to_write()?;
        let snapshot = repository.snapshot(&branch)?;
        let remotes =
            if call.all { snapshot.remotes()? } else { vec![snapshot.remote_or_default(call.remote.as_deref())?] };
        remotes.iter().try_for_each(|remote| self.permit(&remote.address))?;
        let depth = if call.unshallow { Some(u64::MAX) } else { call.depth };
        let options = FetchOptions { branches: call.branches, prunes: call.prune, depth };
        for remote in remotes {
            self.transfer(|watch| repository.fetch(&remote.name, &options, watch))?;
        }
        self.see_new_refs().map(|()| succeeded())
    }

    pub(super) fn call_push(&mut self, call: Push) -> Result<Listing> {
        let (repository, branch, remote) = self.permitted_remote(call.remote.as_deref())?;
        let options = PushOptions {
            remote: Some(remote.name),
            refs: call.refs,
            forces: call.force,
            deletes: call.delete,
            sets_upstream: call.set_upstream,
            all_branches: call.all,
            all_tags: call.tags,
        };
        let updates = self.transfer(|watch| repository.push(&branch, &options, watch))?;
        self.see_new_refs()?;
        let lines: String = updates.iter().map(|update| format!("\n {update}")).collect();
        Ok(status_with(
            0,
            if lines.is_empty() { "Everything up-to-date".to_owned() } else { format!("To {}{lines}", remote.address) },
        ))
    }

    pub(super) fn call_pull(&mut self, call: Pull) -> Result<Listing> {
        let (repository, branch, remote) = self.permitted_remote(call.remote.as_deref())?;
        let revision = self
            .transfer(|watch| repository.fetch_upstream(&branch, Some(&remote.name), call.branch.as_deref(), watch))?;
        let (committer, options) = (self.identity(), call.manner.into_options());
        let outcome = self.operate(|draft| match call.rebase {
            true => draft.rebase(&revision, &committer),
            false => draft.merge(&revision, &committer, &options),
        })?;
        let (is_fast_forward, has_conflicts, message) = merge_result(Some(&outcome));
        Ok(Listing::new("fast_forward#, conflicts#, message", vec![row![is_fast_forward, has_conflicts, message]]))
    }

    pub(super) fn call_prefetch(&mut self, call: Prefetch) -> Result<Listing> {
        let (repository, branch) = self.repository_to_write()?;
        let snapshot = repository.snapshot(&branch)?;
        if snapshot.partial()?.is_some() {
            snapshot.remotes()?.iter().try_for_each(|remote| self.permit(&remote.address))?;
        }
        self.transfer(|watch| match call.all {
            true => repository.prefetch_all(watch),
            false => repository.prefetch(&branch, call.revision.as_deref().unwrap_or("HEAD"), &call.tables, watch),
        })?;
        Ok(succeeded())
    }
}
