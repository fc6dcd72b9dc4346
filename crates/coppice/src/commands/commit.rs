//! `coppice commit`

use coppice_repo::{CommitOptions, Error, Identity, Staging};
use coppice_types::temporal::parse_datetime;

use crate::context::Context;
use crate::error::Result;
use crate::output::{Decorations, Out, write_commit};

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    /// Stage the changes to tables that were added before
    #[arg(short, long)]
    all: bool,
    /// Stage every change, new tables too
    #[arg(short = 'A', long = "ALL")]
    all_and_new: bool,
    /// Replace the last commit
    #[arg(long)]
    amend: bool,
    /// Commit even if nothing is staged
    #[arg(long, conflicts_with = "skip_empty")]
    allow_empty: bool,
    /// Succeed, and make no commit, if nothing is staged
    #[arg(long)]
    skip_empty: bool,
    #[arg(long, value_name = "NAME <EMAIL>", value_parser = parse_author)]
    author: Option<Identity>,
    /// When the change was made, such as 2024-05-01T10:00:00Z; UTC unless it has an offset
    #[arg(long, value_parser = parse_date)]
    date: Option<i64>,
}

pub fn parse_author(text: &str) -> Result<Identity, &'static str> {
    Identity::parse(text).ok_or("write it as `Name <email>`")
}

fn parse_date(text: &str) -> Result<i64, &'static str> {
    parse_datetime(text).map(|parsed| parsed.micros).ok_or("write it as 2024-05-01 or 2024-05-01T10:00:00Z")
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let context = Context::open()?;
    let committer = context.author().or_else(|error| args.author.clone().ok_or(error))?;
    let options = CommitOptions {
        message: args.message,
        staging: if args.all_and_new {
            Staging::All
        } else if args.all {
            Staging::Tracked
        } else {
            Staging::Nothing
        },
        amends: args.amend,
        allows_empty: args.allow_empty,
        author: args.author,
        author_micros: args.date,
    };
    let commit = context.operate(|draft| match draft.commit(&committer, &options) {
        Err(Error::NothingToCommit) if args.skip_empty => Ok(None),
        result => result.map(Some),
    })?;
    commit.map_or(Ok(()), |commit| Ok(write_commit(out, &commit, &Decorations::of(&context.snapshot()?)?)?))
}
