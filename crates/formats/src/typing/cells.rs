//! Rows of text that have been parsed and not yet typed.

use std::ops::Range;

use crate::RowFault;

/// What the file's syntax says about a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    Null,
    Bare,
    /// Quotes say nothing about the type: some programs quote every field.
    Quoted,
    /// A JSON string, which a new column keeps as text.
    String,
    /// Written by a program in the standard spelling: a JSON number, or a value of a typed file.
    Exact,
    /// JSON's `true` or `false`.
    Truth,
    /// A JSON object or array.
    Document,
    /// Bytes of a typed file, as `0x` and hex digits.
    Bytes,
}

#[derive(Clone, Copy)]
pub(crate) struct Cell {
    start: u32,
    end: u32,
    pub(crate) kind: CellKind,
}

impl Cell {
    pub(crate) const NULL: Self = Self { start: 0, end: 0, kind: CellKind::Null };

    pub(crate) fn new(range: Range<usize>, kind: CellKind) -> Self {
        assert!(range.end <= u32::MAX as usize, "a chunk has {} bytes", range.end);
        Self { start: range.start as u32, end: range.end as u32, kind }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Default)]
pub(crate) struct Cells {
    width: usize,
    pub(crate) text: String,
    /// Row after row, as ranges of `text`.
    pub(crate) cells: Vec<Cell>,
    /// The line that each row starts on.
    pub(crate) lines: Vec<u64>,
    /// Rows that could not be parsed, and have no cells.
    pub(crate) faults: Vec<RowFault>,
    pub(crate) empty_row_count: u64,
}

impl Cells {
    pub(crate) fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// Keeps the text, for a cell that the caller places.
    pub(crate) fn store(&mut self, text: &str, kind: CellKind) -> Cell {
        self.text.push_str(text);
        Cell::new(self.text.len() - text.len()..self.text.len(), kind)
    }

    pub(crate) fn column(&self, column: usize) -> impl ExactSizeIterator<Item = (&str, CellKind)> {
        self.cells.chunks_exact(self.width).map(move |row| (&self.text[row[column].range()], row[column].kind))
    }
}
