//! A compiled model: one run of bytes that is evaluated where it lies.
//!
//! The checksum is the guard against damage. Behind it every offset is still checked as it is followed, and no walk
//! can loop, so no bytes can make a reader panic or hang.

mod compile;
pub(crate) mod index;
pub(crate) mod records;

use std::mem::offset_of;

use memmap2::Mmap;
use records::{Header, Link, List, Record, Text};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::FromBytes;

pub const FORMAT_VERSION: u32 = 1;
const MAGIC: [u8; 8] = *b"COPPXIMG";
const CHECKED_FROM: usize = offset_of!(Header, revision);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImageError {
    #[error("it is not an experiment image")]
    NotAnImage,
    #[error("it has format version {0}, and this release reads version {FORMAT_VERSION}")]
    OtherVersion(u32),
    #[error("it is damaged: its length is wrong")]
    WrongLength,
    #[error("it is damaged: its checksum is wrong")]
    WrongChecksum,
}

pub struct Image {
    storage: Storage,
    pub(crate) header: Header,
}

pub(crate) enum Storage {
    Owned(Vec<u8>),
    Mapped(Mmap),
}

impl Storage {
    #[inline]
    fn as_slice(&self) -> &[u8] {
        match self {
            Self::Owned(bytes) => bytes,
            Self::Mapped(mapping) => mapping,
        }
    }
}

impl Image {
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, ImageError> {
        Self::verified(Storage::Owned(bytes))
    }

    pub(crate) fn verified(storage: Storage) -> Result<Self, ImageError> {
        let bytes = storage.as_slice();
        if !bytes.starts_with(&MAGIC) {
            return Err(ImageError::NotAnImage);
        }
        let (header, _) = Header::read_from_prefix(bytes).map_err(|_| ImageError::WrongLength)?;
        if header.version != FORMAT_VERSION {
            Err(ImageError::OtherVersion(header.version.get()))
        } else if header.length.get() as usize != bytes.len() {
            Err(ImageError::WrongLength)
        } else if header.checksum != xxh3_64(&bytes[CHECKED_FROM..]) {
            Err(ImageError::WrongChecksum)
        } else {
            Ok(Self { storage, header })
        }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        self.storage.as_slice()
    }

    /// What it was compiled from, such as a commit's hash.
    pub fn revision(&self) -> &str {
        self.bytes().text(self.header.revision)
    }

    /// Every attribute that is hashed or targeted.
    pub fn attributes(&self) -> impl Iterator<Item = &str> {
        self.bytes().list(self.header.attributes).iter().map(|name| self.bytes().text(*name))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Bytes<'_> {
        Bytes(self.as_bytes())
    }
}

/// Follows offsets. What lies outside the image reads as nothing.
#[derive(Clone, Copy)]
pub(crate) struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    #[inline]
    pub fn get<T: Record>(self, link: Link<T>) -> Option<&'a T> {
        Some(T::ref_from_prefix(self.0.get(link.offset.get() as usize..)?).ok()?.0)
    }

    #[inline]
    pub fn list<T: Record>(self, list: List<T>) -> &'a [T] {
        let rest = self.0.get(list.first.offset.get() as usize..).unwrap_or_default();
        <[T]>::ref_from_prefix_with_elems(rest, list.count.get() as usize).map_or(&[], |(items, _)| items)
    }

    #[inline]
    pub fn text(self, text: Text) -> &'a str {
        str::from_utf8(self.list(text)).unwrap_or_default()
    }

    /// Starts loading a record, and the cache lines before it that hold what it refers to.
    #[inline]
    pub fn prefetch<T>(self, link: Link<T>, lines: usize) {
        let last_byte = self.0.as_ptr().wrapping_add(link.offset.get() as usize + size_of::<T>() - 1);
        (0..lines).for_each(|line| coppice_simd::prefetch(last_byte.wrapping_sub(64 * line)));
    }
}
