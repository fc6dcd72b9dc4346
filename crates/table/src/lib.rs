//! One version of one table: scan it, look rows up, change it, diff it, merge it.
//!
//! Invariants: a `Table` never changes; every change makes a new one that shares what it can. A key is live in
//! at most one row group. Nothing here knows SQL, branches or other tables.
#![forbid(unsafe_code)]

mod alter;
mod batch;
mod create_statement;
mod diff;
mod error;
mod excerpt;
mod format;
mod index;
mod keys;
mod load;
mod merge;
mod multiset;
mod read;
mod schema;
mod shape;
mod storage;
mod table;
mod write;

pub use alter::Conversion;
pub use batch::Batch;
pub use diff::{ColumnPair, Diff, DiffBatch, DiffCounts, change_kind};
pub use error::{BoxError, Error, Result};
pub use excerpt::Excerpts;
pub use keys::KeyRange;
pub use load::{Load, LoadCounts, LoadMode};
pub use merge::{Conflict, ConflictRow, Conflicts, MergedTable, Resolution, SchemaConflict, merge};
pub use read::{Cursor, Scan, ScanFilter, Verdict};
pub use schema::{
    Check, Column, ColumnId, ForeignKey, Generated, Index, ReferentialAction, Schema, SchemaError, same_name,
};
pub use storage::{Row, Statistics};
pub use table::{Table, TableId};
pub use write::Compaction;
