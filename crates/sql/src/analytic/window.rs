//! Gives each window call its SQL meaning, in terms of the kernels' ranks and frames.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::SortOptions;
use coppice_dialect::plan::{FrameBound, Node, Plan, Window, WindowCall, Windowed};
use coppice_expr::{Accumulator, Aggregate, AggregateKind, Context, Expr, Settings, WindowFunction, WindowKind};
use coppice_kernels::KeyColumn;
use coppice_kernels::columns::gather;
use coppice_kernels::window::{Bound, Frames, Layout};
use coppice_operators::window;
use coppice_types::{ColumnBuilder, Decimal, SqlType, Value, value_at};
use datafusion::error::Result;

use super::carried;
use super::expression::position_of;
use super::lower::{Lowered, Lowering, Wanted, layout_of, schema_of};

impl Lowering {
    pub fn window(&self, plan: &Plan, window: &Window, wanted: Wanted) -> Result<Lowered> {
        let wanted = wanted.keep_filters(|id| window.partition.iter().any(|key| key.as_column() == Some(id)));
        let wanted = Wanted { is_ordered: plan.node.sees_order(false), ..wanted.and(plan.node.reads()) };
        let input = self.lower(&plan.inputs[0], wanted)?;
        let partition = window.partition.iter().map(|key| self.physical(key, &input)).collect();
        let order = self.sort_keys(&window.order, &input);
        let options = order.first().map(|key| key.options).unwrap_or_default();

        let mut node = plan.node.clone();
        for expr in node.exprs_mut() {
            *expr = self.folded(expr).map_columns(|id| position_of(id, &input.layout));
        }
        let Node::Window(Window { calls, .. }) = node else { unreachable!("the caller matched it") };
        let calls = calls.into_iter().map(|call| {
            let call = Call { call, options, settings: self.settings };
            Box::new(move |rows: &RecordBatch, layout: &Layout| call.compute(rows, layout)) as window::WindowCall
        });
        let calls = schema_of(plan.defined()).fields().iter().cloned().zip(calls).collect();
        let operators = window::Window { partition, order, calls }.over(input.operators)?;
        Ok(Lowered { operators, layout: [input.layout, layout_of(plan.defined())].concat() })
    }
}

struct Call {
    /// Names columns by their place in the input.
    call: WindowCall,
    /// Of the window's first order key.
    options: SortOptions,
    settings: Settings,
}

impl Call {
    fn values(&self, expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        expr.eval_arrays(rows.columns(), rows.num_rows(), &Context::new(self.settings, &[])).map_err(carried)
    }

    fn frames(&self, rows: &RecordBatch, layout: &Layout) -> Result<Frames> {
        let column = |expr| -> Result<_> { Ok(KeyColumn::new(&self.values(expr, rows)?)?) };
        let bound = |bound| -> Result<_> {
            Ok(match bound {
                &FrameBound::Unbounded => Bound::Unbounded,
                &FrameBound::Rows(distance) => Bound::Rows(distance),
                FrameBound::Peers => Bound::Peers,
                FrameBound::Range { key, limit } => {
                    Bound::Range { key: column(key)?, limit: column(limit)?, options: self.options }
                }
            })
        };
        Ok(layout.frames(&bound(&self.call.start)?, &bound(&self.call.end)?))
    }

    fn compute(&self, rows: &RecordBatch, layout: &Layout) -> Result<ArrayRef> {
        let frames = || self.frames(rows, layout);
        let WindowFunction { kind, args, .. } = match &self.call.function {
            Windowed::Function(function) => function,
            Windowed::Aggregate(aggregate) => {
                let args = aggregate.args.iter().map(|arg| self.values(arg, rows)).collect::<Result<Vec<_>>>()?;
                let frames = frames()?;
                return vectorised(aggregate, &args, &frames)?
                    .map_or_else(|| accumulate(aggregate, &args, &frames), Ok);
            }
        };
        let picked = match *kind {
            WindowKind::RowNumber => return Ok(Arc::new(layout.row_number())),
            WindowKind::Rank => return Ok(Arc::new(layout.rank())),
            WindowKind::DenseRank => return Ok(Arc::new(layout.dense_rank())),
            WindowKind::PercentRank => return Ok(Arc::new(layout.percent_rank())),
            WindowKind::CumeDist => return Ok(Arc::new(layout.cume_dist())),
            WindowKind::Ntile(tile_count) => return Ok(Arc::new(layout.ntile(tile_count))),
            WindowKind::Lag(distance) => layout.shifted_rows(-(distance as i64)),
            WindowKind::Lead(distance) => layout.shifted_rows(distance as i64),
            WindowKind::FirstValue => frames()?.nth_rows(0),
            WindowKind::NthValue(number) => frames()?.nth_rows(number - 1),
            WindowKind::LastValue => frames()?.last_rows(),
        };
        let values = gather(&self.values(&args[0], rows)?, &picked)?;
        let default = args.get(1).filter(|default| !default.as_literal().is_some_and(Value::is_null));
        let Some((default, exists)) = default.zip(picked.nulls()) else { return Ok(values) };
        Ok(arrow_select::zip::zip(
            &BooleanArray::new(exists.inner().clone(), None),
            &values,
            &self.values(default, rows)?,
        )?)
    }
}

/// `None` if no kernel serves, or if a sum comes out of range: the aggregate's own definition then says so.
fn vectorised(aggregate: &Aggregate, args: &[ArrayRef], frames: &Frames) -> Result<Option<ArrayRef>> {
    let extreme = |wanted| gather(&args[0], &frames.extreme_rows(&KeyColumn::new(&args[0])?, wanted)).map(Some);
    Ok(match (&aggregate.kind, &aggregate.ty) {
        _ if aggregate.distinct => None,
        (_, SqlType::Json) => None,
        (AggregateKind::Count, _) => Some(Arc::new(frames.count(args.first().map(AsRef::as_ref)))),
        (AggregateKind::Sum, SqlType::Double) => {
            let sums = frames.sum_doubles(args[0].as_primitive());
            sums.values().iter().all(|sum| sum.is_finite()).then(|| Arc::new(sums) as _)
        }
        (AggregateKind::Sum, ty) => frames
            .sum_exactly(&KeyColumn::new(&args[0])?)
            .filter(|sums| sums.values().iter().all(|sum| Decimal::new(*sum, 0).fits(Decimal::DIGITS_MAX)))
            .map(|sums| Arc::new(sums.with_data_type(ty.arrow())) as _),
        (AggregateKind::Min, _) => extreme(Ordering::Less)?,
        (AggregateKind::Max, _) => extreme(Ordering::Greater)?,
        _ => None,
    })
}

/// By the aggregate's own definition. It starts afresh whenever a frame loses a row.
fn accumulate(aggregate: &Aggregate, args: &[ArrayRef], frames: &Frames) -> Result<ArrayRef> {
    let mut results = ColumnBuilder::new(&aggregate.ty, frames.ranges().len());
    let (mut accumulator, mut held, mut result) = (Accumulator::new(aggregate), 0..0, aggregate.empty_value());
    for frame in frames.ranges() {
        if *frame != held {
            if frame.start != held.start || frame.end < held.end {
                (accumulator, held) = (Accumulator::new(aggregate), frame.start..frame.start);
            }
            for row in held.end..frame.end {
                let values: Vec<Value> = args.iter().map(|arg| value_at(arg.as_ref(), row as usize)).collect();
                accumulator.update(aggregate, &values).map_err(carried)?;
            }
            (held, result) = (frame.clone(), accumulator.finish(aggregate).map_err(carried)?);
        }
        results.push(&result);
    }
    Ok(results.finish())
}
