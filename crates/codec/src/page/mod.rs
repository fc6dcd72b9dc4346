//! What number pages and text pages share: the tag byte and the record of NULLs.

mod number;
mod number_plan;
mod text;

use std::ops::Range;

use arrow_buffer::NullBuffer;

pub(crate) use number::NumberPage;
pub(crate) use number_plan::NumberPlan;
pub(crate) use text::{Text, TextPage, write_text_pages};

use crate::error::{CodecError, Result};
use crate::input::Input;

/// The size that writers aim for.
const PAGE_BYTES: usize = 16 << 10;

/// A checkpoint interval of `1 << 16` rows leaves one checkpoint for the whole page.
const CHECKPOINT_SHIFT_MAX: usize = 16;

pub(crate) struct WrittenPage {
    pub row_count: usize,
    pub bytes: Vec<u8>,
}

/// Which rows of a page hold a value.
#[derive(Clone, Copy)]
pub(crate) enum Validity<'a> {
    All,
    Bitmap(&'a [u8]),
    None,
}

impl Validity<'_> {
    #[inline]
    pub fn is_valid(self, row: usize) -> bool {
        match self {
            Self::All => true,
            Self::Bitmap(bits) => bits[row / 8] >> (row % 8) & 1 == 1,
            Self::None => false,
        }
    }
}

/// A page taken apart as far as both kinds agree.
pub(crate) struct OpenPage<'a> {
    pub row_count: usize,
    pub validity: Validity<'a>,
    encoding: u8,
    body: &'a [u8],
}

impl<'a> OpenPage<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8], row_count: usize) -> Result<Self> {
        let mut input = Input(bytes);
        let tag = input.byte()?;
        let validity = match tag & 3 {
            0 => Validity::All,
            1 => Validity::Bitmap(input.bytes(row_count.div_ceil(8))?),
            2 => Validity::None,
            code => return Err(CodecError::UnknownCode { what: "record of NULLs", code }),
        };
        Ok(Self { row_count, validity, encoding: tag >> 2, body: input.0 })
    }

    fn unknown_encoding(&self) -> CodecError {
        CodecError::UnknownCode { what: "page encoding", code: self.encoding }
    }
}

impl WrittenPage {
    /// Writes the tag and the NULLs among `rows`.
    fn start(encoding: u8, nulls: Option<&NullBuffer>, rows: Range<usize>, body_bytes: usize) -> Self {
        let row_count = rows.len();
        let mut bytes = Vec::with_capacity(body_bytes + 64);
        match nulls.map(|nulls| nulls.slice(rows.start, row_count)).filter(|nulls| nulls.null_count() > 0) {
            None => bytes.push(encoding << 2),
            Some(nulls) if nulls.null_count() == row_count => bytes.push(encoding << 2 | 2),
            Some(nulls) => {
                bytes.push(encoding << 2 | 1);
                let words = nulls.inner().bit_chunks();
                bytes.extend(words.iter_padded().flat_map(u64::to_le_bytes).take(row_count.div_ceil(8)));
            }
        }
        Self { row_count, bytes }
    }
}
