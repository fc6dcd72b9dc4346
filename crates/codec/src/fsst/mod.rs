//! FSST (Boncz, Neumann and Leis, VLDB 2020): text as one-byte codes for up to 255 symbols of one to eight bytes.
//!
//! Unlike LZ4 it needs no history, so a few values expand without the rest of their page.

mod compress;
mod train;

pub(crate) use compress::Compressor;

use crate::error::{Result, ensure};
use crate::input::Input;

/// The code that is followed by one byte of text.
const ESCAPE: u8 = 255;
const SYMBOLS_MAX: usize = 255;
const SYMBOL_BYTES_MAX: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Symbol {
    length: u8,
    /// The bytes in little-endian order, padded with zeros.
    word: u64,
}

#[derive(Debug)]
pub(crate) struct SymbolTable {
    words: [u64; 256],
    /// Zero for a code that has no symbol.
    lengths: [u8; 256],
}

impl SymbolTable {
    /// Writes symbols that are sorted by length.
    fn write(symbols: &[Symbol], out: &mut Vec<u8>) {
        for length in 1..=SYMBOL_BYTES_MAX as u8 {
            out.push(symbols.iter().filter(|symbol| symbol.length == length).count() as u8);
        }
        for symbol in symbols {
            out.extend(&symbol.word.to_le_bytes()[..symbol.length.into()]);
        }
    }

    pub fn parse(input: &mut Input) -> Result<Box<Self>> {
        let counts = input.bytes(SYMBOL_BYTES_MAX)?;
        ensure(counts.iter().map(|&count| usize::from(count)).sum::<usize>() <= SYMBOLS_MAX, "too many symbols")?;
        let mut table = Box::new(Self { words: [0; 256], lengths: [0; 256] });
        let lengths = (1..).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        for (code, length) in lengths.enumerate() {
            let bytes = input.bytes(usize::from(length))?;
            table.words[code] = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            table.lengths[code] = length;
        }
        Ok(table)
    }

    /// Appends the text that `codes` stand for.
    pub fn expand(&self, mut codes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        /// Codes expanded between checks for room, so that the room asked for beyond the text stays small.
        const STRIDE: usize = 512;
        while !codes.is_empty() {
            let limit = codes.len().min(STRIDE);
            out.reserve((limit + 8) * SYMBOL_BYTES_MAX);
            let (start, mut read, mut written) = (out.spare_capacity_mut().as_mut_ptr().cast::<u8>(), 0, 0);
            let mut emit = |word: u64, length: u8| {
                // SAFETY: a stride takes fewer than `limit + 8` codes, and 8 bytes are reserved for each.
                unsafe { start.add(written).cast::<[u8; 8]>().write(word.to_le_bytes()) };
                written += usize::from(length);
            };
            while read < limit {
                if let Some(eight) = codes[read..].first_chunk::<8>()
                    && !has_escape(u64::from_le_bytes(*eight))
                {
                    for &code in eight {
                        emit(self.words[usize::from(code)], self.lengths[usize::from(code)]);
                    }
                    read += 8;
                    continue;
                }
                while read < limit && codes[read] != ESCAPE {
                    emit(self.words[usize::from(codes[read])], self.lengths[usize::from(codes[read])]);
                    read += 1;
                }
                if read < limit {
                    ensure(read + 1 < codes.len(), "text ends in an escape")?;
                    emit(codes[read + 1].into(), 1);
                    read += 2;
                }
            }
            // SAFETY: each write began where the text so far ended, and no length exceeds the 8 bytes written.
            unsafe { out.set_len(out.len() + written) };
            codes = &codes[read..];
        }
        Ok(())
    }
}

#[inline(always)]
fn has_escape(codes: u64) -> bool {
    const ONES: u64 = u64::MAX / 255;
    (!codes).wrapping_sub(ONES) & codes & (ONES << 7) != 0
}
