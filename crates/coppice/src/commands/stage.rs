//! `coppice add`, `reset`, `rm` and `clean`

use std::io::Write;

use coppice_repo::{ResetMode, Staging};

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{Out, visible};

#[derive(clap::Args)]
pub struct AddArgs {
    /// Stage every table, as `.` does
    #[arg(short = 'A', long)]
    all: bool,
    #[arg(value_name = "TABLE", required_unless_present = "all")]
    tables: Vec<String>,
}

#[derive(clap::Args)]
pub struct ResetArgs {
    /// Also discard the changes to working tables; tables that were never added stay
    #[arg(long, conflicts_with = "soft")]
    hard: bool,
    /// Move the branch alone, and keep what is staged
    #[arg(long)]
    soft: bool,
    /// A revision [default: HEAD], or the tables to unstage
    #[arg(value_name = "REVISION | TABLE")]
    words: Vec<String>,
}

#[derive(clap::Args)]
pub struct RmArgs {
    /// Keep the working tables, as untracked ones
    #[arg(long)]
    cached: bool,
    #[arg(value_name = "TABLE", required = true)]
    tables: Vec<String>,
}

#[derive(clap::Args)]
pub struct CleanArgs {
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// [default: all that are not ignored]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
}

pub fn add(args: AddArgs) -> Result {
    let adds_all = args.all || args.tables.iter().any(|name| name == ".");
    Context::open()?.operate(|draft| if adds_all { draft.stage_all(Staging::All) } else { draft.stage(&args.tables) })
}

pub fn reset(args: ResetArgs) -> Result {
    let mode = if args.hard {
        ResetMode::Hard
    } else if args.soft {
        ResetMode::Soft
    } else {
        ResetMode::Mixed
    };
    if mode != ResetMode::Mixed && args.words.len() > 1 {
        return Err(CliError::new("--hard and --soft take one revision")
            .hint("To discard one table's changes, run `coppice checkout TABLE`."));
    }
    Context::open()?.operate(|draft| {
        let is_table = |name: &str| {
            Ok::<_, coppice_repo::Error>(
                draft.staged_root()?.contains(name)
                    || draft.working_root()?.contains(name)
                    || draft.head()?.root()?.contains(name),
            )
        };
        match args.words.as_slice() {
            [] => draft.reset(mode, "HEAD"),
            [word] if word == "." => draft.reset(mode, "HEAD"),
            [word] if mode != ResetMode::Mixed || !is_table(word)? => draft.reset(mode, word),
            tables => draft.unstage(tables),
        }
    })
}

pub fn rm(args: RmArgs) -> Result {
    Context::open()?.operate(|draft| draft.remove(&args.tables, args.cached))
}

pub fn clean(args: CleanArgs, out: &mut Out) -> Result {
    for name in Context::open()?.operate(|draft| draft.clean(&args.tables, args.dry_run))? {
        writeln!(out, "{} {}", if args.dry_run { "Would drop" } else { "Dropped" }, visible(&name))?;
    }
    Ok(())
}
