//! Applying single commits' changes: cherry-pick and revert.

use crate::{Commit, CommitOptions, Draft, Error, Identity, MergeOutcome, Operation, OperationKind, Result};

fn only_parent(commit: &Commit) -> Result<Commit> {
    commit
        .parent(0)?
        .filter(|_| commit.parent_ids().len() == 1)
        .ok_or_else(|| Error::NotOneParent(commit.id().to_string()))
}

impl Draft {
    pub fn cherry_pick(&mut self, revision: &str, committer: &Identity) -> Result<MergeOutcome> {
        self.check_clean()?;
        let commit = self.commit_at(revision)?;
        let operation = Operation::new(OperationKind::CherryPick, &commit, revision, commit.message().to_owned());
        refuse_no_change(self.pick(operation, committer)?)
    }

    /// A merge commit is reverted to its first parent.
    pub fn revert(&mut self, revision: &str, committer: &Identity) -> Result<MergeOutcome> {
        self.check_unprotected(&self.branch)?;
        self.working_set()?.check_idle()?;
        let commit = self.commit_at(revision)?;
        let parent = commit.parent(0)?.ok_or_else(|| Error::NotOneParent(commit.id().to_string()))?;
        let operation =
            Operation::new(OperationKind::Revert, &commit, revision, format!("Revert \"{}\"", commit.message()));
        refuse_no_change(self.apply(
            &commit.uncompacted_root()?,
            &parent.root()?,
            operation,
            Some((committer, committer.now())),
        )?)
    }

    /// Commits the operation in progress, whose conflicts are resolved, and goes on if it is a rebase.
    pub fn resume(&mut self, kind: OperationKind, committer: &Identity) -> Result<MergeOutcome> {
        let (operation, before) = (self.operation_of(kind)?, self.head()?);
        let committed = self.commit_staged(committer, &CommitOptions::default());
        if let Err(Error::NothingToCommit) = committed {
            let mut set = self.working_set()?.clone();
            set.change_index().operation = None;
            self.set_working_set(set);
        } else {
            committed?;
        }
        match operation.rebase {
            Some(rebase) => self.resume_rebase(rebase, &before, &operation.source_name, committer),
            None => self.head().map(MergeOutcome::Committed),
        }
    }

    pub(super) fn pick(&mut self, operation: Operation, committer: &Identity) -> Result<MergeOutcome> {
        let commit = operation.source.clone();
        self.apply(
            &only_parent(&commit)?.root()?,
            &commit.uncompacted_root()?,
            operation,
            Some((committer, commit.author().clone())),
        )
    }

    pub(super) fn check_clean(&self) -> Result<()> {
        self.working_set()?.check_idle()?;
        self.check_unprotected(&self.branch)?;
        let names: Vec<_> = self.status()?.into_iter().map(|entry| entry.name).collect();
        if names.is_empty() { Ok(()) } else { Err(Error::UncommittedChanges(names)) }
    }
}

fn refuse_no_change(outcome: MergeOutcome) -> Result<MergeOutcome> {
    if matches!(outcome, MergeOutcome::UpToDate) { Err(Error::NothingToCommit) } else { Ok(outcome) }
}
