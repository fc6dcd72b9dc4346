//! The passes over a text file: one to see what each column holds, one to convert it.

use std::io::{self, Read};
use std::sync::OnceLock;

use coppice_types::SqlType;
use parking_lot::Mutex;

use super::csv::Csv;
use super::input::{Chunk, Chunks, Cutter, Input, count_line_ends};
use super::json::Json;
use super::{COLUMNS_MAX, ROW_BYTES_MAX, Rows, Target, layout, pipeline};
use crate::typing::{Cells, Converter, Profile, Rules, Spelling};
use crate::{Format, Notice, Place, ReadError, ReadOptions};

/// A format whose rows can be parsed a chunk at a time.
pub(super) trait TextFormat: Send + Sync {
    fn cutter(&self) -> Cutter;
    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError>;
}

pub(super) struct TextFile {
    input: Input,
    format: Box<dyn TextFormat>,
    /// The offset and line of the first row.
    start: (usize, u64),
    options: ReadOptions,
    rules: Rules,
    /// How each column spells numbers and dates. Finding out takes a pass, which most files never need.
    spellings: OnceLock<Vec<Spelling>>,
}

impl TextFile {
    /// Gives the names in the header too.
    pub(super) fn delimited(
        input: Input,
        likely_delimiter: u8,
        options: ReadOptions,
        notices: &mut Vec<Notice>,
    ) -> Result<(Self, Vec<String>), ReadError> {
        let skip_lines = options.skip_lines.unwrap_or(0);
        let (sample, skipped_bytes) = sample(input.text(&options)?, skip_lines, 2)?;
        let layout = layout::find(&sample.bytes, sample.first_line, likely_delimiter, &options)?;
        let header = layout.header;
        let head = Chunk { bytes: sample.bytes[..header.end.0].to_vec(), first_line: sample.first_line };
        // UTF-16 with no byte order mark is valid UTF-8, but full of NULs.
        if head.text()?.contains('\0') {
            return Err(ReadError::NotUtf8 { line: header.line });
        }
        let csv = Csv {
            delimiter: layout.delimiter,
            width: header.fields.len(),
            null_words: options.null_words.clone(),
            keep_empty_rows: options.keep_empty_rows,
        };
        let header_start = after_lines(&head.bytes, header.line - head.first_line).unwrap_or(0);
        csv.cutter()(&mut Chunk { bytes: head.bytes[header_start..].to_vec(), first_line: header.line }, true)?;
        if layout.has_title {
            notices.push(Notice::SkippedTitle { header_line: header.line });
        }
        notices.extend(layout.delimiter.is_spaced.then_some(Notice::SpacedDelimiters));
        let rules = Rules::new(&options, layout.delimiter.byte == b';');
        let start = (skipped_bytes + header.end.0, header.end.1);
        Ok((Self { input, format: Box::new(csv), start, options, rules, spellings: OnceLock::new() }, header.fields))
    }

    /// Gives every key in the file too, which takes a pass.
    pub(super) fn json(input: Input, format: Format, options: ReadOptions) -> Result<(Self, Vec<String>), ReadError> {
        let mut json = Json::new(&sample(input.text(&options)?, 0, 0)?.0.bytes, format);
        let (mut names, mut columns) = (Vec::new(), foldhash::HashMap::default());
        pipeline::run(
            Chunks::new(input.text(&options)?, 1, json.cutter()),
            |chunk, outlet| json.keys(&chunk).map(|keys| _ = outlet.send(keys)),
            |(keys, fault)| {
                for key in keys {
                    columns.entry(key).or_insert_with_key(|key| {
                        names.push(key.clone());
                        names.len() - 1
                    });
                }
                match fault {
                    Some(fault) if !options.skip_faulty_rows => Err(fault.into()),
                    _ if names.len() > COLUMNS_MAX => Err(ReadError::TooManyColumns),
                    _ => Ok(()),
                }
            },
        )?;
        json.columns = columns;
        let rules = Rules::new(&options, false);
        Ok((Self { input, format: Box::new(json), start: (0, 1), options, rules, spellings: OnceLock::new() }, names))
    }

    fn pass<T: Send, E: From<ReadError>>(
        &self,
        work: impl Fn(Cells) -> Result<T, ReadError> + Sync,
        consume: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut text = self.input.text(&self.options).map_err(ReadError::from)?;
        io::copy(&mut text.by_ref().take(self.start.0 as u64), &mut io::sink()).map_err(ReadError::from)?;
        let chunks = Chunks::new(text, self.start.1, self.format.cutter());
        pipeline::run(
            chunks,
            |chunk, outlet| work(self.format.cells(&chunk)?).map(|done| _ = outlet.send(done)),
            consume,
        )
    }

    /// Carries each column's profile, if it has one, through the whole file.
    fn profile(&self, blank: Vec<Option<Profile>>) -> Result<Vec<Option<Profile>>, ReadError> {
        let mut whole = blank.clone();
        let profile_chunk = |cells: Cells| {
            if let Some(fault) = cells.faults.first().filter(|_| !self.options.skip_faulty_rows) {
                return Err(fault.clone().into());
            }
            let mut profiles = blank.clone();
            for (column, profile) in profiles.iter_mut().enumerate() {
                profile.iter_mut().for_each(|profile| profile.observe(cells.column(column), &cells.lines, &self.rules));
            }
            Ok(profiles)
        };
        self.pass(profile_chunk, |parts| {
            whole.iter_mut().flatten().zip(parts.into_iter().flatten()).for_each(|(whole, part)| whole.merge(part));
            Ok::<_, ReadError>(())
        })?;
        Ok(whole)
    }

    /// A column with no values gets `SqlType::Null`.
    pub(super) fn infer_types(&self, names: &[String], notices: &mut Vec<Notice>) -> Result<Vec<SqlType>, ReadError> {
        let profiles: Vec<_> =
            self.profile(vec![Some(Profile::for_new_column()); names.len()])?.into_iter().flatten().collect();
        self.spellings.get_or_init(|| profiles.iter().map(|profile| profile.spelling(&self.rules)).collect());
        let infer = |(profile, name): (&Profile, &String)| match profile.is_empty() {
            true => SqlType::Null,
            false => profile.infer_type(name, &self.rules, notices),
        };
        Ok(profiles.iter().zip(names).map(infer).collect())
    }

    pub(super) fn read<E: From<ReadError>>(
        &self,
        names: &[String],
        targets: &[Target],
        notices: &mut Vec<Notice>,
        mut consume: impl FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let failure = Mutex::new(None);
        let find_spellings = || {
            let is_typed = |column| targets.iter().any(|target| target.column == column && !target.ty.is_text());
            let blank = (0..names.len()).map(|column| is_typed(column).then(Profile::for_typed_column)).collect();
            let profiles = self.profile(blank).map_err(|error| *failure.lock() = Some(error)).unwrap_or_default();
            profiles
                .iter()
                .map(|found| found.as_ref().map_or(Spelling::PLAIN, |found| found.spelling(&self.rules)))
                .collect()
        };
        let convert_chunk = |cells: Cells| {
            let (mut faults, mut columns, mut had_markers) = (cells.faults.clone(), Vec::new(), Vec::new());
            for target in targets {
                let spelling =
                    || *self.spellings.get_or_init(find_spellings).get(target.column).unwrap_or(&Spelling::PLAIN);
                let converted = Converter::new(target, &self.rules, &spelling).column(cells.column(target.column));
                faults.extend(converted.faults(&names[target.column], |row| Place::Line(cells.lines[row])));
                had_markers.push(converted.had_markers);
                columns.push(converted.array);
            }
            Ok((Rows::without_faulty(columns, cells.lines, faults), had_markers, cells.empty_row_count))
        };
        let (mut marked, mut empty_row_count) = (vec![false; targets.len()], 0);
        self.pass(convert_chunk, |(rows, had_markers, empty_rows)| {
            failure.lock().take().map_or(Ok(()), Err)?;
            marked.iter_mut().zip(had_markers).for_each(|(marked, now)| *marked |= now);
            empty_row_count += empty_rows;
            consume(rows)
        })?;
        let marked = targets.iter().zip(marked).filter(|(_, marked)| *marked);
        let columns: Vec<_> = marked.map(|(target, _)| names[target.column].clone()).collect();
        notices.extend((!columns.is_empty()).then_some(Notice::MissingMarkers { columns }));
        notices.extend((empty_row_count > 0).then_some(Notice::SkippedEmptyRows { count: empty_row_count }));
        Ok(())
    }
}

/// The start of the text after `skip_lines`, with at least `lines_min` lines, and how many bytes were skipped.
fn sample(mut text: impl Read, skip_lines: u64, lines_min: u64) -> Result<(Chunk, usize), ReadError> {
    const SAMPLE_BYTES_MIN: usize = 1 << 18;
    let mut bytes = Vec::new();
    loop {
        let wanted = SAMPLE_BYTES_MIN.max(bytes.len());
        let is_whole = text.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
        if is_whole || count_line_ends(&bytes) >= skip_lines.saturating_add(lines_min) {
            let skipped = after_lines(&bytes, skip_lines).ok_or(ReadError::Empty)?;
            return Ok((Chunk { bytes: bytes.split_off(skipped), first_line: skip_lines + 1 }, skipped));
        }
        if bytes.len() >= ROW_BYTES_MAX {
            return Err(ReadError::RowTooLong { line: count_line_ends(&bytes) + 1 });
        }
    }
}

/// The offset after the first `count` lines.
fn after_lines(bytes: &[u8], count: u64) -> Option<usize> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1)).nth(count.try_into().ok()?)
}
