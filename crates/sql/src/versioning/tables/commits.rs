//! The tables of commits: the log, every commit, and their parents.

use clap::Args;
use coppice_repo::{ChunkId, Commit, Log, Revision, Snapshot, TableDelta};
use foldhash::HashMap;

use super::signed;
use crate::listing::{columns, row};
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, Stream, flatten, of_rows, stream};
use crate::versioning::fault::Result;
use crate::versioning::hints::Hints;
use crate::versioning::parse_words;

#[derive(Args)]
struct LogCall {
    revisions: Vec<String>,
    #[arg(long, num_args = 1..)]
    not: Vec<String>,
    #[arg(long)]
    merges: bool,
    #[arg(long, default_value = "0")]
    min_parents: usize,
    #[arg(short, long, value_delimiter = ',')]
    tables: Vec<String>,
    #[arg(long)]
    all: bool,
    /// The columns that these ask for are always filled.
    #[arg(long = "parents")]
    _parents: bool,
    #[arg(long = "decorate")]
    _decorate: Option<String>,
}

impl Source {
    /// The commits of `log` that the filters on the hash in `column` allow. It ends when all of those are found.
    pub(super) fn commits(&self, log: Log, hints: Hints, column: &str) -> Stream<Commit> {
        let commits = self.interruptible(log);
        let Some(mut hashes) = hints.texts(column) else { return Box::new(commits) };
        hashes.retain(|hash| hash.len() == ChunkId::SHOWN_DIGITS);
        let count = hashes.len();
        let is_wanted = move |commit: &Commit| hashes.contains(&commit.id().to_string());
        Box::new(commits.filter(move |commit| commit.as_ref().map_or(true, &is_wanted)).take(count))
    }

    pub(super) fn commits_of_head(&self, hints: Hints, column: &str) -> Result<Stream<Commit>> {
        Ok(self.commits(self.snapshot.log(&["HEAD"])?, hints, column))
    }
}

/// The tables that a commit changed from its first parent.
pub(super) fn changes_by(commit: &Commit) -> Result<Vec<TableDelta>> {
    let parent = commit.parent(0)?.map_or_else(|| Ok(Revision::empty()), Revision::of)?;
    Ok(TableDelta::between(&parent, &Revision { root: commit.uncompacted_root()?, ..Revision::empty() })?)
}

pub(super) fn log_of(source: Source, args: &[String]) -> Result<SharedTable> {
    let call: LogCall = parse_words("coppice_log", args)?;
    let (mut revisions, tables) = (call.revisions, call.tables);
    revisions.extend(call.not.iter().map(|revision| format!("^{revision}")));
    if call.all {
        revisions.extend(source.snapshot.branches()?.iter().map(|branch| format!("refs/heads/{}", branch.name)));
    }
    // An unknown revision is an error even where no row is read.
    source.snapshot.log(&revisions)?;
    let parents_min = call.min_parents.max(if call.merges { 2 } else { 0 });
    let header = "commit_hash, committer, email, date~, message*, commit_order#, parents, refs, signature, \
                  author, author_email, author_date~";
    Ok(of_rows(columns(header), move |hints| {
        let (labels, tables) = (labels(&source.snapshot)?, tables.clone());
        let commits = source.commits(source.snapshot.log(&revisions)?, hints, "commit_hash");
        Ok(flatten(commits, move |commit| {
            let is_named = |delta: &TableDelta| delta.names().any(|name| tables.iter().any(|table| table == name));
            let is_shown = commit.parent_ids().len() >= parents_min
                && (tables.is_empty() || changes_by(&commit)?.iter().any(is_named));
            let parents = commit.parent_ids().map(|id| id.to_string()).collect::<Vec<_>>().join(", ");
            let refs = labels.get(&commit.id()).map(|labels| labels.join(", ")).unwrap_or_default();
            let details = row![commit.height() as i64, parents, refs, ""];
            let row = [described(&commit), details, signed(commit.author())].concat();
            Ok(stream(is_shown.then_some(row).into_iter().collect()))
        }))
    }))
}

/// The branches and tags at each commit, as `git log` names them.
fn labels(snapshot: &Snapshot) -> Result<HashMap<ChunkId, Vec<String>>> {
    let mut labels = HashMap::<_, Vec<_>>::default();
    for branch in snapshot.branches()? {
        let labels = labels.entry(branch.head.id()).or_default();
        match branch.name == snapshot.branch() {
            true => labels.insert(0, format!("HEAD -> {}", branch.name)),
            false => labels.push(branch.name),
        }
    }
    for branch in snapshot.tracking_branches()? {
        labels.entry(branch.head.id()).or_default().push(branch.name);
    }
    for tag in snapshot.tags()? {
        labels.entry(tag.commit.id()).or_default().push(format!("tag: {}", tag.name));
    }
    Ok(labels)
}

/// Its hash, committer, email, date and message.
pub(super) fn described(commit: &Commit) -> Vec<coppice_types::Value> {
    [row![commit.id().to_string()], signed(commit.committer()), row![commit.message()]].concat()
}

pub(super) fn all(source: Source) -> SharedTable {
    let header = "commit_hash, committer, email, date~, message*, author, author_email, author_date~";
    of_rows(columns(header), move |hints| {
        let commits = source.commits(source.snapshot.log_of_all()?, hints, "commit_hash");
        Ok(Box::new(commits.map(|commit| commit.map(|commit| [described(&commit), signed(commit.author())].concat()))))
    })
}

/// The first commit has one row, whose parent is NULL.
pub(super) fn ancestors(source: Source) -> SharedTable {
    of_rows(columns("commit_hash, parent_hash, parent_index#"), move |hints| {
        Ok(flatten(source.commits(source.snapshot.log_of_all()?, hints, "commit_hash"), |commit| {
            let row = |index: usize| {
                row![commit.id().to_string(), commit.parent_ids().nth(index).map(|id| id.to_string()), index as i64]
            };
            Ok(stream((0..commit.parent_ids().len().max(1)).map(row).collect()))
        }))
    })
}
