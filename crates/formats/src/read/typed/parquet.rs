//! Parquet files, a row group to a thread.

use std::io::BufReader;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{BATCH_ROWS, Batch, Heading, OwnColumn, TypedFile};
use crate::ReadError;
use crate::read::guard::guarded;
use crate::read::input::{Cursor, Input};
use crate::read::pipeline::{self, Part};
use crate::read::{Parts, ROW_BYTES_MAX};

const FORMAT: &str = "Parquet";
/// Wide rows come in smaller batches.
const BATCH_BYTES: u64 = 32 << 20;

pub(super) struct ParquetFile {
    input: Input,
    headings: Vec<Heading>,
    metadata: ArrowReaderMetadata,
    /// INT96 timestamps span more than 64 bits of nanoseconds, so they are read twice: in microseconds through
    /// `metadata`, and through this for their last three digits.
    wrapping_metadata: ArrowReaderMetadata,
    int96_columns: Vec<usize>,
}

impl ParquetFile {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        let file = input.cursor()?;
        let declared = guarded(FORMAT, || ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
        let roots = declared.parquet_schema().root_schema().get_fields();
        let is_int96 = |column: &usize| {
            let is_list = declared.schema().field(*column).data_type().is_nested();
            !is_list && roots[*column].is_primitive() && roots[*column].get_physical_type() == PhysicalType::INT96
        };
        let int96_columns: Vec<_> = (0..declared.schema().fields().len()).filter(is_int96).collect();
        let with_int96_in = |unit: TimeUnit| {
            let fields = declared.schema().fields().iter().enumerate().map(|(column, field)| {
                let int96 = int96_columns.contains(&column).then_some(DataType::Timestamp(unit, None));
                field.as_ref().clone().with_data_type(int96.unwrap_or_else(|| read_as(field.data_type())))
            });
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect::<Vec<_>>())));
            guarded(FORMAT, || ArrowReaderMetadata::try_new(declared.metadata().clone(), options))
        };
        let (metadata, wrapping_metadata) =
            (with_int96_in(TimeUnit::Microsecond)?, with_int96_in(TimeUnit::Nanosecond)?);
        let headings = wrapping_metadata.schema().fields().iter().map(|field| Heading::of(field)).collect();
        Ok(Self { input, headings, metadata, wrapping_metadata, int96_columns })
    }

    /// Refuses a group whose rows say they are too long, before any of them is expanded.
    fn batch_rows(&self, group: usize, positions: &[usize]) -> Result<usize, ReadError> {
        let (chunks, schema) = (self.metadata.metadata().row_group(group), self.metadata.parquet_schema());
        let leaves = chunks.columns().iter().zip(0..schema.num_columns());
        let read = leaves.filter(|(_, leaf)| positions.contains(&schema.get_column_root_idx(*leaf)));
        let bytes = read.map(|(chunk, _)| chunk.uncompressed_size() as u64).fold(0, u64::saturating_add);
        match bytes / chunks.num_rows().max(1) as u64 {
            row_bytes if row_bytes <= ROW_BYTES_MAX as u64 => {
                Ok(((BATCH_BYTES / row_bytes.max(1)) as usize).clamp(1, BATCH_ROWS))
            }
            _ => Err(ReadError::TooLarge(format!(
                "row group {} has a row longer than {} MiB",
                group + 1,
                ROW_BYTES_MAX >> 20
            ))),
        }
    }

    fn read_group(
        &self,
        file: &Cursor,
        group: usize,
        mut rows_before: u64,
        positions: Vec<usize>,
    ) -> Result<Part<Batch>, ReadError> {
        let batch_rows = self.batch_rows(group, &positions)?;
        let open = |metadata: &ArrowReaderMetadata, positions: &[usize]| {
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), positions.iter().copied()));
            guarded(FORMAT, || builder.with_row_groups(vec![group]).with_batch_size(batch_rows).build())
        };
        let int96: Vec<_> = positions.iter().copied().filter(|column| self.int96_columns.contains(column)).collect();
        let (mut batches, mut wrapping) = (open(&self.metadata, &positions)?, open(&self.wrapping_metadata, &int96)?);
        let mut next_batch = move || {
            let next = |batches: &mut ParquetRecordBatchReader| guarded(FORMAT, || batches.next().transpose());
            let Some(batch) = next(&mut batches)? else { return Ok(None) };
            let wrapped = next(&mut wrapping)?;
            let columns = positions.iter().map(|position| {
                let array = projected(&batch, &positions, *position);
                let mut column = OwnColumn::new(array)?;
                if let Some(wrapped) = wrapped.as_ref().filter(|_| int96.contains(position)) {
                    column.nanoseconds = last_three_digits(array, projected(wrapped, &int96, *position));
                }
                Ok(column)
            });
            let columns = columns.collect::<Result<_, ReadError>>()?;
            let batch = Batch { rows_before, row_count: batch.num_rows(), columns };
            rows_before = rows_before.wrapping_add(batch.row_count as u64);
            Ok(Some(batch))
        };
        Ok(Box::new(std::iter::from_fn(move || next_batch().transpose())))
    }
}

impl TypedFile for ParquetFile {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn estimated_rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    fn parts(self: Arc<Self>, positions: Vec<usize>) -> Result<Parts<Batch>, ReadError> {
        let (file, mut total) = (self.input.cursor()?, 0_u64);
        Ok(Box::new((0..self.metadata.metadata().num_row_groups()).map(move |group| {
            let (parquet, file, positions, rows_before) = (self.clone(), file.clone(), positions.clone(), total);
            total = total.wrapping_add(self.metadata.metadata().row_group(group).num_rows() as u64);
            self.input.report_progress(rows_before, self.estimated_rows());
            pipeline::deferred(move || parquet.read_group(&file, group, rows_before, positions))
        })))
    }
}

/// Strings are decoded straight into views.
fn read_as(declared: &DataType) -> DataType {
    match declared {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => read_as(values),
        other => other.clone(),
    }
}

/// A batch has its columns in the file's order, whatever the order of `projection`.
fn projected<'a>(batch: &'a RecordBatch, projection: &[usize], column: usize) -> &'a ArrayRef {
    batch.column(projection.iter().filter(|other| **other < column).count())
}

fn last_three_digits(micros: &ArrayRef, wrapped_nanos: &ArrayRef) -> Vec<u16> {
    let nanos = wrapped_nanos.as_primitive::<TimestampNanosecondType>().values();
    let excess = |(micros, nanos): (Option<i64>, &i64)| {
        micros.map_or(0, |micros| nanos.wrapping_sub(micros.wrapping_mul(1000)) as u16)
    };
    micros.as_primitive::<TimestampMicrosecondType>().iter().zip(nanos).map(excess).collect()
}

impl Length for Cursor {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Cursor {
    type T = BufReader<Self>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(offset)))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.bytes_at(offset, length)?.into())
    }
}
