//! Which rows each row's frame holds, and aggregates over those frames.

use std::cell::LazyCell;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array, UInt64Array};
use arrow_buffer::BooleanBuffer;
use arrow_ord::ord::make_comparator;
use arrow_schema::SortOptions;
use coppice_dialect::plan::{FrameBound, SortKey};
use coppice_expr::{Accumulator, Aggregate, AggregateKind, Expr};
use coppice_types::{ColumnBuilder, Decimal, SqlType, Value, value_at};
use datafusion::error::Result;

use super::accumulators::sum_out_of_range;
use super::carried;

/// Cuts rows into runs: partitions, or groups of peers.
pub(super) struct Runs {
    /// Of each run, and then the number of rows.
    starts: Vec<usize>,
    run_of_row: Vec<u32>,
}

impl Runs {
    /// `changes` says of each row but the first whether it starts a run.
    pub fn new(changes: &BooleanBuffer) -> Self {
        let starts =
            std::iter::once(0).chain(changes.set_indices().map(|row| row + 1)).chain([changes.len() + 1]).collect();
        let later = changes.iter().scan(0, |run, changes| {
            *run += u32::from(changes);
            Some(*run)
        });
        Self { starts, run_of_row: std::iter::once(0).chain(later).collect() }
    }

    pub fn row_count(&self) -> usize {
        self.run_of_row.len()
    }

    #[inline]
    pub fn of(&self, row: usize) -> Range<usize> {
        let run = self.run_of_row[row] as usize;
        self.starts[run]..self.starts[run + 1]
    }
}

/// The frame of each row, between a start and an end bound.
pub(super) fn frames(
    [start, end]: [&FrameBound; 2],
    order: Option<&SortKey>,
    partitions: &Runs,
    peers: &LazyCell<Runs, impl FnOnce() -> Runs>,
    evaluate: &impl Fn(&Expr) -> Result<ArrayRef>,
) -> Result<Vec<Range<usize>>> {
    let edges = |bound: &FrameBound, is_end: bool| -> Result<Vec<usize>> {
        let rows = 0..partitions.row_count();
        let edge = |run: Range<usize>| if is_end { run.end } else { run.start };
        Ok(match bound {
            FrameBound::Unbounded => rows.map(|row| edge(partitions.of(row))).collect(),
            FrameBound::Peers => rows.map(|row| edge(peers.of(row))).collect(),
            FrameBound::Rows(distance) => {
                let moved = |row: usize| (row + usize::from(is_end)).saturating_add_signed(*distance as isize);
                rows.map(|row| moved(row).clamp(partitions.of(row).start, partitions.of(row).end)).collect()
            }
            FrameBound::Range { key, limit } => {
                let (keys, limits) = (evaluate(key)?, evaluate(limit)?);
                let options = order.map(|key| SortOptions::new(key.descending, key.nulls_first)).unwrap_or_default();
                let compare = make_comparator(&keys, &limits, options)?;
                let outside = if is_end { Ordering::Greater } else { Ordering::Equal };
                let search = |row: usize| match (keys.is_null(row), limits.is_null(row)) {
                    (true, _) => edge(peers.of(row)),
                    // The limit is beyond any date.
                    (false, true) => edge(partitions.of(row)),
                    (false, false) => first_where(partitions.of(row), |other| compare(other, row) >= outside),
                };
                rows.map(search).collect()
            }
        })
    };
    Ok(edges(start, false)?.into_iter().zip(edges(end, true)?).map(|(start, end)| start..end.max(start)).collect())
}

/// Binary search: `test` is false for some first rows and then true.
fn first_where(mut rows: Range<usize>, test: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start.midpoint(rows.end);
        rows = if test(middle) { rows.start..middle } else { middle + 1..rows.end };
    }
    rows.start
}

pub(super) fn aggregate_frames(aggregate: &Aggregate, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
    let nulls = args.first().and_then(Array::logical_nulls);
    let known = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(row);
    Ok(match (&aggregate.kind, &aggregate.ty) {
        _ if aggregate.distinct => return accumulate(aggregate, args, frames),
        (AggregateKind::Count, _) => {
            let counts = slide(frames, |row| known(row).map(|_| 1), |left, right| left + right);
            Arc::new(Int64Array::from_iter_values(counts.into_iter().map(|count| count.unwrap_or(0))))
        }
        (AggregateKind::Sum, SqlType::Double) => {
            let values = args[0].as_primitive::<Float64Type>();
            let sums = slide(frames, |row| known(row).map(|row| values.value(row)), |left, right| left + right);
            if !sums.iter().flatten().all(|sum| sum.is_finite()) {
                return Err(sum_out_of_range(aggregate));
            }
            Arc::new(Float64Array::from(sums))
        }
        (AggregateKind::Sum, ty) => {
            // A sum that overflows stays at the limit, which is too large to pass.
            let add = |left: i128, right: i128| {
                left.checked_add(right).filter(|_| left.max(right) < i128::MAX).unwrap_or(i128::MAX)
            };
            let sums = slide(frames, |row| value_at(args[0].as_ref(), row).stored_integer(), add);
            if !sums.iter().flatten().all(|sum| Decimal::new(*sum, 0).fits(Decimal::DIGITS_MAX)) {
                return Err(sum_out_of_range(aggregate));
            }
            Arc::new(Decimal128Array::from(sums).with_data_type(ty.arrow()))
        }
        (kind @ (AggregateKind::Min | AggregateKind::Max), ty) if !matches!(ty, SqlType::Json | SqlType::Null) => {
            let compare = make_comparator(&args[0], &args[0], SortOptions::new(*kind == AggregateKind::Max, true))?;
            let best = slide(frames, known, |left, right| if compare(right, left).is_lt() { right } else { left });
            arrow_select::take::take(
                &args[0],
                &best.into_iter().map(|row| row.map(|row| row as u64)).collect::<UInt64Array>(),
                None,
            )?
        }
        _ => return accumulate(aggregate, args, frames),
    })
}

/// Combines the values of each frame, in constant time for each row while frames move forward. It keeps the totals
/// from each row up to a pivot, and one running total from the pivot on.
fn slide<T: Copy>(
    frames: &[Range<usize>],
    value: impl Fn(usize) -> Option<T>,
    combine: impl Fn(T, T) -> T,
) -> Vec<Option<T>> {
    let merge = |left: Option<T>, right: Option<T>| {
        left.zip(right).map(|(left, right)| combine(left, right)).or(left).or(right)
    };
    // `up_to_pivot[n]` is the total of the `n` rows before the pivot.
    let (mut up_to_pivot, mut pivot, mut running, mut end) = (vec![None], 0, None, 0);
    let total = |frame: &Range<usize>| {
        if frame.start > pivot || frame.start + up_to_pivot.len() <= pivot || frame.end < end {
            pivot = end.clamp(frame.start, frame.end);
            (running, end) = (None, pivot);
            up_to_pivot.truncate(1);
            for row in (frame.start..pivot).rev() {
                up_to_pivot.push(merge(value(row), up_to_pivot[up_to_pivot.len() - 1]));
            }
        }
        running = (end..frame.end).fold(running, |running, row| merge(running, value(row)));
        end = frame.end;
        merge(up_to_pivot[pivot - frame.start], running)
    };
    frames.iter().map(total).collect()
}

/// By the aggregate's own definition. It starts afresh whenever a frame loses a row.
fn accumulate(aggregate: &Aggregate, args: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
    let mut results = ColumnBuilder::new(&aggregate.ty, frames.len());
    let (mut accumulator, mut held, mut result) = (Accumulator::new(aggregate), 0..0, aggregate.empty_value());
    for frame in frames {
        if *frame != held {
            if frame.start != held.start || frame.end < held.end {
                (accumulator, held) = (Accumulator::new(aggregate), frame.start..frame.start);
            }
            for row in held.end..frame.end {
                let values: Vec<Value> = args.iter().map(|arg| value_at(arg.as_ref(), row)).collect();
                accumulator.update(aggregate, &values).map_err(carried)?;
            }
            (held, result) = (frame.clone(), accumulator.finish(aggregate).map_err(carried)?);
        }
        results.push(&result);
    }
    Ok(results.finish())
}
