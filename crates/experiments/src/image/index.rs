//! The hash table of parameters' names, which is kept small enough to stay in a core's own cache.
//!
//! A slot is one word, or 0 if empty. Its low bits are the parameter's offset, and the bits that no offset needs hold
//! the same bits of the name's hash. All parameters lie before the table, so its own offset says how many those are.

use xxhash_rust::xxh3::xxh3_64;
use zerocopy::little_endian::U32;

use super::Bytes;
use super::records::{Link, List, Parameter};

/// The slots for a name in the order of probing, and the hash that they hold a part of.
#[inline]
fn probes(name: &str, slot_count: usize) -> (impl Iterator<Item = usize> + use<>, u32) {
    let hash = xxh3_64(name.as_bytes());
    let first = (((hash >> 32) * slot_count as u64) >> 32) as usize;
    ((first..slot_count).chain(0..first), hash as u32)
}

#[inline]
fn offset_mask(table_offset: u32) -> u32 {
    u32::MAX >> (table_offset | 1).leading_zeros()
}

pub(super) fn build(parameters: &[(&str, Link<Parameter>)], table_offset: u32) -> Vec<U32> {
    let mut slots = vec![U32::ZERO; parameters.len() * 3 / 2 + 1];
    for (name, link) in parameters {
        let (mut places, hash) = probes(name, slots.len());
        let place = places.find(|place| slots[*place] == 0).expect("there are more slots than parameters");
        slots[place].set(hash & !offset_mask(table_offset) | link.offset.get());
    }
    slots
}

#[inline]
pub(crate) fn find<'a>(bytes: Bytes<'a>, table: List<U32>, name: &str) -> Option<&'a Parameter> {
    let (slots, mask) = (bytes.list(table), offset_mask(table.first.offset.get()));
    let (places, hash) = probes(name, slots.len());
    for slot in places.map(|place| slots[place].get()).take_while(|slot| *slot != 0) {
        if slot & !mask == hash & !mask {
            let link = Link::<Parameter>::at(slot & mask);
            bytes.prefetch(link, 5);
            let parameter = bytes.get(link)?;
            if bytes.list(parameter.name) == name.as_bytes() {
                return Some(parameter);
            }
        }
    }
    None
}
