//! `coppice rebase`

use std::io::Write;
use std::process::Command;

use coppice_repo::{OperationKind, RebaseStep};

use super::log::subject;
use super::merge::{InProgress, operate};
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::Out;

#[derive(clap::Args)]
pub struct Args {
    /// Edit the plan first, in $VISUAL or $EDITOR
    #[arg(short, long, requires = "upstream")]
    interactive: bool,
    #[command(flatten)]
    in_progress: InProgress,
    #[arg(required_unless_present_any = ["abort", "resume"], conflicts_with_all = ["abort", "resume"])]
    upstream: Option<String>,
}

const GUIDE: &str = "
# The steps run from top to bottom. Each starts with one of:
#   pick    apply the commit
#   reword  apply it, with the rest of the line as its message
#   squash  join it to the one before, keeping both messages
#   fixup   join it to the one before, dropping its message
#   drop    leave it out, as removing its line does
# With no step left, nothing is done.
";

pub fn run(args: Args, out: &mut Out) -> Result {
    let upstream = args.upstream.unwrap_or_default();
    if !args.interactive {
        return operate(OperationKind::Rebase, &args.in_progress, out, |draft, committer| {
            draft.rebase(&upstream, committer)
        });
    }
    let snapshot = Context::open()?.snapshot()?;
    let (planned_head, offered) = (snapshot.head()?, snapshot.rebase_plan(&upstream)?);
    let steps = read_plan(&edited(&offered)?, &offered)?;
    operate(OperationKind::Rebase, &args.in_progress, out, |draft, committer| {
        draft.rebase_by_plan(&planned_head, &upstream, steps, committer)
    })
}

fn edited(steps: &[RebaseStep]) -> Result<String> {
    let mut file = tempfile::NamedTempFile::new()?;
    steps.iter().try_for_each(|step| writeln!(file, "pick {} {}", step.commit.id(), subject(&step.commit)))?;
    file.write_all(GUIDE.as_bytes())?;
    let editor = std::env::var("VISUAL").or_else(|_| std::env::var("EDITOR")).unwrap_or_else(|_| "vi".to_owned());
    // The setting may carry flags, so a shell reads it; the path goes as an argument.
    if !Command::new("sh").arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file.path()).status()?.success() {
        return Err(CliError::new(format_args!("the editor `{editor}` failed, so nothing was done")));
    }
    Ok(std::fs::read_to_string(file.path())?)
}

fn read_plan(text: &str, offered: &[RebaseStep]) -> Result<Vec<RebaseStep>> {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    if lines.is_empty() {
        return Err(CliError::new("the plan has no steps, so nothing was done"));
    }
    let parts = |line: &str| {
        let mut words = line.split_whitespace().map(str::to_owned);
        [words.next().unwrap_or_default(), words.next().unwrap_or_default(), words.collect::<Vec<_>>().join(" ")]
    };
    Ok(RebaseStep::edited(offered, lines.into_iter().map(parts))?)
}
