//! Our GROUP BY against DataFusion's, on seeded random input.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringViewArray, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema};
use coppice_kernels::KeyColumn;
use coppice_kernels::group::{Call, Function, Grouping};
use coppice_kernels::sort::sort;
use coppice_operators::aggregate::GroupBy;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::functions_aggregate::{count, min_max, sum};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{cast as cast_expr, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{TYPES, batch_of, column, input, reference, sorted_rows, within_memory};

struct Case {
    rows: RecordBatch,
    grouping: Arc<Grouping>,
}

impl Case {
    fn new(columns: Vec<ArrayRef>, key_count: usize, calls: &[(Function, Option<usize>)]) -> Self {
        let call = |&(function, argument): &(Function, Option<usize>)| {
            let result = match (function, argument.map(|argument| columns[argument].data_type())) {
                (Function::Count, _) | (_, None) => DataType::Int64,
                (Function::Sum, Some(DataType::Decimal128(_, scale))) => DataType::Decimal128(38, *scale),
                (Function::Sum, Some(integer)) if integer.is_integer() => DataType::Decimal128(38, 0),
                (_, Some(same)) => same.clone(),
            };
            Call { function, arguments: argument.into_iter().collect(), result }
        };
        let keys = columns[..key_count].iter().map(|key| key.data_type().clone()).collect();
        let grouping = Arc::new(Grouping { keys, calls: calls.iter().map(call).collect() });
        Self { rows: batch_of(columns), grouping }
    }

    fn random(random: &mut StdRng, rows: usize) -> Self {
        let key_count = random.random_range(0..=3);
        let mut columns = Vec::new();
        for _ in 0..key_count + 2 {
            let (data_type, distinct) = (TYPES.choose(random).unwrap(), [1, 5, 300, rows + 1].choose(random).copied());
            columns.push(column(random, data_type, rows, distinct.unwrap()));
        }
        let mut calls = vec![(Function::Count, None)];
        for (argument, column) in columns.iter().enumerate().skip(key_count) {
            calls.extend([Function::Count, Function::Min, Function::Max].map(|function| (function, Some(argument))));
            let data_type = column.data_type();
            let is_summed = data_type.is_numeric() && *data_type != DataType::Float32;
            calls.extend(is_summed.then_some((Function::Sum, Some(argument))));
        }
        // A key is the same throughout its group.
        calls.extend((0..key_count).map(|key| (Function::Any, Some(key))));
        Self::new(columns, key_count, &calls)
    }

    fn ours(&self, partition_count: usize, batch_rows: usize, context: TaskContext) -> Result<Vec<Vec<u8>>> {
        sorted_rows(self.group_by().over(input(&self.rows, partition_count, batch_rows), String::new()), context)
    }

    fn group_by(&self) -> GroupBy {
        let types = self.grouping.keys.iter().chain(self.grouping.calls.iter().map(|call| &call.result));
        GroupBy {
            grouping: self.grouping.clone(),
            columns: (0..self.rows.num_columns()).map(reference).collect(),
            schema: Arc::new(Schema::new(types.map(|ty| Field::new("", ty.clone(), true)).collect::<Vec<_>>())),
            overflow: Box::new(|call| DataFusionError::Execution(format!("sum {call} overflows"))),
        }
    }

    fn theirs(&self) -> Vec<Vec<u8>> {
        let schema = self.rows.schema();
        let call = |call: &Call| {
            let argument = call.arguments.first().map_or(lit(1), |argument| reference(*argument));
            let (function, argument) = match call.function {
                Function::Count => (count::count_udaf(), argument),
                Function::Sum => (sum::sum_udaf(), cast_expr(argument, &schema, call.result.clone()).unwrap()),
                Function::Min => (min_max::min_udaf(), argument),
                _ => (min_max::max_udaf(), argument),
            };
            Arc::new(
                AggregateExprBuilder::new(function, vec![argument]).schema(schema.clone()).alias("").build().unwrap(),
            )
        };
        let calls: Vec<_> = self.grouping.calls.iter().map(call).collect();
        let keys = (0..self.grouping.keys.len()).map(|key| (reference(key), key.to_string())).collect();
        let (keys, filters) = (PhysicalGroupBy::new_single(keys), vec![None; calls.len()]);
        let plan =
            AggregateExec::try_new(AggregateMode::Single, keys, calls, filters, input(&self.rows, 1, 8192), schema);
        sorted_rows(Arc::new(plan.unwrap()), TaskContext::default()).unwrap()
    }
}

#[test]
fn random_groupings_agree() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = if seed % 20 == 0 { 20_000 } else { *[0, 1, 40, 1500].choose(&mut random).unwrap() };
        let case = Case::random(&mut random, rows);
        let (partitions, batch_rows) = (random.random_range(1..=3), rows / random.random_range(1..40) + 1);
        assert!(case.ours(partitions, batch_rows, TaskContext::default()).unwrap() == case.theirs(), "seed {seed}");
    }
}

#[test]
fn groupings_of_sorted_keys_agree() {
    for seed in 0..100 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = *[0, 1, 40, 1500].choose(&mut random).unwrap();
        let mut case = Case::random(&mut random, rows);
        let keys = &case.rows.columns()[..case.grouping.keys.len()];
        if keys.is_empty() {
            continue;
        }
        let keys = KeyColumn::all(keys).unwrap().into_iter().map(|key| (key, Default::default()));
        let order = UInt32Array::from(sort(&Vec::from_iter(keys), rows as u32, 0..rows));
        case.rows = take_record_batch(&case.rows, &order).unwrap();
        let input = input(&case.rows, random.random_range(1..=3), rows / random.random_range(1..40) + 1);
        let ours = sorted_rows(case.group_by().over_sorted(input, String::new()), TaskContext::default());
        assert!(ours.unwrap() == case.theirs(), "seed {seed}");
    }
}

/// Keys that seldom repeat pass by the first table, so the last pass meets both plain and reduced rows.
#[test]
fn many_groups_agree_in_memory_and_spilled() {
    let (mut random, rows) = (StdRng::seed_from_u64(1), 100_000);
    let numbers = || (0..rows as i64).map(|row| (row % 90_000).wrapping_mul(0x1234_5678_9abc_def1));
    let texts = StringViewArray::from_iter_values(numbers().map(|number| number.to_string()));
    let values = column(&mut random, &DataType::Int32, rows, 1000);
    for key in [Arc::new(Int64Array::from_iter_values(numbers())) as ArrayRef, Arc::new(texts)] {
        let calls = [(Function::Count, None), (Function::Sum, Some(1)), (Function::Any, Some(0))];
        let case = Case::new(vec![key, values.clone()], 1, &calls);
        let expected = case.theirs();
        assert_eq!(expected.len(), 90_000);
        assert!(case.ours(2, 4096, TaskContext::default()).unwrap() == expected);
        assert!(within_memory(3 << 20, |context| case.ours(2, 4096, context)).unwrap() == expected);
    }
}

#[test]
fn sums_out_of_range_are_errors() {
    let decimals = |values: Vec<i128>| -> ArrayRef {
        Arc::new(Decimal128Array::from(values).with_data_type(DataType::Decimal128(38, 0)))
    };
    let greatest = 10_i128.pow(38) - 1;
    // The second wraps around 128 bits, to a number that would fit.
    let too_large =
        [decimals(vec![greatest, 1]), decimals(vec![greatest; 3]), Arc::new(Float64Array::from(vec![1e308; 2]))];
    for values in too_large {
        for (key_count, partitions) in [(0, 1), (0, 2), (1, 1), (1, 2)] {
            let columns = vec![Arc::new(Int64Array::from(vec![7; values.len()])), values.clone()];
            let case = Case::new(columns, key_count, &[(Function::Count, None), (Function::Sum, Some(1))]);
            let error = case.ours(partitions, 1, TaskContext::default()).unwrap_err();
            assert!(error.to_string().contains("sum 1 overflows"), "{error}");
        }
    }
    let case = Case::new(vec![decimals(vec![greatest - 1, 1])], 0, &[(Function::Sum, Some(0))]);
    assert_eq!(case.ours(2, 1, TaskContext::default()).unwrap(), case.theirs());
}

#[test]
fn both_zeros_are_one_key() {
    let case = Case::new(vec![Arc::new(Float64Array::from(vec![0.0, -0.0, 1.0]))], 1, &[]);
    assert_eq!(case.ours(2, 1, TaskContext::default()).unwrap().len(), 2);
}

#[test]
fn sums_of_few_groups_are_exact_around_64_bits() {
    for value in [1_i128 << 50, 1 << 62, (1 << 64) - 1, 1 << 64].into_iter().flat_map(|value| [value, -value]) {
        let values = Decimal128Array::from(vec![value; 2000]).with_data_type(DataType::Decimal128(30, 0));
        let keys = Int64Array::from_iter_values((0..2000).map(|row| row % 2));
        let case = Case::new(vec![Arc::new(keys), Arc::new(values)], 1, &[(Function::Sum, Some(1))]);
        assert_eq!(case.ours(1, 2000, TaskContext::default()).unwrap(), case.theirs(), "{value}");
    }
}
