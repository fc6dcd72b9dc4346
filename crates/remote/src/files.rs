//! The files of a remote that never change, each named by the hash of its bytes.

use arrow_buffer::Buffer;
use bytes::Bytes;
use coppice_store::{Decoder, Encoder, Malformed, Parcel};

use crate::{Error, Result};

/// No file is longer, which is also the most that S3 takes in one request.
pub(crate) const FILE_BYTES_MAX: u64 = 5 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    /// Records with pages, which are read in ranges.
    Pack,
    /// Records without pages, which are compressed together and read whole.
    Bundle,
    Index,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Pack, Self::Bundle, Self::Index];

    fn extension(self) -> &'static str {
        ["pack", "bundle", "index"][self as usize]
    }

    pub fn magic(self) -> &'static [u8; 8] {
        [b"COPPRPAK", b"COPPRBUN", b"COPPRIDX"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RemoteFile {
    pub(crate) kind: Kind,
    hash: [u8; 32],
    pub(crate) size_bytes: u64,
}

impl RemoteFile {
    pub(crate) fn of(kind: Kind, bytes: &[u8]) -> Self {
        Self { kind, hash: blake3::hash(bytes).into(), size_bytes: bytes.len() as u64 }
    }

    pub(crate) fn name(&self) -> String {
        format!("{}.{}", hex::encode(self.hash), self.kind.extension())
    }

    /// `None` if no such file can have this name.
    pub(crate) fn kind_of(name: &str) -> Option<Kind> {
        let (hash, extension) = name.split_once('.')?;
        let is_hash = hash.len() == 64 && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        Kind::ALL.into_iter().find(|kind| is_hash && kind.extension() == extension)
    }

    pub fn put<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        out.byte(self.kind as u8).fixed(&self.hash).number(self.size_bytes)
    }

    pub fn read(input: &mut Decoder) -> Result<Self, Malformed> {
        let kind = *Kind::ALL.get(usize::from(input.byte()?)).ok_or(Malformed("a file is of an unknown kind"))?;
        let file = Self { kind, hash: input.fixed()?, size_bytes: input.number()? };
        if (1..=FILE_BYTES_MAX).contains(&file.size_bytes) {
            Ok(file)
        } else {
            Err(Malformed("a file's size is wrong"))
        }
    }

    /// A bundle or an index, which holds one chunk.
    pub(crate) fn wrap(kind: Kind, parcel: &Parcel) -> (Self, Bytes) {
        let mut out = Encoder::file(kind.magic());
        out.id(parcel.id()).number(parcel.outline().directory_bytes).fixed(parcel.bytes());
        (Self::of(kind, &out.0), out.0.into())
    }

    /// The inverse of `wrap`. Errors name `url`.
    pub(crate) fn unwrap(&self, bytes: Buffer, url: &str) -> Result<Parcel> {
        if Self::of(self.kind, &bytes) != *self {
            return Err(Error::damaged(url, "it does not match its hash"));
        }
        Decoder::check_file_header(&bytes, self.kind.magic(), url)?;
        let mut input = Decoder(&bytes[Decoder::FILE_HEADER_BYTES..]);
        let (id, directory_bytes) =
            input.id().and_then(|id| Ok((id, input.number()?))).map_err(|reason| Error::damaged(url, reason))?;
        Ok(Parcel::verified(id, bytes.slice(bytes.len() - input.0.len()), directory_bytes, url)?)
    }
}
