//! Rebase: applying a branch's own commits again, by a plan, on top of another commit.

use coppice_store::{Chunk, ChunkWriter, Malformed, Node};

use crate::commit::NewCommit;
use crate::format::kind;
use crate::{Commit, Draft, Error, Identity, Log, MergeOutcome, Operation, OperationKind, Result, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RebaseAction {
    Pick,
    /// Joins the commit before, and adds its message to that one's.
    Squash,
    /// Joins the commit before, and drops its message.
    Fixup,
}

const ACTIONS: [RebaseAction; 3] = [RebaseAction::Pick, RebaseAction::Squash, RebaseAction::Fixup];

#[derive(Clone)]
pub struct RebaseStep {
    pub action: RebaseAction,
    pub commit: Commit,
    pub message: String,
}

impl RebaseStep {
    /// The steps of a plan as a user edited it. Each line has a verb, the hash of one of the `offered` commits, and
    /// the message for `reword`.
    pub fn edited(offered: &[Self], lines: impl IntoIterator<Item = [String; 3]>) -> Result<Vec<Self>> {
        let mut steps = Vec::new();
        for [verb, hash, message] in lines {
            let fault = |reason| Error::BadRebaseStep { step: format!("{verb} {hash}"), reason };
            let step = offered.iter().find(|step| step.commit.id().to_string() == hash).cloned();
            let step = step.ok_or_else(|| fault("that is none of the commits to rebase"))?;
            steps.push(match verb.as_str() {
                "drop" | "d" => continue,
                "pick" | "p" => step,
                "reword" | "r" => Self { message, ..step },
                "squash" | "s" | "fixup" | "f" if steps.is_empty() => {
                    return Err(fault("there is no commit before it to join"));
                }
                "squash" | "s" => Self { action: RebaseAction::Squash, ..step },
                "fixup" | "f" => Self { action: RebaseAction::Fixup, ..step },
                _ => return Err(fault("a step is pick, reword, squash, fixup or drop")),
            });
        }
        Ok(steps)
    }
}

/// A rebase that has stopped at the first of `steps`.
#[derive(Clone)]
pub(crate) struct Rebase {
    pub original_head: Commit,
    onto: Commit,
    steps: Vec<RebaseStep>,
}

impl Rebase {
    pub fn save(&self, writer: &ChunkWriter) -> Result<Chunk> {
        let mut node = Node::new(kind::REBASE);
        node.child(self.original_head.chunk());
        node.child(self.onto.chunk()).size(self.steps.len());
        for step in &self.steps {
            let action = ACTIONS.iter().position(|action| *action == step.action).expect("every action is listed");
            node.child(step.commit.chunk()).size(action).text(&step.message);
        }
        Ok(node.put(writer)?)
    }

    pub fn load(chunk: &Chunk) -> Result<Self> {
        let (original_head, onto, steps) = chunk.decode(kind::REBASE, |input, children| {
            let (original_head, onto) = (children.one()?, children.one()?);
            let steps = input.list(|input| {
                let action =
                    ACTIONS.get(input.number::<usize>()?).ok_or(Malformed("a rebase step is of an unknown kind"))?;
                Ok((*action, children.one()?, input.text()?))
            })?;
            Ok((original_head, onto, steps))
        })?;
        let steps = steps
            .into_iter()
            .map(|(action, commit, message)| Ok(RebaseStep { action, commit: Commit::load(&commit)?, message }));
        Ok(Self {
            original_head: Commit::load(&original_head)?,
            onto: Commit::load(&onto)?,
            steps: steps.collect::<Result<_>>()?,
        })
    }
}

impl Snapshot {
    /// Picks each commit that `upstream` lacks, oldest first, but for merge commits.
    pub fn rebase_plan(&self, upstream: &str) -> Result<Vec<RebaseStep>> {
        let commits = Log::new([self.head()?], [self.commit_at(upstream)?]).collect::<Result<Vec<_>>>()?;
        let pick =
            |commit: Commit| RebaseStep { action: RebaseAction::Pick, message: commit.message().to_owned(), commit };
        Ok(commits.into_iter().rev().filter(|commit| commit.parent_ids().len() == 1).map(pick).collect())
    }
}

impl Draft {
    pub fn rebase(&mut self, upstream: &str, committer: &Identity) -> Result<MergeOutcome> {
        if self.head()?.has_ancestor(&self.commit_at(upstream)?)? {
            return self.check_clean().map(|()| MergeOutcome::UpToDate);
        }
        self.rebase_by_plan(&self.head()?, upstream, self.rebase_plan(upstream)?, committer)
    }

    /// `head` is the one that the plan was made for. A step that changes nothing makes no commit.
    pub fn rebase_by_plan(
        &mut self,
        head: &Commit,
        upstream: &str,
        steps: Vec<RebaseStep>,
        committer: &Identity,
    ) -> Result<MergeOutcome> {
        self.check_clean()?;
        if self.head()? != *head {
            return Err(Error::WriteConflict(format!("branch '{}'", self.branch)));
        } else if steps.iter().any(|step| step.action != RebaseAction::Fixup && step.message.trim().is_empty()) {
            return Err(Error::EmptyMessage);
        }
        let rebase = Rebase { original_head: self.head()?, onto: self.commit_at(upstream)?, steps };
        self.take_tables(&rebase.onto.root()?, &[], true)?;
        self.set_head(&rebase.onto);
        self.take_steps(rebase, upstream, committer)
    }

    /// Goes on once the step that stopped is committed. `before` was the head before that step.
    pub(super) fn resume_rebase(
        &mut self,
        mut rebase: Rebase,
        before: &Commit,
        upstream: &str,
        committer: &Identity,
    ) -> Result<MergeOutcome> {
        self.finish_step(&mut rebase, before, committer)?;
        self.take_steps(rebase, upstream, committer)
    }

    fn take_steps(&mut self, mut rebase: Rebase, upstream: &str, committer: &Identity) -> Result<MergeOutcome> {
        while let Some(step) = rebase.steps.first() {
            let (before, operation) =
                (self.head()?, Operation::new(OperationKind::Rebase, &step.commit, upstream, step.message.clone()));
            if let stopped @ MergeOutcome::Stopped(_) =
                self.pick(Operation { rebase: Some(rebase.clone()), ..operation }, committer)?
            {
                return Ok(stopped);
            }
            self.finish_step(&mut rebase, &before, committer)?;
        }
        self.head().map(MergeOutcome::Committed)
    }

    /// Joins the step's commit to the one before, if it asks for that and the rebase made both.
    fn finish_step(&mut self, rebase: &mut Rebase, before: &Commit, committer: &Identity) -> Result<()> {
        let (step, head) = (rebase.steps.remove(0), self.head()?);
        let message = match step.action {
            _ if head == *before || *before == rebase.onto => return Ok(()),
            RebaseAction::Pick => return Ok(()),
            RebaseAction::Squash => format!("{}\n\n{}", before.message(), step.message),
            RebaseAction::Fixup => before.message().to_owned(),
        };
        let new = NewCommit {
            parents: before.parents()?,
            author: before.author().clone(),
            committer: committer.now(),
            message: &message,
        };
        self.commit_root(head.root()?, new).map(drop)
    }
}
