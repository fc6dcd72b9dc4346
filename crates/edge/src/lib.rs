//! An HTTP/1.1 cache in front of one origin.
//!
//! Invariant: a response's bytes all come from one version of its object. Where that cannot be kept up, the connection
//! is cut short of the length that was promised.

#![forbid(unsafe_code)]

mod catalog;
mod connection;
mod control;
mod exchange;
mod fill;
mod metrics;
mod node;
mod origin;
mod reader;
mod record;
mod reply;
mod request;
mod rules;
mod server;
mod socket;
mod stored;
mod upload;
mod warm;

use std::io;
use std::path::PathBuf;

pub use catalog::Selection;
pub use control::purge;
pub use server::{Config, Server};
pub use warm::{Wanted, Warmed, target_of, warm};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cache(#[from] coppice_cache::Error),
    /// It does not quote the URL, which may hold a password.
    #[error("the URL {0}")]
    Url(&'static str),
    #[error("cannot load the system's root certificates: {0}")]
    Certificates(io::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("{}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("{} holds no edge cache", .0.display())]
    NoCache(PathBuf),
    #[error("{} was written by a release with another format", .0.display())]
    OtherFormat(PathBuf),
    #[error("the running edge did not finish the purge: {0}")]
    Purge(String),
}
