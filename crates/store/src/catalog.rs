//! Where each stored chunk is: in a pack, in the journal, or with the lender.

use std::sync::Arc;

use coppice_codec::Compression;
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::disk::Folder;
use crate::pack::Pack;
use crate::record::{Location, Medium, Record};
use crate::{Chunk, ChunkId, ChunkWriter, Error, Lender, Loan, Result};

/// The stored chunks between one garbage collection and the next, during which the set only grows.
///
/// A collection starts a new set. An old one keeps its files open, which is all that pins them.
#[derive(Clone)]
pub struct Chunks(Arc<Catalog>);

struct Catalog {
    folder: Folder,
    contents: RwLock<Contents>,
    lender: RwLock<Option<Arc<dyn Lender>>>,
}

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub packs: Vec<Arc<Pack>>,
    pub journal: HashMap<ChunkId, Location>,
}

impl Chunks {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self(Arc::new(Catalog { folder: folder.clone(), contents: RwLock::default(), lender: RwLock::default() }))
    }

    pub fn writer(&self, compression: Compression) -> ChunkWriter {
        ChunkWriter::new(self, compression)
    }

    /// A handle to a chunk that is held or promised. If it is neither, reading the handle fails.
    pub fn get(&self, id: ChunkId) -> Chunk {
        Chunk::stored(id, self)
    }

    /// Whether the chunk is in this store's own files.
    pub fn holds(&self, id: ChunkId) -> Result<bool> {
        self.locate(id).map(|location| location.is_some())
    }

    /// Whether the chunk is promised and not held.
    pub fn borrows(&self, id: ChunkId) -> Result<bool> {
        self.loan(id).map(|loan| loan.is_some())
    }

    /// The new lender must promise all that the last one did and that a ref reaches.
    pub fn borrow_from(&self, lender: Arc<dyn Lender>) {
        *self.0.lender.write() = Some(lender);
    }

    pub fn has_lender(&self) -> bool {
        self.0.lender.read().is_some()
    }

    /// The chunks whose shown id starts with `digits`.
    pub fn with_prefix(&self, digits: &str) -> Result<Vec<Chunk>> {
        let Some((lowest, highest)) = ChunkId::range_of_prefix(digits) else { return Ok(Vec::new()) };
        let contents = self.0.contents.read();
        let mut ids: Vec<_> = contents.journal.keys().copied().filter(|id| (lowest..=highest).contains(id)).collect();
        for pack in &contents.packs {
            ids.extend(pack.ids_between(lowest, highest)?);
        }
        if let Some(lender) = self.lender() {
            ids.extend(lender.nodes_between(lowest, highest)?);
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

    pub(crate) fn lender(&self) -> Option<Arc<dyn Lender>> {
        self.0.lender.read().clone()
    }

    /// `None` unless the chunk is borrowed.
    pub(crate) fn loan(&self, id: ChunkId) -> Result<Option<Arc<dyn Loan>>> {
        match self.lender() {
            Some(lender) if !self.holds(id)? => lender.loan(id),
            _ => Ok(None),
        }
    }

    pub(crate) fn read(&self, id: ChunkId) -> Result<Record> {
        if let Some(location) = self.locate(id)? {
            return Record::read(id, location);
        }
        let loan = self.lender().map(|lender| lender.loan(id)).transpose()?.flatten();
        let loan = loan.ok_or_else(|| Error::MissingChunk { folder: self.0.folder.0.path_of(""), id })?;
        let directory_bytes = loan.outline().directory_bytes;
        Record::read(id, Location { medium: Medium::Lent(loan), offset: 0, directory_bytes })
    }

    fn locate(&self, id: ChunkId) -> Result<Option<Location>> {
        let contents = self.0.contents.read();
        if let Some(location) = contents.journal.get(&id) {
            return Ok(Some(location.clone()));
        }
        contents.packs.iter().rev().find_map(|pack| pack.locate(id).transpose()).transpose()
    }
}
