//! The definition of each aggregate, a row at a time.

use std::borrow::Borrow;
use std::cmp::Ordering;

use coppice_types::{Decimal, SqlType, Value};
use foldhash::HashSet;
use smallvec::SmallVec;

use super::AggregateKind as Kind;
use super::sketch::Sketch;
use super::{Aggregate, state_bytes};
use crate::functions::json;
use crate::{Error, Result};

/// The state of one aggregate for one group. Every call takes the aggregate that it was made for.
#[derive(Clone, Debug)]
pub struct Accumulator {
    state: State,
    /// What the state holds on the heap.
    held_bytes: usize,
}

#[derive(Clone, Debug)]
enum State {
    Count(i64),
    /// The result so far, NULL at first.
    Running(Value),
    Moments(Moments),
    Sketch(Sketch),
    /// The arguments of every row, one row after another.
    Rows(Vec<Value>),
    DistinctRows(HashSet<SmallVec<[Value; 1]>>),
}

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    /// Welford's update, which is MySQL's.
    fn add(&mut self, number: f64) {
        let before = self.mean;
        self.count += 1.0;
        self.mean += (number - before) / self.count;
        self.squared_deviations += (number - before) * (number - self.mean);
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0.0 || other.count == 0.0 {
            *self = if self.count == 0.0 { other } else { *self };
            return;
        }
        let (count, distance) = (self.count + other.count, other.mean - self.mean);
        self.squared_deviations += other.squared_deviations + distance * distance * self.count * other.count / count;
        self.mean += distance * other.count / count;
        self.count = count;
    }
}

impl Accumulator {
    pub fn new(aggregate: &Aggregate) -> Self {
        match aggregate.kind {
            Kind::GroupConcat { .. } => Self::for_all_rows(aggregate),
            _ if aggregate.distinct => Self { state: State::DistinctRows(HashSet::default()), held_bytes: 0 },
            _ => Self::for_all_rows(aggregate),
        }
    }

    fn for_all_rows(aggregate: &Aggregate) -> Self {
        let state = match aggregate.kind {
            Kind::Count => State::Count(0),
            Kind::Sum | Kind::Min | Kind::Max | Kind::AnyValue => State::Running(Value::Null),
            Kind::BitAnd => State::Running(Value::UInt(u64::MAX)),
            Kind::BitOr | Kind::BitXor => State::Running(Value::UInt(0)),
            Kind::Variance { .. } => State::Moments(Moments::default()),
            Kind::ApproximateCountDistinct => State::Sketch(Sketch::default()),
            Kind::GroupConcat { .. } | Kind::JsonArray | Kind::JsonObject | Kind::Quantile { .. } => {
                State::Rows(Vec::new())
            }
        };
        Self { state, held_bytes: 0 }
    }

    /// Takes in one row's values of `aggregate.args`.
    pub fn update(&mut self, aggregate: &Aggregate, args: &[impl Borrow<Value>]) -> Result<()> {
        let values = args.iter().map(Borrow::<Value>::borrow);
        let required = match aggregate.kind {
            Kind::JsonArray | Kind::JsonObject => 0,
            Kind::GroupConcat { .. } => 1,
            _ => args.len(),
        };
        if values.clone().take(required).any(Value::is_null) {
            return Ok(());
        }
        let row_bytes =
            || values.clone().map(|value| size_of::<Value>() + value.as_bytes().map_or(0, <[u8]>::len)).sum();
        match &mut self.state {
            State::Count(count) => *count += 1,
            State::Running(so_far) => combine(aggregate, so_far, args[0].borrow())?,
            State::Moments(moments) => moments.add(double(args[0].borrow())),
            State::Sketch(sketch) => sketch.add(args[0].borrow()),
            State::Rows(rows) => {
                self.held_bytes += row_bytes();
                rows.extend(values.cloned());
                if !matches!(aggregate.kind, Kind::Quantile { .. }) && self.held_bytes > SqlType::CELL_BYTES_MAX {
                    return Err(Error::unsupported(format_args!("joining more than 1 GiB of values in {aggregate}")));
                }
            }
            State::DistinctRows(rows) => {
                self.held_bytes += if rows.insert(values.clone().cloned().collect()) { row_bytes() } else { 0 }
            }
        }
        Ok(())
    }

    /// The state, for `merge_state` in this process or another of the same release.
    pub fn state(&self) -> Vec<u8> {
        match &self.state {
            State::Count(count) => state_bytes::encode([&Value::Int(*count)]),
            State::Running(so_far) => state_bytes::encode([so_far]),
            State::Moments(moments) => {
                state_bytes::encode(&[moments.count, moments.mean, moments.squared_deviations].map(Value::Double))
            }
            State::Sketch(sketch) => state_bytes::encode(&sketch.to_values()),
            State::Rows(rows) => state_bytes::encode(rows),
            State::DistinctRows(rows) => state_bytes::encode(rows.iter().flatten()),
        }
    }

    /// Takes in all the rows that another accumulator saw, as if they came after this one's.
    pub fn merge_state(&mut self, aggregate: &Aggregate, state: &[u8]) -> Result<()> {
        let values = state_bytes::decode(state).ok_or_else(|| Error::other("damaged state of an aggregate"))?;
        match (&mut self.state, &values[..]) {
            (State::Count(count), [Value::Int(more)]) => *count += more,
            (
                State::Moments(moments),
                &[Value::Double(count), Value::Double(mean), Value::Double(squared_deviations)],
            ) => {
                moments.merge(Moments { count, mean, squared_deviations });
            }
            (State::Sketch(sketch), _) => sketch.merge_values(&values),
            _ => values.chunks(aggregate.args.len().max(1)).try_for_each(|row| self.update(aggregate, row))?,
        }
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + if let State::Sketch(sketch) = &self.state { sketch.memory_bytes() } else { self.held_bytes }
    }

    /// The result for the rows so far. More may follow, as in a growing window frame.
    pub fn finish(&self, aggregate: &Aggregate) -> Result<Value> {
        Ok(match (&self.state, &aggregate.kind) {
            (State::Count(count), _) => Value::Int(*count),
            (State::Running(so_far), _) => so_far.clone(),
            (State::Sketch(sketch), _) => Value::Int(sketch.estimate()),
            (State::Moments(moments), kind) => {
                let freedom = moments.count - f64::from(*kind == Kind::Variance { is_sample: true });
                (freedom > 0.0).then(|| moments.squared_deviations / freedom).into()
            }
            (State::DistinctRows(rows), Kind::Count) => Value::Int(rows.len() as i64),
            (State::DistinctRows(rows), _) => {
                // In order, so that a sum of doubles does not depend on the hash seed.
                let mut rows: Vec<_> = rows.iter().collect();
                rows.sort_unstable();
                let mut all = Self::for_all_rows(aggregate);
                rows.into_iter().try_for_each(|row| all.update(aggregate, row))?;
                all.finish(aggregate)?
            }
            (State::Rows(rows), _) if rows.is_empty() => Value::Null,
            (State::Rows(rows), Kind::GroupConcat { separator, descending }) => {
                concatenate(aggregate, rows, separator, descending)
            }
            (State::Rows(rows), Kind::Quantile { billionths, interpolates }) => {
                quantile(rows, *billionths, *interpolates)
            }
            (State::Rows(rows), Kind::JsonArray) => json::array(rows),
            (State::Rows(rows), _) => json::object(rows)?,
        })
    }
}

fn double(value: &Value) -> f64 {
    if let Value::Double(number) = value { *number } else { f64::NAN }
}

fn combine(aggregate: &Aggregate, so_far: &mut Value, value: &Value) -> Result<()> {
    let order =
        |so_far: &Value| if aggregate.ty == SqlType::Json { json::compare(value, so_far) } else { value.cmp(so_far) };
    match (&aggregate.kind, &mut *so_far, value) {
        (Kind::Sum, Value::Double(sum), Value::Double(number)) => {
            *sum += number;
            if !sum.is_finite() {
                return Err(Error::out_of_range(&aggregate.ty, aggregate));
            }
        }
        (Kind::Sum, ..) if aggregate.ty != SqlType::Double => {
            let sum = so_far.stored_integer().unwrap_or(0).checked_add(value.stored_integer().unwrap_or(0));
            let sum =
                sum.map(|sum| Decimal::new(sum, aggregate.ty.scale())).filter(|sum| sum.fits(Decimal::DIGITS_MAX));
            *so_far = sum.ok_or_else(|| Error::out_of_range(&aggregate.ty, aggregate))?.into();
        }
        (Kind::BitAnd, Value::UInt(bits), Value::UInt(more)) => *bits &= more,
        (Kind::BitOr, Value::UInt(bits), Value::UInt(more)) => *bits |= more,
        (Kind::BitXor, Value::UInt(bits), Value::UInt(more)) => *bits ^= more,
        (_, Value::Null, _) => *so_far = value.clone(),
        (Kind::Min, best, _) if order(best).is_lt() => *best = value.clone(),
        (Kind::Max, best, _) if order(best).is_gt() => *best = value.clone(),
        _ => {}
    }
    Ok(())
}

fn concatenate(aggregate: &Aggregate, values: &[Value], separator: &str, descending: &[bool]) -> Value {
    let mut rows: Vec<_> = values.chunks(aggregate.args.len()).collect();
    if aggregate.distinct {
        let mut seen = HashSet::default();
        rows.retain(|row| seen.insert(&row[0]));
    }
    rows.sort_by(|left, right| {
        let keys = left[1..].iter().zip(&right[1..]).zip(descending);
        let mut orderings =
            keys.map(|((left, right), descends)| if *descends { right.cmp(left) } else { left.cmp(right) });
        orderings.find(|ordering| ordering.is_ne()).unwrap_or(Ordering::Equal)
    });
    let joined = rows.iter().filter_map(|row| row[0].as_bytes()).collect::<Vec<_>>().join(separator.as_bytes());
    if aggregate.ty.is_binary() { joined.into() } else { String::from_utf8(joined).ok().into() }
}

fn quantile(values: &[Value], billionths: u32, interpolates: bool) -> Value {
    const WHOLE: u128 = 1_000_000_000;
    let mut values: Vec<_> = values.iter().collect();
    let count = values.len() as u128;
    if !interpolates {
        let position = (count * u128::from(billionths)).div_ceil(WHOLE).saturating_sub(1);
        return (*values.select_nth_unstable(position as usize).1).clone();
    }
    let position = (count - 1) * u128::from(billionths);
    let (_, below, rest) = values.select_nth_unstable((position / WHOLE) as usize);
    let (below, weight) = (double(below), (position % WHOLE) as f64 / 1e9);
    let above = rest.iter().min().map_or(below, |above| double(above));
    Value::Double(if above == below { below } else { below * (1.0 - weight) + above * weight })
}
