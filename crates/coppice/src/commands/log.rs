//! `coppice log`, `reflog` and `merge-base`

use std::io::Write;

use coppice_repo::{ChunkId, Commit, Revision, TableDelta};

use crate::context::Context;
use crate::error::Result;
use crate::output::{Decorations, HASH, Out, visible, write_commit};

#[derive(clap::Args)]
pub struct Args {
    /// Show at most this many commits
    #[arg(short, long)]
    number: Option<usize>,
    /// One line for each commit
    #[arg(long)]
    oneline: bool,
    /// Draw the lines of descent
    #[arg(long)]
    graph: bool,
    /// Only merge commits
    #[arg(long)]
    merges: bool,
    /// The commits of every branch and tag
    #[arg(long)]
    all: bool,
    /// Leave out this revision's commits
    #[arg(long, value_name = "REVISION")]
    not: Vec<String>,
    /// Revisions, `^REVISION`, `A..B` or `A...B` [default: HEAD], then tables
    #[arg(value_name = "REVISION")]
    words: Vec<String>,
    /// Only the commits that changed these tables
    #[arg(last = true, value_name = "TABLE")]
    tables: Vec<String>,
}

#[derive(clap::Args)]
pub struct ReflogArgs {
    /// Only this branch or tag
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct MergeBaseArgs {
    first: String,
    second: String,
}

pub fn run(mut args: Args, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let working = snapshot.working_root()?;
    args.tables.extend(args.words.extract_if(.., |word| working.contains(word) && snapshot.commit_at(word).is_err()));
    args.words.extend(args.not.iter().map(|revision| format!("^{revision}")));
    let (decorations, mut lanes) = (Decorations::of(&snapshot)?, Lanes::default());
    let mut remaining = args.number.unwrap_or(usize::MAX);
    let mut log = if args.all { snapshot.log_of_all()? } else { snapshot.log(&args.words)? };
    while let Some(commit) = log.next().filter(|_| remaining > 0).transpose()? {
        let margins = args.graph.then(|| lanes.pass(&commit));
        if (args.merges && commit.parent_ids().len() < 2) || !changes_any(&commit, &args.tables)? {
            continue;
        }
        remaining -= 1;
        let mut text = Vec::new();
        if args.oneline {
            writeln!(text, "{HASH}{}{HASH:#}{} {}", commit.id(), decorations.at(&commit), subject(&commit))?;
        } else {
            write_commit(&mut text, &commit, &decorations)?;
        }
        let [first, bend, rest] = margins.unwrap_or_default();
        for (index, line) in String::from_utf8_lossy(&text).lines().enumerate() {
            writeln!(out, "{}{line}", if index == 0 { &first } else { &rest })?;
            if index == 0 && !bend.is_empty() {
                writeln!(out, "{}", bend.trim_end())?;
            }
        }
    }
    Ok(())
}

pub fn subject(commit: &Commit) -> String {
    visible(commit.message().lines().next().unwrap_or_default()).into_owned()
}

fn changes_any(commit: &Commit, tables: &[String]) -> Result<bool> {
    if tables.is_empty() {
        return Ok(true);
    }
    let parent = commit.parent(0)?.map_or(Ok(Revision::empty()), Revision::of)?;
    let deltas = TableDelta::between(&parent, &Revision::of(commit.clone())?)?;
    Ok(deltas.iter().flat_map(TableDelta::names).any(|name| tables.iter().any(|table| table == name)))
}

/// The commits that each column of the graph leads down to.
#[derive(Default)]
struct Lanes(Vec<ChunkId>);

impl Lanes {
    /// The margins of a commit's first line, of a line on which lanes fork or join if any do, and of the rest.
    fn pass(&mut self, commit: &Commit) -> [String; 3] {
        if !self.0.contains(&commit.id()) {
            self.0.push(commit.id());
        }
        let before = std::mem::take(&mut self.0);
        let first = before.iter().map(|id| if *id == commit.id() { "* " } else { "| " }).collect();
        let mut moves = Vec::new();
        for (lane, id) in before.iter().enumerate() {
            for target in if *id == commit.id() { commit.parent_ids().collect() } else { vec![*id] } {
                let new_lane = self.0.iter().position(|id| *id == target).unwrap_or(self.0.len());
                self.0.extend((new_lane == self.0.len()).then_some(target));
                moves.push((lane, new_lane));
            }
        }
        let mut bend = vec![' '; 2 * before.len().max(self.0.len())];
        for (from, to) in moves {
            match to.cmp(&from) {
                std::cmp::Ordering::Equal => bend[2 * from] = '|',
                std::cmp::Ordering::Greater => bend[2 * from + 1] = '\\',
                std::cmp::Ordering::Less => {
                    (to..from).for_each(|lane| bend[2 * lane + 1] = if lane == from - 1 { '/' } else { '_' })
                }
            }
        }
        let has_bend = bend.iter().any(|mark| matches!(mark, '/' | '\\'));
        [first, if has_bend { bend.into_iter().collect() } else { String::new() }, "| ".repeat(self.0.len().max(1))]
    }
}

pub fn reflog(args: ReflogArgs, out: &mut Out) -> Result {
    for entry in Context::open()?.snapshot()?.reflog()? {
        let short_name = entry.reference.splitn(3, '/').last().unwrap_or_default();
        if args.name.as_ref().is_none_or(|name| name == short_name || *name == entry.reference) {
            writeln!(out, "{HASH}{}{HASH:#} ({}) {}", entry.commit.id(), entry.reference, subject(&entry.commit))?;
        }
    }
    Ok(())
}

pub fn merge_base(args: MergeBaseArgs, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    Ok(writeln!(out, "{}", snapshot.commit_at(&args.first)?.merge_base(&snapshot.commit_at(&args.second)?)?.id())?)
}
