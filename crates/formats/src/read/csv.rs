//! Delimited text, cut into rows and cells.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::input::{Chunk, Cutter, after_last_line_end, count_line_ends};
use super::text::TextFormat;
use crate::typing::{Cell, CellKind, Cells};
use crate::{Cause, Place, ReadError, RowFault};

#[derive(Clone, Copy)]
pub(super) struct Delimiter {
    pub(super) byte: u8,
    /// Whether a space that follows it is part of it, as in `a, b`.
    pub(super) is_spaced: bool,
}

pub(super) struct Csv {
    pub(super) delimiter: Delimiter,
    pub(super) width: usize,
    pub(super) null_words: Vec<String>,
    pub(super) keep_empty_rows: bool,
}

impl TextFormat for Csv {
    fn cutter(&self) -> Cutter {
        let delimiter = self.delimiter;
        Box::new(move |chunk, is_last| whole_rows(chunk, delimiter, is_last))
    }

    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError> {
        let mut records = Records::new(chunk.text()?.as_bytes(), self.delimiter, chunk.first_line);
        let mut cells = Cells::new(self.width);
        cells.cells.reserve(chunk.bytes.len() / 8);
        loop {
            let row_start = cells.cells.len();
            let Some(line) = records.read(&mut cells.cells) else { break };
            let row = &mut cells.cells[row_start..];
            let is_empty = row.iter().all(|cell| cell.kind == CellKind::Null);
            if row.len() == self.width && (self.keep_empty_rows || !is_empty) {
                if !self.null_words.is_empty() {
                    self.mark_nulls(row, &records.unquoted);
                }
                cells.lines.push(line);
                continue;
            }
            if row.len() == self.width {
                cells.empty_row_count += 1;
            } else if !row.iter().all(|cell| records.unquoted[cell.range()].trim_ascii().is_empty()) {
                let cause = Cause::FieldCount { found: row.len(), expected: self.width };
                cells.faults.push(RowFault { place: Place::Line(line), column: None, cause });
            }
            cells.cells.truncate(row_start);
        }
        records.unquoted.truncate(records.unquoted_length);
        cells.text = String::from_utf8(records.unquoted).expect("dropping ASCII bytes keeps text valid");
        Ok(cells)
    }
}

impl Csv {
    fn mark_nulls(&self, row: &mut [Cell], text: &[u8]) {
        for cell in row.iter_mut().filter(|cell| cell.kind == CellKind::Bare) {
            if self.null_words.iter().any(|word| word.as_bytes() == &text[cell.range()]) {
                cell.kind = CellKind::Null;
            }
        }
    }
}

/// The records of some text. An empty line is a record of one NULL.
pub(super) struct Records<'a> {
    reader: csv_core::Reader,
    input: &'a [u8],
    skips_space: bool,
    pub(super) offset: usize,
    pub(super) line: u64,
    /// The fields so far, end to end and without their quotes.
    pub(super) unquoted: Vec<u8>,
    unquoted_length: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(input: &'a [u8], delimiter: Delimiter, first_line: u64) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(delimiter.byte).build();
        // A fresh reader drops U+FEFF from the start of its input, which here may be the middle of the file.
        reader.read_field(b"\n", &mut [0]);
        Self {
            reader,
            input,
            skips_space: delimiter.is_spaced,
            offset: 0,
            line: first_line,
            unquoted: vec![0; input.len() + 1],
            unquoted_length: 0,
        }
    }

    /// Appends the cells of the next record, and gives the line that it starts on.
    #[inline]
    pub(super) fn read(&mut self, cells: &mut Vec<Cell>) -> Option<u64> {
        let first_line = self.line;
        if matches!(self.input.get(self.offset)?, b'\n' | b'\r') {
            self.offset += 1;
            cells.push(Cell::NULL);
        } else {
            while !self.read_field(cells) {
                self.offset += usize::from(self.skips_space && self.input.get(self.offset) == Some(&b' '));
            }
        }
        if self.input[self.offset - 1..].starts_with(b"\r\n") {
            self.offset += 1;
        }
        self.line += 1;
        Some(first_line)
    }

    /// Whether the record ends with this field.
    #[inline]
    fn read_field(&mut self, cells: &mut Vec<Cell>) -> bool {
        let rest = &self.input[self.offset..];
        let start = self.unquoted_length;
        let (result, read, written) = self.reader.read_field(rest, &mut self.unquoted[start..]);
        self.offset += read;
        self.unquoted_length += written;
        let kind = match rest.first() {
            Some(b'"') => {
                let field = &self.unquoted[start..start + written];
                if field.iter().fold(false, |found, byte| found | (*byte <= b'\r')) {
                    self.line += count_line_ends(field);
                }
                CellKind::Quoted
            }
            _ if written == 0 => CellKind::Null,
            _ => CellKind::Bare,
        };
        cells.push(Cell::new(start..start + written, kind));
        !matches!(result, ReadFieldResult::Field { record_end: false })
    }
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
