//! What can go wrong with a table.

use std::sync::Arc;

use coppice_types::ConvertError;

use crate::SchemaError;

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An `origin` is the number that came with a loaded row, such as its line in a file.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] coppice_store::Error),
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("duplicate entry '{}' for primary key ({})", values.join("-"), columns.join(", "))]
    DuplicateKey { columns: Vec<String>, values: Vec<String>, origin: Option<u64> },
    #[error("column '{column}' cannot be null")]
    Null { column: String, origin: Option<u64> },
    #[error("column '{column}': {cause}")]
    Misfit { column: String, cause: ConvertError },
    #[error("the rows must include key column '{0}'")]
    MissingKeyColumn(String),
    #[error("too much data for one batch: {0}")]
    BatchTooLarge(String),
    /// A `ScanFilter` failed.
    #[error(transparent)]
    Filter(Arc<dyn std::error::Error + Send + Sync>),
}

/// We hand Arrow's kernels only matching types and lengths, which leaves overflow as their one way to fail.
impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::BatchTooLarge(error.to_string())
    }
}
