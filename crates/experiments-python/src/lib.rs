//! The experiment reader for Python. `coppice_experiments.pyi` has its types and its documentation.
#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::sync::Arc;

use ::coppice_experiments::{self as experiments, Moment, SharedError, Value};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyFileNotFoundError, PyKeyError, PyOSError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyMapping, PyString};

#[pymodule]
mod coppice_experiments {
    #[pymodule_export]
    use super::{Answer, Image, Reader};
}

#[pyclass(module = "coppice_experiments")]
struct Reader(experiments::Reader);

#[pymethods]
impl Reader {
    #[new]
    fn new(folder: PathBuf) -> PyResult<Self> {
        experiments::Reader::open(folder).map(Self).map_err(|error| match error {
            SharedError::NothingPublished(_) => PyFileNotFoundError::new_err(error.to_string()),
            _ => PyOSError::new_err(error.to_string()),
        })
    }

    #[pyo3(signature = (parameter, attributes, *, at = None))]
    fn evaluate(
        this: &Bound<Self>,
        parameter: &str,
        attributes: &Bound<PyMapping>,
        at: Option<f64>,
    ) -> PyResult<Answer> {
        // The borrow ends before any Python code runs, which could let another thread in.
        let image = this.borrow_mut().current();
        image.evaluate(parameter, attributes, at)
    }

    fn current(&mut self) -> Image {
        Image(self.0.current().clone())
    }

    #[getter]
    fn generation(&self) -> u64 {
        self.0.generation()
    }

    #[getter]
    fn rejection(&self) -> Option<String> {
        self.0.rejection().map(ToString::to_string)
    }
}

#[pyclass(frozen, module = "coppice_experiments")]
struct Image(Arc<experiments::Image>);

#[pymethods]
impl Image {
    #[pyo3(signature = (parameter, attributes, *, at = None))]
    fn evaluate(&self, parameter: &str, attributes: &Bound<PyMapping>, at: Option<f64>) -> PyResult<Answer> {
        let py = attributes.py();
        let mut unit = Vec::new();
        for item in attributes.items()? {
            let (name, value): (String, Bound<PyAny>) = item.extract()?;
            let text = attribute_text(&name, &value)?;
            unit.push((name, text));
        }
        let moment = at.map_or_else(Moment::now, |seconds| Moment::at(seconds.floor() as i64));
        let answer = self.0.evaluate(parameter, unit.as_slice(), moment);
        let answer = answer.ok_or_else(|| PyKeyError::new_err(parameter.to_owned()))?;
        let value = match answer.value {
            Value::Boolean(truth) => truth.into_py_any(py)?,
            Value::Integer(number) => number.into_py_any(py)?,
            Value::Double(number) => number.into_py_any(py)?,
            Value::String(text) => text.into_py_any(py)?,
            Value::Json(text) => py.import("json")?.call_method1("loads", (text,))?.unbind(),
        };
        let place = answer.assignment;
        Ok(Answer {
            value,
            source: answer.source.word(),
            layer: place.map(|place| place.layer().to_owned()),
            experiment: place.map(|place| place.experiment().to_owned()),
            group: place.map(|place| place.group().to_owned()),
            bucket: place.and_then(|place| place.bucket),
        })
    }

    #[getter]
    fn revision(&self) -> &str {
        self.0.revision()
    }

    #[getter]
    fn parameters(&self) -> Vec<&str> {
        self.0.parameters().map(|parameter| parameter.name()).collect()
    }
}

fn attribute_text(name: &str, value: &Bound<PyAny>) -> PyResult<String> {
    if value.is_none() {
        Ok(String::new())
    } else if value.is_instance_of::<PyString>() {
        value.extract()
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Ok(truth.is_true().to_string())
    } else if let Ok(number) = value.cast::<PyFloat>() {
        // NaN is how pandas writes a missing value.
        Ok(if number.value().is_nan() { String::new() } else { number.value().to_string() })
    } else if let Ok(number) = value.extract::<i128>() {
        Ok(number.to_string())
    } else {
        let found = value.get_type().name()?;
        Err(PyTypeError::new_err(format!("attribute '{name}' must be str, int, float, bool or None, not {found}")))
    }
}

#[pyclass(frozen, get_all, module = "coppice_experiments")]
struct Answer {
    value: Py<PyAny>,
    source: &'static str,
    layer: Option<String>,
    experiment: Option<String>,
    group: Option<String>,
    bucket: Option<u16>,
}

#[pymethods]
impl Answer {
    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        let field = |name: &str| Ok(format!("{name}={}", this.getattr(name)?.repr()?));
        let fields = ["value", "source", "layer", "experiment", "group", "bucket"].into_iter().map(field);
        Ok(format!("Answer({})", fields.collect::<PyResult<Vec<_>>>()?.join(", ")))
    }
}
