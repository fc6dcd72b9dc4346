//! The bounded cache of decompressed pages. Pages are named by their hash, so one cache serves every
//! repository in the process and nothing in it goes stale.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use coppice_codec::Page;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::record::PageHash;

const CAPACITY_BYTES_MAX: usize = 320 << 20;
const SHARD_COUNT: usize = 16;
/// What an entry costs beside its page.
const ENTRY_BYTES: usize = 192;

static SHARDS: LazyLock<[Mutex<Shard>; SHARD_COUNT]> = LazyLock::new(Default::default);

static CAPACITY_BYTES: AtomicUsize = AtomicUsize::new(CAPACITY_BYTES_MAX);

pub fn page_cache_bytes() -> usize {
    CAPACITY_BYTES.load(Ordering::Relaxed)
}

/// Lowers the capacity of the cache, for the whole process.
pub fn limit_page_cache(capacity_bytes: usize) {
    CAPACITY_BYTES.fetch_min(capacity_bytes, Ordering::Relaxed);
}

/// Evicts by the clock rule: a page that was used again gets another round.
#[derive(Default)]
struct Shard {
    pages: HashMap<PageHash, (Page, bool)>,
    queue: VecDeque<PageHash>,
    bytes: usize,
}

fn shard_of(hash: &PageHash) -> &'static Mutex<Shard> {
    &SHARDS[usize::from(hash[0]) % SHARD_COUNT]
}

pub(crate) fn get(hash: &PageHash) -> Option<Page> {
    shard_of(hash).lock().pages.get_mut(hash).map(|(page, used_again)| {
        *used_again = true;
        page.clone()
    })
}

pub(crate) fn keep(hash: &PageHash, mut page: Page) -> Page {
    // A slice of a larger buffer would keep all of it alive.
    if page.capacity() > page.len() + 1024 {
        page = Page::from(page.to_vec());
    }
    shard_of(hash).lock().insert(*hash, page.clone());
    page
}

impl Shard {
    fn insert(&mut self, hash: PageHash, page: Page) {
        if page.len() > page_cache_bytes() / SHARD_COUNT / 4 || self.pages.contains_key(&hash) {
            return;
        }
        self.bytes += page.len() + ENTRY_BYTES;
        self.pages.insert(hash, (page, false));
        self.queue.push_back(hash);
        while self.bytes > page_cache_bytes() / SHARD_COUNT
            && let Some(oldest) = self.queue.pop_front()
        {
            if self.pages.get_mut(&oldest).is_some_and(|(_, used_again)| std::mem::take(used_again)) {
                self.queue.push_back(oldest);
            } else if let Some((page, _)) = self.pages.remove(&oldest) {
                self.bytes -= page.len() + ENTRY_BYTES;
            }
        }
    }
}
