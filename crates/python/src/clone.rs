//! Cloning, which has no session to run in.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use coppice_repo::{CloneOptions, Repository};
use coppice_rows::sql_error;
use pyo3::prelude::*;

use crate::waiting::{refuse_after_fork, wait_for_answer};

/// After Ctrl-C, the same call resumes it.
#[pyfunction]
pub fn clone(
    py: Python<'_>,
    url: String,
    folder: PathBuf,
    branch: Option<String>,
    depth: Option<u64>,
    is_lazy: bool,
) -> PyResult<()> {
    refuse_after_fork()?;
    let options = CloneOptions { branch, depth, is_lazy, ..CloneOptions::default() };
    let (answer, answers) = mpsc::channel();
    let is_cancelled = Arc::new(AtomicBool::new(false));
    let flag = is_cancelled.clone();
    let watch = move |_| if flag.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    thread::Builder::new().spawn(move || {
        answer.send(Repository::clone_from(&url, &folder, &options, &watch).map(drop).map_err(sql_error)).ok();
    })?;
    wait_for_answer(py, answers, || {
        is_cancelled.store(true, Ordering::Relaxed);
        true
    })
}
