//! Functions of times of day, of the present moment, and of time zones.

use coppice_types::temporal::{self, MICROS_PER_DAY, MICROS_PER_SECOND, TIME_MICROS_MAX};
use coppice_types::{SqlType, Value};

use super::calendar::EPOCH_DAY_NUMBER;
use super::{Entry, Names, exactly};
use crate::cast::{cast, checked_datetime, clamped_time, date_of, read_datetime, spelled};
use crate::function::Param::{DateTime, Time};
use crate::function::{Call, Function, Returns};
use crate::typing::decimal_type;
use crate::{Error, Expr, Result, Settings, TimeZone};

/// The last instant that MySQL converts between zones: the end of 3001-01-18 UTC.
const INSTANT_MICROS_MAX: i64 = 32_536_771_200 * MICROS_PER_SECOND - 1;
const MICROSECONDS: SqlType = SqlType::Decimal { precision: 38, scale: 6 };

/// A number that follows from a time, given as its microseconds.
macro_rules! time_part {
    ($name:literal, $param:expr, |$micros:ident| $part:expr) => {
        Function::new($name, &[$param], Returns::Integer, |call| Ok(Value::Int((|$micros: i64| $part)(call.int(0)))))
            .vectorised(|batch| batch.map(0, |$micros: i64| $part))
    };
}

pub(super) static FUNCTIONS: [Function; 6] = [
    time_part!("hour", Time, |micros| (micros / (3600 * MICROS_PER_SECOND)).abs()),
    time_part!("minute", Time, |micros| (micros / (60 * MICROS_PER_SECOND) % 60).abs()),
    time_part!("second", Time, |micros| (micros / MICROS_PER_SECOND % 60).abs()),
    time_part!("microsecond", Time, |micros| (micros % MICROS_PER_SECOND).abs()),
    time_part!("time_to_sec", Time, |micros| micros / MICROS_PER_SECOND),
    time_part!("to_seconds", DateTime, |micros| micros.div_euclid(MICROS_PER_SECOND)
        + i64::from(EPOCH_DAY_NUMBER) * 86_400),
];

pub(super) const NAMES: Names = &[
    (
        "now current_timestamp localtime localtimestamp sysdate",
        Entry::Builder(0, 1, |args| present(&LOCAL_NOW, args, SqlType::DateTime)),
    ),
    ("curtime current_time", Entry::Builder(0, 1, |args| present(&LOCAL_NOW, args, SqlType::Time))),
    ("curdate current_date", Entry::Builder(0, 0, |args| present(&LOCAL_NOW, args, |_| SqlType::Date))),
    ("utc_timestamp", Entry::Builder(0, 1, |args| present(&UTC_NOW, args, SqlType::DateTime))),
    ("utc_time", Entry::Builder(0, 1, |args| present(&UTC_NOW, args, SqlType::Time))),
    ("utc_date", Entry::Builder(0, 0, |args| present(&UTC_NOW, args, |_| SqlType::Date))),
    ("time", Entry::Builder(1, 1, |mut args| with_own_digits(args.remove(0), SqlType::Time, "time"))),
    ("timestamp", Entry::Builder(1, 2, timestamp)),
    ("addtime", Entry::Builder(2, 2, |args| add_time(args, 1))),
    ("subtime", Entry::Builder(2, 2, |args| add_time(args, -1))),
    ("timediff", Entry::Builder(2, 2, time_difference)),
    ("sec_to_time", Entry::Builder(1, 1, seconds_to_time)),
    ("maketime", Entry::Builder(3, 3, make_time)),
    ("unix_timestamp", Entry::Builder(0, 1, unix_timestamp)),
    ("from_unixtime", Entry::Builder(1, 2, from_unix_time)),
    ("convert_tz", Entry::Builder(3, 3, convert_zone)),
];

static LOCAL_NOW: Function = Function::internal("now", |call| Ok(now(call, call.settings.time_zone))).reads_settings();
static UTC_NOW: Function = Function::internal("utc_now", |call| Ok(now(call, TimeZone::UTC))).reads_settings();

fn present(function: &'static Function, args: Vec<Expr>, ty: fn(u8) -> SqlType) -> Result<Expr> {
    let digits = args.first().map_or(Ok(Some(Value::Int(0))), |digits| digits.deciding_value("now"))?;
    match digits.as_ref().and_then(Value::as_integer) {
        Some(digits @ 0..=6) => Ok(function.node(Vec::new(), ty(digits as u8))),
        _ => Err(Error::new(1426, "42000", "The precision of the current time is a number from 0 to 6.")),
    }
}

fn now(call: &Call<'_>, zone: TimeZone) -> Value {
    let micros = zone.to_local(call.settings.now_micros);
    let micros = micros - micros.rem_euclid(10_i64.pow(6 - u32::from(call.ty().scale())));
    match call.ty() {
        SqlType::Date => date_of(micros),
        SqlType::Time(_) => Value::Time(micros.rem_euclid(MICROS_PER_DAY)),
        _ => Value::DateTime(micros),
    }
}

fn with_own_digits(arg: Expr, ty: fn(u8) -> SqlType, function: &str) -> Result<Expr> {
    let digits = arg.deciding_digits(function)?;
    Ok(arg.cast(&ty(digits)))
}

fn timestamp(mut args: Vec<Expr>) -> Result<Expr> {
    args[0] = with_own_digits(args[0].clone(), SqlType::DateTime, "timestamp")?;
    if args.len() == 1 { Ok(args.remove(0)) } else { add_time(args, 1) }
}

/// A TIMESTAMP as the session sees it. Any other value stays, to be told for a time or a datetime as it comes.
fn local(arg: Expr) -> Expr {
    if let SqlType::Timestamp(digits) = *arg.ty() { arg.cast(&SqlType::DateTime(digits)) } else { arg }
}

/// A date, datetime or time, as the value's type or spelling suggests.
fn moment(call: &Call<'_>, index: usize) -> Result<Value> {
    let (value, ty) = (call.value(index), call.arg_type(index));
    let is_spelled_as_date = || {
        let text = value.to_string();
        read_datetime(value).is_some_and(|(parsed, _)| (parsed.has_time && text.len() >= 12) || text[1..].contains('-'))
    };
    match ty {
        _ if ty.is_temporal() => Ok(value.clone()),
        _ if is_spelled_as_date() => cast(value, ty, &SqlType::DateTime(6), call.settings),
        _ => cast(value, ty, &SqlType::Time(6), call.settings),
    }
}

fn add_time(args: Vec<Expr>, sign: i64) -> Result<Expr> {
    static ADD_TIME: Function = Function::internal("addtime", |call| {
        let length = call.int(1) * call.int(2);
        let sum = match moment(call, 0)? {
            Value::Time(start) if call.ty().is_temporal() && (start + length).abs() > TIME_MICROS_MAX => {
                checked_datetime(None, call.settings)?
            }
            Value::Time(start) => clamped_time(start + length, call.settings)?,
            Value::DateTime(start) => checked_datetime(Some(start + length), call.settings)?,
            _ => Value::Null,
        };
        if call.ty().is_temporal() || sum.is_null() {
            Ok(sum)
        } else {
            super::strings::string(call, &spelled(&sum, &sum.natural_type()))
        }
    })
    .tolerant();
    let [start, length] = exactly(args);
    let digits = start.ty().scale().max(length.deciding_digits("addtime")?);
    let ty = match start.ty() {
        SqlType::Time(_) => SqlType::Time(digits),
        ty if ty.is_temporal() => SqlType::DateTime(digits),
        _ => SqlType::VarChar(29),
    };
    let start = if ty.is_temporal() { start.cast(&ty) } else { start };
    Ok(ADD_TIME.node(vec![start, length.cast(&SqlType::Time(6)), Expr::literal(sign)], ty))
}

fn time_difference(args: Vec<Expr>) -> Result<Expr> {
    static TIME_DIFFERENCE: Function =
        Function::internal("timediff", |call| match (moment(call, 0)?, moment(call, 1)?) {
            (Value::Date(end), Value::Date(start)) => {
                clamped_time(i64::from(end - start) * MICROS_PER_DAY, call.settings)
            }
            (Value::Time(end), Value::Time(start)) | (Value::DateTime(end), Value::DateTime(start)) => {
                clamped_time(end - start, call.settings)
            }
            _ => Ok(Value::Null),
        })
        .tolerant();
    let digits = args[0].deciding_digits("timediff")?.max(args[1].deciding_digits("timediff")?);
    Ok(TIME_DIFFERENCE.node(args.into_iter().map(local).collect(), SqlType::Time(digits)))
}

/// A count of seconds as microseconds, and the digits that it has.
fn seconds(arg: Expr) -> (Expr, u8) {
    let number = if *arg.ty() == SqlType::Null { arg } else { arg.numeric() };
    let digits = number.fraction_digits();
    (number.cast(&MICROSECONDS), digits)
}

fn seconds_to_time(mut args: Vec<Expr>) -> Result<Expr> {
    static SECONDS_TO_TIME: Function =
        Function::internal("sec_to_time", |call| time_of(call.wide(0), call.settings)).tolerant();
    let (micros, digits) = seconds(args.remove(0));
    Ok(SECONDS_TO_TIME.node(vec![micros], SqlType::Time(digits)))
}

fn time_of(micros: i128, settings: &Settings) -> Result<Value> {
    let beyond = i128::from(TIME_MICROS_MAX + MICROS_PER_SECOND);
    clamped_time(micros.clamp(-beyond, beyond) as i64, settings)
}

fn make_time(args: Vec<Expr>) -> Result<Expr> {
    static MAKE_TIME: Function = Function::internal("maketime", |call| {
        let (hour, minute, micros) = (call.wide(0), call.wide(1), call.wide(2));
        if !(0..60).contains(&minute) || !(0..60_000_000).contains(&micros) {
            return Ok(Value::Null);
        }
        let length = (hour.abs() * 60 + minute) * 60_000_000 + micros;
        time_of(if hour < 0 { -length } else { length }, call.settings)
    })
    .tolerant();
    let [hour, minute, second] = exactly(args);
    let (micros, digits) = seconds(second);
    Ok(MAKE_TIME.node(vec![hour.integer(), minute.integer(), micros], SqlType::Time(digits)))
}

fn unix_timestamp(mut args: Vec<Expr>) -> Result<Expr> {
    static UNIX_TIMESTAMP: Function = Function::internal("unix_timestamp", |call| {
        call.exact(Some(since_epoch(call.int(0), call.ty().scale()).into()))
    })
    .vectorised(|batch| batch.expr.ty().is_integer().then(|| batch.map(0, |micros| since_epoch(micros, 0)))?);
    let (instant, digits) = match args.pop() {
        None => (UTC_NOW.node(Vec::new(), SqlType::DateTime(0)), 0),
        Some(arg) => (with_own_digits(arg.clone(), SqlType::Timestamp, "unix_timestamp")?, arg.fraction_digits()),
    };
    Ok(UNIX_TIMESTAMP.node(vec![instant], if digits == 0 { SqlType::BIGINT } else { decimal_type(12, digits) }))
}

/// In units of `10^-digits` seconds, and zero outside the range of instants.
fn since_epoch(micros: i64, digits: u8) -> i64 {
    if (MICROS_PER_SECOND..=INSTANT_MICROS_MAX).contains(&micros) {
        micros / 10_i64.pow(6 - u32::from(digits))
    } else {
        0
    }
}

fn from_unix_time(mut args: Vec<Expr>) -> Result<Expr> {
    static FROM_UNIX_TIME: Function = Function::internal("from_unixtime", |call| {
        let micros = i64::try_from(call.wide(0)).ok().filter(|micros| (0..=INSTANT_MICROS_MAX).contains(micros));
        Ok(micros.map_or(Value::Null, Value::DateTime))
    })
    .nullable();
    let (micros, digits) = seconds(args.remove(0));
    let local = local(FROM_UNIX_TIME.node(vec![micros], SqlType::Timestamp(digits)));
    args.pop().map_or(Ok(local.clone()), |format| Expr::call("date_format", vec![local, format]))
}

fn convert_zone(args: Vec<Expr>) -> Result<Expr> {
    static CONVERT_ZONE: Function = Function::internal("convert_tz", |call| {
        let (Ok(from), Ok(to)) = (TimeZone::parse(call.text(1)), TimeZone::parse(call.text(2))) else {
            return Ok(Value::Null);
        };
        let instant = from.to_utc(call.int(0));
        let converted = if since_epoch(instant, 6) == 0 { call.int(0) } else { to.to_local(instant) };
        Ok(if temporal::datetime_in_range(converted) { Value::DateTime(converted) } else { Value::Null })
    })
    .nullable();
    let [datetime, from, to] = exactly(args);
    let datetime = with_own_digits(datetime, SqlType::DateTime, "convert_tz")?;
    let ty = datetime.ty().clone();
    Ok(CONVERT_ZONE.node(vec![datetime, from.string(false), to.string(false)], ty))
}
