//! Storing a value in a column, by the rules of MySQL's strict mode: digits past the scale are rounded, and
//! whatever else would be lost is an error.

use crate::temporal::{self, MICROS_PER_DAY, TIME_MICROS_MAX};
use crate::{Decimal, SqlType, Text, Value, json, write_text};

/// Why a value does not fit. MySQL has an error code for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    OutOfRange,
    TooLong,
    /// It cannot be read as this type.
    Malformed,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{value}' {} {ty}", match misfit {
    Misfit::OutOfRange => "is out of range for",
    Misfit::TooLong => "is too long for",
    Misfit::Malformed => "is not a valid",
})]
pub struct ConvertError {
    pub misfit: Misfit,
    /// The start of the value.
    pub value: String,
    pub ty: SqlType,
}

impl ConvertError {
    pub fn new(misfit: Misfit, value: &Value, ty: &SqlType) -> Self {
        const SHOWN_CHARACTERS: usize = 128;
        Self { misfit, value: value.to_string().chars().take(SHOWN_CHARACTERS).collect(), ty: ty.clone() }
    }
}

/// The value as a column of type `ty` stores it. NULL stays NULL.
pub fn convert(value: Value, ty: &SqlType) -> Result<Value, ConvertError> {
    match (&value, ty) {
        (Value::Null, _) => return Ok(value),
        // Most text is far below its limit, and passes without a copy or a count.
        (Value::Text(text), SqlType::VarChar(length)) if text.len() <= *length as usize => return Ok(value),
        (Value::Text(text), SqlType::Text(size)) if text.len() <= size.max_bytes() => return Ok(value),
        _ => {}
    }
    converted(&value, ty).map_err(|misfit| ConvertError::new(misfit, &value, ty))
}

fn converted(value: &Value, ty: &SqlType) -> Result<Value, Misfit> {
    let require = |holds: bool, value: Value| if holds { Ok(value) } else { Err(Misfit::OutOfRange) };
    match ty {
        SqlType::Null => Err(Misfit::Malformed),
        SqlType::Truth | SqlType::Boolean | SqlType::Int { .. } => within_range(to_integer(value)?, ty),
        SqlType::Bit(_) => match value.as_bytes() {
            Some(bytes) => within_range(big_endian(bytes)?, ty),
            None => within_range(to_integer(value)?, ty),
        },
        SqlType::Year => to_year(value),
        SqlType::Float => {
            // Rounding text to a double first could land on the other neighbour.
            let parsed = value.as_str().and_then(|text| text.trim_ascii().parse::<f32>().ok());
            let wide = to_double(value)?;
            let number = parsed.unwrap_or(wide as f32);
            require(number.is_finite() || !wide.is_finite(), Value::Float(number))
        }
        SqlType::Double => to_double(value).map(Value::Double),
        SqlType::Decimal { precision, scale } => {
            let decimal = to_decimal(value, *scale)?;
            require(decimal.fits(*precision), Value::Decimal(decimal))
        }
        SqlType::Date => {
            let days = temporal::split_datetime(temporal::round_datetime(to_datetime(value)?, 0)).0;
            require(temporal::DAYS.contains(&days), Value::Date(days))
        }
        SqlType::DateTime(digits) | SqlType::Timestamp(digits) => {
            let micros = temporal::round_datetime(to_datetime(value)?, *digits);
            require(temporal::datetime_in_range(micros), Value::DateTime(micros))
        }
        SqlType::Time(digits) => {
            let micros = temporal::round_time(to_time(value)?, *digits);
            require(micros.abs() <= TIME_MICROS_MAX, Value::Time(micros))
        }
        SqlType::Char(length) => within_length(to_text(value)?.trim_end_matches(' '), *length),
        SqlType::VarChar(length) => within_length(&to_text(value)?, *length),
        SqlType::Text(size) => {
            Some(to_text(value)?).filter(|text| text.len() <= size.max_bytes()).map(Value::Text).ok_or(Misfit::TooLong)
        }
        SqlType::Binary(length) => to_bytes(value, *length as usize).map(|mut bytes| {
            bytes.resize(*length as usize, 0);
            bytes.into()
        }),
        SqlType::VarBinary(length) => to_bytes(value, *length as usize).map(Value::from),
        SqlType::Blob(size) => to_bytes(value, size.max_bytes()).map(Value::from),
        SqlType::Enum(labels) => to_label(value, labels),
        SqlType::Set(labels) => to_label_set(value, labels),
        SqlType::Json => {
            let text = value.as_str().ok_or(Misfit::Malformed)?;
            json::normalise(text).map(Value::from).map_err(|_| Misfit::Malformed)
        }
    }
}

fn within_range(number: i128, ty: &SqlType) -> Result<Value, Misfit> {
    let fits = ty.integer_range().is_some_and(|range| range.contains(&number));
    Value::from_stored_integer(number, ty).filter(|_| fits).ok_or(Misfit::OutOfRange)
}

/// Spaces past the limit are dropped, as in MySQL.
fn within_length(text: &str, characters: u32) -> Result<Value, Misfit> {
    if text.len() <= characters as usize {
        return Ok(text.into());
    }
    let end = text.char_indices().nth(characters as usize).map_or(text.len(), |(end, _)| end);
    if text[end..].bytes().all(|byte| byte == b' ') { Ok(text[..end].into()) } else { Err(Misfit::TooLong) }
}

fn big_endian(bytes: &[u8]) -> Result<i128, Misfit> {
    bytes
        .iter()
        .try_fold(0_i128, |number, byte| number.checked_mul(256).map(|number| number + i128::from(*byte)))
        .ok_or(Misfit::TooLong)
}

fn to_integer(value: &Value) -> Result<i128, Misfit> {
    match value {
        Value::Int(number) => Ok((*number).into()),
        Value::UInt(number) => Ok((*number).into()),
        Value::Float(_) | Value::Double(_) => {
            let number = to_double(value)?;
            if number.is_finite() { Ok(number.round_ties_even() as i128) } else { Err(Misfit::OutOfRange) }
        }
        _ => to_decimal(value, 0).map(Decimal::unscaled),
    }
}

fn to_year(value: &Value) -> Result<Value, Misfit> {
    let year = match value {
        Value::Date(_) | Value::DateTime(_) => {
            temporal::civil_from_days(temporal::split_datetime(to_datetime(value)?).0).0.into()
        }
        _ => to_integer(value)?,
    };
    match year {
        0 if value.as_str().is_some_and(|text| text.trim_ascii().len() < 4) => Ok(Value::Int(2000)),
        0 | 1901..=2155 => Ok(Value::Int(year as i64)),
        1..=69 => Ok(Value::Int(year as i64 + 2000)),
        70..=99 => Ok(Value::Int(year as i64 + 1900)),
        _ => Err(Misfit::OutOfRange),
    }
}

fn to_decimal(value: &Value, scale: u8) -> Result<Decimal, Misfit> {
    let scaled = match value {
        Value::Int(number) => Decimal::new((*number).into(), 0).rescale(scale),
        Value::UInt(number) => Decimal::new((*number).into(), 0).rescale(scale),
        Value::Decimal(decimal) => decimal.rescale(scale),
        _ => Decimal::parse_rounded(numeral(value)?.trim_ascii(), scale).ok_or(Misfit::Malformed)?,
    };
    scaled.ok_or(Misfit::OutOfRange)
}

fn to_double(value: &Value) -> Result<f64, Misfit> {
    match value {
        Value::Int(number) => Ok(*number as f64),
        Value::UInt(number) => Ok(*number as f64),
        Value::Float(number) => Ok((*number).into()),
        Value::Double(number) => Ok(*number),
        Value::Decimal(decimal) => Ok(decimal.to_f64()),
        _ => {
            let text = numeral(value)?;
            match text.trim_ascii().parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(number),
                // Rust reads `inf` and `nan`, which SQL does not.
                Ok(_) if text.bytes().any(|byte| byte.is_ascii_digit()) => Err(Misfit::OutOfRange),
                _ => Err(Misfit::Malformed),
            }
        }
    }
}

/// The text of a value as a number: 2024-01-31 counts as 20240131.
fn numeral(value: &Value) -> Result<Text, Misfit> {
    let mut text = to_text(value)?;
    match value {
        Value::Date(_) | Value::DateTime(_) => text.retain(|character| !matches!(character, '-' | ' ' | ':')),
        Value::Time(_) => text.retain(|character| character != ':'),
        _ => {}
    }
    Ok(text)
}

fn to_datetime(value: &Value) -> Result<i64, Misfit> {
    match value {
        Value::Date(days) => i64::from(*days).checked_mul(MICROS_PER_DAY).ok_or(Misfit::OutOfRange),
        Value::DateTime(micros) => Ok(*micros),
        Value::Time(_) => Err(Misfit::Malformed),
        _ => {
            let parse =
                if value.as_bytes().is_some() { temporal::parse_datetime } else { temporal::parse_numeric_datetime };
            parse(&to_text(value)?).map(|parsed| parsed.micros).ok_or(Misfit::Malformed)
        }
    }
}

fn to_time(value: &Value) -> Result<i64, Misfit> {
    match value {
        Value::Date(_) => Ok(0),
        Value::DateTime(micros) => Ok(temporal::split_datetime(*micros).1),
        Value::Time(micros) => Ok(*micros),
        _ => temporal::parse_time(&to_text(value)?).map(|(micros, _)| micros).ok_or(Misfit::Malformed),
    }
}

fn to_text(value: &Value) -> Result<Text, Misfit> {
    match value {
        Value::Text(text) => Ok(text.clone()),
        Value::Bytes(bytes) => Text::from_utf8(bytes).map_err(|_| Misfit::Malformed),
        _ => Ok(value.to_string().into()),
    }
}

fn to_bytes(value: &Value, length_max: usize) -> Result<Vec<u8>, Misfit> {
    let mut bytes = Vec::new();
    write_text(value, &value.natural_type(), &mut bytes);
    if bytes.len() <= length_max { Ok(bytes) } else { Err(Misfit::TooLong) }
}

/// Text must be digits alone, and a number loses its fraction.
fn label_number(value: &Value) -> Option<i128> {
    match value.as_bytes() {
        Some(digits) => str::from_utf8(digits.trim_ascii()).ok()?.parse().ok(),
        None => value.as_integer().or_else(|| Some(to_double(value).ok()? as i128)),
    }
}

/// A number that is no label is a position, counted from 1.
fn to_label(value: &Value, labels: &[String]) -> Result<Value, Misfit> {
    let by_name = match value.as_bytes() {
        Some(bytes) => labels.iter().find(|label| label.as_bytes() == bytes.trim_ascii_end()),
        None => None,
    };
    let by_position = || labels.get(usize::try_from(label_number(value)?).ok()?.checked_sub(1)?);
    by_name.or_else(by_position).map(|label| label.as_str().into()).ok_or(Misfit::Malformed)
}

/// A number is a mask with a bit for each label.
fn to_label_set(value: &Value, labels: &[String]) -> Result<Value, Misfit> {
    let by_names = |text: &str| {
        let position = |part: &str| labels.iter().position(|label| label == part.trim_end_matches(' '));
        text.split(',')
            .try_fold(0_i128, |mask, part| Some(mask | 1 << position(part)?))
            .or(text.is_empty().then_some(0))
    };
    let mask = value.as_str().and_then(by_names).or_else(|| label_number(value)).ok_or(Misfit::Malformed)?;
    if mask < 0 || mask >> labels.len() != 0 {
        return Err(Misfit::Malformed);
    }
    let chosen = labels.iter().enumerate().filter(|(position, _)| mask >> position & 1 == 1);
    Ok(chosen.map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(",").into())
}
