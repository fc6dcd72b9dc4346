//! Work on all cores, with results taken in order and few of them in memory at once.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use parking_lot::Mutex;

use crate::ReadError;

/// How far a job may run ahead of the consumer.
const RESULTS_PER_JOB_MAX: usize = 4;
/// More threads would only wait for the one that cuts the file, and hold more memory.
const THREADS_MAX: usize = 16;

/// Where a job puts its results.
pub(super) struct Outlet<T>(SyncSender<Result<T, ReadError>>);

impl<T> Outlet<T> {
    /// False once the consumer has stopped.
    pub(super) fn send(&self, result: T) -> bool {
        self.0.send(Ok(result)).is_ok()
    }
}

/// Runs `work` on each job, and `consume` on this thread. Stops at the first error in the order of the jobs.
pub(super) fn run<Job, T: Send, E: From<ReadError>>(
    jobs: impl Iterator<Item = Result<Job, ReadError>> + Send,
    work: impl Fn(Job, &Outlet<T>) -> Result<(), ReadError> + Sync,
    mut consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let thread_count = thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX);
    let jobs = Mutex::new(jobs.fuse());
    let take_jobs = |queue: SyncSender<Receiver<_>>| loop {
        let (sender, results) = sync_channel(RESULTS_PER_JOB_MAX);
        let job = {
            // Joining the queue under the lock keeps it in the order of the jobs.
            let mut jobs = jobs.lock();
            let Some(job) = jobs.next().filter(|_| queue.send(results).is_ok()) else { return };
            job
        };
        let outlet = Outlet(sender);
        if let Err(error) = job.and_then(|job| work(job, &outlet)) {
            // Nobody listens if an earlier job has failed too.
            outlet.0.send(Err(error)).ok();
            return;
        }
    };
    thread::scope(|scope| {
        let (queue, queued) = sync_channel(thread_count * 2);
        for queue in std::iter::repeat_n(queue, thread_count) {
            scope.spawn(|| take_jobs(queue));
        }
        queued.into_iter().flatten().try_for_each(|result| consume(result?))
    })
}
