//! Our sort against DataFusion's, on seeded random input.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, Decimal128Array, Float64Array, Int64Array, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use coppice_operators::sort::Sort;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{TYPES, batch_of, column, input, reference, row_numbers, rows_of, within_memory};

const ALL: Range<usize> = 0..usize::MAX;

/// The keys, and then each row's number.
struct Case {
    rows: RecordBatch,
    keys: Vec<PhysicalSortExpr>,
}

pub fn random_order(random: &mut StdRng, place: usize) -> PhysicalSortExpr {
    PhysicalSortExpr::new(reference(place), SortOptions::new(random.random(), random.random()))
}

impl Case {
    fn new(random: &mut StdRng, mut columns: Vec<ArrayRef>) -> Self {
        columns.push(row_numbers(columns[0].len()));
        let mut keys: Vec<_> = (0..columns.len()).map(|place| random_order(random, place)).collect();
        keys[columns.len() - 1].options.descending = false;
        Self { rows: batch_of(columns), keys }
    }

    fn random(random: &mut StdRng, rows: usize) -> Self {
        let key = |_| {
            let (data_type, distinct) = (TYPES.choose(random).unwrap(), *[1, 3, 300, rows + 1].choose(random).unwrap());
            column(random, data_type, rows, distinct)
        };
        let mut columns: Vec<_> = (0..3).map(key).collect();
        columns.truncate(random.random_range(1..=3));
        Self::new(random, columns)
    }

    /// One partition is sorted without the row numbers, which shows that equal rows keep their order.
    fn ours(&self, partitions: usize, batch_rows: usize, wanted: Range<usize>, context: TaskContext) -> Vec<Vec<u8>> {
        let keys = self.keys[..self.keys.len() - usize::from(partitions == 1)].to_vec();
        let sort = Sort { keys, wanted, sieve: Arc::default(), output: (0..self.rows.num_columns()).collect() };
        rows_of(sort.over(input(&self.rows, partitions, batch_rows)).unwrap(), context).unwrap()
    }

    fn theirs(&self) -> Vec<Vec<u8>> {
        let sort = SortExec::new(LexOrdering::new(self.keys.clone()).unwrap(), input(&self.rows, 1, 1 << 20));
        rows_of(Arc::new(sort), TaskContext::default()).unwrap()
    }

    fn agrees(&self, random: &mut StdRng) -> bool {
        let (expected, rows) = (self.theirs(), self.rows.num_rows());
        let (start, top) = (random.random_range(0..=rows), random.random_range(1..30));
        [ALL, 0..top, start..start + top, start..usize::MAX].into_iter().all(|wanted| {
            let (partitions, batch_rows) = (random.random_range(1..=3), rows / random.random_range(1..40) + 1);
            let ours = self.ours(partitions, batch_rows, wanted.clone(), TaskContext::default());
            ours == expected[wanted.start..wanted.end.min(rows)]
        })
    }
}

#[test]
fn random_sorts_agree() {
    for seed in 0..150 {
        let mut random = StdRng::seed_from_u64(seed);
        let rows = *[0, 1, 40, 1500].choose(&mut random).unwrap();
        assert!(Case::random(&mut random, rows).agrees(&mut random), "seed {seed}");
    }
}

#[test]
fn ties_too_large_for_one_core_agree() {
    let (mut random, rows) = (StdRng::seed_from_u64(0), 140_000);
    let text = |row: usize| format!("a shared start {}, a shared middle {}", row.is_multiple_of(20), row * 7919 % 5003);
    let texts = Arc::new(BinaryViewArray::from_iter_values((0..rows).map(text)));
    let case = Case::new(&mut random, vec![texts]);
    let expected = case.theirs();
    assert!(case.ours(1, 8192, ALL, TaskContext::default()) == expected);
    assert!(case.ours(2, 8192, 110_000..110_005, TaskContext::default()) == expected[110_000..110_005]);
}

#[test]
fn few_ranks_of_many_rows_agree() {
    for (seed, data_type) in [DataType::Int64, DataType::Utf8View, DataType::Float64].iter().enumerate() {
        let (mut random, rows) = (StdRng::seed_from_u64(seed as u64), 70_000);
        let key = column(&mut random, data_type, rows, [rows, 40, 3000][seed]);
        let case = Case::new(&mut random, vec![key]);
        let expected = case.theirs();
        for wanted in [rows - 9..usize::MAX, 60_000..usize::MAX] {
            assert!(case.ours(1 + seed % 2, 999, wanted.clone(), TaskContext::default()) == expected[wanted.start..]);
        }
        for wanted in [40_000..40_020, 55_000..69_000] {
            assert!(case.ours(1 + seed % 2, 999, wanted.clone(), TaskContext::default()) == expected[wanted]);
        }
    }
}

#[test]
fn extreme_values_agree() {
    let greatest = 10_i128.pow(38) - 1;
    for seed in 0..30 {
        let mut random = StdRng::seed_from_u64(seed);
        let picks: Vec<usize> = (0..700).map(|_| random.random_range(0..1 << 20)).collect();
        let integers = picks.iter().map(|pick| [i64::MIN, i64::MIN + 1, -1, 0, i64::MAX][pick % 5]);
        let decimals = picks.iter().map(|pick| [-greatest, -1, 1 << 64, greatest - 1, greatest][pick / 5 % 5]);
        // Strings that differ only in their length, or in zeros at their end.
        let bytes = picks.iter().map(|pick| [vec![[0, 255][pick % 2]; pick % 23], vec![0; pick / 25 % 3]].concat());
        let mut columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from_iter_values(integers)),
            Arc::new(Decimal128Array::from_iter_values(decimals)),
            Arc::new(BinaryViewArray::from_iter_values(bytes)),
        ];
        columns.rotate_left(seed as usize % 3);
        assert!(Case::new(&mut random, columns).agrees(&mut random), "seed {seed}");
    }
}

#[test]
fn spilled_sorts_agree() {
    for seed in 0..4 {
        let (mut random, rows) = (StdRng::seed_from_u64(seed), 12_000);
        let types = [DataType::Int32, DataType::Utf8View];
        let columns = types.iter().map(|data_type| column(&mut random, data_type, rows, 50)).collect();
        let case = Case::new(&mut random, columns);
        // The smaller limit gives more runs than one merge takes.
        let (limit, wanted) = [(32 << 10, 0..rows), (256 << 10, 7000..9000)][seed as usize / 2].clone();
        let ours = within_memory(limit, |context| case.ours(1 + seed as usize % 2, 50, wanted.clone(), context));
        assert!(ours == case.theirs()[wanted], "seed {seed}");
    }
}

#[test]
fn both_zeros_tie_in_memory_and_spilled() {
    let zeros = Float64Array::from_iter_values((0..4000).map(|row| [0.0, -0.0][row / 300 % 2]));
    let case = Case::new(&mut StdRng::seed_from_u64(0), vec![Arc::new(zeros)]);
    let unsorted = rows_of(input(&case.rows, 1, 4000), TaskContext::default()).unwrap();
    assert!(case.ours(2, 50, ALL, TaskContext::default()) == unsorted);
    assert!(within_memory(32 << 10, |context| case.ours(2, 50, ALL, context)) == unsorted);
}
