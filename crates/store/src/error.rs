//! What can go wrong with stored data. Every error names its file.

use std::io;
use std::sync::Arc;

use crate::{ChunkId, FORMAT_VERSION};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {cause}")]
    Io { file: String, cause: Arc<io::Error> },
    #[error("{file} is damaged: {reason}")]
    Damaged { file: String, reason: String },
    #[error("{file} has format version {version}, and this release of Coppice reads up to version {FORMAT_VERSION}")]
    NewerFormat { file: String, version: u32 },
    #[error("{folder} is damaged: no pack holds chunk {id}")]
    MissingChunk { folder: String, id: ChunkId },
    /// The lender could not supply a chunk.
    #[error("this needs data that the clone has left at its remote: {cause}")]
    Unavailable { cause: String },
    /// After a failed sync nobody can say what is on the disk.
    #[error("an earlier use of {file} failed, so the repository must be opened again")]
    EarlierFailure { file: String },
}

impl Error {
    pub fn io(file: &str, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::damaged(file, "it is cut short"),
            _ => Self::Io { file: file.to_owned(), cause: Arc::new(cause) },
        }
    }

    pub fn damaged(file: &str, reason: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), reason: reason.to_string() }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}
