//! Reading files as batches of typed columns, on all cores and in bounded memory.

mod guard;
mod input;
mod names;
mod pipeline;
mod rows;
mod text;
mod typed;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use coppice_types::SqlType;

use self::input::Input;
pub use self::input::matching_files;
use self::names::Names;
pub use self::names::names_match;
pub use self::pipeline::Parts;
pub use self::rows::{Places, Rows};
use self::text::TextFiles;
use self::typed::TypedFiles;
use crate::{Format, Notice, Progress, ReadError, ReadOptions};

/// Bounds what a small compressed file, or a stray quote, can make the reader hold.
pub(crate) const ROW_BYTES_MAX: usize = 128 << 20;
pub(crate) const COLUMNS_MAX: usize = 4096;

/// One or more open files, as one table whose column names are known.
pub struct Source {
    files: Files,
    notices: Vec<Notice>,
}

enum Files {
    Text(Arc<TextFiles>),
    Typed(Arc<TypedFiles>),
}

/// What is known of the files whatever their format.
struct Outline {
    names: Names,
    places: Places,
    options: ReadOptions,
}

impl Outline {
    /// The parts of each file in turn. A file is opened when its turn comes, and named in its errors.
    fn parts_of_files<T: 'static>(
        &self,
        count: usize,
        open: impl Fn(usize) -> Result<Parts<T>, ReadError> + Send + 'static,
    ) -> Parts<T> {
        let places = self.places.clone();
        Box::new((0..count).flat_map(move |file| {
            let places = places.clone();
            let parts = open(file).unwrap_or_else(|error| Box::new(std::iter::once(pipeline::failed(error))));
            parts.map(move |part| {
                let places = places.clone();
                Box::new(part.map(move |done| done.map_err(|error| places.blame(file, error)))) as _
            })
        }))
    }
}

/// A column to read, and what its values must become.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its place in `Source::names`.
    pub column: usize,
    pub ty: SqlType,
    pub nullable: bool,
}

impl Source {
    /// `path` may be a pattern, as for `matching_files`.
    pub fn open(path: &Path, options: ReadOptions) -> Result<Self, ReadError> {
        Self::open_all(&matching_files(path)?, options)
    }

    /// The files must be of one format. Their columns are matched by name.
    pub fn open_all(paths: &[PathBuf], options: ReadOptions) -> Result<Self, ReadError> {
        let names = paths.iter().filter(|_| paths.len() > 1).map(|path| path.to_string_lossy().into());
        let places = Places { files: names.collect(), noun: "line" };
        let open =
            |(file, path): (usize, &PathBuf)| Input::open(path, &options).map_err(|error| places.blame(file, error));
        Self::new(paths.iter().enumerate().map(open).collect::<Result<_, _>>()?, places, options)
    }

    /// Copies the stream to a temporary file, since types come from a pass of their own.
    pub fn from_stream(stream: impl Read, options: ReadOptions) -> Result<Self, ReadError> {
        Self::new(vec![Input::of_stream(stream, &options)?], Places { files: [].into(), noun: "line" }, options)
    }

    /// Arrays of any Arrow types, read as those of a file would be.
    pub fn from_batches(schema: SchemaRef, batches: Vec<RecordBatch>, options: ReadOptions) -> Result<Self, ReadError> {
        let outline = Outline { names: Names::default(), places: Places { files: [].into(), noun: "row" }, options };
        Ok(Self { files: Files::Typed(TypedFiles::of_batches(schema, batches, outline)?.into()), notices: Vec::new() })
    }

    fn new(mut inputs: Vec<(Input, Format)>, mut places: Places, options: ReadOptions) -> Result<Self, ReadError> {
        let format = inputs.first().ok_or(ReadError::NoMatch)?.1;
        if let Some(file) = inputs.iter().position(|(_, other)| *other != format) {
            return Err(places.blame(file, ReadError::MixedFormats));
        }
        let count = inputs.len();
        for (file, (input, _)) in inputs.iter_mut().enumerate() {
            input.progress = options.progress.clone().map(|whole| share_of_progress(whole, file, count));
        }
        if !matches!(format, Format::Delimited(_) | Format::Json | Format::JsonLines) {
            places.noun = "row";
        }
        let (outline, mut notices) = (Outline { names: Names::default(), places, options }, Vec::new());
        let inputs = inputs.into_iter().map(|(input, _)| input).collect();
        let files = match format {
            Format::Parquet | Format::Arrow | Format::ArrowStream | Format::Native => {
                Files::Typed(TypedFiles::open(inputs, format, outline)?.into())
            }
            _ => Files::Text(TextFiles::open(inputs, format, outline, &mut notices)?.into()),
        };
        Ok(Self { files, notices })
    }

    fn outline(&self) -> &Outline {
        match &self.files {
            Files::Text(files) => &files.outline,
            Files::Typed(files) => &files.outline,
        }
    }

    /// Empty only for a JSON file with no keys.
    pub fn names(&self) -> &[String] {
        &self.outline().names.all
    }

    pub fn places(&self) -> Places {
        self.outline().places.clone()
    }

    /// Known for text only once its columns have been inferred.
    pub fn estimated_rows(&self) -> Option<u64> {
        match &self.files {
            Files::Text(files) => files.row_count(),
            Files::Typed(files) => Some(files.estimated_rows()),
        }
    }

    /// The columns of a new table, each with a type that holds all its values without loss.
    pub fn infer_columns(&mut self) -> Result<Vec<Target>, ReadError> {
        self.columns(true).map(with_text_for_null)
    }

    /// As `infer_columns`, but a column with no values has the type of NULL, so that another file's can decide.
    pub fn infer_open_columns(&mut self) -> Result<Vec<Target>, ReadError> {
        self.columns(true)
    }

    /// As `infer_columns`, for a query that may read few of them. A type that we cannot store is refused only when its
    /// column is read, and the first block of a Native file decides whether its strings are text.
    pub fn columns_for_query(&mut self) -> Result<Vec<Target>, ReadError> {
        self.columns(false).map(with_text_for_null)
    }

    fn columns(&mut self, reads_all: bool) -> Result<Vec<Target>, ReadError> {
        let types = match &self.files {
            Files::Text(files) => files.infer_types(&mut self.notices)?,
            Files::Typed(files) => files.infer_types(reads_all, &mut self.notices)?,
        };
        let mut targets = Vec::new();
        for (column, ty) in types.into_iter().enumerate() {
            // What a delimiter at the end of every line leaves.
            if ty == SqlType::Null && self.outline().names.is_unnamed[column] {
                self.notices.push(Notice::BlankColumn { number: column + 1 });
            } else {
                targets.push(Target { column, ty, nullable: true });
            }
        }
        if targets.is_empty() { Err(ReadError::Empty) } else { Ok(targets) }
    }

    /// Every row, for a caller that has threads of its own.
    pub fn parts(&self, targets: &[Target]) -> Parts<Rows> {
        let parts = match &self.files {
            Files::Text(files) => files.rows(targets.into()),
            Files::Typed(files) => files.rows(targets.into()),
        };
        let skips_faulty_rows = self.outline().options.skip_faulty_rows;
        let checked = move |mut rows: Rows| match skips_faulty_rows || rows.skipped.is_empty() {
            true => Ok(rows),
            false => Err(rows.skipped.swap_remove(0).into()),
        };
        Box::new(parts.map(move |part| Box::new(part.map(move |rows| rows.and_then(checked))) as _))
    }

    /// Hands every row to `consume`, in the order of the files and on this thread.
    pub fn read<E: From<ReadError>>(
        &mut self,
        targets: &[Target],
        mut consume: impl FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut marked, mut count, mut total) = (BTreeSet::new(), 0, None);
        pipeline::run(self.parts(targets), |rows| {
            marked.extend(&rows.remarks.marked);
            count += rows.remarks.empty_row_count;
            if !rows.is_empty() {
                total = rows.remarks.ends_with_total.then(|| rows.origins().value(rows.len() - 1));
            }
            consume(rows)
        })?;
        let columns: Vec<_> = marked.into_iter().map(|column: usize| self.names()[column].clone()).collect();
        let are_kept = self.outline().options.keep_empty_rows;
        let total = total.map(|origin| Notice::TotalRow { place: self.places().at(origin) });
        self.notices.extend((!columns.is_empty()).then_some(Notice::MissingMarkers { columns }));
        self.notices.extend((count > 0).then_some(Notice::EmptyRows { count, are_kept }).into_iter().chain(total));
        Ok(())
    }

    /// The notices since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }
}

fn with_text_for_null(mut targets: Vec<Target>) -> Vec<Target> {
    targets.iter_mut().filter(|target| target.ty == SqlType::Null).for_each(|target| target.ty = SqlType::LONGTEXT);
    targets
}

fn share_of_progress(whole: Progress, file: usize, file_count: usize) -> Progress {
    const STEPS: u64 = 1000;
    Arc::new(move |done, total| {
        whole(file as u64 * STEPS + done.min(total).saturating_mul(STEPS) / total.max(1), file_count as u64 * STEPS)
    })
}
