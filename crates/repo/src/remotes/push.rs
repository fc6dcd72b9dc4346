//! Pushing branches and tags to a remote.

use std::time::Duration;

use coppice_remote::{Listing, RemoteRef, Source, Upload, Watch};
use coppice_store::Chunk;

use super::fetch::branch_change;
use super::{RefChange, RefUpdate, Remote, Upstream};
use crate::format::refs;
use crate::revision::check_name;
use crate::{Commit, Draft, Error, Repository, Result, Snapshot, Tag};

/// A try is lost only to another push that succeeded, so this many are enough for a crowd.
const TRIES_MAX: u32 = 100;
const PAUSE_PER_TRY: Duration = Duration::from_millis(5);

#[derive(Clone, Default)]
pub struct PushOptions {
    /// If not the default.
    pub remote: Option<String>,
    /// Each is `NAME`, `REVISION:NAME`, or `:NAME` to delete; a `+` before it forces it. With none, the branch.
    pub refs: Vec<String>,
    /// Allows dropping commits from the remote's branches, and moving its tags.
    pub forces: bool,
    /// Deletes `refs`.
    pub deletes: bool,
    /// Makes the pushed branches follow the remote's.
    pub sets_upstream: bool,
    pub all_branches: bool,
    pub all_tags: bool,
}

/// What is asked of one of the remote's refs.
struct Move {
    /// A deletion's may lack its prefix.
    reference: String,
    to: Option<(Chunk, Commit)>,
    is_forced: bool,
    from_branch: Option<String>,
}

impl Snapshot {
    fn moves(&self, remote: &Remote, options: &PushOptions) -> Result<Vec<Move>> {
        let mut words = options.refs.clone();
        if options.all_branches {
            words.extend(self.branches()?.iter().map(|branch| format!("{}{}", refs::HEADS, branch.name)));
        }
        if options.all_tags {
            words.extend(self.tags()?.iter().map(|tag| format!("{}{}", refs::TAGS, tag.name)));
        }
        if options.deletes && (options.refs.is_empty() || options.all_branches || options.all_tags) {
            return Err(Error::NothingToDelete);
        } else if words.is_empty() && !options.all_tags {
            let followed = self.upstream(&self.branch)?.filter(|upstream| upstream.remote == remote.name);
            let target = followed.map_or_else(|| self.branch.clone(), |upstream| upstream.branch);
            words.push(format!("HEAD:{}{target}", refs::HEADS));
        }
        words.iter().map(|word| self.read_move(word, options)).collect()
    }

    fn read_move(&self, word: &str, options: &PushOptions) -> Result<Move> {
        let (word, is_forced) = word.strip_prefix('+').map_or((word, options.forces), |word| (word, true));
        let (source, target) = match word.split_once(':') {
            _ if options.deletes => ("", Some(word)),
            Some((source, target)) => (source, Some(target)),
            None => (word, None),
        };
        if let ("", Some(target)) = (source, target) {
            return Ok(Move { reference: target.to_owned(), to: None, is_forced, from_branch: None });
        }
        let branch = if source.eq_ignore_ascii_case("HEAD") { &self.branch } else { without(refs::HEADS, source) };
        let (from_branch, tag) = (self.has_branch(branch).then_some(branch), without(refs::TAGS, source));
        let (prefix, name, to) = match self.state.chunk(refs::TAGS, tag).filter(|_| from_branch.is_none()) {
            Some(chunk) if !target.is_some_and(|target| target.starts_with(refs::HEADS)) => {
                (refs::TAGS, target.unwrap_or(tag), (chunk.clone(), Tag::load(tag, chunk)?.commit))
            }
            _ => {
                let name = target.or(from_branch).ok_or_else(|| Error::UnknownBranch(source.to_owned()))?;
                let commit = self.commit_at(source)?;
                (refs::HEADS, name, (commit.chunk().clone(), commit))
            }
        };
        let name = without(prefix, name);
        check_name(name)?;
        if name.starts_with("refs/") {
            return Err(Error::InvalidName(name.to_owned()));
        }
        Ok(Move {
            reference: format!("{prefix}{name}"),
            to: Some(to),
            is_forced,
            from_branch: from_branch.map(Into::into),
        })
    }

    /// Makes the move in `listing`. `None` if the ref is there already.
    fn judge(&self, remote: &Remote, asked: &Move, listing: &mut Listing) -> Result<Option<RefUpdate>> {
        let reference = asked.reference.clone();
        let upstream = || Upstream { remote: remote.name.clone(), branch: without(refs::HEADS, &reference).to_owned() };
        let Some((chunk, commit)) = &asked.to else {
            let names = ["", refs::HEADS, refs::TAGS].map(|prefix| format!("{prefix}{reference}"));
            let (reference, _) = names
                .iter()
                .find_map(|name| listing.refs.remove_entry(name))
                .ok_or_else(|| Error::UnknownRemoteBranch(upstream()))?;
            return Ok(Some(RefUpdate { reference, change: RefChange::Deleted }));
        };
        let (chunks, tag) = (&self.state.chunks, reference.strip_prefix(refs::TAGS));
        let change = match listing.refs.insert(reference.clone(), RemoteRef { chunk: chunk.id(), commit: commit.id() })
        {
            None => Some(RefChange::Created),
            Some(old) if old.chunk == chunk.id() => None,
            Some(old) if tag.is_none() && (chunks.holds(old.chunk)? || chunks.borrows(old.chunk)?) => {
                branch_change(Some(Commit::load(&chunks.get(old.chunk))?), commit)?
            }
            Some(old) => Some(RefChange::Forced { from: old.commit, to: commit.id() }),
        };
        if matches!(change, Some(RefChange::Forced { .. })) && !asked.is_forced {
            return Err(
                tag.map_or_else(|| Error::RemoteIsAhead(upstream()), |tag| Error::RemoteTagExists(tag.to_owned()))
            );
        }
        Ok(change.map(|change| RefUpdate { reference: reference.clone(), change }))
    }
}

fn without<'a>(prefix: &str, name: &'a str) -> &'a str {
    name.strip_prefix(prefix).unwrap_or(name)
}

impl Repository {
    /// Moves all of the refs or none. HEAD means the head of `branch`.
    pub fn push(&self, branch: &str, options: &PushOptions, watch: Watch) -> Result<Vec<RefUpdate>> {
        let snapshot = self.snapshot(branch)?;
        let remote = snapshot.remote_or_default(options.remote.as_deref())?;
        let moves = snapshot.moves(&remote, options)?;
        let roots: Vec<_> = moves.iter().filter_map(|asked| Some(asked.to.as_ref()?.0.id())).collect();
        let mut source = remote.source(self.borrowing().link(&remote.address))?;
        for tries in 0..TRIES_MAX {
            std::thread::sleep(PAUSE_PER_TRY * tries);
            let (listing, version) = source.link.listing()?.unzip();
            let mut listing = listing.unwrap_or_default();
            let updates = moves.iter().filter_map(|asked| snapshot.judge(&remote, asked, &mut listing).transpose());
            let updates = updates.collect::<Result<Vec<_>>>()?;
            if !updates.is_empty() {
                source.indexes = source.link.indexes(&listing, &source.indexes)?;
                let mut upload = Upload::new(&mut source, watch);
                upload.send(&snapshot.state.chunks, &roots)?;
                upload.tidy()?;
                listing.indexes = source.indexes.iter().map(|index| index.file()).collect();
                choose_default_branch(&mut listing, branch);
                if !source.link.swap_listing(version.as_ref(), &listing)? {
                    continue;
                }
            }
            self.write_refs(|draft| draft.note_push(&remote, &source, &moves, &updates, options))?;
            return Ok(updates);
        }
        let reason = format!("other pushes came first {TRIES_MAX} times");
        Err(coppice_remote::Error::Refused { url: remote.address.to_string(), reason }.into())
    }
}

/// `main` if there is one. Otherwise it stays what the first pusher had checked out, for as long as that lasts.
fn choose_default_branch(listing: &mut Listing, checked_out: &str) {
    let branches: Vec<_> = super::fetch::listed(listing, refs::HEADS).map(|(name, _)| name).collect();
    let preferred = ["main", &listing.default_branch, checked_out].into_iter().find(|name| branches.contains(name));
    listing.default_branch = preferred.or(branches.first().copied()).unwrap_or_default().to_owned();
}

impl Draft {
    fn note_push(
        &mut self,
        remote: &Remote,
        source: &Source,
        moves: &[Move],
        updates: &[RefUpdate],
        options: &PushOptions,
    ) -> Result<()> {
        self.note_indexes(&remote.name, source)?;
        let deleted = updates.iter().filter(|update| update.change == RefChange::Deleted);
        for branch in deleted.filter_map(|update| update.reference.strip_prefix(refs::HEADS)) {
            self.move_ref(refs::TRACKING, &remote.tracking_name(branch), None);
        }
        for Move { reference, to, from_branch, .. } in moves {
            let Some((branch, (chunk, _))) = reference.strip_prefix(refs::HEADS).zip(to.as_ref()) else { continue };
            self.move_ref(refs::TRACKING, &remote.tracking_name(branch), Some(chunk));
            if let Some(ours) = from_branch.as_ref().filter(|ours| options.sets_upstream && self.has_branch(ours)) {
                self.set_upstream(ours, Some(&Upstream { remote: remote.name.clone(), branch: branch.to_owned() }))?;
            }
        }
        Ok(())
    }
}
