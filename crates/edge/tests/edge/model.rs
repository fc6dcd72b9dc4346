//! Random clients on a small cache, while the origin dies and changes its objects.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{KIB, MIB, Site, content};

const LENGTHS: [usize; 4] = [3 * KIB, 90 * KIB, 700 * KIB, 1300 * KIB];
const VERSION_COUNT: u64 = 3;

/// Every response must be bytes of the version that its tag names. With a sound origin, it must also be whole.
fn run(seed: u64, has_faults: bool) {
    let versions: Arc<Vec<_>> = Arc::new((0..VERSION_COUNT).map(|version| content(version, LENGTHS[3])).collect());
    let (changes, served) = (AtomicU64::new(0), versions.clone());
    let mut site = Site::sized(MIB + MIB / 2, move |call| {
        let mut random = StdRng::seed_from_u64(seed << 32 | call.number as u64);
        let change_count = changes.fetch_add((has_faults && random.random_bool(0.1)).into(), Relaxed);
        let version = change_count % VERSION_COUNT;
        let mut range = call.send_file_head(version, call.head.word(1)[1..].parse().unwrap());
        if has_faults && random.random_bool(0.2) {
            range.end = random.random_range(range.clone());
        }
        call.send(&served[version as usize][range]);
    });
    let client = |site: &Site, mut random: StdRng| {
        for _ in 0..40 {
            let length = LENGTHS[random.random_range(0..LENGTHS.len())];
            let start = random.random_range(0..length);
            let range = if random.random_bool(0.3) { 0..length } else { start..random.random_range(start..length) + 1 };
            let field = format!("range: bytes={}-{}", range.start, range.end - 1);
            let download =
                site.begin(&format!("/{length}"), &[if range.len() < length { &field } else { "accept: */*" }]);
            if random.random_bool(0.1) {
                continue;
            }
            let response = download.finish();
            let version: usize = response.head.field("etag").unwrap().trim_matches('"').parse().unwrap();
            assert!(versions[version][range.clone()].starts_with(&response.body), "seed {seed}: wrong bytes");
            assert_eq!(response.is_whole, response.body.len() == range.len(), "seed {seed}");
            assert!(response.is_whole || has_faults, "seed {seed}: cut short");
        }
    };
    for round in 0..2 {
        thread::scope(|scope| {
            for number in 0..4 {
                let (site, client) = (&site, &client);
                scope.spawn(move || client(site, StdRng::seed_from_u64(seed * 8 + round * 4 + number)));
            }
        });
        assert!(site.metric("requests_total{outcome=\"hit\"}") > 0 && site.metric("evicted_bytes_total") > 0);
        site.restart();
    }
}

#[test]
fn eviction_under_readers_costs_them_nothing() {
    (0..3).for_each(|seed| run(seed, false));
}

#[test]
fn no_response_mixes_versions() {
    (0..3).for_each(|seed| run(seed, true));
}
