//! The procedures that merge, replay commits, and settle what those leave open.

use clap::{ArgGroup, Args};
use coppice_repo::{Draft, FastForward, Identity, MergeOptions, MergeOutcome, OperationKind, Resolution};

use super::working::parse_identity;
use super::{Listing, Result, Session, refuse, row, succeeded};
use crate::Error;

/// How many violations `verify_constraints` describes in warnings.
const WARNINGS_MAX: usize = 1024;

#[derive(Args)]
pub(super) struct Merge {
    #[arg(required_unless_present = "abort")]
    revision: Option<String>,
    #[command(flatten)]
    manner: Manner,
    #[arg(long, exclusive = true)]
    abort: bool,
}

/// How to merge, for `pull` too.
#[derive(Args)]
pub(super) struct Manner {
    #[arg(long, conflicts_with_all = ["ff_only", "squash"])]
    no_ff: bool,
    #[arg(long, conflicts_with = "squash")]
    ff_only: bool,
    #[arg(long)]
    squash: bool,
    #[arg(long)]
    no_commit: bool,
    #[arg(long = "commit", alias = "no-edit")]
    _commit: bool,
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    #[arg(long, value_parser = parse_identity)]
    author: Option<Identity>,
}

impl Manner {
    pub fn into_options(self) -> MergeOptions {
        let fast_forward = match (self.no_ff, self.ff_only) {
            (true, _) => FastForward::Never,
            (_, true) => FastForward::Only,
            _ => FastForward::IfPossible,
        };
        let Self { squash, no_commit, message, author, .. } = self;
        MergeOptions { fast_forward, squashes: squash, stops_before_commit: no_commit, message, author }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("step").required(true).args(["revisions", "abort", "resume"])))]
pub(super) struct Replay {
    pub revisions: Vec<String>,
    #[arg(long)]
    pub abort: bool,
    #[arg(long = "continue")]
    pub resume: bool,
    #[arg(long, value_parser = parse_identity)]
    author: Option<Identity>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("side").required(true).args(["ours", "theirs"])))]
pub(super) struct Resolve {
    #[arg(long)]
    ours: bool,
    #[arg(long)]
    theirs: bool,
    #[arg(long)]
    cells: bool,
    #[arg(required = true)]
    tables: Vec<String>,
}

#[derive(Args)]
pub(super) struct Verify {
    #[arg(short, long)]
    all: bool,
    #[arg(short, long)]
    output_only: bool,
    tables: Vec<String>,
}

fn hash_of(outcome: Option<&MergeOutcome>) -> String {
    match outcome {
        Some(MergeOutcome::FastForward(commit) | MergeOutcome::Committed(commit)) => commit.id().to_string(),
        _ => String::new(),
    }
}

/// Whether it was a fast-forward, whether it left conflicts, and a message. `None` is an aborted merge.
pub(super) fn merge_result(outcome: Option<&MergeOutcome>) -> (bool, bool, &'static str) {
    match outcome {
        None => (false, false, "merge aborted"),
        Some(MergeOutcome::UpToDate) => (false, false, "Everything up-to-date"),
        Some(MergeOutcome::FastForward(_)) => (true, false, "merge successful"),
        Some(MergeOutcome::Committed(_) | MergeOutcome::Staged) => (false, false, "merge successful"),
        Some(MergeOutcome::Stopped(_)) => (false, true, "conflicts found"),
    }
}

/// The counts are of tables.
fn replay_result(outcome: Option<MergeOutcome>) -> Listing {
    let hash = hash_of(outcome.as_ref());
    let open = if let Some(MergeOutcome::Stopped(unresolved)) = outcome { unresolved } else { Default::default() };
    let [data, schema, violations] =
        [open.conflicts.len(), open.schema_clashes.len(), open.violations.len()].map(|count| count as i64);
    let header = "hash, data_conflicts#, schema_conflicts#, constraint_violations#";
    Listing::new(header, vec![row![hash, data, schema, violations]])
}

impl Session {
    pub(super) fn call_merge(&mut self, call: Merge) -> Result<Listing> {
        let (revision, options) = (call.revision, call.manner.into_options());
        let committer = self.identity();
        let outcome = self.operate(|draft| match &revision {
            Some(revision) => draft.merge(revision, &committer, &options).map(Some),
            None => draft.abort(OperationKind::Merge).map(|()| None),
        })?;
        let (is_fast_forward, has_conflicts, message) = merge_result(outcome.as_ref());
        let row = row![hash_of(outcome.as_ref()), is_fast_forward, has_conflicts, message];
        Ok(Listing::new("hash, fast_forward#, conflicts#, message", vec![row]))
    }

    pub(super) fn call_cherry_pick(&mut self, call: Replay) -> Result<Listing> {
        self.replay(call, OperationKind::CherryPick, Draft::cherry_pick).map(replay_result)
    }

    pub(super) fn call_revert(&mut self, call: Replay) -> Result<Listing> {
        self.replay(call, OperationKind::Revert, Draft::revert).map(replay_result)
    }

    /// `None` if it was aborted.
    pub(super) fn replay(
        &mut self,
        call: Replay,
        kind: OperationKind,
        start: fn(&mut Draft, &str, &Identity) -> coppice_repo::Result<MergeOutcome>,
    ) -> Result<Option<MergeOutcome>> {
        if call.revisions.len() > 1 {
            return refuse(format_args!("a {kind} takes one revision"));
        }
        let committer = call.author.unwrap_or(self.identity());
        self.operate(|draft| match call.revisions.first() {
            Some(revision) => start(draft, revision, &committer).map(Some),
            None if call.resume => draft.resume(kind, &committer).map(Some),
            None => draft.abort(kind).map(|()| None),
        })
    }

    pub(super) fn call_resolve(&mut self, call: Resolve) -> Result<Listing> {
        let resolution = Resolution::new(call.ours, call.cells);
        self.operate(|draft| draft.resolve_conflicts(&call.tables, resolution)).map(|()| succeeded())
    }

    /// Gives 1 if a row breaks a constraint, and a record and a warning for each that does.
    pub(super) fn call_verify_constraints(&mut self, call: Verify) -> Result<Listing> {
        let snapshot = self.current_source()?.snapshot;
        let violations = match call.output_only || snapshot.is_detached() {
            true => snapshot.verify_constraints(&call.tables, call.all, &*self.process)?,
            false => self.operate(|draft| draft.record_violations(&call.tables, call.all))?,
        };
        violations.iter().take(WARNINGS_MAX).for_each(|violation| self.report("Warning", Error::other(violation)));
        Ok(Listing::new("violations#", vec![row![!violations.is_empty()]]))
    }
}
