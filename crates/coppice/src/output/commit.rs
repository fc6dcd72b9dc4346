//! Commits, as `log` and `show` print them.

use std::collections::HashMap;
use std::io::{self, Write};

use chrono::{DateTime, Local};
use coppice_repo::{ChunkId, Commit, Snapshot};

use super::{HASH, HINT, visible};
use crate::error::Result;

/// The branches and tags at each commit.
#[derive(Default)]
pub struct Decorations(HashMap<ChunkId, Vec<String>>);

impl Decorations {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let mut names = HashMap::<_, Vec<_>>::new();
        for branch in snapshot.branches()? {
            let at_commit = names.entry(branch.head.id()).or_default();
            if branch.name == snapshot.branch() {
                at_commit.insert(0, format!("HEAD -> {}", branch.name))
            } else {
                at_commit.push(branch.name)
            }
        }
        for branch in snapshot.tracking_branches()? {
            names.entry(branch.head.id()).or_default().push(branch.name);
        }
        snapshot
            .tags()?
            .into_iter()
            .for_each(|tag| names.entry(tag.commit.id()).or_default().push(format!("tag: {}", tag.name)));
        Ok(Self(names))
    }

    /// Starts with a space, unless it is empty.
    pub fn at(&self, commit: &Commit) -> String {
        self.0.get(&commit.id()).map(|names| format!(" {HINT}({}){HINT:#}", names.join(", "))).unwrap_or_default()
    }
}

pub fn format_time(micros: i64) -> String {
    let time = DateTime::from_timestamp_micros(micros).unwrap_or_default().with_timezone(&Local);
    time.format("%a %b %d %H:%M:%S %z %Y").to_string()
}

pub fn write_commit(out: &mut dyn Write, commit: &Commit, decorations: &Decorations) -> io::Result<()> {
    writeln!(out, "{HASH}commit {}{HASH:#}{}", commit.id(), decorations.at(commit))?;
    if commit.parent_ids().len() > 1 {
        writeln!(out, "Merge: {}", commit.parent_ids().map(|id| id.to_string()).collect::<Vec<_>>().join(" "))?;
    }
    let author = commit.author();
    writeln!(
        out,
        "Author: {} <{}>\nDate:  {}\n",
        visible(&author.name),
        visible(&author.email),
        format_time(author.micros)
    )?;
    commit.message().lines().try_for_each(|line| writeln!(out, "\t{}", visible(line)))?;
    writeln!(out)
}
