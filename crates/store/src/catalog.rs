//! Where each stored chunk is: in a pack, or in the journal.

use std::sync::Arc;

use coppice_codec::Compression;
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::disk::Folder;
use crate::pack::Pack;
use crate::record::{Location, Record};
use crate::{Chunk, ChunkId, ChunkWriter, Error, Result};

/// The stored chunks between one garbage collection and the next, during which the set only grows.
///
/// A collection starts a new set. An old one keeps its files open, which is all that pins them.
#[derive(Clone)]
pub struct Chunks(Arc<Catalog>);

struct Catalog {
    folder: Folder,
    contents: RwLock<Contents>,
}

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub packs: Vec<Arc<Pack>>,
    pub journal: HashMap<ChunkId, Location>,
}

impl Chunks {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self(Arc::new(Catalog { folder: folder.clone(), contents: RwLock::default() }))
    }

    pub fn writer(&self, compression: Compression) -> ChunkWriter {
        ChunkWriter::new(self, compression)
    }

    /// The chunks whose shown id starts with `digits`.
    pub fn with_prefix(&self, digits: &str) -> Result<Vec<Chunk>> {
        let Some((lowest, highest)) = ChunkId::range_of_prefix(digits) else { return Ok(Vec::new()) };
        let contents = self.0.contents.read();
        let mut ids: Vec<_> = contents.journal.keys().copied().filter(|id| (lowest..=highest).contains(id)).collect();
        for pack in &contents.packs {
            ids.extend(pack.ids_between(lowest, highest)?);
        }
        ids.sort();
        ids.dedup();
        Ok(ids.into_iter().map(|id| Chunk::stored(id, self)).collect())
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.0.folder
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn contents(&self) -> &RwLock<Contents> {
        &self.0.contents
    }

    pub(crate) fn contains(&self, id: ChunkId) -> Result<bool> {
        self.locate(id).map(|location| location.is_some())
    }

    pub(crate) fn read(&self, id: ChunkId) -> Result<Record> {
        let missing = || Error::MissingChunk { folder: self.0.folder.0.path_of(""), id };
        Record::read(id, self.locate(id)?.ok_or_else(missing)?)
    }

    fn locate(&self, id: ChunkId) -> Result<Option<Location>> {
        let contents = self.0.contents.read();
        if let Some(location) = contents.journal.get(&id) {
            return Ok(Some(location.clone()));
        }
        contents.packs.iter().rev().find_map(|pack| pack.locate(id).transpose()).transpose()
    }
}
