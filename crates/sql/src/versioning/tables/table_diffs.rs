//! Diffs with a row for each table, column or statement.

use arrow_array::ArrayRef;
use coppice_repo::{Commit, DiffStat, Patch, PatchStatement, Revision, TableDelta};
use coppice_table::{ColumnPair, DiffCounts, Table};
use coppice_types::Value;

use super::commits::{changes_by, described};
use super::signed;
use crate::listing::{columns, row};
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, Stream, flatten, of_rows, stream};
use crate::versioning::fault::Result;

type Row = Vec<Value>;

/// The tables that differ between the revisions that `args` name.
fn deltas(source: &Source, args: &[String]) -> Result<([Revision; 2], Vec<TableDelta>)> {
    let ([from, to], table) = source.diff_arguments(args)?;
    let deltas = match table.map(|name| TableDelta::of_table(&from, &to, name)).transpose()? {
        Some(delta) => delta.differs()?.then_some(delta).into_iter().collect(),
        None => TableDelta::between(&from, &to)?,
    };
    Ok(([from, to], deltas))
}

/// At most one row for each table that differs.
fn by_table(
    source: &Source,
    args: &[String],
    header: &str,
    describe: fn(&TableDelta) -> Result<Option<Row>>,
) -> Result<SharedTable> {
    let (_, deltas) = deltas(source, args)?;
    Ok(of_rows(columns(header), move |_| {
        Ok(Box::new(deltas.clone().into_iter().filter_map(move |delta| describe(&delta).transpose())))
    }))
}

/// Empty for a side that lacks the table.
fn names(delta: &TableDelta) -> Row {
    [&delta.from, &delta.to].map(|side| side.as_ref().map_or("", |(name, _)| name).into()).into()
}

pub(super) fn summary(source: Source, args: &[String]) -> Result<SharedTable> {
    by_table(&source, args, "from_table_name, to_table_name, diff_type, data_change?, schema_change?", |delta| {
        Ok(Some([names(delta), row![delta.kind(), delta.has_data_change()?, delta.has_schema_change()]].concat()))
    })
}

pub(super) fn schemas(source: Source, args: &[String]) -> Result<SharedTable> {
    by_table(&source, args, "from_table_name, to_table_name, from_create_statement*, to_create_statement*", |delta| {
        let statement = |(name, table): &(String, Table)| table.create_statement(name) + ";";
        let statements = [&delta.from, &delta.to].map(|side| side.as_ref().map(statement).unwrap_or_default().into());
        Ok(delta.has_schema_change().then(|| [names(delta), statements.into()].concat()))
    })
}

pub(super) fn stat(source: Source, args: &[String]) -> Result<SharedTable> {
    let header = "table_name, rows_unmodified#, rows_added#, rows_deleted#, rows_modified#, cells_added#, \
                  cells_deleted#, cells_modified#, old_row_count#, new_row_count#, old_cell_count#, new_cell_count#";
    by_table(&source, args, header, |delta| {
        let stat = delta.stat()?;
        let DiffCounts { added, removed, modified, cells_modified } = stat.counts;
        let DiffStat { cells_added, cells_deleted, .. } = stat;
        let counts = [stat.rows_unmodified, added, removed, modified, cells_added, cells_deleted, cells_modified];
        let counts =
            counts.into_iter().chain([stat.old_rows, stat.new_rows, stat.old_cells, stat.new_cells]).enumerate();
        // With no key, only the rows added and deleted mean anything.
        let is_keyless = delta.to_table().or(delta.from_table()).is_some_and(|table| table.schema().is_keyless());
        let counts = counts.map(|(at, count)| (!is_keyless || matches!(at, 1 | 2)).then_some(count as i64).into());
        let has_change = added + removed + modified + cells_added + cells_deleted > 0;
        Ok(has_change.then(|| [delta.name().into()].into_iter().chain(counts).collect()))
    })
}

pub(super) fn patch(source: Source, args: &[String]) -> Result<SharedTable> {
    let (has_views, (ends, deltas)) = (source.diff_arguments(args)?.1.is_none(), deltas(&source, args)?);
    let patch = Patch::new(&ends[0], &ends[1], &deltas, |_| has_views)?;
    let hashes = ends.map(|end| Value::from(end.commit.map_or(end.name, |commit| commit.id().to_string())));
    let header = "statement_order#, from_commit_hash, to_commit_hash, table_name, diff_type, statement*";
    Ok(of_rows(columns(header), move |hints| {
        let wants_data = hints.texts("diff_type").is_none_or(|kinds| kinds.contains("data"));
        let hashes = hashes.to_vec();
        Ok(Box::new((1_i64..).zip(patch.statements(if wants_data { usize::MAX } else { 0 })).map(
            move |(order, statement)| {
                let PatchStatement { name, changes_rows, sql } = statement?;
                Ok([row![order], hashes.clone(), row![name, if changes_rows { "data" } else { "schema" }, sql]]
                    .concat())
            },
        )))
    }))
}

/// The rows that `describe` gives for each table that WORKING, STAGED and each commit changed. They go between
/// the table's name and the commit's details, and between those and the author's.
fn by_change(source: Source, header: &str, describe: fn(&TableDelta) -> Result<Vec<[Row; 2]>>) -> SharedTable {
    let rows = move |name: &str, commit: Option<&Commit>, deltas: Vec<TableDelta>| -> Result<Stream<Row>> {
        let details = commit.map_or(vec![Value::Null; 4], |commit| described(commit).split_off(1));
        let author = commit.map_or(vec![Value::Null; 3], |commit| signed(commit.author()));
        let mut rows = Vec::new();
        for delta in &deltas {
            let row = |[early, late]: [Row; 2]| {
                [row![name, delta.name()], early, details.clone(), late, author.clone()].concat()
            };
            rows.extend(describe(delta)?.into_iter().map(row));
        }
        Ok(stream(rows))
    };
    of_rows(columns(header), move |hints| {
        let snapshot = source.snapshot.clone();
        let uncommitted = flatten(stream(vec![["STAGED", "WORKING"], ["HEAD", "STAGED"]]), move |[from, to]| {
            rows(to, None, TableDelta::between(&snapshot.revision(from)?, &snapshot.revision(to)?)?)
        });
        let committed = flatten(source.commits_of_head(hints, "commit_hash")?, move |commit| {
            rows(&commit.id().to_string(), Some(&commit), changes_by(&commit)?)
        });
        Ok(Box::new(uncommitted.chain(committed)))
    })
}

pub(super) fn by_commit(source: Source) -> SharedTable {
    let header = "commit_hash, table_name, committer, email, date~, message*, data_change?, schema_change?, \
                  author, author_email, author_date~";
    by_change(source, header, |delta| Ok(vec![[Vec::new(), row![delta.has_data_change()?, delta.has_schema_change()]]]))
}

pub(super) fn columns_by_commit(source: Source) -> SharedTable {
    let header = "commit_hash, table_name, column_name, committer, email, date~, message*, diff_type, \
                  author, author_email, author_date~";
    by_change(source, header, |delta| {
        let diff = delta.diff()?;
        let has_both = delta.from.is_some() && delta.to.is_some();
        let mut has_new_values = vec![false; diff.pairs().len()];
        for batch in has_both.then(|| diff.batches()).transpose()?.into_iter().flatten() {
            let batch = batch?;
            let lone_rows = &batch.in_from ^ &batch.in_to;
            for ((pair, changed), is_changed) in diff.pairs().iter().zip(&batch.changed).zip(&mut has_new_values) {
                let cells = pair.from.map(|at| &batch.from[at]).into_iter().chain(pair.to.map(|at| &batch.to[at]));
                let has_lone_value = |cells: &ArrayRef| lone_rows.set_indices().any(|row| cells.is_valid(row));
                *is_changed = *is_changed || changed.count_set_bits() > 0 || cells.into_iter().any(has_lone_value);
            }
        }
        let describe = |(ColumnPair { from, to }, has_new_values): (&ColumnPair, bool)| {
            let column = |table: Option<&Table>, at: &Option<usize>| Some(table?.schema().columns[(*at)?].clone());
            let (column, kind) = match (column(delta.from_table(), from), column(delta.to_table(), to)) {
                (Some(old), Some(new)) if !has_new_values && old.definition() == new.definition() => return None,
                (Some(_), Some(new)) => (new, "modified"),
                (None, new) => (new?, "added"),
                (Some(old), None) => (old, "removed"),
            };
            Some([row![column.name], row![kind]])
        };
        Ok(diff.pairs().iter().zip(has_new_values).filter_map(describe).collect())
    })
}
