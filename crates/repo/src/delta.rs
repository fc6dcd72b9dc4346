//! Which tables differ between two revisions, and the cheapest way to their rows' diff.

use std::sync::OnceLock;

use coppice_table::{Diff, DiffCounts, Table};

use crate::{Commit, Error, Result, Revision, Root, Snapshot};

/// Up to this many rows, a diff is not worth looking for a better way.
const CHEAP_DIFF_ROWS: u64 = 512;

/// One table in two revisions. At least one has it.
#[derive(Clone)]
pub struct TableDelta {
    pub from: Option<(String, Table)>,
    pub to: Option<(String, Table)>,
    commits: Option<(Commit, Commit)>,
    diff: OnceLock<Diff>,
}

/// A diff in numbers. Cells include those of key columns.
pub struct DiffStat {
    pub counts: DiffCounts,
    pub rows_unmodified: u64,
    pub cells_added: u64,
    pub cells_deleted: u64,
    pub old_rows: u64,
    pub new_rows: u64,
    pub old_cells: u64,
    pub new_cells: u64,
}

impl TableDelta {
    /// The tables that differ in name, schema or rows, by name.
    pub fn between(from: &Revision, to: &Revision) -> Result<Vec<Self>> {
        let mut deltas = Vec::new();
        for (old, new) in paired_names(&from.root, &to.root) {
            if old.zip(new).is_none_or(|(old, new)| old != new || !from.root.stores_alike(&to.root, new)) {
                let delta = Self::new(from, old, to, new)?;
                if delta.differs()? {
                    deltas.push(delta);
                }
            }
        }
        deltas.sort_by(|left, right| left.name().cmp(right.name()));
        Ok(deltas)
    }

    /// The table that has this name in `to`, or else in `from`, whether or not it differs.
    pub fn of_table(from: &Revision, to: &Revision, name: &str) -> Result<Self> {
        if to.root.tables.contains_key(name) {
            Self::new(from, from.root.counterpart(name, &to.root), to, Some(name))
        } else if from.root.tables.contains_key(name) {
            Self::new(from, Some(name), to, to.root.counterpart(name, &from.root))
        } else {
            Err(Error::UnknownTable(name.to_owned()))
        }
    }

    fn new(from: &Revision, old: Option<&str>, to: &Revision, new: Option<&str>) -> Result<Self> {
        let side = |revision: &Revision, name: Option<&str>| {
            name.map(|name| revision.root.existing_table(name).map(|table| (name.to_owned(), table))).transpose()
        };
        let commits = from.commit.clone().zip(to.commit.clone());
        Ok(Self { from: side(from, old)?, to: side(to, new)?, commits, diff: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        self.to.as_ref().or(self.from.as_ref()).map_or("", |(name, _)| name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.from.iter().chain(&self.to).map(|(name, _)| name.as_str())
    }

    pub fn from_table(&self) -> Option<&Table> {
        self.from.as_ref().map(|(_, table)| table)
    }

    pub fn to_table(&self) -> Option<&Table> {
        self.to.as_ref().map(|(_, table)| table)
    }

    pub fn differs(&self) -> Result<bool> {
        Ok(self.has_schema_change() || self.has_data_change()?)
    }

    pub fn is_renamed(&self) -> bool {
        self.names().any(|name| name != self.name())
    }

    /// Whether its CREATE TABLE statement differs, if only in the name.
    pub fn has_schema_change(&self) -> bool {
        self.is_renamed()
            || self.from_table().zip(self.to_table()).is_none_or(|(from, to)| !from.schema().looks_like(to.schema()))
    }

    pub fn has_data_change(&self) -> Result<bool> {
        Ok(!self.diff()?.is_empty()?)
    }

    pub fn stat(&self) -> Result<DiffStat> {
        let size = |table: Option<&Table>| {
            table.map_or(Ok((0, 0)), |table| table.row_count().map(|rows| (rows, table.schema().columns.len() as u64)))
        };
        let ((old_rows, old_width), (new_rows, new_width)) = (size(self.from_table())?, size(self.to_table())?);
        let counts = self.diff()?.counts()?;
        let kept_rows = old_rows - counts.removed;
        Ok(DiffStat {
            counts,
            rows_unmodified: kept_rows - counts.modified,
            cells_added: counts.added * new_width + kept_rows * new_width.saturating_sub(old_width),
            cells_deleted: counts.removed * old_width + kept_rows * old_width.saturating_sub(new_width),
            old_rows,
            new_rows,
            old_cells: old_rows * old_width,
            new_cells: new_rows * new_width,
        })
    }

    /// `added`, `dropped`, `renamed` or `modified`.
    pub fn kind(&self) -> &'static str {
        match (&self.from, &self.to) {
            (None, _) => "added",
            (_, None) => "dropped",
            _ if self.is_renamed() => "renamed",
            _ => "modified",
        }
    }

    pub fn diff(&self) -> Result<&Diff> {
        match self.diff.get() {
            Some(diff) => Ok(diff),
            None => self.cheapest_diff().map(|diff| self.diff.get_or_init(|| diff)),
        }
    }

    fn cheapest_diff(&self) -> Result<Diff> {
        let direct = Diff::new(self.from_table(), self.to_table())?;
        let Some((from, to)) =
            self.commits.as_ref().filter(|_| direct.cost_rows() > CHEAP_DIFF_ROWS && self.names().count() == 2)
        else {
            return Ok(direct);
        };
        // Each commit that compacted also kept its rows as they were, which gives a way round the rewritten groups.
        let (mut steps, mut budget_rows) = (Vec::new(), direct.cost_rows() / 4);
        let mut ends = [(from.clone(), self.from_table().cloned()), (to.clone(), self.to_table().cloned())];
        while ends[0].0 != ends[1].0 {
            let (commit, table) = &mut ends[usize::from(ends[1].0.height() >= ends[0].0.height())];
            if commit.has_compacted() {
                steps.push((commit.root()?.table(self.name())?, table.take()));
                *table = commit.uncompacted_root()?.table(self.name())?;
            }
            // Reading a commit costs about what a few rows do.
            let Some((parent, rest)) = commit.first_parent_at_hand()?.zip(budget_rows.checked_sub(16)) else {
                return Ok(direct);
            };
            (*commit, budget_rows) = (parent, rest);
        }
        let [(_, from_end), (_, to_end)] = ends;
        steps.push((from_end, to_end));
        let mut diffs = Vec::new();
        for step in steps {
            let (Some(from), Some(to)) = step else { return Ok(direct) };
            let diff = Diff::new(Some(&from), Some(&to))?;
            let Some(rest) = budget_rows.checked_sub(diff.cost_rows()) else { return Ok(direct) };
            budget_rows = rest;
            diffs.push(diff);
        }
        Ok(direct.along(&diffs)?)
    }
}

/// Each table's name in the two roots.
pub(crate) fn paired_names<'a>(from: &'a Root, to: &'a Root) -> Vec<(Option<&'a str>, Option<&'a str>)> {
    let mut pairs: Vec<_> = to.table_names().map(|name| (from.counterpart(name, to), Some(name))).collect();
    pairs.extend(from.table_names().filter(|name| to.counterpart(name, from).is_none()).map(|name| (Some(name), None)));
    pairs
}

/// A table or view with uncommitted changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusEntry {
    pub name: String,
    pub renamed_from: Option<String>,
    pub is_staged: bool,
    /// `new table`, `modified`, `deleted`, `renamed`, `conflict`, `schema conflict` or `constraint violation`.
    pub status: &'static str,
}

/// The tables and views whose contents differ.
pub(crate) fn changes(from: &Root, to: &Root) -> Result<Vec<StatusEntry>> {
    let revision = |root: &Root| Revision { root: root.clone(), ..Revision::empty() };
    let entry = |name: &str, renamed_from: Option<String>, in_from: bool, in_to: bool| {
        let status = match (in_from, in_to) {
            (false, _) => "new table",
            (_, false) => "deleted",
            _ if renamed_from.is_some() => "renamed",
            _ => "modified",
        };
        StatusEntry { name: name.to_owned(), renamed_from, is_staged: false, status }
    };
    let mut entries = Vec::new();
    for delta in TableDelta::between(&revision(from), &revision(to))? {
        let renamed_from = delta.names().find(|name| *name != delta.name()).map(str::to_owned);
        entries.push(entry(delta.name(), renamed_from, delta.from.is_some(), delta.to.is_some()));
    }
    for name in from.names_stored_apart(to).into_iter().filter(|name| from.view(name) != to.view(name)) {
        entries.push(entry(&name, None, from.view(&name).is_some(), to.view(&name).is_some()));
    }
    Ok(entries)
}

/// The names under which contents differ, both names of a renamed table among them.
pub(crate) fn changed_names(from: &Root, to: &Root) -> Result<Vec<String>> {
    Ok(changes(from, to)?.into_iter().flat_map(|entry| entry.renamed_from.into_iter().chain([entry.name])).collect())
}

impl Snapshot {
    /// Staged changes, then unstaged ones.
    pub fn status(&self) -> Result<Vec<StatusEntry>> {
        let mut entries = changes(&self.head()?.root()?, self.staged_root()?)?;
        entries.iter_mut().for_each(|entry| entry.is_staged = true);
        let mut unstaged = changes(self.staged_root()?, self.working_root()?)?;
        let ignored = self.ignored_tables()?;
        unstaged.retain(|entry| !ignored.contains(&entry.name));
        for (name, status) in self.unresolved()?.statuses() {
            unstaged.retain(|entry| entry.name != name);
            entries.push(StatusEntry { name: name.to_owned(), renamed_from: None, is_staged: false, status });
        }
        entries.extend(unstaged);
        Ok(entries)
    }

    /// The names of the tables and views with staged or unstaged changes.
    pub(crate) fn uncommitted_names(&self) -> Result<Vec<String>> {
        let staged = self.staged_root()?;
        let mut names =
            [changed_names(&self.head()?.root()?, staged)?, changed_names(staged, self.working_root()?)?].concat();
        names.sort();
        names.dedup();
        Ok(names)
    }
}
