//! `coppice merge`, `cherry-pick` and `revert`

use std::io::Write;

use coppice_repo::{
    Draft, FastForward, Identity, MergeOptions, MergeOutcome, OperationKind, Revision, TableDelta, Unresolved,
};

use super::commit::parse_author;
use crate::context::{Context, Owner};
use crate::error::{CliError, Result};
use crate::output::{Decorations, Out, counted, visible, write_commit};

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct InProgress {
    /// Undo the operation in progress
    #[arg(long)]
    abort: bool,
    /// Commit the operation in progress, once its conflicts are resolved
    #[arg(long = "continue")]
    resume: bool,
}

/// How to merge, for `pull` too.
#[derive(clap::Args)]
pub struct Manner {
    /// Make a merge commit even if the branch could just move forward
    #[arg(long, conflicts_with_all = ["ff_only", "squash"])]
    no_ff: bool,
    /// Refuse unless the branch can just move forward
    #[arg(long)]
    ff_only: bool,
    /// Take the changes without their history
    #[arg(long)]
    squash: bool,
    /// Stop before the merge commit
    #[arg(long, overrides_with = "commit")]
    no_commit: bool,
    /// Commit a clean merge, which is the default
    #[arg(long)]
    commit: bool,
    /// Use the default message, as is always done
    #[arg(long)]
    no_edit: bool,
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    #[arg(long, value_name = "NAME <EMAIL>", value_parser = parse_author)]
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

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manner: Manner,
    /// Show what would change and conflict, and change nothing
    #[arg(long, visible_alias = "dry-run")]
    preview: bool,
    #[command(flatten)]
    in_progress: InProgress,
    #[arg(required_unless_present_any = ["abort", "resume"], conflicts_with_all = ["abort", "resume"])]
    revision: Option<String>,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    #[command(flatten)]
    in_progress: InProgress,
    #[arg(value_name = "REVISION", required_unless_present_any = ["abort", "resume"], conflicts_with_all = ["abort", "resume"])]
    revisions: Vec<String>,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let revision = args.revision.unwrap_or_default();
    if args.preview {
        return preview(&revision, out);
    }
    let options = args.manner.into_options();
    operate(OperationKind::Merge, &args.in_progress, out, |draft, committer| {
        draft.merge(&revision, committer, &options)
    })
}

pub fn cherry_pick(args: ReplayArgs, out: &mut Out) -> Result {
    operate(OperationKind::CherryPick, &args.in_progress, out, |draft, committer| {
        each(draft, &args.revisions, committer, Draft::cherry_pick)
    })
}

pub fn revert(args: ReplayArgs, out: &mut Out) -> Result {
    operate(OperationKind::Revert, &args.in_progress, out, |draft, committer| {
        each(draft, &args.revisions, committer, Draft::revert)
    })
}

type Outcome = coppice_repo::Result<MergeOutcome>;

/// Revisions are resolved first, since each step moves HEAD. A conflict before the last undoes all of them.
fn each(
    draft: &mut Draft,
    revisions: &[String],
    committer: &Identity,
    step: fn(&mut Draft, &str, &Identity) -> Outcome,
) -> Outcome {
    let commits = revisions.iter().map(|revision| draft.commit_at(revision)).collect::<Result<Vec<_>, _>>()?;
    commits.iter().try_fold(MergeOutcome::UpToDate, |previous, commit| match previous {
        MergeOutcome::Stopped(unresolved) => Err(coppice_repo::Error::Unresolved(unresolved.table_names())),
        _ => step(draft, &commit.id().to_string(), committer),
    })
}

pub fn operate(
    kind: OperationKind,
    in_progress: &InProgress,
    out: &mut Out,
    start: impl FnOnce(&mut Draft, &Identity) -> Outcome,
) -> Result {
    let context = Context::open()?;
    if in_progress.abort {
        return context.operate(|draft| draft.abort(kind));
    }
    let (committer, before) = (context.author()?, Revision::of(context.snapshot()?.head()?)?);
    let outcome = context
        .operate(|draft| if in_progress.resume { draft.resume(kind, &committer) } else { start(draft, &committer) })?;
    conclude(&context, kind, &before, outcome, out)
}

/// Tells what an operation that began at `before` has done.
pub fn conclude(
    context: &Context,
    kind: OperationKind,
    before: &Revision,
    outcome: MergeOutcome,
    out: &mut Out,
) -> Result {
    let head = match outcome {
        MergeOutcome::UpToDate => return Ok(writeln!(out, "Everything up-to-date")?),
        MergeOutcome::Staged => {
            return Ok(writeln!(out, "Automatic merge went well; stopped before committing as requested")?);
        }
        MergeOutcome::Stopped(unresolved) => return stopped(kind, &unresolved, out),
        MergeOutcome::FastForward(head) => {
            writeln!(out, "Fast-forward\nUpdating {}..{}", before.name, head.id()).map(|()| head)?
        }
        MergeOutcome::Committed(head) => {
            write_commit(out, &head, &Decorations::of(&context.snapshot()?)?).map(|()| head)?
        }
    };
    // Counting the rows would fetch all that changed.
    let is_lazy = context.snapshot()?.partial()?.is_some_and(|partial| partial.is_lazy);
    if is_lazy { Ok(()) } else { summarise(before, &Revision::of(head)?, out) }
}

pub fn stopped(kind: OperationKind, unresolved: &Unresolved, out: &mut Out) -> Result {
    write_unresolved(unresolved, out)?;
    Err(CliError::new(format_args!("automatic {kind} failed; {} unmerged", counted(unresolved.table_names().len() as u64, "table"))).hint(format!(
        "See `coppice conflicts cat .`, settle them with `coppice conflicts resolve` or SQL, then run `coppice {kind} --continue`; or undo it with `coppice {kind} --abort`."
    )))
}

fn write_unresolved(unresolved: &Unresolved, out: &mut Out) -> Result {
    for (name, conflicts) in &unresolved.conflicts {
        writeln!(
            out,
            "CONFLICT (content): Merge conflict in {} ({})",
            visible(name),
            counted(conflicts.rows.len() as u64, "row")
        )?;
    }
    for (name, clash) in &unresolved.schema_clashes {
        writeln!(out, "CONFLICT (schema): Merge conflict in {}: {}", visible(name), visible(&clash.description))?;
    }
    for (name, rows) in &unresolved.violations {
        writeln!(
            out,
            "CONSTRAINT VIOLATION (content): Merge created constraint violation in {} ({})",
            visible(name),
            counted(rows.row_count()?, "row")
        )?;
    }
    Ok(())
}

fn summarise(from: &Revision, to: &Revision, out: &mut Out) -> Result {
    for delta in TableDelta::between(from, to)? {
        let counts = delta.diff()?.counts()?;
        let [added, modified, removed] =
            [counts.added, counts.modified, counts.removed].map(|count| counted(count, "row"));
        writeln!(
            out,
            "{} | {}: {added} added(+), {modified} modified(*), {removed} deleted(-)",
            visible(delta.name()),
            delta.kind()
        )?;
    }
    Ok(())
}

fn preview(revision: &str, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let merged = snapshot.preview_merge("HEAD", revision, &Owner)?;
    summarise(&snapshot.revision("HEAD")?, &Revision { root: merged.root, ..Revision::empty() }, out)?;
    write_unresolved(&merged.unresolved, out)?;
    if merged.unresolved.is_empty() {
        Ok(writeln!(out, "The merge would be clean.")?)
    } else {
        Err(CliError::AlreadyShown)
    }
}
