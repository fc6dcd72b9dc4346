//! Delimited text, cut into rows and cells.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::chunks::{Chunk, Cutter, after_last_line_end, after_lines, count_line_ends, sample};
use super::{Opening, TextFile, TextFormat, layout};
use crate::read::input::Input;
use crate::typing::{Cell, CellKind, Cells};
use crate::{Cause, Notice, Place, ReadError, RowFault};

#[derive(Clone, Copy)]
pub(super) struct Delimiter {
    pub(super) byte: u8,
    /// Whether a space that follows it is part of it, as in `a, b`.
    pub(super) is_spaced: bool,
}

struct Csv {
    delimiter: Delimiter,
    width: usize,
    null_words: Vec<String>,
    keep_empty_rows: bool,
}

/// `likely` is the delimiter that the file's name suggests.
pub(super) fn open(input: Input, likely: u8, mut opening: Opening<'_>) -> Result<TextFile, ReadError> {
    let options = opening.options;
    let (sample, skipped_bytes) = sample(input.text(options.encoding)?, options.skip_lines.unwrap_or(0), 2)?;
    let (delimiter, header) = layout::find(&sample.bytes, sample.first_line, likely, options)?;
    let (line, end) = (header.record.line, header.record.end.0);
    let head = Chunk { bytes: sample.bytes[..end].to_vec(), first_line: sample.first_line };
    // UTF-16 with no byte order mark is valid UTF-8, but full of NULs.
    if head.text()?.contains('\0') {
        return Err(ReadError::NotUtf8 { line });
    }
    let start = after_lines(&head.bytes, line - head.first_line).unwrap_or(0);
    whole_rows(&Chunk { bytes: head.bytes[start..].to_vec(), first_line: line }, delimiter, true)?;
    let (offset, first_line) = if options.has_no_header { (start, line) } else { header.record.end };
    let names = header.into_names(&mut opening);
    opening.notices.extend(delimiter.is_spaced.then_some(Notice::SpacedDelimiters));
    let (null_words, keep_empty_rows) = (options.null_words.clone(), options.keep_empty_rows);
    Ok(TextFile {
        input,
        encoding: options.encoding,
        format: Box::new(Csv { delimiter, width: names.len(), null_words, keep_empty_rows }),
        start: (skipped_bytes + offset, first_line),
        names,
        has_semicolons: delimiter.byte == b';',
    })
}

impl TextFormat for Csv {
    fn cutter(&self) -> Cutter {
        let delimiter = self.delimiter;
        Box::new(move |chunk, is_last| whole_rows(chunk, delimiter, is_last))
    }

    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError> {
        let mut records = Records::new(chunk.text()?, self.delimiter, chunk.first_line);
        let mut cells = Cells::new(self.width);
        cells.cells.reserve(chunk.bytes.len() / 4);
        loop {
            let row_start = cells.cells.len();
            let Some(line) = records.read(&mut cells.cells) else { break };
            let row = &mut cells.cells[row_start..];
            let is_empty = row.iter().all(|cell| cell.kind() == CellKind::Null);
            cells.empty_row_count += u64::from(is_empty && row.len() == self.width);
            if row.len() == self.width && (self.keep_empty_rows || !is_empty) {
                Cell::mark_nulls(row, &records.text, &self.null_words);
                cells.lines.push(line);
                continue;
            }
            if !row.iter().all(|cell| records.text[cell.range()].trim_ascii().is_empty()) {
                let cause = Cause::FieldCount { found: row.len(), expected: self.width };
                cells.faults.push(RowFault { place: Place::line(line), column: None, cause });
            }
            cells.cells.truncate(row_start);
        }
        cells.text = records.text;
        Ok(cells)
    }
}

/// The records of some text. An empty line is a record of one NULL.
///
/// The library's parser takes a step for each byte, so it is spared the fields that need no parsing: those that are
/// their own text, with or without quotes around it.
pub(super) struct Records<'a> {
    parser: csv_core::Reader,
    input: &'a [u8],
    delimiter: Delimiter,
    /// A bit for each delimiter and line end among the 64 bytes from `window_start`.
    window: u64,
    window_start: usize,
    pub(super) offset: usize,
    pub(super) line: u64,
    /// What cells are ranges of: the input, and then the fields that had to be parsed.
    pub(super) text: String,
    parsed: Vec<u8>,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, delimiter: Delimiter, first_line: u64) -> Self {
        let (parser, input) = (ReaderBuilder::new().delimiter(delimiter.byte).build(), text.as_bytes());
        let window = boundaries(input, delimiter.byte);
        let (text, parsed) = (text.to_owned(), Vec::new());
        Self { parser, input, delimiter, window, window_start: 0, offset: 0, line: first_line, text, parsed }
    }

    /// Appends the cells of the next record, and gives the line that it starts on.
    #[inline]
    pub(super) fn read(&mut self, cells: &mut Vec<Cell>) -> Option<u64> {
        let (first_line, input, mut start) = (self.line, self.input, self.offset);
        input.get(start)?;
        loop {
            let (cell, end) = match input.get(start) {
                Some(b'"') => self.quoted_field(start),
                _ => {
                    let end = self.next_boundary(start);
                    (Cell::new(start..end, if end == start { CellKind::Null } else { CellKind::Bare }), end)
                }
            };
            cells.push(cell);
            if input.get(end) != Some(&self.delimiter.byte) {
                self.offset = input.len().min(end + 1 + usize::from(input[end..].starts_with(b"\r\n")));
                self.line += 1;
                return Some(first_line);
            }
            start = end + 1 + usize::from(self.delimiter.is_spaced && input.get(end + 1) == Some(&b' '));
        }
    }

    /// The first delimiter or line end from `start` on, or else the end of the input.
    #[inline]
    fn next_boundary(&mut self, mut start: usize) -> usize {
        loop {
            if start - self.window_start >= 64 {
                if start >= self.input.len() {
                    return self.input.len();
                }
                (self.window_start, self.window) = (start, boundaries(&self.input[start..], self.delimiter.byte));
            }
            match self.window >> (start - self.window_start) {
                0 => start = self.window_start + 64,
                ahead => return start + ahead.trailing_zeros() as usize,
            }
        }
    }

    /// Gives where it ends too.
    fn quoted_field(&mut self, start: usize) -> (Cell, usize) {
        let (rest, mut end) = (&self.input[start..], self.next_boundary(start));
        if memchr::memchr(b'"', &rest[1..]).is_some_and(|length| start + length + 2 == end) {
            return (Cell::new(start + 1..end - 1, CellKind::Quoted), end);
        }
        self.parsed.resize(self.parsed.len().max(rest.len() + 1), 0);
        self.parser.reset();
        let (result, read, written) = self.parser.read_field(rest, &mut self.parsed);
        end = start + read - usize::from(matches!(result, ReadFieldResult::Field { .. }));
        let field = str::from_utf8(&self.parsed[..written]).expect("dropping ASCII bytes keeps text valid");
        self.line += count_line_ends(field.as_bytes());
        self.text.push_str(field);
        (Cell::new(self.text.len() - written..self.text.len(), CellKind::Quoted), end)
    }
}

/// A bit for each delimiter and line end among the first 64 bytes.
#[inline]
fn boundaries(bytes: &[u8], delimiter: u8) -> u64 {
    let is_boundary = |byte: &u8| (*byte == delimiter) | (*byte == b'\n') | (*byte == b'\r');
    let Some(block) = bytes.first_chunk::<64>() else {
        return bytes.iter().rfold(0, |bits, byte| bits << 1 | u64::from(is_boundary(byte)));
    };
    // The comparisons compile to vector instructions, and one product gathers eight of their results.
    let flags: [u8; 64] = std::array::from_fn(|at| u8::from(is_boundary(&block[at])));
    let gathered = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, eight| bits << 8 | gathered(eight))
}

/// Finds the last line end outside quotes by looking at the quotes alone. Also refuses the two faults that the
/// parser would accept, and that can swallow the rows after them.
fn whole_rows(chunk: &Chunk, delimiter: Delimiter, is_last: bool) -> Result<usize, ReadError> {
    let bytes = &chunk.bytes[..];
    let is_boundary = |byte: &u8| [delimiter.byte, b'\n', b'\r'].contains(byte);
    let starts_field = |at: &usize| {
        bytes[..*at].last().is_none_or(is_boundary)
            || (delimiter.is_spaced && bytes[..*at].ends_with(&[delimiter.byte, b' ']))
    };
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    let mut quoted = Vec::new();
    while let Some(open) = quotes.find(starts_field) {
        let close = loop {
            match quotes.next() {
                Some(at) if bytes.get(at + 1) == Some(&b'"') => quotes.next(),
                found => break found,
            };
        };
        match close {
            None if is_last => return Err(ReadError::UnclosedQuote { line: chunk.line_at(open) }),
            Some(close) if !bytes.get(close + 1).is_none_or(is_boundary) => {
                let line = chunk.line_at(open);
                let spans_lines = chunk.line_at(close) > line;
                return Err(if spans_lines {
                    ReadError::UnclosedQuote { line }
                } else {
                    ReadError::TextAfterQuote { line }
                });
            }
            _ => quoted.push(open..close.unwrap_or(bytes.len())),
        }
    }
    let mut end = bytes.len();
    for field in quoted.iter().rev() {
        if let Some(length) = after_last_line_end(&bytes[field.end..end]) {
            return Ok(field.end + length);
        }
        // With its opening quote, so that a CR before the field is not taken for half a line end.
        end = field.start + 1;
    }
    Ok(after_last_line_end(&bytes[..end]).unwrap_or(0))
}
