//! What can go wrong with a remote. Errors name the file's URL, which never holds a credential.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A file, here or at the remote, is damaged, of a newer format, or cannot be read or written.
    #[error(transparent)]
    Store(#[from] coppice_store::Error),
    /// It does not repeat the address, which may hold a password.
    #[error("that is not the address of a remote: {0}")]
    BadAddress(String),
    #[error("there is no Coppice remote at {0}")]
    NoRemote(String),
    #[error("{0} is missing")]
    Missing(String),
    /// Another try may succeed.
    #[error("{url} cannot be reached: {reason}")]
    Unreachable { url: String, reason: String },
    #[error("access to {url} is denied: {reason}")]
    Denied { url: String, reason: String },
    #[error("{url} cannot be used: {reason}")]
    Refused { url: String, reason: String },
    #[error("the transfer was stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn damaged(url: &str, reason: impl ToString) -> Self {
        coppice_store::Error::damaged(url, reason).into()
    }

    pub(crate) fn cut_short(url: &str) -> Self {
        Self::damaged(url, "it is cut short")
    }

    /// With the innermost cause alone, since libraries wrap it in several that say little.
    pub(crate) fn unreachable(url: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unreachable { url: url.to_owned(), reason: cause.to_string() }
    }
}
