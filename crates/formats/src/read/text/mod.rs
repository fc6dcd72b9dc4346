//! The passes over text files: one to see what each column holds, one to convert it.

mod chunks;
mod csv;
mod json;
mod layout;
mod xlsx;

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use coppice_types::SqlType;
use parking_lot::Mutex;

use self::chunks::{Chunk, Chunks, Cutter};
use super::input::Input;
use super::pipeline::{self, Parts};
use super::rows::{Origins, Remarks};
use super::{Outline, Places, Rows, Target};
use crate::typing::{Cells, Converter, Profile, Rules, Spelling};
use crate::{Encoding, Format, Notice, Place, ReadError};

/// A format whose rows can be parsed a chunk at a time.
trait TextFormat: Send + Sync {
    fn cutter(&self) -> Cutter;
    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError>;
}

struct TextFile {
    input: Input,
    encoding: Option<Encoding>,
    format: Box<dyn TextFormat>,
    /// The offset and line of the first row.
    start: (usize, u64),
    /// As written.
    names: Vec<String>,
    /// Locales with a decimal comma save with semicolons.
    has_semicolons: bool,
}

/// What a format needs to open a file.
struct Opening<'a> {
    options: &'a crate::ReadOptions,
    /// The place of a line.
    place: &'a dyn Fn(u64) -> Place,
    notices: &'a mut Vec<Notice>,
}

pub(super) struct TextFiles {
    pub outline: Outline,
    files: Vec<TextFile>,
    rules: Rules,
    /// How each column spells numbers and dates. Finding out takes a pass, which most files never need.
    spellings: OnceLock<Vec<Spelling>>,
    /// Why that pass failed.
    failure: Mutex<Option<ReadError>>,
    row_count: OnceLock<u64>,
}

impl TextFiles {
    pub fn open(
        inputs: Vec<Input>,
        format: Format,
        mut outline: Outline,
        notices: &mut Vec<Notice>,
    ) -> Result<Self, ReadError> {
        let (mut files, Outline { names, places, options }) = (Vec::new(), &mut outline);
        for (file, input) in inputs.into_iter().enumerate() {
            let opening = Opening { options, place: &|line| places.at(Places::origin(file, line)), notices };
            let opened = match format {
                Format::Delimited(likely) => csv::open(input, likely, opening),
                Format::Xlsx => xlsx::open(input, opening),
                _ => json::open(input, format, options),
            };
            let has_keys = matches!(format, Format::Json | Format::JsonLines);
            let opened = opened.and_then(|opened| names.add_file(&opened.names, has_keys).map(|()| opened));
            files.push(opened.map_err(|error| places.blame(file, error))?);
        }
        notices.dedup();
        let rules = Rules::new(options, files.iter().any(|file| file.has_semicolons));
        Ok(Self {
            outline,
            files,
            rules,
            spellings: OnceLock::new(),
            failure: Mutex::default(),
            row_count: OnceLock::new(),
        })
    }

    pub fn row_count(&self) -> Option<u64> {
        self.row_count.get().copied()
    }

    /// `work` is given the position of a file, and some of its rows with origins in place of their lines.
    fn parts<T: 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Self, usize, Cells) -> Result<T, ReadError> + Send + Sync + 'static,
    ) -> Parts<T> {
        let (files, work) = (self.clone(), Arc::new(work));
        let open = move |file: usize| {
            let (files, work) = (files.clone(), work.clone());
            let chunks = files.files[file].chunks()?;
            Ok(Box::new(chunks.map(move |chunk| {
                let (files, work) = (files.clone(), work.clone());
                pipeline::part(move || work(&files, file, files.cells(file, &chunk?)?))
            })) as Parts<T>)
        };
        self.outline.parts_of_files(self.files.len(), open)
    }

    fn cells(&self, file: usize, chunk: &Chunk) -> Result<Cells, ReadError> {
        let mut cells = self.files[file].format.cells(chunk)?;
        cells.lines.iter_mut().for_each(|line| *line = Places::origin(file, *line));
        for fault in &mut cells.faults {
            fault.place = self.outline.places.at(Places::origin(file, fault.place.number));
        }
        Ok(cells)
    }

    /// Carries each column's profile, if it has one, through all the files.
    fn profile(self: &Arc<Self>, blank: Vec<Option<Profile>>) -> Result<Vec<Option<Profile>>, ReadError> {
        let (mut whole, mut row_count) = (blank.clone(), 0);
        let parts = self.parts(move |files, file, cells| {
            if let Some(fault) = cells.faults.first().filter(|_| !files.outline.options.skip_faulty_rows) {
                return Err(fault.clone().into());
            }
            let mut profiles = blank.clone();
            for (column, profile) in profiles.iter_mut().enumerate() {
                let values = cells.column(files.outline.names.position(file, column));
                profile.iter_mut().for_each(|profile| profile.observe(values, &cells.lines, &files.rules));
            }
            Ok((profiles, cells.lines.len() as u64))
        });
        pipeline::run(parts, |(parts, rows)| {
            whole.iter_mut().flatten().zip(parts.into_iter().flatten()).for_each(|(whole, part)| whole.merge(part));
            row_count += rows;
            Ok::<_, ReadError>(())
        })?;
        self.row_count.get_or_init(|| row_count);
        Ok(whole)
    }

    /// A column with no values gets `SqlType::Null`.
    pub fn infer_types(self: &Arc<Self>, notices: &mut Vec<Notice>) -> Result<Vec<SqlType>, ReadError> {
        let Outline { names, places, .. } = &self.outline;
        let profiles = self.profile(vec![Some(Profile::for_new_column()); names.all.len()])?;
        let profiles: Vec<_> = profiles.into_iter().flatten().collect();
        self.spellings.get_or_init(|| profiles.iter().map(|profile| profile.spelling(&self.rules)).collect());
        let infer = |(profile, name): (&Profile, &String)| match profile.is_empty() {
            true => SqlType::Null,
            false => profile.infer_type(name, &self.rules, places, notices),
        };
        Ok(profiles.iter().zip(&names.all).map(infer).collect())
    }

    fn spelling(self: &Arc<Self>, column: usize, targets: &[Target]) -> Spelling {
        let find = || {
            let is_typed = |column| targets.iter().any(|target| target.column == column && !target.ty.is_text());
            let blank =
                (0..self.outline.names.all.len()).map(|column| is_typed(column).then(Profile::for_typed_column));
            let profiles = self.profile(blank.collect()).map_err(|error| *self.failure.lock() = Some(error));
            let spelling = |found: Option<Profile>| found.map_or(Spelling::PLAIN, |found| found.spelling(&self.rules));
            profiles.unwrap_or_default().into_iter().map(spelling).collect()
        };
        self.spellings.get_or_init(find).get(column).copied().unwrap_or(Spelling::PLAIN)
    }

    pub fn rows(self: &Arc<Self>, targets: Arc<[Target]>) -> Parts<Rows> {
        let shared = self.clone();
        self.parts(move |files, file, cells| {
            let Outline { names, places, .. } = &files.outline;
            let origin = |place: &Place| Places::origin(file, place.number);
            let mut faults: Vec<_> = cells.faults.iter().map(|fault| (origin(&fault.place), fault.clone())).collect();
            let (mut columns, mut marked) = (Vec::new(), Vec::new());
            for target in targets.iter() {
                let spelling = || shared.spelling(target.column, &targets);
                let values = cells.column(names.position(file, target.column));
                let converted = Converter::new(target, &files.rules, &spelling).column(values);
                faults.extend(converted.faults(&names.all[target.column], places, |row| cells.lines[row]));
                marked.extend(converted.had_markers.then_some(target.column));
                columns.push(converted.array);
            }
            files.failure.lock().take().map_or(Ok(()), Err)?;
            let remarks =
                Remarks { marked, empty_row_count: cells.empty_row_count, ends_with_total: cells.ends_with_total() };
            let mut rows = Rows::new(columns, Origins::Listed(cells.lines), faults);
            rows.remarks = remarks;
            Ok(rows)
        })
    }
}

impl TextFile {
    fn chunks(&self) -> io::Result<Chunks<impl Read + Send + use<>>> {
        let mut text = self.input.text(self.encoding)?;
        io::copy(&mut text.by_ref().take(self.start.0 as u64), &mut io::sink())?;
        Ok(Chunks::new(text, self.start.1, self.format.cutter()))
    }
}
