//! Keys: values encoded so that comparing the bytes compares the values, column by column.
//!
//! No value's encoding is a prefix of another's, so the keys that start with some values are those that start
//! with their bytes. Integers of every width encode alike, so widening a key column keeps its keys.

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_primitive_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;

use crate::{Value, value_at};

const NULL: u8 = 0x00;
const PRESENT: u8 = 0x01;
const ZERO: u8 = 0x80;
/// No value starts with this byte, so a key prefix followed by it sorts after every key with that prefix.
pub const AFTER_ALL: u8 = 0xFF;

/// Appends one value, which must have its column's type.
#[inline]
pub fn push_value(value: &Value, key: &mut Vec<u8>) {
    if let Some(number) = value.stored_integer() {
        push_integer(number, key);
    } else if let Some(bytes) = value.as_bytes() {
        push_bytes(bytes, key);
    } else if let Some(number) = value.as_float() {
        push_float(number, key);
    } else {
        push_null(key);
    }
}

pub fn of_values<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<u8> {
    let mut key = Vec::new();
    values.into_iter().for_each(|value| push_value(value, &mut key));
    key
}

pub fn push_null(key: &mut Vec<u8>) {
    key.push(NULL);
}

/// A byte that gives the sign and the length, then as few big-endian bytes as hold the number.
#[inline]
pub fn push_integer(number: i128, key: &mut Vec<u8>) {
    let magnitude = (number ^ (number >> 127)) as u128;
    let length = (128 - magnitude.leading_zeros()).div_ceil(8) as u8;
    key.push(if number < 0 { ZERO - 1 - length } else { ZERO + length });
    // A copy of fixed size and a truncation beat a copy of varying size.
    let end = key.len() + usize::from(length);
    key.extend_from_slice(&number.unbounded_shl(128 - 8 * u32::from(length)).to_be_bytes());
    key.truncate(end);
}

pub fn push_float(number: f64, key: &mut Vec<u8>) {
    let bits = (number + 0.0).to_bits();
    key.push(PRESENT);
    key.extend_from_slice(&(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }).to_be_bytes());
}

/// Ends with a zero byte; the bytes 0 and 1 inside become 1 1 and 1 2.
#[inline]
pub fn push_bytes(mut bytes: &[u8], key: &mut Vec<u8>) {
    key.push(PRESENT);
    while let Some(position) = memchr::memchr2(0, 1, bytes) {
        key.extend_from_slice(&bytes[..position]);
        key.extend_from_slice(&[1, bytes[position] + 1]);
        bytes = &bytes[position + 1..];
    }
    key.extend_from_slice(bytes);
    key.push(0);
}

/// Appends a row's value to a key.
pub type ColumnEncoder<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Looks at the array's type once, where `push_value` would for every row.
pub fn column_encoder<'a>(array: &'a dyn Array) -> ColumnEncoder<'a> {
    fn nullable<'a>(nulls: Option<&'a NullBuffer>, push: impl Fn(usize, &mut Vec<u8>) + 'a) -> ColumnEncoder<'a> {
        match nulls {
            None => Box::new(push),
            Some(nulls) => Box::new(move |row, key| if nulls.is_null(row) { push_null(key) } else { push(row, key) }),
        }
    }
    let by_value = || -> ColumnEncoder<'a> { Box::new(move |row, key| push_value(&value_at(array, row), key)) };
    match array.data_type() {
        DataType::Utf8View => {
            let texts = array.as_string_view();
            nullable(array.nulls(), move |row, key| push_bytes(texts.value(row).as_bytes(), key))
        }
        DataType::Float32 | DataType::Float64 | DataType::Decimal128(..) | DataType::UInt64 => by_value(),
        _ => downcast_primitive_array!(
            array => nullable(array.nulls(), move |row, key| {
                push_integer(array.value(row).to_i64().unwrap_or_default().into(), key)
            }),
            _ => by_value()
        ),
    }
}
