//! Stops the statements of clients that have gone away.
//!
//! A connection cannot watch its own socket, since a statement may hold its thread. One thread watches them all,
//! which costs a statement nothing.

use std::collections::HashMap;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use coppice_sql::Interrupter;
use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_millis(100);
#[cfg(target_os = "linux")]
const PEER_CLOSED: libc::c_short = libc::POLLRDHUP;
#[cfg(not(target_os = "linux"))]
const PEER_CLOSED: libc::c_short = libc::POLLHUP;

#[derive(Default)]
pub(crate) struct Hangups {
    watched: Mutex<HashMap<RawFd, Interrupter>>,
}

/// Must be dropped before its socket is closed.
pub(crate) struct Watch<'a> {
    hangups: &'a Hangups,
    socket: RawFd,
}

impl Hangups {
    /// The thread ends when the result is dropped.
    pub(crate) fn start() -> io::Result<Arc<Self>> {
        let hangups = Arc::new(Self::default());
        let weak = Arc::downgrade(&hangups);
        std::thread::Builder::new().name("hangups".to_owned()).spawn(move || {
            while weak.upgrade().map(|hangups| hangups.interrupt_abandoned()).is_some() {
                std::thread::sleep(INTERVAL);
            }
        })?;
        Ok(hangups)
    }

    pub(crate) fn watch(&self, socket: RawFd, interrupter: Interrupter) -> Watch<'_> {
        self.watched.lock().insert(socket, interrupter);
        Watch { hangups: self, socket }
    }

    fn interrupt_abandoned(&self) {
        let watched = self.watched.lock();
        let mut polls: Vec<_> =
            watched.keys().map(|fd| libc::pollfd { fd: *fd, events: PEER_CLOSED, revents: 0 }).collect();
        // SAFETY: the pointer and length are those of `polls`, which the call neither outlives nor resizes.
        unsafe { libc::poll(polls.as_mut_ptr(), polls.len() as libc::nfds_t, 0) };
        polls.iter().filter(|poll| poll.revents != 0).for_each(|poll| watched[&poll.fd].interrupt());
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.hangups.watched.lock().remove(&self.socket);
    }
}
