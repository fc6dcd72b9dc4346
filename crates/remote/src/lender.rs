//! Lends a partial clone the chunks of its remotes.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use coppice_cache::Key;
use coppice_store::{self as store, ChunkId, Lender, Loan, Outline};

use crate::files::Kind;
use crate::index::Entry;
use crate::link::Request;
use crate::source::{find_among, plan_among};
use crate::{Error, Link, RemoteFile, Result, Shelf, Source, pool};

pub struct RemoteLender {
    /// A chunk that several have comes from the first.
    pub sources: Vec<Source>,
    pub shelf: Arc<Shelf>,
}

struct RemoteLoan {
    link: Link,
    entry: Entry,
    shelf: Arc<Shelf>,
}

fn unavailable(error: Error) -> store::Error {
    store::Error::Unavailable { cause: error.to_string() }
}

/// A bundle is shelved whole. A record with pages is shelved alone, and its file tells how they are compressed.
fn key_of(entry: &Entry) -> Key {
    let chunk = if entry.outline.has_pages { entry.id.as_bytes().as_slice() } else { &[] };
    Key::of(&[entry.file.name().as_bytes(), chunk].concat())
}

/// The contents of a bundle.
fn borrow_bundle(link: &Link, shelf: &Shelf, file: &RemoteFile, key: Key) -> Result<Buffer> {
    if let Some(contents) = shelf.recent.lock().get(&key) {
        return Ok(contents);
    }
    let contents = match shelf.read_cached(key, 0..file.size_bytes) {
        Some(bytes) => link.unbundle(file, bytes)?,
        None => {
            let bytes = link.get(file, 0..file.size_bytes)?;
            link.unbundle(file, bytes.clone()).inspect(|_| shelf.cache(key, &bytes))?
        }
    };
    shelf.recent.lock().keep(key, contents.clone());
    Ok(contents)
}

/// The records of a request on a pack.
fn borrow_records(link: &Link, shelf: &Shelf, request: &Request) -> Result<Vec<Buffer>> {
    let parcels = link.parcels(request)?;
    let shelve = |(entry, parcel): (&Entry, &store::Parcel)| {
        // A slice would keep all of the answer in memory.
        let (key, record) = (key_of(entry), Buffer::from(parcel.bytes().to_vec()));
        shelf.cache(key, &record);
        shelf.recent.lock().keep(key, record.clone());
        record
    };
    Ok(request.entries.iter().zip(&parcels).map(shelve).collect())
}

impl Lender for RemoteLender {
    fn loan(&self, id: ChunkId) -> store::Result<Option<Arc<dyn Loan>>> {
        let loan = |(number, entry): (usize, Entry)| -> Arc<dyn Loan> {
            Arc::new(RemoteLoan { link: self.sources[number].link.clone(), entry, shelf: self.shelf.clone() })
        };
        Ok(find_among(&self.sources, id).map_err(unavailable)?.map(loan))
    }

    fn nodes_between(&self, lowest: ChunkId, highest: ChunkId) -> store::Result<Vec<ChunkId>> {
        let mut ids = Vec::new();
        for index in self.sources.iter().flat_map(|source| &source.indexes) {
            let entries = index.entries_between(lowest, highest).map_err(unavailable)?;
            ids.extend(entries.iter().filter(|entry| !entry.outline.has_pages).map(|entry| entry.id));
        }
        Ok(ids)
    }

    fn fetch(&self, ids: &[ChunkId]) -> store::Result<()> {
        let found = ids.iter().filter_map(|id| find_among(&self.sources, *id).transpose()).collect::<Result<Vec<_>>>();
        let requests = plan_among(&self.sources, &found.map_err(unavailable)?);
        let borrow = |(link, request): &(&Link, Request)| match request.file.kind {
            Kind::Pack => borrow_records(link, &self.shelf, request).map(drop),
            _ => borrow_bundle(link, &self.shelf, &request.file, key_of(&request.entries[0])).map(drop),
        };
        pool::map(&requests, pool::READERS, borrow).map(drop).map_err(unavailable)
    }
}

impl RemoteLoan {
    fn record(&self) -> Result<Buffer> {
        let Self { link, entry, shelf } = self;
        if !entry.outline.has_pages {
            return Ok(link
                .parcel(entry, &borrow_bundle(link, shelf, &entry.file, key_of(entry))?, 0)?
                .bytes()
                .clone());
        }
        let request = Request { file: entry.file, range: entry.range(), entries: vec![*entry] };
        Ok(borrow_records(link, shelf, &request)?.remove(0))
    }
}

impl Loan for RemoteLoan {
    fn outline(&self) -> Outline {
        self.entry.outline
    }

    fn is_at_hand(&self) -> bool {
        let Entry { file, outline, .. } = &self.entry;
        self.shelf.has(key_of(&self.entry), if outline.has_pages { outline.stored_bytes } else { file.size_bytes })
    }

    fn read(&self, range: Range<u64>) -> store::Result<Buffer> {
        if range.end > self.entry.outline.stored_bytes {
            return Err(unavailable(Error::cut_short(&self.origin())));
        }
        let part = |record: Buffer| record.slice_with_length(range.start as usize, (range.end - range.start) as usize);
        let shelved = self.entry.outline.has_pages.then(|| key_of(&self.entry)).and_then(|key| {
            let recent = self.shelf.recent.lock().get(&key).filter(|record| record.len() as u64 >= range.end);
            recent.map(part).or_else(|| self.shelf.read_cached(key, range.clone()))
        });
        shelved.map_or_else(|| self.record().map(part).map_err(unavailable), Ok)
    }

    fn origin(&self) -> String {
        self.link.url_of(&self.entry.file)
    }
}
