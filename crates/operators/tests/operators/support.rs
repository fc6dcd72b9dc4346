//! Seeded random columns, plans that read them, and results in a form that compares.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::{cast, concat_batches, nullif, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use coppice_operators::Expression;
use coppice_operators::operator::Operators;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool, PeakRecordingPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::collect;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub const TYPES: [DataType; 11] = [
    DataType::Int8,
    DataType::UInt16,
    DataType::Int32,
    DataType::Date32,
    DataType::Int64,
    DataType::UInt64,
    DataType::Float32,
    DataType::Float64,
    DataType::Decimal128(30, 2),
    DataType::Utf8View,
    DataType::BinaryView,
];

/// Draws from `distinct` values: evenly, with skew, or in ascending or descending order.
pub fn column(random: &mut StdRng, data_type: &DataType, rows: usize, distinct: usize) -> ArrayRef {
    let (stride, first) = (*[1, 1, 1000, 0x1234_5678_9abc_def1].choose(random).unwrap(), random.random_range(-99..99));
    let numbers = (0..distinct as i64).map(|index| index.wrapping_mul(stride).wrapping_add(first));
    let values: ArrayRef = match data_type {
        DataType::Utf8View | DataType::BinaryView => {
            let text = |number: i64| format!("{}{number}", "é.".repeat(number.rem_euclid(7) as usize));
            Arc::new(StringViewArray::from_iter_values(numbers.map(text)))
        }
        DataType::Decimal128(..) => {
            let numbers = numbers.map(|number| i128::from(number) * i128::from(stride % 1009));
            Arc::new(Decimal128Array::from_iter_values(numbers).with_data_type(data_type.clone()))
        }
        // Quarters add up exactly in any order.
        DataType::Float32 | DataType::Float64 => {
            Arc::new(Float64Array::from_iter_values(numbers.map(|number| (number % 99_991) as f64 / 4.0)))
        }
        _ => Arc::new(Int64Array::from_iter_values(numbers)),
    };
    let shape = random.random_range(0..4);
    let picks = Int64Array::from_iter_values((0..rows).map(|row| match shape {
        0 => random.random_range(0..distinct) as i64,
        1 => (random.random::<f64>().powi(8) * distinct as f64) as i64,
        2 => (row * distinct / rows) as i64,
        _ => (distinct - 1 - row * distinct / rows) as i64,
    }));
    let values = take(&cast(&values, data_type).unwrap(), &picks, None).unwrap();
    let (null_share, first_null) =
        (*[0.0, 0.0, 0.1, 1.0].choose(random).unwrap(), random.random_range(0..2) * rows / 2);
    let is_null: BooleanArray = (0..rows).map(|row| row >= first_null && random.random_bool(null_share)).collect();
    nullif(&values, &is_null).unwrap()
}

/// Each column is named for its place.
pub fn batch_of(columns: Vec<ArrayRef>) -> RecordBatch {
    let named = columns.into_iter().enumerate().map(|(index, column)| (index.to_string(), column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

pub fn row_numbers(rows: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows as i64))
}

pub fn reference(index: usize) -> Expression {
    Arc::new(Column::new(&index.to_string(), index))
}

pub fn input(rows: &RecordBatch, partition_count: usize, batch_rows: usize) -> Operators {
    let mut partitions = vec![Vec::new(); partition_count];
    for (index, start) in (0..rows.num_rows()).step_by(batch_rows).enumerate() {
        partitions[index % partition_count].push(rows.slice(start, batch_rows.min(rows.num_rows() - start)));
    }
    MemorySourceConfig::try_new_exec(&partitions, rows.schema(), None).unwrap()
}

/// The rows that `plan` gives, in their order, each as bytes.
pub fn rows_of(plan: Operators, context: TaskContext) -> Result<Vec<Vec<u8>>> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build()?;
    let batch = concat_batches(&plan.schema(), &runtime.block_on(collect(plan, Arc::new(context)))?)?;
    batch.columns().iter().try_for_each(|column| column.to_data().validate_full())?;
    let fields = batch.columns().iter().map(|column| SortField::new(column.data_type().clone())).collect();
    let rows = RowConverter::new(fields)?.convert_columns(batch.columns())?;
    Ok(rows.iter().map(|row| row.data().to_vec()).collect())
}

pub fn sorted_rows(plan: Operators, context: TaskContext) -> Result<Vec<Vec<u8>>> {
    let mut rows = rows_of(plan, context)?;
    rows.sort_unstable();
    Ok(rows)
}

/// Runs `work` under a limit, and checks that it reserved a good part of that, and never much more.
pub fn within_memory<T>(limit_bytes: usize, work: impl FnOnce(TaskContext) -> T) -> T {
    let pool = Arc::new(PeakRecordingPool::new(Arc::new(GreedyMemoryPool::new(limit_bytes))));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool.clone() as Arc<dyn MemoryPool>).build_arc().unwrap();
    let result = work(TaskContext::default().with_runtime(runtime));
    let peak = pool.max_reserved();
    assert!((limit_bytes / 4..limit_bytes * 3 / 2).contains(&peak), "{peak} bytes reserved of {limit_bytes}");
    result
}
