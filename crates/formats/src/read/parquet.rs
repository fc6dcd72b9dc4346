//! Parquet files, a row group to a thread.

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Schema, TimeUnit};
use bytes::Bytes;
use coppice_types::SqlType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::arrow::{Native, sql_type};
use super::{Rows, Target, pipeline};
use crate::{Notice, Place, Progress, ReadError, ReadOptions};

const BATCH_ROWS: usize = 16_384;

pub(super) struct ParquetFile {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// INT96 timestamps span more than 64 bits of nanoseconds, so they are read twice: in microseconds through
    /// `metadata`, and through this for their last three digits.
    wrapping_metadata: ArrowReaderMetadata,
    int96_columns: Vec<usize>,
    progress: Option<Progress>,
}

fn unreadable(error: impl Display) -> ReadError {
    ReadError::Parquet(error.to_string().replace("Parquet error: ", "").replace("Parquet argument error: ", ""))
}

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

/// For a program's panic hook: whether this thread's panic is about to become a `ReadError`, and so needs no report.
pub fn panic_is_handled() -> bool {
    IS_GUARDED.get()
}

/// The Parquet library panics on some damaged files.
fn guarded<T, E: Display>(decode: impl FnOnce() -> Result<T, E>) -> Result<T, ReadError> {
    IS_GUARDED.set(true);
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(false);
    decoded.map_err(|_| unreadable("it is damaged"))?.map_err(unreadable)
}

impl ParquetFile {
    pub(super) fn open(file: File, options: ReadOptions) -> Result<Self, ReadError> {
        let file = SharedFile { length: file.metadata()?.len(), file: Arc::new(file), offset: 0 };
        let declared = guarded(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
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
            guarded(|| ArrowReaderMetadata::try_new(declared.metadata().clone(), options))
        };
        let (metadata, wrapping_metadata) =
            (with_int96_in(TimeUnit::Microsecond)?, with_int96_in(TimeUnit::Nanosecond)?);
        Ok(Self { file, metadata, wrapping_metadata, int96_columns, progress: options.progress })
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.metadata.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn own_type(&self, column: usize) -> Result<SqlType, ReadError> {
        let field = self.metadata.schema().field(column);
        let refusal =
            || ReadError::UnstorableType { column: field.name().clone(), found: field.data_type().to_string() };
        sql_type(field.data_type()).ok_or_else(refusal)
    }

    pub(super) fn infer_types(&self, names: &[String], notices: &mut Vec<Notice>) -> Result<Vec<SqlType>, ReadError> {
        let mut types = (0..names.len()).map(|column| self.own_type(column)).collect::<Result<Vec<_>, _>>()?;
        let counts_nanoseconds = |column: &usize| {
            use {DataType::*, TimeUnit::Nanosecond};
            let data_type = self.wrapping_metadata.schema().field(*column).data_type();
            matches!(data_type, Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond))
        };
        let fine: Vec<_> = (0..names.len()).filter(counts_nanoseconds).collect();
        if fine.is_empty() {
            return Ok(types);
        }
        let too_fine = |natives: Vec<Native>, _| Ok(natives.iter().map(Native::has_nanoseconds).collect::<Vec<_>>());
        self.pass(&fine, too_fine, |found| {
            for (column, _) in fine.iter().zip(found).filter(|(_, found)| *found) {
                if std::mem::replace(&mut types[*column], SqlType::LONGTEXT) != SqlType::LONGTEXT {
                    notices.push(Notice::Nanoseconds { column: names[*column].clone() });
                }
            }
            Ok::<_, ReadError>(())
        })?;
        Ok(types)
    }

    pub(super) fn read<E: From<ReadError>>(
        &self,
        names: &[String],
        targets: &[Target],
        consume: impl FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let convert = |natives: Vec<Native>, origins: Vec<u64>| {
            let (mut columns, mut faults) = (Vec::new(), Vec::new());
            for (native, target) in natives.into_iter().zip(targets) {
                let converted = native.convert(target).map_err(unreadable)?;
                faults.extend(converted.faults(&names[target.column], |row| Place::Row(origins[row])));
                columns.push(converted.array);
            }
            Ok(Rows::without_faulty(columns, origins, faults))
        };
        self.pass(&targets.iter().map(|target| target.column).collect::<Vec<_>>(), convert, consume)
    }

    /// `work` gets a batch of `columns`, and the number of each row.
    fn pass<T: Send, E: From<ReadError>>(
        &self,
        columns: &[usize],
        work: impl Fn(Vec<Native>, Vec<u64>) -> Result<T, ReadError> + Sync,
        mut consume: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let types = columns.iter().map(|column| self.own_type(*column)).collect::<Result<Vec<_>, _>>()?;
        let int96: Vec<_> = columns.iter().copied().filter(|column| self.int96_columns.contains(column)).collect();
        let groups = self.metadata.metadata().row_groups().iter().enumerate().scan(0_u64, |total, (index, group)| {
            Some(Ok((index, std::mem::replace(total, total.wrapping_add(group.num_rows() as u64)))))
        });
        let read_group = |(group, mut rows_before): (usize, u64), outlet: &pipeline::Outlet<(T, u64)>| {
            let mut wrapping = self.batches(&self.wrapping_metadata, group, &int96)?;
            let mut batches = self.batches(&self.metadata, group, columns)?;
            while let Some(batch) = guarded(|| batches.next().transpose())? {
                let wrapped = guarded(|| wrapping.next().transpose())?;
                let natives = columns.iter().zip(&types).map(|(column, ty)| {
                    let array = projected(&batch, columns, *column);
                    let mut native = Native::new(array, ty.clone()).map_err(unreadable)?;
                    if let Some(wrapped) = wrapped.as_ref().filter(|_| int96.contains(column)) {
                        native.nanoseconds = last_three_digits(array, projected(wrapped, &int96, *column));
                    }
                    Ok(native)
                });
                let origins = (1..=batch.num_rows() as u64).map(|row| rows_before.wrapping_add(row)).collect();
                let done = work(natives.collect::<Result<_, ReadError>>()?, origins)?;
                rows_before = rows_before.wrapping_add(batch.num_rows() as u64);
                if !outlet.send((done, rows_before)) {
                    break;
                }
            }
            Ok(())
        };
        pipeline::run(groups, read_group, |(done, row_count)| {
            if let Some(progress) = &self.progress {
                progress(row_count, self.metadata.metadata().file_metadata().num_rows() as u64);
            }
            consume(done)
        })
    }

    fn batches(
        &self,
        metadata: &ArrowReaderMetadata,
        group: usize,
        columns: &[usize],
    ) -> Result<ParquetRecordBatchReader, ReadError> {
        guarded(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied()))
                .with_row_groups(vec![group])
                .with_batch_size(BATCH_ROWS)
                .build()
        })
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

/// Reads at its own offset: clones of a `File` share one, and threads would move it under each other.
#[derive(Clone)]
struct SharedFile {
    file: Arc<File>,
    length: u64,
    offset: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Self>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self { offset, ..self.clone() }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        if offset.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("a page lies past the end of the file".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }
}
