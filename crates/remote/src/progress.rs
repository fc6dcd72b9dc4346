//! Telling the caller how far a transfer is, and letting it stop one.

use std::ops::ControlFlow;

use parking_lot::Mutex;

use crate::{Error, Result};

/// The total grows as a fetch learns what is missing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub done_bytes: u64,
    pub total_bytes: u64,
}

/// Called by one thread at a time, but not always the same. `Break` stops the transfer.
pub type Watch<'a> = &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync);

pub const UNWATCHED: Watch = &|_| ControlFlow::Continue(());

pub(crate) struct Meter<'a> {
    watch: Watch<'a>,
    progress: Mutex<Progress>,
}

impl<'a> Meter<'a> {
    pub fn new(watch: Watch<'a>) -> Self {
        Self { watch, progress: Mutex::default() }
    }

    pub fn expect(&self, bytes: u64) -> Result<()> {
        self.report(|progress| progress.total_bytes += bytes)
    }

    pub fn advance(&self, bytes: u64) -> Result<()> {
        self.report(|progress| progress.done_bytes += bytes)
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) -> Result<()> {
        let mut progress = self.progress.lock();
        change(&mut progress);
        if (self.watch)(*progress).is_break() { Err(Error::Stopped) } else { Ok(()) }
    }
}
