//! Finds the units that hold a range, in logarithmic time. The units of an object never overlap.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::Key;
use crate::unit::Unit;

const SHARD_COUNT: usize = 64;

/// Units by their key and the offset of their end, so that a search for an offset lands on the unit that holds it.
type Shard = BTreeMap<(Key, u64), Arc<Unit>>;

pub struct Lookup([RwLock<Shard>; SHARD_COUNT]);

fn overlapping<'a>(shard: &'a Shard, key: Key, range: &Range<u64>) -> impl Iterator<Item = &'a Arc<Unit>> {
    let units = shard.range((key, range.start.saturating_add(1))..).map(|(_, unit)| unit);
    units.take_while(move |unit| unit.key() == key && unit.range().start.max(range.start) < range.end)
}

impl Lookup {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| RwLock::default()))
    }

    fn shard(&self, key: Key) -> &RwLock<Shard> {
        &self.0[usize::from(key.0[15]) % SHARD_COUNT]
    }

    pub fn unit_at(&self, key: Key, offset: u64) -> Option<Arc<Unit>> {
        overlapping(&self.shard(key).read(), key, &(offset..offset.checked_add(1)?)).next().cloned()
    }

    pub fn units(&self, key: Key, range: &Range<u64>) -> Vec<Arc<Unit>> {
        overlapping(&self.shard(key).read(), key, range).cloned().collect()
    }

    pub fn gaps(&self, key: Key, range: &Range<u64>) -> Vec<Range<u64>> {
        let (mut gaps, mut offset) = (Vec::new(), range.start);
        for held in overlapping(&self.shard(key).read(), key, range).map(|unit| unit.range()) {
            gaps.extend((offset < held.start).then_some(offset..held.start));
            offset = held.end;
        }
        gaps.extend((offset < range.end).then_some(offset..range.end));
        gaps
    }

    pub fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        self.0.iter().for_each(|shard| keys.extend(shard.read().keys().map(|&(key, _)| key)));
        keys.dedup();
        keys
    }

    /// False if another unit holds some of the same bytes.
    pub fn insert(&self, unit: &Arc<Unit>) -> bool {
        let mut shard = self.shard(unit.key()).write();
        let is_vacant = overlapping(&shard, unit.key(), &unit.range()).next().is_none();
        if is_vacant {
            shard.insert((unit.key(), unit.range().end), unit.clone());
        }
        is_vacant
    }

    pub fn remove(&self, unit: &Arc<Unit>) {
        let (mut shard, name) = (self.shard(unit.key()).write(), (unit.key(), unit.range().end));
        if shard.get(&name).is_some_and(|held| Arc::ptr_eq(held, unit)) {
            shard.remove(&name);
        }
    }
}
