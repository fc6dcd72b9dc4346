//! The protocol's integers and strings.

use crate::ProtocolError;

/// The unread part of a packet.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], ProtocolError> {
        self.0.split_off(..count).ok_or(ProtocolError::Malformed)
    }

    /// Little-endian, in up to eight bytes.
    pub(crate) fn integer(&mut self, width: usize) -> Result<u64, ProtocolError> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub(crate) fn counted_bytes(&mut self) -> Result<&'a [u8], ProtocolError> {
        let length = match self.integer(1)? {
            0xfc => self.integer(2)?,
            0xfd => self.integer(3)?,
            0xfe => self.integer(8)?,
            0xfb | 0xff => return Err(ProtocolError::Malformed),
            length => length,
        };
        self.bytes(length.try_into().map_err(|_| ProtocolError::Malformed)?)
    }

    /// Up to a NUL or the end of the packet.
    pub(crate) fn terminated_bytes(&mut self) -> &'a [u8] {
        let mut parts = self.0.splitn(2, |byte| *byte == 0);
        let bytes = parts.next().unwrap_or_default();
        self.0 = parts.next().unwrap_or_default();
        bytes
    }
}

pub(crate) fn put_count(count: u64, out: &mut Vec<u8>) {
    let (marker, width) = match count {
        0..=250 => return out.push(count as u8),
        251..=0xffff => (0xfc, 2),
        0x1_0000..=0xff_ffff => (0xfd, 3),
        _ => (0xfe, 8),
    };
    out.push(marker);
    out.extend_from_slice(&count.to_le_bytes()[..width]);
}

pub(crate) fn put_counted_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_count(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Appends what `write` does, with its length before it.
#[inline]
pub(crate) fn put_counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.push(0);
    write(out);
    match out.len() - start - 1 {
        length @ 0..=250 => out[start] = length as u8,
        length => {
            let mut prefix = Vec::new();
            put_count(length as u64, &mut prefix);
            out.splice(start..=start, prefix);
        }
    }
}

pub(crate) fn put_terminated(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(bytes);
    out.push(0);
}
