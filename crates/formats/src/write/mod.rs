//! Writing rows or batches to a file, so that reading it back gives the same values.

mod csv;
mod json;
mod parquet;

use std::io::{self, Write};

use arrow_array::ArrayRef;
use coppice_types::{SqlType, Value, value_at};
use rayon::prelude::*;

use self::csv::CsvEncoder;
use self::json::JsonEncoder;
pub use self::json::JsonObjects;
use self::parquet::ParquetEncoder;
use crate::Format;

/// Rows that one thread turns into text at a time.
const PIECE_ROWS: usize = 4096;
const BUFFER_BYTES: usize = 64 << 10;

/// A format that writes each row by itself.
trait TextEncoder: Sync {
    fn header(&self, out: &mut Vec<u8>);
    fn row(&self, row: &[Value], is_first: bool, out: &mut Vec<u8>);
    fn footer(&self) -> &'static [u8];
}

enum Encoder {
    Text(Box<dyn TextEncoder + Send>),
    Parquet(Box<ParquetEncoder>),
}

/// Buffers its output, which is complete only after `finish`.
pub struct Writer<W: Write> {
    encoder: Encoder,
    out: W,
    buffer: Vec<u8>,
    has_rows: bool,
}

impl<W: Write> Writer<W> {
    pub fn new(format: Format, columns: impl IntoIterator<Item = (String, SqlType)>, out: W) -> io::Result<Self> {
        let columns: Vec<_> = columns.into_iter().collect();
        let encoder = match format {
            Format::Delimited(delimiter) => Encoder::Text(Box::new(CsvEncoder { delimiter, columns })),
            Format::Json | Format::JsonLines => {
                Encoder::Text(Box::new(JsonEncoder::new(columns, format == Format::Json)))
            }
            Format::Parquet => Encoder::Parquet(Box::new(ParquetEncoder::new(columns)?)),
        };
        let mut buffer = Vec::new();
        if let Encoder::Text(text) = &encoder {
            text.header(&mut buffer);
        }
        Ok(Self { encoder, out, buffer, has_rows: false })
    }

    pub fn write_row(&mut self, row: &[Value]) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Text(text) => text.row(row, !self.has_rows, &mut self.buffer),
            Encoder::Parquet(parquet) => parquet.row(row, &mut self.buffer)?,
        }
        self.has_rows = true;
        self.drain_above(BUFFER_BYTES)
    }

    /// Each array has the Arrow type of its column's SQL type.
    pub fn write_batch(&mut self, columns: &[ArrayRef], row_count: usize) -> io::Result<()> {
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
            Encoder::Parquet(parquet) => parquet.batch(columns, &mut self.buffer)?,
        }
        self.has_rows |= row_count > 0;
        self.drain_above(BUFFER_BYTES)
    }

    pub fn finish(mut self) -> io::Result<W> {
        match &mut self.encoder {
            Encoder::Text(text) => self.buffer.extend_from_slice(text.footer()),
            Encoder::Parquet(parquet) => parquet.finish(&mut self.buffer)?,
        }
        self.drain_above(0)?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn drain_above(&mut self, bytes_max: usize) -> io::Result<()> {
        if self.buffer.len() > bytes_max {
            self.out.write_all(&self.buffer)?;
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
