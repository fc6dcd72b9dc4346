//! Parquet, a row group at a time.

use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use coppice_types::{ColumnBuilder, SqlType, Value};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

const GROUP_ROWS: usize = 128 << 10;
const PENDING_ROWS_MAX: usize = 8192;

/// Each method moves the bytes that are ready to `out`.
pub(super) struct ParquetEncoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
    types: Vec<SqlType>,
    /// Single rows, until they are worth a batch.
    pending: Vec<Vec<Value>>,
}

impl ParquetEncoder {
    pub(super) fn new(columns: Vec<(String, SqlType)>) -> io::Result<Self> {
        let fields: Vec<_> = columns.iter().map(|(name, ty)| Field::new(name, ty.arrow(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(GROUP_ROWS));
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
        Ok(Self { writer, schema, types: columns.into_iter().map(|(_, ty)| ty).collect(), pending: Vec::new() })
    }

    pub(super) fn row(&mut self, row: &[Value], out: &mut Vec<u8>) -> io::Result<()> {
        self.pending.push(row.to_vec());
        if self.pending.len() < PENDING_ROWS_MAX { Ok(()) } else { self.write_pending(out) }
    }

    pub(super) fn batch(&mut self, columns: &[ArrayRef], out: &mut Vec<u8>) -> io::Result<()> {
        self.write_pending(out)?;
        self.write(columns.to_vec(), out)
    }

    pub(super) fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.write_pending(out)?;
        self.writer.finish()?;
        out.append(self.writer.inner_mut());
        Ok(())
    }

    fn write_pending(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        let rows = std::mem::take(&mut self.pending);
        let column = |(position, ty)| ColumnBuilder::collect(ty, rows.iter().map(|row: &Vec<Value>| &row[position]));
        self.write(self.types.iter().enumerate().map(column).collect(), out)
    }

    fn write(&mut self, columns: Vec<ArrayRef>, out: &mut Vec<u8>) -> io::Result<()> {
        self.writer.write(&RecordBatch::try_new(self.schema.clone(), columns).map_err(io::Error::other)?)?;
        out.append(self.writer.inner_mut());
        Ok(())
    }
}
