//! Arithmetic on arrays, one operator at a time.

use arrow_array::ArrayRef;
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};
use coppice_types::{Decimal, SqlType};

use super::{Batch, Lane};
use crate::functions::arithmetic::division_rounds;
use crate::functions::rounding::Direction;

const DECIMAL_LIMIT: u128 = 10_u128.pow(Decimal::DIGITS_MAX as u32);

/// What the first argument is. Unsigned integers are computed as signed ones while they are small enough.
enum Class {
    Signed,
    Unsigned,
    Double,
    Decimal,
}

fn class(batch: &Batch<'_>) -> Class {
    match batch.expr.args()[0].ty() {
        SqlType::Double => Class::Double,
        SqlType::Decimal { .. } => Class::Decimal,
        _ if batch.expr.args().iter().any(|arg| arg.ty().is_unsigned()) => Class::Unsigned,
        _ => Class::Signed,
    }
}

#[inline]
fn is_wide(number: i128) -> bool {
    number != i128::from(number as i64)
}

#[inline]
fn checked_decimal(number: Option<i128>) -> (i128, bool) {
    (number.unwrap_or(0), number.is_none_or(|number| number.unsigned_abs() >= DECIMAL_LIMIT))
}

/// `10^(to - from)`, if that is whole and fits 64 bits.
fn factor(from: u8, to: u8) -> Option<i64> {
    10_i64.checked_pow(to.checked_sub(from)?.into())
}

fn integers(
    batch: &Batch<'_>,
    nulls: Option<NullBuffer>,
    compute: impl Fn(i64, i64) -> (i64, bool),
) -> Option<ArrayRef> {
    let sign_bit_if = |is_unsigned: bool| if is_unsigned { i64::MIN } else { 0 };
    let [left_bit, right_bit] = [0, 1].map(|index| sign_bit_if(batch.expr.args()[index].ty().is_unsigned()));
    let result_bit = sign_bit_if(batch.expr.ty().is_unsigned());
    match class(batch) {
        Class::Signed => batch.zip(nulls, compute),
        Class::Unsigned => batch.zip(nulls, |left, right| {
            let (result, overflows) = compute(left, right);
            (result, overflows | (left & left_bit | right & right_bit | result & result_bit != 0))
        }),
        _ => None,
    }
}

pub(crate) fn doubles(batch: &Batch<'_>, compute: impl Fn(f64, f64) -> f64) -> Option<ArrayRef> {
    batch.zip(batch.nulls(), |left, right| finite(compute(left, right)))
}

pub(crate) fn map_doubles(batch: &Batch<'_>, compute: impl Fn(f64) -> f64) -> Option<ArrayRef> {
    batch.try_map(0, |number| finite(compute(number)))
}

#[inline]
fn finite(number: f64) -> (f64, bool) {
    (number, !number.is_finite())
}

pub(crate) fn sum<const SUBTRACTS: bool>(batch: &Batch<'_>) -> Option<ArrayRef> {
    match class(batch) {
        Class::Double => doubles(batch, |left, right| if SUBTRACTS { left - right } else { left + right }),
        Class::Decimal => {
            let scale = batch.expr.ty().scale();
            let left_factor = i128::from(factor(batch.arg_scale(0), scale)?);
            let right_factor = i128::from(factor(batch.arg_scale(1), scale)? * if SUBTRACTS { -1 } else { 1 });
            let add =
                |left: i128, right: i128| left.checked_mul(left_factor)?.checked_add(right.checked_mul(right_factor)?);
            batch.zip(batch.nulls(), |left, right| checked_decimal(add(left, right)))
        }
        _ => integers(batch, batch.nulls(), |left, right| {
            // Spelled out in bits, since the overflow flag does not vectorise.
            let result = if SUBTRACTS { left.wrapping_sub(right) } else { left.wrapping_add(right) };
            (result, (left ^ result) & (if SUBTRACTS { left } else { result } ^ right) < 0)
        }),
    }
}

pub(crate) fn multiply(batch: &Batch<'_>) -> Option<ArrayRef> {
    match class(batch) {
        Class::Double => doubles(batch, |left, right| left * right),
        Class::Decimal if batch.arg_scale(0) + batch.arg_scale(1) == batch.expr.ty().scale() => {
            // No product of two 64-bit numbers passes 38 digits.
            let narrow =
                |left, right| (i128::from(left as i64) * i128::from(right as i64), is_wide(left) | is_wide(right));
            let wide = |left: i128, right| checked_decimal(left.checked_mul(right));
            batch.zip::<i128, i128, _>(batch.nulls(), narrow).or_else(|| batch.zip(batch.nulls(), wide))
        }
        _ => integers(batch, batch.nulls(), i64::overflowing_mul),
    }
}

/// The NULLs of a division, among them the rows with a zero divisor. `None` if such a row is an error.
fn division_nulls<T: ArrowNativeType>(batch: &Batch<'_>) -> Option<Option<NullBuffer>> {
    let divisors = match batch.lane::<T>(1)? {
        Lane::Constant(divisor) => return (divisor != T::default()).then(|| batch.nulls()),
        Lane::Values(divisors) => divisors,
    };
    let given = batch.nulls();
    let by_zero = NullBuffer::new(BooleanBuffer::collect_bool(batch.rows, |row| divisors[row] != T::default()));
    let nulls = NullBuffer::union(given.as_ref(), Some(&by_zero)).filter(|nulls| nulls.null_count() > 0);
    let count = |nulls: &Option<NullBuffer>| nulls.as_ref().map_or(0, NullBuffer::null_count);
    (!batch.settings.strict || count(&nulls) == count(&given)).then_some(nulls)
}

pub(crate) fn divide(batch: &Batch<'_>) -> Option<ArrayRef> {
    match class(batch) {
        Class::Double => batch.zip(division_nulls::<f64>(batch)?, |left: f64, right: f64| {
            finite(if right == 0.0 { 0.0 } else { left / right })
        }),
        _ => quotient(batch, division_rounds(batch.expr)),
    }
}

/// Of decimals.
pub(crate) fn quotient(batch: &Batch<'_>, rounds: bool) -> Option<ArrayRef> {
    let factor = i128::from(factor(batch.arg_scale(0), batch.expr.ty().scale() + batch.arg_scale(1))?);
    let direction = if rounds { Direction::Nearest } else { Direction::TowardsZero };
    batch.zip(division_nulls::<i128>(batch)?, |dividend: i128, divisor: i128| {
        let scaled = dividend.checked_mul(factor * divisor.signum()).zip(divisor.checked_abs());
        checked_decimal(scaled.map(|(dividend, divisor)| direction.units(dividend, divisor.max(1))))
    })
}

pub(crate) fn integer_divide(batch: &Batch<'_>) -> Option<ArrayRef> {
    integers(batch, division_nulls::<i64>(batch)?, |left, right| {
        left.overflowing_div(if right == 0 { 1 } else { right })
    })
}

pub(crate) fn modulo(batch: &Batch<'_>) -> Option<ArrayRef> {
    integers(batch, division_nulls::<i64>(batch)?, |left, right| {
        left.overflowing_rem(if right == 0 { 1 } else { right })
    })
}

pub(crate) fn bitwise(batch: &Batch<'_>, combine: impl Fn(u64, u64) -> u64) -> Option<ArrayRef> {
    batch.zip(batch.nulls(), |left, right| (combine(left, right), false))
}

pub(crate) fn minus(batch: &Batch<'_>) -> Option<ArrayRef> {
    match class(batch) {
        Class::Double => batch.map(0, |number: f64| -number),
        Class::Decimal => batch.map(0, i128::wrapping_neg),
        Class::Signed => batch.try_map(0, i64::overflowing_neg),
        Class::Unsigned => batch.try_map(0, |number: i64| (number.wrapping_neg(), number < 0)),
    }
}

pub(crate) fn absolute(batch: &Batch<'_>) -> Option<ArrayRef> {
    match class(batch) {
        Class::Double => batch.map(0, f64::abs),
        Class::Decimal => batch.map(0, i128::wrapping_abs),
        Class::Signed => batch.try_map(0, i64::overflowing_abs),
        Class::Unsigned => batch.array(0).cloned(),
    }
}

pub(crate) fn round(batch: &Batch<'_>, direction: Direction) -> Option<ArrayRef> {
    let digits = i64::try_from(batch.constant(1)?.as_integer()?).ok()?;
    let ty = batch.expr.ty();
    match class(batch) {
        Class::Double => map_doubles(batch, direction.doubles(digits)),
        Class::Decimal if digits >= ty.scale().into() => {
            let unit = i128::from(factor(ty.scale(), batch.arg_scale(0))?);
            if ty.is_integer() {
                return batch.try_map(0, |number| (direction.units(number, unit) as i64, is_wide(number)));
            }
            batch.map(0, |number| direction.units(number, unit))
        }
        _ => None,
    }
}
