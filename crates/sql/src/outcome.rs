//! What a statement gives back.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use coppice_dialect::plan::BoundQuery;
use coppice_expr::TimeZone;
use coppice_rows::RowBuffer;
use coppice_table::Batch;
use coppice_types::{SqlType, Value};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::process::{Process, block_on};
use crate::{Error, Result};

pub enum Outcome {
    Done(Summary),
    Rows(Rows),
    Batches(Batches),
    /// LOAD DATA LOCAL: get this file from the client, and pass it to `Session::load_local`.
    LocalFile(crate::LocalLoad),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub affected_rows: u64,
    pub last_insert_id: u64,
    /// MySQL's line of counts, such as `Rows matched: 1  Changed: 1  Warnings: 0`.
    pub info: String,
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub origin: Option<ColumnOrigin>,
}

/// The table column that a result column shows unchanged.
#[derive(Clone, Debug)]
pub struct ColumnOrigin {
    pub database: String,
    pub table: String,
    pub table_alias: String,
    pub column: String,
    pub is_primary_key: bool,
    pub is_auto_increment: bool,
}

impl ResultColumn {
    pub(crate) fn all_of(query: &BoundQuery) -> Arc<[Self]> {
        let describe = |column: &coppice_dialect::plan::ResultColumn| {
            let origin = column.origin.as_ref().and_then(|origin| {
                let slot = &query.tables[origin.slot];
                let stored = slot.schema.columns.get(origin.position)?;
                Some(ColumnOrigin {
                    database: slot.database.clone(),
                    table: slot.name.clone(),
                    table_alias: origin.alias.to_string(),
                    column: stored.name.clone(),
                    is_primary_key: slot.schema.primary_key.contains(&stored.id),
                    is_auto_increment: stored.auto_increment,
                })
            });
            Self { name: column.name.clone(), ty: column.ty.clone(), nullable: column.nullable, origin }
        };
        query.columns.iter().map(describe).collect()
    }
}

impl Outcome {
    pub(crate) fn done() -> Self {
        Self::Done(Summary::default())
    }

    /// Shows each row to `visit`, whichever way the result is held.
    pub fn for_each_row<E: From<Error>>(self, mut visit: impl FnMut(&[Value]) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Rows(rows) => rows.iter().try_for_each(visit),
            Self::Batches(mut batches) => {
                while let Some(batch) = batches.next_blocking()? {
                    (0..batch.row_count).try_for_each(|row| visit(&batch.row(row)))?;
                }
                Ok(())
            }
            Self::Done(_) | Self::LocalFile(_) => Ok(()),
        }
    }

    pub fn columns(&self) -> Option<&Arc<[ResultColumn]>> {
        match self {
            Self::Rows(rows) => Some(rows.columns()),
            Self::Batches(batches) => Some(batches.columns()),
            Self::Done(_) | Self::LocalFile(_) => None,
        }
    }

    /// Moves TIMESTAMP values, which are held in UTC, to the time zone that they are shown in.
    pub(crate) fn shown_in(mut self, time_zone: TimeZone) -> Self {
        match &mut self {
            Self::Rows(Rows { columns, rows }) if time_zone != TimeZone::default() => {
                for row in 0..rows.len() {
                    for (value, column) in rows.row_mut(row).iter_mut().zip(columns.iter()) {
                        if let (Value::DateTime(micros), SqlType::Timestamp(_)) = (value, &column.ty) {
                            *micros = time_zone.to_local(*micros);
                        }
                    }
                }
            }
            Self::Batches(batches) => batches.time_zone = time_zone,
            _ => {}
        }
        self
    }
}

/// A small result, complete.
pub struct Rows {
    pub(crate) columns: Arc<[ResultColumn]>,
    pub(crate) rows: RowBuffer,
}

impl Rows {
    pub fn columns(&self) -> &Arc<[ResultColumn]> {
        &self.columns
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Value]> {
        self.rows.iter().map(|row| &row[..self.columns.len()])
    }
}

/// Starts a query on the versions of its tables that it was bound to.
type Start = Arc<dyn Fn() -> BoxStream<'static, Result<Batch>> + Send + Sync>;

/// A result that is computed as it is read. Dropping it stops the query.
pub struct Batches {
    columns: Arc<[ResultColumn]>,
    start: Start,
    source: BoxStream<'static, Result<Batch>>,
    time_zone: TimeZone,
    process: Arc<Process>,
    /// Whether it is the statement's result, so that the statement lasts as long as it does.
    pub(crate) ends_statement: bool,
    pub(crate) counts_as_found: bool,
}

impl Batches {
    pub(crate) fn new(columns: Arc<[ResultColumn]>, start: Start, process: Arc<Process>) -> Self {
        let source = start().fuse().boxed();
        Self {
            columns,
            start,
            source,
            time_zone: TimeZone::default(),
            process,
            ends_statement: false,
            counts_as_found: false,
        }
    }

    /// The same query from its first row, on the same versions of its tables. Nothing runs until it is read.
    pub fn again(&self) -> Self {
        let mut again = Self::new(self.columns.clone(), self.start.clone(), self.process.clone());
        again.time_zone = self.time_zone;
        again
    }

    pub fn columns(&self) -> &Arc<[ResultColumn]> {
        &self.columns
    }

    pub fn next_blocking(&mut self) -> Result<Option<Batch>> {
        block_on(self.next())
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        let Some(mut batch) = self.process.unless_interrupted(self.source.try_next()).await? else { return Ok(None) };
        if self.counts_as_found {
            self.process.found_rows.fetch_add(batch.row_count as u64, Ordering::Relaxed);
        }
        for (array, column) in batch.columns.iter_mut().zip(self.columns.iter()) {
            if matches!(column.ty, SqlType::Timestamp(_)) && self.time_zone != TimeZone::default() {
                let instants = array.as_primitive::<TimestampMicrosecondType>();
                *array =
                    Arc::new(instants.unary::<_, TimestampMicrosecondType>(|micros| self.time_zone.to_local(micros)));
            }
        }
        Ok(Some(batch))
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.ends_statement {
            self.process.end_statement();
        }
    }
}
