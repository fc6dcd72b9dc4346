//! A chunk as bytes: its directory, then its pages. The same in a pack, in the journal and in memory.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow_buffer::Buffer;
use coppice_codec::{Compression, Frame, Page, Tuner, compress_page, decompress_pages};

use crate::disk::NamedFile;
use crate::{ChunkId, Decoder, Encoder, Error, Loan, Malformed, Outline, Result};

pub(crate) type PageHash = [u8; 32];

const VERIFIED_PAGES_MAX: usize = 64;

/// What a chunk's id covers: all but how its pages are compressed.
pub(crate) struct Identity {
    pub children: Vec<ChunkId>,
    pub head: Vec<u8>,
    pub page_hashes: Vec<PageHash>,
}

impl Identity {
    pub fn of(children: Vec<ChunkId>, head: Vec<u8>, pages: &[impl Deref<Target = [u8]>]) -> Self {
        Self { children, head, page_hashes: pages.iter().map(|page| blake3::hash(page).into()).collect() }
    }

    fn encode(&self) -> Encoder {
        let mut out = Encoder::default();
        out.list(&self.children, |out, child| out.id(*child)).bytes(&self.head);
        out.list(&self.page_hashes, |out, hash| out.fixed(hash));
        out
    }

    pub fn id(&self) -> ChunkId {
        ChunkId(blake3::hash(&self.encode().0).into())
    }

    /// The record's bytes, in memory.
    pub fn with_pages(&self, id: ChunkId, pages: &[impl Deref<Target = [u8]>], compression: Compression) -> Location {
        let mut directory = self.encode();
        let mut stored = Vec::new();
        for page in pages {
            let frame = compress_page(page, compression, &mut stored);
            directory
                .byte(frame.compression.to_byte())
                .number(frame.raw_len)
                .number(frame.stored_len)
                .word(frame.checksum);
        }
        let mut bytes = directory.sealed(id.first_word());
        let directory_bytes = bytes.len() as u32;
        bytes.reserve_exact(stored.len());
        bytes.extend_from_slice(&stored);
        Location { medium: Medium::Memory(bytes.into(), None), offset: 0, directory_bytes }
    }
}

#[derive(Clone)]
pub(crate) enum Medium {
    /// With the path of the file that it was read from, if any.
    Memory(Buffer, Option<Arc<str>>),
    File(Arc<NamedFile>),
    Lent(Arc<dyn Loan>),
}

#[derive(Clone)]
pub(crate) struct Location {
    pub medium: Medium,
    pub offset: u64,
    pub directory_bytes: u32,
}

impl Location {
    fn read(&self, range: Range<u64>) -> Result<Buffer> {
        let (start, count) = (self.offset + range.start, (range.end - range.start) as usize);
        match &self.medium {
            Medium::File(file) => file.read(start, count).map(Buffer::from),
            Medium::Memory(bytes, _) if start as usize + count <= bytes.len() => {
                Ok(bytes.slice_with_length(start as usize, count))
            }
            Medium::Memory(..) => Err(self.damaged("a chunk is cut short")),
            Medium::Lent(loan) => loan.read(range),
        }
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        match &self.medium {
            Medium::File(file) => file.damaged(reason),
            Medium::Memory(_, path) => Error::damaged(path.as_deref().unwrap_or("data in memory"), reason),
            Medium::Lent(loan) => Error::damaged(&loan.origin(), reason),
        }
    }
}

/// A chunk whose directory has been read and checked.
pub(crate) struct Record {
    pub identity: Identity,
    pub location: Location,
    frames: Vec<Frame>,
    /// Where each page starts within the record, and where the last one ends.
    page_offsets: Vec<u64>,
    tuner: Tuner,
}

impl Record {
    pub fn read(id: ChunkId, location: Location) -> Result<Self> {
        let directory = location.read(0..location.directory_bytes.into())?;
        let (identity, frames) =
            Self::decode(id, &directory).map_err(|reason| location.damaged(format_args!("chunk {id}: {reason}")))?;
        let mut page_offsets = vec![u64::from(location.directory_bytes)];
        for frame in &frames {
            page_offsets.push(page_offsets[page_offsets.len() - 1] + u64::from(frame.stored_len));
        }
        Ok(Self { identity, location, frames, page_offsets, tuner: Tuner::default() })
    }

    fn decode(id: ChunkId, directory: &[u8]) -> Result<(Identity, Vec<Frame>), Malformed> {
        // Seeding with the id also catches an index that points at another chunk.
        let mut input = Decoder::unsealed(directory, id.first_word())?;
        let children = input.list(Decoder::id)?;
        let head = input.bytes()?.to_vec();
        let page_hashes = input.list(Decoder::fixed)?;
        let frames = page_hashes.iter().map(|_| {
            let compression = Compression::from_byte(input.byte()?).map_err(|_| Malformed("unknown compression"))?;
            Ok(Frame { compression, raw_len: input.number()?, stored_len: input.number()?, checksum: input.word()? })
        });
        let frames = frames.collect::<Result<_, _>>()?;
        Ok((Identity { children, head, page_hashes }, frames))
    }

    pub fn stored_bytes(&self) -> u64 {
        self.page_offsets[self.frames.len()]
    }

    pub fn pages(&self, range: Range<usize>, tuner: Option<&Tuner>) -> Result<Vec<Page>> {
        let frames = self.frames.get(range.clone()).ok_or_else(|| self.location.damaged("a chunk lacks a page"))?;
        let stored = self.location.read(self.page_offsets[range.start]..self.page_offsets[range.end])?;
        decompress_pages(frames, &stored, tuner.unwrap_or(&self.tuner)).map_err(|error| self.location.damaged(error))
    }

    pub fn all_pages(&self) -> Result<Vec<Page>> {
        self.pages(0..self.frames.len(), None)
    }

    pub fn outline(&self) -> Outline {
        Outline {
            stored_bytes: self.stored_bytes(),
            directory_bytes: self.location.directory_bytes,
            has_pages: !self.frames.is_empty(),
            has_children: !self.identity.children.is_empty(),
        }
    }

    /// Checks every byte against the hash.
    pub fn verify(&self, id: ChunkId) -> Result<()> {
        let mut matches = self.identity.id() == id;
        // A few pages at a time, since a column of long values can take gigabytes.
        for (step, hashes) in self.identity.page_hashes.chunks(VERIFIED_PAGES_MAX).enumerate() {
            let first = step * VERIFIED_PAGES_MAX;
            let pages = self.pages(first..first + hashes.len(), None)?;
            matches &= pages.iter().zip(hashes).all(|(page, hash)| blake3::hash(page) == *hash);
        }
        if matches { Ok(()) } else { Err(self.location.damaged(format_args!("chunk {id} does not match its hash"))) }
    }

    /// The whole record, to copy it. Checked, so that damage is reported under the file that has it.
    pub fn bytes(&self) -> Result<Buffer> {
        let bytes = self.location.read(0..self.stored_bytes())?;
        for (frame, span) in self.frames.iter().zip(self.page_offsets.windows(2)) {
            if xxhash_rust::xxh3::xxh3_64(&bytes[span[0] as usize..span[1] as usize]) != frame.checksum {
                return Err(self.location.damaged("a page's checksum does not match"));
            }
        }
        Ok(bytes)
    }

    /// The same record, after its bytes were copied.
    pub fn moved_to(self, location: Location) -> Self {
        Self { location, ..self }
    }
}
