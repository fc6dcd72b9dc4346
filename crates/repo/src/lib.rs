//! Commits, branches, working sets, transactions and merges. Every front end calls these operations.
//!
//! Invariants: an operation reaches the disk in one store commit, or not at all. Readers take a `Snapshot` and
//! no lock. Nothing here parses SQL: a `Host` evaluates CHECK constraints.
#![forbid(unsafe_code)]

mod blame;
mod commit;
mod constraints;
mod delta;
mod draft;
mod error;
mod format;
mod generated;
mod graph;
mod history;
mod host;
mod merge_roots;
mod operations;
mod patch;
mod recent_roots;
mod reflog;
mod remotes;
mod renames;
mod repository;
mod revision;
mod root;
mod snapshot;
mod transaction;
mod upkeep;
mod working_set;

pub use blame::Blame;
pub use commit::{Commit, Identity, Signature};
pub use constraints::{Rule, Violation};
pub use coppice_codec::Compression;
pub use coppice_remote::{Address, Cache, Error as RemoteError, FilePart, Progress, UNWATCHED, Watch};
pub use coppice_store::{ChunkId, Collected, Verified};
pub use coppice_table::{BoxError, Load, LoadCounts, LoadMode, Resolution, Row};
pub use delta::{DiffStat, StatusEntry, TableDelta};
pub use draft::Draft;
pub use error::{Error, Result};
pub use graph::Log;
pub use history::TableHistory;
pub use host::{Host, Mention, Names, Namespace};
pub use merge_roots::{MergedRoot, SchemaClash, Unresolved};
pub use operations::{
    CommitOptions, FastForward, IGNORE_TABLES, MergeOptions, MergeOutcome, RebaseAction, RebaseStep, ResetMode,
    RowMove, Staging, Stash, Tag,
};
pub use patch::{Patch, PatchStatement};
pub use reflog::ReflogEntry;
pub use remotes::{CloneOptions, FetchOptions, Network, Partial, PushOptions, RefChange, RefUpdate, Remote, Upstream};
pub use repository::{GcOptions, Repository};
pub use revision::{Range, Revision};
pub use root::{Root, View};
pub use snapshot::{Branch, Snapshot};
pub use transaction::{Savepoint, Transaction};
pub use working_set::{Operation, OperationKind};
