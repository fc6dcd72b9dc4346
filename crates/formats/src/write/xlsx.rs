//! A workbook of one sheet. Text is never a formula, and a value that no number or date cell holds exactly is text.

use std::io;

use arrow_array::ArrayRef;
use coppice_types::temporal::MICROS_PER_DAY;
use coppice_types::{SqlType, Value, value_at, write_text};
use rust_xlsxwriter::{Format as Style, Workbook, Worksheet, XlsxError};

use super::{BatchEncoder, OutputColumn, write_hex};

pub(crate) const SHEET_ROWS_MAX: u32 = 1 << 20;
/// A sheet has no empty text, so that is a blank cell in this format, which shows text as it is.
pub(crate) const EMPTY_TEXT_FORMAT: &str = "General;-General;General;@";
/// Spreadsheets keep 15 digits.
const DIGITS_LIMIT: u128 = 10_u128.pow(15);
/// The number that a spreadsheet gives 1970-01-01.
const EPOCH_SERIAL: i64 = 25_569;
/// 1900-03-01. Spreadsheets disagree about the days before it.
const FIRST_SERIAL: i64 = 61;

pub(super) struct XlsxEncoder {
    workbook: Workbook,
    sheet: Worksheet,
    columns: Vec<(OutputColumn, Style)>,
    text: Style,
    empty_text: Style,
    row: u32,
}

impl XlsxEncoder {
    pub(super) fn new(columns: Vec<OutputColumn>) -> io::Result<Self> {
        let mut workbook = Workbook::new();
        let mut sheet = workbook.new_worksheet_with_constant_memory().map_err(io::Error::other)?;
        let mut write_header = || {
            for (position, column) in (0..).zip(&columns) {
                sheet.write_string_with_format(0, position, &column.name, &Style::new().set_bold())?;
                // A date that is too wide for its column is shown as ####.
                let least = if column.ty.is_temporal() { 22 } else { 12 };
                sheet.set_column_width(position, (column.name.chars().count() as u32 + 2).clamp(least, 60))?;
            }
            sheet.set_freeze_panes(1, 0).map(drop)
        };
        write_header().map_err(io::Error::other)?;
        let styled = |column: OutputColumn| {
            let style = Style::new().set_num_format(number_format(&column.ty));
            (column, style)
        };
        let [text, empty_text] = ["@", EMPTY_TEXT_FORMAT].map(|format| Style::new().set_num_format(format));
        Ok(Self { workbook, sheet, columns: columns.into_iter().map(styled).collect(), text, empty_text, row: 0 })
    }

    fn write_cell(&mut self, position: usize, value: &Value) -> Result<(), XlsxError> {
        let ((OutputColumn { ty, .. }, style), row, column) = (&self.columns[position], self.row, position as u16);
        let mut text = Vec::new();
        match value {
            // A row of NULLs needs one cell to be there at all.
            Value::Null if position == 0 => return self.sheet.write_blank(row, column, &self.text).map(drop),
            Value::Null => return Ok(()),
            Value::Bytes(bytes) => write_hex(bytes, &mut text),
            _ => write_text(value, ty, &mut text),
        }
        let text = String::from_utf8_lossy(&text);
        match as_number(value, &text) {
            Some(number) => self.sheet.write_number_with_format(row, column, number, style),
            None if text.is_empty() => self.sheet.write_blank(row, column, &self.empty_text),
            None => self.sheet.write_string_with_format(row, column, text, &self.text),
        }
        .map(drop)
    }
}

fn number_format(ty: &SqlType) -> String {
    match ty {
        SqlType::Date => "yyyy-mm-dd".to_owned(),
        SqlType::DateTime(0) | SqlType::Timestamp(0) => "yyyy-mm-dd hh:mm:ss".to_owned(),
        SqlType::DateTime(_) | SqlType::Timestamp(_) => "yyyy-mm-dd hh:mm:ss.000".to_owned(),
        SqlType::Decimal { scale: scale @ 1.., .. } => format!("0.{}", "0".repeat((*scale).into())),
        SqlType::Float | SqlType::Double => "General".to_owned(),
        _ => "0".to_owned(),
    }
}

/// What a cell holds for the value that is written as `text`, if one holds it exactly.
fn as_number(value: &Value, text: &str) -> Option<f64> {
    let serial = |micros: i64| {
        let micros = micros + EPOCH_SERIAL * MICROS_PER_DAY;
        let is_exact = micros >= FIRST_SERIAL * MICROS_PER_DAY && micros % 1000 == 0;
        is_exact.then(|| (micros / 1000) as f64 / (MICROS_PER_DAY / 1000) as f64)
    };
    match value {
        Value::Date(days) => serial(i64::from(*days) * MICROS_PER_DAY),
        Value::DateTime(micros) => serial(*micros),
        Value::Float(_) | Value::Double(_) => {
            text.parse().ok().filter(|number: &f64| number.is_normal() || text == "0")
        }
        Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => {
            value.stored_integer().filter(|digits| digits.unsigned_abs() < DIGITS_LIMIT).and_then(|_| text.parse().ok())
        }
        _ => None,
    }
}

impl BatchEncoder for XlsxEncoder {
    fn batch(&mut self, columns: &[ArrayRef], row_count: usize, _: &mut Vec<u8>) -> io::Result<()> {
        for row in 0..row_count {
            self.row += 1;
            if self.row == SHEET_ROWS_MAX {
                return Err(io::Error::other(format!("a sheet holds only {} rows", SHEET_ROWS_MAX - 1)));
            }
            for (position, column) in columns.iter().enumerate() {
                self.write_cell(position, &value_at(column, row)).map_err(|error| {
                    io::Error::other(format!("row {}, column '{}': {error}", self.row, self.columns[position].0.name))
                })?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.workbook.push_worksheet(std::mem::take(&mut self.sheet));
        self.workbook.save_to_writer(out).map_err(io::Error::other)
    }
}
