mod faults;
mod model;
mod space;

use std::ops::Range;

use coppice_cache::{Cache, Key};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

fn key(object: u64) -> Key {
    Key::of(&object.to_le_bytes())
}

/// The bytes of an object, which differ from those at any other place in any object.
fn content(object: u64, range: Range<u64>) -> Vec<u8> {
    let mut stream = blake3::Hasher::new().update(&object.to_le_bytes()).finalize_xof();
    stream.set_position(range.start);
    let mut bytes = vec![0; (range.end - range.start) as usize];
    stream.fill(&mut bytes);
    bytes
}

fn put(cache: &Cache, object: u64, range: Range<u64>) {
    cache.put(key(object), range.start, &content(object, range)).unwrap();
}

/// Whether the range is stored. Panics if its bytes are wrong.
fn holds(cache: &Cache, object: u64, range: Range<u64>) -> bool {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let is_stored = cache.read(key(object), range.start, &mut bytes);
    assert!(!is_stored || bytes == content(object, range.clone()), "wrong bytes in {range:?} of object {object}");
    is_stored
}

fn folder_bytes(folder: &std::path::Path) -> u64 {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).sum()
}
