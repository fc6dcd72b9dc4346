//! Casts of arrays of numbers, dates and times.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::DataType;
use coppice_types::temporal::{self, MICROS_PER_DAY};
use coppice_types::{Decimal, SqlType, value_at, write_mysql_text};

use super::{Batch, strings, unless_declined};
use crate::TimeZone;
use crate::functions::rounding::Direction;

pub(super) fn cast(batch: &Batch<'_>) -> Option<ArrayRef> {
    use SqlType::{Date, DateTime, Double, Float, Json, Time, Timestamp, Year};
    let (array, from, to) = (batch.array(0)?, batch.expr.args()[0].ty(), batch.expr.ty());
    let is_timestamp = |ty: &SqlType| matches!(ty, Timestamp(_));
    if is_timestamp(from) != is_timestamp(to) && batch.settings.time_zone != TimeZone::UTC {
        return None;
    }
    let keeps_digits = from.scale() <= to.scale();
    match (from, to) {
        (_, Json | Year) | (SqlType::Null | SqlType::Bit(_), _) => None,
        _ if from.is_text() && to.is_text() || from.is_binary() && to.is_binary() => Some(array.clone()),
        _ if from.is_text() && to.is_binary() => {
            Some(std::sync::Arc::<BinaryViewArray>::new(array.as_string_view().clone().to_binary_view()))
        }
        _ if to.is_text() && (from.is_numeric() || from.is_temporal()) => strings::build(batch, |row, out| {
            write_mysql_text(&value_at(array.as_ref(), row), from, out);
            Some(())
        }),
        (DateTime(_) | Timestamp(_), DateTime(_) | Timestamp(_)) | (Time(_), Time(_)) if keeps_digits => {
            Some(array.clone())
        }
        (Date, DateTime(_) | Timestamp(_)) => batch.map(0, |days: i32| i64::from(days).wrapping_mul(MICROS_PER_DAY)),
        (DateTime(_) | Timestamp(_), Date) => batch.map(0, |micros| temporal::split_datetime(micros).0),
        (DateTime(_) | Timestamp(_), Time(_)) if keeps_digits => {
            batch.map(0, |micros| temporal::split_datetime(micros).1)
        }
        (Float, Double) => batch.map(0, |number: f32| f64::from(number)),
        (Double, _) if *to == SqlType::BIGINT => {
            batch.try_map(0, |number: f64| (number.round_ties_even() as i64, number.abs() >= 9e18))
        }
        (SqlType::Decimal { scale, .. }, _) => from_decimals(batch, *scale, to),
        _ if from.is_integer() => from_integers(batch, from, to),
        _ => None,
    }
}

/// An array of any integer type in 64 bits. A BIGINT UNSIGNED keeps its bits.
pub(super) fn widened(batch: &Batch<'_>, index: usize) -> Option<ScalarBuffer<i64>> {
    fn from<T: ArrowNativeType + Into<i64>>(batch: &Batch<'_>, index: usize) -> Option<ScalarBuffer<i64>> {
        Some(batch.values::<T>(index)?.iter().map(|number| (*number).into()).collect())
    }
    let array = batch.array(index)?;
    match array.data_type() {
        DataType::Boolean => Some(array.as_boolean().values().iter().map(i64::from).collect()),
        DataType::Int8 => from::<i8>(batch, index),
        DataType::Int16 => from::<i16>(batch, index),
        DataType::Int32 | DataType::Date32 => from::<i32>(batch, index),
        DataType::UInt8 => from::<u8>(batch, index),
        DataType::UInt16 => from::<u16>(batch, index),
        DataType::UInt32 => from::<u32>(batch, index),
        DataType::Int64 | DataType::UInt64 | DataType::Timestamp(..) | DataType::Duration(_) => batch.values(index),
        _ => None,
    }
}

fn from_integers(batch: &Batch<'_>, from: &SqlType, to: &SqlType) -> Option<ArrayRef> {
    fn convert<R: ArrowNativeType>(batch: &Batch<'_>, compute: impl Fn(i64) -> (R, bool)) -> Option<ArrayRef> {
        batch.finish(unless_declined(widened(batch, 0)?.iter().map(|number| compute(*number)))?, batch.nulls())
    }
    let is_unsigned = from.is_unsigned();
    match to.arrow() {
        DataType::Int64 | DataType::UInt64 => batch.finish(widened(batch, 0)?, batch.nulls()),
        DataType::Int32 | DataType::UInt32 => convert(batch, |number| (number as i32, false)),
        DataType::Int16 | DataType::UInt16 => convert(batch, |number| (number as i16, false)),
        DataType::Float64 => {
            convert(batch, |number| (if is_unsigned { number as u64 as f64 } else { number as f64 }, false))
        }
        DataType::Decimal128(precision, scale) => {
            let (factor, limit) = (10_i64.checked_pow(scale as u32)?, Decimal::power_of_ten(precision.into())? as u128);
            convert(batch, |number| {
                let scaled =
                    if is_unsigned { i128::from(number as u64) } else { i128::from(number) } * i128::from(factor);
                (scaled, scaled.unsigned_abs() >= limit)
            })
        }
        _ => None,
    }
}

fn from_decimals(batch: &Batch<'_>, scale: u8, to: &SqlType) -> Option<ArrayRef> {
    let unit = Decimal::power_of_ten(scale.abs_diff(to.scale()).into())?;
    match to.arrow() {
        // While both operands are exact, one division rounds correctly.
        DataType::Float64 if scale <= 22 => {
            let unit = unit as f64;
            let quickly =
                batch.try_map(0, |number: i128| (number as i64 as f64 / unit, number.unsigned_abs() >= 1 << 53));
            quickly.or_else(|| batch.map(0, |number| Decimal::new(number, scale).to_f64()))
        }
        DataType::Int64 => batch.try_map(0, |number| {
            let whole = i64::try_from(Direction::Nearest.units(number, unit));
            (whole.unwrap_or(0), whole.is_err())
        }),
        DataType::Decimal128(precision, _) => {
            let limit = Decimal::power_of_ten(precision.into())?;
            if to.scale() >= scale {
                let limit = (limit / unit) as u128;
                return batch.try_map(0, |number: i128| (number.wrapping_mul(unit), number.unsigned_abs() >= limit));
            }
            batch.try_map(0, |number| {
                let rounded = Direction::Nearest.units(number, unit);
                (rounded, rounded.abs() >= limit)
            })
        }
        _ => None,
    }
}
