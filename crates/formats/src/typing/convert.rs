//! Cells to values of a given type. Unlike INSERT, it never rounds.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringViewBuilder;
use coppice_types::temporal::{self, MICROS_PER_DAY};
use coppice_types::{ColumnBuilder, ConvertError, Decimal, Misfit, SqlType, Value, convert};

use super::date::{DayOrder, Moment};
use super::number::{Numeral, Short};
use super::{CellKind, Rules, Spelling};
use crate::{Cause, DecimalMark, Place, RowFault, Target};

pub(crate) struct Converter<'a> {
    ty: &'a SqlType,
    nullable: bool,
    rules: &'a Rules,
    /// Asked only about a value that could be read in two ways, since the answer may cost a pass over the file.
    spelling: &'a dyn Fn() -> Spelling,
    had_markers: bool,
}

pub(crate) struct Converted {
    /// NULL in the rows that do not fit.
    pub(crate) array: ArrayRef,
    pub(crate) misfits: Vec<(usize, Cause)>,
    pub(crate) had_markers: bool,
}

impl Converted {
    pub(crate) fn faults(&self, column: &str, place: impl Fn(usize) -> Place) -> impl Iterator<Item = RowFault> {
        let fault = move |(row, cause): &(usize, Cause)| RowFault {
            place: place(*row),
            column: Some(column.to_owned()),
            cause: cause.clone(),
        };
        self.misfits.iter().map(fault)
    }
}

impl<'a> Converter<'a> {
    pub(crate) fn new(target: &'a Target, rules: &'a Rules, spelling: &'a dyn Fn() -> Spelling) -> Self {
        Self { ty: &target.ty, nullable: target.nullable, rules, spelling, had_markers: false }
    }

    pub(crate) fn column<'t>(mut self, cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>) -> Converted {
        let mut misfits = Vec::new();
        let array = match self.ty {
            SqlType::Char(length) | SqlType::VarChar(length) => self.text_column(cells, *length as usize, &mut misfits),
            SqlType::Text(size) => self.text_column(cells, size.max_bytes(), &mut misfits),
            _ => {
                let mut builder = ColumnBuilder::new(self.ty, cells.len());
                let shortcut = Shortcut::new(self.ty, self.rules);
                for (row, (text, kind)) in cells.enumerate() {
                    match shortcut.value(text, self.ty).filter(|_| kind != CellKind::Null) {
                        Some(value) => builder.push(&value),
                        None => builder.push(&self.value_or_null(row, text, kind, &mut misfits)),
                    }
                }
                builder.finish()
            }
        };
        Converted { array, misfits, had_markers: self.had_markers }
    }

    fn text_column<'t>(
        &mut self,
        cells: impl ExactSizeIterator<Item = (&'t str, CellKind)>,
        bytes_max: usize,
        misfits: &mut Vec<(usize, Cause)>,
    ) -> ArrayRef {
        // Blocks of one size leave little unused at the end, in arrays that may be held for long.
        let mut builder = StringViewBuilder::with_capacity(cells.len()).with_fixed_block_size(32 << 10);
        let trims = matches!(self.ty, SqlType::Char(_));
        for (row, (text, kind)) in cells.enumerate() {
            if !matches!(kind, CellKind::Null | CellKind::Bytes)
                && text.len() <= bytes_max
                && !(trims && text.ends_with(' '))
            {
                builder.append_value(text);
            } else {
                builder.append_option(self.value_or_null(row, text, kind, misfits).as_str());
            }
        }
        Arc::new(builder.finish())
    }

    fn value_or_null(&mut self, row: usize, text: &str, kind: CellKind, misfits: &mut Vec<(usize, Cause)>) -> Value {
        let value = self
            .value(text, kind)
            .and_then(|value| if value.is_null() && !self.nullable { Err(Cause::Null) } else { Ok(value) });
        value.unwrap_or_else(|cause| {
            misfits.push((row, cause));
            Value::Null
        })
    }

    fn value(&mut self, text: &str, kind: CellKind) -> Result<Value, Cause> {
        let ty = self.ty;
        match kind {
            CellKind::Null => return Ok(Value::Null),
            CellKind::Bytes if !ty.is_binary() => return Err(self.misfit(Misfit::Malformed, text)),
            CellKind::String if *ty == SqlType::Json => return Ok(serde_json::Value::from(text).to_string().into()),
            _ if ty.is_text() => return Ok(convert(text.into(), ty)?),
            _ if ty.is_binary() => {
                let bytes = text.strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
                return Ok(convert(bytes.map_or_else(|| text.into(), Value::from), ty)?);
            }
            _ => {}
        }
        let text = text.trim_ascii();
        if self.rules.is_missing_marker(text) {
            self.had_markers = true;
            return Ok(Value::Null);
        }
        match ty {
            SqlType::Date | SqlType::DateTime(_) | SqlType::Timestamp(_) => self.date(text),
            SqlType::Time(_) => self.time(text),
            _ => self.number(text, kind),
        }
    }

    fn number(&self, text: &str, kind: CellKind) -> Result<Value, Cause> {
        let ty = self.ty;
        let mark = match self.rules.decimal_mark {
            _ if kind == CellKind::Exact => DecimalMark::Point,
            Some(mark) => mark,
            None if Numeral::read(text, DecimalMark::Comma).is_none() && !text.contains(',') => DecimalMark::Point,
            None if !text.contains(['.', ',']) => DecimalMark::Point,
            None => (self.spelling)().decimal_mark.ok_or_else(|| Cause::AmbiguousNumber(text.to_owned()))?,
        };
        let Some(numeral) = Numeral::read(text, mark) else { return self.named_number(text) };
        let is_float = matches!(ty, SqlType::Float | SqlType::Double);
        if !is_float && !numeral.is_exact_at(ty.scale()) {
            return Err(self.inexact(text));
        }
        let plain = numeral.plain();
        // Text stored in a BIT would be taken for its bytes, and in a YEAR `0` for 2000.
        let value = match ty {
            SqlType::Bit(_) | SqlType::Year => Decimal::parse(&plain).map_or_else(|| plain.into(), Value::from),
            _ => plain.into(),
        };
        convert(value, ty).map_err(|error| self.misfit(error.misfit, text))
    }

    /// `true` and `false` as integers, and the floats that are no numbers.
    fn named_number(&self, text: &str) -> Result<Value, Cause> {
        let truth = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
        match (self.ty, truth, text.parse::<f64>()) {
            (SqlType::Float, _, Ok(number)) if !text.contains(|c: char| c.is_ascii_digit()) => {
                Ok(Value::Float(number as f32))
            }
            (SqlType::Double, _, Ok(number)) if !text.contains(|c: char| c.is_ascii_digit()) => {
                Ok(Value::Double(number))
            }
            (SqlType::Boolean | SqlType::Int { .. } | SqlType::Bit(_), Some(truth), _) => {
                Ok(convert(Value::Int(truth as i64), self.ty)?)
            }
            _ => Err(self.misfit(Misfit::Malformed, text)),
        }
    }

    fn date(&self, text: &str) -> Result<Value, Cause> {
        let malformed = || self.misfit(Misfit::Malformed, text);
        let moment = Moment::read(text, self.rules.date_format.as_ref()).ok_or_else(malformed)?;
        let order = match moment.has_one_reading() {
            true => DayOrder::DayFirst,
            false => (self.spelling)().day_order.ok_or_else(|| Cause::AmbiguousDate(text.to_owned()))?,
        };
        let micros = moment.micros(order).ok_or_else(malformed)?;
        match self.ty {
            _ if moment.clock.is_some_and(|clock| clock.is_too_fine) => Err(self.inexact(text)),
            SqlType::Date if micros % MICROS_PER_DAY == 0 => Ok(Value::Date((micros / MICROS_PER_DAY) as i32)),
            SqlType::Date => Err(self.inexact(text)),
            ty if temporal::round_datetime(micros, ty.scale()) == micros => Ok(Value::DateTime(micros)),
            _ => Err(self.inexact(text)),
        }
    }

    fn time(&self, text: &str) -> Result<Value, Cause> {
        // SQL would also read a bare number as a time, and drop the date of a datetime.
        if !text.contains(':') || Moment::read(text, None).is_some() {
            return Err(self.misfit(Misfit::Malformed, text));
        }
        let value = convert(text.into(), self.ty)?;
        let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction.trim_end_matches('0'));
        if fraction.len() <= self.ty.scale().into() { Ok(value) } else { Err(self.inexact(text)) }
    }

    fn misfit(&self, misfit: Misfit, text: &str) -> Cause {
        ConvertError::new(misfit, &text.into(), self.ty).into()
    }

    fn inexact(&self, text: &str) -> Cause {
        let ConvertError { value, ty, .. } = ConvertError::new(Misfit::OutOfRange, &text.into(), self.ty);
        Cause::Inexact { value, ty }
    }
}

/// The quick way for plain numbers that fit. Every other cell takes the whole of the rules.
enum Shortcut {
    None,
    Integer { min: i64, max: i64 },
    Decimal { precision: u8, scale: u8 },
    Double,
}

impl Shortcut {
    fn new(ty: &SqlType, rules: &Rules) -> Self {
        match (ty, ty.integer_range()) {
            _ if rules.decimal_mark == Some(DecimalMark::Comma) || !rules.null_words.is_empty() => Self::None,
            (SqlType::Boolean | SqlType::Int { .. }, Some(range)) => {
                Self::Integer { min: *range.start() as i64, max: i64::try_from(*range.end()).unwrap_or(i64::MAX) }
            }
            (SqlType::Decimal { precision, scale }, _) => Self::Decimal { precision: *precision, scale: *scale },
            (SqlType::Double, _) => Self::Double,
            _ => Self::None,
        }
    }

    #[inline]
    fn value(&self, text: &str, ty: &SqlType) -> Option<Value> {
        let short = || Short::read(text).filter(|short| !short.could_be_grouped());
        match *self {
            Self::None => None,
            Self::Integer { min, max } => {
                let number = text.parse::<i64>().ok().filter(|number| (min..=max).contains(number))?;
                Value::from_stored_integer(number.into(), ty)
            }
            Self::Decimal { precision, scale } => {
                let short = short().filter(|short| short.scale <= scale)?;
                let decimal = Decimal::new(short.unscaled.into(), short.scale).rescale(scale)?;
                decimal.fits(precision).then_some(Value::Decimal(decimal))
            }
            Self::Double if Short::read(text).is_some_and(Short::could_be_grouped) => None,
            Self::Double => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Double),
        }
    }
}
