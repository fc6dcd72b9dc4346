//! ClickHouse's Native format, to and from Arrow arrays.
//!
//! A file is a series of blocks, plain or inside compressed frames. A block has its counts of columns and rows, and then
//! each column's name, type and values. Nothing records a column's size, so a file can only be read from its start.
//!
//! Invariant: nothing here knows SQL. Damaged bytes give an error, never a panic, a huge allocation or an invalid array.

mod frames;
mod input;
mod read;
mod strings;
mod types;
mod write;

use std::io;

pub use frames::write_frames;
pub use read::{Block, Column, Reader};
pub use types::Type;
pub use write::{Heading, write_block};

/// What one block may take in memory. ClickHouse's own have about 65,000 rows.
const BLOCK_BYTES_MAX: usize = 2 << 30;

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(&'static str),
    #[error("a block takes more than {} GiB", BLOCK_BYTES_MAX >> 30)]
    BlockTooLarge,
    /// `row` counts from 0 in its block.
    #[error("a string in column '{column}' is too long")]
    StringTooLong { column: String, row: usize },
    /// Not even the end of its values can be found.
    #[error("column '{column}' has the unknown type {found}")]
    UnknownType { column: String, found: String },
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(_: arrow_schema::ArrowError) -> Self {
        Self::Damaged("a column's values do not fit its type")
    }
}

fn ensure(holds: bool, problem: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(problem)) }
}
