//! Writing the chunks that a remote lacks as new packs and bundles under a new index, and keeping its indexes few.

use std::collections::BTreeMap;

use coppice_codec::Compression;
use coppice_store::{Chunk, ChunkId, Chunks, Encoder, Parcel};
use foldhash::HashSet;

use crate::files::{FILE_BYTES_MAX, Kind};
use crate::index::Entry;
use crate::link::Request;
use crate::progress::Meter;
use crate::{Error, Index, RemoteFile, Result, Source, Watch, pool};

/// A file is built in memory, and is what an interrupted push resumes by. A longer record gets a file of its own.
const PACK_BYTES_MAX: u64 = 16 << 20;
/// Before compression. A reader fetches all of a bundle for one record.
const BUNDLE_BYTES_MAX: u64 = 1 << 20;
const WRITERS: usize = 4;
/// This many indexes of like size become one, so a remote has a few for each power of this in its count of chunks.
const MERGED_INDEXES: usize = 8;
/// The indexes of the smallest pushes count as alike.
const SMALL_INDEX_CHUNKS: u64 = 4;
/// A merge of indexes also joins their files that are under this share of the limit.
const JOINED_SHARE: u64 = 8;

/// Adds indexes to a source. They count only once a listing names them.
pub struct Upload<'a> {
    source: &'a mut Source,
    meter: Meter<'a>,
}

/// Sorts the chunks that hold one column of one table together, though nothing here knows columns: they are the
/// same child of neighbouring nodes. A paged chunk's own children follow it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Shelving {
    grandparent: usize,
    child_number: usize,
}

/// With the bytes of its record.
type SizedChunk = (ChunkId, u64);

fn limit_of(kind: Kind) -> u64 {
    if kind == Kind::Pack { PACK_BYTES_MAX } else { BUNDLE_BYTES_MAX }
}

/// Cuts `items` into the contents of files.
fn cut<T>(kind: Kind, items: Vec<T>, size_bytes: impl Fn(&T) -> u64) -> Vec<(Kind, Vec<T>)> {
    let (mut files, mut filled_bytes) = (Vec::<(Kind, Vec<T>)>::new(), 0);
    for item in items {
        filled_bytes += size_bytes(&item);
        match files.last_mut().filter(|_| filled_bytes <= limit_of(kind)) {
            Some((_, contents)) => contents.push(item),
            None => {
                filled_bytes = size_bytes(&item);
                files.push((kind, vec![item]));
            }
        }
    }
    files
}

impl<'a> Upload<'a> {
    pub fn new(source: &'a mut Source, watch: Watch<'a>) -> Self {
        Self { source, meter: Meter::new(watch) }
    }

    /// Sends all that `roots` reach and the source lacks. The same chunks give the same files, so a second try finds
    /// those of the first.
    pub fn send(&mut self, chunks: &Chunks, roots: &[ChunkId]) -> Result<()> {
        let files = self.plan(chunks, roots)?;
        if files.is_empty() {
            return Ok(());
        }
        let size_of = |contents: &[SizedChunk]| contents.iter().map(|(_, bytes)| bytes).sum();
        self.meter.expect(files.iter().map(|(_, contents)| size_of(contents)).sum())?;
        let entries = pool::map(&files, WRITERS, |(kind, contents)| {
            let handles: Vec<_> = contents.iter().map(|(id, _)| chunks.get(*id)).collect();
            Chunk::fetch_all(&handles)?;
            let entries = self.put_file(*kind, handles.into_iter().map(|chunk| Ok(Parcel::of(&chunk)?)))?;
            self.meter.advance(size_of(contents)).map(|()| entries)
        })?;
        self.put_index(&entries)
    }

    /// The ids and sizes of each file's chunks. Depth first, so that the newest commit's nodes share a few bundles.
    fn plan(&self, chunks: &Chunks, roots: &[ChunkId]) -> Result<Vec<(Kind, Vec<SizedChunk>)>> {
        let mut waiting: Vec<_> = roots.iter().rev().map(|id| (*id, 0, Shelving::default())).collect();
        let (mut nodes, mut paged, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        while let Some((id, parent, shelving)) = waiting.pop() {
            if !seen.insert(id) || self.source.has(id)? {
                continue;
            }
            let chunk = chunks.get(id);
            let outline = chunk.outline()?;
            let children = if outline.has_children { chunk.children()? } else { Vec::new() };
            waiting.extend(children.iter().enumerate().rev().map(|(child_number, child)| {
                let own = Shelving { grandparent: parent, child_number };
                (child.id(), seen.len(), if outline.has_pages { shelving } else { own })
            }));
            match outline.has_pages {
                true => paged.push((shelving, (id, outline.stored_bytes))),
                false => nodes.push((id, outline.stored_bytes)),
            }
        }
        paged.sort_by_key(|(shelving, _)| *shelving);
        let paged = paged.into_iter().map(|(_, chunk)| chunk).collect();
        let kinds = [(Kind::Bundle, nodes), (Kind::Pack, paged)];
        Ok(kinds.into_iter().flat_map(|(kind, chunks)| cut(kind, chunks, |(_, bytes)| *bytes)).collect())
    }

    /// Merges indexes of like size, and their small files, so that many small pushes leave few files to read. The old
    /// files stay, for whoever still knows them.
    pub fn tidy(&mut self) -> Result<()> {
        let tier = |index: &Index| (index.chunk_count() / SMALL_INDEX_CHUNKS).max(1).ilog(MERGED_INDEXES as u64);
        loop {
            let tiers: Vec<_> = self.source.indexes.iter().map(tier).collect();
            let is_full = |tier: &&u32| tiers.iter().filter(|other| other == tier).count() >= MERGED_INDEXES;
            let Some(full) = tiers.iter().filter(is_full).min() else { return Ok(()) };
            let merged: Vec<_> = self.source.indexes.extract_if(.., |index| tier(index) == *full).collect();
            self.merge(&merged)?;
        }
    }

    fn merge(&mut self, indexes: &[Index]) -> Result<()> {
        let (mut kept, mut joined) = (Vec::new(), Vec::new());
        for index in indexes.iter().rev() {
            let mut by_file = BTreeMap::<_, Vec<_>>::new();
            index.entries()?.into_iter().for_each(|entry| by_file.entry(entry.file).or_default().push(entry));
            for mut entries in index.files().iter().filter_map(|listed| by_file.remove(&listed.file)) {
                entries.sort_by_key(|entry| entry.offset);
                let (file, content_bytes) = (entries[0].file, entries[entries.len() - 1].range().end);
                match content_bytes < limit_of(file.kind) / JOINED_SHARE {
                    true => joined.push(Request::of_whole(file, entries)),
                    false => kept.push(entries),
                }
            }
        }
        let fetched = pool::map(&joined, pool::READERS, |request| self.source.link.parcels(request))?;
        let (paged, nodes) = fetched.into_iter().flatten().partition(|parcel| parcel.outline().has_pages);
        let mut files = Vec::new();
        for (kind, parcels) in [(Kind::Bundle, nodes), (Kind::Pack, paged)] {
            for (kind, parcels) in cut(kind, parcels, |parcel: &Parcel| parcel.outline().stored_bytes) {
                files.push(self.put_file(kind, parcels.into_iter().map(Ok))?);
            }
        }
        files.extend(kept);
        self.put_index(&files)
    }

    fn put_file(&self, kind: Kind, parcels: impl Iterator<Item = Result<Parcel>>) -> Result<Vec<Entry>> {
        let mut contents = if kind == Kind::Pack { Encoder::file(kind.magic()) } else { Encoder::default() };
        let mut records = Vec::new();
        for parcel in parcels {
            let parcel = parcel?;
            records.push((parcel.id(), contents.0.len() as u64, parcel.outline()));
            contents.fixed(parcel.bytes());
        }
        if contents.0.len() as u64 > FILE_BYTES_MAX {
            let url = self.source.link.address().to_string();
            return Err(Error::Refused { url, reason: format!("chunk {} is over 5 GiB", records[0].0) });
        }
        let (file, bytes) = match kind {
            Kind::Pack => (RemoteFile::of(kind, &contents.0), contents.0.into()),
            _ => RemoteFile::wrap(kind, &Parcel::of_pages(Vec::new(), &[contents.0], Compression::Zstd)?),
        };
        self.source.link.put(&file, bytes)?;
        Ok(records.into_iter().map(|(id, offset, outline)| Entry { id, file, offset, outline }).collect())
    }

    fn put_index(&mut self, files: &[Vec<Entry>]) -> Result<()> {
        let parcel = Index::encode(files)?;
        let (file, bytes) = RemoteFile::wrap(Kind::Index, &parcel);
        self.source.link.put(&file, bytes)?;
        self.source.indexes.push(Index::load(file, &parcel.into_leaf())?);
        Ok(())
    }
}
