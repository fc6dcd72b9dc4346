//! Running a few requests at once.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;

/// How many reads are in flight at most.
pub(crate) const READERS: usize = 16;

/// Maps `jobs` in order on up to `thread_count` threads. After a failure no further job is begun.
pub(crate) fn map<J: Sync, R: Send>(
    jobs: &[J],
    thread_count: usize,
    run: impl Fn(&J) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let taken = numbers.map_while(|number| Some((number, jobs.get(number)?)));
        let stop_others = |_: &_| next.store(jobs.len(), Ordering::Relaxed);
        taken.map(|(number, job)| (number, run(job).inspect_err(stop_others))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let others: Vec<_> = (1..thread_count.min(jobs.len())).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(number, _)| *number);
    results.into_iter().map(|(_, result)| result).collect()
}
