//! A window on a stream of bytes, small enough to stay in the processor's cache.

use std::io::{ErrorKind, Read};

use arrow_buffer::{Buffer, MutableBuffer};

use crate::{BLOCK_BYTES_MAX, Error, Result, ensure};

const WINDOW_BYTES: usize = 128 << 10;
/// A wide copy may read this far past the bytes that it needs.
pub(crate) const PADDING_BYTES: usize = 64;
const VARINT_BYTES_MAX: usize = 10;
const CUT_SHORT: &str = "it ends in the middle of a block";

pub(crate) struct Input {
    source: Box<dyn Read + Send>,
    /// Has padding after `end`.
    window: Vec<u8>,
    start: usize,
    end: usize,
    /// What the present block may still allocate.
    budget_bytes: usize,
}

/// A number in groups of seven bits, lowest first, and how many bytes it took. `None` if it does not end.
#[inline]
pub(crate) fn varint(bytes: &[u8]) -> Option<(usize, usize)> {
    let mut number = 0;
    for (at, byte) in bytes.iter().enumerate().take(VARINT_BYTES_MAX) {
        number |= usize::from(byte & 0x7f) << (7 * at);
        if *byte < 0x80 {
            return Some((number, at + 1));
        }
    }
    None
}

impl Input {
    pub fn new(source: impl Read + Send + 'static) -> Self {
        let window = vec![0; WINDOW_BYTES + PADDING_BYTES];
        Self { source: Box::new(source), window, start: 0, end: 0, budget_bytes: 0 }
    }

    pub fn start_block(&mut self) {
        self.budget_bytes = BLOCK_BYTES_MAX;
    }

    /// Call it before making room for `count` values of `width` bytes. Gives their bytes.
    pub fn charge(&mut self, count: usize, width: usize) -> Result<usize> {
        let bytes = count.saturating_mul(width);
        self.budget_bytes = self.budget_bytes.checked_sub(bytes).ok_or(Error::BlockTooLarge)?;
        Ok(bytes)
    }

    /// The bytes at hand, which are at least `count` unless the stream ends first.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        if self.end - self.start < count {
            self.window.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        while self.end - self.start < count {
            // Growing only when full keeps a false count from allocating what the stream does not have.
            if self.end + PADDING_BYTES == self.window.len() {
                self.window.resize(count.min(2 * self.end) + PADDING_BYTES, 0);
            }
            let room = self.end..self.window.len() - PADDING_BYTES;
            match self.source.read(&mut self.window[room]) {
                Ok(0) => break,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(&self.window[self.start..self.end])
    }

    /// At least `count` bytes, with `PADDING_BYTES` of anything after them.
    pub fn padded(&mut self, count: usize) -> Result<&[u8]> {
        ensure(self.peek(count)?.len() >= count, CUT_SHORT)?;
        Ok(&self.window[self.start..self.end + PADDING_BYTES])
    }

    /// Passes bytes that are at hand.
    pub fn advance(&mut self, count: usize) {
        assert!(count <= self.end - self.start, "{count} bytes are not at hand");
        self.start += count;
    }

    pub fn take(&mut self, count: usize) -> Result<&[u8]> {
        self.padded(count)?;
        self.advance(count);
        Ok(&self.window[self.start - count..self.start])
    }

    pub fn peek_varint(&mut self) -> Result<(usize, usize)> {
        varint(self.peek(VARINT_BYTES_MAX)?).ok_or(Error::Damaged(CUT_SHORT))
    }

    pub fn varint(&mut self) -> Result<usize> {
        let (number, length) = self.peek_varint()?;
        self.advance(length);
        Ok(number)
    }

    pub fn word(&mut self) -> Result<usize> {
        Ok(usize::from_le_bytes(self.take(8)?.try_into().expect("a word has eight bytes")))
    }

    /// Shows the next `count` bytes to `visit`, in pieces.
    pub fn pass(&mut self, mut count: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
        while count > 0 {
            let length = count.min(self.padded(1)?.len() - PADDING_BYTES);
            visit(self.take(length)?);
            count -= length;
        }
        Ok(())
    }

    /// `count` values of `width` bytes, aligned for any type.
    pub fn values(&mut self, count: usize, width: usize) -> Result<Buffer> {
        let bytes = self.charge(count, width)?;
        let mut values = MutableBuffer::new(bytes.min(16 * WINDOW_BYTES));
        self.pass(bytes, |piece| values.extend_from_slice(piece))?;
        Ok(values.into())
    }
}
