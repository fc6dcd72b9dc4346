//! Moving a comparison into a column's own type, so that pruning and key lookups can use it.

use std::cmp::Ordering;

use coppice_types::temporal::{self, MICROS_PER_DAY};
use coppice_types::{Decimal, SqlType, Value};

use super::common::whole_digits;
use crate::tree::Note;
use crate::{Comparison, Expr, Op};

/// What `column op value` comes to for the rows in which the column is not NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Narrowed {
    /// The same as this comparison with a value of the column's type, or with NULL.
    Compare(Comparison, Value),
    /// No value of the column's type is equal, so `=` is always false and `<>` always true.
    Always(bool),
}

/// Restates `column op value` for a column of type `ty`, where `value` is what the right side of a comparison
/// evaluated to and the left side is `Expr::compared_column`. `None` if that cannot be done exactly.
pub fn narrow(comparison: Comparison, value: &Value, ty: &SqlType) -> Option<Narrowed> {
    use Comparison::{Eq, Gt, GtEq, Lt, LtEq, NotEq, NullSafeEq};
    let (nearest, side) = nearest(value, ty)?;
    let comparison = match (comparison, side) {
        (_, Ordering::Equal) => comparison,
        (Eq | NullSafeEq | NotEq, _) => return Some(Narrowed::Always(comparison == NotEq)),
        (Lt | LtEq, Ordering::Less) => LtEq,
        (Lt | LtEq, Ordering::Greater) => Lt,
        (Gt | GtEq, Ordering::Less) => Gt,
        (Gt | GtEq, Ordering::Greater) => GtEq,
    };
    Some(Narrowed::Compare(comparison, nearest))
}

/// A value of type `ty` with no other between it and `value`, and how it compares with `value`.
fn nearest(value: &Value, ty: &SqlType) -> Option<(Value, Ordering)> {
    let nearest = match (value, ty) {
        (Value::Null, _) | (Value::Double(_), SqlType::Double) | (Value::Float(_), SqlType::Float) => value.clone(),
        (Value::Date(_), SqlType::Date) => value.clone(),
        (Value::Text(_), _) if ty.is_text() => value.clone(),
        (Value::Bytes(_), _) if ty.is_binary() => value.clone(),
        (Value::Bytes(bytes), _) if ty.is_text() => str::from_utf8(bytes).ok()?.into(),
        (Value::Double(wide), SqlType::Float) => {
            let number = (*wide as f32).clamp(f32::MIN, f32::MAX);
            return Some((Value::Float(number), f64::from(number).partial_cmp(wide)?));
        }
        (Value::DateTime(micros), SqlType::Date) => {
            let days = temporal::split_datetime(*micros).0;
            return Some((Value::Date(days), (i64::from(days) * MICROS_PER_DAY).cmp(micros)));
        }
        (Value::DateTime(micros), SqlType::DateTime(digits) | SqlType::Timestamp(digits))
        | (Value::Time(micros), SqlType::Time(digits)) => {
            let floor = micros - micros.rem_euclid(10_i64.pow(6 - u32::from(*digits)));
            return Some((Value::from_stored_integer(floor.into(), ty)?, floor.cmp(micros)));
        }
        (Value::Double(number), _) => {
            let range = ty.integer_range()?;
            let floor = (number.floor() as i128).clamp(*range.start(), *range.end());
            return Some((Value::from_stored_integer(floor, ty)?, (floor as f64).partial_cmp(number)?));
        }
        (Value::Decimal(number), _) => return nearest_exact(*number, ty),
        _ => return nearest_exact(Decimal::new(value.as_integer()?, 0), ty),
    };
    Some((nearest, Ordering::Equal))
}

fn nearest_exact(number: Decimal, ty: &SqlType) -> Option<(Value, Ordering)> {
    let range = match ty {
        SqlType::Decimal { precision, .. } => {
            let limit = Decimal::power_of_ten((*precision).min(Decimal::DIGITS_MAX).into())?;
            1 - limit..=limit - 1
        }
        _ => ty.integer_range()?,
    };
    let unscaled = number.rescale(ty.scale()).map_or(number.unscaled().signum() * i128::MAX, Decimal::unscaled);
    let unscaled = unscaled.clamp(*range.start(), *range.end());
    Some((Value::from_stored_integer(unscaled, ty)?, Decimal::new(unscaled, ty.scale()).compare(number)))
}

impl Expr {
    /// The column that this side of a comparison or IN list is, perhaps under a cast that keeps its order and
    /// loses nothing. `narrow` then gives the other side's value in the column's type.
    pub fn compared_column(&self) -> Option<usize> {
        self.before_exact_cast().unwrap_or(self).as_column()
    }

    pub(super) fn before_exact_cast(&self) -> Option<&Self> {
        let source = self.args().first().filter(|_| *self.op() == Op::Cast && self.note != Note::HidesDigits)?;
        let (from, to) = (source.ty(), self.ty());
        let is_exact = match (from, to) {
            (SqlType::Float, SqlType::Double) | (SqlType::Date, SqlType::DateTime(_)) => true,
            (_, SqlType::Double) => from.is_integer() && whole_digits(from) <= 15,
            (_, SqlType::Decimal { scale, .. }) => {
                let is_exact = from.is_integer() || matches!(from, SqlType::Decimal { .. });
                is_exact && from.scale() <= *scale && whole_digits(from) <= whole_digits(to)
            }
            (_, SqlType::Year) => false,
            _ => match (from.integer_range(), to.integer_range()) {
                (Some(narrow), Some(wide)) => wide.contains(narrow.start()) && wide.contains(narrow.end()),
                _ => from.is_text() && to.is_binary(),
            },
        };
        is_exact.then_some(source)
    }
}
