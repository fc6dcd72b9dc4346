//! Rows in a box, as the mysql client draws them.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{PLAIN, visible};

/// Widths are taken from this many rows at a time, so that a long result streams. They only grow.
const SAMPLE_ROWS: usize = 10_000;
/// One long value does not pad every other row to its length.
const PADDED_WIDTH_MAX: usize = 400;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(text: &str, style: Style) -> Self {
        Self { text: visible(text).into_owned(), style }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text.as_ref(), PLAIN)
    }
}

pub struct Grid<'a> {
    out: &'a mut dyn Write,
    widths: Vec<usize>,
    /// Until the first rows are drawn, these start with the header.
    waiting: Vec<Vec<Cell>>,
    has_begun: bool,
}

impl<'a> Grid<'a> {
    pub fn new(out: &'a mut dyn Write, header: impl IntoIterator<Item = impl Into<Cell>>) -> Self {
        let header: Vec<_> = header.into_iter().map(Into::into).collect();
        Self { out, widths: vec![0; header.len()], waiting: vec![header], has_begun: false }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) -> io::Result<()> {
        self.waiting.push(cells.into_iter().map(Into::into).collect());
        if self.waiting.len() >= SAMPLE_ROWS { self.draw_waiting() } else { Ok(()) }
    }

    /// With no rows, it draws nothing.
    pub fn finish(mut self) -> io::Result<()> {
        if self.has_begun || self.waiting.len() > 1 {
            self.draw_waiting()?;
            self.draw_rule()?;
        }
        Ok(())
    }

    fn draw_waiting(&mut self) -> io::Result<()> {
        for (width, cell) in self.waiting.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[width] = self.widths[width].max(cell.text.width().min(PADDED_WIDTH_MAX));
        }
        for row in std::mem::take(&mut self.waiting) {
            let is_header = !std::mem::replace(&mut self.has_begun, true);
            if is_header {
                self.draw_rule()?;
            }
            for (Cell { text, style }, width) in row.iter().zip(&self.widths) {
                write!(
                    self.out,
                    "| {style}{text}{style:#}{:padding$} ",
                    "",
                    padding = width.saturating_sub(text.width())
                )?;
            }
            writeln!(self.out, "|")?;
            if is_header {
                self.draw_rule()?;
            }
        }
        Ok(())
    }

    fn draw_rule(&mut self) -> io::Result<()> {
        self.widths.iter().try_for_each(|width| write!(self.out, "+{}", "-".repeat(width + 2)))?;
        writeln!(self.out, "+")
    }
}
