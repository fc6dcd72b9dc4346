//! Lost writes, damaged files and other processes.

use std::fs;

use coppice_cache::{Cache, Error};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::model::any_range;
use crate::{KIB, MIB, holds, put};

#[test]
fn a_power_cut_that_keeps_any_mix_of_old_and_new_sectors_gives_no_wrong_bytes() {
    let (mut hits, mut damaged_units) = (0, 0);
    for seed in 0..12 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(seed));
        let paths = ["cache.index", "cache.data"].map(|name| folder.path().join(name));
        let ranges: Vec<_> = (0..160).map(|_| any_range(&mut random)).collect();
        let [old, new] = [0..80, 80..160].map(|objects| {
            let cache = Cache::open(folder.path(), MIB).unwrap();
            objects.for_each(|object| put(&cache, object, ranges[object as usize].clone()));
            paths.clone().map(|path| fs::read(path).unwrap())
        });
        for (((path, old), mut mixed), share_lost) in paths.iter().zip(old).zip(new).zip([0.5, 0.02]) {
            let lost =
                mixed.chunks_exact_mut(512).zip(old.chunks_exact(512)).filter(|_| random.random_bool(share_lost));
            lost.for_each(|(sector, old)| sector.copy_from_slice(old));
            mixed.truncate(mixed.len() - random.random_range(0..mixed.len() / 8));
            fs::write(path, mixed).unwrap();
        }
        let cache = Cache::open(folder.path(), MIB).unwrap();
        for (object, range) in (0..).zip(ranges) {
            hits += u32::from(holds(&cache, object, range.clone()));
        }
        damaged_units += cache.usage().damaged_units;
        put(&cache, 999, 0..300 * KIB);
        assert!(holds(&cache, 999, 0..300 * KIB), "seed {seed}");
    }
    assert!(hits > 0 && damaged_units > 0);
}

#[test]
fn a_second_opener_reads_the_first_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let first = Cache::open_shared(folder.path(), MIB).unwrap();
    put(&first, 1, 0..5000);
    assert!(matches!(Cache::open(folder.path(), MIB), Err(Error::InUse(_))));

    let second = Cache::open_shared(folder.path(), MIB).unwrap();
    put(&second, 1, 4000..9000);
    assert!(holds(&second, 1, 0..9000) && !holds(&first, 1, 0..9000));
    put(&first, 2, 0..3 * MIB);
    assert!(!holds(&second, 1, 0..5000));
    put(&second, 1, 0..9000);
    assert!(holds(&second, 1, 0..9000));
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_newer_format_is_refused_and_a_damaged_header_starts_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let index = folder.path().join("cache.index");
    fs::write(&index, b"coppicecache\x02\0\0\0").unwrap();
    assert!(matches!(Cache::open(folder.path(), MIB), Err(Error::NewerFormat { version: 2, .. })));
    fs::write(&index, [7; 1000]).unwrap();
    put(&Cache::open(folder.path(), MIB).unwrap(), 1, 0..10);
    assert!(holds(&Cache::open(folder.path(), MIB).unwrap(), 1, 0..10));
    assert!(matches!(Cache::open(folder.path(), 1000), Err(Error::TooSmall(1000))));
}
