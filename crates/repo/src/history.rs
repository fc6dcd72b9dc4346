//! One table through many commits: its rows at each, and what each changed.

use coppice_store::ChunkId;
use coppice_table::{Diff, Excerpts, KeyRange, Table};

use crate::{Commit, Result, Root};

/// Follows a table, or its rows in some ranges of the primary key, through renames. It is quickest when asked
/// about commits in the order of a `Log`.
pub struct TableHistory {
    root: Root,
    pub(crate) name: String,
    excerpts: Excerpts,
    /// The table that was cut down last. A commit's parent is the next commit, and most leave the table alone.
    last: Option<(ChunkId, Table)>,
}

impl TableHistory {
    /// Of the table that `root` has under `name`. A version with another primary key gives all of its rows,
    /// whatever the ranges.
    pub fn new(root: &Root, name: &str, ranges: Vec<KeyRange>) -> Result<Self> {
        let excerpts = Excerpts::new(root.existing_table(name)?.schema().clone(), ranges);
        Ok(Self { root: root.clone(), name: name.to_owned(), excerpts, last: None })
    }

    /// `None` if the commit lacks the table.
    pub fn rows_at(&mut self, commit: &Commit) -> Result<Option<Table>> {
        self.rows_in(&commit.root()?)
    }

    /// The rows in the commit's first parent and in the commit, stored so that their diff is as small as the
    /// change. `None` if they are certain to be equal.
    pub fn change_by(&mut self, commit: &Commit) -> Result<Option<[Option<Table>; 2]>> {
        let after = self.rows_in(&commit.uncompacted_root()?)?;
        let before = commit.parent(0)?.map(|parent| self.rows_at(&parent)).transpose()?.flatten();
        Ok(match (&before, &after) {
            (None, None) => None,
            (Some(before), Some(after)) if before.is_clone_of(after) => None,
            _ => Some([before, after]),
        })
    }

    pub(crate) fn diff_by(&mut self, commit: &Commit) -> Result<Option<Diff>> {
        Ok(self.change_by(commit)?.map(|[from, to]| Diff::new(from.as_ref(), to.as_ref())).transpose()?)
    }

    fn rows_in(&mut self, root: &Root) -> Result<Option<Table>> {
        let Some(name) = root.counterpart(&self.name, &self.root) else { return Ok(None) };
        let chunk = root.tables[name].chunk().expect("a commit's tables are saved");
        let table = match self.last.take().filter(|(last, _)| *last == chunk.id()) {
            Some((_, table)) => table,
            None => self.excerpts.of(chunk)?,
        };
        Ok(Some(self.last.insert((chunk.id(), table)).1.clone()))
    }
}
