//! CAST on one value. Unlike storing, a query's cast makes do: text is read as far as it is a number, a number
//! beyond the target's range becomes its limit, and a bad date becomes NULL. In strict mode each of those fails.

use coppice_types::temporal::{self, MICROS_PER_DAY, MICROS_PER_SECOND, ParsedDateTime, TIME_MICROS_MAX};
use coppice_types::{Decimal, SqlType, Text, Value, convert, write_mysql_text};

use crate::function::Failure;
use crate::functions::json;
use crate::{Error, Result, Settings};

pub(crate) fn cast(value: &Value, from: &SqlType, to: &SqlType, settings: &Settings) -> Result<Value> {
    match (value, from, to) {
        (Value::Null, ..) => Ok(Value::Null),
        (Value::DateTime(utc), SqlType::Timestamp(_), SqlType::Timestamp(digits)) => {
            checked_datetime(Some(temporal::round_datetime(*utc, *digits)), settings)
        }
        (Value::DateTime(utc), SqlType::Timestamp(digits), _) => {
            let local = checked_datetime(Some(settings.time_zone.to_local(*utc)), settings)?;
            cast(&local, &SqlType::DateTime(*digits), to, settings)
        }
        (Value::Text(document), SqlType::Json, _) if to.is_numeric() || to.is_temporal() => {
            let scalar = json::scalar(document);
            cast(&scalar, &scalar.natural_type(), to, settings)
        }
        (Value::Text(text), SqlType::Enum(_) | SqlType::Set(_), _) if to.is_numeric() => {
            cast(&Value::UInt(label_number(text, from)), &SqlType::BIGINT_UNSIGNED, to, settings)
        }
        (_, _, SqlType::Year) => to_year(value, from, settings),
        (_, _, SqlType::Double) => to_double(value, from, settings).map(Value::Double),
        (_, _, SqlType::Float) => match to_double(value, from, settings)? as f32 {
            number if number.is_finite() => Ok(Value::Float(number)),
            _ => Err(Error::out_of_range(&SqlType::Double, "cast_as_float")),
        },
        (_, _, SqlType::Decimal { precision, scale }) => to_decimal(value, from, *precision, *scale, settings),
        (_, _, SqlType::Date) => Ok(to_datetime(value, settings)?.map_or(Value::Null, date_of)),
        (_, _, SqlType::DateTime(digits) | SqlType::Timestamp(digits)) => {
            let Some(local) = to_datetime(value, settings)? else { return Ok(Value::Null) };
            let micros = if matches!(to, SqlType::Timestamp(_)) { settings.time_zone.to_utc(local) } else { local };
            checked_datetime(Some(temporal::round_datetime(micros, *digits)), settings)
        }
        (_, _, SqlType::Time(digits)) => match to_time(value, settings)? {
            Some(micros) => clamped_time(temporal::round_time(micros, *digits), settings),
            None => Ok(Value::Null),
        },
        (_, _, SqlType::Json) => json::cast_to_json(value, from),
        _ if to.is_integer() => {
            let bits = to_integer(value, from, to.is_unsigned(), settings)?;
            Ok(if to.is_unsigned() { Value::UInt(bits as u64) } else { Value::Int(bits as i64) })
        }
        _ if to.is_binary() => Ok(spelled(value, from).into()),
        (Value::Text(_), ..) => Ok(value.clone()),
        _ => match Text::from_utf8(spelled(value, from)) {
            Ok(text) => Ok(Value::Text(text)),
            Err(_) => settings.tolerate(Value::Null, || Error::new(1300, "HY000", "Invalid utf8mb4 character string")),
        },
    }
}

/// Whether the result depends on the time zone or on today's date.
pub(crate) fn reads_settings(from: &SqlType, to: &SqlType) -> bool {
    use SqlType::{Date, DateTime, Time, Timestamp, Year};
    matches!(from, Timestamp(_)) != matches!(to, Timestamp(_))
        || matches!((from, to), (Time(_), Date | DateTime(_) | Year))
}

pub(crate) fn may_give_null(from: &SqlType, to: &SqlType) -> bool {
    match to {
        SqlType::Year => true,
        // A change of zone may leave the calendar.
        _ if reads_settings(from, to) => true,
        _ if to.is_temporal() => !from.is_temporal() || (from.scale() > to.scale() && *to != SqlType::Date),
        _ => to.is_text() && (from.is_binary() || matches!(from, SqlType::Bit(_))),
    }
}

pub(crate) fn failure(from: &SqlType, to: &SqlType) -> Failure {
    match to {
        SqlType::Json | SqlType::Float => Failure::Possible,
        SqlType::Decimal { precision, .. } if *precision > Decimal::DIGITS_MAX => Failure::Possible,
        SqlType::Double if from.is_numeric() => Failure::Never,
        _ if from.widens_to(to) || (from.is_integer() && to.is_integer()) => Failure::Never,
        _ => Failure::WhenStrict,
    }
}

pub(crate) fn date_of(micros: i64) -> Value {
    Value::Date(temporal::split_datetime(micros).0)
}

/// NULL for a datetime outside the calendar, or one whose computation overflowed.
pub(crate) fn checked_datetime(micros: Option<i64>, settings: &Settings) -> Result<Value> {
    match micros.filter(|micros| temporal::datetime_in_range(*micros)) {
        Some(micros) => Ok(Value::DateTime(micros)),
        None => {
            settings.tolerate(Value::Null, || Error::new(1441, "22008", "Datetime function: datetime field overflow"))
        }
    }
}

pub(crate) fn clamped_time(micros: i64, settings: &Settings) -> Result<Value> {
    match micros.clamp(-TIME_MICROS_MAX, TIME_MICROS_MAX) {
        clamped if clamped == micros => Ok(Value::Time(micros)),
        clamped => settings.tolerate(Value::Time(clamped), || Error::truncated("time", &Value::Time(micros))),
    }
}

pub(crate) fn spelled(value: &Value, ty: &SqlType) -> Vec<u8> {
    let mut text = Vec::with_capacity(value.as_bytes().map_or(32, <[u8]>::len));
    write_mysql_text(value, ty, &mut text);
    text
}

/// An ENUM's position from 1, or a SET's mask.
fn label_number(text: &str, ty: &SqlType) -> u64 {
    let position = |labels: &[String], wanted: &str| labels.iter().position(|label| label == wanted);
    match ty {
        SqlType::Enum(labels) => position(labels, text).map_or(0, |position| position as u64 + 1),
        SqlType::Set(labels) => text.split(',').filter_map(|part| position(labels, part)).map(|bit| 1 << bit).sum(),
        _ => 0,
    }
}

/// The number that text starts with, and whether nothing but spaces follows it.
fn leading_number(bytes: &[u8], whole_only: bool) -> (&str, bool) {
    let bytes = bytes.trim_ascii();
    let after_sign = |at: usize| at + usize::from(matches!(bytes.get(at), Some(b'+' | b'-')));
    let after_digits = |at: usize| at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = after_digits(after_sign(0));
    if !whole_only && bytes.get(end) == Some(&b'.') {
        end = after_digits(end + 1);
    }
    if !bytes[..end].iter().any(u8::is_ascii_digit) {
        return ("0", bytes.is_empty() && !whole_only);
    }
    if !whole_only && matches!(bytes.get(end), Some(b'e' | b'E')) {
        let digits = after_sign(end + 1);
        if after_digits(digits) > digits {
            end = after_digits(digits);
        }
    }
    (str::from_utf8(&bytes[..end]).unwrap_or("0"), end == bytes.len())
}

fn read_number<'a>(value: &'a Value, kind: &str, settings: &Settings) -> Result<&'a str> {
    match leading_number(value.as_bytes().unwrap_or_default(), kind == "INTEGER") {
        (number, true) => Ok(number),
        (number, false) => settings.tolerate(number, || Error::truncated(kind, value)),
    }
}

/// An exact number as it is, and a date or time as its digits: 2024-01-31 is 20240131.
fn exact_number(value: &Value, from: &SqlType) -> Option<Decimal> {
    let date_digits = |days: i32| {
        let (year, month, day) = temporal::civil_from_days(days);
        i128::from(year) * 10_000 + i128::from(month * 100 + day)
    };
    let clock_digits = |micros: i64| {
        let seconds = micros / MICROS_PER_SECOND;
        let whole = seconds / 3600 * 10_000 + seconds / 60 % 60 * 100 + seconds % 60;
        i128::from(whole * MICROS_PER_SECOND + micros % MICROS_PER_SECOND)
    };
    match *value {
        Value::Decimal(decimal) => Some(decimal),
        Value::Date(days) => Some(Decimal::new(date_digits(days), 0)),
        Value::Time(micros) => Decimal::new(clock_digits(micros), 6).rescale(from.scale()),
        Value::DateTime(micros) => {
            let (days, time) = temporal::split_datetime(micros);
            Decimal::new(date_digits(days) * 1_000_000_000_000 + clock_digits(time), 6).rescale(from.scale())
        }
        _ => Some(Decimal::new(value.as_integer()?, 0)),
    }
}

/// The caller keeps the low 64 bits, which is how MySQL moves integers between signed and unsigned.
fn to_integer(value: &Value, from: &SqlType, unsigned: bool, settings: &Settings) -> Result<i128> {
    let (signed_max, unsigned_max) = (i128::from(i64::MAX), i128::from(u64::MAX));
    let whole_seconds = |rounded: Value| exact_number(&rounded, &SqlType::Time(0)).map_or(0, Decimal::unscaled);
    let (number, max) = match *value {
        Value::Int(number) => return Ok(number.into()),
        Value::UInt(number) => return Ok(number.into()),
        Value::Time(micros) => return Ok(whole_seconds(Value::Time(temporal::round_time(micros, 0)))),
        Value::DateTime(micros) => return Ok(whole_seconds(Value::DateTime(temporal::round_datetime(micros, 0)))),
        Value::Float(_) | Value::Double(_) => (to_double(value, from, settings)?.round_ties_even() as i128, signed_max),
        Value::Text(_) | Value::Bytes(_) => {
            let digits = read_number(value, "INTEGER", settings)?;
            (digits.parse().unwrap_or(if digits.starts_with('-') { i128::MIN } else { i128::MAX }), unsigned_max)
        }
        _ => {
            let whole = exact_number(value, from).and_then(|number| number.rescale(0)).map_or(0, Decimal::unscaled);
            (whole, if unsigned { unsigned_max } else { signed_max })
        }
    };
    match number.clamp(i64::MIN.into(), max) {
        clamped if clamped == number => Ok(number),
        clamped => settings.tolerate(clamped, || Error::truncated("INTEGER", value)),
    }
}

fn to_double(value: &Value, from: &SqlType, settings: &Settings) -> Result<f64> {
    match *value {
        Value::Int(number) => Ok(number as f64),
        Value::UInt(number) => Ok(number as f64),
        Value::Float(number) => Ok(number.into()),
        Value::Double(number) => Ok(number),
        Value::Text(_) | Value::Bytes(_) => match read_number(value, "DOUBLE", settings)?.parse::<f64>().unwrap_or(0.0)
        {
            number if number.is_finite() => Ok(number),
            infinite => settings.tolerate(f64::MAX.copysign(infinite), || Error::truncated("DOUBLE", value)),
        },
        _ => Ok(exact_number(value, from).map_or(0.0, Decimal::to_f64)),
    }
}

fn to_decimal(value: &Value, from: &SqlType, precision: u8, scale: u8, settings: &Settings) -> Result<Value> {
    let from_digits = |digits: &str| (Decimal::parse_rounded(digits, scale).flatten(), digits.starts_with('-'));
    let (scaled, is_negative) = match (exact_number(value, from), value) {
        (Some(number), _) => (number.rescale(scale), number.unscaled() < 0),
        (_, Value::Text(_) | Value::Bytes(_)) => from_digits(read_number(value, "DECIMAL", settings)?),
        _ => from_digits(&compact_str::format_compact!("{:e}", to_double(value, from, settings)?)),
    };
    let out_of_range = || Error::out_of_range(&SqlType::Decimal { precision, scale }, value);
    match (scaled.filter(|number| number.fits(precision)), Decimal::power_of_ten(precision.into())) {
        (Some(number), _) => Ok(number.into()),
        (None, Some(limit)) => {
            settings.tolerate(Decimal::new(if is_negative { 1 - limit } else { limit - 1 }, scale).into(), out_of_range)
        }
        // The type has room that our values lack, so its limit would be a wrong answer.
        (None, None) => Err(out_of_range()),
    }
}

fn to_year(value: &Value, from: &SqlType, settings: &Settings) -> Result<Value> {
    let year = match value {
        Value::Date(_) | Value::DateTime(_) | Value::Time(_) => to_datetime(value, settings)?
            .map(|micros| temporal::civil_from_days(temporal::split_datetime(micros).0).0.into()),
        Value::Text(_) | Value::Bytes(_) => match to_integer(value, from, false, settings)? {
            0 => value.as_bytes().filter(|text| text.trim_ascii().starts_with(b"0")).map(|_| 2000),
            year => i64::try_from(year).ok(),
        },
        _ => i64::try_from(to_integer(value, from, false, settings)?).ok(),
    };
    match year.map(|year| convert(Value::Int(year), &SqlType::Year)) {
        Some(Ok(year)) => Ok(year),
        _ => settings.tolerate(Value::Null, || Error::truncated("YEAR", value)),
    }
}

/// The datetime that a string or number starts with, and whether that is all of it.
pub(crate) fn read_datetime(value: &Value) -> Option<(ParsedDateTime, bool)> {
    match value.as_bytes() {
        Some(bytes) => temporal::parse_leading_datetime(&String::from_utf8_lossy(bytes)),
        None => temporal::parse_numeric_datetime(&value.to_string()).map(|parsed| (parsed, true)),
    }
}

pub(crate) fn to_datetime(value: &Value, settings: &Settings) -> Result<Option<i64>> {
    let (micros, is_clean) = match *value {
        Value::Date(days) => (Some(i64::from(days) * MICROS_PER_DAY), true),
        Value::DateTime(micros) => (Some(micros), true),
        Value::Time(micros) => {
            let today = settings.time_zone.to_local(settings.now_micros).div_euclid(MICROS_PER_DAY);
            (Some(today * MICROS_PER_DAY + micros), true)
        }
        _ => read_datetime(value).map_or((None, false), |(parsed, is_all)| {
            let local = if parsed.has_offset { settings.time_zone.to_local(parsed.micros) } else { parsed.micros };
            (Some(local).filter(|local| temporal::datetime_in_range(*local)), is_all)
        }),
    };
    if is_clean { Ok(micros) } else { settings.tolerate(micros, || Error::incorrect_datetime(value)) }
}

fn to_time(value: &Value, settings: &Settings) -> Result<Option<i64>> {
    let read = match (value, value.as_bytes()) {
        (Value::Date(_), _) => return Ok(Some(0)),
        (Value::DateTime(micros), _) => return Ok(Some(temporal::split_datetime(*micros).1)),
        (Value::Time(micros), _) => return Ok(Some(*micros)),
        (_, Some(bytes)) => temporal::parse_leading_time(&String::from_utf8_lossy(bytes)),
        // Text past the range becomes its limit, but a number does not.
        _ => temporal::parse_time(&value.to_string())
            .filter(|(micros, _)| micros.abs() < TIME_MICROS_MAX + MICROS_PER_SECOND)
            .map(|time| (time, true)),
    };
    match read {
        Some(((micros, _), true)) => Ok(Some(micros)),
        _ => settings.tolerate(read.map(|((micros, _), _)| micros), || Error::truncated("time", value)),
    }
}
