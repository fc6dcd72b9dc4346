//! Diffs with a row for each row that differs.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringViewArray, new_null_array};
use coppice_repo::{Commit, Revision, TableDelta, TableHistory};
use coppice_table::{Batch, Column, Diff, DiffBatch, KeyRange, Schema, Table};
use coppice_types::{SqlType, Value, repeat_value};

use super::history::as_column;
use super::prefixed;
use crate::listing::columns;
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, Stream, flatten, of_batches, stream};
use crate::versioning::fault::{Result, refuse};
use crate::versioning::hints::Hints;

const FROM: usize = 0;
const TO: usize = 1;

/// Where a column's values come from. A side is `FROM` or `TO`.
#[derive(Clone)]
enum Origin {
    /// The side, and the column's position in the schema that the side is shown with.
    Cell(usize, Arc<Schema>, usize),
    Commit(usize),
    CommitDate(usize),
    DiffType,
    Number,
    IsStaged,
}

/// The columns of a result, with their origins.
#[derive(Clone, Default)]
struct Layout(Vec<(Column, Origin)>);

/// One diff, and how its two ends are shown.
struct Step {
    diff: Diff,
    schemas: [Option<Arc<Schema>>; 2],
    names: [Value; 2],
    dates: [Value; 2],
}

impl Step {
    fn new(diff: Diff, tables: [Option<&Table>; 2], names: [String; 2], commits: [Option<&Commit>; 2]) -> Self {
        let dates = commits.map(|commit| commit.map(|commit| Value::DateTime(commit.committer().micros)).into());
        Self {
            diff,
            schemas: tables.map(|table| table.map(Table::schema).cloned()),
            names: names.map(Into::into),
            dates,
        }
    }

    /// `ranges` are of the primary key of `shown`.
    fn of_delta(delta: &TableDelta, ends: &[Revision; 2], shown: &Schema, ranges: &[KeyRange]) -> Result<Self> {
        let tables = [delta.from_table(), delta.to_table()];
        let mut diff = delta.diff()?.clone();
        if tables.iter().flatten().all(|table| table.schema().has_key_of(shown)) {
            diff = diff.within(ranges)?;
        }
        let names = ends.each_ref().map(|end| end.name.clone());
        Ok(Self::new(diff, tables, names, ends.each_ref().map(|end| end.commit.as_ref())))
    }

    fn column(&self, batch: &DiffBatch, origin: &Origin, ty: &SqlType, first_number: i64) -> ArrayRef {
        let row_count = batch.row_count();
        match origin {
            Origin::Cell(side, shown, position) => {
                let column = &shown.columns[*position];
                let own = self.schemas[*side].as_ref().and_then(|own| Some((own, own.counterpart(column, shown)?)));
                own.map_or_else(
                    || new_null_array(&ty.arrow(), row_count),
                    |(own, at)| as_column(&[&batch.from, &batch.to][*side][at], &own.columns[at].ty, ty),
                )
            }
            Origin::Commit(side) => repeat_value(&self.names[*side], ty, row_count),
            Origin::CommitDate(side) => repeat_value(&self.dates[*side], ty, row_count),
            Origin::DiffType => Arc::new(StringViewArray::from_iter_values((0..row_count).map(|row| batch.kind(row)))),
            Origin::Number => Arc::new(Int64Array::from_iter_values((first_number..).take(row_count))),
            Origin::IsStaged => repeat_value(&(self.names[TO].as_str() == Some("STAGED")).into(), ty, row_count),
        }
    }
}

impl Layout {
    fn with(mut self, header: &str, origins: impl IntoIterator<Item = Origin>) -> Self {
        self.0.extend(columns(header).into_iter().zip(origins));
        self
    }

    fn with_cells(mut self, side: usize, schema: &Arc<Schema>) -> Self {
        let columns = prefixed(["from_", "to_"][side], schema).into_iter().enumerate();
        self.0.extend(columns.map(|(position, column)| (column, Origin::Cell(side, schema.clone(), position))));
        self
    }

    fn of_diff(from: &Arc<Schema>, to: &Arc<Schema>) -> Self {
        let ends = |side| [Origin::Commit(side), Origin::CommitDate(side)];
        let layout = Self::default().with_cells(TO, to).with("to_commit, to_commit_date~", ends(TO));
        layout
            .with_cells(FROM, from)
            .with("from_commit, from_commit_date~", ends(FROM))
            .with("diff_type", [Origin::DiffType])
    }

    /// `steps` is given the ranges of the key of `shown` that the filters allow.
    fn into_table(
        self,
        shown: Arc<Schema>,
        steps: impl Fn(Hints, Vec<KeyRange>) -> Result<Stream<Step>> + Send + Sync + 'static,
    ) -> SharedTable {
        let is_start =
            |origin: &Origin| matches!(origin, Origin::Cell(_, schema, 0) if schema.columns == shown.columns);
        let starts: Vec<_> = (0..self.0.len()).filter(|position| is_start(&self.0[*position].1)).collect();
        of_batches(self.0.iter().map(|(column, _)| column.clone()).collect(), move |positions, hints| {
            let wanted: Vec<_> = positions.iter().map(|position| self.0[*position].clone()).collect();
            // A row's number must not depend on the filters.
            let is_numbered = wanted.iter().any(|(_, origin)| matches!(origin, Origin::Number));
            let ranges = if is_numbered { vec![KeyRange::all()] } else { hints.key_ranges(&shown, &starts) };
            let batches = flatten(steps(hints, ranges)?, |step| {
                let step = Arc::new(step);
                Ok(Box::new(step.diff.batches()?.map(move |batch| Ok((step.clone(), batch?)))))
            });
            let mut number = 0;
            Ok(Box::new(batches.map(move |item| {
                let (step, batch) = item?;
                let columns = wanted.iter().map(|(column, origin)| step.column(&batch, origin, &column.ty, number));
                let batch = Batch { columns: columns.collect(), row_count: batch.row_count() };
                number += batch.row_count as i64;
                Ok(batch)
            })))
        })
    }
}

/// Each side has its own revision's columns.
pub(super) fn between(source: Source, args: &[String]) -> Result<SharedTable> {
    let (ends, Some(name)) = source.diff_arguments(args)? else { return refuse("give a table after the revisions") };
    let delta = TableDelta::of_table(&ends[FROM], &ends[TO], name)?;
    let schemas: Vec<_> = delta.from_table().into_iter().chain(delta.to_table()).map(Table::schema).collect();
    let (from, to) = (schemas[0], schemas[schemas.len() - 1].clone());
    Ok(Layout::of_diff(from, &to)
        .into_table(to.clone(), move |_, ranges| Ok(stream(vec![Step::of_delta(&delta, &ends, &to, &ranges)?]))))
}

/// The step between two revisions, if either has the table.
fn step_between(ends: [Revision; 2], name: &str, shown: &Schema, ranges: &[KeyRange]) -> Result<Option<Step>> {
    match TableDelta::of_table(&ends[FROM], &ends[TO], name) {
        Err(coppice_repo::Error::UnknownTable(_)) => Ok(None),
        delta => Step::of_delta(&delta?, &ends, shown, ranges).map(Some),
    }
}

/// The revisions come from the filters.
pub(super) fn between_filtered(source: Source, name: String, table: Table) -> SharedTable {
    Layout::of_diff(table.schema(), table.schema()).into_table(table.schema().clone(), move |hints, ranges| {
        let end = |column| match hints.texts(column).map(Vec::from_iter).as_deref() {
            Some([revision]) => Ok(source.snapshot.revision(revision)?),
            _ => refuse(format_args!("coppice_commit_diff_{name} must be filtered to a single {column}")),
        };
        let step = step_between([end("from_commit")?, end("to_commit")?], &name, table.schema(), &ranges)?;
        Ok(stream(step.into_iter().collect()))
    })
}

/// What is uncommitted, and then each commit against its first parent.
pub(super) fn by_commit(source: Source, name: String, table: Table) -> SharedTable {
    Layout::of_diff(table.schema(), table.schema()).into_table(table.schema().clone(), move |hints, ranges| {
        let snapshot = &source.snapshot;
        let ends = [Revision::of(snapshot.head()?)?, snapshot.revision("WORKING")?];
        let uncommitted = step_between(ends, &name, table.schema(), &ranges)?;
        let mut history = TableHistory::new(snapshot.working_root()?, &name, ranges)?;
        let parents = hints.texts("from_commit");
        let mut step = move |commit: Commit| {
            let Some(parent) = commit.parent_ids().next() else { return Ok(None) };
            if parents.as_ref().is_some_and(|wanted| !wanted.contains(&parent.to_string())) {
                return Ok(None);
            }
            let Some([from, to]) = history.change_by(&commit)? else { return Ok(None) };
            let (tables, names) = ([from.as_ref(), to.as_ref()], [parent, commit.id()].map(|id| id.to_string()));
            let diff = Diff::new(tables[FROM], tables[TO])?;
            Ok(Some(Step::new(diff, tables, names, [commit.parent(0)?.as_ref(), Some(&commit)])))
        };
        let commits = source.commits_of_head(hints, "to_commit")?;
        let committed = commits.filter_map(move |commit| commit.and_then(&mut step).transpose());
        Ok(Box::new(uncommitted.map(Ok).into_iter().chain(committed)))
    })
}

/// The staged changes, and then the others.
pub(super) fn workspace(Source { snapshot, .. }: Source, name: String, table: Table) -> SharedTable {
    let layout =
        Layout::default().with("id#, staged?, diff_type", [Origin::Number, Origin::IsStaged, Origin::DiffType]);
    let schema = table.schema().clone();
    layout.with_cells(TO, &schema).with_cells(FROM, &schema).into_table(schema, move |_, ranges| {
        let mut steps = Vec::new();
        for [from, to] in [["HEAD", "STAGED"], ["STAGED", "WORKING"]] {
            let ends = [snapshot.revision(from)?, snapshot.revision(to)?];
            steps.extend(step_between(ends, &name, table.schema(), &ranges)?);
        }
        Ok(stream(steps))
    })
}
