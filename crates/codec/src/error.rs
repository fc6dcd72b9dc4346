//! What can go wrong while decoding.

use std::error::Error;
use std::sync::Arc;

use arrow_schema::DataType;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CodecError {
    #[error("a page does not match its checksum")]
    Checksum,
    #[error("damaged data: {0}")]
    Damaged(&'static str),
    #[error("unknown {what} {code}: the data is damaged, or was written by a newer release")]
    UnknownCode { what: &'static str, code: u8 },
    #[error("unknown compression `{0}`; choose lz4, zstd or none")]
    UnknownCompression(String),
    #[error("a column of {stored} cannot be read as {wanted}")]
    WrongType { stored: &'static str, wanted: DataType },
    #[error("the stored value {value} does not fit {wanted}")]
    DoesNotFit { value: i128, wanted: DataType },
    #[error("row {row} is outside a column of {row_count} rows")]
    RowOutOfRange { row: usize, row_count: usize },
    /// An error of a [`PageSource`](crate::PageSource) or of a filter's test.
    #[error(transparent)]
    Source(Arc<dyn Error + Send + Sync>),
}

impl CodecError {
    /// Wraps the error of a page source or a filter's test.
    pub fn from_source(error: impl Error + Send + Sync + 'static) -> Self {
        Self::Source(Arc::new(error))
    }
}

pub(crate) type Result<T> = std::result::Result<T, CodecError>;

/// Checks a fact about bytes that came from outside.
#[inline]
pub(crate) fn ensure(holds: bool, otherwise: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(CodecError::Damaged(otherwise)) }
}
