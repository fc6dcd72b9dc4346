//! ClickHouse's compressed frames: a checksum, a method, the frame's size and its contents' size, and then the bytes.

use std::io::{self, Read};

use coppice_codec::{Compression, Tuner, compress_page, lz4};

use crate::input::{Input, varint};
use crate::{Error, Result, ensure};

const CHECKSUM_BYTES: usize = 16;
const HEADER_BYTES: usize = 9;
const METHODS: [(u8, Compression); 3] =
    [(0x02, Compression::None), (0x82, Compression::Lz4), (0x90, Compression::Zstd)];
/// What ClickHouse puts in a frame unless it is told otherwise.
const WRITTEN_FRAME_BYTES: usize = 1 << 20;
const FRAME_BYTES_MAX: usize = 256 << 20;

/// CityHash as of version 1.0.2, low word first.
fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    cityhash_rs::cityhash_102_128(bytes).rotate_left(64).to_le_bytes()
}

/// Appends `raw` to `out` as frames.
pub fn write_frames(raw: &[u8], wanted: Compression, out: &mut Vec<u8>) {
    for piece in raw.chunks(WRITTEN_FRAME_BYTES) {
        let start = out.len();
        out.resize(start + CHECKSUM_BYTES + HEADER_BYTES, 0);
        let used = compress_page(piece, wanted, out).compression;
        let (sum, frame) = out[start..].split_at_mut(CHECKSUM_BYTES);
        let frame_bytes = frame.len() as u32;
        frame[0] = METHODS.iter().find(|(_, method)| *method == used).expect("each method has a code").0;
        frame[1..5].copy_from_slice(&frame_bytes.to_le_bytes());
        frame[5..9].copy_from_slice(&(piece.len() as u32).to_le_bytes());
        sum.copy_from_slice(&checksum(frame));
    }
}

struct Header {
    method: Compression,
    /// With the checksum.
    stored_bytes: usize,
    raw_bytes: usize,
}

impl Header {
    fn peek(input: &mut Input) -> Result<Option<Self>> {
        let parse = |bytes: &[u8]| {
            let size = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
            let (frame_bytes, raw_bytes) = (size(CHECKSUM_BYTES + 1)?, size(CHECKSUM_BYTES + 5)?);
            let (_, method) = *METHODS.iter().find(|(code, _)| *code == bytes[CHECKSUM_BYTES])?;
            let is_sane = (HEADER_BYTES..=FRAME_BYTES_MAX).contains(&frame_bytes) && raw_bytes <= FRAME_BYTES_MAX;
            is_sane.then_some(Self { method, stored_bytes: CHECKSUM_BYTES + frame_bytes, raw_bytes })
        };
        Ok(parse(input.peek(CHECKSUM_BYTES + HEADER_BYTES)?))
    }
}

fn is_intact(frame: &[u8]) -> bool {
    frame[..CHECKSUM_BYTES] == checksum(&frame[CHECKSUM_BYTES..])
}

/// The blocks of a file. Neither layout has a mark, so a frame is known by its checksum.
pub(crate) fn unframed(mut input: Input) -> Result<Input> {
    let Some(header) = Header::peek(&mut input)? else { return Ok(input) };
    let start = input.peek(header.stored_bytes)?;
    // A damaged first frame should be reported as one.
    let is_framed = start.get(..header.stored_bytes).is_some_and(is_intact) || first_type_name(start).is_none();
    let frames = |stored| Frames { stored, tuner: Tuner::default(), raw: Vec::new(), unread: 0..0 };
    Ok(if is_framed { Input::new(frames(input)) } else { input })
}

/// If `bytes` start as a block does.
fn first_type_name(mut bytes: &[u8]) -> Option<&str> {
    for is_name in [false, false, true] {
        let (number, length) = varint(bytes)?;
        bytes = bytes[length..].get(if is_name { number } else { 0 }..)?;
    }
    let (number, length) = varint(bytes)?;
    str::from_utf8(bytes[length..].get(..number)?).ok().filter(|name| name.starts_with(char::is_uppercase))
}

struct Frames {
    stored: Input,
    tuner: Tuner,
    raw: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Frames {
    fn decode_next(&mut self) -> Result<()> {
        let unknown = Error::Damaged("a frame has an unknown method, or more than 256 MiB");
        let Header { method, stored_bytes, raw_bytes } = Header::peek(&mut self.stored)?.ok_or(unknown)?;
        let frame = self.stored.take(stored_bytes)?;
        ensure(is_intact(frame), "a frame does not match its checksum")?;
        let bytes = &frame[CHECKSUM_BYTES + HEADER_BYTES..];
        self.raw.resize(raw_bytes + lz4::PADDING_BYTES, 0);
        let is_whole = match method {
            Compression::None => self.raw.get_mut(..bytes.len()).is_some_and(|raw| {
                raw.copy_from_slice(bytes);
                bytes.len() == raw_bytes
            }),
            Compression::Lz4 => self.tuner.decode(&mut [lz4::Block::new(bytes, &mut self.raw)]).is_ok(),
            Compression::Zstd => zstd::bulk::decompress_to_buffer(bytes, &mut self.raw[..]).ok() == Some(raw_bytes),
        };
        ensure(is_whole, "a frame does not decompress to its recorded size")?;
        self.unread = 0..raw_bytes;
        Ok(())
    }
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.stored.peek(1).map_err(io::Error::other)?.is_empty() {
            self.decode_next().map_err(io::Error::other)?;
        }
        (&self.raw[self.unread.clone()]).read(buffer).inspect(|count| self.unread.start += count)
    }
}
