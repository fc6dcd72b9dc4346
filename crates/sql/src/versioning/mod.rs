//! Version control in SQL: procedures, functions and system tables, each named `coppice_*` and `dolt_*`.
//!
//! Invariant: this reads arguments and shapes results. What an operation does is decided in `coppice_repo`.

mod computed;
mod edits;
mod fault;
mod functions;
mod hints;
mod mentions;
mod procedures;
mod tables;

use std::sync::Arc;

use clap::{Args, Command, FromArgMatches};
use coppice_repo::{Commit, Root, Snapshot};
use coppice_types::Value;

use crate::Session;
use crate::access::Access;
use crate::process::Process;
use crate::session::split_revision;
pub(crate) use edits::stored_name;
use fault::Result;
pub use mentions::read_names;
pub(crate) use procedures::RebasePlan;

/// What follows the prefix of one of our names.
fn unprefixed(name: &str) -> Option<&str> {
    ["coppice_", "dolt_"].into_iter().find_map(|prefix| strip_any_case(name, prefix))
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}

/// Reads arguments that are a command line's words. `name` is for errors.
pub(crate) fn parse_words<T: Args + FromArgMatches>(name: &str, words: &[String]) -> Result<T> {
    let command = T::augment_args(Command::new("").no_binary_name(true).disable_help_flag(true));
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).or_else(|error| {
        // What follows the first paragraph is advice for a shell.
        let text = error.to_string();
        let words: Vec<_> = text.split("\n\n").take(1).flat_map(str::split_whitespace).skip(1).collect();
        fault::refuse(format_args!("{name}: {}", words.join(" ")))
    })
}

/// The repository as one statement sees it.
#[derive(Clone)]
struct Source {
    snapshot: Snapshot,
    process: Arc<Process>,
}

impl Source {
    /// Ends a walk of many commits when the statement is killed.
    fn interruptible<I>(&self, commits: I) -> impl Iterator<Item = Result<Commit>> + Send + use<I>
    where
        I: Iterator<Item = coppice_repo::Result<Commit>> + Send,
    {
        let process = self.process.clone();
        commits.map(move |commit| Ok(process.check_interrupt().map(|()| commit)??))
    }
}

impl Session {
    /// HEAD is the revision in the database's name, if that is no branch, or the one after AS OF.
    fn source(&mut self, database: &str, as_of: Option<&Value>) -> Result<Source> {
        self.require(database, Access::Read)?;
        let mut snapshot = self.transaction(database)?.snapshot()?;
        if let Some(revision) = split_revision(database).1.filter(|revision| *revision != snapshot.branch()) {
            snapshot = snapshot.detached_at(revision)?;
        }
        if let Some(as_of) = as_of {
            let revision = self.revision_as_of(&snapshot, as_of)?;
            snapshot = snapshot.detached_at(&revision)?;
        }
        Ok(Source { snapshot, process: self.process.clone() })
    }

    fn current_source(&mut self) -> Result<Source> {
        self.source(&self.database_or_current(None)?, None)
    }

    pub(crate) fn root_as_of(&mut self, database: &str, as_of: &Value) -> crate::Result<Root> {
        let snapshot = self.source(database, None)?.snapshot;
        let revision = snapshot.revision(&self.revision_as_of(&snapshot, as_of)?);
        Ok(revision.map_err(fault::Fault::from)?.root)
    }

    /// A string is always a revision's name, even if it looks like a time.
    fn revision_as_of(&self, snapshot: &Snapshot, as_of: &Value) -> Result<String> {
        let local_micros = match as_of {
            Value::DateTime(micros) => *micros,
            Value::Date(days) => i64::from(*days) * coppice_types::temporal::MICROS_PER_DAY,
            Value::Null => return fault::refuse("AS OF needs a revision or a time, not NULL"),
            name => return Ok(name.to_string()),
        };
        match snapshot.commit_at_time(self.settings.time_zone.to_utc(local_micros))? {
            Some(commit) => Ok(commit.id().to_string()),
            None => fault::refuse(format_args!("branch '{}' has no commit as old as {as_of}", snapshot.branch())),
        }
    }
}
