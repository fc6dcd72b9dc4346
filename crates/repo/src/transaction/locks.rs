//! Locks on tables and keys, granted in the order they were asked for, with deadlocks found at once.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use smallvec::SmallVec;

use crate::host::blocking;
use crate::{Error, Host, Result};

/// The hash of what is locked. A collision only makes someone wait.
pub(super) type LockName = u64;
pub(super) type Owner = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// On a table, held by those who write some of its rows.
    Shared,
    /// On a table, held by those who need all of it to stay as it is.
    Frozen,
    Exclusive,
}

impl Mode {
    /// The mode that does for both. Two owners can hold a lock together unless this is `Exclusive`.
    fn with(self, other: Self) -> Self {
        if self == other { self } else { Self::Exclusive }
    }
}

#[derive(Default)]
pub(super) struct Locks {
    table: Mutex<LockTable>,
    released: Condvar,
}

#[derive(Default)]
struct LockTable {
    holders: HashMap<LockName, SmallVec<[(Owner, Mode); 1]>>,
    /// Oldest first.
    waiters: Vec<Request>,
}

#[derive(Clone, Copy)]
struct Request {
    owner: Owner,
    name: LockName,
    mode: Mode,
}

impl LockTable {
    fn blockers(&self, request: Request) -> impl Iterator<Item = Owner> {
        let holders = self.holders.get(&request.name).map_or(&[][..], |holders| holders);
        // A holder that waited behind those who wait for it would always deadlock.
        let is_holder = holders.iter().any(|(owner, _)| *owner == request.owner);
        let ahead = self.waiters.iter().take_while(move |waiter| !is_holder && waiter.owner != request.owner);
        let ahead = ahead.filter(move |waiter| waiter.name == request.name).map(|waiter| (waiter.owner, waiter.mode));
        let rivals = holders.iter().copied().chain(ahead);
        rivals
            .filter(move |(owner, mode)| *owner != request.owner && request.mode.with(*mode) == Mode::Exclusive)
            .map(|(owner, _)| owner)
    }

    /// Whether the owner did not hold it before, or `None` if it must wait.
    fn try_grant(&mut self, request: Request) -> Option<bool> {
        if self.blockers(request).next().is_some() {
            return None;
        }
        let holders = self.holders.entry(request.name).or_default();
        let held = holders
            .iter_mut()
            .find(|(owner, _)| *owner == request.owner)
            .map(|(_, mode)| *mode = request.mode.with(*mode));
        holders.extend(held.is_none().then_some((request.owner, request.mode)));
        Some(held.is_none())
    }

    fn would_deadlock(&self, request: Request) -> bool {
        let (mut waiting, mut seen): (Vec<_>, _) = (self.blockers(request).collect(), HashSet::default());
        while let Some(owner) = waiting.pop() {
            if owner == request.owner {
                return true;
            }
            let blocked = self.waiters.iter().find(|waiter| waiter.owner == owner).filter(|_| seen.insert(owner));
            waiting.extend(blocked.into_iter().flat_map(|waiter| self.blockers(*waiter)));
        }
        false
    }
}

impl Locks {
    /// Returns whether the owner did not hold it before.
    pub fn acquire(&self, owner: Owner, name: LockName, mode: Mode, host: &dyn Host) -> Result<bool> {
        const POLL: Duration = Duration::from_millis(20);
        let request = Request { owner, name, mode };
        if let Some(is_new) = self.table.lock().try_grant(request) {
            return Ok(is_new);
        }
        blocking(host, || {
            let (mut table, start) = (self.table.lock(), Instant::now());
            table.waiters.push(request);
            let result = loop {
                match table.try_grant(request) {
                    Some(is_new) => break Ok(is_new),
                    None if table.would_deadlock(request) => break Err(Error::Deadlock),
                    None if host.gives_up(start.elapsed()) => break Err(Error::LockTimeout),
                    None => _ = self.released.wait_for(&mut table, POLL),
                }
            };
            table.waiters.retain(|waiter| waiter.owner != owner);
            if result.is_err() {
                self.released.notify_all();
            }
            result
        })
    }

    pub fn release(&self, owner: Owner, names: impl Iterator<Item = LockName>) {
        let mut table = self.table.lock();
        let mut is_awaited = false;
        for name in names {
            if let std::collections::hash_map::Entry::Occupied(mut holders) = table.holders.entry(name) {
                holders.get_mut().retain(|(holder, _)| *holder != owner);
                if holders.get().is_empty() {
                    holders.remove();
                }
            }
            is_awaited |= table.waiters.iter().any(|waiter| waiter.name == name);
        }
        if is_awaited {
            self.released.notify_all();
        }
    }
}
