//! Writing rows or batches to a file, so that reading it back gives the same values.

mod arrow;
mod csv;
mod json;
mod native;
mod xlsx;

use std::io::{self, Write};

use arrow_array::ArrayRef;
pub use coppice_codec::Compression as FrameCompression;
use coppice_types::{ColumnBuilder, SqlType, Value, value_at};
use rayon::prelude::*;

use self::arrow::ArrowEncoder;
use self::csv::CsvEncoder;
use self::json::JsonEncoder;
pub use self::json::JsonObjects;
use self::native::NativeEncoder;
use self::xlsx::XlsxEncoder;
pub(crate) use self::xlsx::{EMPTY_TEXT_FORMAT, SHEET_ROWS_MAX};
use crate::compression::Compressor;
use crate::{FileType, Format};

/// Rows that one thread turns into text at a time.
const PIECE_ROWS: usize = 4096;
/// Single rows wait until they are worth a batch.
const PENDING_ROWS_MAX: usize = 8192;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    /// In delimited text, puts an apostrophe before text that a spreadsheet would take for a formula.
    pub is_spreadsheet_safe: bool,
    /// Puts a Native file's blocks in ClickHouse's frames.
    pub frames: Option<FrameCompression>,
    /// A JSON document leaves NULLs out, as Dolt's does, unless this is set. Then a column of NULLs is read back too.
    pub keeps_nulls: bool,
}

pub struct OutputColumn {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
}

impl From<(String, SqlType)> for OutputColumn {
    fn from((name, ty): (String, SqlType)) -> Self {
        Self { name, ty, nullable: true }
    }
}

/// A format that writes each row by itself.
trait TextEncoder: Send + Sync {
    fn header(&self, out: &mut Vec<u8>);
    fn row(&self, row: &[Value], is_first: bool, out: &mut Vec<u8>);
    fn footer(&self) -> &'static [u8];
}

/// A format that writes columns. Each method moves the bytes that are ready to `out`.
trait BatchEncoder: Send {
    fn batch(&mut self, columns: &[ArrayRef], row_count: usize, out: &mut Vec<u8>) -> io::Result<()>;
    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()>;
}

enum Encoder {
    Text(Box<dyn TextEncoder>),
    Batches(Box<dyn BatchEncoder>),
}

/// Buffers its output, which is complete only after `finish`.
pub struct Writer<W: Write> {
    encoder: Encoder,
    types: Vec<SqlType>,
    pending: Vec<Vec<Value>>,
    out: Compressor<W>,
    buffer: Vec<u8>,
    has_rows: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(format: Format, columns: impl IntoIterator<Item = (String, SqlType)>, out: W) -> io::Result<Self> {
        Self::with_options(format.into(), WriteOptions::default(), columns.into_iter().map(Into::into).collect(), out)
    }

    pub fn with_options(
        FileType { format, compression }: FileType,
        options: WriteOptions,
        columns: Vec<OutputColumn>,
        out: W,
    ) -> io::Result<Self> {
        let types = columns.iter().map(|column| column.ty.clone()).collect();
        let named = || columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect();
        let WriteOptions { is_spreadsheet_safe, frames, keeps_nulls } = options;
        let encoder = match format {
            Format::Delimited(delimiter) => {
                Encoder::Text(Box::new(CsvEncoder { delimiter, columns: named(), is_spreadsheet_safe }))
            }
            Format::Json => Encoder::Text(Box::new(JsonEncoder::new(named(), true, !keeps_nulls))),
            Format::JsonLines => Encoder::Text(Box::new(JsonEncoder::new(named(), false, false))),
            Format::Parquet | Format::Arrow | Format::ArrowStream => {
                Encoder::Batches(Box::new(ArrowEncoder::new(format, &columns)?))
            }
            Format::Xlsx => Encoder::Batches(Box::new(XlsxEncoder::new(columns)?)),
            Format::Native => Encoder::Batches(Box::new(NativeEncoder::new(&columns, frames))),
        };
        let mut buffer = Vec::new();
        if let Encoder::Text(text) = &encoder {
            text.header(&mut buffer);
        }
        Ok(Self {
            encoder,
            types,
            pending: Vec::new(),
            out: Compressor::new(compression, out)?,
            buffer,
            has_rows: false,
        })
    }

    pub fn write_row(&mut self, row: &[Value]) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Text(text) => text.row(row, !self.has_rows, &mut self.buffer),
            Encoder::Batches(_) => self.pending.push(row.to_vec()),
        }
        if self.pending.len() >= PENDING_ROWS_MAX {
            self.write_pending()?;
        }
        self.has_rows = true;
        self.drain_above(BUFFER_BYTES)
    }

    /// Each array has the Arrow type of its column's SQL type.
    pub fn write_batch(&mut self, columns: &[ArrayRef], row_count: usize) -> io::Result<()> {
        self.write_pending()?;
        match &mut self.encoder {
            Encoder::Text(text) => {
                let piece = |start: usize| {
                    let (mut bytes, mut values) = (Vec::new(), Vec::new());
                    for row in start..row_count.min(start + PIECE_ROWS) {
                        values.clear();
                        values.extend(columns.iter().map(|column| value_at(column.as_ref(), row)));
                        text.row(&values, row == 0 && !self.has_rows, &mut bytes);
                    }
                    bytes
                };
                let pieces: Vec<_> = match row_count {
                    0..=PIECE_ROWS => vec![piece(0)],
                    _ => (0..row_count).into_par_iter().step_by(PIECE_ROWS).map(piece).collect(),
                };
                pieces.iter().for_each(|piece| self.buffer.extend_from_slice(piece));
            }
            Encoder::Batches(_) if row_count == 0 => {}
            Encoder::Batches(encoder) => encoder.batch(columns, row_count, &mut self.buffer)?,
        }
        self.has_rows |= row_count > 0;
        self.drain_above(BUFFER_BYTES)
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write_pending()?;
        match &mut self.encoder {
            Encoder::Text(text) => self.buffer.extend_from_slice(text.footer()),
            Encoder::Batches(encoder) => encoder.finish(&mut self.buffer)?,
        }
        self.drain_above(0)?;
        let mut out = self.out.finish()?;
        out.flush().map(|()| out)
    }

    fn write_pending(&mut self) -> io::Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let rows = std::mem::take(&mut self.pending);
        let column = |(position, ty)| ColumnBuilder::collect(ty, rows.iter().map(|row: &Vec<Value>| &row[position]));
        self.write_batch(&self.types.iter().enumerate().map(column).collect::<Vec<_>>(), rows.len())
    }

    fn drain_above(&mut self, bytes_max: usize) -> io::Result<()> {
        if self.buffer.len() > bytes_max {
            self.out.input().write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

/// Text files hold bytes as `0x` and hex digits.
fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    out.extend_from_slice(hex::encode_upper(bytes).as_bytes());
}
