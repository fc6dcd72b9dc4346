//! Work on the store as a whole: emptying the journal into a pack, collecting garbage, and checking every byte.

use std::sync::Arc;

use coppice_codec::Compression;
use foldhash::HashSet;

use crate::catalog::Contents;
use crate::journal::Journal;
use crate::manifest::Manifest;
use crate::pack::{Pack, PackName, PackWriter};
use crate::record::Record;
use crate::{ChunkId, Encoder, Error, Result, Store, WriteLock};

/// A pack this large is rewritten only to drop garbage from it.
const SETTLED_PACK_BYTES: u64 = 32 << 20;

/// The store's size before and after a collection.
pub struct Collected {
    pub bytes_before: u64,
    pub bytes_after: u64,
}

#[derive(Default)]
pub struct Verified {
    pub chunk_count: usize,
    /// The chunks that a partial clone refers to and has left at its remote.
    pub borrowed_count: usize,
    pub faults: Vec<Error>,
}

impl Store {
    /// Moves the journal's chunks into a pack, along with the packs of about that size, so that packs stay few.
    pub(crate) fn checkpoint(&mut self, lock: &WriteLock) -> Result<()> {
        let Contents { mut packs, journal } = self.chunks.contents().read().clone();
        let mut moving: Vec<_> = journal.into_iter().collect();
        packs.sort_by_key(|pack| std::cmp::Reverse(pack.size_bytes));
        let mut moving_bytes = self.journal.used_bytes().max(1 << 20);
        while let Some(pack) = packs.pop_if(|pack| pack.size_bytes < SETTLED_PACK_BYTES.min(2 * moving_bytes)) {
            moving_bytes += pack.size_bytes;
            moving.extend(pack.contents()?);
        }
        if !moving.is_empty() {
            let mut pack = PackWriter::create(&self.folder)?;
            moving.into_iter().try_for_each(|(id, location)| pack.append(id, &Record::read(id, location)?))?;
            packs.push(Arc::new(pack.finish()?));
        }
        self.switch_files(lock, &packs)?;
        *self.chunks.contents().write() = Contents { packs, ..Contents::default() };
        self.is_in_doubt = false;
        Ok(())
    }

    /// Drops the chunks that no ref reaches. With `recompress` it rewrites every page, which changes no id.
    pub fn collect_garbage(&mut self, lock: &WriteLock, recompress: Option<Compression>) -> Result<Collected> {
        self.check_usable()?;
        let bytes_before = self.size_bytes()?;
        let mut live = Vec::new();
        self.walk(|_| true, |id, record| record.map(|_| live.push(id)))?;
        let live_set: HashSet<_> = live.iter().copied().collect();
        let (mut packs, mut settled) = (Vec::new(), HashSet::default());
        let old_packs = self.chunks.contents().read().packs.clone();
        for pack in old_packs.into_iter().filter(|pack| pack.size_bytes >= SETTLED_PACK_BYTES && recompress.is_none()) {
            // A dead chunk must not stay: a writer that finds a chunk takes its children for granted.
            let ids: Vec<_> = pack.contents()?.into_iter().map(|(id, _)| id).collect();
            if ids.iter().all(|id| live_set.contains(id)) {
                settled.extend(ids);
                packs.push(pack);
            }
        }
        let mut pack = PackWriter::create(&self.folder)?;
        for id in live.into_iter().filter(|id| !settled.contains(id)) {
            let mut record = self.chunks.read(id)?;
            if let Some(compression) = recompress {
                record = Record::read(id, record.identity.with_pages(id, &record.all_pages()?, compression))?;
            }
            pack.append(id, &record)?;
        }
        packs.push(Arc::new(pack.finish()?));
        self.collection_count += 1;
        self.switch_files(lock, &packs)?;
        *self = Self::load(&self.folder, self.lock_file(), None)?;
        Ok(Collected { bytes_before, bytes_after: self.size_bytes()? })
    }

    /// Reads every chunk that a ref reaches and checks it against its id, and every pack's index.
    pub fn verify(&self) -> Result<Verified> {
        let mut verified = Verified::default();
        let packs = self.chunks.contents().read().packs.clone();
        verified.faults.extend(packs.iter().filter_map(|pack| pack.contents().err()));
        let borrowed = self.walk(
            |_| true,
            |id, record| {
                verified.chunk_count += 1;
                verified.faults.extend(record.and_then(|record| record.verify(id)).err());
                Ok(())
            },
        )?;
        Ok(Verified { borrowed_count: borrowed.len(), ..verified })
    }

    /// The borrowed chunks that some of the refs lead to through held ones.
    pub fn borrowed(&self, is_counted: impl Fn(&str) -> bool) -> Result<Vec<ChunkId>> {
        self.walk(|name| self.chunks.has_lender() && is_counted(name), |_, record| record.map(drop))
    }

    /// Visits each reachable chunk once, a parent just before its children. It stops at borrowed chunks, whose
    /// descendants are promised too, and returns those.
    fn walk(
        &self,
        is_root: impl Fn(&str) -> bool,
        mut visit: impl FnMut(ChunkId, Result<&Record>) -> Result<()>,
    ) -> Result<Vec<ChunkId>> {
        let mut waiting: Vec<_> =
            self.refs.iter().filter(|(name, _)| is_root(name)).map(|(_, at)| at.chunk.id()).collect();
        let (mut seen, mut borrowed) = (HashSet::default(), Vec::new());
        while let Some(id) = waiting.pop() {
            if !seen.insert(id) {
                continue;
            }
            // If that cannot be told, reading the chunk reports why.
            if matches!(self.chunks.borrows(id), Ok(true)) {
                borrowed.push(id);
            } else {
                let record = self.chunks.read(id);
                waiting.extend(record.iter().flat_map(|record| record.identity.children.iter().rev()));
                visit(id, record.as_ref().map_err(Error::clone))?;
            }
        }
        Ok(borrowed)
    }

    /// Writes a manifest of `packs` with a new journal, and removes the files that it does not name. Leaves the
    /// store in doubt, for the caller to bring its view in line.
    fn switch_files(&mut self, _lock: &WriteLock, packs: &[Arc<Pack>]) -> Result<()> {
        let mut notes = Encoder::default();
        for (name, reference) in &self.refs {
            for note in &reference.notes {
                Self::encode_note(&mut notes, name, note);
            }
        }
        let manifest = Manifest {
            journal_number: self.journal.number + 1,
            collection_count: self.collection_count,
            packs: packs.iter().map(|pack| pack.name).collect(),
            refs: self.refs.iter().map(|(name, reference)| (name.clone(), reference.chunk.id())).collect(),
        };
        let journal = Journal::create(&self.folder, manifest.journal_number, &notes.0)?;
        self.journal.announce_move()?;
        self.is_in_doubt = true;
        manifest.write(&self.folder)?;
        (self.journal, self.manifest_pack_count) = (journal, packs.len());
        // What cannot be removed now is found again next time.
        for name in self.folder.list().unwrap_or_default() {
            if self.is_unused(&name, &manifest) {
                let _ = self.folder.remove(&name);
            }
        }
        Ok(())
    }

    fn is_unused(&self, name: &str, manifest: &Manifest) -> bool {
        if name.ends_with(PackName::UNFINISHED_SUFFIX) {
            // An empty one may be so new that its writer has yet to lock it.
            let is_abandoned = |file: &dyn crate::DiskFile| Ok(file.size()? > 0 && file.lock(false)?);
            return self.folder.0.open(name, false).and_then(|file| is_abandoned(&*file)).unwrap_or(false);
        }
        (name.starts_with(Journal::PREFIX) && name != Journal::file_name(manifest.journal_number))
            || (name.ends_with(PackName::SUFFIX) && manifest.packs.iter().all(|pack| pack.file() != name))
    }

    fn size_bytes(&self) -> Result<u64> {
        Ok(self.journal.used_bytes()
            + self.chunks.contents().read().packs.iter().map(|pack| pack.size_bytes).sum::<u64>())
    }
}
