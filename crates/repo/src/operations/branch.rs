//! Making, moving, deleting, protecting and checking out branches.

use coppice_store::Node;

use crate::delta::changed_names;
use crate::format::{kind, refs};
use crate::revision::check_name;
use crate::working_set::WorkingSet;
use crate::{Draft, Error, Result};

impl Draft {
    /// `replaces` allows the name to be taken, and discards that branch's uncommitted changes.
    pub fn create_branch(&mut self, name: &str, start: &str, replaces: bool) -> Result<()> {
        let commit = self.commit_at(start)?;
        self.claim_branch_name(name, replaces)?;
        self.set_ref(refs::HEADS, name, Some(commit.chunk()));
        self.set_working_set_of(name, Some(WorkingSet::clean(commit.root()?)));
        self.track_namesake(name, start)
    }

    pub fn copy_branch(&mut self, from: &str, to: &str, replaces: bool) -> Result<()> {
        self.create_branch(to, &self.state.head(from).map(|_| format!("{}{from}", refs::HEADS))?, replaces)
    }

    pub fn rename_branch(&mut self, from: &str, to: &str, replaces: bool) -> Result<()> {
        let (head, set) = (self.state.head(from)?, self.state.working_set(from)?.clone());
        let upstream = self.state.chunk(refs::UPSTREAMS, from).cloned();
        if from == to {
            return Ok(());
        }
        self.claim_branch_name(to, replaces)?;
        self.remove_branch(from)?;
        self.set_ref(refs::HEADS, to, Some(head.chunk()));
        self.set_working_set_of(to, Some(set));
        self.move_ref(refs::UPSTREAMS, to, upstream.as_ref());
        if self.branch == from {
            to.clone_into(&mut self.snapshot.branch);
        }
        if self.state.checked_out_branch()? == from { self.set_checkout(to) } else { Ok(()) }
    }

    /// Without `force`, only if this branch has all of its work.
    pub fn delete_branch(&mut self, name: &str, force: bool) -> Result<()> {
        let doomed = self.on_branch(name)?;
        if name == self.branch || name == self.state.checked_out_branch()? {
            return Err(Error::BranchCheckedOut(name.to_owned()));
        } else if !(force || (self.head()?.has_ancestor(&doomed.head()?)? && doomed.uncommitted_names()?.is_empty())) {
            return Err(Error::BranchNotMerged(name.to_owned()));
        }
        self.remove_branch(name)
    }

    /// With `Some`, the branch takes only merges, from those users and the owner of the files.
    pub fn protect_branch(&mut self, name: &str, mergers: Option<&[String]>) -> Result<()> {
        self.state.head(name)?;
        let put = |users: &[String]| {
            let mut node = Node::new(kind::PROTECTION);
            node.head.list(users, |out, user| out.text(user));
            node.put(&self.writer)
        };
        self.set_ref(refs::PROTECTIONS, name, mergers.map(put).transpose()?.as_ref());
        Ok(())
    }

    /// Checks a branch out for the command line, taking this branch's uncommitted changes along.
    pub fn check_out(&mut self, name: &str) -> Result<()> {
        let target = self.on_branch(name)?;
        let carried = if name == self.branch { Vec::new() } else { self.uncommitted_names()? };
        if name != self.branch {
            self.working_set()?.check_idle()?;
        }
        if !carried.is_empty() {
            self.check_unprotected(name)?;
            let head = self.head()?.root()?;
            let mut blocked = [changed_names(&head, &target.head()?.root()?)?, target.uncommitted_names()?].concat();
            blocked.retain(|name| carried.contains(name));
            if !blocked.is_empty() {
                return Err(Error::UncommittedChanges(blocked));
            }
            let (mut from, mut to) = (self.working_set()?.clone(), target.working_set()?.clone());
            for name in &carried {
                to.root.copy_from(&from.root, name);
                to.change_index().staged.copy_from(&from.index.staged, name);
                from.root.copy_from(&head, name);
                from.change_index().staged.copy_from(&head, name);
            }
            self.set_working_set(from);
            self.set_working_set_of(name, Some(to));
        }
        name.clone_into(&mut self.snapshot.branch);
        self.set_checkout(name)
    }

    pub(crate) fn set_checkout(&mut self, name: &str) -> Result<()> {
        let mut node = Node::new(kind::CHECKOUT);
        node.head.text(name);
        self.set_ref(refs::CHECKOUT, "", Some(&node.put(&self.writer)?));
        Ok(())
    }

    fn claim_branch_name(&mut self, name: &str, replaces: bool) -> Result<()> {
        check_name(name)?;
        match self.has_branch(name) {
            true if !replaces => Err(Error::BranchExists(name.to_owned())),
            true => self.remove_branch(name),
            false => Ok(()),
        }
    }

    fn remove_branch(&mut self, name: &str) -> Result<()> {
        if self.protection(name)?.is_some() {
            return Err(Error::BranchProtected(name.to_owned()));
        }
        self.set_ref(refs::HEADS, name, None);
        self.set_working_set_of(name, None);
        self.set_upstream(name, None)
    }
}
