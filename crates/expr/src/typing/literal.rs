//! Literals, and the types that MySQL gives their spellings.

use coppice_types::{Decimal, SqlType, Value, temporal};

use super::{decimal_type, string_type};
use crate::tree::Note;
use crate::{Error, Expr, Result};

impl Expr {
    /// A value with the type that it would have if it were written in a query.
    pub fn literal(value: impl Into<Value>) -> Self {
        let value = value.into();
        let ty = match &value {
            Value::Decimal(decimal) => decimal_type(digits_before_point(*decimal), decimal.scale()),
            Value::Text(text) => string_type(text.chars().count() as u64, false),
            Value::Bytes(bytes) => string_type(bytes.len() as u64, true),
            _ => value.natural_type(),
        };
        Self::typed_literal(value, ty)
    }

    pub fn null() -> Self {
        Self::literal(Value::Null)
    }

    /// TRUE or FALSE.
    pub fn boolean(truth: bool) -> Self {
        Self::typed_literal(truth.into(), SqlType::Truth)
    }

    /// A number as written: an integer, an exact decimal if it has a point, or a double if it has an exponent.
    pub fn number(text: &str) -> Result<Self> {
        let value = if text.contains(['e', 'E']) {
            let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
            number.map(Value::Double).ok_or_else(|| {
                Error::new(1367, "22007", format!("Illegal double '{text}' value found during parsing"))
            })?
        } else if let Ok(integer) = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::UInt)) {
            integer
        } else {
            let too_long = || Error::unsupported(format_args!("exact numbers of more than 38 digits: {text:.80}"));
            Value::Decimal(Decimal::parse(text).ok_or_else(too_long)?)
        };
        Ok(Self::literal(value))
    }

    /// The digits of `X'4A'` or `0x4A`.
    pub fn hexadecimal(digits: &str) -> Result<Self> {
        let bytes = hex::decode(format!("{}{digits}", "0".repeat(digits.len() % 2)));
        Ok(Self::numeric_bytes(bytes.map_err(|_| Error::syntax(format_args!("X'{digits:.80}' is not hexadecimal")))?))
    }

    /// The digits of `B'101'` or `0b101`.
    pub fn bits(digits: &str) -> Result<Self> {
        if digits.contains(|digit| !matches!(digit, '0' | '1')) {
            return Err(Error::syntax(format_args!("B'{digits:.80}' is not binary")));
        }
        let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | (bit - b'0'));
        Ok(Self::numeric_bytes(digits.as_bytes().rchunks(8).rev().map(byte).collect()))
    }

    fn numeric_bytes(bytes: Vec<u8>) -> Self {
        let mut literal = Self::literal(bytes);
        literal.note = Note::NumericBytes;
        literal
    }

    /// `DATE '...'`, `TIME '...'` or `TIMESTAMP '...'`, as `kind` says. The text decides the fractional digits.
    pub fn temporal(kind: &SqlType, text: &str) -> Result<Self> {
        let (name, literal) = match (kind, temporal::parse_datetime(text)) {
            (SqlType::Date, parsed) => {
                let date = parsed.filter(|parsed| !parsed.has_time);
                ("DATE", date.map(|date| (crate::cast::date_of(date.micros), SqlType::Date)))
            }
            (SqlType::Time(_), _) => {
                let time = temporal::parse_time(text).filter(|(micros, _)| micros.abs() <= temporal::TIME_MICROS_MAX);
                ("TIME", time.map(|(micros, digits)| (Value::Time(micros), SqlType::Time(digits))))
            }
            (_, Some(parsed)) if parsed.has_offset => {
                return Ok(Self::literal(text).cast(&SqlType::DateTime(parsed.fraction_digits)));
            }
            (_, parsed) => {
                let datetime = parsed.filter(|parsed| parsed.has_time);
                ("DATETIME", datetime.map(|at| (Value::DateTime(at.micros), SqlType::DateTime(at.fraction_digits))))
            }
        };
        let (value, ty) =
            literal.ok_or_else(|| Error::new(1525, "HY000", format!("Incorrect {name} value: '{text}'")))?;
        Ok(Self::typed_literal(value, ty))
    }
}

pub(super) fn digits_before_point(number: Decimal) -> u8 {
    let digits = number.unscaled().unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    digits.saturating_sub(number.scale()).max(u8::from(number.scale() < Decimal::DIGITS_MAX))
}
