//! Writes a data frame or a file to a table, by the rules of an import.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::ffi_stream::ArrowArrayStreamReader;
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use coppice_formats::{ReadError, ReadOptions, Source};
use coppice_import::{Error as ImportError, Mode, NewColumns, import};
use coppice_repo::Error as RepoError;
use coppice_rows::sql_error;
use coppice_sql::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{DataError, ProgrammingError, bad_data};
use crate::stream::STREAM_CAPSULE;
use crate::waiting::wait;
use crate::worker::Desk;

/// The rows added, modified, removed and unchanged, and the warnings.
pub type Written = (u64, u64, u64, u64, Vec<String>);

pub fn mode_named(name: &str, primary_key: Vec<String>) -> PyResult<Mode> {
    let mode = match name {
        "create" | "recreate" => {
            let columns = NewColumns::Inferred { primary_key };
            return Ok(Mode::Create { columns, replaces_table: name == "recreate" });
        }
        "replace" => Mode::Replace,
        "upsert" => Mode::Upsert,
        "append" => Mode::Append,
        _ => {
            let choices = "'create', 'recreate', 'replace', 'upsert' or 'append'";
            return Err(ProgrammingError::new_err(format!("the mode is {choices}, not '{name}'")));
        }
    };
    if !primary_key.is_empty() {
        let message = format!("mode '{name}' keeps the table's primary key; only 'create' and 'recreate' take one");
        return Err(ProgrammingError::new_err(message));
    }
    Ok(mode)
}

pub enum Input {
    File(PathBuf),
    Batches(SchemaRef, Vec<RecordBatch>),
}

impl Input {
    /// Takes a stream's batches on the calling thread, since their maker may need Python, or this very session.
    pub fn read(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        let Ok(capsule) = data.cast::<PyCapsule>() else { return data.extract().map(Self::File) };
        let unreadable = |error: ArrowError| DataError::new_err(format!("cannot read the data: {error}"));
        let pointer = capsule.pointer_checked(Some(STREAM_CAPSULE))?.cast().as_ptr();
        // SAFETY: a capsule of this name holds an ArrowArrayStream. This moves it out and leaves it marked as released.
        let mut reader = unsafe { ArrowArrayStreamReader::from_raw(pointer) }.map_err(unreadable)?;
        let mut batches = Vec::new();
        let read = wait(data.py(), |deadline| {
            while Instant::now() < deadline {
                match reader.next().transpose() {
                    Ok(Some(batch)) => batches.push(batch),
                    end => return Some(end),
                }
            }
            None
        });
        read?.map_err(unreadable)?;
        Ok(Self::Batches(reader.schema(), batches))
    }

    pub fn write(self, desk: &mut Desk, table: &str, mode: Mode) -> Result<Written> {
        let prefix = match &self {
            Self::File(path) => format!("{}: ", path.display()),
            Self::Batches(..) => String::new(),
        };
        let open = |options| match self {
            Self::File(path) => Source::open(&path, options),
            Self::Batches(schema, batches) => Source::from_batches(schema, batches, options),
        };
        let options = ReadOptions { cancellation: Some(Arc::new(desk.cancellation())), ..ReadOptions::default() };
        let report = desk.session.load_table(table, |transaction| {
            import(transaction, table, mode, options, open).map_err(|error| {
                let error = refusal(error);
                Error::new(error.code(), error.sql_state(), format!("{prefix}{error}"))
            })
        })?;
        Ok((report.added, report.modified, report.removed, report.unchanged, report.warnings()))
    }
}

/// The import's own words, with the code that SQL gives such a fault.
fn refusal(error: ImportError) -> Error {
    let advice = match &error {
        ImportError::Repository(RepoError::TableExists(_)) => {
            "; use the mode 'replace', 'upsert' or 'append' to change its rows, or 'recreate'"
        }
        ImportError::Repository(RepoError::UnknownTable(_)) => "; the mode 'create' makes it",
        _ => "",
    };
    let message = format!("{error}{advice}");
    let kind = match error {
        ImportError::Row { cause, .. } => refusal(*cause),
        ImportError::Repository(cause) => sql_error(cause),
        ImportError::Expression(cause) => cause,
        ImportError::Check(_) => Error::new(3819, "HY000", ""),
        ImportError::Read(ReadError::Io(_) | ReadError::NoMatch) => Error::other(""),
        _ => bad_data(""),
    };
    Error::new(kind.code(), kind.sql_state(), message)
}
