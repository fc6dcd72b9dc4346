//! Making new chunks. Few stay in memory; many go to a spool file, which a commit turns into a pack.

use std::ops::Deref;
use std::sync::Arc;

use coppice_codec::Compression;
use parking_lot::Mutex;

use crate::disk::Folder;
use crate::pack::{Pack, PackWriter};
use crate::record::{Identity, Location, Record};
use crate::{Chunk, ChunkId, Chunks, Result};

/// Up to this much of one writer's chunks stays in memory, and so goes to the journal.
pub(crate) const IN_MEMORY_BYTES_MAX: u64 = 256 << 10;

/// Cheap to clone, and shared by the threads of one piece of work.
#[derive(Clone)]
pub struct ChunkWriter {
    target: Option<Chunks>,
    compression: Compression,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    written_bytes: u64,
    spool: Option<Arc<Spool>>,
}

impl ChunkWriter {
    pub(crate) fn new(target: &Chunks, compression: Compression) -> Self {
        Self { target: Some(target.clone()), compression, progress: Arc::default() }
    }

    /// For data that is read and dropped: it is neither compressed nor written.
    pub fn in_memory() -> Self {
        Self { target: None, compression: Compression::None, progress: Arc::default() }
    }

    /// A writer for working data, such as sorted runs, whose file must not become part of a pack.
    pub fn scratch(&self) -> Self {
        Self { progress: Arc::default(), ..self.clone() }
    }

    pub fn put(&self, head: Vec<u8>, children: Vec<Chunk>, pages: &[impl Deref<Target = [u8]>]) -> Result<Chunk> {
        let identity = Identity::of(children.iter().map(Chunk::id).collect(), head, pages);
        let id = identity.id();
        if let Some(target) = &self.target
            && target.holds(id)?
        {
            return Ok(Chunk::stored(id, target));
        }
        let record = Record::read(id, identity.with_pages(id, pages, self.compression))?;
        let Some(spool) = self.spool_for(record.stored_bytes())? else {
            return Ok(Chunk::new(id, record, children, None));
        };
        Ok(match spool.append(&record)? {
            Some(location) => Chunk::new(id, record.moved_to(location), children, Some(spool)),
            None => Chunk::new(id, record, children, None),
        })
    }

    fn spool_for(&self, bytes: u64) -> Result<Option<Arc<Spool>>> {
        let mut progress = self.progress.lock();
        progress.written_bytes += bytes;
        if let Some(target) = &self.target
            && progress.written_bytes > IN_MEMORY_BYTES_MAX
            && progress.spool.is_none()
        {
            progress.spool = Some(Arc::new(Spool::create(target.folder())?));
        }
        Ok(progress.spool.clone())
    }
}

/// A pack in the making. Dropping it unsealed removes the file.
pub(crate) struct Spool(Mutex<Option<PackWriter>>);

impl Spool {
    fn create(folder: &Folder) -> Result<Self> {
        Ok(Self(Mutex::new(Some(PackWriter::create(folder)?))))
    }

    /// `None` once it is sealed.
    fn append(&self, record: &Record) -> Result<Option<Location>> {
        self.0.lock().as_mut().map(|pack| pack.append_unlisted(record)).transpose()
    }

    /// Makes a pack that lists `chunks`. `None` if they must be copied instead: it is sealed already, belongs
    /// to another store, or holds mostly chunks that nobody wants.
    pub fn seal(&self, folder: &Folder, chunks: &[(ChunkId, &Record)]) -> Result<Option<Pack>> {
        let wanted_bytes: u64 = chunks.iter().map(|(_, record)| record.stored_bytes()).sum();
        let is_worth_keeping = |pack: &mut PackWriter| pack.is_in(folder) && wanted_bytes * 2 >= pack.written_bytes();
        let Some(mut pack) = self.0.lock().take_if(is_worth_keeping) else { return Ok(None) };
        chunks.iter().for_each(|(id, record)| pack.list(*id, &record.location));
        pack.finish().map(Some)
    }
}
