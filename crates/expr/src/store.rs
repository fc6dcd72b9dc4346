//! Assigning a value to a column.

use coppice_types::{ConvertError, Misfit, SqlType, Value, convert};

use crate::cast::cast;
use crate::function::{Call, Function};
use crate::tree::Note;
use crate::{Error, Expr, Result, Settings, TimeZone};

/// A value of type `from` as a column of type `to` stores it. `Error::misfit` words the failure.
pub fn store(value: Value, from: &SqlType, to: &SqlType, settings: &Settings) -> Result<Value, ConvertError> {
    // Text may end with an offset, which `convert` reads as if the session were in UTC.
    let may_shift = from.is_text() && matches!(to, SqlType::DateTime(_)) && settings.time_zone != TimeZone::UTC;
    let Some(step) = intermediate_type(from, to).or(may_shift.then_some(SqlType::DateTime(6))) else {
        return convert(value, to);
    };
    match cast(&value, from, &step, &Settings { strict: true, ..*settings }) {
        Ok(converted) => convert(converted, to),
        Err(_) => Err(ConvertError::new(Misfit::Malformed, &value, to)),
    }
}

/// The type to cast to first, where the meaning of a value depends on its type or on the session.
fn intermediate_type(from: &SqlType, to: &SqlType) -> Option<SqlType> {
    use SqlType::{Date, DateTime, Enum, Float, Json, Set, Time, Timestamp};
    match (from, to) {
        (_, Timestamp(_)) => Some(Timestamp(6)),
        (Enum(_) | Set(_), _) if to.is_numeric() => Some(SqlType::BIGINT_UNSIGNED),
        (_, Json) => None,
        (Json | Time(_) | DateTime(_) | Timestamp(_), _) if to.is_integer() && *to != SqlType::Year => {
            Some(SqlType::BIGINT)
        }
        (Json, _) if to.is_numeric() => Some(SqlType::Double),
        (Time(_) | DateTime(_) | Timestamp(_) | Float, _) if to.is_text() || to.is_binary() => Some(SqlType::LONGTEXT),
        (Timestamp(_), _) | (Time(_) | Json, Date | DateTime(_)) => Some(DateTime(6)),
        _ => None,
    }
}

/// As `store`, but a value that does not fit becomes the nearest that does, as under INSERT IGNORE. Dates, labels
/// and JSON have no nearest value.
pub fn store_nearest(value: Value, from: &SqlType, to: &SqlType, settings: &Settings) -> Result<Value, ConvertError> {
    let lenient = Settings { strict: false, ..*settings };
    let cast_to = |ty: &SqlType| cast(&value, from, ty, &lenient).ok().filter(|value| !value.is_null());
    let nearest = || match *to {
        SqlType::Year => Some(Value::Int(0)),
        SqlType::Char(length) | SqlType::VarChar(length) => {
            Some(cast_to(&SqlType::LONGTEXT)?.as_str()?.chars().take(length as usize).collect::<String>().into())
        }
        SqlType::Text(size) => {
            cast_to(to)?.as_str().map(|text| text[..text.floor_char_boundary(size.max_bytes())].into())
        }
        SqlType::Binary(length) | SqlType::VarBinary(length) => {
            Some(cast_to(to)?.as_bytes()?.get(..length as usize)?.into())
        }
        SqlType::Blob(size) => Some(cast_to(to)?.as_bytes()?.get(..size.max_bytes())?.into()),
        SqlType::Time(_) => cast_to(to).or(Some(Value::Time(0))),
        SqlType::Float | SqlType::Double | SqlType::Decimal { .. } => cast_to(to),
        _ => {
            let range = to.integer_range()?;
            let whole = cast_to(&SqlType::Decimal { precision: 38, scale: 0 })?.stored_integer()?;
            Value::from_stored_integer(whole.clamp(*range.start(), *range.end()), to)
        }
    };
    store(value.clone(), from, to, settings).or_else(|error| nearest().ok_or(error))
}

impl Expr {
    /// This value as the column `name` of type `ty` stores it: an error if it does not fit. NULL stays NULL.
    pub fn assigned_to(self, name: &str, ty: &SqlType) -> Self {
        static ASSIGN: Function = Function::internal("assign", assign).fallible();
        if self.ty() == ty {
            return self;
        }
        let source = match ty {
            _ if ty.is_numeric() && self.note == Note::NumericBytes => self.numeric(),
            _ if ty.is_numeric() => self.unrounded(),
            _ => self,
        };
        let source = match intermediate_type(source.ty(), ty) {
            // Only a cast node shows that the session is read.
            Some(step) if crate::cast::reads_settings(source.ty(), &step) => {
                let local = SqlType::DateTime(6);
                let is_read = matches!(source.ty(), SqlType::Timestamp(_) | SqlType::Time(_));
                if is_read { source.cast(&step) } else { source.assigned_to(name, &local).cast(&step) }
            }
            _ => source,
        };
        ASSIGN.node(vec![source, Self::literal(name)], ty.clone())
    }
}

fn assign(call: &Call<'_>) -> Result<Value> {
    let stored = store(call.value(0).clone(), call.arg_type(0), call.ty(), call.settings);
    stored.map_err(|error| Error::misfit(&error, call.text(1), 1))
}
