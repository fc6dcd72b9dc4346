//! The journal: one checksummed frame, and one sync, for each commit since the manifest.
//!
//! Once a frame is synced, a mark is written after it, which the next frame overwrites. So anything valid after
//! a bad frame proves that the frame was whole once, and tells damage from a write that a crash tore.

use std::sync::Arc;

use arrow_buffer::Buffer;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::disk::{Folder, NamedFile};
use crate::{Decoder, Encoder, Result};

const MAGIC: &[u8; 8] = b"COPPJRNL";
const FILE_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 16;
const ALIGNMENT: usize = 8;
/// The file grows by whole steps of zeros, so that most syncs change no file size and cost one write.
const GROWTH_BYTES: u64 = 256 << 10;

type Kind = [u8; 4];
const DATA: Kind = *b"DATA";
const END: Kind = *b"END.";
/// An end after which a newer journal may have taken over.
const MOVED: Kind = *b"MOVE";

pub(crate) struct Journal {
    folder: Folder,
    pub number: u64,
    file: Arc<NamedFile>,
    is_writable: bool,
    /// Random, so that no stored value can pass for a frame.
    salt: u64,
    end: u64,
    size_bytes: u64,
    /// Whether `end` has a mark. If not, a writer is at work or has died.
    is_marked: bool,
}

/// Tells, with one small read and no lock, whether anything was committed since it was taken.
#[derive(Clone)]
pub struct Probe {
    file: Arc<NamedFile>,
    offset: u64,
    expected_mark: [u8; FRAME_HEADER_BYTES],
}

impl Probe {
    pub fn has_news(&self) -> bool {
        let mut found = [0; FRAME_HEADER_BYTES];
        self.file.file.read_exact_at(&mut found, self.offset).is_err() || found != self.expected_mark
    }
}

struct Tail {
    payloads: Vec<Buffer>,
    end: u64,
    size_bytes: u64,
    is_marked: bool,
    is_damaged: bool,
}

impl Journal {
    pub const PREFIX: &str = "journal-";

    pub fn file_name(number: u64) -> String {
        format!("{}{number}", Self::PREFIX)
    }

    /// Durable on return.
    pub fn create(folder: &Folder, number: u64, first_payload: &[u8]) -> Result<Self> {
        let file = folder.create(&Self::file_name(number))?;
        let mut journal = Self::at_start(folder, number, file, rand::random());
        let mut header = Encoder::file(MAGIC);
        header.fixed(&[0; 4]).word(journal.salt);
        let mut bytes = header.sealed(number);
        bytes.extend(journal.frame(first_payload));
        journal.end = bytes.len() as u64;
        bytes.extend(journal.frame_header(END, &[], journal.end));
        journal.file.write(0, &bytes)?;
        journal.file.sync()?;
        folder.sync()?;
        Ok(Self { is_writable: true, is_marked: true, size_bytes: bytes.len() as u64, ..journal })
    }

    pub fn open(folder: &Folder, number: u64) -> Result<Self> {
        let file = folder.open(&Self::file_name(number), false)?;
        let header = file.read(0, FILE_HEADER_BYTES)?;
        Decoder::check_file_header(&header, MAGIC, &file.path)?;
        let salt = Decoder::unsealed(&header, number)
            .and_then(|mut input| input.take(16).and_then(|_| input.word()))
            .map_err(|reason| file.damaged(reason))?;
        Ok(Self::at_start(folder, number, file, salt))
    }

    fn at_start(folder: &Folder, number: u64, file: Arc<NamedFile>, salt: u64) -> Self {
        let (folder, end) = (folder.clone(), FILE_HEADER_BYTES as u64);
        Self { folder, number, file, is_writable: false, salt, end, size_bytes: end, is_marked: false }
    }

    pub fn path(&self) -> &Arc<str> {
        &self.file.path
    }

    pub fn used_bytes(&self) -> u64 {
        self.end
    }

    pub fn probe(&self) -> Probe {
        Probe { file: self.file.clone(), offset: self.end, expected_mark: self.frame_header(END, &[], self.end) }
    }

    /// The payloads of the frames that were added since the last call.
    pub fn read_new(&mut self) -> Result<Vec<Buffer>> {
        let mut tail = self.read_tail()?;
        // A read that races with a writer can see a later frame whole and an earlier one not. It will be next time.
        while tail.is_damaged {
            let offset = tail.end;
            tail = self.read_tail()?;
            if tail.is_damaged && tail.end == offset {
                return Err(self.file.damaged(format_args!("the frame at byte {offset} is altered or cut short")));
            }
        }
        (self.end, self.size_bytes, self.is_marked) = (tail.end, tail.size_bytes, tail.is_marked);
        Ok(tail.payloads)
    }

    fn read_tail(&self) -> Result<Tail> {
        let bytes = Buffer::from(self.file.read_from(self.end)?);
        let frame_at = |position: usize| {
            let (header, rest) = bytes.get(position..)?.split_first_chunk::<FRAME_HEADER_BYTES>()?;
            let kind = [DATA, END, MOVED].into_iter().find(|kind| header.starts_with(kind))?;
            let payload = rest.get(..u32::from_le_bytes(*header[4..].first_chunk()?) as usize)?;
            (*header == self.frame_header(kind, payload, self.end + position as u64)).then_some((kind, payload.len()))
        };
        let (mut payloads, mut position) = (Vec::new(), 0);
        let is_marked = loop {
            let frame = frame_at(position);
            let Some((DATA, length)) = frame else { break frame.is_some() };
            payloads.push(bytes.slice_with_length(position + FRAME_HEADER_BYTES, length));
            position += (FRAME_HEADER_BYTES + length).next_multiple_of(ALIGNMENT);
        };
        let (end, size_bytes) = (self.end + position as u64, self.end + bytes.len() as u64);
        // A crash cannot shorten the file: room for a frame and its mark is synced before they are written.
        let rest = bytes.get(position..).unwrap_or_default();
        let claimed_bytes =
            rest.strip_prefix(&DATA).and_then(|rest| rest.first_chunk()).copied().map_or(0, u32::from_le_bytes);
        let is_cut = rest.len() < FRAME_HEADER_BYTES + claimed_bytes as usize || end == FILE_HEADER_BYTES as u64;
        let has_later_frame = || {
            let mut starts = rest.iter().enumerate().step_by(ALIGNMENT).filter(|(_, byte)| **byte != 0);
            starts.any(|(later, _)| frame_at(position + later).is_some())
        };
        let is_damaged = !is_marked && (is_cut || has_later_frame());
        Ok(Tail { payloads, end, size_bytes, is_marked, is_damaged })
    }

    /// Readies the file for a payload. A failure here, such as a full disk, leaves the journal as it was.
    pub fn make_room(&mut self, payload_bytes: usize) -> Result<()> {
        if !self.is_writable {
            self.file = self.folder.open(&Self::file_name(self.number), true)?;
            self.is_writable = true;
        }
        if !self.is_marked {
            // The last writer died. Its last whole frame may not be synced, and a torn one may follow.
            self.file.write(self.end, &vec![0; (self.size_bytes - self.end) as usize])?;
            self.file.sync()?;
            self.mark(END)?;
        }
        let needed = self.end + (2 * FRAME_HEADER_BYTES + payload_bytes + ALIGNMENT) as u64;
        if needed > self.size_bytes {
            let size_bytes = needed.next_multiple_of(GROWTH_BYTES);
            self.file.write(self.size_bytes, &vec![0; (size_bytes - self.size_bytes) as usize])?;
            self.file.sync()?;
            self.size_bytes = size_bytes;
        }
        Ok(())
    }

    /// Durable on return. Needs `make_room` first.
    pub fn append(&mut self, payload: &[u8]) -> Result<()> {
        let frame = self.frame(payload);
        self.file.write(self.end, &frame)?;
        self.file.sync()?;
        self.end += frame.len() as u64;
        // The commit stands whether or not its mark does; the next writer supplies a missing one.
        self.is_marked = self.mark(END).is_ok();
        Ok(())
    }

    /// Sends other processes to the manifest.
    pub fn announce_move(&mut self) -> Result<()> {
        self.make_room(0)?;
        self.mark(MOVED)
    }

    fn mark(&mut self, kind: Kind) -> Result<()> {
        self.file.write(self.end, &self.frame_header(kind, &[], self.end))?;
        self.is_marked = true;
        Ok(())
    }

    fn frame(&self, payload: &[u8]) -> Vec<u8> {
        let mut frame = [&self.frame_header(DATA, payload, self.end), payload].concat();
        frame.resize(frame.len().next_multiple_of(ALIGNMENT), 0);
        frame
    }

    fn frame_header(&self, kind: Kind, payload: &[u8], offset: u64) -> [u8; FRAME_HEADER_BYTES] {
        let length = u32::try_from(payload.len()).expect("large writes go to packs");
        let seed = self.salt ^ offset ^ u64::from(u32::from_le_bytes(kind)) << 32;
        let mut header = [0; FRAME_HEADER_BYTES];
        header[..4].copy_from_slice(&kind);
        header[4..8].copy_from_slice(&length.to_le_bytes());
        header[8..].copy_from_slice(&xxh3_64_with_seed(payload, seed).to_le_bytes());
        header
    }
}
