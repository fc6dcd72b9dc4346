//! Why a command failed, and the next step to take.

use std::io::{self, Write};
use std::process::ExitCode;

use coppice_repo::{Error as RepoError, RemoteError};

use crate::output::{ERROR, HINT};

pub type Result<T = (), E = CliError> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum CliError {
    Failed {
        message: String,
        hint: Option<String>,
    },
    /// The output has said what is wrong.
    AlreadyShown,
    /// Whoever reads the output has seen enough, as `head` does.
    OutputClosed,
}

impl CliError {
    pub fn new(message: impl ToString) -> Self {
        Self::Failed { message: message.to_string(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        match self {
            Self::Failed { message, .. } => Self::Failed { message, hint: Some(hint.into()) },
            other => other,
        }
    }

    pub fn report(self) -> ExitCode {
        if let Self::Failed { message, hint } = &self {
            let hint = hint.as_ref().map(|hint| format!("{HINT}Hint:{HINT:#} {hint}\n")).unwrap_or_default();
            // There is nowhere left to report a failure to write this.
            let _ = write!(anstream::stderr(), "{ERROR}Error:{ERROR:#} {message}\n{hint}");
        }
        if matches!(self, Self::OutputClosed) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe { Self::OutputClosed } else { Self::new(error) }
    }
}

impl From<coppice_table::Error> for CliError {
    fn from(error: coppice_table::Error) -> Self {
        RepoError::from(error).into()
    }
}

impl From<coppice_sql::Error> for CliError {
    fn from(error: coppice_sql::Error) -> Self {
        let hint = match error.code() {
            1046 => {
                Some("Change to a repository's folder, make one with `coppice init`, or start with `USE database;`.")
            }
            1146 => Some("`coppice ls` lists the tables."),
            _ => None,
        };
        Self::Failed { message: error.to_string(), hint: hint.map(str::to_owned) }
    }
}

impl From<RepoError> for CliError {
    fn from(error: RepoError) -> Self {
        Self::Failed { hint: next_step(&error), message: error.to_string() }
    }
}

fn next_step(error: &RepoError) -> Option<String> {
    use coppice_store::Error::{Damaged, MissingChunk, NewerFormat, Unavailable};
    Some(match error {
        RepoError::Table(coppice_table::Error::Store(Damaged { .. } | MissingChunk { .. })) => {
            "`coppice fsck` lists all the damage. Restore the file from a copy.".to_owned()
        }
        RepoError::Table(coppice_table::Error::Store(NewerFormat { .. })) | RepoError::Remote(RemoteError::Store(NewerFormat { .. })) => "Use a newer release of Coppice.".to_owned(),
        RepoError::NoRepository(_) => "Make one with `coppice init`, or change to a repository's folder.".to_owned(),
        RepoError::UnknownTable(_) => "`coppice ls` lists the tables.".to_owned(),
        RepoError::UnknownBranch(name) => format!("Make it with `coppice branch {name}`; `coppice branch` lists the branches."),
        RepoError::UnknownTag(_) => "`coppice tag` lists the tags.".to_owned(),
        RepoError::UnknownRevision(_) | RepoError::NoSuchAncestor(_) => {
            "`coppice branch`, `coppice tag` and `coppice log` list the revisions.".to_owned()
        }
        RepoError::AmbiguousRevision(_) => "Give more of the hash.".to_owned(),
        RepoError::InvalidName(_) => r"A name has no spaces, `..` or any of ~^:?*[\, and does not start with `-` or `.`.".to_owned(),
        RepoError::BranchExists(name) => format!("Switch to it with `coppice checkout {name}`, or choose another name."),
        RepoError::TagExists(name) => format!("Delete it first with `coppice tag -d {name}`."),
        RepoError::BranchCheckedOut(_) => "Check out another branch first.".to_owned(),
        RepoError::BranchNotMerged(name) => format!("Merge it first, or discard its work with `coppice branch -D {name}`."),
        RepoError::BranchProtected(_) => "Work on another branch (`coppice checkout -b NAME`) and merge that.".to_owned(),
        RepoError::NothingToCommit => "Stage changes with `coppice add TABLE`, or commit them all with `-A`.".to_owned(),
        RepoError::EmptyMessage => "Give one with `-m`.".to_owned(),
        RepoError::UncommittedChanges(_) => "Commit them, or set them aside with `coppice stash`.".to_owned(),
        RepoError::Unresolved(_) => {
            "`coppice conflicts cat .` shows them and `coppice conflicts resolve` settles them; `coppice status` tells how to abort.".to_owned()
        }
        RepoError::SchemaConflict(_) => "Run `coppice merge --abort`, make the schemas agree, and merge again.".to_owned(),
        RepoError::InProgress(kind) => format!("Finish it with `coppice {kind} --continue`, or undo it with `coppice {kind} --abort`."),
        RepoError::NotFastForward => "Merge without `--ff-only`, or rebase the other branch first.".to_owned(),
        RepoError::UnknownStash(_) => "`coppice stash list` lists the entries.".to_owned(),
        RepoError::Table(coppice_table::Error::Store(Unavailable { .. })) => {
            "While the remote can be read, `coppice prefetch` makes data available offline.".to_owned()
        }
        RepoError::Remote(RemoteError::Store(Damaged { .. }) | RemoteError::Missing(_)) => {
            "Restore the remote's file from a copy, or push a full clone to a new remote.".to_owned()
        }
        RepoError::Remote(RemoteError::NoRemote(_)) => "Check the URL. A remote comes to be with the first push to it.".to_owned(),
        RepoError::Remote(RemoteError::Unreachable { .. }) => "Try again. What has arrived does not travel twice.".to_owned(),
        RepoError::UnknownRemote(_) | RepoError::InvalidRemoteName => {
            "Add one with `coppice remote add NAME URL`; `coppice remote -v` lists them.".to_owned()
        }
        RepoError::RemoteExists(name) => format!("Change its URL with `coppice remote set-url {name} URL`."),
        RepoError::RepositoryIsNoRemote(_) => {
            "In it, run `coppice remote add origin FOLDER` and `coppice push --all`; then clone FOLDER.".to_owned()
        }
        RepoError::UnknownRemoteBranch(_) => "After `coppice fetch`, `coppice branch -r` lists the remotes' branches.".to_owned(),
        RepoError::RemoteIsAhead(_) => "Run `coppice pull`, then push again. `--force` would drop the remote's commits.".to_owned(),
        RepoError::RemoteTagExists(_) => "Choose another name, or move the remote's tag with `--force`.".to_owned(),
        RepoError::RemoteNeeded(_) => "Run `coppice prefetch --all` first, or change its URL with `coppice remote set-url`.".to_owned(),
        _ => return None,
    })
}
