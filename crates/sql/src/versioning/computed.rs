//! Tables whose rows are computed as they are read, so that a LIMIT or a filter saves the work.

use std::sync::Arc;

use arrow_select::concat::concat;
use coppice_dialect::bind::{Batches, VirtualTable};
use coppice_expr::Expr;
use coppice_table::{Batch, Column, Schema};
use coppice_types::{ColumnBuilder, Value};

use super::fault::Result;
use super::hints::Hints;
use crate::listing::columns;

/// The first batch is small because the first few rows of a history are often all that is wanted.
const FIRST_BATCH_ROWS: usize = 32;
const BATCH_ROWS_MAX: usize = 4096;

pub(super) type Stream<T> = Box<dyn Iterator<Item = Result<T>> + Send>;
pub(super) type SharedTable = Arc<dyn VirtualTable>;

struct Computed<F> {
    schema: Arc<Schema>,
    read: F,
}

/// `read` gives the columns at some positions.
pub(super) fn of_batches(
    columns: Vec<Column>,
    read: impl Fn(&[usize], Hints) -> Result<Stream<Batch>> + Send + Sync + 'static,
) -> SharedTable {
    // A column may come from two versions of one table, so it keeps only its name and type.
    let columns = columns.into_iter().map(|column| Column::new(column.name, column.ty)).collect();
    Arc::new(Computed { schema: Arc::new(Schema::new(columns, &[])), read })
}

/// `read` gives whole rows.
pub(super) fn of_rows(
    columns: Vec<Column>,
    read: impl Fn(Hints) -> Result<Stream<Vec<Value>>> + Send + Sync + 'static,
) -> SharedTable {
    let types: Vec<_> = columns.iter().map(|column| column.ty.clone()).collect();
    of_batches(columns, move |positions, hints| {
        let (mut rows, mut size) = (read(hints)?.fuse(), FIRST_BATCH_ROWS);
        let wanted: Vec<_> = positions.iter().map(|position| (*position, types[*position].clone())).collect();
        let mut next = move || {
            let rows = rows.by_ref().take(size).collect::<Result<Vec<_>>>()?;
            size = BATCH_ROWS_MAX.min(size * 2);
            let columns = wanted.iter().map(|(at, ty)| ColumnBuilder::collect(ty, rows.iter().map(|row| &row[*at])));
            Ok((!rows.is_empty()).then(|| Batch { columns: columns.collect(), row_count: rows.len() }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    })
}

/// For a short list. `header` is as for `Listing::new`.
pub(super) fn of_list(header: &str, list: impl Fn() -> Result<Vec<Vec<Value>>> + Send + Sync + 'static) -> SharedTable {
    of_rows(columns(header), move |_| Ok(Box::new(list()?.into_iter().map(Ok))))
}

/// Each item's own stream, one after another.
pub(super) fn flatten<T, U: Send + 'static>(
    items: impl Iterator<Item = Result<T>> + Send + 'static,
    mut expand: impl FnMut(T) -> Result<Stream<U>> + Send + 'static,
) -> Stream<U> {
    let failed = |fault| -> Stream<U> { Box::new(std::iter::once(Err(fault))) };
    Box::new(items.flat_map(move |item| item.and_then(&mut expand).unwrap_or_else(failed)))
}

pub(super) fn stream<T: Send + 'static>(items: Vec<T>) -> Stream<T> {
    Box::new(items.into_iter().map(Ok))
}

/// A history gives a row or two for each commit, and a query pays for each batch.
fn coalesced(batches: Stream<Batch>) -> impl Iterator<Item = Result<Batch>> + Send {
    let (mut batches, mut size) = (batches.fuse(), FIRST_BATCH_ROWS);
    let mut next = move || {
        let (mut parts, mut row_count) = (Vec::new(), 0);
        while row_count < size
            && let Some(batch) = batches.next().transpose()?
        {
            row_count += batch.row_count;
            parts.push(batch.columns);
        }
        size = BATCH_ROWS_MAX.min(size * 2);
        let Some(width) = parts.first().map(Vec::len) else { return Ok(None) };
        let column = |at: usize| concat(&parts.iter().map(|columns| columns[at].as_ref()).collect::<Vec<_>>());
        let columns = (0..width).map(column).collect::<Result<_, _>>().map_err(coppice_table::Error::from)?;
        Ok(Some(Batch { columns, row_count }))
    };
    std::iter::from_fn(move || next().transpose())
}

impl<F: Fn(&[usize], Hints) -> Result<Stream<Batch>> + Send + Sync> VirtualTable for Computed<F> {
    fn schema(&self) -> Arc<Schema> {
        self.schema.clone()
    }

    fn read(&self, positions: &[usize], filters: &[Expr]) -> crate::Result<Batches> {
        let batches = (self.read)(positions, Hints::new(&self.schema, filters))?;
        Ok(Box::new(coalesced(batches).map(|batch| Ok(batch?))))
    }
}
