//! What is known about a column without reading it: bounds, NULLs, and a sketch of its distinct values.

use arrow_arith::aggregate;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray, downcast_primitive_array};
use arrow_buffer::ToByteSlice;
use arrow_schema::DataType;
use coppice_store::{Decoder, Encoder, Malformed};
use coppice_types::{SqlType, Value, convert, value_at};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::{put_value, read_value};

/// Dead rows count too, so the bounds need not be values of live rows and `null_count` may be too high. It is
/// right about "none" and "all".
#[derive(Clone, Debug)]
pub struct Statistics {
    /// `None` if unknown, or if every value is NULL.
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub null_count: u64,
    pub row_count: u64,
    /// An estimate.
    pub distinct: u64,
}

const REGISTER_BITS: u32 = 7;
const REGISTERS: usize = 1 << REGISTER_BITS;
const BOUND_BYTES_MAX: usize = 32;

#[derive(Clone)]
pub(crate) struct Summary {
    row_count: u64,
    null_count: u64,
    /// NULL if there is none.
    min: Value,
    max: Value,
    /// HyperLogLog registers.
    sketch: [u8; REGISTERS],
}

impl Summary {
    pub const EMPTY: Self =
        Self { row_count: 0, null_count: 0, min: Value::Null, max: Value::Null, sketch: [0; REGISTERS] };

    pub fn of(array: &dyn Array) -> Self {
        let mut summary = Self { row_count: array.len() as u64, null_count: array.null_count() as u64, ..Self::EMPTY };
        match array.data_type() {
            DataType::Utf8View => {
                let texts = array.as_string_view();
                summary.add_bytes(texts.iter().flatten().map(str::as_bytes));
                let (min, max) = aggregate::min_string_view(texts).zip(aggregate::max_string_view(texts)).unzip();
                summary.min = min.map(|text| &text[..text.floor_char_boundary(BOUND_BYTES_MAX)]).into();
                summary.max = max.and_then(text_upper_bound).into();
            }
            DataType::BinaryView => {
                let blobs = array.as_binary_view();
                summary.add_bytes(blobs.iter().flatten());
                summary.min =
                    aggregate::min_binary_view(blobs).map(|bytes| &bytes[..bytes.len().min(BOUND_BYTES_MAX)]).into();
                summary.max = aggregate::max_binary_view(blobs).filter(|bytes| bytes.len() <= BOUND_BYTES_MAX).into();
            }
            _ => {
                downcast_primitive_array!(array => summary.add_numbers(array), other => unreachable!("no column is {other}"))
            }
        }
        summary
    }

    /// Of `row_count` rows that all hold the one value of `array`.
    pub fn of_constant(array: &dyn Array, row_count: usize) -> Self {
        Self { row_count: row_count as u64, null_count: (array.null_count() * row_count) as u64, ..Self::of(array) }
    }

    /// The highest value of a column of numbers, or NULL.
    pub fn highest(array: &dyn Array) -> Value {
        Self::of(array).max
    }

    fn add_numbers<T: ArrowPrimitiveType>(&mut self, array: &PrimitiveArray<T>) {
        let Some((first_row, first)) = array.iter().enumerate().find_map(|(row, number)| Some((row, number?))) else {
            return;
        };
        let (mut min, mut max) = ((first, first_row), (first, first_row));
        for (row, number) in array.values().iter().enumerate().filter(|(row, _)| array.is_valid(*row)) {
            min = if number.is_lt(min.0) { (*number, row) } else { min };
            max = if number.is_gt(max.0) { (*number, row) } else { max };
            self.add_hash(xxh3_64(number.to_byte_slice()));
        }
        (self.min, self.max) = (value_at(array, min.1), value_at(array, max.1));
    }

    fn add_bytes<'a>(&mut self, values: impl Iterator<Item = &'a [u8]>) {
        values.for_each(|bytes| self.add_hash(xxh3_64(bytes)));
    }

    #[inline]
    fn add_hash(&mut self, hash: u64) {
        let (register, rank) = (&mut self.sketch[hash as usize % REGISTERS], hash.leading_zeros() as u8 + 1);
        if rank > *register {
            *register = rank;
        }
    }

    /// The same column, read as another type.
    pub fn converted(&self, ty: &SqlType) -> Self {
        // A cut string is a bound but need not be a value of the type, such as an ENUM's label.
        let bound = |value: &Value| match value {
            Value::Text(_) | Value::Bytes(_) => value.clone(),
            _ => convert(value.clone(), ty).unwrap_or_default(),
        };
        Self { min: bound(&self.min), max: bound(&self.max), ..*self }
    }

    pub fn absorb(&mut self, other: &Self) {
        let has_values = |summary: &Self| summary.null_count < summary.row_count;
        if !has_values(self) {
            (self.min, self.max) = (other.min.clone(), other.max.clone());
        } else if has_values(other) {
            self.min = self.min.clone().min(other.min.clone());
            self.max = if self.max.is_null() || other.max.is_null() {
                Value::Null
            } else {
                self.max.clone().max(other.max.clone())
            };
        }
        self.row_count += other.row_count;
        self.null_count += other.null_count;
        self.sketch.iter_mut().zip(other.sketch).for_each(|(register, rank)| *register = rank.max(*register));
    }

    pub fn statistics(&self) -> Statistics {
        let count = REGISTERS as f64;
        let harmonic: f64 = self.sketch.iter().map(|rank| 1.0 / (1_u128 << (*rank).min(65)) as f64).sum();
        let estimate = 0.7213 / (1.0 + 1.079 / count) * count * count / harmonic;
        let empty = self.sketch.iter().filter(|rank| **rank == 0).count() as f64;
        let estimate = if estimate <= 2.5 * count && empty > 0.0 { count * (count / empty).ln() } else { estimate };
        let known = |bound: &Value| Some(bound.clone()).filter(|bound| !bound.is_null());
        Statistics {
            min: known(&self.min),
            max: known(&self.max),
            null_count: self.null_count,
            row_count: self.row_count,
            distinct: (estimate.round() as u64).min(self.row_count.saturating_sub(self.null_count)),
        }
    }

    pub fn put<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        put_value(put_value(out.number(self.null_count), &self.min), &self.max).fixed(&self.sketch)
    }

    pub fn read(input: &mut Decoder, row_count: usize) -> Result<Self, Malformed> {
        let (null_count, min, max) = (input.number()?, read_value(input)?, read_value(input)?);
        Ok(Self { row_count: row_count as u64, null_count, min, max, sketch: input.fixed()? })
    }
}

/// A short text that sorts no lower than `text`.
fn text_upper_bound(text: &str) -> Option<String> {
    let (kept, cut) = text.split_at(text.floor_char_boundary(BOUND_BYTES_MAX));
    match cut.chars().next() {
        None => Some(text.to_owned()),
        Some(char::MAX) => None,
        Some(_) => Some(format!("{kept}{}", char::MAX)),
    }
}
