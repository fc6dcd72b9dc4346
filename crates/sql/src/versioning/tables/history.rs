//! A table's rows in every commit, and the commit that last changed each.

use arrow_array::{ArrayRef, new_null_array};
use coppice_repo::{Commit, Error as Refusal, TableHistory};
use coppice_table::{Batch, Schema, Table};
use coppice_types::{ColumnBuilder, SqlType, Value, convert, convert_array, repeat_value, value_at};

use crate::listing::{columns, row};
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, Stream, flatten, of_batches, of_rows, stream};
use crate::versioning::fault::Result;

/// Up to this many rows are kept for the next commit, which most likely has the same.
const KEPT_ROWS_MAX: u64 = 8192;

/// An old version's values as the type that the column has now. One that does not fit it is NULL.
pub(super) fn as_column(values: &ArrayRef, from: &SqlType, to: &SqlType) -> ArrayRef {
    convert_array(values, from, to).unwrap_or_else(|_| {
        let values: Vec<_> =
            (0..values.len()).map(|row| convert(value_at(values, row), to).unwrap_or_default()).collect();
        ColumnBuilder::collect(to, &values)
    })
}

/// A version's rows, in the columns of `shown` at `positions`.
fn read_as(version: &Table, shown: &Schema, positions: &[usize]) -> Result<Stream<Batch>> {
    let own = version.schema().clone();
    let wanted = positions.iter().map(|position| &shown.columns[*position]);
    let wanted: Vec<_> = wanted.map(|column| (own.counterpart(column, shown), column.ty.clone())).collect();
    let batches = version.sorted_batches(&wanted.iter().filter_map(|(at, _)| *at).collect::<Vec<_>>())?;
    Ok(Box::new(batches.map(move |batch| {
        let Batch { columns, row_count } = batch?;
        let mut stored = columns.iter();
        let column = |(at, ty): &(Option<usize>, SqlType)| match at.and_then(|at| Some((at, stored.next()?))) {
            Some((at, values)) => as_column(values, &own.columns[at].ty, ty),
            None => new_null_array(&ty.arrow(), row_count),
        };
        Ok(Batch { columns: wanted.iter().map(column).collect(), row_count })
    })))
}

pub(super) fn rows(source: Source, name: String, table: Table) -> SharedTable {
    let (shown, details) = (table.schema().clone(), columns("commit_hash, committer, commit_date~"));
    of_batches([shown.columns.clone(), details.clone()].concat(), move |positions, hints| {
        let mut history = TableHistory::new(source.snapshot.working_root()?, &name, hints.key_ranges(&shown, &[0]))?;
        let (shown, width) = (shown.clone(), shown.columns.len());
        let cells: Vec<_> = positions.iter().copied().filter(|position| *position < width).collect();
        let mut kept: Option<(Table, Vec<Batch>)> = None;
        let batches = flatten(source.commits_of_head(hints, "commit_hash")?, move |commit: Commit| {
            let batches = match (history.rows_at(&commit)?, &kept) {
                (None, _) => stream(Vec::new()),
                (Some(version), Some((last, batches))) if last.is_clone_of(&version) => stream(batches.clone()),
                (Some(version), _) if version.row_count()? > KEPT_ROWS_MAX => read_as(&version, &shown, &cells)?,
                (Some(version), _) => {
                    let batches = read_as(&version, &shown, &cells)?.collect::<Result<_>>()?;
                    stream(kept.insert((version, batches)).1.clone())
                }
            };
            Ok(Box::new(batches.map(move |batch| Ok((commit.clone(), batch?)))))
        });
        let (positions, details) = (positions.to_vec(), details.clone());
        Ok(Box::new(batches.map(move |item| {
            let (commit, Batch { columns, row_count }) = item?;
            let committer = commit.committer();
            let values = row![commit.id().to_string(), committer.name.as_str(), Value::DateTime(committer.micros)];
            let mut cells = columns.into_iter();
            let column = |position: &usize| match position.checked_sub(width) {
                Some(detail) => Some(repeat_value(&values[detail], &details[detail].ty, row_count)),
                None => cells.next(),
            };
            Ok(Batch { columns: positions.iter().filter_map(column).collect(), row_count })
        })))
    })
}

/// Of the rows at HEAD.
pub(super) fn blame(source: Source, name: String) -> Result<SharedTable> {
    let head = source.snapshot.head()?;
    let root = head.root()?;
    let is_committed = root.contains(&name);
    let schema =
        if is_committed { &root } else { source.snapshot.working_root()? }.existing_table(&name)?.schema().clone();
    if schema.is_keyless() {
        return Err(Refusal::Keyless(name).into());
    }
    let key: Vec<_> = schema.key_positions().into_iter().map(|position| schema.columns[position].clone()).collect();
    let key_schema = Schema::new(key.clone(), &(0..key.len()).collect::<Vec<_>>());
    Ok(of_rows([key, columns("commit, commit_date~, committer, email, message*")].concat(), move |hints| {
        if !is_committed {
            return Ok(stream(Vec::new()));
        }
        let blame = TableHistory::new(&root, &name, hints.key_ranges(&key_schema, &[0]))?.blame(head.clone())?;
        Ok(flatten(blame.into_batches()?.map(|batch| Ok(batch?)), |(keys, commits)| {
            let row = |(row, commit): (usize, &Commit)| {
                let who = commit.committer();
                let (hash, date) = (commit.id().to_string(), Value::DateTime(who.micros));
                [keys.row(row), row![hash, date, who.name.as_str(), who.email.as_str(), commit.message()]].concat()
            };
            Ok(stream(commits.iter().enumerate().map(row).collect()))
        }))
    }))
}
