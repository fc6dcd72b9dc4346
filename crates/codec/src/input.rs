//! Bounds-checked reading of bytes and varints, and the matching writers.

use crate::error::{CodecError, Result, ensure};

const TRUNCATED: CodecError = CodecError::Damaged("a head or page ends early");

/// The unread rest of a head or page.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.0.split_at_checked(count) else { return Err(TRUNCATED) };
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.bytes(1)?[0])
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(CodecError::Damaged("a varint is too long"))
    }

    /// A varint that sizes something, and so has a limit.
    #[inline]
    pub fn count(&mut self, max: usize) -> Result<usize> {
        let count = self.varint()?;
        ensure(count <= max as u64, "a count is beyond its limit")?;
        Ok(count as usize)
    }

    pub fn signed(&mut self) -> Result<i128> {
        let mut zigzag = 0;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            zigzag |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i128 ^ -((zigzag & 1) as i128));
            }
        }
        Err(CodecError::Damaged("a varint is too long"))
    }

    #[inline]
    pub fn finish(self) -> Result<()> {
        ensure(self.0.is_empty(), "a head or page has bytes left over")
    }
}

pub(crate) fn put_varint(out: &mut Vec<u8>, value: impl Into<u128>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_count(out: &mut Vec<u8>, count: usize) {
    put_varint(out, count as u64);
}

pub(crate) fn put_signed(out: &mut Vec<u8>, value: i128) {
    put_varint(out, ((value << 1) ^ (value >> 127)) as u128);
}

/// The `N` bytes at `at`, with zeros for those past the end.
#[inline(always)]
pub(crate) fn load_padded<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    #[cold]
    fn near_end<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
        let rest = bytes.get(at..).unwrap_or_default();
        let mut padded = [0; N];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    }
    match bytes.get(at..at + N).and_then(|found| found.first_chunk()) {
        Some(whole) => *whole,
        None => near_end(bytes, at),
    }
}
