//! Functions of dates.

use coppice_types::temporal::{self, civil_from_days};
use coppice_types::{SqlType, Value};

use super::{Entry, IntervalUnit, Names, exactly};
use crate::function::Param::{Date, Integer, Mode};
use crate::function::{Call, Function, Returns};
use crate::kernels::temporal as kernels;
use crate::{Arithmetic, Error, Expr, Result};

pub(super) const MONTH_NAMES: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAY_NAMES: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// TO_DAYS of 1970-01-01.
pub(super) const EPOCH_DAY_NUMBER: i32 = 719_528;

/// A number that follows from a date, given as its days since 1970.
macro_rules! date_part {
    ($name:literal, |$days:ident| $part:expr) => {
        Function::new($name, &[Date], Returns::Integer, |call| {
            Ok(Value::Int((|$days: i32| i64::from($part))(days(call, 0))))
        })
        .vectorised(|batch| batch.map(0, |$days: i32| i64::from($part)))
    };
}

pub(super) static FUNCTIONS: [Function; 18] = [
    date_part!("year", |days| civil_from_days(days).0),
    date_part!("quarter", |days| civil_from_days(days).1.div_ceil(3)),
    date_part!("month", |days| civil_from_days(days).1),
    date_part!("day", |days| civil_from_days(days).2),
    date_part!("dayofyear", |days| day_of_year(days)),
    date_part!("weekday", |days| weekday(days)),
    date_part!("dayofweek", |days| (weekday(days) + 1) % 7 + 1),
    date_part!("weekofyear", |days| WeekMode::ISO.week(days).1),
    date_part!("to_days", |days| days.wrapping_add(EPOCH_DAY_NUMBER)),
    Function::new("week", &[Date, Mode], Returns::Integer, |call| {
        Ok(Value::Int(WeekMode::of(call).week(days(call, 0)).1.into()))
    })
    .optional(1)
    .vectorised(|batch| kernels::map_dates(batch, WeekMode::of, |mode, days| mode.week(days).1)),
    Function::new("yearweek", &[Date, Mode], Returns::Integer, |call| {
        Ok(Value::Int(WeekMode::of(call).year_and_week(days(call, 0)).into()))
    })
    .optional(1)
    .vectorised(|batch| kernels::map_dates(batch, WeekMode::of, WeekMode::year_and_week)),
    Function::new("dayname", &[Date], Returns::VarChar(9), |call| {
        Ok(WEEKDAY_NAMES[weekday(days(call, 0)) as usize].into())
    }),
    Function::new("monthname", &[Date], Returns::VarChar(9), |call| {
        Ok(MONTH_NAMES[civil_from_days(days(call, 0)).1 as usize - 1].into())
    }),
    Function::new("last_day", &[Date], Returns::Date, |call| Ok(Value::Date(last_day(days(call, 0)))))
        .vectorised(|batch| batch.map(0, last_day)),
    Function::new("from_days", &[Integer], Returns::Date, |call| {
        Ok(date(call.wide(0) - i128::from(EPOCH_DAY_NUMBER), 366))
    })
    .nullable(),
    Function::new("makedate", &[Integer, Integer], Returns::Date, make_date).nullable(),
    Function::new("period_add", &[Integer, Integer], Returns::Integer, period_add).fallible(),
    Function::new("period_diff", &[Integer, Integer], Returns::Integer, |call| {
        call.exact(Some(period_months(call, 0)? - period_months(call, 1)?))
    })
    .fallible(),
];

pub(super) const NAMES: Names = &[
    ("dayofmonth", Entry::Alias("day")),
    ("date", Entry::Builder(1, 1, |mut args| Ok(args.remove(0).cast(&SqlType::Date)))),
    ("adddate", Entry::Builder(2, 2, |args| Ok(add_days(args, false)))),
    ("subdate", Entry::Builder(2, 2, |args| Ok(add_days(args, true)))),
    (
        "datediff",
        Entry::Builder(2, 2, |args| {
            let [later, earlier] = exactly(args).map(|date| Expr::call("to_days", vec![date]));
            Ok(Expr::arithmetic(Arithmetic::Subtract, later?, earlier?))
        }),
    ),
];

fn days(call: &Call<'_>, index: usize) -> i32 {
    call.int(index) as i32
}

/// From 0 for Monday.
pub(super) fn weekday(days: i32) -> i32 {
    days.wrapping_add(3).rem_euclid(7)
}

pub(super) fn day_of_year(days: i32) -> i32 {
    days.wrapping_sub(new_year(civil_from_days(days).0)).wrapping_add(1)
}

/// The first of January, also of the years just outside the calendar.
pub(super) fn new_year(year: i32) -> i32 {
    let before = i64::from(year) - 1;
    (before * 365 + before.div_euclid(4) - before.div_euclid(100) + before.div_euclid(400) - 719_162) as i32
}

fn last_day(days: i32) -> i32 {
    let (year, month, day) = civil_from_days(days);
    days.wrapping_add((temporal::days_in_month(year, month) - day) as i32)
}

/// With two digits, the years from 1970 to 2069.
pub(super) fn full_year(year: i64) -> i64 {
    match year {
        0..70 => year + 2000,
        70..100 => year + 1900,
        _ => year,
    }
}

/// One of MySQL's eight ways to number weeks.
#[derive(Clone, Copy)]
pub(super) struct WeekMode(pub i64);

impl WeekMode {
    const ISO: Self = Self(3);

    fn of(call: &Call<'_>) -> Self {
        Self(call.int_or(1, 0))
    }

    pub fn starts_on_monday(self) -> bool {
        self.0 & 1 != 0
    }

    /// The first day of week 1.
    pub fn first_week(self, year: i32) -> i32 {
        let new_year = new_year(year);
        let days_before = (weekday(new_year) + i32::from(!self.starts_on_monday())) % 7;
        let is_first_whole_week = (self.0 & 4 != 0) == self.starts_on_monday();
        let is_week_one = if is_first_whole_week { days_before == 0 } else { days_before < 4 };
        new_year.wrapping_add(if is_week_one { 0 } else { 7 } - days_before)
    }

    /// The year that a date's week is counted in, and the number of that week.
    pub fn week(self, days: i32) -> (i32, i32) {
        let mut year = civil_from_days(days).0;
        let has_week_zero = self.0 & 2 == 0;
        if !has_week_zero {
            year += i32::from(days >= self.first_week(year + 1)) - i32::from(days < self.first_week(year));
        }
        (year, days.wrapping_sub(self.first_week(year)).div_euclid(7) + 1)
    }

    fn year_and_week(self, days: i32) -> i32 {
        let (year, week) = Self(self.0 | 2).week(days);
        year.wrapping_mul(100).wrapping_add(week)
    }
}

/// NULL outside the calendar, or within its first `skipped_days`.
fn date(days: i128, skipped_days: i32) -> Value {
    let days = i32::try_from(days)
        .ok()
        .filter(|days| (temporal::DAYS.start() + skipped_days..=*temporal::DAYS.end()).contains(days));
    days.map_or(Value::Null, Value::Date)
}

fn make_date(call: &Call<'_>) -> Result<Value> {
    if !(0..=9999).contains(&call.int(0)) || call.int(1) < 1 {
        return Ok(Value::Null);
    }
    Ok(date(i128::from(new_year(full_year(call.int(0)) as i32)) + call.wide(1) - 1, 0))
}

fn add_days(args: Vec<Expr>, subtracts: bool) -> Expr {
    let [date, days] = exactly(args);
    date.add_interval(days, IntervalUnit::DAY, subtracts)
}

/// The months from year 0 to a period written `[YY]YYMM`.
fn period_months(call: &Call<'_>, index: usize) -> Result<i128> {
    let period = call.int(index);
    if period < 0 || !(1..=12).contains(&(period % 100)) {
        return Err(Error::wrong_arguments(call.name()));
    }
    Ok(i128::from(full_year(period / 100)) * 12 + i128::from(period % 100) - 1)
}

fn period_add(call: &Call<'_>) -> Result<Value> {
    let months = period_months(call, 0)? + call.wide(1);
    call.exact(Some(months / 12 * 100 + months % 12 + 1).filter(|_| months > 0))
}
