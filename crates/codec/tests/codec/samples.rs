//! Seeded columns of every type and shape, and a page source that holds one in memory.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::{DataType, TimeUnit};
use coppice_codec::{CodecError, ColumnLayout, ColumnReader, EncodedColumn, Page, PageSource, RawValue};
use rand::prelude::*;

pub struct Stored {
    pub column: EncodedColumn,
    /// The ranges of pages that were asked for.
    pub reads: RefCell<Vec<Range<usize>>>,
}

impl Stored {
    pub fn new(column: EncodedColumn) -> Self {
        Self { column, reads: RefCell::default() }
    }

    pub fn of(array: &dyn Array) -> Self {
        Self::new(coppice_codec::encode_column(array))
    }

    pub fn reader(&self, data_type: &DataType) -> Result<ColumnReader<&Self>, CodecError> {
        ColumnReader::new(Arc::new(ColumnLayout::parse(&self.column.head)?), self, data_type.clone())
    }

    pub fn size_bytes(&self) -> usize {
        self.column.head.len() + self.column.pages.iter().map(Vec::len).sum::<usize>()
    }
}

impl PageSource for Stored {
    fn pages(&self, range: Range<usize>) -> Result<Vec<Page>, CodecError> {
        self.reads.borrow_mut().push(range.clone());
        let pages = self.column.pages.get(range).ok_or(CodecError::Damaged("no such page"))?;
        Ok(pages.iter().map(|page| Buffer::from_vec(page.clone())).collect())
    }

    fn large_value(&self, index: usize) -> Result<Buffer, CodecError> {
        self.column.large_values.get(index).cloned().ok_or(CodecError::Damaged("no such large value"))
    }
}

/// The model of a value. Floats compare by their bits.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Value {
    Null,
    Int(i128),
    Float(u64),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn from_raw(raw: RawValue) -> Self {
        match raw {
            RawValue::Null => Self::Null,
            RawValue::Int(value) => Self::Int(value),
            RawValue::Float(value) => Self::Float(value.to_bits()),
            RawValue::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
        }
    }
}

pub fn values_of(array: &dyn Array) -> Vec<Value> {
    fn integers<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> Vec<Option<Value>> {
        array.as_primitive::<T>().iter().map(|value| Some(Value::Int(value?.into()))).collect()
    }
    fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> Vec<Option<Value>> {
        array.as_primitive::<T>().iter().map(|value| Some(Value::Float(value?.into().to_bits()))).collect()
    }
    let values = match array.data_type() {
        DataType::Int8 => integers::<Int8Type>(array),
        DataType::Int16 => integers::<Int16Type>(array),
        DataType::Int32 => integers::<Int32Type>(array),
        DataType::Int64 => integers::<Int64Type>(array),
        DataType::UInt8 => integers::<UInt8Type>(array),
        DataType::UInt16 => integers::<UInt16Type>(array),
        DataType::UInt32 => integers::<UInt32Type>(array),
        DataType::UInt64 => integers::<UInt64Type>(array),
        DataType::Date32 => integers::<Date32Type>(array),
        DataType::Decimal128(..) => integers::<Decimal128Type>(array),
        DataType::Duration(TimeUnit::Microsecond) => integers::<DurationMicrosecondType>(array),
        DataType::Timestamp(TimeUnit::Microsecond, _) => integers::<TimestampMicrosecondType>(array),
        DataType::Float32 => floats::<Float32Type>(array),
        DataType::Float64 => floats::<Float64Type>(array),
        DataType::Utf8View => array.as_string_view().iter().map(|text| Some(Value::Bytes(text?.into()))).collect(),
        DataType::BinaryView => array.as_binary_view().iter().map(|bytes| Some(Value::Bytes(bytes?.into()))).collect(),
        other => panic!("no model for {other}"),
    };
    values.into_iter().map(|value| value.unwrap_or(Value::Null)).collect()
}

/// Bits that are all, mostly, seldom or never set, at random or in stretches, and not aligned in their buffer.
pub fn random_bits(rng: &mut SmallRng, count: usize) -> BooleanBuffer {
    let share = *[0.0, 0.002, 0.03, 0.3, 0.7, 0.99, 1.0].choose(rng).unwrap();
    let (stretch, offset) = (*[1, 1, 50, 3000].choose(rng).unwrap(), rng.random_range(0..70));
    let stretches: Vec<bool> = (0..=(count + offset) / stretch).map(|_| rng.random_bool(share)).collect();
    BooleanBuffer::collect_bool(count + offset, |index| stretches[index / stretch]).slice(offset, count)
}

/// Constant, random, sorted, evenly spaced, repetitive or in runs, with any width up to `bits_max`.
fn random_integers(rng: &mut SmallRng, rows: usize, bits_max: u32) -> Vec<i128> {
    let bits = if rng.random_bool(0.25) { bits_max } else { rng.random_range(1..=bits_max) };
    let draw = |rng: &mut SmallRng| (rng.random::<u128>() >> (128 - bits)) as i128;
    let base: i128 = *[0, -5, 1 << (bits_max - 1), rng.random()].choose(rng).unwrap();
    let step = *[1, 1, 1, 6, 1_000_000].choose(rng).unwrap();
    let pool: Vec<i128> = (0..rng.random_range(1..rows / 2 + 2)).map(|_| draw(rng)).collect();
    let (shape, mut last) = (rng.random_range(0..9), draw(rng));
    let next = |row: usize| {
        last = match shape {
            0 => last,
            1 => last.wrapping_add(rng.random_range(0..9)),
            2 => last.wrapping_sub(rng.random_range(-2..30)),
            3 => last.wrapping_add(3),
            4 => *pool.choose(rng).unwrap(),
            5 if rng.random_bool(0.97) => last,
            6 if row % 3000 < 1500 => row as i128,
            _ => draw(rng),
        };
        base.wrapping_add(last.wrapping_mul(step))
    };
    (0..rows).map(next).collect()
}

/// The same text for the same seed.
pub fn phrase(seed: u64, words_max: usize) -> String {
    const WORDS: [&str; 12] =
        ["a", "of ", "slyly ", "regular ", "deposits ", "/", "http://", "привет ", "樹", "🌳", "\0", "accounts"];
    let rng = &mut SmallRng::seed_from_u64(seed);
    let mut text: String = (0..rng.random_range(0..=words_max)).map(|_| *WORDS.choose(rng).unwrap()).collect();
    if rng.random_bool(0.1) {
        text.push(rng.random());
    }
    text
}

pub fn random_column(rng: &mut SmallRng, rows: usize) -> ArrayRef {
    fn primitives<T: ArrowPrimitiveType>(
        rng: &mut SmallRng,
        rows: usize,
        nulls: Option<NullBuffer>,
        convert: impl Fn(i128) -> T::Native,
    ) -> ArrayRef {
        let integers = random_integers(rng, rows, 8 * size_of::<T::Native>() as u32);
        Arc::new(PrimitiveArray::<T>::new(integers.into_iter().map(convert).collect(), nulls))
    }
    let nulls = rng.random_bool(0.5).then(|| NullBuffer::new(random_bits(rng, rows)));
    match rng.random_range(0..24) {
        0 => primitives::<Int8Type>(rng, rows, nulls, |value| value as _),
        1 => primitives::<Int16Type>(rng, rows, nulls, |value| value as _),
        2 => primitives::<Int32Type>(rng, rows, nulls, |value| value as _),
        3 | 4 => primitives::<Int64Type>(rng, rows, nulls, |value| value as _),
        5 => primitives::<UInt8Type>(rng, rows, nulls, |value| value as _),
        6 => primitives::<UInt16Type>(rng, rows, nulls, |value| value as _),
        7 => primitives::<UInt32Type>(rng, rows, nulls, |value| value as _),
        8 => primitives::<UInt64Type>(rng, rows, nulls, |value| value as _),
        9 => primitives::<Date32Type>(rng, rows, nulls, |value| value as _),
        10 => primitives::<DurationMicrosecondType>(rng, rows, nulls, |value| value as _),
        11 => primitives::<TimestampMicrosecondType>(rng, rows, nulls, |value| value as _),
        12 | 13 => primitives::<Decimal128Type>(rng, rows, nulls, |value| value),
        14 => primitives::<Float32Type>(rng, rows, nulls, |value| f32::from_bits(value as _)),
        15 => primitives::<Float64Type>(rng, rows, nulls, |value| f64::from_bits(value as _)),
        16 => primitives::<Float64Type>(rng, rows, nulls, |value| f64::from(value as i32) / 100.0),
        17 => primitives::<Float64Type>(rng, rows, nulls, |value| value as i64 as f64 / 1000.0),
        18 | 19 => {
            let is_fixed = rng.random_bool(0.5);
            let bytes = |seed: i128| {
                let length = if is_fixed { 14 } else { seed.rem_euclid(17) as usize };
                seed.wrapping_mul(0x1234_5678_9abc_def1).to_le_bytes()[..length].to_vec()
            };
            let array = BinaryViewArray::from_iter_values(random_integers(rng, rows, 128).into_iter().map(bytes));
            Arc::new(BinaryViewArray::new(array.views().clone(), array.data_buffers().to_vec(), nulls))
        }
        _ => {
            let words_max = *[1, 4, 12, 30].choose(rng).unwrap();
            let seeds = random_integers(rng, rows, 64);
            let mut texts: Vec<String> = seeds.into_iter().map(|seed| phrase(seed as u64, words_max)).collect();
            if rows > 0 && rng.random_bool(0.3) {
                for size in [65_535, 65_536, 70_000] {
                    texts[rng.random_range(0..rows)] = "é".repeat(size / 2) + &"x".repeat(size % 2);
                }
            }
            let array = StringViewArray::from_iter_values(texts);
            Arc::new(StringViewArray::new(array.views().clone(), array.data_buffers().to_vec(), nulls))
        }
    }
}
