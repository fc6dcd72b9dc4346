//! Chunks that a partial clone does not hold, and reads from a remote when they are wanted.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;

use crate::{ChunkId, Result};

/// Promises chunks, with all of their descendants, for good.
pub trait Lender: Send + Sync {
    /// `None` if it has not promised the chunk. Fetches nothing.
    fn loan(&self, id: ChunkId) -> Result<Option<Arc<dyn Loan>>>;
    /// The promised chunks without pages whose ids lie between these two, both included. Fetches nothing.
    fn nodes_between(&self, lowest: ChunkId, highest: ChunkId) -> Result<Vec<ChunkId>>;
    /// Brings promised chunks to hand, in as few round trips as it can.
    fn fetch(&self, ids: &[ChunkId]) -> Result<()>;
}

/// One promised chunk's record.
pub trait Loan: Send + Sync {
    fn outline(&self) -> Outline;
    /// Whether `read` would answer without a round trip.
    fn is_at_hand(&self) -> bool;
    /// A part of the record, which has been checked against the chunk's id.
    fn read(&self, range: Range<u64>) -> Result<Buffer>;
    /// How messages name the file that holds it.
    fn origin(&self) -> String;
}

/// What is known of a chunk without fetching it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub stored_bytes: u64,
    pub directory_bytes: u32,
    pub has_pages: bool,
    pub has_children: bool,
}
