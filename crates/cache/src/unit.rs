//! A unit is a run of one object's bytes in one block. The block is freed when the last handle to it goes.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::Key;
use crate::allocator::{Allocator, Place};
use crate::files::{Files, Record};

/// Blocks of this size or more are made of whole pages, so they can be lent to a socket.
pub const LENT_BYTES_MIN: u64 = 64 << 10;
const REPEATS_MAX: u8 = 3;

/// The files that units lie in.
pub struct Home {
    pub files: Files,
    /// `None` if the files belong to another process, which may reuse any block at any time.
    pub allocator: Option<Mutex<Allocator>>,
    /// Whether the file system supports `Files::detach`.
    pub can_lend: bool,
}

pub struct Unit {
    home: Arc<Home>,
    pub record: Record,
    slot: u32,
    /// Its place in the eviction queues.
    pub ticket: AtomicU64,
    /// How often it was read again. Reading on from the last read does not count, so a scan in small steps earns nothing.
    pub repeats: AtomicU8,
    last_read_end: AtomicU32,
    /// False for a unit found at start, until its bytes have matched their checksum.
    is_verified: AtomicBool,
    /// Until its record is erased, a unit keeps its block, for the next process.
    is_erased: AtomicBool,
}

impl Unit {
    pub fn new(home: &Arc<Home>, slot: u32, record: Record, is_verified: bool) -> Arc<Self> {
        Arc::new(Self {
            home: home.clone(),
            record,
            slot,
            ticket: AtomicU64::new(0),
            repeats: AtomicU8::new(0),
            last_read_end: AtomicU32::new(0),
            is_verified: is_verified.into(),
            is_erased: false.into(),
        })
    }

    pub fn key(&self) -> Key {
        Key(self.record.key)
    }

    pub fn range(&self) -> Range<u64> {
        self.record.range()
    }

    pub fn block_bytes(&self) -> u64 {
        self.record.block_bytes.get().into()
    }

    pub fn is_borrowed(&self) -> bool {
        self.home.allocator.is_none()
    }

    /// An owner erases a record before it reuses the block, so a record that is still there vouches for earlier reads.
    pub fn is_current(&self) -> bool {
        !self.is_borrowed() || self.home.files.holds_record(self.slot, &self.record)
    }

    fn is_lendable(&self) -> bool {
        self.home.can_lend && self.block_bytes() >= LENT_BYTES_MIN
    }

    pub fn verify(&self) -> bool {
        if !self.is_verified.load(Relaxed) {
            let mut bytes = vec![0; self.record.length.get() as usize];
            let is_sound = self.read(self.range().start, &mut bytes) && self.record.data_checksum == xxh3_64(&bytes);
            self.is_verified.fetch_or(is_sound, Relaxed);
        }
        self.is_verified.load(Relaxed)
    }

    pub fn erase(&self) -> io::Result<()> {
        if !self.is_borrowed() {
            self.home.files.erase_record(self.slot)?;
            self.abandon();
        }
        Ok(())
    }

    /// Lets the block go with the last handle. No record may name it.
    pub fn abandon(&self) {
        self.is_erased.store(true, Relaxed);
    }

    pub fn count_read(&self, range: &Range<u64>) {
        let own = self.range();
        let (start, end) = (range.start.saturating_sub(own.start), range.end.min(own.end) - own.start);
        if start < self.last_read_end.swap(end as u32, Relaxed).into() {
            self.repeats.store((self.repeats.load(Relaxed) + 1).min(REPEATS_MAX), Relaxed);
        }
    }

    fn position_of(&self, offset: u64) -> u64 {
        self.record.position.get() + (offset - self.range().start)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> bool {
        self.home.files.data.read_exact_at(into, self.position_of(offset)).is_ok() && self.is_current()
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        let (Some(allocator), true) = (&self.home.allocator, *self.is_erased.get_mut()) else { return };
        let place = place_of(self.slot, &self.record);
        // A block whose pages a socket may still hold stays out of use.
        if !self.is_lendable() || self.home.files.detach(place.position..place.position + place.block_bytes).is_ok() {
            allocator.lock().release(place);
        }
    }
}

pub fn place_of(slot: u32, record: &Record) -> Place {
    Place { position: record.position.get(), block_bytes: record.block_bytes.get().into(), slot }
}

/// Stored bytes that lie together. They stay readable while this lives, even if they are evicted or removed.
pub struct Piece {
    pub(crate) unit: Arc<Unit>,
    pub(crate) range: Range<u64>,
}

impl Piece {
    /// Which bytes of the object these are.
    pub fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// The file and the position of the first byte, if they may be given to `sendfile`.
    pub fn in_file(&self) -> Option<(&File, u64)> {
        self.unit.is_lendable().then(|| (&self.unit.home.files.data, self.unit.position_of(self.range.start)))
    }

    /// Fills `into`, which is as long as the piece. False if the disk fails.
    pub fn read(&self, into: &mut [u8]) -> bool {
        assert_eq!(into.len() as u64, self.range.end - self.range.start);
        self.unit.read(self.range.start, into)
    }
}
