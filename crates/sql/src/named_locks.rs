//! The locks of GET_LOCK, which migration tools take to keep one another out.

use foldhash::HashMap;
use parking_lot::Mutex;

/// For each name, the session that holds it and how many times it has taken it.
#[derive(Default)]
pub(crate) struct NamedLocks(Mutex<HashMap<String, (u32, u64)>>);

impl NamedLocks {
    pub fn try_take(&self, name: &str, session: u32) -> bool {
        let mut locks = self.0.lock();
        let (holder, count) = locks.entry(name.to_owned()).or_insert((session, 0));
        *count += u64::from(*holder == session);
        *holder == session
    }

    pub fn holder(&self, name: &str) -> Option<u32> {
        self.0.lock().get(name).map(|(holder, _)| *holder)
    }

    /// Whether the session held it, or `None` if nobody did.
    pub fn release(&self, name: &str, session: u32) -> Option<bool> {
        let mut locks = self.0.lock();
        let (holder, count) = locks.get_mut(name)?;
        let is_own = *holder == session;
        *count -= u64::from(is_own);
        if *count == 0 {
            locks.remove(name);
        }
        Some(is_own)
    }

    /// Returns how many times the session had taken any.
    pub fn release_all(&self, session: u32) -> u64 {
        self.0.lock().extract_if(|_, (holder, _)| *holder == session).map(|(_, (_, count))| count).sum()
    }
}
