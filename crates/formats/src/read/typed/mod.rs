//! Files whose columns have types of their own: matching those to SQL's, and converting their batches.

mod column;
mod ipc;
mod memory;
mod native;
mod parquet;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use coppice_types::SqlType;

use self::column::{OwnColumn, sql_type};
use super::input::Input;
use super::pipeline::{self, Part, Parts};
use super::rows::Origins;
use super::{Outline, Places, ROW_BYTES_MAX, Rows, Target};
use crate::{Format, Notice, ReadError, common_type};

const BATCH_ROWS: usize = 16_384;

trait TypedFile: Send + Sync {
    fn headings(&self) -> &[Heading];
    fn estimated_rows(&self) -> u64;
    /// Batches of the columns at these positions, all of which have a type.
    fn parts(self: Arc<Self>, positions: Vec<usize>) -> Result<Parts<Batch>, ReadError>;
}

struct Heading {
    name: String,
    /// Or else the file's name for a type that we cannot store.
    ty: Result<SqlType, String>,
    doubt: Option<Doubt>,
}

/// Why only a column's values can show its type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doubt {
    Nanoseconds,
    /// Its strings are text if all are UTF-8.
    Encoding,
}

impl Heading {
    fn of(field: &Field) -> Self {
        use {DataType::*, TimeUnit::Nanosecond};
        let is_fine = matches!(field.data_type(), Timestamp(Nanosecond, _) | Time64(Nanosecond) | Duration(Nanosecond));
        Self {
            name: field.name().clone(),
            ty: sql_type(field.data_type()).ok_or_else(|| field.data_type().to_string()),
            doubt: is_fine.then_some(Doubt::Nanoseconds),
        }
    }
}

struct Batch {
    /// Of the file.
    rows_before: u64,
    row_count: usize,
    columns: Vec<OwnColumn>,
}

impl Batch {
    /// Arrays of any length, as batches that fit the processor's cache.
    fn slices(columns: Vec<ArrayRef>, rows_before: u64, row_count: usize) -> Part<Self> {
        Box::new((0..row_count).step_by(BATCH_ROWS).map(move |start| {
            let row_count = BATCH_ROWS.min(row_count - start);
            let columns = columns.iter().map(|array| OwnColumn::new(&array.slice(start, row_count)));
            Ok(Self { rows_before: rows_before + start as u64, row_count, columns: columns.collect::<Result<_, _>>()? })
        }))
    }
}

pub(super) struct TypedFiles {
    pub outline: Outline,
    files: Vec<Arc<dyn TypedFile>>,
}

impl TypedFiles {
    pub fn open(inputs: Vec<Input>, format: Format, outline: Outline) -> Result<Self, ReadError> {
        let open = |input: Input| -> Result<Arc<dyn TypedFile>, ReadError> {
            Ok(match format {
                Format::Parquet => Arc::new(parquet::ParquetFile::open(input.uncompressed()?)?),
                Format::Native => Arc::new(native::NativeFile::open(input)?),
                _ => Arc::new(ipc::IpcFile::open(input.uncompressed()?)?),
            })
        };
        Self::new(inputs.into_iter().map(open), outline)
    }

    pub fn of_batches(schema: SchemaRef, batches: Vec<RecordBatch>, outline: Outline) -> Result<Self, ReadError> {
        Self::new([Ok(Arc::new(memory::InMemory::new(&schema, batches)) as _)].into_iter(), outline)
    }

    fn new(
        opened: impl Iterator<Item = Result<Arc<dyn TypedFile>, ReadError>>,
        mut outline: Outline,
    ) -> Result<Self, ReadError> {
        let mut files = Vec::new();
        for (position, file) in opened.enumerate() {
            let added = file.and_then(|file| {
                let names: Vec<_> = file.headings().iter().map(|heading| heading.name.clone()).collect();
                outline.names.add_file(&names, false).map(|()| file)
            });
            files.push(added.map_err(|error| outline.places.blame(position, error))?);
        }
        Ok(Self { outline, files })
    }

    pub fn estimated_rows(&self) -> u64 {
        self.files.iter().map(|file| file.estimated_rows()).fold(0, u64::saturating_add)
    }

    fn position(&self, file: usize, column: usize) -> usize {
        self.outline.names.position(file, column).expect("every file has every column")
    }

    fn heading(&self, file: usize, column: usize) -> &Heading {
        &self.files[file].headings()[self.position(file, column)]
    }

    fn own_type(&self, file: usize, column: usize) -> Result<SqlType, ReadError> {
        let Heading { name, ty, .. } = self.heading(file, column);
        ty.clone().map_err(|found| ReadError::UnstorableType { column: name.clone(), found })
    }

    /// See `Source::columns_for_query` for what changes unless it `reads_all`.
    pub fn infer_types(
        self: &Arc<Self>,
        reads_all: bool,
        notices: &mut Vec<Notice>,
    ) -> Result<Vec<SqlType>, ReadError> {
        let (mut types, mut doubtful) = (Vec::new(), Vec::new());
        for column in 0..self.outline.names.all.len() {
            let own = (0..self.files.len()).map(|file| self.own_type(file, column));
            let mut doubts = (0..self.files.len()).filter_map(|file| self.heading(file, column).doubt);
            match own.collect::<Result<Vec<_>, _>>() {
                Ok(own) => {
                    types.push(own.iter().fold(SqlType::Null, |all, ty| common_type(&all, ty)));
                    doubtful.extend(doubts.any(|doubt| reads_all || doubt != Doubt::Encoding).then_some(column));
                }
                Err(unstorable) if reads_all => return Err(unstorable),
                Err(_) => types.push(SqlType::LONGTEXT),
            }
        }
        if doubtful.is_empty() {
            return Ok(types);
        }
        let needed = |_: &Self, _, batch: Batch| Ok(batch.columns.iter().map(OwnColumn::needed_type).collect());
        pipeline::run(self.parts(doubtful.clone(), needed), |needed: Vec<SqlType>| {
            for (column, needed) in doubtful.iter().zip(needed) {
                if types[*column].is_temporal() && needed.is_text() {
                    notices.push(Notice::Nanoseconds { column: self.outline.names.all[*column].clone() });
                }
                types[*column] = common_type(&types[*column], &needed);
            }
            Ok::<_, ReadError>(())
        })?;
        Ok(types)
    }

    pub fn rows(self: &Arc<Self>, targets: Arc<[Target]>) -> Parts<Rows> {
        self.parts(targets.iter().map(|target| target.column).collect(), move |files, first_origin, batch| {
            let Outline { names, places, .. } = &files.outline;
            if let Some((row, longest)) = OwnColumn::first_row_beyond(&batch.columns, ROW_BYTES_MAX) {
                let column = names.all[targets[longest].column].clone();
                return Err(ReadError::ValueTooLong { place: places.at(first_origin + row as u64), column });
            }
            let (mut columns, mut faults) = (Vec::new(), Vec::new());
            for (own, target) in batch.columns.into_iter().zip(targets.iter()) {
                let converted = own.convert(target)?;
                faults.extend(converted.faults(&names.all[target.column], places, |row| first_origin + row as u64));
                columns.push(converted.array);
            }
            Ok(Rows::new(columns, Origins::Counted(first_origin..first_origin + batch.row_count as u64), faults))
        })
    }

    /// `work` is given a batch of `columns`, and the origin of its first row.
    fn parts<T: 'static>(
        self: &Arc<Self>,
        columns: Vec<usize>,
        work: impl Fn(&Self, u64, Batch) -> Result<T, ReadError> + Send + Sync + 'static,
    ) -> Parts<T> {
        let (files, work) = (self.clone(), Arc::new(work));
        self.outline.parts_of_files(self.files.len(), move |file| {
            let position = |column: &usize| files.own_type(file, *column).map(|_| files.position(file, *column));
            let parts = files.files[file].clone().parts(columns.iter().map(position).collect::<Result<_, _>>()?)?;
            let (files, work) = (files.clone(), work.clone());
            Ok(Box::new(parts.map(move |part| {
                let (files, work) = (files.clone(), work.clone());
                let origin = move |batch: &Batch| Places::origin(file, batch.rows_before.wrapping_add(1));
                Box::new(part.map(move |batch| batch.and_then(|batch| work(&files, origin(&batch), batch)))) as Part<T>
            })))
        })
    }
}
