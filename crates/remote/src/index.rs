//! An index: where in a remote's packs and bundles each of some chunks is.
//!
//! It is a chunk itself, so a clone keeps it in its own store, and reads it a page at a time.

use std::ops::Range;
use std::sync::Arc;

use coppice_codec::{Compression, Page};
use coppice_store::{Chunk, ChunkId, Decoder, Encoder, Malformed, Outline, Parcel};

use crate::files::Kind;
use crate::{RemoteFile, Result};

const CHUNK_KIND: u8 = 32;
const ENTRY_BYTES: usize = 57;
const PAGE_ENTRIES: usize = 256;
/// Bounds a bundle's offsets, whose size before compression the index does not give.
const BUNDLE_CONTENT_BYTES_MAX: u64 = u32::MAX as u64;

/// Where one chunk's record is: in a pack, or in a bundle's contents.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub id: ChunkId,
    pub file: RemoteFile,
    pub offset: u64,
    pub outline: Outline,
}

impl Entry {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.outline.stored_bytes
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ListedFile {
    pub file: RemoteFile,
    /// Whoever holds this chunk most likely holds the others.
    pub first_chunk: ChunkId,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Index(Arc<Fields>);

struct Fields {
    file: RemoteFile,
    chunk: Chunk,
    files: Vec<ListedFile>,
    chunk_count: u64,
    /// The last id of each page.
    fences: Vec<ChunkId>,
}

impl Index {
    /// `files` has the entries of each file, in the file's order.
    pub(crate) fn encode(files: &[Vec<Entry>]) -> Result<Parcel> {
        let numbered =
            (0_u32..).zip(files).flat_map(|(number, entries)| entries.iter().map(move |entry| (number, entry)));
        let mut entries: Vec<_> = numbered.collect();
        entries.sort_by_key(|(_, entry)| entry.id);
        entries.dedup_by_key(|(_, entry)| entry.id);
        let mut head = Encoder(vec![CHUNK_KIND]);
        head.list(files, |out, entries| entries[0].file.put(out).id(entries[0].id)).size(entries.len());
        head.list(entries.chunks(PAGE_ENTRIES), |out, page| out.id(page[page.len() - 1].1.id));
        let page = |entries: &[(u32, &Entry)]| {
            let mut out = Encoder::default();
            for (file_number, Entry { id, offset, outline, .. }) in entries {
                out.id(*id).fixed(&file_number.to_le_bytes()).word(*offset).word(outline.stored_bytes);
                out.fixed(&outline.directory_bytes.to_le_bytes()).flag(outline.has_children);
            }
            out.0
        };
        Ok(Parcel::of_pages(head.0, &entries.chunks(PAGE_ENTRIES).map(page).collect::<Vec<_>>(), Compression::Zstd)?)
    }

    /// `chunk` is what `file` holds.
    pub fn load(file: RemoteFile, chunk: &Chunk) -> Result<Self> {
        let leaf = chunk.to_leaf()?;
        Ok(Self(Arc::new(chunk.decode(CHUNK_KIND, |input, _| {
            let files =
                input.list(|input| Ok(ListedFile { file: RemoteFile::read(input)?, first_chunk: input.id()? }))?;
            Ok(Fields { file, chunk: leaf, files, chunk_count: input.number()?, fences: input.list(Decoder::id)? })
        })?)))
    }

    pub fn file(&self) -> RemoteFile {
        self.0.file
    }

    pub fn chunk(&self) -> &Chunk {
        &self.0.chunk
    }

    pub(crate) fn files(&self) -> &[ListedFile] {
        &self.0.files
    }

    pub(crate) fn chunk_count(&self) -> u64 {
        self.0.chunk_count
    }

    pub(crate) fn find(&self, id: ChunkId) -> Result<Option<Entry>> {
        let number = self.0.fences.partition_point(|last| *last < id);
        let Some(page) = (number < self.0.fences.len()).then(|| self.page(number)).transpose()? else {
            return Ok(None);
        };
        let (entries, _) = page.as_chunks::<ENTRY_BYTES>();
        let found = entries.binary_search_by(|entry| entry[..size_of::<ChunkId>()].cmp(id.as_bytes())).ok();
        found.map(|found| self.entry(&entries[found])).transpose()
    }

    pub(crate) fn entries(&self) -> Result<Vec<Entry>> {
        self.entries_of(0..self.0.fences.len())
    }

    pub(crate) fn entries_between(&self, lowest: ChunkId, highest: ChunkId) -> Result<Vec<Entry>> {
        let page_of = |id: ChunkId| self.0.fences.partition_point(|last| *last < id);
        let mut entries = self.entries_of(page_of(lowest)..(page_of(highest) + 1).min(self.0.fences.len()))?;
        entries.retain(|entry| (lowest..=highest).contains(&entry.id));
        Ok(entries)
    }

    fn entries_of(&self, pages: Range<usize>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for number in pages {
            for bytes in self.page(number)?.as_chunks().0 {
                entries.push(self.entry(bytes)?);
            }
        }
        Ok(entries)
    }

    fn page(&self, number: usize) -> Result<Page> {
        Ok(self.0.chunk.cached_page(number)?)
    }

    fn entry(&self, bytes: &[u8; ENTRY_BYTES]) -> Result<Entry> {
        let decode = |input: &mut Decoder| {
            let (id, file_number) = (input.id()?, u32::from_le_bytes(input.fixed()?));
            let file = self.0.files.get(file_number as usize).ok_or(Malformed("an entry names no file"))?.file;
            let (offset, stored_bytes) = (input.word()?, input.word()?);
            let (directory_bytes, has_pages) = (u32::from_le_bytes(input.fixed()?), file.kind == Kind::Pack);
            let limit = if has_pages { file.size_bytes } else { BUNDLE_CONTENT_BYTES_MAX };
            if stored_bytes == 0 || offset.checked_add(stored_bytes).is_none_or(|end| end > limit) {
                return Err(Malformed("an entry lies outside its file"));
            }
            let outline = Outline { stored_bytes, directory_bytes, has_pages, has_children: input.flag()? };
            Ok(Entry { id, file, offset, outline })
        };
        Ok(decode(&mut Decoder(bytes)).map_err(|reason| self.0.chunk.damaged(reason))?)
    }
}
