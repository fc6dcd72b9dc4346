//! How users name versions: `main`, `v1`, `HEAD~2`, a hash or its first digits, `WORKING`, `a..b`, `a...b`.

use coppice_store::Ref;

use crate::format::{kind, refs};
use crate::working_set::WorkingSet;
use crate::{Commit, Error, Log, Result, Root, Snapshot, Tag};

/// Stands in for the branch of a snapshot that is on none. No branch can have this name.
pub(crate) const DETACHED: &str = "HEAD";
const HASH_PREFIX_DIGITS_MIN: usize = 4;

/// A version of the database.
#[derive(Clone)]
pub struct Revision {
    /// As the user wrote it.
    pub name: String,
    pub root: Root,
    /// `None` for WORKING and STAGED.
    pub commit: Option<Commit>,
}

impl Revision {
    pub fn of(commit: Commit) -> Result<Self> {
        Ok(Self { name: commit.id().to_string(), root: commit.root()?, commit: Some(commit) })
    }

    /// Before the first commit.
    pub fn empty() -> Self {
        Self { name: "EMPTY".to_owned(), root: Root::default(), commit: None }
    }
}

/// Two revisions joined by two or three dots. A side that is left out is HEAD.
pub struct Range<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub is_symmetric: bool,
}

impl<'a> Range<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (from, rest) = text.split_once("..")?;
        let (to, is_symmetric) = rest.strip_prefix('.').map_or((rest, false), |to| (to, true));
        let or_head = |side: &'a str| if side.is_empty() { "HEAD" } else { side };
        Some(Self { from: or_head(from), to: or_head(to), is_symmetric })
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_reserved = ["HEAD", "WORKING", "STAGED"].iter().any(|word| name.eq_ignore_ascii_case(word));
    let is_hash = name.len() == coppice_store::ChunkId::SHOWN_DIGITS
        && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'v'));
    let has_bad_character = name.contains(|character: char| {
        character.is_control() || character.is_whitespace() || "~^:?*[\\".contains(character)
    });
    let has_bad_part = name.split('/').any(|part| part.is_empty() || part.starts_with('.') || part.ends_with('.'));
    let is_too_long = name.len() > 1024;
    if is_reserved
        || is_hash
        || has_bad_character
        || has_bad_part
        || is_too_long
        || name.starts_with('-')
        || name.contains("..")
    {
        return Err(Error::InvalidName(name.to_owned()));
    }
    Ok(())
}

impl Snapshot {
    /// For reading: STAGED and WORKING mean this revision, and so does HEAD if it is a commit.
    pub fn detached_at(mut self, revision: &str) -> Result<Self> {
        let Revision { root, commit, .. } = self.revision(revision)?;
        let head = commit.map_or_else(|| self.head(), Ok)?;
        self.state.refs.insert(format!("{}{DETACHED}", refs::HEADS), Ref::new(head.chunk().clone()));
        self.state.set_working_set(DETACHED, WorkingSet::clean(root));
        Ok(Self { branch: DETACHED.to_owned(), ..self })
    }

    pub fn is_detached(&self) -> bool {
        self.branch == DETACHED
    }

    pub fn revision(&self, text: &str) -> Result<Revision> {
        let (root, commit) = if text.eq_ignore_ascii_case("WORKING") {
            (self.working_root()?.clone(), None)
        } else if text.eq_ignore_ascii_case("STAGED") {
            (self.staged_root()?.clone(), None)
        } else {
            self.commit_at(text).and_then(|commit| Ok((self.state.recent_roots.of(&commit)?, Some(commit))))?
        };
        Ok(Revision { name: text.to_owned(), root, commit })
    }

    pub fn commit_at(&self, text: &str) -> Result<Commit> {
        let (name, mut steps) = text.split_at(text.find(['~', '^']).unwrap_or(text.len()));
        let unknown = || Error::UnknownRevision(text.to_owned());
        let mut commit = self.named_commit(name)?.ok_or_else(unknown)?;
        while let Some(rest) = steps.get(1..) {
            let (digits, rest) = rest.split_at(rest.find(['~', '^']).unwrap_or(rest.len()));
            let number: usize = if digits.is_empty() { 1 } else { digits.parse().map_err(|_| unknown())? };
            let (generations, parent) =
                if steps.starts_with('~') { (number, 0) } else { (number.min(1), number.saturating_sub(1)) };
            for _ in 0..generations {
                commit = commit.parent(parent)?.ok_or_else(|| Error::NoSuchAncestor(text.to_owned()))?;
            }
            steps = rest;
        }
        Ok(commit)
    }

    fn named_commit(&self, name: &str) -> Result<Option<Commit>> {
        if name.eq_ignore_ascii_case("HEAD") {
            return self.head().map(Some);
        }
        let find = |prefix: &str| {
            self.state.chunk(prefix, name).or_else(|| self.state.chunk(prefix, name.strip_prefix(prefix)?))
        };
        if let Some(chunk) = find(refs::HEADS) {
            return Commit::load(chunk).map(Some);
        }
        if let Some(chunk) = find(refs::TAGS) {
            return Tag::load(name, chunk).map(|tag| Some(tag.commit));
        }
        let tracking = || self.state.chunk(refs::TRACKING, name.strip_prefix("remotes/")?);
        if let Some(chunk) = find(refs::TRACKING).or_else(tracking) {
            return Commit::load(chunk).map(Some);
        }
        let mut found = None;
        for chunk in
            if name.len() >= HASH_PREFIX_DIGITS_MIN { self.state.chunks.with_prefix(name)? } else { Vec::new() }
        {
            if chunk.is_kind(kind::COMMIT)? && found.replace(Commit::load(&chunk)?).is_some() {
                return Err(Error::AmbiguousRevision(name.to_owned()));
            }
        }
        Ok(found)
    }

    /// The last commit of this branch, along first parents, that was authored by then.
    pub fn commit_at_time(&self, micros: i64) -> Result<Option<Commit>> {
        let mut next = Some(self.head()?);
        while let Some(later) = next.take_if(|commit| commit.author().micros > micros) {
            next = later.parent(0)?;
        }
        Ok(next)
    }

    /// What a diff of `range` compares: the two tips, or with three dots their merge base and the second.
    pub fn diff_ends(&self, range: &Range) -> Result<(Revision, Revision)> {
        let from = if range.is_symmetric {
            Revision::of(self.commit_at(range.from)?.merge_base(&self.commit_at(range.to)?)?)?
        } else {
            self.revision(range.from)?
        };
        Ok((from, self.revision(range.to)?))
    }

    /// Each of `revisions` is a revision to include, `^revision` to exclude, or a range. With none included, HEAD is.
    pub fn log(&self, revisions: &[impl AsRef<str>]) -> Result<Log> {
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for text in revisions.iter().map(AsRef::as_ref) {
            if let Some(range) = Range::parse(text) {
                let (from, to) = (self.commit_at(range.from)?, self.commit_at(range.to)?);
                if range.is_symmetric {
                    excluded.extend(crate::graph::merge_bases(std::slice::from_ref(&from), &to)?);
                }
                if range.is_symmetric {
                    included.push(from)
                } else {
                    excluded.push(from)
                }
                included.push(to);
            } else if let Some(text) = text.strip_prefix('^') {
                excluded.push(self.commit_at(text)?);
            } else {
                included.push(self.commit_at(text)?);
            }
        }
        if included.is_empty() {
            included.push(self.head()?);
        }
        self.shown(Log::new(included, excluded))
    }

    /// The commits of every branch, tracking branch and tag.
    pub fn log_of_all(&self) -> Result<Log> {
        let heads = self.branches()?.into_iter().chain(self.tracking_branches()?).map(|branch| branch.head);
        self.shown(Log::new(heads.chain(self.tags()?.into_iter().map(|tag| tag.commit)), []))
    }
}
