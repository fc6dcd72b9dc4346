//! Turns a key column into lanes of 64-bit words that are equal where its values are, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, NullArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use coppice_simd::mapped;

use super::strings::{Strings, as_bytes, hash_view, is_string};
use super::{array_of, mix, natives, nulls_of, with_integer};

/// A word for each row. `None` stands for zeros, so that what a column does not use costs nothing.
pub(super) type Lane = Option<ScalarBuffer<i64>>;

/// The value, what of it exceeds 64 bits, and whether it is NULL.
pub(super) const LANES_PER_KEY: usize = 3;

pub(super) fn is_supported(data_type: &DataType) -> bool {
    use DataType::{Boolean, Decimal128, Float32, Float64, Null};
    is_string(data_type)
        || matches!(data_type, Null | Boolean | Float32 | Float64 | Decimal128(..))
        || with_integer!(data_type, _Native => true, false)
}

pub(super) struct KeyColumn {
    data_type: DataType,
    strings: Option<Strings>,
}

impl KeyColumn {
    pub fn new(data_type: &DataType, capacity: usize) -> Self {
        Self { data_type: data_type.clone(), strings: is_string(data_type).then(|| Strings::new(capacity)) }
    }

    pub fn lanes(&mut self, array: &dyn Array) -> [Lane; LANES_PER_KEY] {
        assert_eq!(*array.data_type(), self.data_type);
        match &mut self.strings {
            Some(strings) => with_nulls(array, Some(strings.ids(array).into()), None),
            None => number_lanes(array),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.strings.as_ref().map_or(0, Strings::memory_bytes)
    }

    /// An empty lane stands for zeros.
    pub fn into_array(self, [mut words, mut excess, is_null]: [Vec<i64>; LANES_PER_KEY], count: usize) -> ArrayRef {
        let data_type = &self.data_type;
        words.resize(count, 0);
        let nulls = (!is_null.is_empty()).then(|| BooleanBuffer::collect_bool(count, |row| is_null[row] == 0).into());
        if let Some(strings) = self.strings {
            // SAFETY: `lanes` let through only arrays of this type.
            return unsafe { strings.into_array(data_type, &words, nulls) };
        }
        match data_type {
            DataType::Null => Arc::new(NullArray::new(count)),
            DataType::Boolean => Arc::new(BooleanArray::new(words.iter().map(|word| *word != 0).collect(), nulls)),
            DataType::Decimal128(..) => {
                excess.resize(count, 0);
                let whole = |(&low, &excess)| i128::from(low) ^ i128::from(excess) << 64;
                array_of(data_type, words.iter().zip(&excess).map(whole).collect(), nulls)
            }
            _ => match data_type.primitive_width() {
                Some(1) => array_of(data_type, mapped(&words, |word| word as i8), nulls),
                Some(2) => array_of(data_type, mapped(&words, |word| word as i16), nulls),
                Some(4) => array_of(data_type, mapped(&words, |word| word as i32), nulls),
                _ => array_of(data_type, words, nulls),
            },
        }
    }
}

fn number_lanes(array: &dyn Array) -> [Lane; LANES_PER_KEY] {
    let mut excess = None;
    let words = match array.data_type() {
        DataType::Null => return [None, None, None],
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        // Adding zero turns -0 into 0.
        DataType::Float32 => mapped(&natives::<f32>(array), |number| i64::from((number + 0.0).to_bits())).into(),
        DataType::Float64 => mapped(&natives::<f64>(array), |number| (number + 0.0).to_bits() as i64).into(),
        DataType::Decimal128(..) => {
            let numbers = natives::<i128>(array);
            let excess_of = |number: i128| (number >> 64) as i64 ^ (number as i64 >> 63);
            if numbers.iter().fold(0, |any, number| any | excess_of(*number)) != 0 {
                excess = Some(mapped(&numbers, excess_of).into());
            }
            mapped(&numbers, |number| number as i64).into()
        }
        wide if wide.primitive_width() == Some(size_of::<i64>()) => natives(array),
        #[allow(clippy::unnecessary_cast)]
        other => with_integer!(other, Native => mapped(&natives::<Native>(array), |number| number as i64).into(), {
            unreachable!("{other} is not supported as a key")
        }),
    };
    with_nulls(array, Some(words), excess)
}

fn with_nulls(array: &dyn Array, words: Lane, excess: Lane) -> [Lane; LANES_PER_KEY] {
    let Some(nulls) = nulls_of(array) else { return [words, excess, None] };
    let is_null = null_flags(&nulls);
    let cleared = |lane: ScalarBuffer<i64>| lane.iter().zip(&is_null).map(|(word, flag)| word & (flag - 1)).collect();
    [words.map(cleared), excess.map(cleared), Some(is_null.into())]
}

fn null_flags(nulls: &NullBuffer) -> Vec<i64> {
    let mut flags = vec![0; nulls.len()];
    (!nulls.inner()).set_indices().for_each(|row| flags[row] = 1);
    flags
}

/// A hash of each row's keys that is the same on every thread.
pub(super) fn hash_rows(keys: &[ArrayRef], row_count: usize) -> Vec<u64> {
    let mut hashes = vec![0; row_count];
    for key in keys {
        let [words, ..] = if is_string(key.data_type()) {
            let strings = as_bytes(key);
            let hashes = strings.views().iter().map(|view| hash_view(view, strings.data_buffers()) as i64);
            with_nulls(key, Some(hashes.collect()), None)
        } else {
            number_lanes(key)
        };
        for (hash, word) in hashes.iter_mut().zip(words.as_deref().unwrap_or_default()) {
            *hash = mix(*hash ^ *word as u64, 0xbf58_476d_1ce4_e5b9);
        }
    }
    hashes
}
