//! Chunks by hash, and refs that name them: packs, the journal, garbage collection. See docs/format.md.
//!
//! Invariants: nothing here knows what a chunk holds. A stored chunk's children are stored, or promised by the
//! store's `Lender`. A ref moves only after all that it reaches is durable. Files are only ever read and written
//! through `Disk`.
#![forbid(unsafe_code)]

mod bytes;
mod catalog;
mod chunk;
mod disk;
mod error;
mod id;
mod journal;
mod lender;
mod lock;
mod maintenance;
mod manifest;
mod memory_disk;
mod node;
mod pack;
mod page_cache;
mod parcel;
mod record;
mod refs;
mod store;
mod writer;

pub use bytes::{Decoder, Encoder, Malformed};
pub use catalog::Chunks;
pub use chunk::Chunk;
pub use disk::{Disk, DiskFile, OsDisk};
pub use error::{Error, Result};
pub use id::ChunkId;
pub use journal::Probe;
pub use lender::{Lender, Loan, Outline};
pub use lock::{LockFile, WriteLock};
pub use maintenance::{Collected, Verified};
pub use memory_disk::MemoryDisk;
pub use node::{Children, Node};
pub use page_cache::{limit_page_cache, page_cache_bytes};
pub use parcel::{Intake, Parcel};
pub use refs::{Ref, RefEdit, Refs};
pub use store::Store;
pub use writer::ChunkWriter;

/// The version that every file is written with. A file with a higher one is refused.
pub const FORMAT_VERSION: u32 = 1;
