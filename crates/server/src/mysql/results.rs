//! Sends a result's columns and rows, no faster than the client takes them.

use coppice_sql::{Batches, ResultColumn, Rows};
use coppice_wire::{Column, RowFormat, Status};

use super::commands::Failure;
use super::link::{Closed, Link};

pub(super) fn describe(column: &ResultColumn) -> Column<'_> {
    let computed = Column { nullable: column.nullable, ..Column::computed(&column.name, &column.ty) };
    column.origin.as_ref().map_or(computed, |origin| Column {
        database: &origin.database,
        table: &origin.table_alias,
        original_table: &origin.table,
        original_name: &origin.column,
        is_primary_key: origin.is_primary_key,
        is_auto_increment: origin.is_auto_increment,
        ..computed
    })
}

pub(super) async fn send_rows(link: &mut Link, rows: &Rows, format: RowFormat, status: Status) -> Result<(), Closed> {
    link.channel.send_columns(rows.columns().iter().map(describe), status);
    for row in rows.iter() {
        link.channel.send_row(format, rows.columns().iter().map(|column| &column.ty), row);
        if link.is_full() {
            link.flush().await?;
        }
    }
    Ok(())
}

pub(super) async fn send_batches(
    link: &mut Link,
    mut batches: Batches,
    format: RowFormat,
    status: Status,
) -> Result<(), Failure> {
    // Most queries that fail do so before their first row, and clients handle such an error best.
    let mut next = batches.next().await?;
    let columns = batches.columns().clone();
    link.channel.send_columns(columns.iter().map(describe), status);
    while let Some(batch) = next {
        for row in 0..batch.row_count {
            link.channel.send_batch_row(format, columns.iter().map(|column| &column.ty), &batch.columns, row);
            if link.is_full() {
                link.flush().await.map_err(Closed::from)?;
            }
        }
        next = batches.next().await?;
    }
    Ok(())
}
