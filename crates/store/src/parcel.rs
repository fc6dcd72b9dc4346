//! Chunks on their way between stores.

use std::ops::Deref;
use std::sync::Arc;

use arrow_buffer::Buffer;
use coppice_codec::Compression;

use crate::pack::PackWriter;
use crate::record::{Identity, Location, Medium, Record};
use crate::{Chunk, ChunkId, Chunks, Outline, Result};

/// One chunk's record, in memory and known to match its id.
pub struct Parcel {
    id: ChunkId,
    record: Record,
    bytes: Buffer,
}

impl Parcel {
    /// Checks bytes from outside against `id`. Errors name `origin`.
    pub fn verified(id: ChunkId, bytes: Buffer, directory_bytes: u32, origin: &str) -> Result<Self> {
        let parcel = Self::of_bytes(id, bytes, directory_bytes, Some(origin.into()))?;
        if parcel.record.stored_bytes() != parcel.bytes.len() as u64 {
            return Err(parcel.record.location.damaged(format_args!("chunk {id} is not of its listed length")));
        }
        parcel.record.verify(id).map(|()| parcel)
    }

    pub fn of(chunk: &Chunk) -> Result<Self> {
        let record = chunk.record()?;
        Self::of_bytes(chunk.id(), record.bytes()?, record.location.directory_bytes, None)
    }

    /// A new chunk with no children.
    pub fn of_pages(head: Vec<u8>, pages: &[impl Deref<Target = [u8]>], compression: Compression) -> Result<Self> {
        let identity = Identity::of(Vec::new(), head, pages);
        let id = identity.id();
        let record = Record::read(id, identity.with_pages(id, pages, compression))?;
        Ok(Self { id, bytes: record.bytes()?, record })
    }

    fn of_bytes(id: ChunkId, bytes: Buffer, directory_bytes: u32, origin: Option<Arc<str>>) -> Result<Self> {
        let location = Location { medium: Medium::Memory(bytes.clone(), origin), offset: 0, directory_bytes };
        Ok(Self { id, record: Record::read(id, location)?, bytes })
    }

    pub fn id(&self) -> ChunkId {
        self.id
    }

    pub fn bytes(&self) -> &Buffer {
        &self.bytes
    }

    pub fn outline(&self) -> Outline {
        self.record.outline()
    }

    pub fn children(&self) -> &[ChunkId] {
        &self.record.identity.children
    }

    /// A handle whose children are looked for in `chunks`.
    pub fn into_chunk(self, chunks: &Chunks) -> Chunk {
        let children = self.children().iter().map(|id| chunks.get(*id)).collect();
        Chunk::new(self.id, self.record, children, None)
    }

    /// A handle to its head and pages alone.
    pub fn into_leaf(self) -> Chunk {
        Chunk::new(self.id, self.record, Vec::new(), None)
    }
}

/// A pack of fetched chunks, which `Store::admit` adds to the store. Dropping it removes the file.
pub struct Intake {
    pub(crate) target: Chunks,
    pub(crate) pack: Option<PackWriter>,
}

impl Intake {
    pub fn new(target: &Chunks) -> Self {
        Self { target: target.clone(), pack: None }
    }

    pub fn add(&mut self, parcel: &Parcel) -> Result<()> {
        let pack = match &mut self.pack {
            Some(pack) => pack,
            none => none.insert(PackWriter::create(self.target.folder())?),
        };
        pack.append(parcel.id, &parcel.record)
    }

    pub fn written_bytes(&self) -> u64 {
        self.pack.as_ref().map_or(0, PackWriter::written_bytes)
    }

    /// Spares `Store::admit` the wait, while it holds the write lock.
    pub fn sync(&self) -> Result<()> {
        self.pack.as_ref().map_or(Ok(()), PackWriter::sync)
    }
}
