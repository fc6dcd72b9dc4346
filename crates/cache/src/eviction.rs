//! Chooses what to evict, by S3-FIFO.
//!
//! New units wait in a probation queue, which gives up its oldest first while it holds over a tenth of the cache. Only
//! those that were read again move on to the main queue, so a scan displaces nothing but itself. A unit that comes back
//! soon after its eviction skips probation. Reads only set a counter in the unit, and take no lock here.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use crate::unit::Unit;

#[derive(Default)]
struct Queue {
    by_ticket: BTreeMap<u64, Arc<Unit>>,
    block_bytes: u64,
}

impl Queue {
    fn push(&mut self, ticket: u64, unit: Arc<Unit>) {
        unit.ticket.store(ticket, Relaxed);
        self.block_bytes += unit.block_bytes();
        self.by_ticket.insert(ticket, unit);
    }

    fn remove(&mut self, ticket: u64) -> Option<Arc<Unit>> {
        self.by_ticket.remove(&ticket).inspect(|unit| self.block_bytes -= unit.block_bytes())
    }

    fn pop(&mut self) -> Option<Arc<Unit>> {
        self.remove(*self.by_ticket.first_key_value()?.0)
    }
}

#[derive(Default)]
pub struct Eviction {
    probation: Queue,
    main: Queue,
    last_ticket: u64,
    /// Fingerprints of the units that last failed probation, as many as the cache holds.
    ghosts: HashSet<u64>,
    ghost_order: VecDeque<u64>,
}

impl Eviction {
    pub fn unit_count(&self) -> usize {
        self.probation.by_ticket.len() + self.main.by_ticket.len()
    }

    pub fn block_bytes(&self) -> u64 {
        self.probation.block_bytes + self.main.block_bytes
    }

    pub fn admit(&mut self, unit: Arc<Unit>) {
        let is_ghost = self.ghosts.contains(&self.fingerprint(&unit));
        self.last_ticket += 1;
        if is_ghost { &mut self.main } else { &mut self.probation }.push(self.last_ticket, unit);
    }

    pub fn forget(&mut self, unit: &Unit) {
        let ticket = unit.ticket.load(Relaxed);
        self.probation.remove(ticket).or_else(|| self.main.remove(ticket));
    }

    pub fn next_victim(&mut self) -> Option<Arc<Unit>> {
        loop {
            let is_probation_long = self.probation.block_bytes * 10 > self.block_bytes()
                || self.probation.by_ticket.len() * 2 > self.unit_count();
            let unit = if is_probation_long { self.probation.pop() } else { self.main.pop() }?;
            match unit.repeats.load(Relaxed) {
                0 if is_probation_long => {
                    self.remember(&unit);
                    return Some(unit);
                }
                0 => return Some(unit),
                repeats => unit.repeats.store(repeats - 1, Relaxed),
            }
            self.last_ticket += 1;
            self.main.push(self.last_ticket, unit);
        }
    }

    fn remember(&mut self, unit: &Unit) {
        let fingerprint = self.fingerprint(unit);
        self.ghosts.insert(fingerprint);
        self.ghost_order.push_back(fingerprint);
        let excess = self.ghost_order.len().saturating_sub(self.unit_count());
        for oldest in self.ghost_order.drain(..excess) {
            self.ghosts.remove(&oldest);
        }
    }

    fn fingerprint(&self, unit: &Unit) -> u64 {
        self.ghosts.hasher().hash_one((unit.key(), unit.range().start))
    }
}
