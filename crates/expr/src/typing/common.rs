//! The sizes of types, and the type that holds the values of several.

use coppice_types::{IntSize, SqlType};

/// A FLOAT holds every integer of this many digits.
pub(super) const FLOAT_DIGITS: u8 = 7;

/// The type of a UNION's column, or of a CASE, whose branches have these types.
pub fn common_type<'a>(types: impl IntoIterator<Item = &'a SqlType>) -> SqlType {
    types.into_iter().fold(SqlType::Null, |common, ty| merged(&common, ty))
}

fn merged(left: &SqlType, right: &SqlType) -> SqlType {
    use SqlType::{Bit, Double, Float, Null, Time, Timestamp};
    let scale = left.scale().max(right.scale());
    match (left, right) {
        (Null, only) | (only, Null) => only.clone(),
        _ if left == right => left.clone(),
        (Bit(left), Bit(right)) => Bit(*left.max(right)),
        (Float, other) | (other, Float) if other.is_integer() && whole_digits(other) <= FLOAT_DIGITS => Float,
        (Float | Double, other) | (other, Float | Double) if other.is_numeric() => Double,
        _ if left.is_numeric() && right.is_numeric() => integer_holding(left, right)
            .unwrap_or_else(|| decimal_type(whole_digits(left).max(whole_digits(right)), scale)),
        (Time(_), Time(_)) => Time(scale),
        (Timestamp(_), Timestamp(_)) => Timestamp(scale),
        _ if left.is_temporal() && right.is_temporal() => SqlType::DateTime(scale),
        _ => {
            let is_binary = is_binary_string(left) || is_binary_string(right);
            let length = |ty: &SqlType| char_length_max(ty) * if is_binary && ty.is_text() { 4 } else { 1 };
            string_type(length(left).max(length(right)), is_binary)
        }
    }
}

fn integer_holding(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    let (left, right) = (left.integer_range()?, right.integer_range()?);
    let (min, max) = (*left.start().min(right.start()), *left.end().max(right.end()));
    [IntSize::Tiny, IntSize::Small, IntSize::Medium, IntSize::Regular, IntSize::Big]
        .into_iter()
        .map(|size| SqlType::Int { size, unsigned: min >= 0 })
        .find(|ty| ty.integer_range().is_some_and(|range| range.contains(&min) && range.contains(&max)))
}

/// How many digits an exact number, or a date or time read as one, may have before the point.
pub(crate) fn whole_digits(ty: &SqlType) -> u8 {
    match ty {
        SqlType::Decimal { precision, scale } => precision.saturating_sub(*scale),
        SqlType::Date => 8,
        SqlType::Time(_) => 7,
        SqlType::DateTime(_) | SqlType::Timestamp(_) => 14,
        _ => ty.integer_range().map_or(0, |range| range.end().ilog10() as u8 + 1),
    }
}

/// Within the 65 digits that MySQL's types may declare.
pub(crate) fn decimal_type(whole_digits: u8, scale: u8) -> SqlType {
    SqlType::Decimal { precision: whole_digits.saturating_add(scale).clamp(1, 65), scale }
}

/// Whether its values are bytes when a string is wanted.
pub(crate) fn is_binary_string(ty: &SqlType) -> bool {
    ty.is_binary() || matches!(ty, SqlType::Bit(_))
}

/// The most characters, or bytes, that a value has when it is written out.
pub(crate) fn char_length_max(ty: &SqlType) -> u64 {
    let fraction = u64::from(ty.scale()) + u64::from(ty.scale() > 0);
    let label_length = |label: &String| label.chars().count() as u64;
    match ty {
        SqlType::Null => 0,
        SqlType::Char(length) | SqlType::VarChar(length) | SqlType::Binary(length) | SqlType::VarBinary(length) => {
            (*length).into()
        }
        SqlType::Text(size) | SqlType::Blob(size) => size.max_bytes() as u64,
        SqlType::Json => SqlType::CELL_BYTES_MAX as u64,
        SqlType::Enum(labels) => labels.iter().map(label_length).max().unwrap_or(0),
        SqlType::Set(labels) => labels.iter().map(|label| label_length(label) + 1).sum(),
        SqlType::Float | SqlType::Double => 34,
        SqlType::Date | SqlType::Time(_) => 10 + fraction,
        SqlType::DateTime(_) | SqlType::Timestamp(_) => 19 + fraction,
        _ => 1 + u64::from(whole_digits(ty).max(1)) + fraction,
    }
}

/// A type for strings of up to `length` characters, or bytes.
pub(crate) fn string_type(length: u64, is_binary: bool) -> SqlType {
    match (length, is_binary) {
        (..=16_383, false) => SqlType::VarChar(length as u32),
        (..=16_383, true) => SqlType::VarBinary(length as u32),
        (_, false) => SqlType::LONGTEXT,
        (_, true) => SqlType::LONGBLOB,
    }
}
