//! The roots of the commits that were read last, so that queries of an old revision find its tables open.

use std::collections::VecDeque;
use std::sync::Arc;

use coppice_store::ChunkId;
use parking_lot::Mutex;

use crate::{Commit, Result, Root};

const ROOTS_MAX: usize = 8;

/// The latest comes first. Clones share the list.
#[derive(Clone, Default)]
pub(crate) struct RecentRoots(Arc<Mutex<VecDeque<(ChunkId, Root)>>>);

impl RecentRoots {
    pub fn of(&self, commit: &Commit) -> Result<Root> {
        let id = commit.chunk().id();
        let known = self.0.lock().iter().find(|(known, _)| *known == id).map(|(_, root)| root.clone());
        let root = known.map_or_else(|| commit.root(), Ok)?;
        let mut roots = self.0.lock();
        roots.retain(|(known, _)| *known != id);
        roots.truncate(ROOTS_MAX - 1);
        roots.push_front((id, root.clone()));
        Ok(root.with_new_stamps())
    }
}
