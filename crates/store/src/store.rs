//! Opening a store, following other processes' commits, and committing.

use std::sync::Arc;

use arrow_buffer::Buffer;
use foldhash::HashSet;

use crate::catalog::Contents;
use crate::chunk::Place;
use crate::disk::Folder;
use crate::journal::Journal;
use crate::manifest::Manifest;
use crate::pack::{Pack, PackName, PackWriter};
use crate::record::{Location, Medium};
use crate::writer::{IN_MEMORY_BYTES_MAX, Spool};
use crate::{
    Chunk, ChunkId, Chunks, Decoder, Disk, Encoder, Error, Intake, LockFile, Malformed, Probe, Ref, RefEdit, Refs,
    Result, WriteLock,
};

/// The entries of a journal frame.
const CHUNK: u8 = 1;
const PACK: u8 = 2;
const SET_REF: u8 = 3;
const REMOVE_REF: u8 = 4;
const NOTE: u8 = 5;

/// What every process must replay when it opens the store, apart from notes.
const JOURNAL_BYTES_MAX: u64 = 1 << 20;
const JOURNAL_PACKS_MAX: usize = 8;

/// One process's view of a store. It moves on only through `refresh` and its own commits.
pub struct Store {
    pub(crate) folder: Folder,
    pub(crate) chunks: Chunks,
    pub(crate) refs: Refs,
    pub(crate) journal: Journal,
    pub(crate) collection_count: u64,
    pub(crate) manifest_pack_count: usize,
    lock_file: LockFile,
    /// Set while the disk and this view may disagree.
    pub(crate) is_in_doubt: bool,
}

enum Entry {
    Chunk(ChunkId, Location),
    Pack(PackName),
    SetRef(String, ChunkId),
    RemoveRef(String),
    Note(String, Buffer),
}

impl Store {
    /// Makes a store with no refs in an empty folder.
    pub fn create(disk: Arc<dyn Disk>) -> Result<Self> {
        let folder = Folder(disk.clone());
        Journal::create(&folder, 0, &[])?;
        Manifest::default().write(&folder)?;
        Self::open(disk)
    }

    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let folder = Folder(disk);
        Self::load(&folder, &LockFile::new(&folder), None)
    }

    pub fn refs(&self) -> &Refs {
        &self.refs
    }

    pub fn chunks(&self) -> &Chunks {
        &self.chunks
    }

    pub fn lock_file(&self) -> &LockFile {
        &self.lock_file
    }

    pub fn probe(&self) -> Probe {
        self.journal.probe()
    }

    /// Takes in what other processes have committed. Never waits for them.
    pub fn refresh(&mut self) -> Result<()> {
        self.check_usable()?;
        if !self.probe().has_news() {
            return Ok(());
        }
        if Manifest::read(&self.folder)?.journal_number == self.journal.number {
            let payloads = self.journal.read_new()?;
            self.is_in_doubt = true;
            if payloads.iter().try_for_each(|payload| self.apply(payload)).is_ok() {
                self.is_in_doubt = false;
                return Ok(());
            }
        }
        *self = Self::load(&self.folder, &self.lock_file, Some(self))?;
        Ok(())
    }

    pub(crate) fn load(folder: &Folder, lock_file: &LockFile, previous: Option<&Self>) -> Result<Self> {
        loop {
            let manifest = Manifest::read(folder)?;
            match Self::load_from(folder, lock_file, &manifest, previous) {
                // A writer has replaced the manifest and removed its files since we read it.
                Err(error)
                    if error.is_not_found() && Manifest::read(folder)?.journal_number != manifest.journal_number => {}
                result => return result,
            }
        }
    }

    fn load_from(folder: &Folder, lock_file: &LockFile, manifest: &Manifest, previous: Option<&Self>) -> Result<Self> {
        let packs = manifest.packs.iter().map(|name| Pack::open(folder, *name).map(Arc::new));
        let chunks = Chunks::new(folder);
        *chunks.contents().write() = Contents { packs: packs.collect::<Result<_>>()?, ..Contents::default() };
        let mut store = Self {
            folder: folder.clone(),
            refs: manifest
                .refs
                .iter()
                .map(|(name, id)| (name.clone(), Ref::new(Chunk::stored(*id, &chunks))))
                .collect(),
            chunks,
            journal: Journal::open(folder, manifest.journal_number)?,
            collection_count: manifest.collection_count,
            manifest_pack_count: manifest.packs.len(),
            lock_file: lock_file.clone(),
            is_in_doubt: false,
        };
        for payload in store.journal.read_new()? {
            store.apply(&payload)?;
        }
        // With no collection in between, the new files hold all that the old did, so old handles can let go of those.
        if let Some(previous) = previous.filter(|previous| previous.collection_count == store.collection_count) {
            *previous.chunks.contents().write() = store.chunks.contents().read().clone();
            store.chunks = previous.chunks.clone();
            store.refs.values().for_each(|reference| reference.chunk.mark_stored(&store.chunks));
        }
        Ok(store)
    }

    /// Makes `edits`, and every chunk that they reach, durable in one step. Refresh under the lock first.
    pub fn commit(&mut self, lock: &WriteLock, edits: &[RefEdit]) -> Result<()> {
        self.commit_with(lock, Vec::new(), edits)
    }

    /// Adds fetched chunks, durably and in one step. Their children must be among them, or have been held or promised
    /// when the intakes were made. False, with nothing added, if a collection since then may have dropped those.
    pub fn admit(&mut self, lock: &WriteLock, intakes: Vec<Intake>) -> Result<bool> {
        if !intakes.iter().all(|intake| intake.target.is_same(&self.chunks)) {
            return Ok(false);
        }
        let packs: Vec<_> = intakes.into_iter().filter_map(|intake| intake.pack).collect();
        if packs.is_empty() { Ok(true) } else { self.commit_with(lock, packs, &[]).map(|()| true) }
    }

    fn commit_with(&mut self, lock: &WriteLock, packs: Vec<PackWriter>, edits: &[RefEdit]) -> Result<()> {
        self.check_usable()?;
        let note_bytes: usize = self.refs.values().map(|reference| reference.note_bytes).sum();
        let journal_pack_count = self.chunks.contents().read().packs.len() - self.manifest_pack_count;
        // Notes move to the next journal, so it is worth starting only when they are not most of this one.
        if self.journal.used_bytes() > JOURNAL_BYTES_MAX + 3 * note_bytes as u64
            || journal_pack_count > JOURNAL_PACKS_MAX
        {
            self.checkpoint(lock)?;
        }
        let mut frame = Encoder::default();
        for pack in packs {
            frame.byte(PACK).fixed(&pack.finish()?.name.0);
        }
        let reached = self.write_chunks(edits, &mut frame)?;
        for edit in edits {
            match edit {
                RefEdit::Set(name, chunk) => frame.byte(SET_REF).text(name).id(chunk.id()),
                RefEdit::Remove(name) => frame.byte(REMOVE_REF).text(name),
                RefEdit::Note(name, note) => Self::encode_note(&mut frame, name, note),
            };
        }
        self.journal.make_room(frame.0.len())?;
        self.is_in_doubt = true;
        self.journal.append(&frame.0)?;
        frame.0.shrink_to_fit();
        self.apply(&frame.0.into())?;
        self.is_in_doubt = false;
        reached.iter().for_each(|chunk| chunk.mark_stored(&self.chunks));
        Ok(())
    }

    pub(crate) fn check_usable(&self) -> Result<()> {
        if self.is_in_doubt { Err(Error::EarlierFailure { file: self.journal.path().to_string() }) } else { Ok(()) }
    }

    pub(crate) fn encode_note<'a>(frame: &'a mut Encoder, name: &str, note: &[u8]) -> &'a mut Encoder {
        frame.byte(NOTE).text(name).bytes(note)
    }

    /// Puts the chunks that the store lacks into packs or into the frame, and returns every handle it met.
    fn write_chunks(&self, edits: &[RefEdit], frame: &mut Encoder) -> Result<Vec<Chunk>> {
        let (reached, missing) = self.find_missing(edits)?;
        let mut spools: Vec<(Arc<Spool>, Vec<_>)> = Vec::new();
        let mut loose = Vec::new();
        for chunk in &missing {
            let entry = (chunk.id(), chunk.record()?);
            match chunk.place() {
                Place::New { spool: Some(spool), .. } => {
                    match spools.iter_mut().find(|known| Arc::ptr_eq(&known.0, &spool)) {
                        Some((_, entries)) => entries.push(entry),
                        None => spools.push((spool, vec![entry])),
                    }
                }
                _ => loose.push(entry),
            }
        }
        let mut packs = Vec::new();
        for (spool, entries) in spools {
            match spool.seal(&self.folder, &entries)? {
                Some(pack) => packs.push(pack.name),
                None => loose.extend(entries),
            }
        }
        if loose.iter().map(|(_, record)| record.stored_bytes()).sum::<u64>() > 2 * IN_MEMORY_BYTES_MAX {
            let mut pack = PackWriter::create(&self.folder)?;
            loose.drain(..).try_for_each(|(id, record)| pack.append(id, record))?;
            packs.push(pack.finish()?.name);
        }
        for name in packs {
            frame.byte(PACK).fixed(&name.0);
        }
        for (id, record) in loose {
            frame.byte(CHUNK).id(id).number(record.location.directory_bytes).bytes(&record.bytes()?);
        }
        Ok(reached)
    }

    /// The missing chunks are the new ones, and those that a collection dropped while a handle still used them.
    fn find_missing(&self, edits: &[RefEdit]) -> Result<(Vec<Chunk>, Vec<Chunk>)> {
        let mut waiting: Vec<_> = edits
            .iter()
            .filter_map(|edit| if let RefEdit::Set(_, chunk) = edit { Some(chunk.clone()) } else { None })
            .collect();
        let (mut reached, mut missing, mut seen) = (Vec::new(), Vec::new(), HashSet::default());
        while let Some(chunk) = waiting.pop() {
            if matches!(chunk.place(), Place::Stored(chunks) if chunks.is_same(&self.chunks)) {
                continue;
            }
            let is_new = matches!(chunk.place(), Place::New { .. });
            // What was written here stays here, even if the lender has it too.
            if seen.insert(chunk.id())
                && !self.chunks.holds(chunk.id())?
                && (is_new || !self.chunks.borrows(chunk.id())?)
            {
                waiting.extend(chunk.children()?);
                missing.push(chunk.clone());
            }
            reached.push(chunk);
        }
        Ok((reached, missing))
    }

    fn apply(&mut self, payload: &Buffer) -> Result<()> {
        let mut input = Decoder(payload);
        while !input.is_empty() {
            let damaged = |reason| Error::damaged(self.journal.path(), reason);
            match self.decode_entry(payload, &mut input).map_err(damaged)? {
                Entry::Chunk(id, location) => drop(self.chunks.contents().write().journal.insert(id, location)),
                Entry::Pack(name) => {
                    let pack = Arc::new(Pack::open(&self.folder, name)?);
                    self.chunks.contents().write().packs.push(pack);
                }
                Entry::SetRef(name, id) => drop(self.refs.insert(name, Ref::new(Chunk::stored(id, &self.chunks)))),
                Entry::RemoveRef(name) => drop(self.refs.remove(&name)),
                Entry::Note(name, note) => {
                    self.refs.get_mut(&name).ok_or_else(|| damaged(Malformed("a note has no ref")))?.add_note(note);
                }
            }
        }
        Ok(())
    }

    fn decode_entry(&self, payload: &Buffer, input: &mut Decoder) -> Result<Entry, Malformed> {
        let shared_bytes = |input: &mut Decoder| {
            let length = input.bytes()?.len();
            Ok(payload.slice_with_length(payload.len() - input.0.len() - length, length))
        };
        Ok(match input.byte()? {
            CHUNK => {
                let (id, directory_bytes) = (input.id()?, input.number()?);
                let medium = Medium::Memory(shared_bytes(input)?, Some(self.journal.path().clone()));
                Entry::Chunk(id, Location { medium, offset: 0, directory_bytes })
            }
            PACK => Entry::Pack(PackName(input.fixed()?)),
            SET_REF => Entry::SetRef(input.text()?, input.id()?),
            REMOVE_REF => Entry::RemoveRef(input.text()?),
            NOTE => Entry::Note(input.text()?, shared_bytes(input)?),
            _ => return Err(Malformed("an entry is of an unknown kind")),
        })
    }
}
