//! LZ4 blocks: compressed by liblz4, and decoded by our own bounds-checked decoder.
//!
//! No one decoder is fastest on all data, so there are several [`Variant`]s. They differ in how many bytes they copy at
//! a time, in how they expand a match that overlaps itself, and in how many blocks they decode in one loop. A
//! [`Tuner`] learns which is best for a stream of blocks.

mod copy;
mod decode;
mod tuner;
mod variant;

pub use tuner::{Bandit, Tuner};
pub use variant::Variant;

use crate::error::{Result, ensure};

/// The decoder may write this far past the end of a block's output.
pub const PADDING_BYTES: usize = 128;

/// One block to decode, and how far that has come.
pub struct Block<'a> {
    input: &'a [u8],
    /// The output, then its padding.
    padded: &'a mut [u8],
    read: usize,
    written: usize,
}

impl<'a> Block<'a> {
    /// A block that must decode to exactly the length of `padded` less [`PADDING_BYTES`].
    ///
    /// # Panics
    /// If `padded` is shorter than the padding.
    pub fn new(input: &'a [u8], padded: &'a mut [u8]) -> Self {
        assert!(padded.len() >= PADDING_BYTES, "the output has no padding");
        Self { input, padded, read: 0, written: 0 }
    }

    fn output_len(&self) -> usize {
        self.padded.len() - PADDING_BYTES
    }
}

/// A padded buffer for the `raw_len` bytes that `input` is said to hold, unless no block of its size can hold so many.
pub fn padded_output(input: &[u8], raw_len: usize) -> Result<Vec<u8>> {
    ensure(raw_len / 255 <= input.len(), "an LZ4 page is too short for its recorded length")?;
    Ok(vec![0; raw_len + PADDING_BYTES])
}

/// Compresses `raw` into `room`, and returns the size unless it does not fit.
pub fn compress(raw: &[u8], room: &mut [u8]) -> Option<usize> {
    let (raw_len, room_len) = (raw.len().try_into().ok()?, room.len().try_into().ok()?);
    // SAFETY: the lengths are those of the two slices.
    let size =
        unsafe { lz4_sys::LZ4_compress_default(raw.as_ptr().cast(), room.as_mut_ptr().cast(), raw_len, room_len) };
    usize::try_from(size).ok().filter(|&size| size > 0)
}
