//! Decides which of the index file's records a cache starts with. Their bytes are checked later, when first read.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::allocator::{self, Allocator, UNIT_BYTES_MAX};
use crate::files::{Files, Record};
use crate::unit::{Home, LENT_BYTES_MIN, Unit, place_of};

/// Where units lie, and those that are there already, oldest first.
pub type Recovered = (Arc<Home>, Vec<Arc<Unit>>);

/// Takes over files that no other process writes.
pub fn own(files: Files, capacity_bytes: u64, slot_count: u32) -> io::Result<Recovered> {
    let mut records = files.records()?;
    records.sort_unstable_by_key(|(_, record)| record.position.get());
    let (mut end, mut erased) = (0, Vec::new());
    // Blocks overlap if a power cut lost an erasure. Whichever record stays, its checksum still guards it.
    records.retain(|(slot, record)| {
        let place = place_of(*slot, record);
        let fits = is_well_formed(record) && place.position + place.block_bytes <= capacity_bytes && *slot < slot_count;
        let is_kept = fits && place.position >= end;
        if is_kept {
            end = place.position + place.block_bytes;
        } else {
            erased.push(*slot);
        }
        is_kept
    });
    erased.into_iter().try_for_each(|slot| files.erase_record(slot))?;
    files.trim(slot_count, end)?;

    let taken: Vec<_> = records.iter().map(|(slot, record)| place_of(*slot, record)).collect();
    let can_lend = files.detach(end..end + LENT_BYTES_MIN).is_ok();
    // The sockets of a killed process may still hold pages of blocks that it had freed.
    for gap in allocator::gaps(&taken).filter(|gap| can_lend && gap.end - gap.start >= LENT_BYTES_MIN) {
        files.detach(gap)?;
    }
    let allocator = Some(Mutex::new(Allocator::new(capacity_bytes, slot_count, &taken)));
    Ok(settle(Home { files, allocator, can_lend }, records))
}

/// Looks into files that another process writes.
pub fn borrow(files: Files) -> io::Result<Recovered> {
    let mut records = files.records()?;
    records.retain(|(_, record)| is_well_formed(record));
    Ok(settle(Home { files, allocator: None, can_lend: false }, records))
}

fn settle(home: Home, mut records: Vec<(u32, Record)>) -> Recovered {
    let home = Arc::new(home);
    records.sort_unstable_by_key(|(_, record)| record.serial.get());
    let units = records.into_iter().map(|(slot, record)| Unit::new(&home, slot, record, false)).collect();
    (home, units)
}

fn is_well_formed(record: &Record) -> bool {
    let (block_bytes, length) = (u64::from(record.block_bytes.get()), u64::from(record.length.get()));
    block_bytes <= UNIT_BYTES_MAX
        && block_bytes == allocator::block_bytes(block_bytes)
        && (1..=block_bytes).contains(&length)
        && record.position.get().is_multiple_of(block_bytes)
        && record.position.get().checked_add(block_bytes).is_some()
        && record.offset.get().checked_add(length).is_some()
}
