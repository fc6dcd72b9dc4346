//! Merging a revision into the branch, and the steps that cherry-pick, revert, rebase and stash share with it.

use coppice_store::ChunkWriter;

use crate::commit::NewCommit;
use crate::delta::changed_names;
use crate::merge_roots::{common_root, merge_roots};
use crate::{
    Commit, Draft, Error, Host, Identity, MergedRoot, Operation, OperationKind, Result, Root, Snapshot, Unresolved,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FastForward {
    #[default]
    IfPossible,
    Never,
    Only,
}

#[derive(Clone, Default)]
pub struct MergeOptions {
    pub fast_forward: FastForward,
    /// Takes the changes but not the history.
    pub squashes: bool,
    pub stops_before_commit: bool,
    pub message: Option<String>,
    /// If not the committer.
    pub author: Option<Identity>,
}

pub enum MergeOutcome {
    UpToDate,
    FastForward(Commit),
    Committed(Commit),
    /// Merged without a conflict, and not committed.
    Staged,
    /// The operation stays in progress.
    Stopped(Unresolved),
}

impl Snapshot {
    /// What merging `theirs` into `ours` would give. Writes nothing.
    pub fn preview_merge(&self, ours: &str, theirs: &str, host: &dyn Host) -> Result<MergedRoot> {
        let (ours, theirs, writer) = (self.commit_at(ours)?, self.commit_at(theirs)?, ChunkWriter::in_memory());
        merge_roots(
            &common_root(std::slice::from_ref(&ours), &theirs, host, &writer)?,
            &ours.root()?,
            &theirs.root()?,
            host,
            &writer,
        )
    }
}

impl Operation {
    pub(super) fn new(kind: OperationKind, source: &Commit, source_name: &str, message: String) -> Self {
        let (source, source_name) = (source.clone(), source_name.to_owned());
        Self {
            kind,
            source,
            source_name,
            message,
            touched: Vec::new(),
            unresolved: Unresolved::default(),
            rebase: None,
        }
    }
}

impl Draft {
    pub fn merge(&mut self, revision: &str, committer: &Identity, options: &MergeOptions) -> Result<MergeOutcome> {
        self.check_may_merge(&self.branch)?;
        self.working_set()?.check_idle()?;
        let (head, theirs) = (self.head()?, self.commit_at(revision)?);
        if head.has_ancestor(&theirs)? {
            return Ok(MergeOutcome::UpToDate);
        }
        let can_fast_forward = theirs.has_ancestor(&head)?;
        if options.fast_forward == FastForward::Only && !can_fast_forward {
            return Err(Error::NotFastForward);
        }
        let fast_forwards = can_fast_forward && options.fast_forward != FastForward::Never;
        if fast_forwards && !options.squashes {
            self.take_tables(&theirs.root()?, &[], true)?;
            self.set_head(&theirs);
            return Ok(MergeOutcome::FastForward(theirs));
        }
        let kind = if options.squashes { OperationKind::Squash } else { OperationKind::Merge };
        let message =
            options.message.clone().unwrap_or_else(|| format!("Merge branch '{revision}' into {}", self.branch));
        let base = common_root(&[head], &theirs, &*self.host, &self.writer)?;
        let author = options.author.as_ref().unwrap_or(committer).now();
        let committer = (!options.stops_before_commit && !fast_forwards).then_some(committer);
        self.apply(
            &base,
            &theirs.root()?,
            Operation::new(kind, &theirs, revision, message),
            committer.map(|committer| (committer, author)),
        )
    }

    /// Undoes a merge, cherry-pick, revert or rebase in progress. Edits to tables that it did not touch stay.
    pub fn abort(&mut self, kind: OperationKind) -> Result<()> {
        let operation = self.operation_of(kind)?;
        self.check_may_merge(&self.branch)?;
        let (head, mut set) = (self.head()?.root()?, self.working_set()?.clone());
        for name in &operation.touched {
            set.root.copy_from(&head, name);
            set.change_index().staged.copy_from(&head, name);
        }
        set.change_index().operation = None;
        set.change_index().findings.retain(|name, _| !operation.touched.contains(name));
        self.set_working_set(set);
        if let Some(original) = operation.rebase.as_ref().map(|rebase| &rebase.original_head) {
            self.take_tables(&original.root()?, &[], true)?;
            self.set_head(original);
        }
        Ok(())
    }

    /// Users know a squash and a stash's conflicts as a merge.
    pub(super) fn operation_of(&self, kind: OperationKind) -> Result<Operation> {
        match self.operation()? {
            Some(operation) if operation.kind.to_string() == kind.to_string() => Ok(operation.clone()),
            Some(other) => Err(Error::InProgress(other.kind)),
            None => Err(Error::NotInProgress(kind)),
        }
    }

    /// Applies the change from `base` to `theirs` to the branch. If it is clean and there is a committer and an
    /// author, commits it; otherwise `operation` stays in progress.
    pub(super) fn apply(
        &mut self,
        base: &Root,
        theirs: &Root,
        mut operation: Operation,
        commit_as: Option<(&Identity, crate::Signature)>,
    ) -> Result<MergeOutcome> {
        let head = self.head()?;
        let MergedRoot { mut root, unresolved } = merge_roots(base, &head.root()?, theirs, &*self.host, &self.writer)?;
        root.save(&self.writer)?;
        let is_clean = unresolved.is_empty();
        if is_clean && operation.kind != OperationKind::Merge && changed_names(&head.root()?, &root)?.is_empty() {
            return Ok(MergeOutcome::UpToDate);
        }
        operation.touched = self.take_tables(&root, &unresolved.table_names(), is_clean)?;
        if let Some((committer, author)) = commit_as.filter(|_| is_clean) {
            let parents = [head]
                .into_iter()
                .chain((operation.kind == OperationKind::Merge).then_some(operation.source))
                .collect();
            let new = NewCommit { parents, author, committer: committer.now(), message: &operation.message };
            return self.commit_root(root, new).map(MergeOutcome::Committed);
        }
        operation.unresolved = unresolved.clone();
        // A clean squash or stash is just staged changes, unless only an operation may change this branch.
        if !is_clean || operation.kind == OperationKind::Merge || self.protection(&self.branch)?.is_some() {
            let mut set = self.working_set()?.clone();
            set.change_index().operation = Some(operation);
            self.set_working_set(set);
        }
        Ok(if is_clean { MergeOutcome::Staged } else { MergeOutcome::Stopped(unresolved) })
    }

    /// Brings into the working root the tables in which `root` differs from HEAD, and returns their names with
    /// `also`. None of them may have uncommitted changes.
    pub(super) fn take_tables(&mut self, root: &Root, also: &[String], stages: bool) -> Result<Vec<String>> {
        let head = self.head()?.root()?;
        let mut touched = root.names_stored_apart(&head);
        let mut blocked = self.uncommitted_names()?;
        if blocked.iter().any(|name| touched.contains(name)) {
            // A table that was only compacted is no reason to refuse, and can stay as it is.
            let changed = changed_names(&head, root)?;
            touched.retain(|name| changed.contains(name) || !blocked.contains(name));
        }
        touched.extend(also.iter().filter(|name| !touched.contains(name)).cloned().collect::<Vec<_>>());
        blocked.retain(|name| touched.contains(name));
        if !blocked.is_empty() {
            return Err(Error::UncommittedChanges(blocked));
        }
        let mut set = self.working_set()?.clone();
        for name in &touched {
            set.root.copy_from(root, name);
            if stages {
                set.change_index().staged.copy_from(root, name);
            }
        }
        self.set_working_set(set);
        Ok(touched)
    }
}
