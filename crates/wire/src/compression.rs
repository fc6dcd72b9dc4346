//! The two ways that a connection's frames can be compressed.

use std::io::Read;

use crate::{Capabilities, ProtocolError};

/// Anything shorter would grow.
const PLAIN_BYTES_MIN: usize = 50;

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Zlib,
    Zstd,
}

impl Compression {
    pub(crate) fn chosen_by(capabilities: Capabilities) -> Option<Self> {
        let zstd = capabilities.contains(Capabilities::CLIENT_ZSTD_COMPRESSION_ALGORITHM).then_some(Self::Zstd);
        capabilities.contains(Capabilities::CLIENT_COMPRESS).then_some(Self::Zlib).or(zstd)
    }

    /// `None` if the bytes are better sent as they are.
    pub(crate) fn compress(self, plain: &[u8]) -> Option<Vec<u8>> {
        if plain.len() < PLAIN_BYTES_MIN {
            return None;
        }
        let mut frame = Vec::new();
        match self {
            Self::Zlib => {
                _ = flate2::bufread::ZlibEncoder::new(plain, flate2::Compression::fast())
                    .read_to_end(&mut frame)
                    .ok()?
            }
            Self::Zstd => frame = zstd::bulk::compress(plain, 1).ok()?,
        }
        (frame.len() < plain.len()).then_some(frame)
    }

    /// A `plain_length` of zero marks a frame that was sent as it is.
    pub(crate) fn decompress(self, frame: &[u8], plain_length: usize, out: &mut Vec<u8>) -> Result<(), ProtocolError> {
        let limit = plain_length as u64 + 1;
        let length = match self {
            _ if plain_length == 0 => {
                out.extend_from_slice(frame);
                return Ok(());
            }
            Self::Zlib => flate2::bufread::ZlibDecoder::new(frame).take(limit).read_to_end(out),
            Self::Zstd => zstd::Decoder::with_buffer(frame).and_then(|plain| plain.take(limit).read_to_end(out)),
        };
        if length.is_ok_and(|length| length == plain_length) { Ok(()) } else { Err(ProtocolError::BadCompression) }
    }
}
