//! What a repository refuses, as facts. Front ends add the next step to take.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{OperationKind, Upstream, Violation};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Table(#[from] coppice_table::Error),
    #[error("{} is not a Coppice repository", .0.display())]
    NoRepository(PathBuf),
    #[error("{} is already a Coppice repository", .0.display())]
    RepositoryExists(PathBuf),
    #[error("the database has been dropped")]
    Closed,

    #[error("table '{0}' doesn't exist")]
    UnknownTable(String),
    #[error("table '{0}' already exists")]
    TableExists(String),
    /// `index` is `PRIMARY` for the primary key. `holder` is the key of the row that has these values.
    #[error("duplicate entry '{}' for key '{table}.{index}'", values.join("-"))]
    DuplicateKey { table: String, index: String, values: Vec<String>, holder: Vec<u8> },
    #[error("{0}")]
    Violation(Box<Violation>),
    #[error(
        "cannot delete or update a parent row: foreign key constraint '{constraint}' of table '{child}' refers to it"
    )]
    RowIsReferenced { child: String, constraint: String },
    #[error("table '{table}' is referenced by foreign key constraint '{constraint}' of table '{child}'")]
    TableIsReferenced { table: String, child: String, constraint: String },
    #[error("foreign key cascades go deeper than {0} levels")]
    CascadeTooDeep(usize),
    /// The host could not evaluate a CHECK or a generated column.
    #[error(transparent)]
    Check(Arc<dyn std::error::Error + Send + Sync>),

    #[error("deadlock found when trying to get lock; try restarting transaction")]
    Deadlock,
    #[error("lock wait timeout exceeded; try restarting transaction")]
    LockTimeout,
    #[error("{0} was changed by a version control operation or another process; try restarting transaction")]
    WriteConflict(String),

    #[error("no branch named '{0}'")]
    UnknownBranch(String),
    #[error("no tag named '{0}'")]
    UnknownTag(String),
    #[error("unknown revision '{0}': no branch, tag or commit has that name")]
    UnknownRevision(String),
    #[error("more than one commit starts with '{0}'")]
    AmbiguousRevision(String),
    #[error("revision '{0}' names a parent that the commit does not have")]
    NoSuchAncestor(String),
    #[error("'{0}' is not a valid name for a branch or tag")]
    InvalidName(String),
    #[error("a branch named '{0}' already exists")]
    BranchExists(String),
    #[error("a tag named '{0}' already exists")]
    TagExists(String),
    #[error("branch '{0}' is checked out")]
    BranchCheckedOut(String),
    #[error("branch '{0}' has commits or uncommitted changes that this branch lacks")]
    BranchNotMerged(String),
    #[error("branch '{0}' is protected: it takes only merges, from the users who are granted them")]
    BranchProtected(String),
    #[error("nothing to commit")]
    NothingToCommit,
    #[error("the commit message is empty")]
    EmptyMessage,
    #[error("uncommitted changes would be overwritten in: {}", .0.join(", "))]
    UncommittedChanges(Vec<String>),
    #[error("there are unresolved conflicts or constraint violations in: {}", .0.join(", "))]
    Unresolved(Vec<String>),
    #[error("table '{0}' has a schema conflict, which choosing a side cannot settle")]
    SchemaConflict(String),
    #[error("a {0} is in progress")]
    InProgress(OperationKind),
    #[error("there is no {0} in progress")]
    NotInProgress(OperationKind),
    #[error("`{step}`: {reason}")]
    BadRebaseStep { step: String, reason: &'static str },
    #[error("not possible to fast-forward")]
    NotFastForward,
    #[error("the two revisions have no common ancestor")]
    NoCommonAncestor,
    #[error("commit {0} does not have exactly one parent")]
    NotOneParent(String),
    #[error("table '{0}' has no primary key, so its rows have no identity to follow")]
    Keyless(String),
    #[error("the name or the columns of table '{0}' changed too, so its rows can only be staged or restored together")]
    ColumnsDiffer(String),
    #[error("a change to table '{0}' is staged: unstage it before discarding it")]
    RowIsStaged(String),
    #[error("no stash entry {0}")]
    UnknownStash(String),

    #[error(transparent)]
    Remote(#[from] coppice_remote::Error),
    #[error("no remote named '{0}'")]
    UnknownRemote(String),
    #[error("a remote named '{0}' already exists")]
    RemoteExists(String),
    #[error("a remote's name is a valid name for a branch with no '/' in it")]
    InvalidRemoteName,
    #[error("{0} is a repository, not a remote")]
    RepositoryIsNoRemote(String),
    #[error("remote '{}' has no branch named '{}'", .0.remote, .0.branch)]
    UnknownRemoteBranch(Upstream),
    #[error("the push is rejected as non-fast-forward: '{0}' has commits that this branch lacks")]
    RemoteIsAhead(Upstream),
    #[error("the push is rejected: the remote has another tag named '{0}'")]
    RemoteTagExists(String),
    #[error("name the branches or tags to delete")]
    NothingToDelete,
    #[error("this clone has left data at remote '{0}', and has no other that holds it")]
    RemoteNeeded(String),
    #[error("this repository is neither a shallow nor a lazy clone")]
    NotPartial,
    #[error("a cache needs at least 1 MiB")]
    CacheTooSmall,
}

impl Error {
    pub(crate) fn unknown_remote(name: &str) -> Self {
        // A URL given in a name's place may hold a password.
        if name.contains('/') { Self::InvalidRemoteName } else { Self::UnknownRemote(name.to_owned()) }
    }
}

impl From<coppice_store::Error> for Error {
    fn from(error: coppice_store::Error) -> Self {
        Self::Table(error.into())
    }
}
