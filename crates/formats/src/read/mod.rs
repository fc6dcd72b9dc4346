//! Reading a file as batches of typed columns, on all cores and in bounded memory.

mod arrow;
mod csv;
mod input;
mod json;
mod layout;
mod parquet;
mod pipeline;
mod text;

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};
use coppice_types::SqlType;

use self::input::Input;
use self::parquet::ParquetFile;
pub use self::parquet::panic_is_handled;
use self::text::TextFile;
use crate::{Format, Notice, Place, ReadError, ReadOptions, RowFault};

/// Bounds what a small compressed file, or a stray quote, can make the reader hold.
pub(crate) const ROW_BYTES_MAX: usize = 128 << 20;
pub(crate) const COLUMNS_MAX: usize = 4096;

/// An open file whose column names are known.
pub struct Source {
    file: OpenFile,
    names: Vec<String>,
    /// For each column, whether its name is ours.
    is_unnamed: Vec<bool>,
    notices: Vec<Notice>,
    skips_faulty_rows: bool,
}

enum OpenFile {
    Text(TextFile),
    Parquet(ParquetFile),
}

/// A column to read, and what its values must become.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its place in `Source::names`.
    pub column: usize,
    pub ty: SqlType,
    pub nullable: bool,
}

/// Consecutive rows of a file.
pub struct Rows {
    /// An array for each target.
    pub columns: Vec<ArrayRef>,
    /// Each row's number, for `Source::places`.
    pub origins: UInt64Array,
    /// One fault for each row that was left out.
    pub skipped: Vec<RowFault>,
}

/// Names match whatever their letter case and surrounding spaces.
pub fn names_match(left: &str, right: &str) -> bool {
    folded(left) == folded(right)
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

impl Source {
    /// Text and Parquet may be compressed, as `.gz` or `.zst`.
    pub fn open(path: &Path, format: Format, options: ReadOptions) -> Result<Self, ReadError> {
        Self::new(Input::open(path)?, format, options)
    }

    /// Copies the stream to a temporary file, since types come from a pass of their own.
    pub fn from_stream(stream: impl Read, format: Format, options: ReadOptions) -> Result<Self, ReadError> {
        Self::new(Input::spool(stream)?, format, options)
    }

    fn new(input: Input, format: Format, options: ReadOptions) -> Result<Self, ReadError> {
        let (mut notices, skips_faulty_rows) = (Vec::new(), options.skip_faulty_rows);
        let text = |(file, names)| (OpenFile::Text(file), names);
        let (file, names) = match format {
            Format::Delimited(likely) => text(TextFile::delimited(input, likely, options, &mut notices)?),
            Format::Json | Format::JsonLines => text(TextFile::json(input, format, options)?),
            Format::Parquet => {
                let file = ParquetFile::open(input.into_file()?, options)?;
                let names = file.names();
                (OpenFile::Parquet(file), names)
            }
        };
        let is_unnamed = names.iter().map(|name| name.trim().is_empty()).collect();
        Ok(Self { file, names: column_names(&names)?, is_unnamed, notices, skips_faulty_rows })
    }

    /// Empty only for a JSON file with no keys.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// What the numbers in `Rows::origins` stand for.
    pub fn places(&self) -> fn(u64) -> Place {
        match self.file {
            OpenFile::Text(_) => Place::Line,
            OpenFile::Parquet(_) => Place::Row,
        }
    }

    /// The columns of a new table, each with a type that holds all its values without loss.
    pub fn infer_columns(&mut self) -> Result<Vec<Target>, ReadError> {
        let types = match &self.file {
            OpenFile::Text(file) => file.infer_types(&self.names, &mut self.notices)?,
            OpenFile::Parquet(file) => file.infer_types(&self.names, &mut self.notices)?,
        };
        let mut targets = Vec::new();
        for (column, ty) in types.into_iter().enumerate() {
            match ty {
                // What a delimiter at the end of every line leaves.
                SqlType::Null if self.is_unnamed[column] => {
                    self.notices.push(Notice::BlankColumn { number: column + 1 })
                }
                SqlType::Null => targets.push(Target { column, ty: SqlType::LONGTEXT, nullable: true }),
                ty => targets.push(Target { column, ty, nullable: true }),
            }
        }
        if targets.is_empty() { Err(ReadError::Empty) } else { Ok(targets) }
    }

    /// Hands every row to `consume`, in the order of the file and on this thread.
    pub fn read<E: From<ReadError>>(
        &mut self,
        targets: &[Target],
        mut consume: impl FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let checked = |mut rows: Rows| match self.skips_faulty_rows || rows.skipped.is_empty() {
            true => consume(rows),
            false => Err(ReadError::from(rows.skipped.swap_remove(0)).into()),
        };
        match &self.file {
            OpenFile::Text(file) => file.read(&self.names, targets, &mut self.notices, checked),
            OpenFile::Parquet(file) => file.read(&self.names, targets, checked),
        }
    }

    /// The notices since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }
}

fn column_names(written: &[String]) -> Result<Vec<String>, ReadError> {
    if written.len() > COLUMNS_MAX {
        return Err(ReadError::TooManyColumns);
    }
    let mut taken = HashSet::new();
    if let Some(name) = written.iter().find(|name| !name.trim().is_empty() && !taken.insert(folded(name))) {
        return Err(ReadError::RepeatedName(name.trim().to_owned()));
    }
    let generated = |position: usize| {
        let mut name = format!("column_{}", position + 1);
        while taken.contains(&name) {
            name.push('_');
        }
        name
    };
    let named = |(position, name): (usize, &String)| match name.trim() {
        "" => generated(position),
        name => name.to_owned(),
    };
    Ok(written.iter().enumerate().map(named).collect())
}

impl Rows {
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    fn without_faulty(mut columns: Vec<ArrayRef>, mut origins: Vec<u64>, mut skipped: Vec<RowFault>) -> Self {
        if !skipped.is_empty() {
            skipped.sort_by_key(|fault| fault.place.number());
            skipped.dedup_by_key(|fault| fault.place);
            let is_sound = |origin: &u64| skipped.binary_search_by_key(origin, |fault| fault.place.number()).is_err();
            let sound: BooleanArray = origins.iter().map(is_sound).collect::<Vec<_>>().into();
            for column in &mut columns {
                *column = arrow_select::filter::filter(column, &sound).expect("a column has a value for each row");
            }
            origins.retain(is_sound);
        }
        Self { columns, origins: origins.into(), skipped }
    }
}
