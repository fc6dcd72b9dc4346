//! What is kept, and how much room it takes.

use std::io::Read;
use std::os::unix::net::UnixStream;

use coppice_cache::Cache;

use crate::{KIB, MIB, content, folder_bytes, holds, key, put};

#[test]
fn files_grow_on_demand_and_units_suit_their_objects() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), 4096 * MIB).unwrap();
    put(&cache, 0, 0..4 * MIB);
    assert_eq!(cache.usage().unit_count, 4);
    let lengths = (1..300).map(|object| (object, object * 211));
    lengths.clone().for_each(|(object, length)| put(&cache, object, 0..length));
    let small_bytes: u64 = lengths.map(|(_, length)| length).sum();
    assert!(folder_bytes(folder.path()) - 4 * MIB < small_bytes * 5 / 4);
}

#[test]
fn a_scan_in_small_steps_leaves_what_is_read_often() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), 4 * MIB).unwrap();
    let holds_hot = || (1..100).all(|object| holds(&cache, object, 0..20 * KIB));
    (1..100).for_each(|object| put(&cache, object, 0..20 * KIB));
    assert!(holds_hot() && holds_hot());
    for start in (0..160).map(|step| step * 128 * KIB) {
        put(&cache, 0, start..start + 128 * KIB);
        assert!((0..4).map(|step| start + step * 32 * KIB).all(|start| holds(&cache, 0, start..start + 32 * KIB)));
    }
    assert!(holds_hot());
}

#[test]
fn room_passes_from_tiny_objects_to_large_ones() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), 2 * MIB).unwrap();
    (1..5000).for_each(|object| put(&cache, object, 0..100));
    assert!(holds(&cache, 4999, 0..100) && !holds(&cache, 1, 0..100));
    put(&cache, 0, 0..MIB + MIB / 2);
    assert!(holds(&cache, 0, 0..MIB + MIB / 2));
}

#[test]
fn a_piece_outlives_its_eviction_and_so_do_pages_lent_to_a_socket() {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path(), 2 * MIB).unwrap();
    put(&cache, 0, 0..128 * KIB);
    put(&cache, 1, 0..64 * KIB);
    let held = cache.piece(key(0), 0..128 * KIB).unwrap();
    let (sender, mut receiver) = UnixStream::pair().unwrap();
    let lent = cache.piece(key(1), 0..64 * KIB).unwrap();
    let (file, mut position) = lent.in_file().unwrap();
    assert_eq!(rustix::fs::sendfile(&sender, file, Some(&mut position), 64 << 10), Ok(64 << 10));
    drop(lent);

    put(&cache, 2, 0..8 * MIB);
    assert!(!holds(&cache, 0, 0..1) && !holds(&cache, 1, 0..1));
    let mut bytes = vec![0; 128 << 10];
    assert!(held.read(&mut bytes) && bytes == content(0, 0..128 * KIB));
    receiver.read_exact(&mut bytes[..64 << 10]).unwrap();
    assert!(bytes[..64 << 10] == content(1, 0..64 * KIB));
}
