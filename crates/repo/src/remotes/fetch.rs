//! Fetching a remote's branches and tags.

use coppice_remote::{Download, Link, Listing, RemoteRef, Source, Watch};
use coppice_store::{Chunk, ChunkId};
use foldhash::HashMap;

use super::{Partial, RefChange, RefUpdate, Remote, Upstream};
use crate::format::{kind, refs};
use crate::revision::check_name;
use crate::{Commit, Draft, Error, Repository, Result, Tag};

#[derive(Clone, Default)]
pub struct FetchOptions {
    /// In place of those that the remote's settings name.
    pub branches: Vec<String>,
    /// Removes the tracking branches of branches that the remote no longer has.
    pub prunes: bool,
    /// Deepens a shallow clone to this many commits of each branch. `u64::MAX` takes them all.
    pub depth: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub takes_pages: bool,
    pub is_thorough: bool,
}

/// Decides where a fetch stops in history.
struct Horizon {
    depth: Option<u64>,
    floor_height: u64,
    /// For a depth: how many commits lead from a branch's tip to each one, both included.
    distances: HashMap<ChunkId, u64>,
}

impl Horizon {
    fn left_out(&mut self, chunk: &Chunk) -> coppice_store::Result<Vec<ChunkId>> {
        if self.floor_height == 0 || !chunk.is_kind(kind::COMMIT)? {
            return Ok(Vec::new());
        }
        let commit = Commit::decode(chunk)?;
        let is_last = self.depth.map_or(commit.height() <= self.floor_height, |depth| {
            let distance = self.distances.get(&commit.id()).copied().unwrap_or(1);
            commit.parent_ids().for_each(|parent| _ = self.distances.entry(parent).or_insert(distance + 1));
            distance >= depth
        });
        Ok(if is_last { commit.parent_ids().collect() } else { Vec::new() })
    }
}

/// The remote's refs that start with `prefix`, by the rest of their names.
pub(super) fn listed<'a>(listing: &'a Listing, prefix: &'a str) -> impl Iterator<Item = (&'a str, RemoteRef)> {
    listing.refs.iter().filter_map(move |(name, at)| Some((name.strip_prefix(prefix)?, *at)))
}

/// The listing of a remote that must exist, with names that are fit to use.
pub(super) fn read_listing(link: &Link) -> Result<Listing> {
    let url = link.address().to_string();
    let (listing, _) = link.listing()?.ok_or_else(|| coppice_remote::Error::NoRemote(url.clone()))?;
    let mut names = listed(&listing, refs::HEADS).chain(listed(&listing, refs::TAGS));
    if let Some((name, _)) = names.find(|(name, _)| check_name(name).is_err()) {
        let reason = format!("it has a branch or tag with the invalid name {name:?}");
        return Err(coppice_remote::Error::Refused { url, reason }.into());
    }
    drop(names);
    Ok(listing)
}

impl Repository {
    /// Moves the remote's tracking branches, and adds the tags that are new, all in one step.
    pub fn fetch(&self, remote: &str, options: &FetchOptions, watch: Watch) -> Result<Vec<RefUpdate>> {
        let remote = self.refs_snapshot()?.remote(remote)?;
        self.fetch_listed(&remote, &read_listing(&self.borrowing().link(&remote.address))?, options, watch)
    }

    /// The first half of a pull: fetches what `branch` follows, or what is named, and gives the revision to merge.
    pub fn fetch_upstream(
        &self,
        branch: &str,
        remote: Option<&str>,
        remote_branch: Option<&str>,
        watch: Watch,
    ) -> Result<String> {
        let snapshot = self.snapshot(branch)?;
        let remote = snapshot.remote_or_default(remote)?;
        let followed = snapshot.upstream(branch)?.filter(|upstream| upstream.remote == remote.name);
        let name = remote_branch.or(followed.as_ref().map(|upstream| upstream.branch.as_str())).unwrap_or(branch);
        let upstream = Upstream { remote: remote.name.clone(), branch: name.to_owned() };
        let listing = read_listing(&self.borrowing().link(&remote.address))?;
        let usual = listed(&listing, refs::HEADS).map(|(name, _)| name).filter(|name| remote.takes(name));
        let branches = usual.filter(|usual| *usual != name).chain([name]).map(str::to_owned).collect();
        self.fetch_listed(&remote, &listing, &FetchOptions { branches, ..FetchOptions::default() }, watch)?;
        // The short name reads better in a merge's message.
        let (short, full, snapshot) = (upstream.to_string(), upstream.revision(), self.snapshot(branch)?);
        Ok(if snapshot.commit_at(&short)? == snapshot.commit_at(&full)? { short } else { full })
    }

    pub(super) fn fetch_listed(
        &self,
        remote: &Remote,
        listing: &Listing,
        options: &FetchOptions,
        watch: Watch,
    ) -> Result<Vec<RefUpdate>> {
        let branches = wanted_branches(remote, listing, &options.branches)?;
        let partial = self.refs_snapshot()?.partial()?;
        if options.depth.is_some() && partial.is_none() {
            return Err(Error::NotPartial);
        }
        let sources = [self.see(remote, listing)?];
        let floor_height = partial.map_or(0, |partial| partial.floor_height);
        let extent = Extent { takes_pages: !partial.is_some_and(|partial| partial.is_lazy), is_thorough: false };
        let mut horizon = Horizon { depth: options.depth, floor_height, distances: HashMap::default() };
        let mut left_out = |chunk: &Chunk| horizon.left_out(chunk);
        let tips: Vec<_> = branches.iter().map(|(_, at)| at.chunk).collect();
        self.download(
            &sources,
            &tips,
            Extent { is_thorough: options.depth.is_some(), ..extent },
            &mut left_out,
            watch,
        )?;

        // Tags come along if their commits have, or if nothing is being left out.
        let takes_all =
            floor_height == 0 && branches.len() == listed(listing, refs::HEADS).count() && remote.branches.is_empty();
        let (fetched, mut tags) = (self.latest()?, Vec::new());
        for (name, at) in listed(listing, refs::TAGS) {
            tags.extend((takes_all || fetched.chunks.holds(at.commit)?).then_some((name, at)));
        }
        let roots = tags.iter().filter(|(name, _)| fetched.chunk(refs::TAGS, name).is_none()).map(|(_, at)| at.chunk);
        let all: Vec<_> = roots.chain(tips.iter().copied()).collect();
        // The tips are asked for again, in case a collection has dropped them while no ref reached them.
        let chunks = self.download(&sources, &all, extent, &mut left_out, watch)?;

        let (before, mut updates) = (self.refs_snapshot()?, Vec::new());
        for (name, at) in &branches {
            let new = Commit::load(&chunks.get(at.chunk))?;
            let old = before.state.chunk(refs::TRACKING, &remote.tracking_name(name)).map(Commit::load).transpose()?;
            updates.extend(branch_change(old, &new)?.map(|change| RefUpdate::of(refs::HEADS, name, change)));
        }
        self.write_refs(|draft| {
            for (name, at) in &branches {
                draft.move_ref(refs::TRACKING, &remote.tracking_name(name), Some(&chunks.get(at.chunk)));
            }
            for (name, at) in &tags {
                updates.extend(draft.take_tag(name, &chunks.get(at.chunk))?);
            }
            if options.prunes {
                updates.extend(draft.prune(remote, listing));
            }
            if let Some((depth, partial)) = options.depth.zip(draft.partial()?) {
                let heights = tips.iter().map(|tip| Ok(Commit::load(&chunks.get(*tip))?.height()));
                let lowest = heights.collect::<Result<Vec<_>>>()?.into_iter().min().unwrap_or(u64::MAX);
                let floor_height = if lowest > depth { lowest - depth + 1 } else { 0 };
                draft.set_partial(Partial { floor_height: floor_height.min(partial.floor_height), ..partial })?;
            }
            Ok(updates)
        })
    }

    /// Fetches and records the indexes of `listing`. From then on a partial clone can borrow all that they list.
    pub(super) fn see(&self, remote: &Remote, listing: &Listing) -> Result<Source> {
        let Source { link, indexes } = remote.source(self.borrowing().link(&remote.address))?;
        let source = Source { indexes: link.indexes(listing, &indexes)?, link };
        self.write_refs(|draft| draft.note_indexes(&remote.name, &source)).map(|()| source)
    }

    /// Returns chunks that hold `roots`, whatever a garbage collection does afterwards.
    pub(super) fn download(
        &self,
        sources: &[Source],
        roots: &[ChunkId],
        Extent { takes_pages, is_thorough }: Extent,
        left_out: &mut dyn FnMut(&Chunk) -> coppice_store::Result<Vec<ChunkId>>,
        watch: Watch,
    ) -> Result<coppice_store::Chunks> {
        let admit = &|intakes| {
            self.admit(intakes).map_err(|error| match error {
                Error::Table(coppice_table::Error::Store(error)) => error,
                other => coppice_store::Error::io("the repository", std::io::Error::other(other)),
            })
        };
        loop {
            let chunks = self.latest()?.chunks.clone();
            let download = Download { sources, chunks: &chunks, takes_pages, is_thorough, left_out, admit, watch };
            if download.run(roots.to_vec())? {
                return Ok(chunks);
            }
        }
    }
}

fn wanted_branches<'a>(remote: &Remote, listing: &'a Listing, names: &[String]) -> Result<Vec<(&'a str, RemoteRef)>> {
    let names: Vec<_> = names.iter().map(|name| name.strip_prefix(refs::HEADS).unwrap_or(name)).collect();
    if let Some(name) = names.iter().find(|name| !listing.refs.contains_key(&format!("{}{name}", refs::HEADS))) {
        return Err(Error::UnknownRemoteBranch(Upstream { remote: remote.name.clone(), branch: (*name).to_owned() }));
    }
    let is_wanted = |name: &str| if names.is_empty() { remote.takes(name) } else { names.contains(&name) };
    Ok(listed(listing, refs::HEADS).filter(|(name, _)| is_wanted(name)).collect())
}

/// `None` if the branch stays.
pub(super) fn branch_change(old: Option<Commit>, new: &Commit) -> Result<Option<RefChange>> {
    Ok(match old {
        None => Some(RefChange::Created),
        Some(old) if old == *new => None,
        Some(old) if new.has_ancestor(&old)? => Some(RefChange::Advanced { from: old.id(), to: new.id() }),
        Some(old) => Some(RefChange::Forced { from: old.id(), to: new.id() }),
    })
}

impl Draft {
    pub(super) fn take_tag(&mut self, name: &str, chunk: &Chunk) -> Result<Option<RefUpdate>> {
        let change = match self.state.chunk(refs::TAGS, name) {
            Some(ours) => (ours != chunk).then_some(RefChange::Kept),
            None => {
                Tag::load(name, chunk)?;
                self.set_ref(refs::TAGS, name, Some(chunk));
                Some(RefChange::Created)
            }
        };
        Ok(change.map(|change| RefUpdate::of(refs::TAGS, name, change)))
    }

    fn prune(&mut self, remote: &Remote, listing: &Listing) -> Vec<RefUpdate> {
        let (prefix, mut updates) = (remote.tracking_name(""), Vec::new());
        for name in self.tracking_names() {
            let update =
                name.strip_prefix(&prefix).map(|branch| RefUpdate::of(refs::HEADS, branch, RefChange::Deleted));
            if let Some(update) = update.filter(|update| !listing.refs.contains_key(&update.reference)) {
                self.set_ref(refs::TRACKING, &name, None);
                updates.push(update);
            }
        }
        updates
    }
}
