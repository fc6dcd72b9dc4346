//! Arrow arrays to blocks.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

use crate::Type;

pub(crate) const DICTIONARY_VERSION: usize = 1;
pub(crate) const HAS_OWN_DICTIONARY: usize = 1 << 9;
const REPLACES_DICTIONARY: usize = 1 << 10;
const HAS_32_BIT_CODES: usize = 2;

pub struct Heading {
    pub name: String,
    pub ty: Type,
}

/// Appends a block to `out`. The arrays are of these types, and have NULLs only under `Nullable`:
///
/// | `Type` | Arrow type |
/// |---|---|
/// | `Nothing`, `Bool`, `Int` of up to 64 bits, `Float32`, `Float64`, `Date32` | the same |
/// | `Decimal` of up to 38 digits | `Decimal128` |
/// | `DateTime64`, `Time64` of up to 6 digits | microseconds |
/// | `String`, also under `LowCardinality` | `Utf8View` or `BinaryView` |
///
/// # Panics
/// If they are not.
pub fn write_block(headings: &[Heading], columns: &[ArrayRef], row_count: usize, out: &mut Vec<u8>) {
    write_varint(headings.len(), out);
    write_varint(row_count, out);
    for (heading, column) in headings.iter().zip(columns) {
        write_string(heading.name.as_bytes(), out);
        write_string(heading.ty.to_string().as_bytes(), out);
        if row_count > 0 {
            write_values(&heading.ty, column, out);
        }
    }
}

fn write_values(ty: &Type, array: &dyn Array, out: &mut Vec<u8>) {
    let (data, count) = (array.to_data(), array.len());
    match ty {
        Type::Nullable(values) => {
            let nulls = array.logical_nulls();
            out.extend((0..count).map(|row| u8::from(nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)))));
            write_values(values, array, out);
        }
        Type::LowCardinality(values) => write_dictionary_coded(array, matches!(**values, Type::Nullable(_)), out),
        Type::Nothing => out.resize(out.len() + count, b'0'),
        Type::Bool => out.extend(array.as_boolean().values().iter().map(u8::from)),
        Type::String => strings(array).for_each(|string| write_string(string.unwrap_or_default(), out)),
        Type::DateTime64(digits) | Type::Time64(digits) => {
            let micros_per_tick = 10_i64.pow(6 - u32::from(*digits));
            out.extend(
                data.buffer::<i64>(0)[..count].iter().flat_map(|micros| (micros / micros_per_tick).to_le_bytes()),
            );
        }
        _ => {
            let (width, held_width) = ty.width().zip(array.data_type().primitive_width()).expect("a type of numbers");
            let held = &data.buffers()[0][data.offset() * held_width..][..count * held_width];
            match width == held_width {
                true => out.extend_from_slice(held),
                false => held.chunks_exact(held_width).for_each(|decimal| out.extend_from_slice(&decimal[..width])),
            }
        }
    }
}

fn write_dictionary_coded(array: &dyn Array, is_nullable: bool, out: &mut Vec<u8>) {
    // ClickHouse's dictionaries start with an entry for NULL, if there can be one, and then the empty string.
    let mut entries: Vec<&[u8]> = vec![b""; 1 + usize::from(is_nullable)];
    let mut known = foldhash::HashMap::from_iter([(entries[0], u32::from(is_nullable))]);
    let mut code = |string| {
        let add = || {
            entries.push(string);
            entries.len() as u32 - 1
        };
        *known.entry(string).or_insert_with(add)
    };
    let codes: Vec<_> = strings(array).flat_map(|string| string.map_or(0, &mut code).to_le_bytes()).collect();
    let flags = HAS_OWN_DICTIONARY | REPLACES_DICTIONARY | HAS_32_BIT_CODES;
    out.extend([DICTIONARY_VERSION, flags, entries.len()].map(usize::to_le_bytes).as_flattened());
    entries.iter().for_each(|entry| write_string(entry, out));
    out.extend(array.len().to_le_bytes());
    out.extend(codes);
}

fn strings(array: &dyn Array) -> Box<dyn Iterator<Item = Option<&[u8]>> + '_> {
    match array.as_string_view_opt() {
        Some(text) => Box::new(text.iter().map(|string| string.map(str::as_bytes))),
        None => Box::new(array.as_binary_view().iter()),
    }
}

fn write_string(string: &[u8], out: &mut Vec<u8>) {
    write_varint(string.len(), out);
    out.extend_from_slice(string);
}

fn write_varint(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
