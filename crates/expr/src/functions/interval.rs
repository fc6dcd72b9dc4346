//! Units of time: adding an interval, extracting a unit, and counting the units between two datetimes.

use coppice_types::temporal::{self, MICROS_PER_DAY, MICROS_PER_SECOND, TIME_MICROS_MAX};
use coppice_types::{SqlType, Value};

use crate::cast::{checked_datetime, date_of, read_datetime, spelled, to_datetime};
use crate::function::{Call, Function};
use crate::kernels::temporal as kernels;
use crate::{Arithmetic, Error, Expr, Result};

/// A unit such as DAY, or a span of them such as DAY_SECOND.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntervalUnit {
    first: Field,
    last: Field,
}

/// Quarters and weeks come last because no span includes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Field {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Microsecond,
    Quarter,
    Week,
}

/// Each field, its name, and its length in months or microseconds.
const FIELDS: [(Field, &str, i64); 9] = [
    (Field::Year, "year", 12),
    (Field::Month, "month", 1),
    (Field::Day, "day", MICROS_PER_DAY),
    (Field::Hour, "hour", 3600 * MICROS_PER_SECOND),
    (Field::Minute, "minute", 60 * MICROS_PER_SECOND),
    (Field::Second, "second", MICROS_PER_SECOND),
    (Field::Microsecond, "microsecond", 1),
    (Field::Quarter, "quarter", 3),
    (Field::Week, "week", 7 * MICROS_PER_DAY),
];

/// A function from two values held as 64-bit integers to a BIGINT.
macro_rules! integer_pair {
    ($name:literal, $compute:expr) => {
        Function::internal($name, |call| Ok(Value::Int($compute(call.int(0), call.int(1)))))
            .vectorised(|batch| kernels::combine(batch, $compute))
    };
}

impl IntervalUnit {
    pub(super) const DAY: Self = Self { first: Field::Day, last: Field::Day };

    /// By MySQL's name for it, in any letter case.
    pub fn parse(name: &str) -> Result<Self> {
        let lower = name.to_ascii_lowercase();
        let lower = lower.strip_prefix("sql_tsi_").unwrap_or(&lower);
        let field = |name: &str| FIELDS.iter().find(|field| field.1 == name).map(|field| field.0);
        let (first, last) = lower.split_once('_').unwrap_or((lower, lower));
        let unit = field(first).zip(field(last)).map(|(first, last)| Self { first, last });
        let is_span = |unit: &Self| {
            (unit.first, unit.last) == (Field::Year, Field::Month)
                || (Field::Day <= unit.first && unit.first < unit.last && unit.last <= Field::Microsecond)
        };
        let unit = unit.filter(|unit| !lower.contains('_') || is_span(unit));
        unit.ok_or_else(|| Error::syntax(format_args!("{name} is not a unit of time")))
    }

    /// Whether its intervals are measured in months, not microseconds.
    pub fn counts_months(self) -> bool {
        matches!(self.last, Field::Year | Field::Quarter | Field::Month)
    }

    fn has_time(self) -> bool {
        (Field::Hour..=Field::Microsecond).contains(&self.last)
    }

    fn size(self) -> i64 {
        FIELDS[self.last as usize].2
    }

    fn fields(self) -> &'static [(Field, &'static str, i64)] {
        &FIELDS[self.first as usize..=self.last as usize]
    }

    /// `INTERVAL amount unit` as a BIGINT of months or microseconds.
    pub fn length(self, amount: Expr) -> Expr {
        // Saturating leaves an absurd length to overflow the calendar, which gives NULL.
        static SCALED: Function = integer_pair!("interval_length", i64::saturating_mul);
        static SECONDS: Function = Function::internal("interval_seconds", |call| {
            Ok(Value::Int(call.wide(0).clamp(i64::MIN.into(), i64::MAX.into()) as i64))
        });
        static SPAN: Function = Function::internal("interval_span", span_length).tolerant();
        let position = |field: Field| Expr::literal(field as i64);
        match self.last {
            _ if self.first != self.last => {
                SPAN.node(vec![amount.string(false), position(self.first), position(self.last)], SqlType::BIGINT)
            }
            Field::Second if !amount.ty().is_integer() => {
                SECONDS.node(vec![amount.cast(&SqlType::Decimal { precision: 38, scale: 6 })], SqlType::BIGINT)
            }
            _ => SCALED.node(vec![amount.integer(), Expr::literal(self.size())], SqlType::BIGINT),
        }
    }
}

/// Reads `'1 12:30'`. Missing fields are the leading ones.
fn span_length(call: &Call<'_>) -> Result<Value> {
    let text = call.text(0).trim_ascii_start();
    let fields = &FIELDS[call.int(1) as usize..=call.int(2) as usize];
    let numbers: Vec<_> =
        text.split(|character: char| !character.is_ascii_digit()).filter(|digits| !digits.is_empty()).collect();
    let length = numbers.iter().rev().zip(fields.iter().rev()).try_fold(0_i64, |length, (digits, (field, _, size))| {
        let padding = if *field == Field::Microsecond { 6_usize.saturating_sub(digits.len()) } else { 0 };
        length.checked_add(digits.parse::<i64>().ok()?.checked_mul(size * 10_i64.pow(padding as u32))?)
    });
    match length.filter(|_| numbers.len() <= fields.len()) {
        Some(length) => Ok(Value::Int(if text.starts_with('-') { -length } else { length })),
        None => checked_datetime(None, call.settings),
    }
}

impl Expr {
    /// `self + INTERVAL amount unit`, or minus if `subtracts`. A string gives a string, as in MySQL.
    pub fn add_interval(self, amount: Self, unit: IntervalUnit, subtracts: bool) -> Self {
        static ADD_MONTHS: Function = Function::internal("add_months", |call| shift(call, plus_months))
            .tolerant()
            .vectorised(|batch| kernels::shift(batch, plus_months));
        static ADD_MICROS: Function = Function::internal("add_microseconds", |call| shift(call, i64::checked_add))
            .tolerant()
            .vectorised(|batch| kernels::shift(batch, i64::checked_add));
        let digits = match unit.last {
            Field::Microsecond => 6,
            Field::Second if unit.first == unit.last && amount.ty().is_numeric() => amount.fraction_digits(),
            Field::Second if unit.first == unit.last => 6,
            _ => 0,
        };
        let digits = digits.max(self.ty().scale());
        let ty = match self.ty() {
            SqlType::Date if !unit.has_time() => SqlType::Date,
            SqlType::Time(_) if unit.has_time() && unit.first != Field::Day => SqlType::Time(digits),
            ty if ty.is_temporal() => SqlType::DateTime(digits),
            _ => SqlType::VarChar(29),
        };
        let start = if ty.is_temporal() { self.cast(&ty) } else { self };
        let function = if unit.counts_months() { &ADD_MONTHS } else { &ADD_MICROS };
        let sign = Self::literal(if subtracts { -1_i64 } else { 1 });
        function.node(vec![start, unit.length(amount), sign, Self::boolean(unit.has_time())], ty)
    }

    /// `EXTRACT(unit FROM self)`.
    pub fn extract(self, unit: IntervalUnit) -> Result<Self> {
        static SPAN: Function = Function::internal("extract", extract_span);
        if unit.first == unit.last && (!unit.has_time() || self.is_datetime_like()) {
            return Self::call(unit.fields()[0].1, vec![self]);
        }
        let may_be_date = unit.first <= Field::Day
            && !matches!(self.ty(), SqlType::Time(_))
            && self.as_literal().is_none_or(|text| temporal::parse_datetime(&text.to_string()).is_some());
        let is_time = unit.has_time() && !may_be_date && !self.is_datetime_like();
        let source = if is_time { self.cast(&SqlType::Time(6)) } else { self.cast(&SqlType::DateTime(6)) };
        Ok(SPAN.node(vec![source, Self::literal(unit.first as i64), Self::literal(unit.last as i64)], SqlType::BIGINT))
    }

    /// Whether it is known to hold a date, and not just a time.
    pub(super) fn is_datetime_like(&self) -> bool {
        match self.as_literal() {
            _ if self.ty().is_temporal() => !matches!(self.ty(), SqlType::Time(_)),
            Some(value) => {
                let text = value.to_string();
                text.len() >= 12 && temporal::parse_datetime(&text).is_some_and(|parsed| parsed.has_time)
            }
            None => false,
        }
    }

    /// `TIMESTAMPDIFF(unit, from, to)`.
    pub fn timestamp_diff(unit: IntervalUnit, from: Self, to: Self) -> Result<Self> {
        static MONTHS: Function = integer_pair!("months_between", whole_months);
        static MICROS: Function = integer_pair!("microseconds_between", |from: i64, to| i64::wrapping_sub(to, from));
        if unit.first != unit.last {
            return Err(Error::syntax("TIMESTAMPDIFF takes a single unit"));
        }
        let args = vec![from.cast(&SqlType::DateTime(6)), to.cast(&SqlType::DateTime(6))];
        let length = if unit.counts_months() { &MONTHS } else { &MICROS }.node(args, SqlType::BIGINT);
        Ok(Self::arithmetic(Arithmetic::IntegerDivide, length, Self::literal(unit.size())))
    }
}

/// The day of the month is kept where the new month has it.
fn plus_months(micros: i64, months: i64) -> Option<i64> {
    let (days, time) = temporal::split_datetime(micros);
    let (year, month, day) = temporal::civil_from_days(days);
    let months = months.checked_add(i64::from(year) * 12 + i64::from(month) - 1)?;
    let (year, month) = (i32::try_from(months.div_euclid(12)).ok()?, months.rem_euclid(12) as u32 + 1);
    let days = temporal::days_from_civil(year, month, day.min(temporal::days_in_month(year, month)))?;
    Some(i64::from(days) * MICROS_PER_DAY + time)
}

/// The arguments are the start, the length, its sign, and whether the unit is less than a day.
fn shift(call: &Call<'_>, add: impl Fn(i64, i64) -> Option<i64>) -> Result<Value> {
    let length = call.int(1).saturating_mul(call.int(2));
    if let Value::Time(start) = call.value(0) {
        return match start.checked_add(length).filter(|micros| micros.unsigned_abs() <= TIME_MICROS_MAX as u64) {
            Some(micros) => Ok(Value::Time(micros)),
            None => checked_datetime(None, call.settings),
        };
    }
    let Some(start) = to_datetime(call.value(0), call.settings)? else { return Ok(Value::Null) };
    let Value::DateTime(end) = checked_datetime(add(start, length), call.settings)? else { return Ok(Value::Null) };
    let shown = match call.ty() {
        SqlType::Date => return Ok(date_of(end)),
        SqlType::DateTime(_) => return Ok(Value::DateTime(end)),
        _ if call.int(3) != 0 || has_clock(call.value(0)) => Value::DateTime(end),
        _ => date_of(end),
    };
    super::strings::string(call, &spelled(&shown, &shown.natural_type()))
}

fn has_clock(datetime: &Value) -> bool {
    read_datetime(datetime).is_none_or(|(parsed, _)| parsed.has_time)
}

/// Writes the fields one after another, so that HOUR_MINUTE of 12:30 is 1230.
fn extract_span(call: &Call<'_>) -> Result<Value> {
    let (date, clock) = match *call.value(0) {
        Value::DateTime(micros) => {
            let (days, clock) = temporal::split_datetime(micros);
            (temporal::civil_from_days(days), clock)
        }
        _ => ((0, 0, 0), call.int(0)),
    };
    let seconds = clock.abs() / MICROS_PER_SECOND;
    let parts = [
        date.0.into(),
        date.1.into(),
        date.2.into(),
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        clock.abs() % MICROS_PER_SECOND,
    ];
    let width = |position: usize| if position == Field::Microsecond as usize { MICROS_PER_SECOND } else { 100 };
    let digits = (call.int(1) as usize..=call.int(2) as usize)
        .fold(0, |digits, position| digits * width(position) + parts[position]);
    Ok(Value::Int(if clock < 0 { -digits } else { digits }))
}

fn whole_months(from: i64, to: i64) -> i64 {
    if to < from {
        return -whole_months(to, from);
    }
    let [(from_months, from_rest), (to_months, to_rest)] = [from, to].map(|micros| {
        let (days, time) = temporal::split_datetime(micros);
        let (year, month, day) = temporal::civil_from_days(days);
        (i64::from(year) * 12 + i64::from(month), (day, time))
    });
    to_months - from_months - i64::from(to_rest < from_rest)
}
