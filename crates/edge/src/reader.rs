//! Reads a range of a stored body, from memory, the cache or a fill, whichever has the next bytes.

use std::ops::Range;

use bytes::Bytes;
use coppice_cache::Piece;
use http::HeaderMap;

use crate::fill::{Fault, Seat, Version};

/// Bodies up to this size are copied into memory, and go out with their head in one write.
const IN_MEMORY_BYTES_MAX: u64 = 16 << 10;
/// How often in a row a reader may look for a fill and gain no byte by it.
const ATTEMPTS_MAX: u32 = 4;

pub enum Chunk {
    Bytes(Bytes),
    /// Only a piece that may be sent from its file.
    Piece(Piece),
}

pub struct Reader {
    version: Version,
    /// What is left to read. Its end is `u64::MAX` if the body's length was not known.
    rest: Range<u64>,
    seat: Option<Seat>,
    first: Option<Chunk>,
}

impl Reader {
    pub fn new(version: Version, range: Range<u64>, seat: Option<Seat>) -> Self {
        Self { version, rest: range, seat, first: None }
    }

    /// The first offset that neither memory nor the cache holds.
    pub fn first_gap(&self) -> Option<u64> {
        let body = &self.version.stored.body;
        if body.in_memory.get().is_some() {
            return None;
        }
        self.version.node.catalog.cache.missing(body.key, self.rest.clone()).first().map(|gap| gap.start)
    }

    /// Finds the faults that can be found before the response's head is sent, while another answer is still possible.
    pub async fn open(&mut self, first_gap: Option<u64>, request: &HeaderMap) -> Result<(), Fault> {
        match first_gap {
            _ if self.seat.is_some() => {}
            Some(gap) => {
                self.seat = self.version.join_fill(gap..self.rest.end, request)?;
                if let Some(seat) = &mut self.seat {
                    seat.confirmed().await?;
                }
            }
            None => self.first = self.next(request).await?,
        }
        Ok(())
    }

    /// The bytes read by `open`, which need no wait.
    pub fn take_first(&mut self) -> Option<Chunk> {
        self.first.take()
    }

    pub async fn next(&mut self, request: &HeaderMap) -> Result<Option<Chunk>, Fault> {
        for attempt in 0..ATTEMPTS_MAX {
            if self.is_done() {
                return Ok(None);
            }
            if let Some(seat) = &mut self.seat {
                match seat.bytes_at(self.rest.start).await {
                    Ok(Some(bytes)) => return Ok(Some(self.advanced_by(bytes))),
                    Ok(None) if self.is_done() => return Ok(None),
                    // A fill that broke off is taken up again where it stopped, once.
                    Err(fault) if fault == Fault::Gone || attempt > 0 => return Err(fault),
                    _ => {}
                }
            }
            if let Some(chunk) = self.read_stored()? {
                return Ok(Some(chunk));
            }
            self.seat = self.version.join_fill(self.rest.clone(), request)?.or(self.seat.take());
        }
        Err(Fault::Unavailable)
    }

    fn is_done(&self) -> bool {
        self.rest.is_empty() || self.version.stored.body.length() == Some(self.rest.start)
    }

    fn advanced_by(&mut self, mut bytes: Bytes) -> Chunk {
        bytes.truncate((self.rest.end - self.rest.start).try_into().unwrap_or(usize::MAX));
        self.rest.start += bytes.len() as u64;
        Chunk::Bytes(bytes)
    }

    fn read_stored(&mut self) -> Result<Option<Chunk>, Fault> {
        if let Some(bytes) = self.whole_in_memory().map(|whole| whole.slice(self.rest.start as usize..)) {
            return Ok(Some(self.advanced_by(bytes)));
        }
        let (cache, key) = (&self.version.node.catalog.cache, self.version.stored.body.key);
        let Some(piece) = cache.piece(key, self.rest.clone()) else { return Ok(None) };
        let range = piece.range();
        if piece.in_file().is_some() {
            self.rest.start = range.end;
            return Ok(Some(Chunk::Piece(piece)));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if !piece.read(&mut bytes) {
            return Err(self.version.lose());
        }
        Ok(Some(self.advanced_by(bytes.into())))
    }

    fn whole_in_memory(&self) -> Option<&Bytes> {
        let Version { node, entry, stored } = &self.version;
        stored.body.in_memory.get().or_else(|| {
            let mut bytes = vec![0; stored.body.length().filter(|&length| length <= IN_MEMORY_BYTES_MAX)? as usize];
            node.catalog.cache.read(stored.body.key, 0, &mut bytes).then_some(())?;
            node.catalog.charge(entry, bytes.len());
            Some(stored.body.in_memory.get_or_init(|| bytes.into()))
        })
    }
}
