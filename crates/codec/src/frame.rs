//! Compresses and checksums pages.

use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;

use arrow_buffer::Buffer;
use xxhash_rust::xxh3::xxh3_64;

use crate::Page;
use crate::error::{CodecError, Result, ensure};
use crate::lz4::{self, Tuner};

const ZSTD_LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Compression {
    None,
    #[default]
    Lz4,
    Zstd,
}

impl Compression {
    const ALL: [Self; 3] = [Self::None, Self::Lz4, Self::Zstd];

    pub fn to_byte(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Lz4 => 1,
            Self::Zstd => 2,
        }
    }

    pub fn from_byte(code: u8) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|compression| compression.to_byte() == code);
        known.ok_or(CodecError::UnknownCode { what: "compression", code })
    }

    fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Compression {
    type Err = CodecError;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|compression| compression.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| CodecError::UnknownCompression(name.to_owned()))
    }
}

/// How one page is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub compression: Compression,
    pub raw_len: u32,
    pub stored_len: u32,
    /// XXH3 of the stored bytes.
    pub checksum: u64,
}

thread_local! {
    // Making a zstd context takes longer than using it on one page.
    static ZSTD_COMPRESSOR: RefCell<zstd::zstd_safe::CCtx<'static>> = RefCell::default();
    static ZSTD_DECOMPRESSOR: RefCell<zstd::zstd_safe::DCtx<'static>> = RefCell::default();
}

/// Appends the stored form of `raw` to `out`: compressed as wanted if that saves an eighth, or else as it is.
///
/// # Panics
/// If `raw` is 4 GiB or longer.
pub fn compress_page(raw: &[u8], wanted: Compression, out: &mut Vec<u8>) -> Frame {
    let raw_len = u32::try_from(raw.len()).expect("a page is shorter than 4 GiB");
    let start = out.len();
    // Both compressors fail when they run out of room.
    out.resize(start + if wanted == Compression::None { 0 } else { raw.len() - raw.len().div_ceil(8) }, 0);
    let room = &mut out[start..];
    let size = match wanted {
        Compression::None => None,
        Compression::Lz4 => lz4::compress(raw, room),
        Compression::Zstd => ZSTD_COMPRESSOR.with_borrow_mut(|context| context.compress(room, raw, ZSTD_LEVEL).ok()),
    };
    out.truncate(start + size.unwrap_or(0));
    if size.is_none() {
        out.extend_from_slice(raw);
    }
    let stored = &out[start..];
    let compression = if size.is_some() { wanted } else { Compression::None };
    Frame { compression, raw_len, stored_len: stored.len() as u32, checksum: xxh3_64(stored) }
}

/// Verifies and decompresses the pages whose stored bytes lie back to back in `stored`. A page that is not compressed
/// comes back as a slice of `stored`.
pub fn decompress_pages(frames: &[Frame], stored: &Buffer, tuner: &Tuner) -> Result<Vec<Page>> {
    let mut pages = Vec::with_capacity(frames.len());
    let (mut lz4_pages, mut start) = (Vec::new(), 0);
    for frame in frames {
        let (raw_len, stored_len) = (frame.raw_len as usize, frame.stored_len as usize);
        let bytes = stored.get(start..start + stored_len).ok_or(CodecError::Damaged("a page is cut short"))?;
        if xxh3_64(bytes) != frame.checksum {
            return Err(CodecError::Checksum);
        }
        match frame.compression {
            Compression::None => {
                ensure(raw_len == stored_len, WRONG_LENGTH)?;
                pages.push(Some(stored.slice_with_length(start, stored_len)));
            }
            Compression::Lz4 => {
                lz4_pages.push((bytes, lz4::padded_output(bytes, raw_len)?));
                pages.push(None);
            }
            Compression::Zstd => pages.push(Some(decompress_zstd(bytes, raw_len)?)),
        }
        start += stored_len;
    }
    tuner
        .decode(&mut lz4_pages.iter_mut().map(|(bytes, padded)| lz4::Block::new(bytes, padded)).collect::<Vec<_>>())?;
    let mut decoded = lz4_pages.into_iter().map(|(_, mut padded)| {
        padded.truncate(padded.len() - lz4::PADDING_BYTES);
        Buffer::from_vec(padded)
    });
    Ok(pages.into_iter().filter_map(|page| page.or_else(|| decoded.next())).collect())
}

const WRONG_LENGTH: &str = "a page is not of its recorded length";

fn decompress_zstd(bytes: &[u8], raw_len: usize) -> Result<Page> {
    // A zstd block of at least 4 bytes holds at most 128 KiB.
    let declared = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten();
    ensure(declared == Some(raw_len as u64) && raw_len >> 15 <= bytes.len(), WRONG_LENGTH)?;
    let mut page = Vec::with_capacity(raw_len);
    let size = ZSTD_DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut page, bytes));
    ensure(size == Ok(raw_len), "a zstd page does not decode")?;
    Ok(Buffer::from_vec(page))
}
