//! A handle to one chunk, stored or not yet.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use coppice_codec::{Page, Tuner};
use parking_lot::Mutex;

use crate::record::{Medium, Record};
use crate::writer::Spool;
use crate::{ChunkId, Chunks, Error, Loan, Outline, Result, page_cache};

/// A head of opaque bytes, a list of child chunks, and pages that are read one at a time.
///
/// A handle stays readable for as long as it lives, whatever garbage collection does meanwhile. A new chunk
/// lives only through its handles until a commit reaches it, so abandoned work needs no cleaning up.
#[derive(Clone)]
pub struct Chunk(Arc<Handle>);

struct Handle {
    id: ChunkId,
    record: OnceLock<Record>,
    place: Mutex<Place>,
}

#[derive(Clone)]
pub(crate) enum Place {
    Stored(Chunks),
    New { children: Arc<[Chunk]>, spool: Option<Arc<Spool>> },
}

impl Chunk {
    pub(crate) fn stored(id: ChunkId, chunks: &Chunks) -> Self {
        Self(Arc::new(Handle { id, record: OnceLock::new(), place: Mutex::new(Place::Stored(chunks.clone())) }))
    }

    pub(crate) fn new(id: ChunkId, record: Record, children: Vec<Chunk>, spool: Option<Arc<Spool>>) -> Self {
        let place = Mutex::new(Place::New { children: children.into(), spool });
        Self(Arc::new(Handle { id, record: record.into(), place }))
    }

    pub fn id(&self) -> ChunkId {
        self.0.id
    }

    pub fn head(&self) -> Result<&[u8]> {
        Ok(&self.record()?.identity.head)
    }

    pub fn children(&self) -> Result<Vec<Chunk>> {
        Ok(match self.place() {
            Place::New { children, .. } => children.to_vec(),
            Place::Stored(chunks) => {
                self.record()?.identity.children.iter().map(|id| Self::stored(*id, &chunks)).collect()
            }
        })
    }

    /// Reads adjacent pages in one go, past the cache. `tuner` learns the fastest decoder for a stream of
    /// pages that spans chunks.
    pub fn pages(&self, range: Range<usize>, tuner: Option<&Tuner>) -> Result<Vec<Page>> {
        let record = self.record()?;
        // A borrowed chunk may have been copied into the store since this handle first read it.
        if matches!(record.location.medium, Medium::Lent(_))
            && let Place::Stored(chunks) = self.place()
            && chunks.holds(self.id())?
        {
            return chunks.read(self.id())?.pages(range, tuner);
        }
        record.pages(range, tuner)
    }

    pub fn cached_page(&self, index: usize) -> Result<Page> {
        let record = self.record()?;
        let hash = record.identity.page_hashes.get(index).ok_or_else(|| self.damaged("it lacks a page"))?;
        let read = || Ok(page_cache::keep(hash, self.pages(index..index + 1, None)?.remove(0)));
        page_cache::get(hash).map_or_else(read, Ok)
    }

    /// As `pages`, through the cache.
    pub fn cached_pages(&self, range: Range<usize>, tuner: Option<&Tuner>) -> Result<Vec<Page>> {
        let record = self.record()?;
        let hashes = record.identity.page_hashes.get(range.clone()).ok_or_else(|| self.damaged("it lacks a page"))?;
        let mut pages: Vec<_> = hashes.iter().map_while(page_cache::get).collect();
        if pages.len() < hashes.len() {
            let read = self.pages(range.start + pages.len()..range.end, tuner)?;
            pages.extend(hashes[pages.len()..].iter().zip(read).map(|(hash, page)| page_cache::keep(hash, page)));
        }
        Ok(pages)
    }

    /// The bytes that it takes on disk, without its children.
    pub fn stored_bytes(&self) -> Result<u64> {
        self.record().map(Record::stored_bytes)
    }

    /// The error for contents that make no sense. It names the file that holds the chunk.
    pub fn damaged(&self, reason: impl std::fmt::Display) -> Error {
        self.record()
            .map_or_else(|error| error, |record| record.location.damaged(format!("chunk {}: {reason}", self.id())))
    }

    pub(crate) fn record(&self) -> Result<&Record> {
        if let Some(record) = self.0.record.get() {
            return Ok(record);
        }
        let Place::Stored(chunks) = self.place() else { unreachable!("a new chunk is made with its record") };
        let record = chunks.read(self.id())?;
        Ok(self.0.record.get_or_init(|| record))
    }

    pub(crate) fn place(&self) -> Place {
        self.0.place.lock().clone()
    }

    /// Lets go of the children, or a long-lived process would keep every commit that it made.
    pub(crate) fn mark_stored(&self, chunks: &Chunks) {
        *self.0.place.lock() = Place::Stored(chunks.clone());
    }
}

/// In a partial clone.
impl Chunk {
    /// False proves that the chunk is not borrowed, and is quicker to learn.
    pub fn may_be_borrowed(&self) -> bool {
        matches!(&*self.0.place.lock(), Place::Stored(chunks) if chunks.has_lender())
    }

    /// Whether it is promised by the lender and not held.
    pub fn is_borrowed(&self) -> Result<bool> {
        self.loan().map(|loan| loan.is_some())
    }

    /// Whether reading it costs no round trip.
    pub fn is_at_hand(&self) -> Result<bool> {
        Ok(self.loan()?.is_none_or(|loan| loan.is_at_hand()))
    }

    /// Fetches nothing.
    pub fn outline(&self) -> Result<Outline> {
        self.loan()?.map_or_else(|| self.record().map(Record::outline), |loan| Ok(loan.outline()))
    }

    /// Brings the borrowed ones among `chunks` to hand together, so that they do not cost a round trip each.
    pub fn fetch_all<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Result<()> {
        let mut wanted: Vec<(Chunks, Vec<ChunkId>)> = Vec::new();
        for chunk in chunks {
            let Place::Stored(store) = chunk.place() else { continue };
            if !chunk.is_at_hand()? {
                match wanted.iter_mut().find(|(known, _)| known.is_same(&store)) {
                    Some((_, ids)) => ids.push(chunk.id()),
                    None => wanted.push((store, vec![chunk.id()])),
                }
            }
        }
        wanted.iter().try_for_each(|(store, ids)| store.lender().map_or(Ok(()), |lender| lender.fetch(ids)))
    }

    /// A handle to its head and pages alone, which does not keep the store open. A lender must hold no other kind,
    /// since the store holds the lender.
    pub fn to_leaf(&self) -> Result<Self> {
        Ok(Self::new(self.id(), Record::read(self.id(), self.record()?.location.clone())?, Vec::new(), None))
    }

    fn loan(&self) -> Result<Option<Arc<dyn Loan>>> {
        match self.place() {
            Place::Stored(chunks) => chunks.loan(self.id()),
            Place::New { .. } => Ok(None),
        }
    }
}

impl PartialEq for Chunk {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Chunk {}

impl std::fmt::Debug for Chunk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id().fmt(f)
    }
}
