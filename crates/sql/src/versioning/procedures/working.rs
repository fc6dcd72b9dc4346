//! The procedures that move changes between the working tables, the staged ones, HEAD and the stashes.

use clap::{Args, ValueEnum};
use coppice_repo::{CommitOptions, Error as Refusal, Identity, ResetMode, Staging, Stash};
use coppice_types::temporal::parse_datetime;

use super::{Listing, Result, Session, refuse, row, succeeded};

#[derive(Args)]
pub(super) struct Add {
    #[arg(short = 'A', long)]
    all: bool,
    /// A table that is named is staged even if it is ignored, so this changes nothing.
    #[arg(short = 'f', long = "force")]
    _force: bool,
    #[arg(required_unless_present = "all")]
    tables: Vec<String>,
}

#[derive(Args)]
pub(super) struct Commit {
    #[arg(short, long, allow_hyphen_values = true)]
    message: Option<String>,
    #[arg(short = 'a', long = "all")]
    stages_tracked: bool,
    #[arg(short = 'A', long = "ALL")]
    stages_all: bool,
    #[arg(long)]
    amend: bool,
    #[arg(long)]
    allow_empty: bool,
    #[arg(long, conflicts_with = "allow_empty")]
    skip_empty: bool,
    #[arg(long, value_parser = parse_identity)]
    author: Option<Identity>,
    #[arg(long)]
    date: Option<String>,
}

pub(super) fn parse_identity(text: &str) -> Result<Identity, &'static str> {
    Identity::parse(text).ok_or("write it as Name <email>")
}

#[derive(Args)]
pub(super) struct Reset {
    #[arg(long)]
    hard: bool,
    #[arg(long, conflicts_with = "hard")]
    soft: bool,
    targets: Vec<String>,
}

#[derive(Args)]
pub(super) struct Clean {
    #[arg(long)]
    dry_run: bool,
    tables: Vec<String>,
}

#[derive(Args)]
pub(super) struct Remove {
    #[arg(long)]
    cached: bool,
    #[arg(required = true)]
    tables: Vec<String>,
}

#[derive(Args)]
pub(super) struct StashCall {
    action: StashAction,
    #[arg(default_value = Stash::DEFAULT_NAME)]
    name: String,
    #[arg(default_value = "0", value_parser = parse_stash_depth)]
    entry: usize,
    #[arg(short = 'u', long, short_alias = 'a', alias = "all")]
    include_untracked: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum StashAction {
    Push,
    Pop,
    Apply,
    Drop,
    Clear,
}

fn parse_stash_depth(text: &str) -> Result<usize, &'static str> {
    let number = text.strip_prefix("stash@{").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    number.parse().map_err(|_| "write it as stash@{0}")
}

impl Session {
    pub(super) fn call_add(&mut self, Add { all, mut tables, .. }: Add) -> Result<Listing> {
        let all = tables.extract_if(.., |name| name == ".").count() > 0 || all;
        self.operate(|draft| {
            draft.stage_all(if all { Staging::All } else { Staging::Nothing })?;
            draft.stage(&tables)
        })?;
        Ok(succeeded())
    }

    pub(super) fn call_commit(&mut self, call: Commit) -> Result<Listing> {
        let author_micros = match call.date.as_deref().map(|text| (text, parse_datetime(text))) {
            Some((text, None)) => return refuse(format_args!("'{text}' is not a date: write 2024-01-31T12:00:00")),
            // As with a TIMESTAMP, a time with no offset is in the session's zone.
            Some((text, Some(date))) if !date.has_offset && !text.ends_with('Z') => {
                Some(self.settings.time_zone.to_utc(date.micros))
            }
            date => date.and_then(|(_, date)| date).map(|date| date.micros),
        };
        let tracked = if call.stages_tracked { Staging::Tracked } else { Staging::Nothing };
        let options = CommitOptions {
            message: call.message,
            staging: if call.stages_all { Staging::All } else { tracked },
            amends: call.amend,
            allows_empty: call.allow_empty,
            author: call.author,
            author_micros,
        };
        let committer = self.identity();
        let commit = self.operate_and_commit(|draft| match draft.commit(&committer, &options) {
            Err(Refusal::NothingToCommit) if call.skip_empty => Ok(None),
            commit => commit.map(Some),
        })?;
        Ok(Listing::new("hash", commit.iter().map(|commit| row![commit.id().to_string()]).collect()))
    }

    /// A lone word is a table if there is one of that name, and otherwise a revision.
    pub(super) fn call_reset(&mut self, Reset { hard, soft, targets }: Reset) -> Result<Listing> {
        let mode = match (hard, soft) {
            (true, _) => ResetMode::Hard,
            (_, true) => ResetMode::Soft,
            _ => ResetMode::Mixed,
        };
        if mode != ResetMode::Mixed && targets.len() > 1 {
            return refuse("'--hard' and '--soft' take one revision and no tables");
        }
        self.operate(|draft| {
            let roots = [draft.working_root()?.clone(), draft.staged_root()?.clone(), draft.head()?.root()?];
            let is_table = |name: &str| mode == ResetMode::Mixed && roots.iter().any(|root| root.contains(name));
            match targets.as_slice() {
                [] => draft.reset(mode, "HEAD"),
                [all] if all == "." => draft.reset(mode, "HEAD"),
                [revision] if !is_table(revision) => draft.reset(mode, revision),
                tables => draft.unstage(tables),
            }
        })?;
        Ok(succeeded())
    }

    pub(super) fn call_clean(&mut self, call: Clean) -> Result<Listing> {
        self.operate(|draft| draft.clean(&call.tables, call.dry_run)).map(|_| succeeded())
    }

    pub(super) fn call_remove(&mut self, call: Remove) -> Result<Listing> {
        self.operate(|draft| draft.remove(&call.tables, call.cached)).map(|()| succeeded())
    }

    /// `push` and `pop` commit the transaction, or a rollback would leave the changes in both places or in neither.
    pub(super) fn call_stash(&mut self, call: StashCall) -> Result<Listing> {
        let (StashCall { action, name, entry, include_untracked }, author) = (call, self.identity());
        let staging = if include_untracked { Staging::All } else { Staging::Tracked };
        let apply = |draft: &mut coppice_repo::Draft| draft.apply_stash(&name, entry, action == StashAction::Pop);
        match action {
            StashAction::Push => self.operate_and_commit(|draft| draft.stash(&name, staging, &author).map(drop))?,
            StashAction::Drop => self.operate_on_refs(|draft| draft.drop_stash(&name, entry))?,
            StashAction::Clear => self.operate_on_refs(|draft| draft.clear_stashes(&name))?,
            StashAction::Apply => self.operate(apply).map(drop)?,
            StashAction::Pop => self.operate_and_commit(apply).map(drop)?,
        }
        Ok(succeeded())
    }
}
