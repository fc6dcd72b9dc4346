//! Filters that a running operator hands to the scans below it: the keys of a join's table, and the worst row that
//! a top-N still wants. They only save work, so each may let any row pass.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{Array, ArrayRef, downcast_primitive_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer};
use arrow_schema::SortOptions;
use coppice_dialect::plan::SortKey;
use coppice_expr::{Comparison, Expr, Settings};
use coppice_table::{BoxError, ScanFilter, Statistics, Verdict};
use coppice_types::{SqlType, Value, value_at};
use datafusion::error::Result;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared, ready};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use super::conditions::Condition;
use super::expression::position_of;
use super::lower::Lowered;
use super::operator::{operator, partition_count};

/// A filter on one column of a plan, on its way down to a scan.
#[derive(Clone)]
pub(super) struct Sideways {
    pub column: usize,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Keys(Arc<Shared<oneshot::Receiver<Arc<KeySet>>>>),
    Top(Arc<TopBound>),
}

impl Sideways {
    /// The same filter on a column that has the same values.
    pub fn on(&self, column: usize) -> Self {
        Self { column, source: self.source.clone() }
    }

    pub fn is_from_join(&self) -> bool {
        matches!(self.source, Source::Keys(_))
    }

    pub fn wants_greatest(&self) -> bool {
        matches!(&self.source, Source::Top(bound) if bound.key.descending)
    }

    /// The filter for a scan that has the column at `position`, once it is ready.
    pub fn at(&self, position: usize) -> BoxFuture<'static, Option<Arc<dyn ScanFilter>>> {
        match self.source.clone() {
            Source::Top(bound) => ready(Some(Arc::new(TopFilter { position: [position], bound }) as _)).boxed(),
            Source::Keys(keys) => async move {
                let keys = Shared::clone(&keys).await.ok()?;
                Some(Arc::new(KeyFilter {
                    position: [position],
                    keys,
                    seen: 0.into(),
                    passed: 0.into(),
                    groups: 0.into(),
                }) as _)
            }
            .boxed(),
        }
    }
}

impl fmt::Display for Sideways {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {}", self.column, if self.is_from_join() { "in a join's keys" } else { "within the top rows" })
    }
}

/// Shows `observe` column `id` of each batch, and then `None` at the end of each partition.
fn watched(
    input: Lowered,
    name: &'static str,
    id: usize,
    observe: impl Fn(Option<&ArrayRef>) -> Result<()> + Send + Sync + 'static,
) -> Lowered {
    let (position, observe) = (position_of(id, &input.layout), Arc::new(observe));
    input.under(|input| {
        let (schema, partitions) = (input.schema(), partition_count(&input));
        operator((name, format!("#{id}")), vec![input], schema, partitions, move |inputs, partition, context| {
            let batches = inputs[0].execute(partition, context)?.map(Some).chain(stream::iter([None]));
            let observe = observe.clone();
            let batches = batches.filter_map(move |batch| {
                ready(match batch {
                    Some(batch) => Some(batch.and_then(|batch| observe(Some(batch.column(position))).map(|()| batch))),
                    None => observe(None).err().map(Err),
                })
            });
            Ok(batches.boxed())
        })
    })
}

/// Gathers the keys of a join's table.
pub(super) struct KeyCollector {
    sender: oneshot::Sender<Arc<KeySet>>,
    receiver: Arc<Shared<oneshot::Receiver<Arc<KeySet>>>>,
}

impl KeyCollector {
    /// Past this the set would not fit a cache, and would cost as much as the join.
    const KEYS_MAX: usize = 4 << 20;

    /// `None` unless both columns hold the same kind of whole number.
    pub fn new(build: &SqlType, probe: &SqlType) -> Option<Self> {
        let is_integer = |ty: &SqlType| ty.is_integer() && *ty != SqlType::Truth;
        let (sender, receiver) = oneshot::channel();
        let is_alike =
            (is_integer(build) && is_integer(probe)) || (build.is_temporal() && build.arrow() == probe.arrow());
        is_alike.then(|| Self { sender, receiver: Arc::new(receiver.shared()) })
    }

    pub fn sideways(&self, column: usize) -> Sideways {
        Sideways { column, source: Source::Keys(self.receiver.clone()) }
    }

    /// Collects column `id` of `build`, if any scan took the filter.
    pub fn watch(self, build: Lowered, id: usize) -> Lowered {
        if Arc::strong_count(&self.receiver) == 1 {
            return build;
        }
        let gathering = Mutex::new(Some((self.sender, Vec::new(), partition_count(&build.operators))));
        watched(build, "CollectKeys", id, move |column| {
            let mut gathering = gathering.lock();
            match (column, &mut *gathering) {
                (Some(_), Some((_, keys, _))) if keys.len() > Self::KEYS_MAX => *gathering = None,
                (Some(column), Some((_, keys, _))) => downcast_primitive_array!(
                    column => keys.extend(column.iter().flatten().map(key_of)),
                    _ => *gathering = None,
                ),
                (None, Some((.., running @ 2..))) => *running -= 1,
                // If the scans are gone, nobody needs it.
                (None, _) => drop(gathering.take().map(|(sender, keys, _)| sender.send(Arc::new(KeySet::new(&keys))))),
                (Some(_), None) => {}
            }
            Ok(())
        })
    }
}

/// Keeps order, though the largest unsigned values all become one.
#[inline]
fn key_of(value: impl ArrowNativeType) -> i64 {
    value.to_i64().unwrap_or(i64::MAX)
}

/// A bit for each value from the least key to the greatest, or if that is too many, for each hash.
struct KeySet {
    min: i64,
    max: i64,
    /// Of a hash, to leave a bit's number. None if there is a bit for each value.
    shift: Option<u32>,
    words: Vec<u64>,
}

impl KeySet {
    const EXACT_BITS_MIN: u64 = 1 << 24;
    const BITS_PER_KEY: u64 = 32;

    fn new(keys: &[i64]) -> Self {
        let (min, max) = (keys.iter().copied().min().unwrap_or(1), keys.iter().copied().max().unwrap_or(0));
        let hashed_bits = (keys.len() as u64 * Self::BITS_PER_KEY).next_power_of_two().max(64);
        let (bits, shift) = match max.abs_diff(min) {
            span if span < hashed_bits.max(Self::EXACT_BITS_MIN) => (span + 1, None),
            _ => (hashed_bits, Some(64 - hashed_bits.ilog2())),
        };
        let mut set = Self { min, max, shift, words: vec![0; bits.div_ceil(64) as usize] };
        for key in keys {
            let bit = set.bit(*key);
            set.words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        set
    }

    #[inline]
    fn bit(&self, key: i64) -> u64 {
        match self.shift {
            None => key.wrapping_sub(self.min) as u64,
            Some(shift) => (key as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> shift,
        }
    }

    #[inline]
    fn may_contain(&self, key: i64) -> bool {
        let bit = self.bit(key);
        self.words.get((bit / 64) as usize).is_some_and(|word| word >> (bit % 64) & 1 != 0)
    }
}

struct KeyFilter {
    position: [usize; 1],
    keys: Arc<KeySet>,
    seen: AtomicUsize,
    passed: AtomicUsize,
    groups: AtomicUsize,
}

impl ScanFilter for KeyFilter {
    fn positions(&self) -> &[usize] {
        &self.position
    }

    fn verdict(&self, statistics: &[Statistics]) -> Verdict {
        const RETRY_EVERY: usize = 16;
        let bound =
            |bound: &Option<Value>| bound.as_ref()?.stored_integer().map(|bound| bound.min(i64::MAX.into()) as i64);
        let (min, max) = (bound(&statistics[0].min).unwrap_or(i64::MIN), bound(&statistics[0].max).unwrap_or(i64::MAX));
        if self.keys.min > self.keys.max || min > self.keys.max || max < self.keys.min {
            return Verdict::NoRows;
        }
        // A filter that most rows pass costs more than it saves, though it is tried again now and then.
        let is_useless = self.passed.load(Relaxed) * 2 > self.seen.load(Relaxed);
        if is_useless && !self.groups.fetch_add(1, Relaxed).is_multiple_of(RETRY_EVERY) {
            Verdict::AllRows
        } else {
            Verdict::SomeRows
        }
    }

    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError> {
        let column = &columns[0];
        let passed = downcast_primitive_array!(
            column => {
                let values = &column.values()[..row_count];
                BooleanBuffer::collect_bool(row_count, |row| self.keys.may_contain(key_of(values[row])))
            }
            _ => BooleanBuffer::new_set(row_count),
        );
        self.seen.fetch_add(row_count, Relaxed);
        self.passed.fetch_add(passed.count_set_bits(), Relaxed);
        Ok(passed)
    }
}

/// The best values of a sort's first key that have been seen so far.
pub(super) struct TopBound {
    key: SortKey,
    column: usize,
    count: usize,
    best: Mutex<Option<ArrayRef>>,
}

impl TopBound {
    pub const ROWS_MAX: usize = 20_000;

    pub fn new(key: &SortKey, count: usize) -> Option<Arc<Self>> {
        let column = key.expr.as_column().filter(|_| (1..=Self::ROWS_MAX).contains(&count))?;
        Some(Arc::new(Self { key: key.clone(), column, count, best: Mutex::new(None) }))
    }

    pub fn sideways(self: &Arc<Self>) -> Sideways {
        Sideways { column: self.column, source: Source::Top(self.clone()) }
    }

    /// Follows the rows of `input`, if any scan took the filter.
    pub fn watch(self: Arc<Self>, input: Lowered) -> Lowered {
        if Arc::strong_count(&self) == 1 {
            return input;
        }
        watched(input, "TrackTop", self.column, move |column| {
            let Some(column) = column else { return Ok(()) };
            let options = Some(SortOptions::new(self.key.descending, self.key.nulls_first));
            let own = arrow_ord::sort::sort_limit(column, options, Some(self.count))?;
            let mut best = self.best.lock();
            let both: Vec<&dyn Array> = best.iter().chain([&own]).map(AsRef::as_ref).collect();
            *best =
                Some(arrow_ord::sort::sort_limit(&arrow_select::concat::concat(&both)?, options, Some(self.count))?);
            Ok(())
        })
    }

    /// What a row must meet to sort no later than the last of the best.
    fn condition(&self) -> Option<Condition> {
        let last = self
            .best
            .lock()
            .as_ref()
            .filter(|best| best.len() == self.count)
            .map(|best| value_at(best.as_ref(), self.count - 1))?;
        let column = Expr::column(0, self.key.expr.ty().clone(), true);
        let comparison = if self.key.descending { Comparison::GtEq } else { Comparison::LtEq };
        let within = match (last.is_null(), self.key.nulls_first) {
            (true, false) => return None,
            (true, true) => column.is_null(),
            (false, nulls_first) => {
                let within =
                    Expr::compare(comparison, column.clone(), Expr::typed_literal(last, column.ty().clone())).ok()?;
                Expr::or(std::iter::once(within).chain(nulls_first.then(|| column.is_null())))
            }
        };
        Some(Condition::new(&within, Settings::default()))
    }
}

struct TopFilter {
    position: [usize; 1],
    bound: Arc<TopBound>,
}

impl ScanFilter for TopFilter {
    fn positions(&self) -> &[usize] {
        &self.position
    }

    /// Never all rows, since the bound may tighten while the group is read.
    fn verdict(&self, statistics: &[Statistics]) -> Verdict {
        let verdict = self.bound.condition().map(|condition| condition.verdict(statistics));
        verdict.filter(|verdict| *verdict == Verdict::NoRows).unwrap_or(Verdict::SomeRows)
    }

    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError> {
        self.bound
            .condition()
            .map_or_else(|| Ok(BooleanBuffer::new_set(row_count)), |condition| condition.evaluate(columns, row_count))
    }
}
