//! Our window functions against DataFusion's, on seeded random input.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::add;
use arrow::datatypes::DataType;
use coppice_kernels::KeyColumn;
use coppice_kernels::columns::gather;
use coppice_kernels::window::{Bound, Frames, Layout};
use coppice_operators::Expression;
use coppice_operators::window::{Window, WindowCall};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{WindowAggExec, create_window_expr};
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::sort::random_order;
use crate::support::{TYPES, batch_of, column, input, reference, row_numbers, sorted_rows, within_memory};

const PARTITION: usize = 0;
const ORDER: usize = 1;
const NUMBER: usize = 2;
const INTEGERS: usize = 3;
const DOUBLES: usize = 4;
const TEXTS: usize = 5;

#[derive(Clone)]
struct Case {
    rows: RecordBatch,
    order: Vec<PhysicalSortExpr>,
    units: WindowFrameUnits,
    /// Of the frame's start and end from the current row.
    distances: [Option<i64>; 2],
}

type Compute = fn(&RecordBatch, &Layout, &Frames) -> ArrayRef;

fn key(rows: &RecordBatch, place: usize) -> KeyColumn {
    KeyColumn::new(rows.column(place)).unwrap()
}

/// The functions that do not depend on the order among peers come first.
fn functions() -> Vec<(WindowFunctionDefinition, Vec<Expression>, Compute)> {
    let texts = || vec![reference(TEXTS)];
    let texts_and = |number: i64| vec![reference(TEXTS), lit(number)];
    fn pick(rows: &RecordBatch, picked: arrow::array::UInt32Array) -> ArrayRef {
        gather(rows.column(TEXTS), &picked).unwrap()
    }
    vec![
        (rank::rank_udwf().into(), vec![], |_, layout, _| Arc::new(layout.rank())),
        (rank::dense_rank_udwf().into(), vec![], |_, layout, _| Arc::new(layout.dense_rank())),
        (rank::percent_rank_udwf().into(), vec![], |_, layout, _| Arc::new(layout.percent_rank())),
        (cume_dist::cume_dist_udwf().into(), vec![], |_, layout, _| Arc::new(layout.cume_dist())),
        (count::count_udaf().into(), texts(), |rows, _, frames| Arc::new(frames.count(Some(rows.column(TEXTS))))),
        (sum::sum_udaf().into(), vec![reference(INTEGERS)], |rows, _, frames| {
            let sums = frames.sum_exactly(&key(rows, INTEGERS)).unwrap().with_precision_and_scale(38, 0).unwrap();
            cast(&sums, &DataType::Int64).unwrap()
        }),
        (sum::sum_udaf().into(), vec![reference(DOUBLES)], |rows, _, frames| {
            Arc::new(frames.sum_doubles(rows.column(DOUBLES).as_primitive()))
        }),
        (min_max::min_udaf().into(), texts(), |rows, _, frames| {
            pick(rows, frames.extreme_rows(&key(rows, TEXTS), Ordering::Less))
        }),
        (min_max::max_udaf().into(), texts(), |rows, _, frames| {
            pick(rows, frames.extreme_rows(&key(rows, TEXTS), Ordering::Greater))
        }),
        (row_number::row_number_udwf().into(), vec![], |_, layout, _| Arc::new(layout.row_number())),
        (ntile::ntile_udwf().into(), vec![lit(7_i64)], |_, layout, _| Arc::new(layout.ntile(7))),
        (lead_lag::lag_udwf().into(), texts_and(2), |rows, layout, _| pick(rows, layout.shifted_rows(-2))),
        (lead_lag::lead_udwf().into(), texts_and(1), |rows, layout, _| pick(rows, layout.shifted_rows(1))),
        (nth_value::nth_value_udwf().into(), texts_and(3), |rows, _, frames| pick(rows, frames.nth_rows(2))),
        (nth_value::last_value_udwf().into(), texts(), |rows, _, frames| pick(rows, frames.last_rows())),
    ]
}

impl Case {
    fn random(random: &mut StdRng, rows: usize, partition: ArrayRef) -> Self {
        let mut column = |data_type, distinct| column(random, &data_type, rows, distinct);
        let [order, integers] =
            [30, 1000].map(|distinct| cast(&column(DataType::Int32, distinct), &DataType::Int64).unwrap());
        let columns = vec![
            partition,
            order,
            row_numbers(rows),
            integers,
            column(DataType::Float64, 99),
            column(DataType::Utf8View, 99),
        ];
        let units = *[WindowFrameUnits::Rows, WindowFrameUnits::Range].choose(random).unwrap();
        let mut order = vec![random_order(random, ORDER)];
        order.extend((units == WindowFrameUnits::Rows).then(|| random_order(random, NUMBER)));
        let mut distances = [(); 2].map(|()| *[-40, -3, -1, 0, 0, 2, 25].choose(random).unwrap());
        distances.sort_unstable();
        Self {
            rows: batch_of(columns),
            order,
            units,
            distances: distances.map(|rows| random.random_bool(0.7).then_some(rows)),
        }
    }

    fn functions(&self) -> impl Iterator<Item = (WindowFunctionDefinition, Vec<Expression>, Compute)> {
        functions().into_iter().take(if self.units == WindowFrameUnits::Rows { usize::MAX } else { 9 })
    }

    fn our_bound(&self, side: usize, rows: &RecordBatch) -> Bound {
        let options = self.order[0].options;
        match (self.distances[side], self.units) {
            (None, _) => Bound::Unbounded,
            (Some(distance), WindowFrameUnits::Rows) => Bound::Rows(distance),
            (Some(0), _) => Bound::Peers,
            (Some(distance), _) => {
                let distance = Int64Array::new_scalar(if options.descending { -distance } else { distance });
                let limit = KeyColumn::new(&add(rows.column(ORDER), &distance).unwrap()).unwrap();
                Bound::Range { key: key(rows, ORDER), limit, options }
            }
        }
    }

    fn their_bound(&self, side: usize) -> WindowFrameBound {
        let amount = self.distances[side].map(i64::abs);
        let amount = match self.units {
            WindowFrameUnits::Rows => ScalarValue::UInt64(amount.map(|amount| amount as u64)),
            _ => ScalarValue::Int64(amount),
        };
        match (self.distances[side], side) {
            (Some(0), _) => WindowFrameBound::CurrentRow,
            (Some(..0), _) | (None, 0) => WindowFrameBound::Preceding(amount),
            _ => WindowFrameBound::Following(amount),
        }
    }

    fn their_calls(&self) -> Vec<Arc<dyn WindowExpr>> {
        let frame = Arc::new(WindowFrame::new_bounds(self.units, self.their_bound(0), self.their_bound(1)));
        let calls = self.functions().enumerate().map(|(index, (function, args, _))| {
            let (name, partition) = (format!("call {index}"), [reference(PARTITION)]);
            create_window_expr(
                &function,
                name,
                &args,
                &partition,
                &self.order,
                frame.clone(),
                self.rows.schema(),
                false,
                false,
                None,
            )
        });
        calls.collect::<Result<_>>().unwrap()
    }

    fn theirs(&self) -> Vec<Vec<u8>> {
        let keys = [PhysicalSortExpr::new_default(reference(PARTITION))].into_iter().chain(self.order.clone());
        let sorted = Arc::new(SortExec::new(LexOrdering::new(keys).unwrap(), input(&self.rows, 1, 8192)));
        let plan: Arc<dyn ExecutionPlan> = Arc::new(WindowAggExec::try_new(self.their_calls(), sorted, false).unwrap());
        sorted_rows(plan, TaskContext::default()).unwrap()
    }

    fn ours(&self, partitions: usize, context: TaskContext) -> Result<Vec<Vec<u8>>> {
        let calls = self.functions().zip(self.their_calls()).map(|((_, _, compute), theirs)| {
            let case = self.clone();
            let call: WindowCall = Box::new(move |rows, layout| {
                Ok(compute(rows, layout, &layout.frames(&case.our_bound(0, rows), &case.our_bound(1, rows))))
            });
            (theirs.field().unwrap(), call)
        });
        let window =
            Window { partition: vec![reference(PARTITION)], order: self.order.clone(), calls: calls.collect() };
        sorted_rows(window.over(input(&self.rows, partitions, 50))?, context)
    }
}

#[test]
fn random_windows_agree() {
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let (rows, distinct) =
            (*[0, 1, 30, 300].choose(&mut random).unwrap(), *[1, 4, 99].choose(&mut random).unwrap());
        let partition = column(&mut random, &TYPES[seed as usize % TYPES.len()], rows, distinct);
        let case = Case::random(&mut random, rows, partition);
        assert!(case.ours(random.random_range(1..=3), TaskContext::default()).unwrap() == case.theirs(), "seed {seed}");
    }
}

#[test]
fn many_partitions_agree_in_memory_and_spilled() {
    let (mut random, rows) = (StdRng::seed_from_u64(0), 9000);
    let case = Case::random(
        &mut random,
        rows,
        Arc::new(Int64Array::from_iter_values((0..rows as i64).map(|row| row * row % 211))),
    );
    let expected = case.theirs();
    for partitions in [1, 2] {
        assert!(case.ours(partitions, TaskContext::default()).unwrap() == expected);
        assert!(within_memory(256 << 10, |context| case.ours(partitions, context)).unwrap() == expected);
    }
}

#[test]
fn one_partition_beyond_memory_is_refused() {
    let case = Case::random(&mut StdRng::seed_from_u64(0), 9000, Arc::new(Int64Array::from(vec![7; 9000])));
    let error = within_memory(256 << 10, |context| case.ours(2, context)).unwrap_err();
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
}
