//! The connection to one remote: reads that are verified, and requests that are tried again.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow_buffer::Buffer;
use bytes::Bytes;
use coppice_store::Parcel;

use crate::files::Kind;
use crate::index::Entry;
use crate::{Address, Connector, Error, Index, Listing, RemoteFile, Result, Transport, Version, pool, refs};

/// How long to wait before each further try. Short, since a query on a lazy clone waits too when it is offline.
const RETRY_PAUSES_MS: [u64; 4] = [20, 100, 400, 1000];
/// Bytes between two wanted records are fetched and dropped if there are no more than these.
const GAP_BYTES_MAX: u64 = 4 << 10;
/// A longer stretch becomes several requests, which run at once and cost less to repeat.
const REQUEST_BYTES_MAX: u64 = 2 << 20;
/// Asking whether a shorter file has arrived already would cost about as much as sending it.
const RESUMED_BYTES_MIN: u64 = 256 << 10;

/// Cheap to clone. It connects when it is first used.
#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    address: Address,
    connector: Connector,
    transport: OnceLock<Arc<dyn Transport>>,
}

/// One request: a range of a pack or a whole bundle, and the records wanted from it.
pub(crate) struct Request {
    pub file: RemoteFile,
    pub range: Range<u64>,
    pub entries: Vec<Entry>,
}

impl Request {
    /// The few requests that cover `entries`, in the order of their files.
    pub fn plan(mut entries: Vec<Entry>) -> Vec<Self> {
        entries.sort_by_key(|entry| (entry.file, entry.offset));
        entries.dedup_by_key(|entry| entry.id);
        let mut requests = Vec::new();
        for mut rest in entries.chunk_by(|left, right| left.file == right.file) {
            let file = rest[0].file;
            if file.kind != Kind::Pack {
                requests.push(Self::of_whole(file, rest.to_vec()));
                continue;
            }
            for range in coppice_cache::coalesce(rest.iter().map(Entry::range), GAP_BYTES_MAX, REQUEST_BYTES_MAX) {
                let inside;
                (inside, rest) = rest.split_at(rest.iter().take_while(|entry| entry.range().end <= range.end).count());
                requests.push(Self { file, range, entries: inside.to_vec() });
            }
        }
        requests
    }

    pub fn of_whole(file: RemoteFile, entries: Vec<Entry>) -> Self {
        Self { file, range: 0..file.size_bytes, entries }
    }

    pub fn size_bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Link {
    pub fn new(address: Address, connector: Connector) -> Self {
        Self(Arc::new(Shared { address, connector, transport: OnceLock::new() }))
    }

    pub fn address(&self) -> &Address {
        &self.0.address
    }

    /// `None` if nothing has been pushed there.
    pub fn listing(&self) -> Result<Option<(Listing, Version)>> {
        let Some((bytes, version)) = self.request(|transport| transport.get_refs())? else { return Ok(None) };
        Ok(Some((Listing::decode(&bytes, &self.address().url_of(refs::FILE))?, version)))
    }

    /// False if the remote is no longer at `expected`. That may be this call's own doing, if an answer was lost.
    pub fn swap_listing(&self, expected: Option<&Version>, listing: &Listing) -> Result<bool> {
        let bytes = Bytes::from(listing.encode());
        if bytes.len() as u64 > refs::BYTES_MAX {
            return Err(Error::Refused { url: self.address().to_string(), reason: "it has too many refs".to_owned() });
        }
        self.request(|transport| transport.swap_refs(expected, bytes.clone()))
    }

    /// The indexes that `listing` names. Those among `known` are not fetched.
    pub fn indexes(&self, listing: &Listing, known: &[Index]) -> Result<Vec<Index>> {
        pool::map(&listing.indexes, pool::READERS, |file| match known.iter().find(|index| index.file() == *file) {
            Some(index) => Ok(index.clone()),
            None => {
                let parcel = file.unwrap(self.get(file, 0..file.size_bytes)?, &self.url_of(file))?;
                Index::load(*file, &parcel.into_leaf())
            }
        })
    }

    pub(crate) fn url_of(&self, file: &RemoteFile) -> String {
        self.address().url_of(&file.name())
    }

    /// Not yet verified.
    pub(crate) fn get(&self, file: &RemoteFile, range: Range<u64>) -> Result<Buffer> {
        let bytes = self.request(|transport| transport.get(&file.name(), range.clone()))?;
        if bytes.len() as u64 == range.end - range.start {
            Ok(bytes.into())
        } else {
            Err(Error::cut_short(&self.url_of(file)))
        }
    }

    /// The records in a bundle, given the whole file.
    pub(crate) fn unbundle(&self, file: &RemoteFile, bytes: Buffer) -> Result<Buffer> {
        Ok(file.unwrap(bytes, &self.url_of(file))?.into_leaf().pages(0..1, None)?.remove(0))
    }

    /// Cuts a record out of `contents`, which start at `start` in its pack or bundle.
    pub(crate) fn parcel(&self, entry: &Entry, contents: &Buffer, start: u64) -> Result<Parcel> {
        let (offset, length) = ((entry.offset - start) as usize, entry.outline.stored_bytes as usize);
        let url = self.url_of(&entry.file);
        if offset + length > contents.len() {
            return Err(Error::cut_short(&url));
        }
        Ok(Parcel::verified(entry.id, contents.slice_with_length(offset, length), entry.outline.directory_bytes, &url)?)
    }

    pub(crate) fn parcels(&self, request: &Request) -> Result<Vec<Parcel>> {
        let mut contents = self.get(&request.file, request.range.clone())?;
        if request.file.kind != Kind::Pack {
            contents = self.unbundle(&request.file, contents)?;
        }
        request.entries.iter().map(|entry| self.parcel(entry, &contents, request.range.start)).collect()
    }

    /// Sends nothing if an interrupted push has left the file there.
    pub(crate) fn put(&self, file: &RemoteFile, bytes: Bytes) -> Result<()> {
        let name = file.name();
        if file.size_bytes >= RESUMED_BYTES_MIN
            && self.request(|transport| transport.size(&name))? == Some(file.size_bytes)
        {
            return Ok(());
        }
        self.request(|transport| transport.put(&name, bytes.clone()))
    }

    fn request<R>(&self, send: impl Fn(&dyn Transport) -> Result<R>) -> Result<R> {
        let transport = match self.0.transport.get() {
            Some(transport) => transport,
            None => {
                let connected = (self.0.connector)(self.address())?;
                self.0.transport.get_or_init(|| connected)
            }
        };
        for pause_ms in RETRY_PAUSES_MS {
            match send(&**transport) {
                Err(Error::Unreachable { .. }) => std::thread::sleep(Duration::from_millis(pause_ms)),
                result => return result,
            }
        }
        send(&**transport)
    }
}
