//! Our errors as the package's exceptions.

use std::fmt::Display;

use coppice::CliError;
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(coppicedb._errors, DataError);
import_exception!(coppicedb._errors, InterfaceError);
import_exception!(coppicedb._errors, OperationalError);
import_exception!(coppicedb._errors, ProgrammingError);

/// The exception whose class goes with the error's code.
pub fn raised(py: Python<'_>, error: &coppice_sql::Error) -> PyErr {
    let details = (error.message(), error.code(), error.sql_state());
    let exception = py.import("coppicedb._errors").and_then(|errors| errors.call_method1("from_sql", details));
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

/// Without its hint, which names commands.
pub fn refused(error: CliError) -> PyErr {
    match error {
        CliError::Failed { message, .. } => OperationalError::new_err(message),
        other => OperationalError::new_err(format!("{other:?}")),
    }
}

/// A value that cannot go where it is sent, which Python sees as a `DataError`.
pub fn bad_data(message: impl Display) -> coppice_sql::Error {
    coppice_sql::Error::new(1366, "22000", message.to_string())
}
