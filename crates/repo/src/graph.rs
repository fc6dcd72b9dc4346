//! Walks of the commit graph. They go from high commits to low, so they read no further back than the answer lies.

use std::collections::BTreeMap;

use coppice_store::ChunkId;

use crate::{Commit, Result, Snapshot};

/// Carries marks from commits to their ancestors. A commit comes out after all of its descendants.
#[derive(Default)]
struct Frontier(BTreeMap<(u64, i64, ChunkId), (Commit, u8)>);

impl Frontier {
    fn mark(&mut self, commit: Commit, marks: u8) {
        self.0.entry((commit.height(), commit.committer().micros, commit.id())).or_insert((commit, 0)).1 |= marks;
    }

    /// `None` once every commit left has the mark `done`.
    fn pop_unless_all(&mut self, done: u8) -> Option<(Commit, u8)> {
        self.has_any_without(done).then(|| self.0.pop_last()).flatten().map(|(_, entry)| entry)
    }

    /// Reads no parent that cannot change the answer, since a shallow clone would have to fetch it.
    fn mark_parents(&mut self, commit: &Commit, marks: u8) -> Result<()> {
        if marks & EXCLUDED == 0 || self.has_any_without(EXCLUDED) {
            commit.parents()?.into_iter().for_each(|parent| self.mark(parent, marks));
        }
        Ok(())
    }

    fn has_any_without(&self, mark: u8) -> bool {
        self.0.values().any(|(_, marks)| marks & mark == 0)
    }
}

const OURS: u8 = 1;
const THEIRS: u8 = 2;
const EXCLUDED: u8 = 4;

/// Commits, newest first.
pub struct Log {
    frontier: Frontier,
    /// The commit given last. Its parents are read only when the next is asked for.
    last: Option<Commit>,
    is_shallow: bool,
}

impl Log {
    /// The ancestors of `included` that are no ancestors of `excluded`. A commit is its own ancestor.
    pub fn new(included: impl IntoIterator<Item = Commit>, excluded: impl IntoIterator<Item = Commit>) -> Self {
        let mut frontier = Frontier::default();
        included.into_iter().for_each(|commit| frontier.mark(commit, OURS));
        excluded.into_iter().for_each(|commit| frontier.mark(commit, EXCLUDED));
        Self { frontier, last: None, is_shallow: false }
    }

    fn advance(&mut self) -> Result<Option<Commit>> {
        if let Some(last) = self.last.take() {
            let parents = if self.is_shallow { last.parents_at_hand()? } else { last.parents()? };
            parents.into_iter().for_each(|parent| self.frontier.mark(parent, OURS));
        }
        while let Some((commit, marks)) = self.frontier.pop_unless_all(EXCLUDED) {
            if marks & EXCLUDED == 0 {
                return Ok(Some(self.last.insert(commit).clone()));
            }
            self.frontier.mark_parents(&commit, marks)?;
        }
        Ok(None)
    }
}

impl Snapshot {
    /// A log for people to read: in a shallow clone it ends where the clone does. `Log::new` goes on at the remote.
    pub(crate) fn shown(&self, log: Log) -> Result<Log> {
        Ok(Log { is_shallow: self.partial()?.is_some_and(|partial| partial.is_shallow()), ..log })
    }
}

impl Iterator for Log {
    type Item = Result<Commit>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// The common ancestors that are no ancestors of another, newest first.
pub(crate) fn merge_bases(ours: &[Commit], theirs: &Commit) -> Result<Vec<Commit>> {
    let (mut frontier, mut bases) = (Frontier::default(), Vec::new());
    ours.iter().for_each(|commit| frontier.mark(commit.clone(), OURS));
    frontier.mark(theirs.clone(), THEIRS);
    while let Some((commit, mut marks)) = frontier.pop_unless_all(EXCLUDED) {
        if marks == OURS | THEIRS {
            bases.push(commit.clone());
            marks |= EXCLUDED;
        }
        frontier.mark_parents(&commit, marks)?;
    }
    Ok(bases)
}

impl Commit {
    pub fn merge_base(&self, other: &Self) -> Result<Self> {
        merge_bases(std::slice::from_ref(self), other)?.into_iter().next().ok_or(crate::Error::NoCommonAncestor)
    }

    pub fn has_ancestor(&self, ancestor: &Self) -> Result<bool> {
        Ok(Log::new([ancestor.clone()], [self.clone()]).next().transpose()?.is_none())
    }
}
