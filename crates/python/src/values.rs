//! Single values, to and from Python.

use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta};
use coppice_sql::ResultColumn;
use coppice_types::temporal::{MICROS_PER_DAY, TIME_MICROS_MAX};
use coppice_types::{Decimal, SqlType, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDate, PyDateTime, PyDelta, PyFloat, PyInt, PyString, PyType};

use crate::error::DataError;

fn decimal_class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "decimal", "Decimal")
}

pub fn to_python<'py>(py: Python<'py>, value: Value, column: &ResultColumn) -> PyResult<Bound<'py, PyAny>> {
    let datetime = |micros: i64| DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc();
    // SQL has the year 0, and Python does not.
    let too_early = |_| DataError::new_err(format!("column '{}' holds {value}, which Python cannot", column.name));
    match &value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Int(truth @ (0 | 1)) if matches!(column.ty, SqlType::Boolean | SqlType::Truth) => {
            (*truth == 1).into_bound_py_any(py)
        }
        Value::Int(number) => number.into_bound_py_any(py),
        Value::UInt(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Double(number) => number.into_bound_py_any(py),
        Value::Decimal(_) => decimal_class(py)?.call1((value.to_string(),)),
        Value::Date(days) => {
            datetime(i64::from(*days) * MICROS_PER_DAY).date().into_bound_py_any(py).map_err(too_early)
        }
        Value::Time(micros) => TimeDelta::microseconds(*micros).into_bound_py_any(py),
        Value::DateTime(micros) => datetime(*micros).into_bound_py_any(py).map_err(too_early),
        Value::Text(text) => text.as_str().into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
    }
}

pub enum Parameter {
    Plain(Value),
    /// A datetime that has a time zone, in microseconds since 1970 in UTC.
    Instant(i64),
}

impl Parameter {
    /// As with a literal that has an offset, an instant becomes the session's local time.
    pub fn at(self, to_local: impl FnOnce(i64) -> i64) -> Value {
        match self {
            Self::Plain(value) => value,
            Self::Instant(micros) => Value::DateTime(to_local(micros)),
        }
    }

    /// `None` unless it is exactly one of Python's own types.
    fn of_plain(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let unfit = |cause: &str| DataError::new_err(format!("the parameter {object} {cause}"));
        let decimal = || {
            let number = Decimal::parse(object.str()?.to_str()?);
            number.map(Value::Decimal).ok_or_else(|| unfit("is not a number of at most 38 digits"))
        };
        let value = if object.is_none() {
            Value::Null
        } else if object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyBool>() {
            object.extract().map(Value::Int).or_else(|_| object.extract().map(Value::UInt)).or_else(|_| decimal())?
        } else if let Ok(text) = object.cast_exact::<PyString>() {
            text.to_str().map_err(|error| DataError::new_err(format!("a parameter is not Unicode: {error}")))?.into()
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            match number.value() {
                // As in a data frame, where it marks a missing value.
                number if number.is_nan() => Value::Null,
                number if number.is_infinite() => return Err(unfit("is not finite")),
                number => Value::Double(number),
            }
        } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
            bytes.as_bytes().into()
        } else if object.is_exact_instance_of::<PyDateTime>() {
            return Self::of_datetime(object).map(Some);
        } else if object.is_exact_instance_of::<PyDate>() {
            Value::Date(object.extract::<NaiveDate>()?.to_epoch_days())
        } else if object.is_exact_instance_of::<PyDelta>() {
            let micros = object.extract::<TimeDelta>()?.num_microseconds();
            let micros = micros.filter(|micros| micros.saturating_abs() <= TIME_MICROS_MAX);
            Value::Time(micros.ok_or_else(|| unfit("is longer than a TIME, which ends at 838:59:59"))?)
        } else if object.is_exact_instance(decimal_class(object.py())?) {
            decimal()?
        } else {
            return Ok(None);
        };
        Ok(Some(Self::Plain(value)))
    }

    fn of_datetime(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let offset: Option<TimeDelta> = object.call_method0("utcoffset")?.extract()?;
        let local = object.py().get_type::<PyDateTime>();
        let local = local.call_method1("combine", (object.call_method0("date")?, object.call_method0("time")?))?;
        let micros = (local.extract::<NaiveDateTime>()? - offset.unwrap_or_default()).and_utc().timestamp_micros();
        Ok(if offset.is_some() { Self::Instant(micros) } else { Self::Plain(Value::DateTime(micros)) })
    }
}

impl FromPyObject<'_, '_> for Parameter {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match Self::of_plain(&object)? {
            Some(parameter) => Ok(parameter),
            None => object.py().import("coppicedb._parameters")?.call_method1("plainer", (object,))?.extract(),
        }
    }
}
