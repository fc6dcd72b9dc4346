//! A sheet of a workbook. It is copied once to a temporary file with a line for each row, each a JSON array, and from
//! there follows the rules of text: a sheet's columns have no types, only its cells do.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use coppice_types::{SqlType, Value, write_text};
use serde_json::value::RawValue;

use super::chunks::{Chunk, Cutter, after_last_line_end};
use super::layout::{Header, Record, SAMPLE_RECORDS};
use super::{Opening, TextFile, TextFormat};
use crate::read::guard::guarded;
use crate::read::input::{Cursor, Input};
use crate::read::{COLUMNS_MAX, ROW_BYTES_MAX};
use crate::typing::{Cell, CellKind, Cells};
use crate::write::{EMPTY_TEXT_FORMAT, SHEET_ROWS_MAX};
use crate::{Notice, ReadError, names_match};

const FORMAT: &str = "xlsx";
/// Beyond the length of a row. Real workbooks expand 5 to 20 times.
const EXPANSION_MAX: u64 = 100;

type Workbook = Xlsx<BufReader<Cursor>>;

struct Sheet {
    /// From the first that has a value to the last.
    columns: std::ops::Range<usize>,
    null_words: Vec<String>,
    keep_empty_rows: bool,
}

pub(super) fn open(input: Input, mut opening: Opening<'_>) -> Result<TextFile, ReadError> {
    let (input, options) = (input.uncompressed()?, opening.options);
    let file = input.cursor()?;
    check_expansion(&file)?;
    let mut workbook = guarded(FORMAT, || Workbook::new(BufReader::new(file)))?;
    let name = choose_sheet(&workbook, &mut opening)?;
    let mut copy = Transcript::new(options.skip_lines.unwrap_or(0))?;
    copy.add_sheet(&mut workbook, &name)?;
    if copy.has_blank_cells {
        let cell = first_formula_without_value(&mut workbook, &name)?;
        opening.notices.extend(cell.map(|cell| Notice::FormulaWithoutValue { cell }));
    }
    let (mut records, columns) = (copy.sample, copy.first_column..copy.width);
    for record in &mut records {
        record.fields.resize(columns.end, String::new());
        record.fields.drain(..columns.start);
    }
    let first_row = records.first().map(|record| (copy.first_offset, record.line));
    let header = Header::among(records, options).ok_or(ReadError::Empty)?;
    let start = first_row.filter(|_| options.has_no_header).unwrap_or(header.record.end);
    let sheet = Sheet { columns, null_words: options.null_words.clone(), keep_empty_rows: options.keep_empty_rows };
    Ok(TextFile {
        input: input.replaced_by(copy.out.into_inner().map_err(io::Error::from)?),
        encoding: None,
        format: Box::new(sheet),
        start,
        names: header.into_names(&mut opening),
        has_semicolons: false,
    })
}

/// The library holds all of a workbook's strings at once, and the sizes that an archive declares prove nothing.
fn check_expansion(file: &Cursor) -> Result<(), ReadError> {
    let limit = ROW_BYTES_MAX as u64 + EXPANSION_MAX * file.length;
    let expanded = guarded(FORMAT, || {
        let (mut archive, mut total) = (zip::ZipArchive::new(BufReader::new(file.clone()))?, 0);
        for entry in 0..archive.len() {
            total += io::copy(&mut archive.by_index(entry)?.take(limit - total), &mut io::sink())?;
        }
        Ok::<_, zip::result::ZipError>(total)
    })?;
    if expanded < limit {
        return Ok(());
    }
    let mebibytes = ROW_BYTES_MAX >> 20;
    Err(ReadError::TooLarge(format!(
        "the workbook expands to more than {mebibytes} MiB and {EXPANSION_MAX} times its size"
    )))
}

fn choose_sheet(workbook: &Workbook, opening: &mut Opening<'_>) -> Result<String, ReadError> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    if let Some(name) = &opening.options.sheet {
        let found: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
        let chosen = found.iter().find(|other| names_match(other, name)).cloned();
        return chosen.ok_or_else(|| ReadError::UnknownSheet { name: name.clone(), found });
    }
    let mut shown = sheets.filter(|sheet| sheet.visible == SheetVisible::Visible).map(|sheet| sheet.name.clone());
    let (read, others) = (shown.next().ok_or(ReadError::Empty)?, shown.collect::<Vec<_>>());
    opening.notices.extend((!others.is_empty()).then(|| Notice::OtherSheets { read: read.clone(), others }));
    Ok(read)
}

fn first_formula_without_value(workbook: &mut Workbook, sheet: &str) -> Result<Option<String>, ReadError> {
    guarded(FORMAT, || {
        let mut cells = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata()? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                return Ok(Some(rust_xlsxwriter::utility::row_col_to_cell(cell.pos.0, cell.pos.1 as u16)));
            }
        }
        Ok::<_, calamine::XlsxError>(None)
    })
}

/// The temporary file, while it is written.
struct Transcript {
    out: BufWriter<std::fs::File>,
    skipped_lines: u64,
    /// The row being gathered, from 1, and its cells. It has none until the sheet mentions one.
    line: u64,
    row: Vec<serde_json::Value>,
    row_bytes: usize,
    /// The first rows that have a value, and the offset of the very first.
    sample: Vec<Record>,
    first_offset: usize,
    /// The columns that have a value lie between these.
    first_column: usize,
    width: usize,
    has_blank_cells: bool,
}

impl Transcript {
    fn new(skipped_lines: u64) -> io::Result<Self> {
        Ok(Self {
            out: BufWriter::new(tempfile::tempfile()?),
            skipped_lines,
            line: 1,
            row: Vec::new(),
            row_bytes: 0,
            sample: Vec::new(),
            first_offset: 0,
            first_column: COLUMNS_MAX,
            width: 0,
            has_blank_cells: false,
        })
    }

    fn add_sheet(&mut self, workbook: &mut Workbook, name: &str) -> Result<(), ReadError> {
        let mut cells = guarded(FORMAT, || workbook.worksheet_cells_reader(name))?;
        let is_empty_text = |style: &calamine::Style| {
            style.number_format.as_ref().is_some_and(|format| format.format_code == EMPTY_TEXT_FORMAT)
        };
        let empty_text_style = cells.styles().iter().position(is_empty_text);
        while let Some((cell, style)) = guarded(FORMAT, || cells.next_cell_with_style_id())? {
            let (row, column) = cell.get_position();
            if u64::from(row) + 1 < self.line || row >= SHEET_ROWS_MAX {
                return Err(ReadError::damaged(FORMAT, "its rows are out of order, or too many"));
            }
            while self.line <= row.into() {
                self.end_row()?;
            }
            let value = if Some(style) == empty_text_style && *cell.get_value() == DataRef::Empty {
                "".into()
            } else {
                json_of(cell.get_value())
            };
            self.add_cell(column as usize, value)?;
        }
        Ok(self.end_row()?)
    }

    fn add_cell(&mut self, column: usize, value: serde_json::Value) -> Result<(), ReadError> {
        if value.is_null() || self.line <= self.skipped_lines {
            self.has_blank_cells |= value.is_null();
            self.row.resize(self.row.len().max(1), ().into());
            return Ok(());
        }
        self.row_bytes += value.as_str().map_or(0, str::len);
        if column >= COLUMNS_MAX {
            return Err(ReadError::TooManyColumns);
        } else if self.row_bytes > ROW_BYTES_MAX {
            return Err(ReadError::RowTooLong { line: self.line });
        }
        (self.first_column, self.width) = (self.first_column.min(column), self.width.max(column + 1));
        self.row.resize(self.row.len().max(column + 1), ().into());
        self.row[column] = value;
        Ok(())
    }

    fn end_row(&mut self) -> io::Result<()> {
        let shown = |value: &serde_json::Value| match value {
            serde_json::Value::Null => String::new(),
            _ => value.as_str().map_or_else(|| value.to_string(), str::to_owned),
        };
        let is_sampled =
            self.sample.len() < SAMPLE_RECORDS && self.row.iter().any(|value| !shown(value).trim().is_empty());
        if is_sampled && self.sample.is_empty() {
            self.first_offset = self.out.stream_position()? as usize;
        }
        if !self.row.is_empty() {
            serde_json::to_writer(&mut self.out, &self.row)?;
        }
        self.out.write_all(b"\n")?;
        if is_sampled {
            let end = (self.out.stream_position()? as usize, self.line + 1);
            self.sample.push(Record { fields: self.row.iter().map(shown).collect(), line: self.line, end });
        }
        self.row.clear();
        (self.line, self.row_bytes) = (self.line + 1, 0);
        Ok(())
    }
}

fn json_of(cell: &DataRef<'_>) -> serde_json::Value {
    /// Every integer up to this is a double.
    const EXACT_MAX: f64 = (1_u64 << 53) as f64;
    match cell {
        DataRef::Empty => ().into(),
        DataRef::Int(number) => (*number).into(),
        DataRef::Float(number) if number.fract() == 0.0 && number.abs() <= EXACT_MAX => (*number as i64).into(),
        DataRef::Float(number) if number.is_finite() => (*number).into(),
        DataRef::Float(number) => number.to_string().into(),
        DataRef::Bool(truth) => (*truth).into(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.as_str().into(),
        DataRef::DateTime(moment) => spelled(moment).map_or(moment.as_f64().into(), Into::into),
        DataRef::Error(error) => error.to_string().into(),
    }
}

/// A spreadsheet counts time to the millisecond. Less than a day since its epoch is a time of day.
fn spelled(moment: &ExcelDateTime) -> Option<String> {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let (micros, mut text) = (moment.as_duration()?.num_microseconds()?, Vec::new());
        write_text(&Value::Time(micros), &SqlType::Time(if micros % 1_000_000 == 0 { 0 } else { 3 }), &mut text);
        return String::from_utf8(text).ok();
    }
    let moment = moment.as_datetime()?;
    Some(if moment.time() == chrono::NaiveTime::MIN { moment.date().to_string() } else { moment.to_string() })
}

impl TextFormat for Sheet {
    fn cutter(&self) -> Cutter {
        Box::new(|chunk, _| Ok(after_last_line_end(&chunk.bytes).unwrap_or(0)))
    }

    fn cells(&self, chunk: &Chunk) -> Result<Cells, ReadError> {
        let mut cells = Cells::new(self.columns.len());
        for (line, row) in (chunk.first_line..).zip(chunk.text()?.lines()).filter(|(_, row)| !row.is_empty()) {
            let values: Vec<&RawValue> = serde_json::from_str(row).map_err(io::Error::from)?;
            let is_empty = values.iter().all(|value| value.get() == "null");
            if is_empty && !self.keep_empty_rows {
                continue;
            }
            cells.empty_row_count += u64::from(is_empty);
            let row_start = cells.cells.len();
            for value in self.columns.clone().map(|column| values.get(column).map_or("null", |value| value.get())) {
                let cell = match value.as_bytes()[0] {
                    b'n' => Cell::NULL,
                    b'"' => {
                        cells.store(&serde_json::from_str::<String>(value).map_err(io::Error::from)?, CellKind::Bare)
                    }
                    b't' | b'f' => cells.store(value, CellKind::Truth),
                    _ => cells.store(value, CellKind::Exact),
                };
                cells.cells.push(cell);
            }
            Cell::mark_nulls(&mut cells.cells[row_start..], &cells.text, &self.null_words);
            cells.lines.push(line);
        }
        Ok(cells)
    }
}
