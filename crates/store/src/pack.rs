//! Packs: immutable files of chunk records with a sorted index, which is read a block at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::disk::{Folder, NamedFile};
use crate::record::{Location, Medium, Record};
use crate::{ChunkId, Decoder, Encoder, Malformed, Result};

const MAGIC: &[u8; 8] = b"COPPPACK";
const ENTRY_BYTES: usize = 44;
const BLOCK_ENTRIES: usize = 128;
const CHECKSUM_BYTES: usize = 8;
const FOOTER_BYTES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PackName(pub [u8; 16]);

impl PackName {
    pub const SUFFIX: &str = ".pack";
    pub const UNFINISHED_SUFFIX: &str = ".tmp";

    pub fn file(self) -> String {
        format!("{self}{}", Self::SUFFIX)
    }

    fn unfinished_file(self) -> String {
        format!("{self}{}", Self::UNFINISHED_SUFFIX)
    }
}

impl fmt::Display for PackName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&data_encoding::HEXLOWER.encode(&self.0))
    }
}

#[derive(Clone, Copy)]
struct Entry {
    id: ChunkId,
    offset: u64,
    directory_bytes: u32,
}

pub(crate) struct Pack {
    pub name: PackName,
    pub size_bytes: u64,
    pub chunk_count: usize,
    file: Arc<NamedFile>,
    index_offset: u64,
    /// The last id of each block of the index.
    fences: Vec<ChunkId>,
    blocks: Vec<OnceLock<Vec<Entry>>>,
}

impl Pack {
    pub fn open(folder: &Folder, name: PackName) -> Result<Self> {
        let file = folder.open(&name.file(), false)?;
        Decoder::check_file_header(&file.read(0, Decoder::FILE_HEADER_BYTES)?, MAGIC, &file.path)?;
        let size_bytes = file.size()?;
        let footer_offset = size_bytes.saturating_sub(FOOTER_BYTES as u64);
        let footer = file.read(footer_offset, FOOTER_BYTES)?;
        let (index_offset, chunk_count) = Decoder::unsealed(&footer, size_bytes)
            .and_then(|mut input| Ok((input.word()?, input.word()?)))
            .and_then(
                |footer| if footer.1 < size_bytes { Ok(footer) } else { Err(Malformed("it claims too many chunks")) },
            )
            .map_err(|reason| file.damaged(format_args!("its footer: {reason}")))?;
        let block_count = (chunk_count as usize).div_ceil(BLOCK_ENTRIES);
        let fence_bytes = block_count * size_of::<ChunkId>() + CHECKSUM_BYTES;
        let fences = file.read(footer_offset.saturating_sub(fence_bytes as u64), fence_bytes)?;
        let fences = Decoder::unsealed(&fences, 0)
            .and_then(|mut input| (0..block_count).map(|_| input.id()).collect())
            .map_err(|reason| file.damaged(format_args!("its index: {reason}")))?;
        let blocks = std::iter::repeat_with(OnceLock::new).take(block_count).collect();
        Ok(Self { name, size_bytes, chunk_count: chunk_count as usize, file, index_offset, fences, blocks })
    }

    pub fn locate(&self, id: ChunkId) -> Result<Option<Location>> {
        let number = self.fences.partition_point(|last| *last < id);
        if number == self.fences.len() {
            return Ok(None);
        }
        let block = self.block(number)?;
        Ok(block.binary_search_by_key(&id, |entry| entry.id).ok().map(|found| self.location(&block[found])))
    }

    pub fn ids_between(&self, lowest: ChunkId, highest: ChunkId) -> Result<Vec<ChunkId>> {
        let first = self.fences.partition_point(|last| *last < lowest);
        let end = (self.fences.partition_point(|last| *last < highest) + 1).min(self.fences.len());
        let mut ids = Vec::new();
        for number in first..end {
            ids.extend(self.block(number)?.iter().map(|entry| entry.id).filter(|id| (lowest..=highest).contains(id)));
        }
        Ok(ids)
    }

    /// Every chunk, in the order of the file.
    pub fn contents(&self) -> Result<Vec<(ChunkId, Location)>> {
        let mut contents = Vec::with_capacity(self.chunk_count);
        for number in 0..self.blocks.len() {
            contents.extend(self.block(number)?.iter().map(|entry| (entry.id, self.location(entry))));
        }
        contents.sort_by_key(|(_, location)| location.offset);
        Ok(contents)
    }

    fn location(&self, entry: &Entry) -> Location {
        Location {
            medium: Medium::File(self.file.clone()),
            offset: entry.offset,
            directory_bytes: entry.directory_bytes,
        }
    }

    fn block(&self, number: usize) -> Result<&[Entry]> {
        if let Some(block) = self.blocks[number].get() {
            return Ok(block);
        }
        let count = BLOCK_ENTRIES.min(self.chunk_count - number * BLOCK_ENTRIES);
        let offset = self.index_offset + (number * (BLOCK_ENTRIES * ENTRY_BYTES + CHECKSUM_BYTES)) as u64;
        let bytes = self.file.read(offset, count * ENTRY_BYTES + CHECKSUM_BYTES)?;
        let decode = |input: &mut Decoder| {
            Ok(Entry { id: input.id()?, offset: input.word()?, directory_bytes: u32::from_le_bytes(input.fixed()?) })
        };
        let entries = Decoder::unsealed(&bytes, number as u64)
            .and_then(|mut input| (0..count).map(|_| decode(&mut input)).collect())
            .map_err(|reason| self.file.damaged(format_args!("its index: {reason}")))?;
        Ok(self.blocks[number].get_or_init(|| entries))
    }
}

/// Dropping it unfinished removes the file.
pub(crate) struct PackWriter {
    folder: Folder,
    name: PackName,
    file: Arc<NamedFile>,
    end: u64,
    entries: BTreeMap<ChunkId, Entry>,
}

impl PackWriter {
    pub fn create(folder: &Folder) -> Result<Self> {
        let name = PackName(rand::random());
        let file = folder.create(&name.unfinished_file())?;
        // The lock tells garbage collection that the file's writer is alive.
        file.named(file.file.lock(true))?;
        let header = Encoder::file(MAGIC).0;
        let writer = Self { folder: folder.clone(), name, file, end: header.len() as u64, entries: BTreeMap::new() };
        writer.file.write(0, &header)?;
        Ok(writer)
    }

    pub fn is_in(&self, folder: &Folder) -> bool {
        Arc::ptr_eq(&self.folder.0, &folder.0)
    }

    pub fn written_bytes(&self) -> u64 {
        self.end
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    pub fn append(&mut self, id: ChunkId, record: &Record) -> Result<()> {
        if !self.entries.contains_key(&id) {
            let location = self.append_unlisted(record)?;
            self.list(id, &location);
        }
        Ok(())
    }

    /// The record can be read at once, but the finished pack holds it only if it is listed.
    pub fn append_unlisted(&mut self, record: &Record) -> Result<Location> {
        let offset = self.end;
        self.file.write(offset, &record.bytes()?)?;
        self.end += record.stored_bytes();
        Ok(Location {
            medium: Medium::File(self.file.clone()),
            offset,
            directory_bytes: record.location.directory_bytes,
        })
    }

    pub fn list(&mut self, id: ChunkId, location: &Location) {
        self.entries.insert(id, Entry { id, offset: location.offset, directory_bytes: location.directory_bytes });
    }

    /// The pack is durable under its name on return.
    pub fn finish(self) -> Result<Pack> {
        let entries: Vec<_> = self.entries.values().collect();
        let (mut tail, mut fences) = (Vec::new(), Encoder::default());
        for (number, entries) in entries.chunks(BLOCK_ENTRIES).enumerate() {
            let mut block = Encoder::default();
            for entry in entries {
                block.id(entry.id).word(entry.offset).fixed(&entry.directory_bytes.to_le_bytes());
            }
            tail.extend(block.sealed(number as u64));
            fences.id(entries[entries.len() - 1].id);
        }
        tail.extend(fences.sealed(0));
        let mut footer = Encoder::default();
        footer.word(self.end).word(entries.len() as u64);
        tail.extend(footer.sealed(self.end + (tail.len() + FOOTER_BYTES) as u64));
        self.file.write(self.end, &tail)?;
        self.file.sync()?;
        self.folder.rename(&self.name.unfinished_file(), &self.name.file())?;
        Pack::open(&self.folder, self.name)
    }
}

impl Drop for PackWriter {
    fn drop(&mut self) {
        // It is gone if it was finished. Garbage collection removes one that cannot be removed now.
        let _ = self.folder.remove(&self.name.unfinished_file());
    }
}
