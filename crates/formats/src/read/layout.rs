//! Finds the delimiter and the header from the start of a delimited file.

use std::cmp::Reverse;

use super::csv::{Delimiter, Records};
use super::names_match;
use crate::{ReadError, ReadOptions};

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_RECORDS: usize = 200;
const TITLE_RECORDS_MAX: usize = 20;

pub(super) struct Layout {
    pub(super) delimiter: Delimiter,
    pub(super) header: Record,
    pub(super) has_title: bool,
    fit: Fit,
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
    fn filled_count(&self) -> usize {
        self.fields.iter().filter(|field| !field.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.fields.iter().any(|field| {
            field.contains(|c: char| c.is_ascii_digit()) && !field.contains(|c: char| c.is_alphabetic() && c != 'T')
        })
    }

    /// One phrase, alone or padded with delimiters as a spreadsheet saves it.
    fn is_caption(&self) -> bool {
        self.filled_count() == 1 && !self.fields[0].trim().is_empty()
    }
}

/// `sample` starts at line `first_line`. `likely` is the delimiter that the file's name suggests.
pub(super) fn find(sample: &[u8], first_line: u64, likely: u8, options: &ReadOptions) -> Result<Layout, ReadError> {
    // Excel's way of naming the delimiter.
    if let [b's', b'e', b'p', b'=', named, b'\n' | b'\r', ..] = sample
        && named.is_ascii()
    {
        return with_delimiter(sample, first_line, options.delimiter.unwrap_or(*named), 1, options)
            .ok_or(ReadError::Empty);
    }
    let candidates = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let mut layouts: Vec<_> =
        candidates.iter().filter_map(|byte| with_delimiter(sample, first_line, *byte, 0, options)).collect();
    layouts.sort_by_key(|layout| (Reverse(layout.fit), layout.delimiter.byte != likely));
    // Files of every delimiter are named .csv, so only another name breaks a tie.
    if let [best, second, ..] = &layouts[..]
        && best.fit == second.fit
        && best.fit.splits_header
        && (best.delimiter.byte != likely || likely == b',')
    {
        return Err(ReadError::AmbiguousDelimiter(best.delimiter.byte, second.delimiter.byte));
    }
    layouts.into_iter().next().ok_or(ReadError::Empty)
}

/// The first `ignored` records are no part of the table.
fn with_delimiter(sample: &[u8], first_line: u64, byte: u8, ignored: usize, options: &ReadOptions) -> Option<Layout> {
    let read = |is_spaced| {
        let delimiter = Delimiter { byte, is_spaced };
        lay_out(sample_records(sample, first_line, delimiter).into_iter().skip(ignored).collect(), delimiter, options)
    };
    let plain = read(false)?;
    let names = &plain.header.fields;
    let is_spaced =
        names.len() > 1 && names.iter().enumerate().all(|(column, name)| name.starts_with(' ') == (column > 0));
    if is_spaced && options.delimiter.is_none() { read(true) } else { Some(plain) }
}

fn lay_out(mut records: Vec<Record>, delimiter: Delimiter, options: &ReadOptions) -> Option<Layout> {
    let is_expected = |record: &Record| {
        record.fields.iter().all(|field| options.expected_names.iter().any(|name| names_match(name, field)))
    };
    let header = match options.skip_lines {
        None if !is_expected(records.first()?) => header_position(&records),
        _ => 0,
    };
    let width = records.get(header)?.fields.len();
    let regular_count = records[header..].iter().filter(|record| record.fields.len() == width).count();
    let fit = Fit {
        names_are_expected: is_expected(&records[header]),
        splits_header: width > 1,
        regular_records_per_mille: regular_count * 1000 / records.len(),
        width,
    };
    Some(Layout { delimiter, header: records.swap_remove(header), has_title: header > 0, fit })
}

/// The first records that are not empty.
fn sample_records(sample: &[u8], first_line: u64, delimiter: Delimiter) -> Vec<Record> {
    let mut parser = Records::new(sample, delimiter, first_line);
    let mut cells = Vec::new();
    let records = std::iter::from_fn(|| {
        let line = parser.read(&mut cells)?;
        let fields = cells.drain(..).map(|cell| String::from_utf8_lossy(&parser.unquoted[cell.range()]).into_owned());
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
    // A padded caption above two columns could as well be a header whose second name is blank.
    let only_captions = above.iter().all(|record| record.is_caption() && (record.fields.len() == 1 || width > 2));
    if heads_numbers || (only_captions && !below.is_empty()) || (follows_gap && !header.has_number()) {
        first_full
    } else {
        0
    }
}
