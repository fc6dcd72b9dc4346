//! Results through Arrow's C stream interface, in the capsules that Python's data frame libraries exchange.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use coppice_sql::{Result, ResultColumn};
use coppice_table::Batch;
use coppice_types::SqlType;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{DataError, ProgrammingError, bad_data, raised};
use crate::rows::Reading;
use crate::waiting::{PATIENCE, refuse_after_fork, wait};

pub const STREAM_CAPSULE: &std::ffi::CStr = c"arrow_array_stream";
const SCHEMA_CAPSULE: &std::ffi::CStr = c"arrow_schema";

/// A BOOLEAN goes as Arrow's. With `keeps_views` all else has the engine's own type, so that nothing is copied.
fn schema_of(columns: &[ResultColumn], keeps_views: bool) -> Schema {
    let data_type = |ty: &SqlType| match ty.arrow() {
        _ if *ty == SqlType::Boolean => DataType::Boolean,
        DataType::Utf8View if !keeps_views => DataType::LargeUtf8,
        DataType::BinaryView if !keeps_views => DataType::LargeBinary,
        own => own,
    };
    Schema::new(columns.iter().map(|column| Field::new(&column.name, data_type(&column.ty), true)).collect::<Vec<_>>())
}

fn convert(batch: &Batch, columns: &[ResultColumn], schema: &SchemaRef) -> Result<RecordBatch> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let arrays = batch.columns.iter().zip(columns).zip(schema.fields()).map(|((array, column), field)| {
        if column.ty == SqlType::Boolean && *field.data_type() == DataType::Boolean {
            check_truth(array, &column.name)?;
        }
        let failed = |error| bad_data(format_args!("column '{}': {error}", column.name));
        cast_with_options(array, field.data_type(), &strictly).map_err(failed)
    });
    RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?).map_err(bad_data)
}

/// MySQL's BOOLEAN can hold more than 0 and 1, and Arrow's cannot.
fn check_truth(array: &ArrayRef, name: &str) -> Result<()> {
    match array.as_primitive::<Int8Type>().iter().flatten().find(|value| !matches!(value, 0 | 1)) {
        Some(other) => Err(bad_data(format_args!(
            "column '{name}' is a BOOLEAN, or TINYINT(1), that holds {other}; select `{name}` + 0 to get numbers"
        ))),
        None => Ok(()),
    }
}

fn stream_capsule(
    py: Python<'_>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, STREAM_CAPSULE)
}

/// A whole result. It is read before another library sees it, so that errors and Ctrl-C keep their types.
#[pyclass(frozen, module = "coppicedb._native")]
pub struct Collected {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Collected {
    pub fn of(py: Python<'_>, mut reading: Reading, keeps_views: bool) -> PyResult<Self> {
        let columns = reading.columns.clone();
        let (schema, mut batches) = (Arc::new(schema_of(&columns, keeps_views)), Vec::new());
        let ended = wait(py, |deadline| {
            // Batches are converted on all cores, while this thread takes the next ones.
            rayon::in_place_scope(|scope| {
                loop {
                    let batch = match reading.next_by(deadline)? {
                        Ok(Some(batch)) => batch,
                        end => return Some(end.map(drop)),
                    };
                    let (converted, columns, schema) = (Arc::new(Mutex::new(None)), &columns, &schema);
                    batches.push(converted.clone());
                    scope.spawn(move |_| *converted.lock() = Some(convert(&batch, columns, schema)));
                }
            })
        })?;
        let batches = ended.and_then(|()| batches.iter().filter_map(|converted| converted.lock().take()).collect());
        Ok(Self { schema, batches: batches.map_err(|error| raised(py, &error))? })
    }
}

#[pymethods]
impl Collected {
    /// The interface allows a request for other types to go unheeded.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[expect(unused_variables, reason = "callers pass it by this name")] requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        stream_capsule(py, self.schema.clone(), self.batches.clone().into_iter().map(Ok))
    }
}

pub fn export_schema<'py>(py: Python<'py>, columns: &[ResultColumn]) -> PyResult<Bound<'py, PyCapsule>> {
    let schema =
        FFI_ArrowSchema::try_from(schema_of(columns, true)).map_err(|error| DataError::new_err(error.to_string()))?;
    PyCapsule::new_with_value(py, schema, SCHEMA_CAPSULE)
}

pub fn export<'py>(
    py: Python<'py>,
    reading: Reading,
    requested_schema: Option<Bound<'py, PyCapsule>>,
) -> PyResult<Bound<'py, PyCapsule>> {
    refuse_after_fork()?;
    let own = schema_of(&reading.columns, true);
    let schema = Arc::new(match requested_schema {
        Some(capsule) => requested(&capsule, &own)?,
        None => own,
    });
    let batches = Export {
        reading,
        schema: schema.clone(),
        opener: thread::current().id(),
        next_check: Instant::now() + PATIENCE,
    };
    stream_capsule(py, schema, batches)
}

fn requested(capsule: &Bound<'_, PyCapsule>, own: &Schema) -> PyResult<Schema> {
    let pointer = capsule.pointer_checked(Some(SCHEMA_CAPSULE))?.cast::<FFI_ArrowSchema>();
    // SAFETY: a capsule of this name holds an ArrowSchema for as long as it lives, and we only read it.
    let schema = Schema::try_from(unsafe { pointer.as_ref() });
    let schema = schema.map_err(|error| ProgrammingError::new_err(error.to_string()))?;
    let names = |schema: &Schema| schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>();
    if names(&schema) != names(own) {
        return Err(ProgrammingError::new_err(format!("the requested schema must have the columns {:?}", names(own))));
    }
    Ok(schema)
}

/// What another library reads, on any thread, with or without the GIL.
struct Export {
    reading: Reading,
    schema: SchemaRef,
    /// The only thread that may take the GIL here: the reader's own threads can be what its holder waits for.
    opener: ThreadId,
    next_check: Instant,
}

impl Export {
    fn next_batch(&mut self) -> Result<Option<Batch>, String> {
        loop {
            let mut next = self.reading.next_by(self.next_check);
            if next.is_none() {
                self.next_check = Instant::now() + PATIENCE;
                if thread::current().id() == self.opener {
                    let waited = Python::attach(|py| {
                        py.check_signals()?;
                        wait(py, |deadline| self.reading.next_by(deadline))
                    });
                    next = Some(waited.map_err(|signal| format!("the query was interrupted by {signal}"))?);
                }
            }
            if let Some(next) = next {
                return next.map_err(|error| error.to_string());
            }
        }
    }
}

impl Iterator for Export {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self
            .next_batch()
            .transpose()?
            .and_then(|batch| convert(&batch, &self.reading.columns, &self.schema).map_err(|error| error.to_string()));
        // The message becomes a C string.
        Some(batch.map_err(|message| ArrowError::ExternalError(message.replace('\0', "\\0").into())))
    }
}
