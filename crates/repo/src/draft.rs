//! The repository's next state, while it is being made under the write lock.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use coppice_store::{Chunk, ChunkWriter, Ref, RefEdit};

use crate::format::refs;
use crate::snapshot::State;
use crate::working_set::WorkingSet;
use crate::{Commit, Error, Host, Result, Snapshot, reflog};

/// What version control operations work on. It reads as a `Snapshot` that has their changes so far.
#[derive(Clone)]
pub struct Draft {
    pub(crate) snapshot: Snapshot,
    pub(crate) writer: ChunkWriter,
    pub(crate) host: Arc<dyn Host>,
    /// The state that it began from.
    pub(crate) base: Arc<State>,
    /// Includes the refs of the working sets that must be saved whole.
    pub(crate) changed_refs: BTreeSet<String>,
    /// Row writes, by ref, which stand in for saving a working set.
    pub(crate) notes: Vec<(String, Vec<u8>)>,
}

impl Deref for Draft {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

/// Past this a working set's notes become runs, which bounds the overlay and what other processes must replay.
const NOTE_BYTES_MAX: usize = 4 << 20;

impl Draft {
    pub(crate) fn new(base: Arc<State>, branch: &str, host: Arc<dyn Host>) -> Self {
        let snapshot = Snapshot { state: State::clone(&base), branch: branch.to_owned() };
        let writer = base.chunks.writer(Default::default());
        Self { snapshot, writer, host, base, changed_refs: BTreeSet::new(), notes: Vec::new() }
    }

    pub(crate) fn set_ref(&mut self, prefix: &str, name: &str, chunk: Option<&Chunk>) {
        let name = format!("{prefix}{name}");
        match chunk {
            Some(chunk) => drop(self.snapshot.state.refs.insert(name.clone(), Ref::new(chunk.clone()))),
            None => drop(self.snapshot.state.refs.remove(&name)),
        }
        self.changed_refs.insert(name);
    }

    pub(crate) fn set_head(&mut self, commit: &Commit) {
        self.set_ref(refs::HEADS, &self.branch.clone(), Some(commit.chunk()));
    }

    pub(crate) fn set_working_set_of(&mut self, branch: &str, set: Option<WorkingSet>) {
        match set {
            Some(set) => self.snapshot.state.set_working_set(branch, set),
            None => drop(self.snapshot.state.working_sets.remove(branch)),
        }
        self.changed_refs.insert(format!("{}{branch}", refs::WORKING_SETS));
    }

    pub(crate) fn set_working_set(&mut self, set: WorkingSet) {
        self.set_working_set_of(&self.branch.clone(), Some(set));
    }

    /// A protected branch takes no change but a merge, and the edits that settle its conflicts.
    pub(crate) fn check_unprotected(&self, branch: &str) -> Result<()> {
        let is_settling = || Ok::<_, Error>(self.state.working_set(branch)?.index.operation.is_some());
        if self.protection(branch)?.is_some() && !is_settling()? {
            return Err(Error::BranchProtected(branch.to_owned()));
        }
        self.check_may_merge(branch)
    }

    pub(crate) fn check_may_merge(&self, branch: &str) -> Result<()> {
        match self.protection(branch)?.and_then(|granted| Some((granted, self.host.user()?))) {
            Some((granted, user)) if !granted.contains(&user) => Err(Error::BranchProtected(branch.to_owned())),
            _ => Ok(()),
        }
    }

    /// Writes what is left to write, and returns the edits that make it the repository's state.
    pub(crate) fn finish(&mut self) -> Result<Vec<RefEdit>> {
        let mut note_bytes = std::collections::BTreeMap::new();
        for (name, note) in &self.notes {
            *note_bytes
                .entry(name)
                .or_insert_with(|| self.base.refs.get(name).map_or(0, |reference| reference.note_bytes)) += note.len();
        }
        self.changed_refs
            .extend(note_bytes.into_iter().filter(|(_, bytes)| *bytes > NOTE_BYTES_MAX).map(|(name, _)| name.clone()));
        reflog::record(self)?;
        let mut edits = Vec::new();
        for name in &self.changed_refs {
            let chunk = match name.strip_prefix(refs::WORKING_SETS) {
                Some(branch) if self.snapshot.has_branch(branch) => {
                    let mut set = self.snapshot.state.working_set(branch)?.clone();
                    let chunk = set.save(&self.writer)?;
                    self.snapshot.state.set_working_set(branch, set);
                    Some(chunk)
                }
                Some(_) => None,
                None => self.snapshot.state.chunk(name, "").cloned(),
            };
            edits.push(chunk.map_or_else(|| RefEdit::Remove(name.clone()), |chunk| RefEdit::Set(name.clone(), chunk)));
        }
        let notes = std::mem::take(&mut self.notes).into_iter().filter(|(name, _)| !self.changed_refs.contains(name));
        edits.extend(notes.map(|(name, note)| RefEdit::Note(name, note)));
        Ok(edits)
    }
}
