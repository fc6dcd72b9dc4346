//! Waiting without the GIL, so that other threads run and Ctrl-C is heard.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use coppice_sql::Error;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::{InterfaceError, raised};

/// How long a signal may go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(50);

/// Repeats `attempt`, which returns by the time that it is given, until it has a result or a signal's handler raises.
pub fn wait<T: Send>(py: Python<'_>, mut attempt: impl FnMut(Instant) -> Option<T> + Send) -> PyResult<T> {
    refuse_after_fork()?;
    loop {
        if let Some(result) = py.detach(|| attempt(Instant::now() + PATIENCE)) {
            return Ok(result);
        }
        py.check_signals()?;
    }
}

/// Waits for another thread's work. If a signal's handler raises, this first repeats `cancel`, which gives whether the
/// work has started, until the work ends. A second signal ends that wait too.
pub fn wait_for_answer<T: Send>(
    py: Python<'_>,
    answers: Receiver<coppice_sql::Result<T>>,
    cancel: impl Fn() -> bool + Sync,
) -> PyResult<T> {
    let answers = Mutex::new(answers);
    let receive = |deadline: Instant| match answers.lock().recv_timeout(deadline - Instant::now()) {
        Ok(answer) => Some(answer),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => Some(Err(Error::new(1815, "HY000", "Internal error: the work stopped"))),
    };
    match wait(py, receive) {
        Ok(answer) => answer.map_err(|error| raised(py, &error)),
        Err(signal) => {
            wait(py, |deadline| if cancel() { receive(deadline).map(drop) } else { Some(()) }).and(Err(signal))
        }
    }
}

/// Polls analytic work on this thread. A timer of the runtime would ring late while all its threads compute.
pub fn poll_until<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (runtime, waker) = (coppice_sql::runtime(), Waker::from(Arc::new(Unpark(thread::current()))));
    let (_entered, mut work) = (runtime.enter(), pin!(work));
    while let Some(time_left) = deadline.checked_duration_since(Instant::now()) {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Pending => thread::park_timeout(time_left),
            Poll::Ready(result) => return Some(result),
        }
    }
    None
}

/// Whether this process was forked from one that had used the engine, and so has its thread pools but no threads.
pub fn is_forked() -> bool {
    static FIRST_USER: AtomicU32 = AtomicU32::new(0);
    let this = std::process::id();
    FIRST_USER.compare_exchange(0, this, Ordering::Relaxed, Ordering::Relaxed).is_err_and(|first| first != this)
}

pub fn refuse_after_fork() -> PyResult<()> {
    if is_forked() {
        return Err(InterfaceError::new_err(
            "this process was forked from one that had used coppicedb, whose threads do not survive a fork; start \
             processes with multiprocessing.get_context('spawn')",
        ));
    }
    Ok(())
}
