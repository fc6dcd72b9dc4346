//! Chunks and refs on storage that only keeps files: a folder, S3 or a web server. See "A remote" in docs/format.md.
//!
//! Invariants: nothing here knows what a chunk holds. A remote has the children of each of its chunks, and never loses
//! one. Only its `refs` file changes, by compare-and-swap, after all that it names has arrived. Whatever is read from a
//! remote is checked against its hash before it is kept or used.
#![forbid(unsafe_code)]

mod address;
mod download;
mod error;
mod files;
mod index;
mod lender;
mod link;
mod pool;
mod progress;
mod refs;
mod server;
mod shelf;
mod source;
mod transport;
mod upload;

pub use address::Address;
pub use coppice_cache::{Cache, SIZE_BYTES_MIN as CACHE_BYTES_MIN};
pub use download::{Download, FilePart, parts_needed};
pub use error::{Error, Result};
pub use files::RemoteFile;
pub use index::Index;
pub use lender::RemoteLender;
pub use link::Link;
pub use progress::{Progress, UNWATCHED, Watch};
pub use refs::{Listing, RemoteRef};
pub use server::{Access, Server, Token};
pub use shelf::Shelf;
pub use source::Source;
pub use transport::{Connector, FolderTransport, TOKEN_VARIABLE, Transport, Version, connect};
pub use upload::Upload;
