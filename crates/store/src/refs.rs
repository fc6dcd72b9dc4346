//! Refs: the names that keep chunks alive.

use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::Buffer;

use crate::Chunk;

pub type Refs = imbl::OrdMap<String, Ref>;

#[derive(Clone)]
pub struct Ref {
    pub chunk: Chunk,
    /// Small changes on top of the chunk, oldest first, which only their writer understands.
    pub notes: imbl::Vector<Buffer>,
    pub note_bytes: usize,
    /// Differs each time the ref is set or read anew. While it stays, notes are only added.
    pub serial: u64,
}

impl Ref {
    pub fn new(chunk: Chunk) -> Self {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { chunk, notes: imbl::Vector::new(), note_bytes: 0, serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed) }
    }

    pub(crate) fn add_note(&mut self, note: Buffer) {
        self.note_bytes += note.len();
        self.notes.push_back(note);
    }
}

pub enum RefEdit {
    /// Also drops the ref's notes.
    Set(String, Chunk),
    Remove(String),
    /// The ref must exist.
    Note(String, Vec<u8>),
}
