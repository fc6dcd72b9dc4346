//! The name of a chunk.

use std::fmt;

/// Identifies a chunk by the hash of its contents before compression.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkId(pub(crate) [u8; 32]);

impl ChunkId {
    /// People see 160 bits, as 32 base-32 digits that sort as the ids do.
    pub const SHOWN_DIGITS: usize = 32;

    /// The lowest and highest id shown with these first digits, or `None` if they are no such digits.
    pub(crate) fn range_of_prefix(digits: &str) -> Option<(Self, Self)> {
        let padded = |digit: &str, byte: u8| {
            let text = digits.to_owned() + &digit.repeat(Self::SHOWN_DIGITS.checked_sub(digits.len())?);
            let mut id = [byte; 32];
            data_encoding::BASE32_DNSSEC.decode_mut(text.as_bytes(), &mut id[..20]).ok()?;
            Some(Self(id))
        };
        padded("0", 0x00).zip(padded("v", 0xFF))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn first_word(&self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|index| self.0[index]))
    }
}

impl fmt::Display for ChunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&data_encoding::BASE32_DNSSEC.encode(&self.0[..20]))
    }
}

impl fmt::Debug for ChunkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
