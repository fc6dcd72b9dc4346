//! The cache's two files, and the bytes in them. See "On disk" in docs/cache.md.
//!
//! Writes are not synced or ordered. Checksums tell afterwards which of them a crash spared.

use std::fs::{File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{Advice, FallocateFlags};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const MAGIC: &[u8; 12] = b"coppicecache";
pub const FORMAT_VERSION: u32 = 1;
pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;

/// Says which bytes of which object a block holds.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Record {
    pub key: [u8; 16],
    pub offset: U64,
    pub position: U64,
    pub length: U32,
    pub block_bytes: U32,
    /// Counts the units ever stored.
    pub serial: U64,
    pub data_checksum: U64,
    pub checksum: U64,
}

impl Record {
    pub fn sealed(mut self) -> Self {
        self.checksum = xxh3_64(&self.as_bytes()[..size_of::<Self>() - size_of::<U64>()]).into();
        self
    }

    pub fn range(&self) -> Range<u64> {
        self.offset.get()..self.offset.get().saturating_add(self.length.get().into())
    }
}

pub struct Files {
    pub index: File,
    pub data: File,
}

impl Files {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let open =
            |name| OpenOptions::new().read(true).write(true).create(true).truncate(false).open(folder.join(name));
        Self::new(open("cache.index")?, open("cache.data")?)
    }

    /// Files with no names, which end with the process.
    pub fn temporary(folder: &Path) -> io::Result<Self> {
        Self::new(tempfile::tempfile_in(folder)?, tempfile::tempfile_in(folder)?)
    }

    fn new(index: File, data: File) -> io::Result<Self> {
        // Reading ahead would make pages that span blocks, and `detach` can only zero a part of a page.
        rustix::fs::fadvise(&data, 0, None, Advice::Random)?;
        Ok(Self { index, data })
    }

    /// `None` if the header is missing or damaged.
    pub fn format_version(&self) -> Option<u32> {
        let mut header = [0; 16];
        self.index.read_exact_at(&mut header, 0).ok()?;
        Some(u32::from_le_bytes(header.strip_prefix(MAGIC)?.try_into().ok()?))
    }

    pub fn start_afresh(&self) -> io::Result<()> {
        self.index.set_len(0)?;
        self.index.write_all_at(&[MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes()].concat(), 0)?;
        self.index.set_len(RECORD_BYTES)
    }

    /// The records that are whole, each with its slot.
    pub fn records(&self) -> io::Result<Vec<(u32, Record)>> {
        let (mut reader, mut record, mut records) = (BufReader::new(&self.index), Record::new_zeroed(), Vec::new());
        reader.seek(SeekFrom::Start(RECORD_BYTES))?;
        for slot in 0..u32::MAX {
            match reader.read_exact(record.as_mut_bytes()) {
                Ok(()) => records.extend((record.sealed() == record).then_some((slot, record))),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                Err(error) => return Err(error),
            }
        }
        Ok(records)
    }

    pub fn holds_record(&self, slot: u32, record: &Record) -> bool {
        let mut found = Record::new_zeroed();
        self.index.read_exact_at(found.as_mut_bytes(), slot_position(slot)).is_ok() && found == *record
    }

    pub fn write_record(&self, slot: u32, record: &Record) -> io::Result<()> {
        self.index.write_all_at(record.as_bytes(), slot_position(slot))
    }

    pub fn erase_record(&self, slot: u32) -> io::Result<()> {
        self.write_record(slot, &Record::new_zeroed())
    }

    /// Cuts the files short, if they are longer.
    pub fn trim(&self, slot_count: u32, data_bytes: u64) -> io::Result<()> {
        for (file, length) in [(&self.index, slot_position(slot_count)), (&self.data, data_bytes)] {
            if file.metadata()?.len() > length {
                file.set_len(length)?;
            }
        }
        Ok(())
    }

    /// Takes these pages out of the data file. `sendfile` lends a socket the pages themselves, until the peer has read
    /// them, so writing over them would change a response that is already sent.
    pub fn detach(&self, space: Range<u64>) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(&self.data, flags, space.start, space.end - space.start)?)
    }
}

fn slot_position(slot: u32) -> u64 {
    (u64::from(slot) + 1) * RECORD_BYTES
}
