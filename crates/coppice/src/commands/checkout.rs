//! `coppice checkout`

use std::io::Write;

use coppice_repo::ResetMode;

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::Out;

#[derive(clap::Args)]
pub struct Args {
    /// Make this branch, at the revision given or HEAD, and switch to it
    #[arg(short = 'b', value_name = "BRANCH", conflicts_with = "tables")]
    new_branch: Option<String>,
    /// Discard uncommitted changes instead of taking them along
    #[arg(short, long)]
    force: bool,
    /// A branch to switch to, or tables whose unstaged changes to discard (`.` for all)
    #[arg(value_name = "BRANCH | TABLE", required_unless_present_any = ["new_branch", "tables"])]
    words: Vec<String>,
    /// Tables to take from the revision before `--`
    #[arg(last = true, value_name = "TABLE")]
    tables: Vec<String>,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let context = Context::open()?;
    let snapshot = context.snapshot()?;
    let (staged, first) = (snapshot.staged_root()?, args.words.first().map(String::as_str));
    let only = first.filter(|_| args.new_branch.is_none() && args.words.len() == 1 && args.tables.is_empty());
    let upstream = only.filter(|name| !staged.contains(name)).and_then(|name| snapshot.upstream_to_start(name));
    let branch = args.new_branch.as_deref().or(only.filter(|name| snapshot.has_branch(name) || upstream.is_some()));
    if let Some(branch) = branch {
        context.operate(|draft| {
            if args.force {
                draft.reset(ResetMode::Hard, "HEAD")?;
            }
            if args.new_branch.is_some() {
                draft.create_branch(branch, first.unwrap_or("HEAD"), false)?;
            } else if let Some(upstream) = &upstream {
                draft.create_branch(branch, &upstream.revision(), false)?;
            }
            draft.check_out(branch)
        })?;
        return Ok(writeln!(
            out,
            "{} branch '{branch}'",
            if branch == snapshot.branch() { "Already on" } else { "Switched to" }
        )?);
    }
    let (revision, tables) = match (first, args.words.len()) {
        _ if !args.tables.is_empty() => (first, args.tables.clone()),
        (Some("."), 1) => (None, staged.table_names().map(str::to_owned).collect()),
        (Some(word), 2..) if !staged.contains(word) => (first, args.words[1..].to_vec()),
        (Some(word), 1) if !staged.contains(word) && snapshot.commit_at(word).is_ok() => {
            return Err(CliError::new(format_args!("'{word}' is not a branch"))
                .hint(format!("Make one there with `coppice checkout -b NAME {word}`.")));
        }
        (Some(word), 1) if !staged.contains(word) => {
            return Err(CliError::new(format_args!("no branch or added table is named '{word}'"))
                .hint(format!("Make the branch with `coppice checkout -b {word}`.")));
        }
        _ => (None, args.words.clone()),
    };
    context.operate(|draft| draft.restore(&tables, revision))
}
