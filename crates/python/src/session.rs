//! A SQL session, as the package's `Repository` and `Connection` use it.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use coppice::{CliError, MemoryArgs};
use coppice_sql::{Outcome, Result, User, split_statement};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::engines::OpenEngine;
use crate::error::{InterfaceError, ProgrammingError, refused};
use crate::rows::Rows;
use crate::values::Parameter;
use crate::waiting::{is_forked, refuse_after_fork};
use crate::worker::{Desk, Worker};
use crate::write::{Input, Written, mode_named};

#[pyclass(frozen, module = "coppicedb._native")]
pub struct Session {
    #[pyo3(get)]
    folder: PathBuf,
    #[pyo3(get)]
    database: Option<String>,
    /// `None` once it is closed.
    open: Mutex<Option<Open>>,
}

struct Open {
    worker: Worker,
    thread: JoinHandle<()>,
    _engine: Arc<OpenEngine>,
}

/// What statements gave: the last one's rows, and the counts and warnings of them all.
#[pyclass(frozen, module = "coppicedb._native")]
#[derive(Default)]
pub struct Reply {
    #[pyo3(get)]
    rows: Option<Rows>,
    #[pyo3(get)]
    affected_rows: u64,
    #[pyo3(get)]
    last_insert_id: u64,
    #[pyo3(get)]
    warnings: Vec<String>,
}

impl Reply {
    fn add(&mut self, desk: &mut Desk, sql: &[u8], parameters: Vec<Parameter>) -> Result<()> {
        let zone = desk.session.time_zone();
        let values: Vec<_> = parameters.into_iter().map(|parameter| parameter.at(|utc| zone.to_local(utc))).collect();
        let outcome = desk.execute(sql, &values)?;
        if let Outcome::Done(summary) = &outcome {
            self.affected_rows += summary.affected_rows;
            self.last_insert_id = summary.last_insert_id;
        }
        self.warnings.extend(desk.session.warnings().map(ToString::to_string));
        self.rows = Rows::of(outcome)?;
        Ok(())
    }
}

#[pymethods]
impl Session {
    #[staticmethod]
    fn open(py: Python<'_>, folder: Option<PathBuf>, memory_limit: Option<&str>) -> PyResult<Self> {
        let memory = MemoryArgs::parse(memory_limit)
            .map_err(|cause| ProgrammingError::new_err(format!("invalid memory_limit: {cause}")))?;
        Self::start(py, || OpenEngine::of_repository(folder, memory))
    }

    #[staticmethod]
    fn here(py: Python<'_>) -> PyResult<Self> {
        Self::start(py, OpenEngine::here)
    }

    /// Runs one statement, or without parameters a script.
    fn execute(&self, py: Python<'_>, sql: String, parameters: Vec<Parameter>) -> PyResult<Reply> {
        self.worker()?.run(py, move |desk| {
            let (mut reply, mut rest) = (Reply::default(), Some(sql.as_bytes()));
            if !parameters.is_empty() {
                return reply.add(desk, sql.as_bytes(), parameters).map(|()| reply);
            }
            while let Some((statement, others)) = rest.map(split_statement) {
                reply.add(desk, statement, Vec::new())?;
                rest = others;
            }
            Ok(reply)
        })
    }

    fn execute_many(&self, py: Python<'_>, sql: String, rows: Vec<Vec<Parameter>>) -> PyResult<Reply> {
        self.worker()?.run(py, move |desk| {
            let mut reply = Reply::default();
            rows.into_iter().try_for_each(|parameters| reply.add(desk, sql.as_bytes(), parameters))?;
            Ok(reply)
        })
    }

    /// `data` is a path, or a capsule of an Arrow stream.
    fn write(&self, table: String, data: &Bound<'_, PyAny>, mode: &str, key: Vec<String>) -> PyResult<Written> {
        let (worker, mode) = (self.worker()?, mode_named(mode, key)?);
        let input = Input::read(data)?;
        worker.run(data.py(), move |desk| input.write(desk, &table, mode))
    }

    fn in_transaction(&self, py: Python<'_>) -> PyResult<bool> {
        self.worker()?.run(py, |desk| Ok(desk.session.in_transaction()))
    }

    /// Rolls back, and waits until the session has let go of its locks.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        refuse_after_fork()?;
        let open = self.open.lock().take();
        if let Some(Open { worker, thread, .. }) = open {
            let drained = worker.run(py, |_| Ok(()));
            drop(worker);
            drained?;
            py.detach(|| thread.join().ok());
        }
        Ok(())
    }
}

impl Session {
    fn start(py: Python<'_>, open: impl FnOnce() -> Result<Arc<OpenEngine>, CliError> + Send) -> PyResult<Self> {
        refuse_after_fork()?;
        let engine = py.detach(open).map_err(refused)?;
        let (worker, thread) = Worker::start(py.detach(|| engine.engine.session(User::operator())))?;
        Ok(Self {
            folder: engine.folder.clone(),
            database: engine.engine.home_database().map(str::to_owned),
            open: Mutex::new(Some(Open { worker, thread, _engine: engine })),
        })
    }

    fn worker(&self) -> PyResult<Worker> {
        let worker = self.open.lock().as_ref().map(|open| open.worker.clone());
        worker.ok_or_else(|| InterfaceError::new_err("the connection is closed"))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Its locks and files are the parent's.
        if is_forked() {
            std::mem::forget(self.open.get_mut().take());
        }
    }
}
