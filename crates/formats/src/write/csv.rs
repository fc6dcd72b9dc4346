//! Delimited text in which NULL is nothing and the empty string is `""`.

use coppice_types::{SqlType, Value, write_text};

use super::{TextEncoder, write_hex};

pub(super) struct CsvEncoder {
    pub(super) delimiter: u8,
    pub(super) columns: Vec<(String, SqlType)>,
    pub(super) is_spreadsheet_safe: bool,
}

impl TextEncoder for CsvEncoder {
    fn header(&self, out: &mut Vec<u8>) {
        self.row(&self.columns.iter().map(|(name, _)| name.as_str().into()).collect::<Vec<_>>(), true, out);
    }

    fn row(&self, row: &[Value], _: bool, out: &mut Vec<u8>) {
        for (position, (value, (_, ty))) in row.iter().zip(&self.columns).enumerate() {
            if position > 0 {
                out.push(self.delimiter);
            }
            let start = out.len();
            match value {
                Value::Null => continue,
                Value::Bytes(bytes) => write_hex(bytes, out),
                Value::Text(text) if self.is_spreadsheet_safe => {
                    out.extend(could_be_formula(text).then_some(b'\''));
                    out.extend_from_slice(text.as_bytes());
                    // A spreadsheet may split at another delimiter than ours.
                    quote(start, out);
                    continue;
                }
                _ => write_text(value, ty, out),
            }
            let needs_quotes = |byte: &u8| [self.delimiter, b'"', b'\n', b'\r'].contains(byte);
            if out.len() == start || out[start..].iter().any(needs_quotes) {
                quote(start, out);
            }
        }
        out.push(b'\n');
    }

    fn footer(&self) -> &'static [u8] {
        b""
    }
}

fn could_be_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Puts the end of `out` in quotes.
fn quote(start: usize, out: &mut Vec<u8>) {
    let field = out.split_off(start);
    out.push(b'"');
    for byte in field {
        out.extend(std::iter::repeat_n(byte, if byte == b'"' { 2 } else { 1 }));
    }
    out.push(b'"');
}
