//! A thread for each session. Python hears signals only on the calling thread, so that one must stay free to listen.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use coppice_sql::{Error, Interrupter, Outcome, Prepared, Result, Session, THREAD_STACK_BYTES};
use coppice_types::Value;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::waiting::{refuse_after_fork, wait_for_answer};

/// All statements are forgotten when this many are known.
const PREPARED_MAX: usize = 256;

type Job = Box<dyn FnOnce(&mut Desk) + Send>;

/// What a job works with.
pub struct Desk {
    pub session: Session,
    prepared: HashMap<Box<[u8]>, Prepared>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    is_running: bool,
    is_cancelled: bool,
}

impl Desk {
    /// Fails once the job is cancelled, since a session forgets an interruption when its next statement starts.
    pub fn execute(&mut self, sql: &[u8], parameters: &[Value]) -> Result<Outcome> {
        if self.progress.lock().is_cancelled {
            return Err(Error::other("cancelled"));
        }
        if parameters.is_empty() && !sql.contains(&b'?') {
            return self.session.execute(sql);
        }
        if self.prepared.len() >= PREPARED_MAX {
            self.prepared.clear();
        }
        let prepared = match self.prepared.entry(sql.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Prepared::parse(sql)?),
        };
        let (wanted, given) = (prepared.parameter_count(), parameters.len());
        if wanted != given {
            let message = format!("the statement takes {wanted} parameters, one for each ?, but was given {given}");
            return Err(Error::new(1210, "42000", message));
        }
        self.session.execute_prepared(prepared, parameters)
    }

    /// Tells any thread whether this job is cancelled.
    pub fn cancellation(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let progress = self.progress.clone();
        move || progress.lock().is_cancelled
    }

    /// Gives whether the job was cancelled.
    fn set_running(&self, is_running: bool) -> bool {
        let mut progress = self.progress.lock();
        progress.is_running = is_running && !progress.is_cancelled;
        progress.is_cancelled
    }
}

/// Runs jobs one at a time. The session ends when the last clone has gone and its jobs are done.
#[derive(Clone)]
pub struct Worker {
    jobs: Sender<Job>,
    interrupter: Interrupter,
}

impl Worker {
    pub fn start(session: Session) -> std::io::Result<(Self, JoinHandle<()>)> {
        let ((jobs, queue), interrupter) = (mpsc::channel::<Job>(), session.interrupter());
        let mut desk = Desk { session, prepared: HashMap::new(), progress: Arc::default() };
        let builder = thread::Builder::new().name("coppice-session".to_owned()).stack_size(THREAD_STACK_BYTES);
        let thread = builder.spawn(move || queue.into_iter().for_each(|job| job(&mut desk)))?;
        Ok((Self { jobs, interrupter }, thread))
    }

    pub fn run<R: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Desk) -> Result<R> + Send + 'static,
    ) -> PyResult<R> {
        refuse_after_fork()?;
        let (progress, (answer, answers)) = (Arc::new(Mutex::new(Progress::default())), mpsc::sync_channel(1));
        let shared = progress.clone();
        let job: Job = Box::new(move |desk| {
            desk.progress = shared;
            if desk.set_running(true) {
                return;
            }
            let result = work(desk);
            if desk.set_running(false) {
                // The interruption would otherwise also stop the earlier results that are still being read.
                desk.session.execute(b"").ok();
            }
            answer.send(result).ok();
        });
        self.jobs.send(job).ok();
        wait_for_answer(py, answers, || self.cancel(&progress))
    }

    /// Gives whether the job is running. The lock keeps the interruption from reaching another thread's job.
    fn cancel(&self, progress: &Mutex<Progress>) -> bool {
        let mut progress = progress.lock();
        progress.is_cancelled = true;
        if progress.is_running {
            self.interrupter.interrupt();
        }
        progress.is_running
    }
}
