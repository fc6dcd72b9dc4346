//! Rows as JSON objects: one to a line, or in `{"rows": [...]}`.

use coppice_types::{SqlType, Value, write_text};

use super::{TextEncoder, write_hex};

pub(super) struct JsonEncoder {
    /// Each column's key with its colon, and its type.
    columns: Vec<(String, SqlType)>,
    is_document: bool,
    omits_nulls: bool,
}

impl JsonEncoder {
    pub(super) fn new(columns: Vec<(String, SqlType)>, is_document: bool, omits_nulls: bool) -> Self {
        let columns = columns.into_iter().map(|(name, ty)| (format!("{}:", serde_json::Value::from(name)), ty));
        Self { columns: columns.collect(), is_document, omits_nulls }
    }
}

impl TextEncoder for JsonEncoder {
    fn header(&self, out: &mut Vec<u8>) {
        if self.is_document {
            out.extend_from_slice(b"{\"rows\": [");
        }
    }

    fn row(&self, row: &[Value], is_first: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.is_document && !is_first { b",{" } else { b"{" });
        let members = row.iter().zip(&self.columns).filter(|(value, _)| !(self.omits_nulls && value.is_null()));
        for (position, (value, (key, ty))) in members.enumerate() {
            if position > 0 {
                out.push(b',');
            }
            out.extend_from_slice(key.as_bytes());
            write_value(value, ty, out);
        }
        out.extend_from_slice(if self.is_document { b"}" } else { b"}\n" });
    }

    fn footer(&self) -> &'static [u8] {
        if self.is_document { b"]}\n" } else { b"" }
    }
}

fn write_value(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Text(document) if *ty == SqlType::Json => out.extend_from_slice(document.as_bytes()),
        Value::Text(text) => serde_json::to_writer(out, text.as_str()).expect("a string can be written to memory"),
        // As a BIGINT, since the year 0000 is no JSON number.
        Value::Int(_) | Value::UInt(_) | Value::Decimal(_) => write_text(value, &SqlType::BIGINT, out),
        Value::Float(number) if number.is_finite() => write_text(value, ty, out),
        Value::Double(number) if number.is_finite() => write_text(value, ty, out),
        _ => {
            out.push(b'"');
            match value {
                Value::Bytes(bytes) => write_hex(bytes, out),
                _ => write_text(value, ty, out),
            }
            out.push(b'"');
        }
    }
}

/// Single rows as the objects of a JSON document, for a caller that writes the rest of it.
pub struct JsonObjects(JsonEncoder);

impl JsonObjects {
    pub fn new(columns: impl IntoIterator<Item = (String, SqlType)>) -> Self {
        Self(JsonEncoder::new(columns.into_iter().collect(), true, true))
    }

    pub fn write(&self, row: &[Value], out: &mut Vec<u8>) {
        self.0.row(row, true, out);
    }
}
