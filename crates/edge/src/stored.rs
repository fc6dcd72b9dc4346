//! A stored response: its head, in memory, and the name of its body in the cache.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use coppice_cache::{Cache, Key};
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName};

use crate::fill::Fills;
use crate::record;
use crate::rules::conditions::Validators;
use crate::rules::fields;
use crate::rules::freshness::{self, Freshness};

const FIELDS_BYTES_MAX: usize = 32 << 10;

pub struct Stored {
    pub status: StatusCode,
    /// The fields as they are sent, less those that differ between replies.
    pub lines: Box<[u8]>,
    pub validators: Validators,
    pub freshness: Freshness,
    vary: Vec<HeaderName>,
    pub selector: Key,
    pub body: Arc<Body>,
}

impl Stored {
    /// From the origin's answer to `request`. `None` if its fields are too many to keep.
    pub fn new(
        request: &HeaderMap,
        status: StatusCode,
        mut headers: HeaderMap,
        asked_ms: u64,
        body: Arc<Body>,
    ) -> Option<Self> {
        let birth_ms = freshness::birth_ms(&headers, asked_ms);
        for name in ["age", "content-length", "content-range", "content-digest"] {
            headers.remove(name);
        }
        let mut lines = Vec::new();
        fields::write(&headers, &mut lines);
        Self::from_lines(status, &lines, birth_ms, body, |vary| fields::selector(vary, request))
    }

    pub fn from_lines(
        status: StatusCode,
        lines: &[u8],
        birth_ms: u64,
        body: Arc<Body>,
        selector: impl FnOnce(&[HeaderName]) -> Key,
    ) -> Option<Self> {
        // Values parsed afresh do not keep a connection's whole buffer alive.
        let headers = fields::parse(lines).filter(|_| lines.len() <= FIELDS_BYTES_MAX)?;
        let vary: Vec<_> =
            fields::members(&headers, header::VARY).filter_map(|name| HeaderName::from_bytes(name).ok()).collect();
        let (validators, freshness) = (Validators::of(&headers), Freshness::of(status, &headers, birth_ms));
        Some(Self { status, lines: lines.into(), validators, freshness, selector: selector(&vary), vary, body })
    }

    pub fn headers(&self) -> HeaderMap {
        fields::parse(&self.lines).expect("the lines were parsed when they were stored")
    }

    /// The fields as a newer response with no body leaves them (RFC 9111, 3.2).
    pub fn headers_updated_by(&self, mut newer: HeaderMap) -> HeaderMap {
        // These describe the stored bytes, which stay as they are.
        newer.remove(header::CONTENT_ENCODING);
        newer.remove("content-md5");
        newer.remove(header::ETAG);
        let mut headers = self.headers();
        headers.extend(newer);
        headers
    }

    pub fn is_variant_for(&self, request: &HeaderMap) -> bool {
        fields::selector(&self.vary, request) == self.selector
    }

    /// Whether missing bytes can be fetched later, and be known to be of the same version.
    pub fn is_resumable(&self) -> bool {
        self.status == StatusCode::OK && self.validators.strong().is_some() && self.body.length().is_some()
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + size_of::<Body>() + self.lines.len() + 256 + self.body.in_memory.get().map_or(0, Bytes::len)
    }
}

/// One version's bytes. Its key is random, so that no two versions ever share one.
pub struct Body {
    cache: Arc<Cache>,
    pub key: Key,
    /// Unset while a body that did not declare its length is still arriving.
    pub length: OnceLock<u64>,
    /// A copy of a small body.
    pub in_memory: OnceLock<Bytes>,
    pub fills: Fills,
    /// The last second in which the cache was told that this is in use.
    pub touched_second: AtomicU64,
    is_void: AtomicBool,
}

impl Body {
    pub fn new(cache: &Arc<Cache>, length: Option<u64>) -> Arc<Self> {
        Self::with_key(cache, record::new_body_key(), length)
    }

    pub fn with_key(cache: &Arc<Cache>, key: Key, length: Option<u64>) -> Arc<Self> {
        Arc::new(Self {
            cache: cache.clone(),
            key,
            length: length.map_or_else(OnceLock::new, OnceLock::from),
            in_memory: OnceLock::new(),
            fills: Fills::default(),
            touched_second: 0.into(),
            is_void: false.into(),
        })
    }

    pub fn length(&self) -> Option<u64> {
        self.length.get().copied()
    }

    /// Removes the bytes from the cache once their last reader has finished.
    pub fn void(&self) {
        self.is_void.store(true, Relaxed);
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if !*self.is_void.get_mut() {
            return;
        }
        let (cache, key) = (self.cache.clone(), self.key);
        // No head names these bytes now, so if they stay they only wait for eviction.
        let remove = move || drop(cache.remove(key));
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(remove)),
            Err(_) => remove(),
        }
    }
}
