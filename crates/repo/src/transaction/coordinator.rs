//! What the transactions of one process share: locks, counters, and the queue for group commit.

use std::sync::{Arc, OnceLock};

use coppice_table::TableId;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::changes::Changes;
use super::locks::Locks;
use crate::upkeep::RecentWrites;
use crate::{Error, Host, Repository, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Counter {
    AutoIncrement,
    RowNumber,
}

#[derive(Default)]
pub(crate) struct Coordinator {
    pub(super) locks: Locks,
    /// The next free numbers. They run ahead of the tables' own, which count only what was committed.
    pub(super) counters: Mutex<HashMap<(TableId, Counter), u64>>,
    pub recent_writes: RecentWrites,
    queue: Mutex<Queue>,
    leader_done: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Arc<Request>>,
    has_leader: bool,
}

struct Request {
    branch: String,
    changes: Changes,
    host: Arc<dyn Host>,
    result: OnceLock<Result<()>>,
}

/// Wakes the others however the leader's turn ends.
struct Turn<'a>(&'a Coordinator, Vec<Arc<Request>>);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        for request in &self.1 {
            request.result.get_or_init(|| Err(Error::WriteConflict("the repository".to_owned())));
        }
        self.0.queue.lock().has_leader = false;
        self.0.leader_done.notify_all();
    }
}

impl Coordinator {
    /// Whoever finds no leader commits for all who wait, with one sync.
    pub(super) fn commit(
        &self,
        repository: &Repository,
        branch: &str,
        changes: Changes,
        host: Arc<dyn Host>,
    ) -> Result<()> {
        let own = Arc::new(Request { branch: branch.to_owned(), changes, host, result: OnceLock::new() });
        let mut queue = self.queue.lock();
        queue.waiting.push(own.clone());
        self.leader_done.wait_while(&mut queue, |queue| queue.has_leader && own.result.get().is_none());
        if own.result.get().is_none() {
            queue.has_leader = true;
            let requests = std::mem::take(&mut queue.waiting);
            drop(queue);
            let turn = Turn(self, requests);
            let results = repository.write(branch, own.host.clone(), |draft| {
                let apply = |request: &Arc<Request>| {
                    draft.snapshot.branch.clone_from(&request.branch);
                    draft.host = request.host.clone();
                    request
                        .changes
                        .row_counts()
                        .for_each(|(table, row_count)| self.recent_writes.add(&request.branch, table, row_count));
                    request.changes.apply(draft)
                };
                Ok(turn.1.iter().map(apply).collect::<Vec<_>>())
            });
            for (index, request) in turn.1.iter().enumerate() {
                request
                    .result
                    .get_or_init(|| results.as_ref().map_err(Error::clone).and_then(|results| results[index].clone()));
            }
        }
        own.result.get().cloned().expect("a turn settles every request")
    }
}
