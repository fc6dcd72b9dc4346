//! The few field encodings that all of our formats are made of. See "Fields" in docs/format.md.

use crate::{ChunkId, Error, FORMAT_VERSION};

/// Bytes that do not follow the format. The caller knows which file they came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    /// The start of a file: what it is, and the format version.
    pub fn file(magic: &[u8; 8]) -> Self {
        Self([magic.as_slice(), &FORMAT_VERSION.to_le_bytes()].concat())
    }

    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.byte(flag.into())
    }

    pub fn fixed(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.fixed(&word.to_le_bytes())
    }

    pub fn number(&mut self, number: impl Into<u128>) -> &mut Self {
        let mut rest: u128 = number.into();
        while rest >= 0x80 {
            self.0.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.byte(rest as u8)
    }

    pub fn signed(&mut self, number: impl Into<i128>) -> &mut Self {
        let number: i128 = number.into();
        self.number(((number << 1) ^ (number >> 127)) as u128)
    }

    pub fn size(&mut self, size: usize) -> &mut Self {
        self.number(size as u64)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.size(bytes.len()).fixed(bytes)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut encode: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let items = items.into_iter();
        self.size(items.len());
        for item in items {
            encode(self, item);
        }
        self
    }

    pub fn optional<T>(&mut self, item: Option<T>, encode: impl FnMut(&mut Self, T) -> &mut Self) -> &mut Self {
        self.list(item, encode)
    }

    pub fn id(&mut self, id: ChunkId) -> &mut Self {
        self.fixed(&id.0)
    }

    /// Appends the XXH3 checksum of all that came before.
    pub fn sealed(mut self, seed: u64) -> Vec<u8> {
        self.word(xxhash_rust::xxh3::xxh3_64_with_seed(&self.0, seed));
        self.0
    }
}

pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub const FILE_HEADER_BYTES: usize = 12;

    /// Checks what `Encoder::file` wrote. It comes before any checksum, whose place a newer format may change.
    pub fn check_file_header(bytes: &[u8], magic: &[u8; 8], file: &str) -> Result<(), Error> {
        let version = bytes.strip_prefix(magic).and_then(|rest| rest.first_chunk()).copied().map(u32::from_le_bytes);
        match version {
            Some(1..=FORMAT_VERSION) => Ok(()),
            Some(version @ 1..) => Err(Error::NewerFormat { file: file.to_owned(), version }),
            _ => Err(Error::damaged(file, "its header is wrong")),
        }
    }

    /// The inverse of `Encoder::sealed`.
    pub fn unsealed(bytes: &'a [u8], seed: u64) -> Result<Self, Malformed> {
        let (body, checksum) = bytes.split_last_chunk().ok_or(Malformed("it is cut short"))?;
        if xxhash_rust::xxh3::xxh3_64_with_seed(body, seed) != u64::from_le_bytes(*checksum) {
            return Err(Malformed("a checksum does not match"));
        }
        Ok(Self(body))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed("a field runs past the end"))
    }

    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.fixed().map(|[byte]| byte)
    }

    pub fn flag(&mut self) -> Result<bool, Malformed> {
        self.byte().map(|byte| byte != 0)
    }

    pub fn word(&mut self) -> Result<u64, Malformed> {
        self.fixed().map(u64::from_le_bytes)
    }

    pub fn number<T: TryFrom<u128>>(&mut self) -> Result<T, Malformed> {
        let mut number = 0_u128;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return number.try_into().map_err(|_| Malformed("a number is too large"));
            }
        }
        Err(Malformed("a number is too long"))
    }

    pub fn signed<T: TryFrom<i128>>(&mut self) -> Result<T, Malformed> {
        let number: u128 = self.number()?;
        ((number >> 1) as i128 ^ -((number & 1) as i128)).try_into().map_err(|_| Malformed("a number is too large"))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let count = self.number()?;
        self.take(count)
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(|_| Malformed("text is not UTF-8"))
    }

    pub fn list<T>(&mut self, mut decode: impl FnMut(&mut Self) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
        let count: usize = self.number()?;
        if count > self.0.len() {
            return Err(Malformed("a list runs past the end"));
        }
        (0..count).map(|_| decode(self)).collect()
    }

    pub fn optional<T>(
        &mut self,
        decode: impl FnOnce(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Option<T>, Malformed> {
        self.flag()?.then(|| decode(self)).transpose()
    }

    pub fn id(&mut self) -> Result<ChunkId, Malformed> {
        self.fixed().map(ChunkId)
    }
}
