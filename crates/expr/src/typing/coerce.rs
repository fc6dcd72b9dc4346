//! Casts: those a query writes, and those that turn an operand into the kind of value an operator wants.

use coppice_types::{Decimal, SqlType, Value, temporal};

use super::literal::digits_before_point;
use super::{char_length_max, common, decimal_type, is_binary_string, string_type};
use crate::function::Function;
use crate::functions::{json, strings};
use crate::tree::Note;
use crate::{Error, Expr, Op, Result};

/// MySQL gives a double that a function computed 22 characters, and past them uses an exponent.
static COMPUTED_DOUBLE_TEXT: Function = Function::internal("double_text", |call| {
    let text = call.value(0).to_string();
    Ok(if text.len() > 22 { format!("{:e}", call.double(0)) } else { text }.into())
});

impl Expr {
    /// This value as type `to`, which for integers and strings is wide enough: see `common_type`.
    pub fn cast(self, to: &SqlType) -> Self {
        if self.ty() == to {
            return self;
        }
        if to.is_text() && *self.ty() == SqlType::Double && matches!(self.op(), Op::Call(_)) {
            return COMPUTED_DOUBLE_TEXT.node(vec![self], to.clone());
        }
        let source = match to {
            _ if to.is_numeric() && self.note == Note::NumericBytes => self.numeric(),
            _ if to.is_numeric() => self.unrounded(),
            _ => self,
        };
        if source.ty() == to { source } else { Self::node(Op::Cast, vec![source], to.clone()) }
    }

    /// `CAST(self AS to)`. SIGNED and UNSIGNED are the two BIGINT types; CHAR(n) and BINARY(n) cut to their length,
    /// and without one are LONGTEXT and LONGBLOB.
    pub fn explicit_cast(self, to: &SqlType) -> Result<Self> {
        let too_big =
            |what: &str, size: u8, max: u8| format!("Too big {what} {size} specified for CAST. Maximum is {max}.");
        Ok(match *to {
            SqlType::Decimal { precision: size @ 66.., .. } => {
                return Err(Error::new(1426, "42000", too_big("precision", size, 65)));
            }
            SqlType::Decimal { scale: size @ 31.., .. } => {
                return Err(Error::new(1425, "42000", too_big("scale", size, 30)));
            }
            SqlType::Decimal { precision, scale } if scale > precision => {
                return Err(Error::new(1427, "42000", "For decimal(M,D), M must be >= D"));
            }
            SqlType::Time(size @ 7..) | SqlType::DateTime(size @ 7..) => {
                return Err(Error::new(1426, "42000", too_big("precision", size, 6)));
            }
            SqlType::Char(length) | SqlType::VarChar(length) => strings::cut(self.string(false), length),
            SqlType::Binary(length) | SqlType::VarBinary(length) => strings::cut(self.string(true), length),
            SqlType::Timestamp(digits) => return self.explicit_cast(&SqlType::DateTime(digits)),
            SqlType::Enum(_) | SqlType::Set(_) | SqlType::Bit(_) => {
                return Err(Error::unsupported(format_args!("CAST to {to}")));
            }
            SqlType::Year => self.cast(to),
            SqlType::Json if *self.ty() == SqlType::Truth => self.json_value(),
            SqlType::Json => self.cast(to),
            _ if to.is_integer() => self.cast(&bigint(to.is_unsigned())),
            _ if to.is_text() || to.is_binary() => {
                let ty = string_type(
                    char_length_max(self.ty()) * if to.is_binary() && self.ty().is_text() { 4 } else { 1 },
                    to.is_binary(),
                );
                self.cast(&ty)
            }
            _ => self.cast(to),
        })
    }

    /// What ORDER BY sorts by: an ENUM's position, a SET's mask, JSON's order by type and value, or the value itself.
    pub fn sort_key(self) -> Self {
        match self.ty() {
            SqlType::Enum(_) | SqlType::Set(_) => self.cast(&SqlType::BIGINT_UNSIGNED),
            SqlType::Json => json::order_key(self),
            _ => self,
        }
    }

    /// As arithmetic reads it: a BIGINT of either sign, a DECIMAL or a DOUBLE.
    pub(crate) fn numeric(self) -> Self {
        if let (Note::NumericBytes, Some(Value::Bytes(bytes))) = (self.note, self.as_literal()) {
            return Self::literal(bytes.iter().fold(0_u64, |number, byte| number << 8 | u64::from(*byte)));
        }
        let ty = match self.ty() {
            SqlType::Decimal { .. } => return self,
            SqlType::Year => SqlType::BIGINT_UNSIGNED,
            ty if ty.is_integer() => bigint(ty.is_unsigned()),
            ty if ty.is_temporal() && ty.scale() == 0 => SqlType::BIGINT,
            ty if ty.is_temporal() => decimal_type(common::whole_digits(ty), ty.scale()),
            _ => SqlType::Double,
        };
        self.cast(&ty)
    }

    /// As `numeric`, but a date or time is a DOUBLE, as numeric functions read it.
    pub(crate) fn real_or_exact(self) -> Self {
        if self.ty().is_temporal() { self.cast(&SqlType::Double) } else { self.numeric() }
    }

    /// A BIGINT of either sign.
    pub(crate) fn integer(self) -> Self {
        let ty = bigint(self.ty().is_unsigned() || self.note == Note::NumericBytes);
        self.cast(&ty)
    }

    /// An exact number as a DECIMAL.
    pub(crate) fn decimal(self) -> Self {
        if !self.ty().is_integer() {
            return self;
        }
        let ty = decimal_type(self.whole_digits(), 0);
        self.before_widening().clone().cast(&ty)
    }

    /// Whether strings that are put together give bytes. They do if one is bytes, unless those are all constants
    /// and a text column outranks them, as in `CONCAT(name, CHAR(10))`.
    pub(crate) fn meet_as_bytes<'a>(strings: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let has_text_column = || strings.clone().any(|string| string.ty().is_text() && !string.is_constant());
        let reads_as_text = |bytes: &Self| {
            bytes.as_literal().and_then(Value::as_bytes).is_some_and(|bytes| str::from_utf8(bytes).is_ok())
        };
        strings.clone().any(|string| is_binary_string(string.ty()) && !(reads_as_text(string) && has_text_column()))
    }

    /// Text, or bytes.
    pub(crate) fn string(self, is_binary: bool) -> Self {
        if if is_binary { self.ty().is_binary() } else { self.ty().is_text() } {
            return self;
        }
        let length = char_length_max(self.ty()) * if self.ty().is_text() { 4 } else { 1 };
        self.cast(&string_type(length, is_binary))
    }

    /// The most digits that an exact number has before its point.
    pub(crate) fn whole_digits(&self) -> u8 {
        match self.as_literal().and_then(Value::as_integer) {
            Some(number) => digits_before_point(Decimal::new(number, 0)),
            None => common::whole_digits(self.before_widening().ty()),
        }
    }

    fn before_widening(&self) -> &Self {
        match self.args() {
            [source] if *self.op() == Op::Cast && source.ty().is_integer() && source.ty().widens_to(self.ty()) => {
                source
            }
            _ => self,
        }
    }

    /// The digits of fractional seconds that it has when it is read as a time.
    pub(crate) fn fraction_digits(&self) -> u8 {
        match (self.ty(), self.as_literal()) {
            (ty, _) if ty.is_temporal() || ty.is_integer() || matches!(ty, SqlType::Null | SqlType::Decimal { .. }) => {
                ty.scale().min(6)
            }
            (_, Some(Value::Text(text))) => temporal::parse_time(text)
                .map(|(_, digits)| digits)
                .or_else(|| temporal::parse_datetime(text).map(|parsed| parsed.fraction_digits))
                .unwrap_or(6),
            _ => 6,
        }
    }

    /// `fraction_digits`, for an argument that decides the type of `function`.
    pub(crate) fn deciding_digits(&self, function: &str) -> Result<u8> {
        if self.ty().is_text() {
            self.deciding_value(function)?;
        }
        Ok(self.fraction_digits())
    }

    /// The value of an argument that decides the type of `function`, or `None` if it varies by row.
    pub(crate) fn deciding_value(&self, function: &str) -> Result<Option<Value>> {
        if self.is_constant() && self.any(&mut |node| matches!(node.op(), Op::Parameter(_))) {
            return Err(Error::literal_needed(function));
        }
        Ok(self.fixed_value())
    }

    /// This decimal, shown as type `shown` but keeping its further digits for whatever computes with it.
    pub(crate) fn shown_as(self, shown: SqlType) -> Self {
        if *self.ty() == shown { self } else { Self::noted_node(Op::Cast, vec![self], shown, Note::HidesDigits) }
    }

    /// With the digits that `shown_as` hid.
    pub(crate) fn unrounded(self) -> Self {
        if self.note == Note::HidesDigits { self.args()[0].clone() } else { self }
    }
}

fn bigint(unsigned: bool) -> SqlType {
    if unsigned { SqlType::BIGINT_UNSIGNED } else { SqlType::BIGINT }
}
