//! A query's rows, which can be read any number of times.
//!
//! Invariant: every reading is of the tables as they were when the statement ran. A small result is kept whole. A
//! large one is never held: its first reader continues the query, and each later one runs it again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use coppice_sql::{Batches, Outcome, Result, ResultColumn};
use coppice_table::Batch;
use coppice_types::value_at;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyTuple};

use crate::error::{ProgrammingError, raised};
use crate::stream::{self, Collected};
use crate::values::to_python;
use crate::waiting::{is_forked, poll_until, wait};

/// A statement returns when it has ended, or has given more rows than this.
const KEPT_ROWS_MAX: usize = 10_000;

#[pyclass(frozen, module = "coppicedb._native")]
#[derive(Clone)]
pub struct Rows {
    columns: Arc<[ResultColumn]>,
    first: Arc<[Batch]>,
    /// `None` if `first` is all.
    query: Option<Arc<Mutex<Query>>>,
}

struct Query {
    /// Stands after `Rows::first`, until a reader takes it.
    paused: Option<Running>,
    /// Never read, only copied.
    unstarted: Batches,
}

impl Rows {
    /// `None` for a statement that gives no rows.
    pub fn of(outcome: Outcome) -> Result<Option<Self>> {
        let Some(columns) = outcome.columns().cloned() else { return Ok(None) };
        let (mut first, mut query) = (Vec::new(), None);
        match outcome {
            Outcome::Rows(rows) => {
                let types = columns.iter().map(|column| &column.ty);
                first.push(Batch::from_rows(types, &rows.iter().collect::<Vec<_>>()));
            }
            Outcome::Batches(mut batches) => {
                let mut row_count = 0;
                while let Some(batch) = batches.next_blocking()? {
                    row_count += batch.row_count;
                    first.push(batch);
                    if row_count > KEPT_ROWS_MAX {
                        let (unstarted, paused) = (batches.again(), Some(Running(Some(batches))));
                        query = Some(Arc::new(Mutex::new(Query { paused, unstarted })));
                        break;
                    }
                }
            }
            Outcome::Done(_) | Outcome::LocalFile(_) => {}
        }
        Ok(Some(Self { columns, first: first.into(), query }))
    }

    fn kept(&self) -> Reading {
        Reading { columns: self.columns.clone(), ready: self.first.iter().cloned().collect(), rest: Running(None) }
    }

    fn reading(&self) -> Reading {
        let Some(mut query) = self.query.as_ref().map(|query| query.lock()) else { return self.kept() };
        match query.paused.take() {
            Some(rest) => Reading { rest, ..self.kept() },
            None => Reading { ready: VecDeque::new(), rest: Running(Some(query.unstarted.again())), ..self.kept() },
        }
    }
}

#[pymethods]
impl Rows {
    /// For a statement that is no query.
    #[staticmethod]
    fn none() -> Self {
        Self { columns: Arc::default(), first: Arc::default(), query: None }
    }

    /// Each column's name, SQL type, and whether it may be NULL.
    #[getter]
    fn columns(&self) -> Vec<(&str, String, bool)> {
        self.columns.iter().map(|column| (column.name.as_str(), column.ty.to_string(), column.nullable)).collect()
    }

    /// `None` unless the result is kept whole.
    #[getter]
    fn count(&self) -> Option<usize> {
        self.query.is_none().then(|| self.first.iter().map(|batch| batch.row_count).sum())
    }

    /// Reads the first rows. What is only looked at may stay in a notebook for ever, so this frees the paused query.
    fn peek(&self) -> Reader {
        drop(self.query.as_ref().and_then(|query| query.lock().paused.take()));
        Reader(Mutex::new(self.kept()))
    }

    fn reader(&self) -> Reader {
        Reader(Mutex::new(self.reading()))
    }

    fn collect(&self, py: Python<'_>, keeps_views: bool) -> PyResult<Collected> {
        Collected::of(py, self.reading(), keeps_views)
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream::export_schema(py, &self.columns)
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyCapsule>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        stream::export(py, self.reading(), requested_schema)
    }
}

/// A query that may have tasks in the runtime.
struct Running(Option<Batches>);

impl Drop for Running {
    fn drop(&mut self) {
        // Stopping them takes locks that a thread of the parent may have held.
        if is_forked() {
            std::mem::forget(self.0.take());
        }
    }
}

/// One pass over a result.
pub struct Reading {
    pub columns: Arc<[ResultColumn]>,
    ready: VecDeque<Batch>,
    rest: Running,
}

impl Reading {
    /// `None` if the time is up.
    pub fn next_by(&mut self, deadline: Instant) -> Option<Result<Option<Batch>>> {
        match (self.ready.pop_front(), &mut self.rest.0) {
            (None, Some(batches)) => poll_until(deadline, batches.next()),
            (batch, _) => Some(Ok(batch)),
        }
    }

    /// Up to `count` tuples, of one batch. None means the end.
    fn fetch<'py>(&mut self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyList>> {
        let batch = loop {
            let next = match self.ready.pop_front() {
                None if self.rest.0.is_some() => wait(py, |deadline| self.next_by(deadline))?,
                ready => Ok(ready),
            };
            match next.map_err(|error| raised(py, &error))? {
                None => return Ok(PyList::empty(py)),
                Some(batch) if batch.row_count > 0 => break batch,
                Some(_) => {}
            }
        };
        if let Some(left) = batch.row_count.checked_sub(count).filter(|left| *left > 0) {
            let columns = batch.columns.iter().map(|column| column.slice(count, left)).collect();
            self.ready.push_front(Batch { columns, row_count: left });
        }
        let (tuples, mut cells) = (PyList::empty(py), Vec::new());
        for row in 0..batch.row_count.min(count) {
            for (array, column) in batch.columns.iter().zip(self.columns.iter()) {
                cells.push(to_python(py, value_at(array, row), column)?);
            }
            tuples.append(PyTuple::new(py, cells.drain(..))?)?;
        }
        Ok(tuples)
    }
}

/// One pass over a result, as tuples.
#[pyclass(frozen, module = "coppicedb._native")]
pub struct Reader(Mutex<Reading>);

#[pymethods]
impl Reader {
    fn fetch<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyList>> {
        // Waiting for the lock with the GIL would keep its holder from ever going on.
        let busy = || ProgrammingError::new_err("another thread is reading from this cursor");
        self.0.try_lock().ok_or_else(busy)?.fetch(py, count)
    }
}
