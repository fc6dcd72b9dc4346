//! Cells to values of a given type. Unlike INSERT, it never rounds.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::types::*;
use arrow_array::{ArrayRef, PrimitiveArray};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use coppice_types::temporal::{self, MICROS_PER_DAY};
use coppice_types::{ColumnBuilder, ConvertError, Decimal, Misfit, SqlType, Value, convert};

use super::date::{DayOrder, Moment, plain_date, plain_datetime};
use super::number::{Numeral, Short};
use super::{CellKind, Column, Rules, Spelling};
use crate::{Cause, DecimalMark, Places, RowFault, Target};

pub(crate) struct Converter<'a> {
    ty: &'a SqlType,
    nullable: bool,
    rules: &'a Rules,
    /// Asked only about a value that could be read in two ways, since the answer may cost a pass over the file.
    spelling: &'a dyn Fn() -> Spelling,
    had_markers: bool,
    misfits: Vec<(usize, Cause)>,
}

pub(crate) struct Converted {
    /// NULL in the rows that do not fit.
    pub(crate) array: ArrayRef,
    pub(crate) misfits: Vec<(usize, Cause)>,
    pub(crate) had_markers: bool,
}

impl Converted {
    /// Each comes with the `origin` of its row.
    pub(crate) fn faults(
        &self,
        column: &str,
        places: &Places,
        origin: impl Fn(usize) -> u64,
    ) -> impl Iterator<Item = (u64, RowFault)> {
        self.misfits.iter().map(move |(row, cause)| {
            let fault =
                RowFault { place: places.at(origin(*row)), column: Some(column.to_owned()), cause: cause.clone() };
            (origin(*row), fault)
        })
    }
}

impl<'a> Converter<'a> {
    pub(crate) fn new(target: &'a Target, rules: &'a Rules, spelling: &'a dyn Fn() -> Spelling) -> Self {
        Self { ty: &target.ty, nullable: target.nullable, rules, spelling, had_markers: false, misfits: Vec::new() }
    }

    /// Plain values that fit take a quick way. Every other cell takes the whole of the rules.
    pub(crate) fn column(mut self, cells: Column<'_>) -> Converted {
        let are_plain = !self.rules.is_overridden && self.rules.decimal_mark != Some(DecimalMark::Comma);
        let array = match *self.ty {
            SqlType::Char(length) | SqlType::VarChar(length) => self.texts(cells, length as usize),
            SqlType::Text(size) => self.texts(cells, size.max_bytes()),
            SqlType::Boolean | SqlType::Int { .. } if are_plain => self.integers(cells),
            SqlType::Decimal { precision, scale } if are_plain => {
                let limit = 10_i128.pow(precision.min(Decimal::DIGITS_MAX).into());
                let factors: Vec<_> = (0..=scale.into()).rev().map(|digits| 10_i64.checked_pow(digits)).collect();
                self.exact::<Decimal128Type>(cells, |text| {
                    let short = Short::read(text).filter(|short| !short.could_be_grouped())?;
                    let factor = (*factors.get(usize::from(short.scale))?)?;
                    Some(i128::from(short.unscaled) * i128::from(factor)).filter(|unscaled| unscaled.abs() < limit)
                })
            }
            SqlType::Double if are_plain => {
                let quick = |text: &[u8]| match Short::read(text) {
                    Some(short) if short.could_be_grouped() => None,
                    _ => str::from_utf8(text).ok()?.parse().ok().filter(|number: &f64| number.is_finite()),
                };
                let double = |value: &Value| if let Value::Double(number) = value { Some(*number) } else { None };
                self.primitives::<Float64Type>(cells, quick, double)
            }
            SqlType::Date if are_plain => self.exact::<Date32Type>(cells, plain_date),
            SqlType::DateTime(_) | SqlType::Timestamp(_) if are_plain => {
                self.exact::<TimestampMicrosecondType>(cells, plain_datetime)
            }
            _ => {
                let mut builder = ColumnBuilder::new(self.ty, cells.row_count);
                (0..cells.row_count).for_each(|row| builder.push(&self.value_or_null(cells, row)));
                builder.finish()
            }
        };
        Converted { array, misfits: self.misfits, had_markers: self.had_markers }
    }

    fn integers(&mut self, cells: Column<'_>) -> ArrayRef {
        fn within<N: TryFrom<i64>>(range: &RangeInclusive<i128>) -> impl Fn(&[u8]) -> Option<N> {
            |text| {
                let short =
                    Short::read(text).filter(|short| short.scale == 0 && range.contains(&short.unscaled.into()));
                short?.unscaled.try_into().ok()
            }
        }
        let range = &self.ty.integer_range().expect("the type is an integer");
        match self.ty.arrow() {
            DataType::Int8 => self.exact::<Int8Type>(cells, within(range)),
            DataType::Int16 => self.exact::<Int16Type>(cells, within(range)),
            DataType::Int32 => self.exact::<Int32Type>(cells, within(range)),
            DataType::UInt8 => self.exact::<UInt8Type>(cells, within(range)),
            DataType::UInt16 => self.exact::<UInt16Type>(cells, within(range)),
            DataType::UInt32 => self.exact::<UInt32Type>(cells, within(range)),
            DataType::UInt64 => self.exact::<UInt64Type>(cells, within(range)),
            _ => self.exact::<Int64Type>(cells, within(range)),
        }
    }

    /// For a type that is stored as an integer.
    fn exact<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
        &mut self,
        cells: Column<'_>,
        quick: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> ArrayRef {
        self.primitives::<T>(cells, quick, |value| value.stored_integer()?.try_into().ok())
    }

    /// `stored` gives `None` for NULL.
    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        cells: Column<'_>,
        quick: impl Fn(&[u8]) -> Option<T::Native>,
        stored: impl Fn(&Value) -> Option<T::Native>,
    ) -> ArrayRef {
        let (mut valid, mut has_nulls) = (BooleanBufferBuilder::new(cells.row_count), false);
        valid.append_n(cells.row_count, true);
        let value = |row| {
            let value = match cells.bytes(row) {
                None if self.nullable => None,
                text => text.and_then(&quick).or_else(|| stored(&self.value_or_null(cells, row))),
            };
            value.unwrap_or_else(|| {
                valid.set_bit(row, false);
                has_nulls = true;
                T::Native::default()
            })
        };
        let values: Vec<_> = (0..cells.row_count).map(value).collect();
        let nulls = has_nulls.then(|| valid.finish().into());
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.ty.arrow()))
    }

    fn texts(&mut self, cells: Column<'_>, bytes_max: usize) -> ArrayRef {
        // Blocks of one size leave little unused at the end, in arrays that may be held for long.
        let mut builder = StringViewBuilder::with_capacity(cells.row_count).with_fixed_block_size(16 << 10);
        let trims = matches!(self.ty, SqlType::Char(_));
        for row in 0..cells.row_count {
            let text = cells.text(row);
            if !matches!(cells.kind(row), CellKind::Null | CellKind::Bytes)
                && text.len() <= bytes_max
                && !(trims && text.ends_with(' '))
            {
                builder.append_value(text);
            } else {
                builder.append_option(self.value_or_null(cells, row).as_str());
            }
        }
        Arc::new(builder.finish())
    }

    #[inline(never)]
    fn value_or_null(&mut self, cells: Column<'_>, row: usize) -> Value {
        let value = self
            .value(cells.text(row), cells.kind(row))
            .and_then(|value| if value.is_null() && !self.nullable { Err(Cause::Null) } else { Ok(value) });
        value.unwrap_or_else(|cause| {
            self.misfits.push((row, cause));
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
