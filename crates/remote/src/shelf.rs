//! Where a partial clone keeps what it has borrowed: the newest in memory, and more in the bounded cache on disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow_buffer::Buffer;
use coppice_cache::{Cache, Key};
use foldhash::HashMap;
use parking_lot::Mutex;

/// Enough for the read-ahead of a few scans, which must find their chunks even if the cache is tiny or its disk full.
const RECENT_BYTES_MAX: usize = 96 << 20;

/// Keeps the newest buffers, up to a number of bytes, and always the very newest.
pub(crate) struct Recent<K> {
    buffers: HashMap<K, Buffer>,
    queue: VecDeque<K>,
    bytes: usize,
}

impl<K> Default for Recent<K> {
    fn default() -> Self {
        Self { buffers: HashMap::default(), queue: VecDeque::new(), bytes: 0 }
    }
}

impl<K: Copy + Eq + std::hash::Hash> Recent<K> {
    pub fn get(&self, key: &K) -> Option<Buffer> {
        self.buffers.get(key).cloned()
    }

    pub fn keep(&mut self, key: K, buffer: Buffer) {
        if self.buffers.contains_key(&key) {
            return;
        }
        self.bytes += buffer.len();
        while self.bytes > RECENT_BYTES_MAX
            && let Some(oldest) = self.queue.pop_front()
        {
            self.bytes -= self.buffers.remove(&oldest).map_or(0, |buffer| buffer.len());
        }
        self.buffers.insert(key, buffer);
        self.queue.push_back(key);
    }
}

type OpenCache = Box<dyn FnOnce() -> Option<Arc<Cache>> + Send>;

/// Takes only verified bytes. One serves all the lenders of a repository.
pub struct Shelf {
    pub(crate) recent: Mutex<Recent<Key>>,
    cache: LazyLock<Option<Arc<Cache>>, OpenCache>,
}

impl Shelf {
    /// `open_cache` is called when something is first borrowed. Without a cache, only memory is used.
    pub fn new(open_cache: impl FnOnce() -> Option<Arc<Cache>> + Send + 'static) -> Self {
        Self { recent: Mutex::default(), cache: LazyLock::new(Box::new(open_cache)) }
    }

    pub(crate) fn has(&self, key: Key, size_bytes: u64) -> bool {
        self.recent.lock().buffers.contains_key(&key)
            || self.cache.as_ref().is_some_and(|cache| cache.missing(key, 0..size_bytes).is_empty())
    }

    pub(crate) fn read_cached(&self, key: Key, range: Range<u64>) -> Option<Buffer> {
        let cache = self.cache.as_ref().filter(|cache| cache.missing(key, range.clone()).is_empty())?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        cache.read(key, range.start, &mut bytes).then(|| bytes.into())
    }

    pub(crate) fn cache(&self, key: Key, bytes: &[u8]) {
        // A cache that cannot be written costs another fetch, and is no reason to fail a query.
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(key, 0, bytes)) {
            tracing::warn!("{error}");
        }
    }
}
