//! What is stored for each target. The entries in use, and those used lately, are in memory; the cache has them all.
//!
//! Invariant: a target has one entry at a time, so every change to its record goes through that entry.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};

use ahash::HashMap;
use coppice_cache::Cache;
use http::header::{AUTHORIZATION, HeaderMap};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::record;
use crate::rules::freshness::now_ms;
use crate::stored::Stored;

const SHARD_COUNT: usize = 32;
/// Each shard holds two generations, so the entries take at most 24 MiB.
const GENERATION_BYTES: usize = 384 << 10;
const VARIANTS_MAX: usize = 16;

/// The targets to purge.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    Targets(Vec<String>),
    Prefixes(Vec<String>),
    All,
}

pub struct Catalog {
    pub cache: Arc<Cache>,
    shards: [Mutex<Shard>; SHARD_COUNT],
    /// Clients choose the URLs, so their hash is keyed.
    hasher: ahash::RandomState,
}

/// An entry moves to the young generation when it is used. When that is full, the old one is forgotten.
#[derive(Default)]
struct Shard {
    young: HashMap<Arc<str>, Arc<Entry>>,
    old: HashMap<Arc<str>, Arc<Entry>>,
    young_bytes: usize,
}

impl Shard {
    fn charge(&mut self, bytes: usize) {
        self.young_bytes += bytes;
        if self.young_bytes > GENERATION_BYTES {
            let old = mem::replace(&mut self.old, mem::take(&mut self.young));
            self.old.extend(old.into_iter().filter(|(_, entry)| Arc::strong_count(entry) > 1));
            self.young_bytes = 0;
        }
    }
}

pub struct Entry {
    pub target: Arc<str>,
    loaded: Once,
    state: Mutex<State>,
    /// Orders the saves of this one record. No request waits for it to read.
    saving: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Newest first.
    variants: Vec<Arc<Stored>>,
    purge_count: u64,
    /// Closes when the request that went to the origin for everybody has its answer.
    flight: Option<watch::Receiver<()>>,
    /// The last answer could not be stored, so nobody should wait for another's.
    is_passing: bool,
}

/// Held by the request that the others wait for.
pub type Flight = watch::Sender<()>;

/// Marks when a request left for the origin. An answer from before a purge must not be stored after it.
#[derive(Clone, Copy, PartialEq)]
pub struct Departure(u64);

impl Catalog {
    pub fn new(cache: Cache) -> Self {
        Self { cache: Arc::new(cache), shards: std::array::from_fn(|_| Mutex::default()), hasher: Default::default() }
    }

    fn shard(&self, target: &str) -> &Mutex<Shard> {
        &self.shards[self.hasher.hash_one(target) as usize % SHARD_COUNT]
    }

    pub fn entry(&self, target: &str) -> Arc<Entry> {
        let mut shard = self.shard(target).lock();
        let entry = shard.young.get(target).cloned().unwrap_or_else(|| {
            let entry = shard.old.remove(target).unwrap_or_else(|| Entry::new(target));
            shard.young.insert(entry.target.clone(), entry.clone());
            shard.charge(size_of::<Entry>() + 128 + target.len() + entry.variants_bytes());
            entry
        });
        drop(shard);
        entry.loaded.call_once(|| {
            let variants = record::load(&self.cache, target);
            entry.state.lock().variants = variants;
            self.charge(&entry, entry.variants_bytes());
        });
        entry
    }

    /// Notes that an entry has grown in memory.
    pub fn charge(&self, entry: &Entry, bytes: usize) {
        self.shard(&entry.target).lock().charge(bytes);
    }

    /// Tells the cache, at most once a second, of the uses that memory hides from it.
    pub fn touch(&self, entry: &Entry, stored: &Stored) {
        let (second, body) = (now_ms() / 1000, &stored.body);
        if body.touched_second.load(Relaxed) != second {
            body.touched_second.store(second, Relaxed);
            self.cache.touch(record::key(&entry.target), 0..u64::MAX);
            if body.in_memory.get().is_some() {
                self.cache.touch(body.key, 0..u64::MAX);
            }
        }
    }

    /// Makes `stored` the response for requests like this one, unless the target was purged since `departure`.
    pub fn insert(&self, entry: &Entry, departure: Departure, request: &HeaderMap, stored: &Arc<Stored>) {
        let mut state = entry.state.lock();
        if departure != Departure(state.purge_count) {
            return stored.body.void();
        }
        let mut replaced: Vec<_> = state.variants.extract_if(.., |old| old.is_variant_for(request)).collect();
        state.variants.insert(0, stored.clone());
        replaced.extend(state.variants.get(VARIANTS_MAX..).unwrap_or_default().iter().cloned());
        state.variants.truncate(VARIANTS_MAX);
        state.is_passing = false;
        drop(state);
        replaced.iter().filter(|old| old.body.key != stored.body.key).for_each(|old| old.body.void());
        self.charge(entry, stored.memory_bytes());
    }

    /// Writes an entry's record as it now is. This blocks.
    pub fn save(&self, entry: &Entry) -> coppice_cache::Result<()> {
        let _turn = entry.saving.lock();
        let variants = entry.state.lock().variants.clone();
        record::save(&self.cache, &entry.target, &variants)?;
        // The request that caused this was the record's first use.
        self.cache.touch(record::key(&entry.target), 0..u64::MAX);
        Ok(())
    }

    /// Forgets the selected targets, for good, and returns how many had something stored. This blocks.
    pub fn purge(&self, selection: &Selection) -> coppice_cache::Result<u64> {
        let starting_with = |prefixes: &[String]| {
            let in_memory = self.shards.iter().flat_map(|shard| {
                let shard = shard.lock();
                shard.young.keys().chain(shard.old.keys()).map(|target| target.to_string()).collect::<Vec<_>>()
            });
            let targets = in_memory.chain(record::targets(&self.cache));
            targets.filter(|target| prefixes.iter().any(|prefix| target.starts_with(prefix))).collect()
        };
        let targets = match selection {
            Selection::Targets(targets) => targets.clone(),
            Selection::Prefixes(prefixes) => starting_with(prefixes),
            Selection::All => starting_with(&[String::new()]),
        };
        let mut count = 0;
        for target in targets {
            let entry = self.entry(&target);
            count += u64::from(entry.clear());
            self.save(&entry)?;
        }
        if matches!(selection, Selection::All) {
            // Bodies whose records were evicted before them.
            self.cache.clear()?;
        }
        self.cache.sync_removals()?;
        Ok(count)
    }
}

impl Entry {
    fn new(target: &str) -> Arc<Self> {
        Arc::new(Self { target: target.into(), loaded: Once::new(), state: Mutex::default(), saving: Mutex::default() })
    }

    fn variants_bytes(&self) -> usize {
        self.state.lock().variants.iter().map(|stored| stored.memory_bytes()).sum()
    }

    /// The response that could answer this request, fresh or not. With credentials, it is one marked as for everybody.
    pub fn select(&self, request: &HeaderMap) -> Option<Arc<Stored>> {
        let stored = self.state.lock().variants.iter().find(|stored| stored.is_variant_for(request)).cloned()?;
        (stored.freshness.directives.allows_sharing() || !request.contains_key(AUTHORIZATION)).then_some(stored)
    }

    /// Takes the lead in asking the origin, or waits until whoever has it is answered.
    pub async fn lead_or_wait(&self) -> Option<Flight> {
        let mut leader = {
            let mut state = self.state.lock();
            match &state.flight {
                _ if state.is_passing => return None,
                Some(leader) if leader.has_changed().is_ok() => leader.clone(),
                _ => {
                    let (flight, leader) = watch::channel(());
                    state.flight = Some(leader);
                    return Some(flight);
                }
            }
        };
        // Nothing is ever sent: the sender's end is the signal.
        let _ = leader.changed().await;
        None
    }

    pub fn departure(&self) -> Departure {
        Departure(self.state.lock().purge_count)
    }

    pub fn note_unstorable(&self) {
        self.state.lock().is_passing = true;
    }

    /// Forgets a version, under whichever head it now has.
    pub fn remove(&self, stored: &Stored) {
        stored.body.void();
        self.state.lock().variants.retain(|held| held.body.key != stored.body.key);
    }

    /// False if nothing was stored.
    pub fn clear(&self) -> bool {
        let mut state = self.state.lock();
        state.purge_count += 1;
        let variants = mem::take(&mut state.variants);
        drop(state);
        variants.iter().for_each(|stored| stored.body.void());
        !variants.is_empty()
    }
}
