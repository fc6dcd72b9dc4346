//! `coppice stash`

use std::io::Write;

use coppice_repo::{Error, MergeOutcome, OperationKind, Staging, Stash};

use super::log::subject;
use crate::context::Context;
use crate::error::Result;
use crate::output::Out;

#[derive(clap::Args)]
pub struct Args {
    /// Also stash the tables that were never added
    #[arg(short = 'u', long, global = true)]
    include_untracked: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Set the uncommitted changes aside, which is the default
    Push,
    /// List the entries, newest first
    List,
    /// Bring an entry's changes back, and drop it unless they conflict
    Pop(Entry),
    /// Bring an entry's changes back, and keep it
    Apply(Entry),
    /// Discard an entry
    Drop(Entry),
    /// Discard every entry
    Clear,
}

#[derive(clap::Args)]
struct Entry {
    /// As `list` shows it, or just its number
    #[arg(default_value = "0", value_name = "ENTRY", value_parser = parse_depth)]
    depth: usize,
}

fn parse_depth(text: &str) -> Result<usize, std::num::ParseIntError> {
    text.strip_prefix("stash@{").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text).parse()
}

pub fn run(args: Args, out: &mut Out) -> Result {
    const NAME: &str = Stash::DEFAULT_NAME;
    let context = Context::open()?;
    let apply = |depth, drops, out: &mut Out| match context.operate(|draft| draft.apply_stash(NAME, depth, drops))? {
        MergeOutcome::Stopped(unresolved) => super::merge::stopped(OperationKind::Stash, &unresolved, out),
        _ => super::status::run(out),
    };
    match args.command.unwrap_or(Command::Push) {
        Command::Push => {
            let (author, staging) =
                (context.author()?, if args.include_untracked { Staging::All } else { Staging::Tracked });
            let message = context.operate(|draft| match draft.stash(NAME, staging, &author) {
                Err(Error::NothingToCommit) => Ok("No local changes to save".to_owned()),
                stash => stash.map(|stash| format!("Saved working set: {}", describe(&stash))),
            })?;
            Ok(writeln!(out, "{message}")?)
        }
        Command::List => {
            let stashes = context.snapshot()?.stashes()?.into_iter().filter(|stash| stash.name == NAME);
            Ok(stashes
                .enumerate()
                .try_for_each(|(depth, stash)| writeln!(out, "{NAME}@{{{depth}}}: {}", describe(&stash)))?)
        }
        Command::Pop(Entry { depth }) => apply(depth, true, out),
        Command::Apply(Entry { depth }) => apply(depth, false, out),
        Command::Drop(Entry { depth }) => context.operate(|draft| draft.drop_stash(NAME, depth)),
        Command::Clear => context.operate(|draft| draft.clear_stashes(NAME)),
    }
}

fn describe(stash: &Stash) -> String {
    format!("WIP on {}: {}", stash.branch, subject(&stash.commit))
}
