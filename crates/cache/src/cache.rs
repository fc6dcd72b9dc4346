//! The cache's operations.

use std::fs::{self, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::allocator::{self, Place, UNIT_BYTES_MAX};
use crate::eviction::Eviction;
use crate::files::{FORMAT_VERSION, Files, RECORD_BYTES, Record};
use crate::lookup::Lookup;
use crate::unit::{Home, Piece, Unit};
use crate::{Error, Key, Result, recovery};

pub const SIZE_BYTES_MIN: u64 = 1 << 20;
const EVERYTHING: Range<u64> = 0..u64::MAX;

pub struct Cache {
    folder: PathBuf,
    home: Arc<Home>,
    /// Whether some units are another process's.
    is_guest: bool,
    capacity_bytes: u64,
    lookup: Lookup,
    eviction: Mutex<Eviction>,
    next_serial: AtomicU64,
    evicted_bytes: AtomicU64,
    damaged_units: AtomicU64,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The size, less the room for the index.
    pub capacity_bytes: u64,
    /// The blocks in use, with their waste.
    pub stored_bytes: u64,
    pub unit_count: u64,
    /// Since the cache was opened.
    pub evicted_bytes: u64,
    /// Units dropped since the cache was opened, because they could not be read or failed their checksum.
    pub damaged_units: u64,
}

impl Cache {
    /// Opens or makes the cache in `folder`, whose files will take at most `size_bytes`. Fails if it is in use.
    pub fn open(folder: &Path, size_bytes: u64) -> Result<Self> {
        Self::open_as(folder, size_bytes, false)
    }

    /// Like `open`, but if the cache is in use, this one reads what it holds now, for as long as that stays there, and
    /// keeps its own additions in a temporary file of a quarter of the size.
    pub fn open_shared(folder: &Path, size_bytes: u64) -> Result<Self> {
        Self::open_as(folder, size_bytes, true)
    }

    fn open_as(folder: &Path, size_bytes: u64, may_borrow: bool) -> Result<Self> {
        if size_bytes < SIZE_BYTES_MIN {
            return Err(Error::TooSmall(size_bytes));
        }
        let failed = |source| Error::Io { folder: folder.to_owned(), source };
        let files = fs::create_dir_all(folder).and_then(|()| Files::open(folder)).map_err(failed)?;
        let is_owner = match files.index.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) if may_borrow => false,
            Err(TryLockError::WouldBlock) => return Err(Error::InUse(folder.to_owned())),
            Err(TryLockError::Error(source)) => return Err(failed(source)),
        };
        match files.format_version() {
            Some(FORMAT_VERSION) => {}
            Some(version @ FORMAT_VERSION..) => return Err(Error::NewerFormat { folder: folder.to_owned(), version }),
            _ if is_owner => files.start_afresh().map_err(failed)?,
            _ => {}
        }
        if is_owner { Self::owning(folder, files, size_bytes) } else { Self::borrowing(folder, files, size_bytes) }
            .map_err(failed)
    }

    fn owning(folder: &Path, files: Files, size_bytes: u64) -> io::Result<Self> {
        // Each unit costs memory, so a large cache has fewer for its size.
        let slot_count = (size_bytes / 2048).min(1 << 17).max(size_bytes / (16 << 10)).min(1 << 26);
        let capacity_bytes = size_bytes - (slot_count + 1) * RECORD_BYTES;
        let (home, units) = recovery::own(files, capacity_bytes, slot_count as u32)?;
        let cache = Self {
            folder: folder.to_owned(),
            home,
            is_guest: false,
            capacity_bytes,
            lookup: Lookup::new(),
            eviction: Mutex::default(),
            next_serial: units.last().map_or(0, |newest| newest.record.serial.get().wrapping_add(1)).into(),
            evicted_bytes: 0.into(),
            damaged_units: 0.into(),
        };
        for unit in units {
            cache.publish(unit)?;
        }
        Ok(cache)
    }

    fn borrowing(folder: &Path, files: Files, size_bytes: u64) -> io::Result<Self> {
        let cache = Self::owning(folder, Files::temporary(folder)?, (size_bytes / 4).max(SIZE_BYTES_MIN))?;
        for unit in recovery::borrow(files)?.1 {
            cache.lookup.insert(&unit);
        }
        Ok(Self { is_guest: true, ..cache })
    }

    /// The parts of `range` that are not stored, in order.
    pub fn missing(&self, key: Key, range: Range<u64>) -> Vec<Range<u64>> {
        if self.is_guest {
            self.drop_unless(key, &range, Unit::is_current);
        }
        self.lookup.gaps(key, &range)
    }

    /// Fills `into` with the object's bytes from `offset` on. False if any of them is not stored.
    pub fn read(&self, key: Key, mut offset: u64, mut into: &mut [u8]) -> bool {
        while !into.is_empty() {
            let Some(piece) = self.piece(key, offset..offset.saturating_add(into.len() as u64)) else { return false };
            let (part, rest) = into.split_at_mut((piece.range.end - offset) as usize);
            if !piece.read(part) {
                self.drop_damaged(&piece.unit);
                return false;
            }
            (offset, into) = (piece.range.end, rest);
        }
        true
    }

    /// As much of the start of `range` as lies together. It reads the disk only for a unit's first use since opening.
    pub fn piece(&self, key: Key, range: Range<u64>) -> Option<Piece> {
        let unit = self.lookup.unit_at(key, range.start).filter(|_| !range.is_empty())?;
        if !unit.verify() {
            self.drop_damaged(&unit);
            return None;
        }
        unit.count_read(&range);
        Some(Piece { range: range.start..range.end.min(unit.range().end), unit })
    }

    /// Counts as a read, for a caller that served these bytes from its own memory.
    pub fn touch(&self, key: Key, range: Range<u64>) {
        self.lookup.units(key, &range).iter().for_each(|unit| unit.count_read(&range));
    }

    /// Stores those of `bytes` that are missing, and evicts to make room. It stores less if readers hold all the room.
    pub fn put(&self, key: Key, offset: u64, bytes: &[u8]) -> Result<()> {
        // Units stay small beside the whole, so that one eviction never empties much of it.
        let block_bytes_max = UNIT_BYTES_MAX.min((self.capacity_bytes / 16).next_power_of_two());
        let mut rest = offset..offset.saturating_add(bytes.len() as u64);
        self.drop_unless(key, &rest, |unit| unit.is_current() && unit.verify());
        while let Some(gap) = self.lookup.gaps(key, &rest).into_iter().next() {
            let wanted = allocator::first_block_bytes(gap.end - gap.start).min(block_bytes_max);
            let Some(place) = self.make_room(wanted).map_err(|error| self.failed(error))? else { break };
            let end = gap.end.min(gap.start.saturating_add(place.block_bytes));
            let part = &bytes[(gap.start - offset) as usize..(end - offset) as usize];
            let is_stored = self.write(key, gap.start, part, place).map_err(|error| self.failed(error))?;
            // Another writer may have stored a part of the same gap first.
            rest.start = if is_stored { end } else { gap.start };
        }
        Ok(())
    }

    /// Removes an object, and returns how many of its bytes were stored.
    pub fn remove(&self, key: Key) -> Result<u64> {
        let units = self.lookup.units(key, &EVERYTHING);
        units.iter().try_for_each(|unit| self.discard(unit)).map_err(|error| self.failed(error))?;
        Ok(units.iter().map(|unit| u64::from(unit.record.length.get())).sum())
    }

    /// Removes every object, and returns how many bytes were stored.
    pub fn clear(&self) -> Result<u64> {
        self.keys().into_iter().map(|key| self.remove(key)).sum()
    }

    /// The objects of which something is stored.
    pub fn keys(&self) -> Vec<Key> {
        self.lookup.keys()
    }

    /// Makes the removals so far outlast a power cut.
    pub fn sync_removals(&self) -> Result<()> {
        self.home.files.index.sync_data().map_err(|error| self.failed(error))
    }

    pub fn usage(&self) -> Usage {
        let eviction = self.eviction.lock();
        Usage {
            capacity_bytes: self.capacity_bytes,
            stored_bytes: eviction.block_bytes(),
            unit_count: eviction.unit_count() as u64,
            evicted_bytes: self.evicted_bytes.load(Relaxed),
            damaged_units: self.damaged_units.load(Relaxed),
        }
    }

    fn make_room(&self, block_bytes: u64) -> io::Result<Option<Place>> {
        let Some(allocator) = &self.home.allocator else { return Ok(None) };
        let mut is_exhausted = false;
        loop {
            let mut space = allocator.lock();
            // Where the free space is ample but scattered, smaller units cost less than evicting on.
            let takes_less = is_exhausted || space.free_bytes() > block_bytes + self.capacity_bytes / 16;
            let place = if takes_less { space.allocate_up_to(block_bytes) } else { space.allocate(block_bytes) };
            drop(space);
            if place.is_some() || is_exhausted {
                return Ok(place);
            }
            let victim = self.eviction.lock().next_victim();
            is_exhausted = victim.is_none();
            if let Some(victim) = victim {
                self.evicted_bytes.fetch_add(victim.block_bytes(), Relaxed);
                self.discard(&victim)?;
            }
        }
    }

    fn write(&self, key: Key, offset: u64, bytes: &[u8], place: Place) -> io::Result<bool> {
        let record = Record {
            key: key.0,
            offset: offset.into(),
            position: place.position.into(),
            length: (bytes.len() as u32).into(),
            block_bytes: (place.block_bytes as u32).into(),
            serial: self.next_serial.fetch_add(1, Relaxed).into(),
            data_checksum: xxh3_64(bytes).into(),
            checksum: 0.into(),
        };
        let (unit, files) = (Unit::new(&self.home, place.slot, record.sealed(), true), &self.home.files);
        let written = files.data.write_all_at(bytes, place.position);
        if let Err(error) = written.and_then(|()| files.write_record(place.slot, &unit.record)) {
            unit.abandon();
            return Err(error);
        }
        self.publish(unit)
    }

    /// False if another unit holds some of the same bytes.
    fn publish(&self, unit: Arc<Unit>) -> io::Result<bool> {
        if !self.lookup.insert(&unit) {
            return unit.erase().map(|()| false);
        }
        self.eviction.lock().admit(unit);
        Ok(true)
    }

    /// The caller's handle outlives both locks, so the block is never freed under one.
    fn discard(&self, unit: &Arc<Unit>) -> io::Result<()> {
        // The record goes first: whoever finds the unit gone may count on it staying gone after a restart.
        let erased = unit.erase();
        self.lookup.remove(unit);
        self.eviction.lock().forget(unit);
        erased
    }

    fn drop_unless(&self, key: Key, range: &Range<u64>, is_sound: impl Fn(&Unit) -> bool) {
        self.lookup.units(key, range).iter().filter(|unit| !is_sound(unit)).for_each(|unit| self.drop_damaged(unit));
    }

    fn drop_damaged(&self, unit: &Arc<Unit>) {
        self.damaged_units.fetch_add((!unit.is_borrowed()).into(), Relaxed);
        // A record that cannot be erased fails its check again after a restart.
        let _ = self.discard(unit);
    }

    fn failed(&self, source: io::Error) -> Error {
        Error::Io { folder: self.folder.clone(), source }
    }
}
