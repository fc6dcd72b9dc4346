//! Applying single commits' changes: cherry-pick, revert and rebase.

use crate::{Commit, CommitOptions, Draft, Error, Identity, Log, MergeOutcome, Operation, OperationKind, Result};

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

    /// Applies this branch's own commits again on top of `upstream`. Merge commits, and commits that then change
    /// nothing, are left out.
    pub fn rebase(&mut self, upstream: &str, committer: &Identity) -> Result<MergeOutcome> {
        self.check_clean()?;
        let (head, onto) = (self.head()?, self.commit_at(upstream)?);
        if head.has_ancestor(&onto)? {
            return Ok(MergeOutcome::UpToDate);
        }
        let mut commits = Log::new([head.clone()], [onto.clone()]).collect::<Result<Vec<_>>>()?;
        commits.retain(|commit| commit.parent_ids().len() == 1);
        commits.reverse();
        self.take_tables(&onto.root()?, &[], true)?;
        self.set_head(&onto);
        self.pick_each(&head, &commits, upstream, committer)
    }

    /// Commits the operation in progress, whose conflicts are resolved, and goes on if it is a rebase.
    pub fn resume(&mut self, kind: OperationKind, committer: &Identity) -> Result<MergeOutcome> {
        let operation = self.operation_of(kind)?;
        let committed = self.commit_staged(committer, &CommitOptions::default());
        if let Err(Error::NothingToCommit) = committed {
            let mut set = self.working_set()?.clone();
            set.change_index().operation = None;
            self.set_working_set(set);
        } else {
            committed?;
        }
        match operation.rebase.split_first() {
            Some((original, remaining)) => self.pick_each(original, remaining, &operation.source_name, committer),
            None => self.head().map(MergeOutcome::Committed),
        }
    }

    fn pick_each(
        &mut self,
        original: &Commit,
        commits: &[Commit],
        upstream: &str,
        committer: &Identity,
    ) -> Result<MergeOutcome> {
        for (index, commit) in commits.iter().enumerate() {
            let mut operation = Operation::new(OperationKind::Rebase, commit, upstream, commit.message().to_owned());
            operation.rebase = std::iter::once(original).chain(&commits[index + 1..]).cloned().collect();
            if let stopped @ MergeOutcome::Stopped(_) = self.pick(operation, committer)? {
                return Ok(stopped);
            }
        }
        self.head().map(MergeOutcome::Committed)
    }

    fn pick(&mut self, operation: Operation, committer: &Identity) -> Result<MergeOutcome> {
        let commit = operation.source.clone();
        self.apply(
            &only_parent(&commit)?.root()?,
            &commit.uncompacted_root()?,
            operation,
            Some((committer, commit.author().clone())),
        )
    }

    fn check_clean(&self) -> Result<()> {
        self.working_set()?.check_idle()?;
        self.check_unprotected(&self.branch)?;
        let names: Vec<_> = self.status()?.into_iter().map(|entry| entry.name).collect();
        if names.is_empty() { Ok(()) } else { Err(Error::UncommittedChanges(names)) }
    }
}

fn refuse_no_change(outcome: MergeOutcome) -> Result<MergeOutcome> {
    if matches!(outcome, MergeOutcome::UpToDate) { Err(Error::NothingToCommit) } else { Ok(outcome) }
}
