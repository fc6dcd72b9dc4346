//! Comparisons, truth values and choices on arrays.

use std::sync::Arc;

use arrow_arith::boolean::{and_kleene, is_null, not, or_kleene};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Datum, Scalar};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::cmp;
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use coppice_types::Value;

use super::{Batch, cast, compare, strings};
use crate::{Comparison, Op};

pub(super) fn shared(truths: BooleanArray) -> ArrayRef {
    Arc::new(truths)
}

pub(super) fn connective(batch: &Batch<'_>) -> Option<ArrayRef> {
    let mut operands = (0..batch.args.len()).map(|index| batch.expanded(index, batch.rows));
    let first = operands.next()?;
    let combine = match batch.expr.op() {
        Op::IsNull => return is_null(&first).ok().map(shared),
        Op::Not => return not(first.as_boolean()).ok().map(shared),
        Op::And => and_kleene,
        _ => or_kleene,
    };
    operands.try_fold(first, |so_far, operand| combine(so_far.as_boolean(), operand.as_boolean()).ok().map(shared))
}

/// Compares the first argument with the one at `right`.
pub(super) fn compare(batch: &Batch<'_>, comparison: Comparison, right: usize) -> Option<BooleanArray> {
    if let Some(truths) = compare::quickly(batch, comparison, right) {
        return Some(truths);
    }
    let operand = |index: usize, may_be_scalar: bool| -> Box<dyn Datum> {
        let is_scalar = may_be_scalar && batch.array(index).is_none();
        let array = without_negative_zero(batch.expanded(index, if is_scalar { 1 } else { batch.rows }));
        if is_scalar { Box::new(Scalar::new(array)) } else { Box::new(array) }
    };
    let kernel = match comparison {
        Comparison::Eq => cmp::eq,
        Comparison::NotEq => cmp::neq,
        Comparison::Lt => cmp::lt,
        Comparison::LtEq => cmp::lt_eq,
        Comparison::Gt => cmp::gt,
        Comparison::GtEq => cmp::gt_eq,
        Comparison::NullSafeEq => cmp::not_distinct,
    };
    kernel(&*operand(0, batch.array(right).is_some()), &*operand(right, true)).ok()
}

/// Arrow orders -0 before 0, which SQL holds equal.
fn without_negative_zero(array: ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|number| number + 0.0))
        }
        DataType::Float64 => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|number| number + 0.0))
        }
        _ => array,
    }
}

pub(super) fn in_list(batch: &Batch<'_>) -> Option<ArrayRef> {
    /// Up to here a pass for each item beats a search for each row.
    const PASSES_MAX: usize = 6;
    let items: Option<Vec<_>> = (1..batch.args.len()).map(|index| batch.constant(index)).collect();
    let Some(items) = items.filter(|items| items.len() > PASSES_MAX) else {
        let mut tests = (1..batch.args.len()).map(|index| compare(batch, Comparison::Eq, index));
        let first = tests.next()??;
        return tests.try_fold(first, |so_far, test| or_kleene(&so_far, &test?).ok()).map(shared);
    };
    let found = if let Some(numbers) = cast::widened(batch, 0) {
        let listed: foldhash::HashSet<_> =
            items.iter().filter_map(|item| Some(item.stored_integer()? as i64)).collect();
        BooleanBuffer::collect_bool(batch.rows, |row| listed.contains(&numbers[row]))
    } else {
        let strings = strings::views(batch, 0)?;
        let listed: foldhash::HashSet<_> = items.iter().filter_map(|item| item.as_bytes()).collect();
        BooleanBuffer::collect_bool(batch.rows, |row| listed.contains(strings.value(row)))
    };
    let unknown = items.contains(&&Value::Null).then(|| NullBuffer::new(found.clone()));
    Some(shared(BooleanArray::new(found, NullBuffer::union(batch.nulls().as_ref(), unknown.as_ref()))))
}

/// CASE and COALESCE, whose arguments have all been computed without an error.
pub(super) fn choose(batch: &Batch<'_>) -> Option<ArrayRef> {
    let is_case = *batch.expr.op() == Op::Case;
    let last = batch.args.len() - 1;
    let results: Vec<_> = (0..=last).filter(|index| !is_case || index % 2 == 1 || *index == last).collect();
    // A constant result is an array of one row.
    let row_mask = |index: usize| if batch.array(index).is_some() { usize::MAX } else { 0 };
    let last_mask = row_mask(last);
    let mut picks: Vec<_> = (0..batch.rows).map(|row| (results.len() - 1, row & last_mask)).collect();
    for (position, &index) in results.iter().enumerate().rev().skip(1) {
        let test = batch.expanded(if is_case { index - 1 } else { index }, batch.rows);
        let valid = test.logical_nulls().map_or_else(|| BooleanBuffer::new_set(batch.rows), NullBuffer::into_inner);
        let chosen = if is_case { &valid & test.as_boolean().values() } else { valid };
        let mask = row_mask(index);
        chosen.set_indices().for_each(|row| picks[row] = (position, row & mask));
    }
    let arrays: Vec<_> = results.iter().map(|index| batch.expanded(*index, 1)).collect();
    interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks).ok()
}
