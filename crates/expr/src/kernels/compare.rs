//! The commonest comparisons, in the widest vectors that the CPU has.

use arrow_array::{Array, BooleanArray};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use arrow_data::MAX_INLINE_VIEW_LEN;
use arrow_schema::DataType;
use coppice_simd::{collect_bits, collect_pair_bits};

use super::{Batch, Lane, strings};
use crate::Comparison;

/// Compares the first argument, if it is an array, with the one at `right`.
pub(super) fn quickly(batch: &Batch<'_>, comparison: Comparison, right: usize) -> Option<BooleanArray> {
    let left = batch.array(0)?;
    if comparison == Comparison::NullSafeEq || batch.constant(right).is_some_and(|value| value.is_null()) {
        return None;
    }
    let truths = match left.data_type() {
        DataType::Int8 => numbers::<i8>(batch, comparison, right),
        DataType::Int16 => numbers::<i16>(batch, comparison, right),
        DataType::Int32 | DataType::Date32 => numbers::<i32>(batch, comparison, right),
        DataType::Int64 | DataType::Timestamp(..) => numbers::<i64>(batch, comparison, right),
        DataType::Float64 => numbers::<f64>(batch, comparison, right),
        DataType::Utf8View | DataType::BinaryView => short_string(batch, comparison, right),
        _ => None,
    };
    Some(BooleanArray::new(
        truths?,
        NullBuffer::union(left.nulls(), batch.array(right).and_then(|right| right.nulls())),
    ))
}

fn numbers<T: ArrowNativeType>(batch: &Batch<'_>, comparison: Comparison, right: usize) -> Option<BooleanBuffer> {
    fn bits<T: ArrowNativeType>(left: &[T], right: &Lane<T>, holds: impl Fn(T, T) -> bool) -> Vec<u64> {
        match right {
            &Lane::Constant(right) => collect_bits(left, move |left| holds(left, right)),
            Lane::Values(right) => collect_pair_bits(left, right, holds),
        }
    }
    let (left, right) = (batch.values::<T>(0)?, batch.lane::<T>(right)?);
    let (words, is_negated) = match comparison {
        Comparison::Lt | Comparison::GtEq => (bits(&left, &right, |a, b| a < b), comparison == Comparison::GtEq),
        Comparison::Gt | Comparison::LtEq => (bits(&left, &right, |a, b| a > b), comparison == Comparison::LtEq),
        _ => (bits(&left, &right, |a, b| a == b), comparison == Comparison::NotEq),
    };
    Some(truths(words, is_negated, batch.rows))
}

/// Equality with a constant that fits in a view.
fn short_string(batch: &Batch<'_>, comparison: Comparison, right: usize) -> Option<BooleanBuffer> {
    let wanted = batch.constant(right)?.as_bytes().filter(|bytes| bytes.len() <= MAX_INLINE_VIEW_LEN as usize)?;
    let wanted = arrow_array::builder::make_view(wanted, 0, 0);
    let strings = strings::views(batch, 0).filter(|_| matches!(comparison, Comparison::Eq | Comparison::NotEq))?;
    Some(truths(collect_bits(strings.views(), move |view| view == wanted), comparison == Comparison::NotEq, batch.rows))
}

fn truths(mut words: Vec<u64>, is_negated: bool, rows: usize) -> BooleanBuffer {
    if is_negated {
        words.iter_mut().for_each(|word| *word = !*word);
    }
    BooleanBuffer::new(words.into(), 0, rows)
}
