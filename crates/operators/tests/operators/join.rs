//! Our join against DataFusion's nested loops and hash join, on seeded random input.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Schema};
use coppice_kernels::{KeyColumn, Outlook, Sieve, Sifter};
use coppice_operators::Expression;
use coppice_operators::join::{Join, JoinKey, JoinKind, Residual};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{TYPES, batch_of, column, input, reference, row_numbers, sorted_rows, within_memory};

const KINDS: [(JoinKind, JoinType); 6] = [
    (JoinKind::Inner, JoinType::Inner),
    (JoinKind::Left, JoinType::Left),
    (JoinKind::Full, JoinType::Full),
    (JoinKind::Semi, JoinType::LeftSemi),
    (JoinKind::Anti, JoinType::LeftAnti),
    (JoinKind::Mark, JoinType::LeftMark),
];

/// Each side has its keys, and then each row's number.
struct Case {
    sides: [RecordBatch; 2],
    kind: (JoinKind, JoinType),
    nulls_match: bool,
    /// Between the row numbers.
    residual: Option<Expression>,
}

impl Case {
    /// Deals the rows of `keys` out to the sides, a few to both.
    fn new(random: &mut StdRng, keys: &[ArrayRef], shares: [f64; 2], rows: usize, kind: usize) -> Self {
        let sides = shares.map(|share| {
            let picks: UInt32Array = (0..rows as u32).filter(|_| random.random_bool(share)).collect();
            let keys = keys.iter().map(|key| take(key, &picks, None).unwrap());
            batch_of(keys.chain([row_numbers(picks.len())]).collect())
        });
        let residual =
            random.random_bool(0.5).then(|| Arc::new(BinaryExpr::new(reference(0), Operator::Lt, reference(1))) as _);
        Self { sides, kind: KINDS[kind % KINDS.len()], nulls_match: random.random_bool(0.3), residual }
    }

    fn random(random: &mut StdRng, kind: usize) -> Self {
        let (rows, key_count) = (*[3, 60, 250].choose(random).unwrap(), *[0, 1, 1, 1, 2, 3].choose(random).unwrap());
        let key = |_| {
            let (data_type, distinct) = (TYPES.choose(random).unwrap(), *[1, 5, 40, rows].choose(random).unwrap());
            column(random, data_type, rows, distinct)
        };
        let keys: Vec<_> = (0..key_count).map(key).collect();
        let shares = [(); 2].map(|()| *[0.0, 0.1, 0.5, 0.5, 0.9, 1.0].choose(random).unwrap());
        Self::new(random, &keys, shares, rows, kind)
    }

    fn key_count(&self) -> usize {
        self.sides[0].num_columns() - 1
    }

    fn ours(
        &self,
        build_side: usize,
        batch_rows: usize,
        sieves: &[Arc<Sieve>],
        context: TaskContext,
    ) -> Result<Vec<Vec<u8>>> {
        let (count, width) = (self.key_count(), self.key_count() + 1);
        let key = |place| JoinKey {
            sides: [reference(place), reference(place)],
            nulls_match: self.nulls_match,
            sieve: sieves.get(place).cloned(),
        };
        let output = match self.kind.0 {
            JoinKind::Semi | JoinKind::Anti => (0..width).collect(),
            JoinKind::Mark => (0..width).chain([2 * width]).collect(),
            _ => (0..2 * width).collect(),
        };
        let residual =
            self.residual.clone().map(|condition| Residual { condition, columns: vec![count, width + count] });
        let join = Join {
            kind: self.kind.0,
            build_side,
            keys: (0..count).map(key).collect(),
            residual,
            output,
            mark_name: String::new(),
        };
        sorted_rows(join.over(self.sides.each_ref().map(|side| input(side, 1 + batch_rows % 3, batch_rows)))?, context)
    }

    fn theirs(&self) -> Vec<Vec<u8>> {
        let [left, right] = self.sides.each_ref().map(|side| input(side, 1, 8192));
        let numbers = [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: self.key_count(), side });
        let schema = Arc::new(Schema::new(["0", "1"].map(|name| Field::new(name, DataType::Int64, true)).to_vec()));
        let filter = self.residual.clone().map(|condition| JoinFilter::new(condition, numbers.to_vec(), schema));
        let on: Vec<_> = (0..self.key_count()).map(|place| (reference(place), reference(place))).collect();
        let nulls = if self.nulls_match { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing };
        let plan = if on.is_empty() {
            Arc::new(NestedLoopJoinExec::try_new(left, right, filter, &self.kind.1, None).unwrap())
        } else {
            let join = HashJoinExecBuilder::new(left, right, on, self.kind.1).with_filter(filter);
            join.with_partition_mode(PartitionMode::CollectLeft).with_null_equality(nulls).build_exec().unwrap()
        };
        sorted_rows(plan, TaskContext::default()).unwrap()
    }
}

#[test]
fn random_joins_agree() {
    for seed in 0..420 {
        let mut random = StdRng::seed_from_u64(seed);
        let case = Case::random(&mut random, seed as usize);
        let expected = case.theirs();
        for build_side in 0..2 {
            let ours = case.ours(build_side, random.random_range(5..200), &[], TaskContext::default()).unwrap();
            assert!(ours == expected, "seed {seed}, table of side {build_side}");
        }
    }
}

/// Sifts the right side in groups as a scan does, by the keys of the left.
#[test]
fn sieves_drop_rows_but_no_match() {
    let mut dropped_count = 0;
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut case = Case::random(&mut random, 0);
        let sieves: Vec<Arc<Sieve>> = (0..case.key_count()).map(|_| Arc::default()).collect();
        let expected = case.ours(0, 50, &sieves, TaskContext::default()).unwrap();
        for (place, sieve) in sieves.into_iter().enumerate() {
            let (sifter, keys) = (Sifter::new(sieve), case.sides[1].column(place));
            let groups = (0..keys.len()).step_by(7).map(|start| keys.slice(start, 7.min(keys.len() - start)));
            let kept: BooleanArray = groups.flat_map(|group| sift(&sifter, &group)).collect();
            dropped_count += kept.false_count();
            case.sides[1] = filter_record_batch(&case.sides[1], &kept).unwrap();
        }
        assert!(case.theirs() == expected, "seed {seed}");
    }
    assert!(dropped_count > 1000, "{dropped_count}");
}

fn sift(sifter: &Sifter, group: &ArrayRef) -> Vec<bool> {
    let sorted = arrow::compute::sort(group, None).unwrap();
    let last = group.len() as u32 - 1;
    let bounds = take(&sorted, &UInt32Array::from(vec![last.min(group.null_count() as u32), last]), None).unwrap();
    match sifter.outlook(&KeyColumn::new(&bounds).unwrap(), group.null_count() > 0) {
        Outlook::SomePass => sifter.test(&KeyColumn::new(group).unwrap()).iter().collect(),
        outlook => vec![outlook == Outlook::AllPass; group.len()],
    }
}

#[test]
fn tables_built_on_all_cores_agree() {
    let (mut random, rows) = (StdRng::seed_from_u64(0), 70_000);
    // A bitmap of unique keys, one of repeated keys, and a hash table of keys that span all 64 bits.
    for (kind, (repeats, stride)) in [(1, 3), (2, 1), (1, 0x1234_5678_9abc_def1_i64)].into_iter().enumerate() {
        let keys = Int64Array::from_iter_values((0..rows as i64).map(|row| (row / repeats).wrapping_mul(stride)));
        let case = Case::new(&mut random, &[Arc::new(keys)], [0.05, 0.98], rows, kind * 3);
        assert!(case.ours(1, 8191, &[], TaskContext::default()).unwrap() == case.theirs(), "stride {stride}");
    }
}

#[test]
fn spilled_joins_agree() {
    for seed in 0..12 {
        let (mut random, rows) = (StdRng::seed_from_u64(seed), 6000);
        let numbers = (0..rows as i64).map(|row| (row % 400 != 0).then_some(row / 2));
        let keys = [Arc::new(Int64Array::from_iter(numbers)), column(&mut random, &DataType::Utf8View, rows, 3)];
        let case = Case::new(&mut random, &keys, [0.7, 0.7], rows, seed as usize);
        // Under the smaller limit, buckets are split again.
        let limit = if seed % 5 == 0 { 16 << 10 } else { 128 << 10 };
        let ours = within_memory(limit, |context| case.ours(seed as usize / 6, 22, &[], context)).unwrap();
        assert!(ours == case.theirs(), "seed {seed}");
    }
}

#[test]
fn one_key_beyond_memory_is_refused() {
    let case =
        Case::new(&mut StdRng::seed_from_u64(0), &[Arc::new(Int64Array::from(vec![7; 5000]))], [1.0; 2], 5000, 0);
    let error = within_memory(64 << 10, |context| case.ours(0, 51, &[], context)).unwrap_err();
    assert!(matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)), "{error}");
}
