//! The running state of one aggregate for all groups: flat arrays for the common ones, and `coppice_expr`'s own
//! accumulators for the rest.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, Decimal128Array, Float64Array, PrimitiveArray,
    UInt32Array, downcast_integer_array, new_empty_array,
};
use arrow_buffer::NullBuffer;
use coppice_expr::{Aggregate, AggregateKind, Error};
use coppice_types::{ColumnBuilder, Decimal, SqlType, value_at};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::carried;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Method {
    ExactSum,
    DoubleSum,
    /// The value in a group's first row, for a group that has one.
    FirstRow,
    RowByRow,
}

impl Method {
    pub fn of(aggregate: &Aggregate, is_one_group: bool) -> Self {
        match aggregate.kind {
            _ if aggregate.distinct => Self::RowByRow,
            AggregateKind::Sum if aggregate.ty == SqlType::Double => Self::DoubleSum,
            AggregateKind::Sum => Self::ExactSum,
            AggregateKind::AnyValue if !is_one_group => Self::FirstRow,
            _ => Self::RowByRow,
        }
    }
}

#[derive(Debug)]
pub(super) struct Totals {
    aggregate: Aggregate,
    method: Method,
    state: State,
}

#[derive(Debug)]
enum State {
    Exact(Sums<i128>),
    Double(Sums<f64>),
    /// The values of the groups in order, in pieces, with their number and their size in bytes.
    Firsts(Vec<ArrayRef>, usize, usize),
    /// With their size in bytes.
    Rows(Vec<coppice_expr::Accumulator>, usize),
}

/// The group of each row. None if there is only one.
type Groups<'a> = Option<&'a [usize]>;

#[derive(Debug, Default)]
struct Sums<T> {
    sums: Vec<T>,
    has_value: Vec<bool>,
    has_overflowed: bool,
}

impl<T: Copy + Default> Sums<T> {
    /// `add` also says whether it overflowed.
    #[inline]
    fn add<A: ArrowPrimitiveType>(
        &mut self,
        values: &PrimitiveArray<A>,
        groups: Groups<'_>,
        add: impl Fn(T, A::Native) -> (T, bool),
    ) {
        let (sums, has_value, mut has_overflowed) = (&mut self.sums[..], &mut self.has_value[..], false);
        let mut add = |sum: T, value| {
            let (sum, overflows) = add(sum, value);
            has_overflowed |= overflows;
            sum
        };
        match (groups, values.nulls().filter(|nulls| nulls.null_count() > 0)) {
            (None, None) => {
                sums[0] = values.values().iter().fold(sums[0], |sum, value| add(sum, *value));
                has_value[0] |= !values.is_empty();
            }
            (Some(groups), None) => {
                for (group, value) in groups.iter().zip(values.values()) {
                    (sums[*group], has_value[*group]) = (add(sums[*group], *value), true);
                }
            }
            (_, Some(nulls)) => {
                for row in nulls.valid_indices() {
                    let group = groups.map_or(0, |groups| groups[row]);
                    (sums[group], has_value[group]) = (add(sums[group], values.value(row)), true);
                }
            }
        }
        self.has_overflowed |= has_overflowed;
    }

    fn grow(&mut self, group_count: usize) -> &mut Self {
        self.sums.resize(group_count, T::default());
        self.has_value.resize(group_count, false);
        self
    }

    fn take(&mut self, emit: EmitTo) -> (Vec<T>, Option<NullBuffer>) {
        let nulls = NullBuffer::from(emit.take_needed(&mut self.has_value));
        (emit.take_needed(&mut self.sums), Some(nulls).filter(|nulls| nulls.null_count() > 0))
    }

    fn memory_bytes(&self) -> usize {
        self.sums.capacity() * (size_of::<T>() + 1)
    }
}

impl Totals {
    pub fn new(aggregate: &Aggregate, method: Method) -> Self {
        let state = match method {
            Method::ExactSum => State::Exact(Sums::default()),
            Method::DoubleSum => State::Double(Sums::default()),
            Method::FirstRow => State::Firsts(Vec::new(), 0, 0),
            Method::RowByRow => State::Rows(Vec::new(), 0),
        };
        Self { aggregate: aggregate.clone(), method, state }
    }

    /// Takes in arguments, or else states. Only accumulators that work row by row tell the two apart.
    fn add(&mut self, values: &[ArrayRef], are_states: bool, groups: Groups<'_>, group_count: usize) -> Result<()> {
        let (aggregate, first) = (&self.aggregate, &values[0]);
        match &mut self.state {
            State::Exact(sums) => downcast_integer_array!(
                first => sums.grow(group_count).add(first, groups, |sum, value| (sum + i128::from(value), false)),
                _ => sums.grow(group_count).add(first.as_primitive::<Decimal128Type>(), groups, i128::overflowing_add),
            ),
            State::Double(sums) => {
                sums.grow(group_count)
                    .add(first.as_primitive::<Float64Type>(), groups, |sum, value| (sum + value, false))
            }
            State::Firsts(pieces, known, bytes) if group_count > *known => {
                let mut rows = vec![0; group_count - *known];
                for (row, group) in
                    groups.unwrap_or_default().iter().enumerate().rev().filter(|(_, group)| **group >= *known)
                {
                    rows[group - *known] = row as u32;
                }
                let piece = arrow_select::take::take(first, &UInt32Array::from(rows), None)?;
                // Strings are copied, or a few of them would keep whole pages alive.
                let piece = piece.as_string_view_opt().map_or(piece.clone(), |strings| Arc::new(strings.gc()));
                (*known, *bytes) = (group_count, *bytes + piece.get_array_memory_size());
                pieces.push(piece);
            }
            State::Firsts(..) => {}
            State::Rows(accumulators, bytes) => {
                accumulators.resize_with(group_count, || coppice_expr::Accumulator::new(aggregate));
                let mut args = Vec::new();
                for row in 0..first.len() {
                    let accumulator = &mut accumulators[groups.map_or(0, |groups| groups[row])];
                    let before = accumulator.memory_bytes();
                    let added = if are_states {
                        accumulator.merge_state(aggregate, first.as_binary_view().value(row))
                    } else {
                        args.clear();
                        args.extend(values.iter().map(|values| value_at(values.as_ref(), row)));
                        accumulator.update(aggregate, &args)
                    };
                    added.map_err(carried)?;
                    *bytes += accumulator.memory_bytes().saturating_sub(before);
                }
            }
        }
        Ok(())
    }

    /// Gives up the results, or else the states, of some groups.
    fn take(&mut self, emit: EmitTo, as_states: bool) -> Result<ArrayRef> {
        let (aggregate, ty) = (&self.aggregate, self.aggregate.ty.arrow());
        Ok(match &mut self.state {
            State::Exact(sums) => {
                let (values, nulls) = sums.take(emit);
                if sums.has_overflowed || !values.iter().all(|sum| Decimal::new(*sum, 0).fits(Decimal::DIGITS_MAX)) {
                    return Err(sum_out_of_range(aggregate));
                }
                Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(ty))
            }
            State::Double(sums) => match sums.take(emit) {
                (values, nulls) if values.iter().all(|sum| sum.is_finite()) => {
                    Arc::new(Float64Array::new(values.into(), nulls))
                }
                _ => return Err(sum_out_of_range(aggregate)),
            },
            State::Firsts(pieces, ..) if pieces.is_empty() => new_empty_array(&ty),
            State::Firsts(pieces, known, bytes) => {
                let all = arrow_select::concat::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
                let count = if let EmitTo::First(count) = emit { count } else { all.len() };
                *known -= count;
                (*pieces, *bytes) =
                    (Vec::from_iter((*known > 0).then(|| all.slice(count, *known))), *bytes * *known / all.len());
                all.slice(0, count)
            }
            State::Rows(accumulators, bytes) => {
                let taken = emit.take_needed(accumulators);
                *bytes = *bytes * accumulators.len() / (accumulators.len() + taken.len()).max(1);
                if as_states {
                    return Ok(Arc::new(BinaryViewArray::from_iter_values(
                        taken.iter().map(|accumulator| accumulator.state()),
                    )));
                }
                let mut results = ColumnBuilder::new(&aggregate.ty, taken.len());
                for accumulator in taken {
                    results.push(&accumulator.finish(aggregate).map_err(carried)?);
                }
                results.finish()
            }
        })
    }

    fn take_only(&mut self, as_state: bool) -> Result<ScalarValue> {
        self.add(&[new_empty_array(&self.aggregate.ty.arrow())], false, None, 1)?;
        ScalarValue::try_from_array(&self.take(EmitTo::All, as_state)?, 0)
    }

    fn memory_bytes(&self) -> usize {
        match &self.state {
            State::Exact(sums) => sums.memory_bytes(),
            State::Double(sums) => sums.memory_bytes(),
            State::Firsts(.., bytes) => *bytes,
            State::Rows(accumulators, bytes) => size_of_val(&accumulators[..]) + bytes,
        }
    }
}

pub(super) fn sum_out_of_range(sum: &Aggregate) -> DataFusionError {
    let kind = if sum.ty == SqlType::Double { "DOUBLE" } else { "DECIMAL" };
    carried(Error::new(1690, "22003", format!("{kind} value is out of range in a sum")))
}

/// No call has a filter: FILTER is part of its argument.
impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.add(values, false, Some(groups), group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.add(states, true, Some(groups), group_count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.take(emit, false)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.take(emit, true)?])
    }

    fn convert_to_state(&self, values: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (mut each_row, groups) = (Self::new(&self.aggregate, self.method), Vec::from_iter(0..values[0].len()));
        each_row.add(values, false, Some(&groups), groups.len())?;
        Ok(vec![each_row.take(EmitTo::All, true)?])
    }

    fn size(&self) -> usize {
        self.memory_bytes()
    }
}

impl Accumulator for Totals {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(values, false, None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(states, true, None, 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.take_only(false)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.take_only(true)?])
    }

    fn size(&self) -> usize {
        self.memory_bytes()
    }
}
