//! The whole repository at one moment.

use std::sync::{Arc, OnceLock};

use coppice_store::{Chunk, Chunks, Decoder, Probe, Ref, Refs, Store};
use imbl::OrdMap;

use crate::format::{kind, refs};
use crate::recent_roots::RecentRoots;
use crate::revision::DETACHED;
use crate::working_set::WorkingSet;
use crate::{Commit, Error, Operation, Result, Root, Unresolved};

#[derive(Clone)]
pub(crate) struct State {
    pub refs: Refs,
    pub chunks: Chunks,
    pub probe: Probe,
    /// By branch. Each is read when it is first used.
    pub working_sets: OrdMap<String, Arc<OnceLock<WorkingSet>>>,
    pub recent_roots: RecentRoots,
}

impl State {
    /// Keeps what `previous` has read, where it still holds.
    pub fn of(store: &Store, previous: Option<&Self>) -> Result<Self> {
        let mut state = Self {
            refs: store.refs().clone(),
            chunks: store.chunks().clone(),
            probe: store.probe(),
            working_sets: OrdMap::new(),
            recent_roots: RecentRoots::default(),
        };
        for (branch, new) in named(store.refs(), refs::WORKING_SETS) {
            let known = previous.and_then(|previous| {
                Some((
                    previous.refs.get(&format!("{}{branch}", refs::WORKING_SETS))?,
                    previous.working_sets.get(branch)?.get()?,
                ))
            });
            let cell = match known {
                Some((old, set)) if old.serial == new.serial => replayed(set.clone(), new, old.notes.len())?.into(),
                Some((old, set)) if old.chunk == new.chunk && old.notes == new.notes => {
                    let mut reread = replayed(WorkingSet::load(&new.chunk)?, new, 0)?;
                    reread.take_stamps_of(set);
                    reread.into()
                }
                _ => OnceLock::new(),
            };
            state.working_sets.insert(branch.to_owned(), Arc::new(cell));
        }
        Ok(state)
    }

    pub fn chunk(&self, prefix: &str, name: &str) -> Option<&Chunk> {
        self.refs.get(&format!("{prefix}{name}")).map(|reference| &reference.chunk)
    }

    pub fn head(&self, branch: &str) -> Result<Commit> {
        Commit::load(self.chunk(refs::HEADS, branch).ok_or_else(|| Error::UnknownBranch(branch.to_owned()))?)
    }

    pub fn working_set(&self, branch: &str) -> Result<&WorkingSet> {
        let unknown = || Error::UnknownBranch(branch.to_owned());
        let cell = self.working_sets.get(branch).ok_or_else(unknown)?;
        if let Some(set) = cell.get() {
            return Ok(set);
        }
        let reference = self.refs.get(&format!("{}{branch}", refs::WORKING_SETS)).ok_or_else(unknown)?;
        let set = replayed(WorkingSet::load(&reference.chunk)?, reference, 0)?;
        Ok(cell.get_or_init(|| set))
    }

    pub fn set_working_set(&mut self, branch: &str, set: WorkingSet) {
        self.working_sets.insert(branch.to_owned(), Arc::new(set.into()));
    }

    pub fn checked_out_branch(&self) -> Result<String> {
        let chunk = self.chunk(refs::CHECKOUT, "").ok_or_else(|| Error::UnknownBranch("HEAD".to_owned()))?;
        Ok(chunk.decode(kind::CHECKOUT, |input, _| input.text())?)
    }

    /// The users who may merge into the branch, if it is protected.
    pub fn protection(&self, branch: &str) -> Result<Option<Vec<String>>> {
        let decode = |chunk: &Chunk| chunk.decode(kind::PROTECTION, |input, _| input.list(Decoder::text));
        Ok(self.chunk(refs::PROTECTIONS, branch).map(decode).transpose()?)
    }
}

fn replayed(mut set: WorkingSet, reference: &Ref, notes_applied: usize) -> Result<WorkingSet> {
    reference.notes.iter().skip(notes_applied).try_for_each(|note| set.replay(note, &reference.chunk))?;
    Ok(set)
}

/// The refs that start with `prefix`, by the rest of their names.
pub(crate) fn named<'a>(refs: &'a Refs, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Ref)> {
    refs.range(prefix.to_owned()..).map_while(move |(name, reference)| Some((name.strip_prefix(prefix)?, reference)))
}

/// The repository as seen from one branch, which is what HEAD, STAGED and WORKING mean. Cheap to clone.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) state: State,
    pub(crate) branch: String,
}

pub struct Branch {
    pub name: String,
    pub head: Commit,
}

impl Snapshot {
    pub fn branch(&self) -> &str {
        &self.branch
    }

    pub fn on_branch(&self, branch: &str) -> Result<Self> {
        self.state.head(branch).map(|_| Self { state: self.state.clone(), branch: branch.to_owned() })
    }

    pub fn head(&self) -> Result<Commit> {
        self.state.head(&self.branch)
    }

    pub fn working_root(&self) -> Result<&Root> {
        Ok(&self.working_set()?.root)
    }

    pub fn staged_root(&self) -> Result<&Root> {
        Ok(&self.working_set()?.index.staged)
    }

    pub fn operation(&self) -> Result<Option<&Operation>> {
        Ok(self.working_set()?.index.operation.as_ref())
    }

    /// What the operation in progress has left open, and the violations that were recorded on request.
    pub fn unresolved(&self) -> Result<Unresolved> {
        let WorkingSet { root, index } = self.working_set()?;
        let mut unresolved = index.operation.as_ref().map(|it| it.unresolved.clone()).unwrap_or_default();
        for (name, records) in index.findings.iter().filter(|(name, _)| root.contains(name)) {
            unresolved.violations.entry(name.clone()).or_insert_with(|| records.clone());
        }
        Ok(unresolved)
    }

    pub fn has_branch(&self, name: &str) -> bool {
        self.state.working_sets.contains_key(name)
    }

    pub fn branches(&self) -> Result<Vec<Branch>> {
        let branch = |(name, reference): (&str, &Ref)| {
            Ok(Branch { name: name.to_owned(), head: Commit::load(&reference.chunk)? })
        };
        named(&self.state.refs, refs::HEADS).filter(|(name, _)| *name != DETACHED).map(branch).collect()
    }

    /// The users who may merge into the branch, if it is protected.
    pub fn protection(&self, branch: &str) -> Result<Option<Vec<String>>> {
        self.state.protection(branch)
    }

    pub(crate) fn working_set(&self) -> Result<&WorkingSet> {
        self.state.working_set(&self.branch)
    }
}
