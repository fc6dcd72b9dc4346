//! How the heads stored for a target lie in the cache. See "On disk" in docs/cache.md.

use std::sync::Arc;

use coppice_cache::{Cache, Key};
use http::StatusCode;
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::stored::{Body, Stored};

/// The first byte of a key tells which of the two it names.
const RECORD_TAG: u8 = 0;
const BODY_TAG: u8 = 1;
const CONTENT_BYTES_MAX: u32 = 1 << 20;

/// A record may take several units, and after a power cut they may be of different saves. The checksum spans them all.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Prefix {
    content_bytes: U32,
    target_bytes: U32,
    checksum: U64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    body_key: [u8; 16],
    selector: [u8; 16],
    body_bytes: U64,
    birth_ms: U64,
    status: U16,
    lines_bytes: U16,
}

fn tagged(tag: u8, Key(mut key): Key) -> Key {
    key[0] = tag;
    Key(key)
}

pub fn new_body_key() -> Key {
    tagged(BODY_TAG, Key(rand::random()))
}

pub fn key(target: &str) -> Key {
    tagged(RECORD_TAG, Key::of(target.as_bytes()))
}

/// The targets that have a record.
pub fn targets(cache: &Arc<Cache>) -> impl Iterator<Item = String> {
    cache.keys().into_iter().filter(|key| key.0[0] == RECORD_TAG).filter_map(|key| Some(read(cache, key)?.0))
}

pub fn load(cache: &Arc<Cache>, target: &str) -> Vec<Arc<Stored>> {
    read(cache, key(target)).filter(|(found, _)| found == target).map(|(_, variants)| variants).unwrap_or_default()
}

/// Replaces a target's record. Calls for one target must not overlap.
pub fn save(cache: &Cache, target: &str, variants: &[Arc<Stored>]) -> coppice_cache::Result<()> {
    let mut content = target.as_bytes().to_vec();
    for stored in variants {
        let Some(length) = stored.body.length() else { continue };
        let head = Head {
            body_key: stored.body.key.0,
            selector: stored.selector.0,
            body_bytes: length.into(),
            birth_ms: stored.freshness.birth_ms.into(),
            status: stored.status.as_u16().into(),
            lines_bytes: (stored.lines.len() as u16).into(),
        };
        content.extend_from_slice(head.as_bytes());
        content.extend_from_slice(&stored.lines);
    }
    cache.remove(key(target))?;
    if content.len() == target.len() {
        return Ok(());
    }
    let (content_bytes, target_bytes) = ((content.len() as u32).into(), (target.len() as u32).into());
    let prefix = Prefix { content_bytes, target_bytes, checksum: xxh3_64(&content).into() };
    cache.put(key(target), 0, &[prefix.as_bytes(), &content].concat())
}

fn read(cache: &Arc<Cache>, key: Key) -> Option<(String, Vec<Arc<Stored>>)> {
    let mut prefix = Prefix::new_zeroed();
    (cache.read(key, 0, prefix.as_mut_bytes()) && prefix.content_bytes <= CONTENT_BYTES_MAX).then_some(())?;
    let mut content = vec![0; prefix.content_bytes.get() as usize];
    (cache.read(key, size_of::<Prefix>() as u64, &mut content) && prefix.checksum == xxh3_64(&content)).then_some(())?;

    let (target, mut rest) = content.split_at_checked(prefix.target_bytes.get() as usize)?;
    let mut variants = Vec::new();
    while let Ok((head, after)) = Head::read_from_prefix(rest) {
        let (lines, after) = after.split_at_checked(head.lines_bytes.get().into())?;
        let body = Body::with_key(cache, Key(head.body_key), Some(head.body_bytes.get()));
        let status = StatusCode::from_u16(head.status.get()).ok()?;
        variants.push(Arc::new(Stored::from_lines(status, lines, head.birth_ms.get(), body, |_| Key(head.selector))?));
        rest = after;
    }
    Some((String::from_utf8(target.to_vec()).ok()?, variants))
}
