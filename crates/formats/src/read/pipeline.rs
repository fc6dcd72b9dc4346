//! Work in parts, and doing them on all cores with results taken in order and few of them in memory at once.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{iter, thread};

use parking_lot::Mutex;

use crate::ReadError;

/// How far a part may run ahead of the consumer.
const RESULTS_PER_PART_MAX: usize = 4;
/// More threads would only wait for the one that cuts the file, and hold more memory.
const THREADS_MAX: usize = 16;

/// A stretch of a file that any thread can read. The work is done as it is iterated, which must end at an error.
pub(super) type Part<T> = Box<dyn Iterator<Item = Result<T, ReadError>> + Send>;

/// A file's parts, in order. Taking the next one does only the work that cannot be shared out.
pub type Parts<T> = Box<dyn Iterator<Item = Part<T>> + Send>;

/// A part with one result.
pub(super) fn part<T>(work: impl FnOnce() -> Result<T, ReadError> + Send + 'static) -> Part<T> {
    Box::new(iter::once_with(work))
}

/// A part that is opened by the thread that reads it.
pub(super) fn deferred<T: 'static>(open: impl FnOnce() -> Result<Part<T>, ReadError> + Send + 'static) -> Part<T> {
    Box::new(iter::once_with(|| open().unwrap_or_else(failed)).flatten())
}

/// A part that only fails.
pub(super) fn failed<T>(error: ReadError) -> Part<T> {
    part(|| Err(error))
}

/// Runs `consume` on this thread. Stops at the first error in the order of the parts.
pub(super) fn run<T: Send, E: From<ReadError>>(
    parts: Parts<T>,
    mut consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let thread_count = thread::available_parallelism().map_or(1, usize::from).min(THREADS_MAX);
    let parts = Mutex::new(parts.fuse());
    let take_parts = |queue: SyncSender<Receiver<_>>| loop {
        let (sender, results) = sync_channel(RESULTS_PER_PART_MAX);
        let part = {
            // Joining the queue under the lock keeps it in the order of the parts.
            let mut parts = parts.lock();
            let Some(part) = parts.next().filter(|_| queue.send(results).is_ok()) else { return };
            part
        };
        for result in part {
            let has_failed = result.is_err();
            if sender.send(result).is_err() || has_failed {
                return;
            }
        }
    };
    thread::scope(|scope| {
        let (queue, queued) = sync_channel(thread_count * 2);
        for queue in iter::repeat_n(queue, thread_count) {
            scope.spawn(|| take_parts(queue));
        }
        queued.into_iter().flatten().try_for_each(|result| consume(result?))
    })
}
