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
    kind: CellKind,
}

impl Cell {
    pub(crate) const NULL: Self = Self { start: 0, end: 0, kind: CellKind::Null };

    #[inline]
    pub(crate) fn new(range: Range<usize>, kind: CellKind) -> Self {
        assert!(range.end <= u32::MAX as usize, "a chunk has {} bytes", range.end);
        Self { start: range.start as u32, end: range.end as u32, kind }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub(crate) fn kind(self) -> CellKind {
        self.kind
    }

    /// Makes NULL of the unquoted cells that are one of `words`.
    #[inline]
    pub(crate) fn mark_nulls(row: &mut [Self], text: &str, words: &[String]) {
        for word in words {
            for cell in row.iter_mut().filter(|cell| cell.kind == CellKind::Bare && text[cell.range()] == *word) {
                cell.kind = CellKind::Null;
            }
        }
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

    /// A column that the file lacks is all NULL.
    pub(crate) fn column(&self, position: Option<usize>) -> Column<'_> {
        let (cells, stride) = match position.and_then(|position| self.cells.get(position..)) {
            Some(cells) => (cells, self.width),
            None => (&[Cell::NULL][..], 0),
        };
        Column { text: &self.text, cells, stride, row_count: self.lines.len() }
    }

    /// Whether the last row starts as a spreadsheet's row of sums does.
    pub(crate) fn ends_with_total(&self) -> bool {
        let row = &self.cells[self.cells.len().saturating_sub(self.width)..];
        let label = row.iter().find(|cell| matches!(cell.kind, CellKind::Bare | CellKind::Quoted));
        let label = label.map_or("", |cell| self.text[cell.range()].trim_end_matches([':', ' ']));
        ["total", "totals", "grand total", "sum"].iter().any(|word| word.eq_ignore_ascii_case(label))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    text: &'a str,
    cells: &'a [Cell],
    stride: usize,
    pub(crate) row_count: usize,
}

impl<'a> Column<'a> {
    #[inline]
    pub(crate) fn kind(&self, row: usize) -> CellKind {
        self.cells[row * self.stride].kind
    }

    #[inline]
    pub(crate) fn text(&self, row: usize) -> &'a str {
        &self.text[self.cells[row * self.stride].range()]
    }

    /// The text's bytes, or `None` for NULL.
    #[inline]
    pub(crate) fn bytes(&self, row: usize) -> Option<&'a [u8]> {
        let cell = self.cells[row * self.stride];
        (cell.kind != CellKind::Null).then(|| &self.text.as_bytes()[cell.range()])
    }
}
