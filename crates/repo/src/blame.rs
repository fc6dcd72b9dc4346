//! Which commit last changed each row of a table.
//!
//! The search runs down first parents. A row that a merge took whole from its other parent is followed down that
//! one, so a merge is blamed only for rows that neither parent had.

use coppice_table::{Batch, Diff, KeyRange, Table};
use coppice_types::key;
use foldhash::HashMap;

use crate::{Commit, Error, Result, Snapshot, TableHistory};

pub struct Blame {
    table: Table,
    /// The rows that have left line 0, by key.
    verdicts: HashMap<Box<[u8]>, Verdict>,
    lines: Vec<Line>,
}

#[derive(Clone, PartialEq)]
enum Verdict {
    Commit(Commit),
    /// Still looked for on this line; once that has ended, blamed on its last commit.
    Line(usize),
}

/// A chain of first parents.
struct Line {
    commit: Commit,
    open_rows: u64,
}

impl Snapshot {
    pub fn blame(&self, revision: &str, table: &str) -> Result<Blame> {
        let commit = self.commit_at(revision)?;
        TableHistory::new(&commit.root()?, table, vec![KeyRange::all()])?.blame(commit)
    }
}

impl TableHistory {
    /// For its rows as they are at `commit`.
    pub fn blame(mut self, commit: Commit) -> Result<Blame> {
        let table = self.rows_at(&commit)?.ok_or_else(|| Error::UnknownTable(self.name.clone()))?;
        if table.schema().is_keyless() {
            return Err(Error::Keyless(self.name));
        }
        let lines = vec![Line { commit, open_rows: table.row_count()? }];
        let (mut blame, mut line) = (Blame { table, verdicts: HashMap::default(), lines }, 0);
        while line < blame.lines.len() {
            if blame.lines[line].open_rows == 0 || !blame.step(line, &mut self)? {
                line += 1;
            }
        }
        Ok(blame)
    }
}

impl Blame {
    /// The table whose rows are blamed.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The table's primary key columns in key order, each batch with a commit for each of its rows.
    pub fn into_batches(self) -> Result<impl Iterator<Item = Result<(Batch, Vec<Commit>)>> + Send> {
        Ok(self.table.sorted_batches(&self.table.schema().key_positions())?.map(move |batch| {
            let batch = batch?;
            let commits = (0..batch.row_count).map(|row| match self.verdict(&key::of_values(&batch.row(row))) {
                Verdict::Commit(commit) => commit.clone(),
                Verdict::Line(line) => self.lines[*line].commit.clone(),
            });
            let commits = commits.collect();
            Ok((batch, commits))
        }))
    }

    fn verdict(&self, key: &[u8]) -> &Verdict {
        self.verdicts.get(key).unwrap_or(&Verdict::Line(0))
    }

    /// Deals with the rows that the line's commit changed, and moves to its parent. False if the line ends here.
    fn step(&mut self, line: usize, history: &mut TableHistory) -> Result<bool> {
        let commit = self.lines[line].commit.clone();
        let (Some(parent), merged) = (commit.parent(0)?, commit.parent(1)?) else { return Ok(false) };
        match (history.diff_by(&commit)?, merged) {
            (None, _) => {}
            // Listing every row of a first load would take as much memory as the keys.
            (Some(diff), None) if diff.adds_every_row() => return Ok(false),
            (Some(diff), None) => self.reassign(&diff, line, &Verdict::Commit(commit)).map(drop)?,
            (Some(diff), Some(merged)) => {
                let side = self.lines.len();
                let open_rows = self.reassign(&diff, line, &Verdict::Line(side))?;
                self.lines.push(Line { commit: merged.clone(), open_rows });
                if open_rows > 0 {
                    let diff = Diff::new(history.rows_at(&merged)?.as_ref(), history.rows_at(&commit)?.as_ref())?;
                    self.reassign(&diff, side, &Verdict::Commit(commit))?;
                }
            }
        }
        self.lines[line].commit = parent;
        Ok(true)
    }

    /// Gives the line's rows that the diff adds or modifies a new verdict, and counts them.
    fn reassign(&mut self, diff: &Diff, line: usize, verdict: &Verdict) -> Result<u64> {
        let (mut count, mut row) = (0, Vec::new());
        for batch in diff.batches()? {
            let batch = batch?;
            for key in batch.in_to.set_indices().map(|row| batch.key(row)) {
                if *self.verdict(key) == Verdict::Line(line) && self.table.get(key, &[], &mut row)? {
                    self.verdicts.insert(key.into(), verdict.clone());
                    count += 1;
                }
            }
        }
        self.lines[line].open_rows -= count;
        Ok(count)
    }
}
