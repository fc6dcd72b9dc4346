//! The lock that lets one process write at a time.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::disk::{Folder, NamedFile};

const FILE: &str = "lock";

/// The threads of a process share the lock; keeping them apart is the caller's job.
#[derive(Clone)]
pub struct LockFile(Arc<Shared>);

struct Shared {
    folder: Folder,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Opened at the first write, so that a read-only folder can be read.
    file: Option<Arc<NamedFile>>,
    holder_count: usize,
}

/// Proof that no other process is writing.
pub struct WriteLock(LockFile);

impl LockFile {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self(Arc::new(Shared { folder: folder.clone(), state: Mutex::default() }))
    }

    /// Waits for other processes.
    pub fn acquire(&self) -> Result<WriteLock> {
        let mut state = self.0.state.lock();
        if state.holder_count == 0 {
            let file = state.file.clone().map_or_else(|| self.0.folder.create(FILE), Ok)?;
            file.named(file.file.lock(true))?;
            state.file = Some(file);
        }
        state.holder_count += 1;
        Ok(WriteLock(self.clone()))
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        let mut state = self.0.0.state.lock();
        state.holder_count -= 1;
        // Closing the file releases a lock that would not unlock.
        if state.holder_count == 0 && state.file.as_ref().is_some_and(|file| file.file.unlock().is_err()) {
            state.file = None;
        }
    }
}
