//! The procedures, and how each meets the SQL transaction that it is called in.
//!
//! Their arguments are the command line's words. One that moves HEAD commits the transaction and ends it.

mod merging;
mod rebase;
mod refs;
mod remotes;
mod working;

use coppice_repo::{Draft, Host, Identity};

use super::fault::{Result, refuse};
use super::{parse_words, unprefixed};
use crate::access::Access;
use crate::listing::{Listing, row};
use crate::{Error, Outcome, Session};
pub(crate) use rebase::RebasePlan;

fn succeeded() -> Listing {
    Listing::new("status#", vec![row![0_i64]])
}

fn status_with(status: i64, message: String) -> Listing {
    Listing::new("status#, message", vec![row![status, message]])
}

impl Session {
    pub(crate) fn call_procedure(&mut self, name: &str, words: &[String]) -> crate::Result<Outcome> {
        let listing = match unprefixed(name).unwrap_or_default().to_ascii_lowercase().as_str() {
            "add" => self.call_add(parse_words(name, words)?),
            "commit" => self.call_commit(parse_words(name, words)?),
            "reset" => self.call_reset(parse_words(name, words)?),
            "clean" => self.call_clean(parse_words(name, words)?),
            "rm" => self.call_remove(parse_words(name, words)?),
            "stash" => self.call_stash(parse_words(name, words)?),
            "branch" => self.call_branch(parse_words(name, words)?),
            "checkout" => self.call_checkout(parse_words(name, words)?),
            "tag" => self.call_tag(parse_words(name, words)?),
            "gc" => self.call_gc(parse_words(name, words)?),
            "merge" => self.call_merge(parse_words(name, words)?),
            "cherry_pick" => self.call_cherry_pick(parse_words(name, words)?),
            "revert" => self.call_revert(parse_words(name, words)?),
            "rebase" => self.call_rebase(name, parse_words(name, words)?),
            "conflicts_resolve" => self.call_resolve(parse_words(name, words)?),
            "verify_constraints" => self.call_verify_constraints(parse_words(name, words)?),
            "remote" => self.call_remote(parse_words(name, words)?),
            "clone" => self.call_clone(parse_words(name, words)?),
            "fetch" => self.call_fetch(parse_words(name, words)?),
            "push" => self.call_push(parse_words(name, words)?),
            "pull" => self.call_pull(parse_words(name, words)?),
            "prefetch" => self.call_prefetch(parse_words(name, words)?),
            _ => return Err(Error::new(1305, "42000", format!("PROCEDURE {name} does not exist"))),
        };
        Ok(listing?.into_outcome())
    }

    /// Who signs this session's commits and tags.
    fn identity(&self) -> Identity {
        match self.process.user() {
            Some(name) => Identity { email: format!("{name}@{}", self.user.host), name },
            None => self.engine.author().clone(),
        }
    }

    /// Changes the current branch as a part of the transaction, unless that moves HEAD.
    fn operate<R>(&mut self, operate: impl FnOnce(&mut Draft) -> coppice_repo::Result<R>) -> Result<R> {
        if !self.in_transaction() && self.autocommit() {
            return self.operate_and_commit(operate);
        }
        let mut has_moved = false;
        let transaction = self.writable(&self.database_or_current(None)?, Access::Write)?;
        let result = transaction.operate(|draft| {
            let (head, result) = (draft.head()?, operate(draft)?);
            has_moved = draft.head()? != head;
            Ok(result)
        })?;
        if has_moved && !transaction.has_changes() {
            self.commit()?;
        }
        Ok(result)
    }

    fn operate_and_commit<R>(&mut self, operate: impl FnOnce(&mut Draft) -> coppice_repo::Result<R>) -> Result<R> {
        let result = self.writable(&self.database_or_current(None)?, Access::Write)?.operate_and_commit(operate)?;
        self.commit()?;
        Ok(result)
    }

    /// Changes other branches or tags, at once. The transaction stays free to write to any branch.
    fn operate_on_refs(&mut self, operate: impl FnOnce(&mut Draft) -> coppice_repo::Result<()>) -> Result<()> {
        let database = self.database_or_current(None)?;
        self.workspace_to_write(&database, Access::Write)?;
        Ok(self.transaction(&database)?.operate(operate)?)
    }
}
