//! A bounded cache, on disk, of byte ranges of objects that never change.
//!
//! Invariant: nothing here knows tables, HTTP or where the bytes come from. A read gives the bytes that were put, or
//! nothing. No lock is held across I/O.

#![forbid(unsafe_code)]

mod allocator;
mod cache;
mod eviction;
mod files;
mod lookup;
mod recovery;
mod unit;

use std::io;
use std::ops::Range;
use std::path::PathBuf;

pub use allocator::UNIT_BYTES_MAX;
pub use cache::{Cache, SIZE_BYTES_MIN, Usage};
pub use unit::Piece;

/// Names an object. The bytes under a key must stay the same until the key is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 16]);

impl Key {
    pub fn of(name: &[u8]) -> Self {
        let mut key = [0; 16];
        blake3::Hasher::new().update(name).finalize_xof().fill(&mut key);
        Self(key)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the cache in {}: {source}", folder.display())]
    Io { folder: PathBuf, source: io::Error },
    #[error("another process is using the cache in {}", .0.display())]
    InUse(PathBuf),
    #[error("the cache in {} has format version {version}, which this release cannot read", folder.display())]
    NewerFormat { folder: PathBuf, version: u32 },
    #[error("a cache needs at least 1 MiB, not {0} bytes")]
    TooSmall(u64),
}

/// Plans requests for `ranges`: sorts them, and joins those at most `gap_max` apart while the result is no longer than
/// `length_max`. Each range lies wholly within one request.
pub fn coalesce(ranges: impl IntoIterator<Item = Range<u64>>, gap_max: u64, length_max: u64) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, request| {
        let is_near = next.start.saturating_sub(request.end) <= gap_max;
        let joins = next.end <= request.end || (is_near && next.end - request.start <= length_max);
        if joins {
            request.end = request.end.max(next.end);
        }
        joins
    });
    ranges
}
