//! Finds the delimiter and the header from the start of a delimited file, or the header of a sheet.

use std::cmp::Reverse;

use super::Opening;
use super::csv::{Delimiter, Records};
use crate::{Notice, ReadError, ReadOptions, names_match};

const DELIMITERS: [u8; 4] = *b",;\t|";
pub(super) const SAMPLE_RECORDS: usize = 200;
const TITLE_RECORDS_MAX: usize = 20;

struct Layout {
    delimiter: Delimiter,
    header: Header,
}

/// Or the first row, of a file that is said to have no header.
pub(super) struct Header {
    pub(super) record: Record,
    has_title: bool,
    doubt: Option<Doubt>,
    fit: Fit,
}

enum Doubt {
    LooksLikeRow,
    /// This line looks like a header too.
    Second(u64),
}

/// How well a delimiter explains the file, most telling fact first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    names_are_expected: bool,
    splits_header: bool,
    regular_records_per_mille: usize,
    width: usize,
}

pub(super) struct Record {
    pub(super) fields: Vec<String>,
    pub(super) line: u64,
    /// The offset and line of what follows it.
    pub(super) end: (usize, u64),
}

impl Record {
    pub(super) fn filled_count(&self) -> usize {
        self.fields.iter().filter(|field| !field.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.fields.iter().any(|field| is_numeral(field))
    }

    /// One phrase, alone or padded with delimiters as a spreadsheet saves it.
    fn is_caption(&self) -> bool {
        self.filled_count() == 1 && !self.fields[0].trim().is_empty()
    }
}

fn is_numeral(field: &str) -> bool {
    field.contains(|c: char| c.is_ascii_digit()) && !field.contains(|c: char| c.is_alphabetic() && c != 'T')
}

/// `sample` starts at line `first_line`. `likely` is the delimiter that the file's name suggests.
pub(super) fn find(
    sample: &[u8],
    first_line: u64,
    likely: u8,
    options: &ReadOptions,
) -> Result<(Delimiter, Header), ReadError> {
    // Bytes that are no text are refused later, with their line. Until then they must keep their offsets.
    let pieces = sample.utf8_chunks().flat_map(|piece| [piece.valid(), &"???"[..piece.invalid().len()]]);
    let best = best_layout(&pieces.collect::<String>(), first_line, likely, options)?;
    Ok((best.delimiter, best.header))
}

fn best_layout(sample: &str, first_line: u64, likely: u8, options: &ReadOptions) -> Result<Layout, ReadError> {
    // Excel's way of naming the delimiter.
    if let [b's', b'e', b'p', b'=', named, b'\n' | b'\r', ..] = sample.as_bytes()
        && named.is_ascii()
    {
        return with_delimiter(sample, first_line, options.delimiter.unwrap_or(*named), 1, options)
            .ok_or(ReadError::Empty);
    }
    let candidates = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let mut layouts: Vec<_> =
        candidates.iter().filter_map(|byte| with_delimiter(sample, first_line, *byte, 0, options)).collect();
    layouts.sort_by_key(|layout| (Reverse(layout.header.fit), layout.delimiter.byte != likely));
    // Files of every delimiter are named .csv, so only another name breaks a tie.
    if let [best, second, ..] = &layouts[..]
        && best.header.fit == second.header.fit
        && best.header.fit.splits_header
        && (best.delimiter.byte != likely || likely == b',')
    {
        return Err(ReadError::AmbiguousDelimiter(best.delimiter.byte, second.delimiter.byte));
    }
    layouts.into_iter().next().ok_or(ReadError::Empty)
}

/// The first `ignored` records are no part of the table.
fn with_delimiter(sample: &str, first_line: u64, byte: u8, ignored: usize, options: &ReadOptions) -> Option<Layout> {
    let read = |is_spaced| {
        let delimiter = Delimiter { byte, is_spaced };
        let records = sample_records(sample, first_line, delimiter).into_iter().skip(ignored).collect();
        Header::among(records, options).map(|header| Layout { delimiter, header })
    };
    let plain = read(false)?;
    let names = &plain.header.record.fields;
    let is_spaced =
        names.len() > 1 && names.iter().enumerate().all(|(column, name)| name.starts_with(' ') == (column > 0));
    if is_spaced && options.delimiter.is_none() { read(true) } else { Some(plain) }
}

impl Header {
    /// `records` are the first that are not empty.
    pub(super) fn among(mut records: Vec<Record>, options: &ReadOptions) -> Option<Self> {
        let is_expected = |record: &Record| {
            record.fields.iter().all(|field| options.expected_names.iter().any(|name| names_match(name, field)))
        };
        let is_settled = options.skip_lines.is_some() || options.has_no_header || is_expected(records.first()?);
        let header = if is_settled { 0 } else { header_position(&records) };
        let width = records.get(header)?.fields.len();
        let regular_count = records[header..].iter().filter(|record| record.fields.len() == width).count();
        let fit = Fit {
            names_are_expected: is_expected(&records[header]),
            splits_header: width > 1,
            regular_records_per_mille: regular_count * 1000 / records.len(),
            width,
        };
        let doubt = doubt_about(&records[header..]).filter(|_| !is_settled && !fit.names_are_expected);
        Some(Self { record: records.swap_remove(header), has_title: header > 0, doubt, fit })
    }

    /// A name may be blank. Gives notice of what was decided.
    pub(super) fn into_names(self, Opening { options, place, notices }: &mut Opening<'_>) -> Vec<String> {
        let header = place(self.record.line);
        notices.extend(self.has_title.then(|| Notice::SkippedTitle { header: header.clone() }));
        notices.extend(self.doubt.map(|doubt| match doubt {
            Doubt::LooksLikeRow => Notice::NumbersInHeader { header },
            Doubt::Second(line) => Notice::SecondHeader { place: place(line) },
        }));
        if !options.has_no_header {
            return self.record.fields;
        }
        let name = |column: usize| options.expected_names.get(column).cloned();
        (0..self.record.fields.len()).map(|at| name(at).unwrap_or_else(|| format!("column_{}", at + 1))).collect()
    }
}

/// `records` start with the header.
fn doubt_about(records: &[Record]) -> Option<Doubt> {
    let [header, second, rows @ ..] = records else { return None };
    let numerals = |record: &Record| record.fields.iter().map(|field| is_numeral(field)).collect::<Vec<_>>();
    if header.has_number() && numerals(header) == numerals(second) {
        return Some(Doubt::LooksLikeRow);
    }
    let is_word = |field: &String| !matches!(field.trim(), "" | "NA" | "N/A" | "NULL" | "\\N");
    let heads_numbers = |column: usize| {
        let is_number = |row: &Record| row.fields.get(column).is_some_and(|field| is_numeral(field) || !is_word(field));
        is_word(&second.fields[column]) && rows.iter().all(is_number) && numerals(&rows[0]).get(column) == Some(&true)
    };
    let is_second = !rows.is_empty() && !second.has_number() && (0..second.fields.len()).any(heads_numbers);
    is_second.then_some(Doubt::Second(second.line))
}

/// The first records that are not empty.
fn sample_records(sample: &str, first_line: u64, delimiter: Delimiter) -> Vec<Record> {
    let mut parser = Records::new(sample, delimiter, first_line);
    let mut cells = Vec::new();
    let records = std::iter::from_fn(|| {
        let line = parser.read(&mut cells)?;
        let fields = cells.drain(..).map(|cell| parser.text[cell.range()].to_owned());
        Some(Record { fields: fields.collect(), line, end: (parser.offset, parser.line) })
    });
    records.filter(|record| record.filled_count() > 0).take(SAMPLE_RECORDS).collect()
}

/// Skips only what is plainly a title: a header that is a field short of its rows must be refused, not skipped.
fn header_position(records: &[Record]) -> usize {
    let count_of = |width: usize| records.iter().filter(|record| record.fields.len() == width).count();
    let width = records.iter().map(|record| record.fields.len()).max_by_key(|width| count_of(*width)).unwrap_or(1);
    let is_full = |record: &Record| record.fields.len() == width && record.filled_count() * 2 > width;
    let Some(first_full) = records.iter().take(TITLE_RECORDS_MAX).position(is_full).filter(|_| width > 1) else {
        return 0;
    };
    let (above, header, below) = (&records[..first_full], &records[first_full], &records[first_full + 1..]);
    let follows_gap = above.last().is_some_and(|title| title.end.1 < header.line);
    let heads_numbers = !header.has_number() && below.first().is_some_and(Record::has_number);
    // A padded caption above two columns, with a number below it, is rather a header whose second name is blank.
    let is_title = |record: &Record| record.fields.len() == 1 || width > 2 || !header.has_number();
    let only_captions = above.iter().all(|record| record.is_caption() && is_title(record));
    if heads_numbers || (only_captions && !below.is_empty()) || (follows_gap && !header.has_number()) {
        first_full
    } else {
        0
    }
}
