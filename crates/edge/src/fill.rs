//! A fill is one response from the origin on its way into the cache, which any number of clients read as it arrives.
//!
//! It holds one unit's bytes in memory, and lets go of them when they are in the cache and the foremost reader has
//! passed them. So that reader never depends on the cache, and memory stays bounded however slow the others are.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use coppice_cache::{UNIT_BYTES_MAX, coalesce};
use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::catalog::Entry;
use crate::node::Node;
use crate::origin::{Failure, Fetched, next_chunk};
use crate::rules::conditions::Validators;
use crate::rules::fields;
use crate::stored::Stored;

/// Gaps are widened to multiples of this, so that small reads do not cut an object into crumbs.
const SLICE_BYTES: u64 = 64 << 10;
/// A reader waits for a fill that is at most this far short of it. A fill with no more than this to go ends unread.
const NEAR_BYTES: u64 = 2 << 20;
/// What all fills hold in memory. With many fills, each makes smaller units, down to a slice.
const BUFFERED_BYTES_MAX: u64 = 16 << 20;
const CHUNK_COUNT_MAX: usize = 1024;
/// After a fill that took this long, the origin is asked whether the object changed meanwhile.
const LONG_FILL: Duration = Duration::from_millis(250);
const RECHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// The fills that hold memory, which includes those that have ended but are still being read.
static FILL_COUNT: AtomicU64 = AtomicU64::new(0);

/// One stored version, and the way to it.
#[derive(Clone)]
pub struct Version {
    pub node: Arc<Node>,
    pub entry: Arc<Entry>,
    pub stored: Arc<Stored>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The version can no longer be completed, and has been forgotten.
    Gone,
    /// The origin does not give the bytes just now.
    Unavailable,
}

/// A body's fills.
#[derive(Default)]
pub struct Fills(Mutex<Vec<Weak<Fill>>>);

struct Fill {
    progress: watch::Sender<Progress>,
    /// The furthest offset that a reader has asked for.
    asked: AtomicU64,
    /// Tells the fill that a reader has moved on or left.
    stirred: Notify,
}

struct Progress {
    /// From the first byte in memory to the last that will come. Its end is `u64::MAX` if that is not known.
    range: Range<u64>,
    /// The bytes in memory, each with the offset of its end.
    chunks: Vec<(u64, Bytes)>,
    stage: Stage,
    /// The origin sends only whole objects, so a second fill would gain nothing.
    is_only_way: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Asking,
    Receiving,
    Ended(Result<(), Fault>),
}

impl Progress {
    fn arrived(&self) -> u64 {
        self.chunks.last().map_or(self.range.start, |(end, _)| *end)
    }

    fn is_near(&self, offset: u64) -> bool {
        self.range.contains(&offset) && (self.is_only_way || offset <= self.arrived().saturating_add(NEAR_BYTES))
    }
}

/// A reader's hold on a fill.
pub struct Seat {
    progress: watch::Receiver<Progress>,
    // After `progress`, so that the fill is told once the count of its readers has fallen.
    fill: Leaving,
}

struct Leaving(Arc<Fill>);

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.stirred.notify_one();
    }
}

impl Seat {
    fn of(fill: &Arc<Fill>) -> Self {
        Self { progress: fill.progress.subscribe(), fill: Leaving(fill.clone()) }
    }

    /// Waits until the origin has agreed to send the bytes.
    pub async fn confirmed(&mut self) -> Result<(), Fault> {
        let progress = self.progress.wait_for(|progress| progress.stage != Stage::Asking).await;
        match progress.map_or(Stage::Ended(Err(Fault::Unavailable)), |progress| progress.stage) {
            Stage::Ended(result) => result,
            _ => Ok(()),
        }
    }

    /// Waits for the bytes at `offset`. `None` if they are outside what the fill holds and will bring.
    pub async fn bytes_at(&mut self, offset: u64) -> Result<Option<Bytes>, Fault> {
        if self.fill.0.asked.fetch_max(offset, Relaxed) < offset {
            self.fill.0.stirred.notify_one();
        }
        let is_settled = |progress: &Progress| {
            offset < progress.arrived() || offset >= progress.range.end || matches!(progress.stage, Stage::Ended(_))
        };
        let progress = self.progress.wait_for(is_settled).await.map_err(|_| Fault::Unavailable)?;
        let chunk = progress.chunks.get(progress.chunks.partition_point(|(end, _)| *end <= offset));
        match (chunk, progress.stage) {
            _ if !progress.range.contains(&offset) => Ok(None),
            (Some((end, bytes)), _) => Ok(Some(bytes.slice(bytes.len() - (end - offset) as usize..))),
            (None, Stage::Ended(Err(fault))) => Err(fault),
            (None, _) => Ok(None),
        }
    }
}

impl Fill {
    fn new(range: Range<u64>, stage: Stage, is_only_way: bool) -> Arc<Self> {
        FILL_COUNT.fetch_add(1, Relaxed);
        let progress = watch::Sender::new(Progress { range, chunks: Vec::new(), stage, is_only_way });
        Arc::new(Self { progress, asked: 0.into(), stirred: Notify::new() })
    }
}

impl Drop for Fill {
    fn drop(&mut self) {
        FILL_COUNT.fetch_sub(1, Relaxed);
    }
}

/// The end of the unit that starts at `offset`.
fn unit_end(offset: u64) -> u64 {
    let unit_bytes =
        (BUFFERED_BYTES_MAX / FILL_COUNT.load(Relaxed).next_power_of_two()).clamp(SLICE_BYTES, UNIT_BYTES_MAX);
    (offset - offset % unit_bytes).saturating_add(unit_bytes)
}

impl Version {
    /// Forgets a version whose bytes the cache has lost. If its record outlasts a restart, the loss is found again.
    pub fn lose(&self) -> Fault {
        self.entry.remove(&self.stored);
        Fault::Gone
    }

    /// Starts a fill from a response that has begun to arrive. `publish` lets others find the version: after
    /// the fill can be joined, and before it saves anything.
    pub fn fill_from(
        &self,
        body: Incoming,
        range: Range<u64>,
        is_only_way: bool,
        request: HeaderMap,
        publish: impl FnOnce(),
    ) -> Seat {
        let fill = Fill::new(range, Stage::Receiving, is_only_way || !self.stored.is_resumable());
        self.stored.body.fills.0.lock().push(Arc::downgrade(&fill));
        let (seat, version) = (Seat::of(&fill), self.clone());
        publish();
        tokio::spawn(async move { version.end(&fill, version.receive(&fill, body, request).await).await });
        seat
    }

    /// Joins or starts a fill for the start of `wanted`. `None` if that has reached the cache meanwhile.
    pub fn join_fill(&self, wanted: Range<u64>, request: &HeaderMap) -> Result<Option<Seat>, Fault> {
        let body = &self.stored.body;
        let mut fills = body.fills.0.lock();
        fills
            .retain(|fill| fill.upgrade().is_some_and(|fill| !matches!(fill.progress.borrow().stage, Stage::Ended(_))));
        let running: Vec<_> = fills.iter().filter_map(Weak::upgrade).collect();
        if let Some(fill) = running.iter().find(|fill| fill.progress.borrow().is_near(wanted.start)) {
            return Ok(Some(Seat::of(fill)));
        }
        let (start, end) =
            (wanted.start - wanted.start % SLICE_BYTES, wanted.end.checked_next_multiple_of(SLICE_BYTES));
        let sliced = start..end.unwrap_or(u64::MAX).min(body.length().unwrap_or(u64::MAX));
        let gaps = self.node.catalog.cache.missing(body.key, sliced);
        if !gaps.iter().any(|gap| gap.contains(&wanted.start)) {
            return Ok(None);
        }
        if !self.stored.is_resumable() {
            return Err(self.lose());
        }
        let mut range =
            coalesce(gaps.into_iter().filter(|gap| gap.end > wanted.start), SLICE_BYTES, u64::MAX).remove(0);
        let later_starts =
            running.iter().map(|fill| fill.progress.borrow().range.start).filter(|&start| start > wanted.start);
        range.end = later_starts.fold(range.end, u64::min);

        let fill = Fill::new(range.clone(), Stage::Asking, false);
        fills.push(Arc::downgrade(&fill));
        let (seat, version, request) = (Seat::of(&fill), self.clone(), request.clone());
        tokio::spawn(async move { version.end(&fill, version.fetch(&fill, range, request).await).await });
        Ok(Some(seat))
    }

    async fn fetch(&self, fill: &Fill, range: Range<u64>, mut request: HeaderMap) -> Result<(), Fault> {
        let validator = self.stored.validators.strong().ok_or(Fault::Gone)?;
        request.remove(header::IF_NONE_MATCH);
        request.remove(header::IF_MODIFIED_SINCE);
        request.insert(header::RANGE, fields::range_value(&range));
        request.insert(header::IF_RANGE, validator.clone());
        let fetched = self.node.fetch(&Method::GET, &self.entry.target, &request).await;
        let Fetched { status, headers, body, .. } = fetched.map_err(|_| Fault::Unavailable)?;
        let (sent, length) = match status {
            StatusCode::PARTIAL_CONTENT => fields::content_range(&headers),
            StatusCode::OK => fields::content_length(&headers).map(|length| (0..length, length)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS => {
                return Err(Fault::Unavailable);
            }
            _ if status.is_server_error() => return Err(Fault::Unavailable),
            _ => None,
        }
        .ok_or(Fault::Gone)?;
        // Not every origin obeys If-Range, so the answer itself must show the same version.
        let coding = |headers: &HeaderMap| headers.get(header::CONTENT_ENCODING).cloned();
        let is_same_version = Validators::of(&headers).strong() == Some(validator)
            && Some(length) == self.stored.body.length()
            && coding(&headers) == coding(&self.stored.headers());
        if !is_same_version || !sent.contains(&range.start) {
            return Err(Fault::Gone);
        }
        fill.progress.send_modify(|progress| {
            (progress.range, progress.stage, progress.is_only_way) = (sent, Stage::Receiving, status == StatusCode::OK);
        });
        self.receive(fill, body, request).await
    }

    async fn receive(&self, fill: &Fill, mut body: Incoming, request: HeaderMap) -> Result<(), Fault> {
        let (_running, started) = (self.node.metrics.fills.enter(), Instant::now());
        let Range { start: mut offset, end } = fill.progress.borrow().range.clone();
        let (mut unit, mut rest, mut is_first) = (Vec::new(), Bytes::new(), true);
        let result = loop {
            let (unit_start, unit_end) = (offset, unit_end(offset).min(end));
            let mut ending = None;
            while offset < unit_end && unit.len() < CHUNK_COUNT_MAX && ending.is_none() {
                if rest.is_empty() {
                    match next_chunk(&mut body).await {
                        Ok(Some(chunk)) if chunk.len() as u64 > end - offset => return Err(Fault::Gone),
                        Ok(Some(chunk)) => rest = chunk,
                        Ok(None) if end == u64::MAX => ending = Some(Ok(())),
                        Ok(None) => ending = Some(Err(Failure::Broken("the body is shorter than its range".into()))),
                        Err(failure) => ending = Some(Err(failure)),
                    }
                    self.node.metrics.origin_bytes.add(rest.len() as u64);
                    continue;
                }
                let chunk = rest.split_to(rest.len().min((unit_end - offset) as usize));
                offset += chunk.len() as u64;
                unit.push((offset, chunk.clone()));
                // The last bytes wait until they are stored: a client that has the whole body has left it in the cache.
                if offset < end {
                    fill.progress.send_modify(|progress| progress.chunks.push((offset, chunk)));
                }
            }
            if let Some(Err(failure)) = &ending {
                self.node.note_failure(&self.entry.target, failure);
            }
            let found_length = matches!(ending, Some(Ok(()))) && self.stored.body.length.set(offset).is_ok();
            self.store(unit_start, unit.clone(), is_first || found_length).await;
            if ending.is_some() || offset == end {
                break ending.unwrap_or(Ok(())).map_err(|_| Fault::Unavailable);
            }
            if !self.is_wanted(fill, offset..end).await {
                break Err(Fault::Unavailable);
            }
            fill.progress.send_modify(|progress| (progress.range.start, progress.chunks) = (offset, Vec::new()));
            (unit, is_first) = (Vec::new(), false);
        };
        if started.elapsed() >= LONG_FILL && self.has_changed(request).await {
            self.node.forget(&self.entry, &self.stored).await;
        }
        fill.progress.send_modify(|progress| progress.chunks = unit);
        result
    }

    /// A server whose file is overwritten while it sends it mixes two versions under the first one's validator.
    async fn has_changed(&self, mut request: HeaderMap) -> bool {
        let validators = &self.stored.validators;
        if validators.strong().is_none() {
            return false;
        }
        request.remove(header::RANGE);
        request.remove(header::IF_RANGE);
        validators.ask_if_current(&mut request);
        let asking = self.node.fetch(&Method::HEAD, &self.entry.target, &request);
        let Ok(Ok(Fetched { status, headers, .. })) = tokio::time::timeout(RECHECK_TIMEOUT, asking).await else {
            return false;
        };
        matches!(status, StatusCode::OK | StatusCode::NOT_MODIFIED) && validators.is_contradicted_by(&headers)
    }

    async fn store(&self, offset: u64, chunks: Vec<(u64, Bytes)>, saves_head: bool) {
        let Self { node, entry, stored } = self.clone();
        self.node
            .write(move || {
                let bytes = chunks.iter().map(|(_, chunk)| chunk.as_ref()).collect::<Vec<_>>().concat();
                node.catalog.cache.put(stored.body.key, offset, &bytes)?;
                // The fill's reader was their first, so that the next one counts as a repeat.
                node.catalog.cache.touch(stored.body.key, offset..offset + bytes.len() as u64);
                if saves_head { node.catalog.save(&entry) } else { Ok(()) }
            })
            .await;
    }

    /// Waits until a reader wants the start of `rest`. With no readers, true only if stopping would be a waste.
    async fn is_wanted(&self, fill: &Fill, rest: Range<u64>) -> bool {
        while fill.asked.load(Relaxed) < rest.start {
            if fill.progress.receiver_count() > 0 {
                fill.stirred.notified().await;
                continue;
            }
            let has_room = rest.end <= self.node.catalog.cache.usage().capacity_bytes / 4;
            if rest.end - rest.start <= NEAR_BYTES || (fill.progress.borrow().is_only_way && has_room) {
                break;
            }
            // Readers join under this lock, so none is left waiting on a fill that has stopped.
            let mut fills = self.stored.body.fills.0.lock();
            if fill.progress.receiver_count() == 0 {
                fills.retain(|other| !std::ptr::eq(other.as_ptr(), fill));
                return false;
            }
        }
        true
    }

    async fn end(&self, fill: &Fill, result: Result<(), Fault>) {
        let result = result.map_err(|fault| if self.stored.is_resumable() { fault } else { Fault::Gone });
        if result == Err(Fault::Gone) {
            self.node.forget(&self.entry, &self.stored).await;
        }
        fill.progress.send_modify(|progress| progress.stage = Stage::Ended(result));
    }
}
