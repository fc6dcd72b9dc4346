//! Errors of the layers below as SQL errors, with the next step to take.

use std::fmt::Display;

use coppice_repo::{Error as Refusal, OperationKind};
use coppice_rows::sql_error;

use crate::Error;

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

/// A SQL error that `?` can make of a repository's or a table's.
pub(crate) struct Fault(Error);

pub(super) fn refuse<T>(message: impl Display) -> Result<T> {
    Err(Fault(Error::other(message)))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<coppice_table::Error> for Fault {
    fn from(error: coppice_table::Error) -> Self {
        Refusal::from(error).into()
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self(match next_step(&refusal) {
            Some(step) => Error::other(format_args!("{refusal}. {step}")),
            None => sql_error(refusal),
        })
    }
}

fn next_step(refusal: &Refusal) -> Option<&'static str> {
    Some(match refusal {
        Refusal::UnknownRevision(_) | Refusal::UnknownBranch(_) => {
            "See coppice_branches, coppice_tags and coppice_log for the names there are"
        }
        Refusal::AmbiguousRevision(_) => "Give more digits of the hash",
        Refusal::BranchNotMerged(_) => "Merge it first, or delete it anyway with '-D'",
        Refusal::NothingToCommit => "See coppice_status for what is changed and what is staged",
        Refusal::EmptyMessage => "Give one with '-m'",
        Refusal::UncommittedChanges(_) => "Commit them, or set them aside with coppice_stash('push')",
        Refusal::Unresolved(_) => {
            "Resolve them inside a transaction, where coppice_conflicts, coppice_schema_conflicts and \
             coppice_constraint_violations list them, or SET coppice_allow_commit_conflicts = 1 to save them"
        }
        Refusal::SchemaConflict(_) => "Abort, make the two schemas agree, and merge again",
        Refusal::InProgress(OperationKind::CherryPick) => "Call coppice_cherry_pick with '--continue' or '--abort'",
        Refusal::InProgress(OperationKind::Revert) => "Call coppice_revert with '--continue' or '--abort'",
        Refusal::InProgress(OperationKind::Rebase) => "Call coppice_rebase with '--continue' or '--abort'",
        Refusal::InProgress(_) => "Finish it with coppice_commit, or call coppice_merge('--abort')",
        Refusal::NotFastForward => "Merge without '--ff-only', or rebase the other branch first",
        Refusal::UnknownRemote(_) => "See coppice_remotes, or add one with coppice_remote('add', name, url)",
        Refusal::RemoteIsAhead(_) => "Call coppice_pull, then push again",
        Refusal::RemoteNeeded(_) => "Call coppice_prefetch('--all') first",
        _ => return None,
    })
}
