//! GROUP BY. Each thread reduces its rows in a table that fits the cache ([`Reducer`]). What outgrows that is split by
//! the hash of its keys into [`Chunk`]s, and each partition of those is then finished alone, in a [`GroupTable`].

mod accumulate;
mod chunk;
mod extreme;
mod index;
mod keys;
mod reducer;
mod slots;
mod strings;
mod sum;
mod table;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};

pub use self::accumulate::{Call, Function};
pub use self::chunk::{Chunk, PARTITION_COUNT};
pub use self::reducer::Reducer;
pub use self::table::GroupTable;

/// What to compute. Its input has the keys first, and its result has the keys and then a column for each call.
#[derive(Clone, Debug)]
pub struct Grouping {
    pub keys: Vec<DataType>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub count: usize,
    /// Whether these are results for some of the input, rather than input.
    pub are_reduced: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum GroupError {
    #[error("the sum of aggregate {call} is out of range")]
    Overflow { call: usize },
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl Grouping {
    pub fn is_supported(&self) -> bool {
        self.keys.iter().all(keys::is_supported) && self.calls.iter().all(|call| call.accumulator().is_some())
    }
}

impl Rows {
    pub fn slice(&self, start: usize, count: usize) -> Self {
        Self { columns: self.columns.iter().map(|column| column.slice(start, count)).collect(), count, ..*self }
    }

    pub fn memory_bytes(&self) -> usize {
        self.columns.iter().map(|column| column.get_array_memory_size()).sum()
    }

    /// # Panics
    /// If there are no `parts`.
    pub fn concat(parts: &[Self]) -> Result<Self, ArrowError> {
        let column = |index: usize| {
            arrow_select::concat::concat(&parts.iter().map(|part| &*part.columns[index]).collect::<Vec<_>>())
        };
        Ok(Self {
            columns: (0..parts[0].columns.len()).map(column).collect::<Result<_, _>>()?,
            count: parts.iter().map(|part| part.count).sum(),
            are_reduced: parts[0].are_reduced,
        })
    }

    /// Copies the strings in the order of their rows, and lets go of the buffers that they were in.
    pub fn compacted(mut self) -> Self {
        self.columns.iter_mut().for_each(strings::compact);
        self
    }
}

/// Evaluates `$body` with `$native` as the integer that stores `$data_type`, or else `$other`.
macro_rules! with_integer {
    ($data_type:expr, $native:ident => $body:expr, $other:expr) => {{
        use arrow_schema::DataType::*;
        with_integer!(@arms $data_type, $native, $body, $other;
            Int8 => i8, Int16 => i16, Int32 | Date32 => i32, Int64 | Timestamp(..) | Duration(_) => i64,
            UInt8 => u8, UInt16 => u16, UInt32 => u32, UInt64 => u64)
    }};
    (@arms $data_type:expr, $native:ident, $body:expr, $other:expr; $($pattern:pat => $type:ty),*) => {
        match $data_type {
            $($pattern => {
                type $native = $type;
                $body
            })*
            _ => $other,
        }
    };
}
use with_integer;

/// The numbers that store an array of fixed width.
fn natives<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn array_of<T: ArrowNativeType>(data_type: &DataType, values: Vec<T>, nulls: Option<NullBuffer>) -> ArrayRef {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).add_buffer(Buffer::from_vec(values));
    make_array(data.nulls(nulls).build().expect("the values are as wide as their type"))
}

/// The NULLs of an array, if it has any.
fn nulls_of(array: &dyn Array) -> Option<NullBuffer> {
    array.logical_nulls().filter(|nulls| nulls.null_count() > 0)
}

/// Spreads every bit of `word` over the result. Each use has its own odd `multiplier`, so that the keys of one
/// partition do not crowd into one part of a table.
#[inline(always)]
fn mix(word: u64, multiplier: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * u128::from(multiplier);
    product as u64 ^ (product >> 64) as u64
}
