//! A list of values as bytes, for partial aggregates in transit. Never stored beyond a query.

use coppice_types::{Decimal, Value};

/// Each value is a tag, the length of its contents, and the contents.
pub(super) fn encode<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<u8> {
    let mut out = Vec::new();
    for value in values {
        let mut write = |tag: u8, contents: &[u8]| {
            out.push(tag);
            out.extend_from_slice(&(contents.len() as u32).to_le_bytes());
            out.extend_from_slice(contents);
        };
        match value {
            Value::Null => write(0, &[]),
            Value::Int(number) => write(1, &number.to_le_bytes()),
            Value::UInt(number) => write(2, &number.to_le_bytes()),
            Value::Float(number) => write(3, &number.to_le_bytes()),
            Value::Double(number) => write(4, &number.to_le_bytes()),
            Value::Date(days) => write(5, &days.to_le_bytes()),
            Value::Time(micros) => write(6, &micros.to_le_bytes()),
            Value::DateTime(micros) => write(7, &micros.to_le_bytes()),
            Value::Text(text) => write(8, text.as_bytes()),
            Value::Bytes(bytes) => write(9, bytes),
            Value::Decimal(decimal) => write(DECIMAL_TAG + decimal.scale(), &decimal.unscaled().to_le_bytes()),
        }
    }
    out
}

/// A decimal's scale is added to it.
const DECIMAL_TAG: u8 = 10;

pub(super) fn decode(mut bytes: &[u8]) -> Option<Vec<Value>> {
    let mut values = Vec::new();
    while let [tag, rest @ ..] = bytes {
        let (length, rest) = rest.split_first_chunk()?;
        let contents;
        (contents, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        values.push(match *tag {
            0 => Value::Null,
            1 => Value::Int(i64::from_le_bytes(contents.try_into().ok()?)),
            2 => Value::UInt(u64::from_le_bytes(contents.try_into().ok()?)),
            3 => Value::Float(f32::from_le_bytes(contents.try_into().ok()?)),
            4 => Value::Double(f64::from_le_bytes(contents.try_into().ok()?)),
            5 => Value::Date(i32::from_le_bytes(contents.try_into().ok()?)),
            6 => Value::Time(i64::from_le_bytes(contents.try_into().ok()?)),
            7 => Value::DateTime(i64::from_le_bytes(contents.try_into().ok()?)),
            8 => str::from_utf8(contents).ok()?.into(),
            9 => contents.into(),
            _ => Decimal::new(i128::from_le_bytes(contents.try_into().ok()?), tag - DECIMAL_TAG).into(),
        });
    }
    Some(values)
}
