//! Why an import is refused.

use coppice_formats::{Place, ReadError, RowFault};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Repository(#[from] coppice_repo::Error),
    /// A default, generated column or CHECK could not be computed.
    #[error(transparent)]
    Expression(#[from] coppice_expr::Error),
    #[error("{place}: {cause}")]
    Row { place: Place, cause: Box<Error> },
    #[error("check constraint '{0}' is violated")]
    Check(String),
    #[error("the file has no column '{name}', which is part of the primary key; it has: {}", found.join(", "))]
    MissingKeyColumn { name: String, found: Vec<String> },
    #[error("none of the file's columns is in the table; it has: {}", .0.join(", "))]
    NoColumnMatches(Vec<String>),
    #[error("AUTO_INCREMENT column '{0}' is used up")]
    IdsUsedUp(String),
    #[error("the import was interrupted")]
    Interrupted,
}

impl Error {
    /// Where the fault is, if it spoils one row alone.
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Row { place, .. } | Self::Read(ReadError::Row(RowFault { place, .. })) => Some(place),
            _ => None,
        }
    }

    /// The next step, in terms of the flags of `ReadOptions`.
    pub fn hint(&self) -> Option<&'static str> {
        match self {
            Self::Read(error) => error.hint(),
            Self::Row { .. } => Some("`--continue` skips such rows."),
            Self::MissingKeyColumn { .. } | Self::NoColumnMatches(_) => {
                Some("If that is not the header, `--delim`, `--skip` and `--no-header` set the layout.")
            }
            _ => None,
        }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self::Row { place, cause: Box::new(self) }
    }
}

impl From<coppice_table::Error> for Error {
    fn from(error: coppice_table::Error) -> Self {
        Self::Repository(error.into())
    }
}
