//! Making a commit of the staged root.

use crate::commit::NewCommit;
use crate::constraints::Audit;
use crate::delta::changed_names;
use crate::root::Slot;
use crate::working_set::WorkingSet;
use crate::{Commit, Draft, Error, Identity, OperationKind, Result, Root, Signature};

/// A commit may rewrite this many rows in compaction for each that it writes, now or later.
const BUDGET_PER_ROW: u64 = 8;
const BUDGET_PER_COMMIT_ROWS: u64 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Staging {
    #[default]
    Nothing,
    /// Changes to tables that have been added before.
    Tracked,
    All,
}

#[derive(Clone, Default)]
pub struct CommitOptions {
    /// May be left out when amending or finishing a merge.
    pub message: Option<String>,
    /// What to stage first.
    pub staging: Staging,
    pub amends: bool,
    pub allows_empty: bool,
    /// As in Dolt, this and the time stand for the committer's too.
    pub author: Option<Identity>,
    pub author_micros: Option<i64>,
}

impl Draft {
    pub(crate) fn make_first_commit(&mut self, author: &Identity) -> Result<()> {
        let new = NewCommit {
            parents: Vec::new(),
            author: author.now(),
            committer: author.now(),
            message: "Initialize data repository",
        };
        self.set_head(&Commit::write(new, &Root::default().save(&self.writer)?, None, &self.writer)?);
        self.set_working_set(WorkingSet::clean(Root::default()));
        self.set_checkout(&self.branch.clone())
    }

    /// Also finishes a merge in progress, whose tables are all committed whether staged or not.
    pub fn commit(&mut self, committer: &Identity, options: &CommitOptions) -> Result<Commit> {
        if self.operation()?.is_some_and(|operation| operation.kind == OperationKind::Rebase) {
            return Err(Error::InProgress(OperationKind::Rebase));
        }
        self.commit_staged(committer, options)
    }

    pub(super) fn commit_staged(&mut self, committer: &Identity, options: &CommitOptions) -> Result<Commit> {
        self.check_unprotected(&self.branch)?;
        let (head, operation) = (self.head()?, self.operation()?.cloned());
        let mut parents = if options.amends { head.parents()? } else { vec![head.clone()] };
        let mut inherited = options.amends.then(|| (Some(head.author().clone()), head.message()));
        let unresolved = self.unresolved()?;
        if let Some(operation) = operation.as_ref().filter(|_| options.amends) {
            return Err(Error::InProgress(operation.kind));
        } else if !unresolved.is_empty() {
            return Err(Error::Unresolved(unresolved.table_names()));
        }
        if let Some(operation) = &operation {
            self.stage_names(&operation.touched)?;
            self.audit_staged(&head.root()?, &operation.touched)?;
            parents.extend((operation.kind == OperationKind::Merge).then(|| operation.source.clone()));
            let keeps_author = matches!(operation.kind, OperationKind::CherryPick | OperationKind::Rebase);
            inherited = Some((keeps_author.then(|| operation.source.author().clone()), &operation.message));
        }
        self.stage_all(options.staging)?;
        let root = self.staged_root()?.clone();
        if !(options.allows_empty || options.amends || parents.len() > 1)
            && changed_names(&head.root()?, &root)?.is_empty()
        {
            return Err(Error::NothingToCommit);
        }
        let (inherited_author, inherited_message) = inherited.unzip();
        let message = options.message.as_deref().or(inherited_message).filter(|message| !message.trim().is_empty());
        let author = options
            .author
            .as_ref()
            .map(Identity::now)
            .or(inherited_author.flatten())
            .unwrap_or_else(|| committer.now());
        let author = Signature { micros: options.author_micros.unwrap_or(author.micros), ..author };
        let signed = options.author.as_ref().unwrap_or(committer).now();
        let committer = Signature { micros: options.author_micros.unwrap_or(signed.micros), ..signed };
        self.commit_root(root, NewCommit { parents, author, committer, message: message.ok_or(Error::EmptyMessage)? })
    }

    /// Deleting the record of a violation does not mend the rows, and resolving a conflict can break a rule anew.
    fn audit_staged(&self, head: &Root, touched: &[String]) -> Result<()> {
        let after = self.staged_root()?;
        let audit = Audit { before: head, after, host: &*self.host, limit: 1, checks_foreign_keys: true };
        let concerns = |(name, slot): &(&String, &Slot)| {
            std::iter::once(*name).chain(slot.parents()).any(|name| touched.contains(name))
        };
        for (name, _) in after.tables.iter().filter(concerns) {
            audit.table(name)?.pop().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Compacts `root`, commits it, and moves the branch there. Ends any operation in progress.
    pub(super) fn commit_root(&mut self, mut root: Root, new: NewCommit) -> Result<Commit> {
        let (head, mut set) = (self.head()?.root()?, self.working_set()?.clone());
        let uncompacted = root.save(&self.writer)?;
        let (mut budget_rows, mut has_compacted) = (set.index.compaction_budget_rows + BUDGET_PER_COMMIT_ROWS, false);
        let mut staged = set.index.staged.clone();
        for name in root.names_stored_apart(&head) {
            let Some(slot) = root.tables.get(&name).cloned() else { continue };
            let mut table = slot.table()?.clone();
            budget_rows = budget_rows.saturating_add(BUDGET_PER_ROW * table.unsettled_rows());
            has_compacted |= table.settle(&mut budget_rows, &self.writer)?;
            table.save(&self.writer)?;
            for holder in [&mut root, &mut staged, &mut set.root] {
                holder
                    .tables
                    .get_mut(&name)
                    .filter(|held| held.is_stored_as(&slot))
                    .into_iter()
                    .for_each(|held| *held = held.rearranged(table.clone()));
            }
        }
        let commit =
            Commit::write(new, &root.save(&self.writer)?, has_compacted.then_some(&uncompacted), &self.writer)?;
        let index = set.change_index();
        (index.staged, index.operation, index.compaction_budget_rows) = (staged, None, budget_rows);
        self.set_head(&commit);
        self.set_working_set(set);
        Ok(commit)
    }
}
