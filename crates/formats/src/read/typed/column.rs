//! Arrays of any Arrow type, as files hold them, to arrays of SQL types.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, DurationMicrosecondType, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_cast::cast;
use arrow_cast::display::array_value_to_string;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use coppice_types::temporal::{self, MICROS_PER_DAY, TIME_MICROS_MAX};
use coppice_types::{ConvertError, Decimal, IntSize, Misfit, SqlType, Value, value_at, write_text};

use crate::typing::{CellKind, Cells, Converted, Converter, Rules, Spelling};
use crate::{Cause, ReadError, ReadOptions, Target};

/// The SQL type for an Arrow type, if there is one.
pub(super) fn sql_type(data_type: &DataType) -> Option<SqlType> {
    use DataType::*;
    let int = |size| SqlType::Int { size, unsigned: data_type.is_unsigned_integer() };
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond | TimeUnit::Nanosecond => 6,
    };
    Some(match data_type {
        Boolean => SqlType::Boolean,
        Int8 | UInt8 => int(IntSize::Tiny),
        Int16 | UInt16 => int(IntSize::Small),
        Int32 | UInt32 => int(IntSize::Regular),
        Int64 | UInt64 => int(IntSize::Big),
        Float16 | Float32 => SqlType::Float,
        Float64 => SqlType::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => SqlType::Decimal {
            precision: (*precision).min(Decimal::DIGITS_MAX),
            scale: u8::try_from(*scale).ok().filter(|scale| *scale <= Decimal::DIGITS_MAX)?,
        },
        Date32 | Date64 => SqlType::Date,
        Time32(unit) | Time64(unit) | Duration(unit) => SqlType::Time(digits(unit)),
        Timestamp(unit, _) => SqlType::DateTime(digits(unit)),
        Null => SqlType::Null,
        Utf8 | LargeUtf8 | Utf8View => SqlType::LONGTEXT,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => SqlType::LONGBLOB,
        Dictionary(_, values) => sql_type(values)?,
        _ => return None,
    })
}

/// A column in its own SQL type.
pub(super) struct OwnColumn {
    ty: SqlType,
    array: ArrayRef,
    /// For times, the nanoseconds that each has beyond its microseconds. Empty if the unit has none.
    pub(super) nanoseconds: Vec<u16>,
    /// Rows that not even this type holds.
    misfits: Vec<(usize, Cause)>,
}

impl OwnColumn {
    /// The array's type must have a `sql_type`.
    pub(super) fn new(found: &ArrayRef) -> Result<Self, ReadError> {
        let ty = sql_type(found.data_type()).expect("columns of other types are refused before they are read");
        Self::of_type(found, ty).map_err(unconvertible)
    }

    fn of_type(found: &ArrayRef, ty: SqlType) -> Result<Self, ArrowError> {
        let mut nanoseconds = Vec::new();
        let array = match found.data_type() {
            DataType::Dictionary(_, values) if !ty.is_text() => return Self::of_type(&cast(found, values)?, ty),
            DataType::Time32(unit)
            | DataType::Time64(unit)
            | DataType::Duration(unit)
            | DataType::Timestamp(unit, _) => {
                let ticks = ticks(found)?;
                let ticks = ticks.as_primitive::<Int64Type>();
                let micros = match unit {
                    TimeUnit::Second => ticks.unary_opt::<_, Int64Type>(|seconds| seconds.checked_mul(1_000_000)),
                    TimeUnit::Millisecond => ticks.unary_opt(|millis| millis.checked_mul(1000)),
                    TimeUnit::Microsecond => ticks.clone(),
                    // A negative duration is written as a sign and a length, a datetime as a second and a fraction.
                    TimeUnit::Nanosecond => {
                        let is_duration = matches!(ty, SqlType::Time(_));
                        let floor = |nanos: i64| if is_duration { nanos / 1000 } else { nanos.div_euclid(1000) };
                        let excess =
                            |nanos: i64| nanos.wrapping_sub(floor(nanos).wrapping_mul(1000)).unsigned_abs() as u16;
                        nanoseconds = ticks.iter().map(|nanos| nanos.map_or(0, excess)).collect();
                        ticks.unary(floor)
                    }
                };
                make_array(micros.into_data().into_builder().data_type(ty.arrow()).build()?)
            }
            DataType::FixedSizeBinary(_) => cast(&cast(found, &DataType::Binary)?, &DataType::BinaryView)?,
            _ => cast(found, &ty.arrow())?,
        };
        let array = within_range(array, &ty);
        let mut misfits = Vec::new();
        if array.null_count() > found.logical_null_count() {
            for row in (0..array.len()).filter(|row| array.is_null(*row) && found.is_valid(*row)) {
                let shown = if ty.is_temporal() { ticks(found)? } else { found.clone() };
                let value = array_value_to_string(&shown, row)?.into();
                misfits.push((row, ConvertError::new(Misfit::OutOfRange, &value, &ty).into()));
            }
        }
        Ok(Self { ty, array, nanoseconds, misfits })
    }

    fn has_nanoseconds(&self) -> bool {
        self.nanoseconds.iter().any(|nanoseconds| *nanoseconds != 0)
    }

    pub(super) fn needed_type(&self) -> SqlType {
        if self.has_nanoseconds() { SqlType::LONGTEXT } else { self.ty.clone() }
    }

    /// The first row whose strings together are longer than `bytes_max`, and the column with the longest of them.
    pub(super) fn first_row_beyond(columns: &[Self], bytes_max: usize) -> Option<(usize, usize)> {
        if columns.iter().map(|column| column.array.get_buffer_memory_size()).sum::<usize>() <= bytes_max {
            return None;
        }
        let views: Vec<_> = columns.iter().map(Self::views).collect();
        let lengths =
            |row: usize| views.iter().map(move |views| views.get(row).map_or(0, |view| *view as u32 as usize));
        let row = (0..columns[0].array.len()).find(|row| lengths(*row).sum::<usize>() > bytes_max)?;
        lengths(row).enumerate().max_by_key(|(_, length)| *length).map(|(column, _)| (row, column))
    }

    /// None, unless it holds strings.
    fn views(&self) -> &[u128] {
        let texts = self.array.as_string_view_opt().map(|texts| &texts.views()[..]);
        texts.or(self.array.as_binary_view_opt().map(|bytes| &bytes.views()[..])).unwrap_or_default()
    }

    pub(super) fn convert(self, target: &Target) -> Result<Converted, ReadError> {
        let mut converted = match self.cast_exactly(target).map_err(unconvertible)? {
            Some(array) => Converted { array, misfits: Vec::new(), had_markers: false },
            None => {
                let (cells, rules) = (self.to_cells(target), Rules::new(&ReadOptions::default(), false));
                Converter::new(target, &rules, &|| Spelling::PLAIN).column(cells.column(Some(0)))
            }
        };
        converted.misfits.splice(..0, self.misfits);
        Ok(converted)
    }

    /// The whole array at once, where the types show that no value changes.
    fn cast_exactly(&self, Target { ty, nullable, .. }: &Target) -> Result<Option<ArrayRef>, ArrowError> {
        if (!nullable && self.array.logical_null_count() > 0) || self.has_nanoseconds() {
            return Ok(None);
        }
        if matches!((&self.ty, ty), (SqlType::Text(_), SqlType::VarChar(_) | SqlType::Text(_))) {
            return Ok(coppice_types::convert_array(&self.array, &self.ty, ty).ok());
        }
        if self.ty.is_text() && *ty == SqlType::LONGBLOB
            || self.ty.widens_to(ty) && self.ty != SqlType::Date
            || self.ty == *ty
        {
            return cast(&self.array, &ty.arrow()).map(Some);
        }
        Ok(None)
    }

    /// Text that says exactly what each value is, for the rules that all text goes through.
    fn to_cells(&self, target: &Target) -> Cells {
        let (mut cells, mut text) = (Cells::new(1), Vec::new());
        for row in 0..self.array.len() {
            let value = value_at(&self.array, row);
            text.clear();
            write_text(&value, &self.ty, &mut text);
            if let Some(nanoseconds) = self.nanoseconds.get(row) {
                text.extend(format!("{nanoseconds:03}").bytes());
            }
            let is_hex = |bytes: &[u8]| target.ty.is_binary() || str::from_utf8(bytes).is_err();
            let cell = match &value {
                Value::Null => cells.store("", CellKind::Null),
                Value::Bytes(bytes) if is_hex(bytes) => {
                    cells.store(&format!("0x{}", hex::encode(bytes)), CellKind::Bytes)
                }
                // Text in a typed file is never hex digits that stand for bytes.
                Value::Text(_) if target.ty.is_binary() => {
                    cells.store(&format!("0x{}", hex::encode(&text)), CellKind::Bytes)
                }
                Value::Text(_) => cells.store(&String::from_utf8_lossy(&text), CellKind::Quoted),
                _ => cells.store(&String::from_utf8_lossy(&text), CellKind::Exact),
            };
            cells.cells.push(cell);
            cells.lines.push(row as u64);
        }
        cells
    }
}

fn unconvertible(error: ArrowError) -> ReadError {
    std::io::Error::other(error).into()
}

/// The numbers that stand for dates or times.
fn ticks(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Time32(_) | DataType::Date32 => {
            Ok(Arc::new(cast(array, &DataType::Int32)?.as_primitive::<Int32Type>().unary::<_, Int64Type>(i64::from)))
        }
        _ => cast(array, &DataType::Int64),
    }
}

/// Makes NULL of the values that Arrow's type holds and SQL's does not.
fn within_range(array: ArrayRef, ty: &SqlType) -> ArrayRef {
    fn keep<T: arrow_array::ArrowPrimitiveType>(array: ArrayRef, fits: impl Fn(T::Native) -> bool) -> ArrayRef {
        let values = array.as_primitive::<T>();
        if values.values().iter().fold(true, |all, value| all & fits(*value)) {
            return array;
        }
        Arc::new(
            values.unary_opt::<_, T>(|value| fits(value).then_some(value)).with_data_type(array.data_type().clone()),
        )
    }
    let datetimes =
        i64::from(*temporal::DAYS.start()) * MICROS_PER_DAY..i64::from(temporal::DAYS.end() + 1) * MICROS_PER_DAY;
    match ty {
        SqlType::Date => keep::<Date32Type>(array, |days| temporal::DAYS.contains(&days)),
        SqlType::DateTime(_) => keep::<TimestampMicrosecondType>(array, |micros| datetimes.contains(&micros)),
        SqlType::Time(_) => keep::<DurationMicrosecondType>(array, |micros| micros.saturating_abs() <= TIME_MICROS_MAX),
        SqlType::Decimal { precision, .. } => {
            keep::<Decimal128Type>(array, |unscaled| Decimal::new(unscaled, 0).fits(*precision))
        }
        _ => array,
    }
}
