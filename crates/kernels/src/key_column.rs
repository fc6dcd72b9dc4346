//! A column as sorts and joins see it: integers or byte strings that compare as its values do.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, DataType, SortOptions};
use foldhash::fast::FixedState;
use rayon::prelude::*;

use crate::columns::{INLINE_BYTES_MAX, TASK_ROWS};

#[derive(Clone)]
pub struct KeyColumn {
    pub(crate) values: Values,
    /// Only if a row is NULL.
    pub(crate) nulls: Option<NullBuffer>,
}

#[derive(Clone)]
pub(crate) enum Values {
    Integers(Integers),
    Strings(BinaryViewArray),
}

#[derive(Clone)]
pub(crate) enum Integers {
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<i128>),
    U8(ScalarBuffer<u8>),
    U16(ScalarBuffer<u16>),
    U32(ScalarBuffer<u32>),
    U64(ScalarBuffer<u64>),
}

/// Evaluates `$body` with `$values` bound to the buffer of whichever width it is.
macro_rules! with_integers {
    ($integers:expr, $values:ident => $body:expr) => {{
        use $crate::key_column::Integers;
        match $integers {
            Integers::I8($values) => $body,
            Integers::I16($values) => $body,
            Integers::I32($values) => $body,
            Integers::I64($values) => $body,
            Integers::I128($values) => $body,
            Integers::U8($values) => $body,
            Integers::U16($values) => $body,
            Integers::U32($values) => $body,
            Integers::U64($values) => $body,
        }
    }};
}
pub(crate) use with_integers;

pub(crate) trait Integer: ArrowNativeType + Ord + Into<i128> {
    #[inline]
    fn wide(self) -> i128 {
        self.into()
    }

    /// The distance up from `min`, a value of the same type. From a smaller value it is more than from any greater.
    #[inline]
    fn above(self, min: i128) -> u128 {
        let distance = self.wide().wrapping_sub(min) as u128;
        if size_of::<Self>() <= 8 { u128::from(distance as u64) } else { distance }
    }
}

impl<T: ArrowNativeType + Ord + Into<i128>> Integer for T {}

/// One value that is not NULL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key<'a> {
    Integer(i128),
    String(&'a [u8]),
}

impl KeyColumn {
    pub fn new(array: &dyn Array) -> Result<Self, ArrowError> {
        fn buffer<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        use DataType::*;
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let integers = match array.data_type() {
            Utf8View => {
                return Ok(Self { values: Values::Strings(array.as_string_view().clone().to_binary_view()), nulls });
            }
            BinaryView => return Ok(Self { values: Values::Strings(array.as_binary_view().clone()), nulls }),
            Null => Integers::U8(vec![0; array.len()].into()),
            Boolean => Integers::U8(array.as_boolean().values().iter().map(u8::from).collect()),
            Int8 => Integers::I8(buffer(array)),
            Int16 => Integers::I16(buffer(array)),
            Int32 | Date32 | Decimal32(..) => Integers::I32(buffer(array)),
            Int64 | Timestamp(..) | Duration(_) | Decimal64(..) => Integers::I64(buffer(array)),
            Decimal128(..) => Integers::I128(buffer(array)),
            UInt8 => Integers::U8(buffer(array)),
            UInt16 => Integers::U16(buffer(array)),
            UInt32 => Integers::U32(buffer(array)),
            UInt64 => Integers::U64(buffer(array)),
            Float32 => ranks_of_floats(array.as_primitive::<Float32Type>().values()),
            Float64 => ranks_of_floats(array.as_primitive::<Float64Type>().values()),
            other => return Err(ArrowError::NotYetImplemented(format!("{other} as a key"))),
        };
        Ok(Self { values: Values::Integers(integers), nulls })
    }

    pub fn all<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Vec<Self>, ArrowError> {
        arrays.into_iter().map(|array| Self::new(array)).collect()
    }

    pub(crate) fn len(&self) -> usize {
        match &self.values {
            Values::Integers(integers) => with_integers!(integers, values => values.len()),
            Values::Strings(strings) => strings.len(),
        }
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub(crate) fn null_rows(&self) -> Vec<usize> {
        self.nulls.as_ref().map_or_else(Vec::new, |nulls| (!nulls.inner()).set_indices().collect())
    }

    #[inline]
    pub(crate) fn get(&self, row: usize) -> Option<Key<'_>> {
        (!self.is_null(row)).then(|| match &self.values {
            Values::Integers(integers) => Key::Integer(with_integers!(integers, values => values[row].wide())),
            Values::Strings(strings) => Key::String(strings.value(row)),
        })
    }

    /// NULL is the same as NULL.
    #[inline]
    pub fn is_same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self.get(row) == other.get(other_row)
    }

    pub(crate) fn slice(&self, start: usize, length: usize) -> Self {
        let values = match &self.values {
            Values::Strings(strings) => Values::Strings(strings.slice(start, length)),
            Values::Integers(integers) => {
                let mut integers = integers.clone();
                with_integers!(&mut integers, values => *values = values.slice(start, length));
                Values::Integers(integers)
            }
        };
        Self { values, nulls: self.nulls.as_ref().map(|nulls| nulls.slice(start, length)) }
    }

    /// The least and the greatest of a column of integers, or two zeros if it has none.
    pub(crate) fn bounds(&self) -> Option<(i128, i128)> {
        fn of<T: Integer>(values: &[T], nulls: Option<&NullBuffer>) -> Option<(i128, i128)> {
            let widen = |left: (T, T), right: (T, T)| (left.0.min(right.0), left.1.max(right.1));
            let chunks = values.par_chunks(TASK_ROWS).enumerate().filter_map(|(index, chunk)| match nulls {
                None => coppice_simd::bounds(chunk),
                Some(nulls) => {
                    let nulls = nulls.slice(index * TASK_ROWS, chunk.len());
                    nulls.valid_indices().map(|row| (chunk[row], chunk[row])).reduce(widen)
                }
            });
            chunks.reduce_with(widen).map(|(min, max)| (min.wide(), max.wide()))
        }
        let Values::Integers(integers) = &self.values else { return None };
        Some(with_integers!(integers, values => of(values, self.nulls.as_ref())).unwrap_or_default())
    }
}

/// Integers in the order of the floats, with -0 equal to 0.
fn ranks_of_floats<T: Copy + Into<f64> + Sync>(floats: &[T]) -> Integers {
    let rank = |float: &T| {
        let bits = ((*float).into() + 0.0).to_bits() as i64;
        bits ^ ((bits >> 63) as u64 >> 1) as i64
    };
    Integers::I64(floats.par_iter().with_min_len(TASK_ROWS).map(rank).collect::<Vec<_>>().into())
}

pub(crate) fn compare(left: Option<Key<'_>>, right: Option<Key<'_>>, options: SortOptions) -> Ordering {
    match (left, right) {
        (Some(left), Some(right)) if options.descending => right.cmp(&left),
        (Some(left), Some(right)) => left.cmp(&right),
        _ if options.nulls_first => left.is_some().cmp(&right.is_some()),
        _ => right.is_some().cmp(&left.is_some()),
    }
}

#[inline]
pub(crate) fn mix(left: u64, right: u64) -> u64 {
    let product = u128::from(left ^ 0x243f_6a88_85a3_08d3) * u128::from(right ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

/// A hash of each row's keys. Hashes under different seeds are unrelated.
pub fn hash_rows(keys: &[KeyColumn], row_count: usize, seed: u64) -> Vec<u64> {
    let mut hashes = vec![mix(seed, 0); row_count];
    let add = |hash: &mut u64, value: u128| *hash = mix(mix(*hash ^ value as u64, 0) ^ (value >> 64) as u64, 0);
    for key in keys {
        let at_nulls: Vec<_> = key.null_rows().into_iter().map(|row| (row, hashes[row])).collect();
        match &key.values {
            Values::Integers(integers) => with_integers!(integers, values => {
                hashes.iter_mut().zip(values).for_each(|(hash, value)| add(hash, value.wide() as u128));
            }),
            Values::Strings(strings) => {
                for (row, (hash, view)) in hashes.iter_mut().zip(strings.views()).enumerate() {
                    let is_inline = *view as u32 as usize <= INLINE_BYTES_MAX;
                    add(
                        hash,
                        if is_inline { *view } else { FixedState::default().hash_one(strings.value(row)).into() },
                    );
                }
            }
        }
        at_nulls.into_iter().for_each(|(row, hash)| hashes[row] = mix(hash, 1));
    }
    hashes
}
