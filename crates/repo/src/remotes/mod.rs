//! Sharing commits with remotes: see docs/remotes.md.
//!
//! Invariants: a transfer holds the write lock only to record its results. A ref moves, here or there, only after all
//! that it reaches has arrived or, in a partial clone, is promised by a remote.

mod clone;
mod fetch;
mod network;
mod partial;
mod push;
mod settings;
mod tracking;

use std::fmt;

pub use clone::CloneOptions;
use coppice_store::ChunkId;
pub use fetch::FetchOptions;
pub(crate) use network::Borrowing;
pub use network::Network;
pub use partial::Partial;
pub use push::PushOptions;
pub use settings::Remote;
pub use tracking::Upstream;

use crate::format::refs;

/// What a fetch or a push did to one branch or tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    /// As the remote has it: `refs/heads/...` or `refs/tags/...`.
    pub reference: String,
    pub change: RefChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefChange {
    Created,
    Advanced {
        from: ChunkId,
        to: ChunkId,
    },
    /// The new commit does not descend from the old.
    Forced {
        from: ChunkId,
        to: ChunkId,
    },
    Deleted,
    /// A fetch found another tag of this name here, and left it.
    Kept,
}

impl RefUpdate {
    fn of(prefix: &str, name: &str, change: RefChange) -> Self {
        Self { reference: format!("{prefix}{name}"), change }
    }
}

impl fmt::Display for RefUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, name) = match self.reference.strip_prefix(refs::TAGS) {
            Some(name) => ("tag", name),
            None => ("branch", self.reference.strip_prefix(refs::HEADS).unwrap_or(&self.reference)),
        };
        match self.change {
            RefChange::Created => write!(f, "* [new {noun}] {name}"),
            RefChange::Advanced { from, to } => write!(f, "  {from:.8}..{to:.8} {name}"),
            RefChange::Forced { from, to } => write!(f, "+ {from:.8}...{to:.8} {name} (forced update)"),
            RefChange::Deleted => write!(f, "- [deleted {noun}] {name}"),
            RefChange::Kept => write!(f, "! [not fetched] {name} (this repository has another {noun} of that name)"),
        }
    }
}
