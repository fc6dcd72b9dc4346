//! Random work, against a model that notes which bytes were put.

use std::ops::Range;

use coppice_cache::{Cache, coalesce};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{KIB, MIB, folder_bytes, holds, key, put};

const OBJECT_COUNT: u64 = 6;
const OBJECT_BYTES: u64 = 512 * KIB;

pub fn any_range(random: &mut StdRng) -> Range<u64> {
    let scale = random.random_range(0..19);
    let length = random.random_range(1..=1 << scale);
    let start = random.random_range(0..=OBJECT_BYTES - length);
    start..start + length
}

fn run(seed: u64, sizes: &[u64], may_evict: bool) {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
    let mut model = vec![vec![0_u8; OBJECT_BYTES as usize]; OBJECT_COUNT as usize];
    let mut evicted_bytes = 0;
    for &size_bytes in sizes {
        let cache = Cache::open(folder.path(), size_bytes).unwrap();
        for _ in 0..300 {
            let (object, range) = (random.random_range(0..OBJECT_COUNT), any_range(&mut random));
            let (was_put, span) = (&mut model[object as usize], range.start as usize..range.end as usize);
            match random.random_range(0..50) {
                0 => {
                    cache.remove(key(object)).unwrap();
                    *was_put = vec![0; OBJECT_BYTES as usize];
                }
                1..25 => {
                    put(&cache, object, range);
                    was_put[span.clone()].copy_from_slice(&vec![1; span.len()]);
                }
                _ => {
                    let gaps = cache.missing(key(object), range.clone());
                    assert_eq!(holds(&cache, object, range.clone()), gaps.is_empty(), "seed {seed}");
                    let mut start = span.start;
                    for gap in
                        gaps.iter().map(|gap| gap.start as usize..gap.end as usize).chain(Some(span.end..span.end))
                    {
                        assert!(!was_put[start..gap.start].contains(&0), "seed {seed}: bytes from nowhere");
                        assert!(may_evict || !was_put[gap.clone()].contains(&1), "seed {seed}: lost bytes");
                        start = gap.end;
                    }
                }
            }
            assert!(folder_bytes(folder.path()) <= size_bytes, "seed {seed}");
        }
        assert_eq!(cache.usage().damaged_units, 0, "seed {seed}");
        evicted_bytes += cache.usage().evicted_bytes;
    }
    assert_eq!(evicted_bytes > 0, may_evict, "seed {seed}");
}

#[test]
fn a_roomy_cache_holds_exactly_what_was_put_across_restarts() {
    (0..4).for_each(|seed| run(seed, &[16 * MIB; 4], false));
}

#[test]
fn a_tight_cache_evicts_within_its_size_as_that_changes() {
    (0..6).for_each(|seed| run(seed, &[2 * MIB, MIB, MIB + 12_345, 3 * MIB, MIB], true));
}

#[test]
fn threads_and_a_second_opener_never_read_wrong_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let owner = Cache::open_shared(folder.path(), MIB).unwrap();
    let work = |cache: &Cache, seed| {
        let mut random = StdRng::seed_from_u64(seed);
        let mut step = || {
            let (object, range) = (random.random_range(0..3), any_range(&mut random));
            let is_hit = holds(cache, object, range.clone());
            if !is_hit {
                put(cache, object, range);
            }
            is_hit
        };
        (0..400).filter(|_| step()).count()
    };
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (owner, work) = (&owner, &work);
            scope.spawn(move || assert!((0..3).map(|round| work(owner, seed * 3 + round)).sum::<usize>() > 0));
        }
        (20..24).for_each(|seed| assert!(work(&Cache::open_shared(folder.path(), MIB).unwrap(), seed) > 0));
    });
    owner.clear().unwrap();
    put(&owner, 9, 0..900 * KIB);
    assert!(holds(&owner, 9, 0..900 * KIB), "space was leaked");
}

#[test]
fn near_ranges_are_joined_up_to_a_length() {
    assert_eq!(coalesce([50..60, 0..10, 12..20, 5..8, 7..7, 22..40], 2, 30), [0..20, 22..40, 50..60]);
    assert_eq!(coalesce([0..100, 10..20, 90..110], 0, 30), [0..100, 90..110]);
}
