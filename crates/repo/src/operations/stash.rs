//! Setting uncommitted changes aside, and bringing them back on any branch.

use coppice_store::Node;

use crate::commit::NewCommit;
use crate::format::{kind, refs};
use crate::{Commit, Draft, Error, Identity, MergeOutcome, Operation, OperationKind, Result, Snapshot, Staging};

/// Entries with one name make a stack.
#[derive(Clone)]
pub struct Stash {
    pub name: String,
    pub branch: String,
    /// The changes, as a commit on top of the head that they were made on.
    pub commit: Commit,
}

impl Stash {
    pub const DEFAULT_NAME: &str = "stash";
}

impl Snapshot {
    /// Newest first.
    pub fn stashes(&self) -> Result<Vec<Stash>> {
        let Some(chunk) = self.state.chunk(refs::STASHES, "") else { return Ok(Vec::new()) };
        let entries = chunk.decode(kind::STASHES, |input, children| {
            input.list(|input| Ok((input.text()?, input.text()?, children.one()?)))
        })?;
        entries
            .into_iter()
            .map(|(name, branch, commit)| Ok(Stash { name, branch, commit: Commit::load(&commit)? }))
            .collect()
    }
}

impl Draft {
    /// Stashes what `staging` would stage, with what is staged already.
    pub fn stash(&mut self, name: &str, staging: Staging, author: &Identity) -> Result<Stash> {
        self.working_set()?.check_idle()?;
        self.stage_all(staging)?;
        let (head, mut set) = (self.head()?, self.working_set()?.clone());
        let (head_root, mut changed) = (head.root()?, set.index.staged.clone());
        if crate::delta::changed_names(&head_root, &changed)?.is_empty() {
            return Err(Error::NothingToCommit);
        }
        let new = NewCommit {
            parents: vec![head.clone()],
            author: author.now(),
            committer: author.now(),
            message: head.message(),
        };
        let commit = Commit::write(new, &changed.save(&self.writer)?, None, &self.writer)?;
        changed.names_stored_apart(&head_root).iter().for_each(|name| set.root.copy_from(&head_root, name));
        set.change_index().staged = head_root;
        self.set_working_set(set);
        let stash = Stash { name: name.to_owned(), branch: self.branch.clone(), commit };
        self.set_stashes(&[vec![stash.clone()], self.stashes()?].concat())?;
        Ok(stash)
    }

    /// Merges an entry into the working tables. With `drops`, it is removed unless there are conflicts.
    pub fn apply_stash(&mut self, name: &str, depth: usize, drops: bool) -> Result<MergeOutcome> {
        self.working_set()?.check_idle()?;
        self.check_unprotected(&self.branch)?;
        let commit = self.stashes()?.remove(self.stash_position(name, depth)?).commit;
        let (base, staged) = (self.commit_at(&format!("{}~", commit.id()))?.root()?, self.staged_root()?.clone());
        let operation = Operation::new(OperationKind::Stash, &commit, &format!("{name}@{{{depth}}}"), String::new());
        let outcome = self.apply(&base, &commit.root()?, operation, None)?;
        let mut set = self.working_set()?.clone();
        set.change_index().staged = staged;
        self.set_working_set(set);
        if drops && !matches!(outcome, MergeOutcome::Stopped(_)) {
            self.drop_stash(name, depth)?;
        }
        Ok(outcome)
    }

    pub fn drop_stash(&mut self, name: &str, depth: usize) -> Result<()> {
        let mut stashes = self.stashes()?;
        stashes.remove(self.stash_position(name, depth)?);
        self.set_stashes(&stashes)
    }

    pub fn clear_stashes(&mut self, name: &str) -> Result<()> {
        self.set_stashes(&self.stashes()?.into_iter().filter(|stash| stash.name != name).collect::<Vec<_>>())
    }

    fn stash_position(&self, name: &str, depth: usize) -> Result<usize> {
        let mut positions = self.stashes()?.into_iter().enumerate().filter(|(_, stash)| stash.name == name);
        positions
            .nth(depth)
            .map(|(position, _)| position)
            .ok_or_else(|| Error::UnknownStash(format!("{name}@{{{depth}}}")))
    }

    fn set_stashes(&mut self, stashes: &[Stash]) -> Result<()> {
        let mut node = Node::new(kind::STASHES);
        node.head.size(stashes.len());
        stashes.iter().for_each(|stash| _ = node.child(stash.commit.chunk()).text(&stash.name).text(&stash.branch));
        self.set_ref(refs::STASHES, "", Some(&node.put(&self.writer)?));
        Ok(())
    }
}
