//! Recent small writes, by key, in a map whose copies share their memory.

use std::sync::Arc;

use coppice_store::{Decoder, Encoder, Malformed};
use coppice_types::Value;

use crate::format::{put_value, read_value};

/// A stored row: see `Schema`.
pub type Row = Arc<[Value]>;
pub(crate) type Key = smallvec::SmallVec<[u8; 16]>;
/// `None` marks a deleted row.
pub(crate) type Overlay = imbl::OrdMap<Key, Option<Row>>;

pub(crate) fn put_overlay<'a>(out: &'a mut Encoder, overlay: &Overlay) -> &'a mut Encoder {
    out.list(overlay, |out, (key, row)| out.bytes(key).optional(row.as_deref(), |out, row| out.list(row, put_value)))
}

pub(crate) fn read_overlay(input: &mut Decoder, width: usize, into: &mut Overlay) -> Result<(), Malformed> {
    for _ in 0..input.number::<usize>()? {
        let key = Key::from_slice(input.bytes()?);
        let row = input.optional(|input| input.list(read_value))?;
        if row.as_ref().is_some_and(|row| row.len() != width) {
            return Err(Malformed("a row has the wrong number of values"));
        }
        into.insert(key, row.map(Row::from));
    }
    Ok(())
}
