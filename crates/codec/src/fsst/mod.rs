//! FSST (Boncz, Neumann and Leis, VLDB 2020): text as one-byte codes for up to 255 symbols of one to seven bytes.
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
/// One less than in the paper, so that a symbol and its length come in one load.
const SYMBOL_BYTES_MAX: usize = 7;
const WORD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Symbol {
    length: u8,
    /// The bytes in little-endian order, padded with zeros.
    word: u64,
}

#[derive(Debug)]
pub(crate) struct SymbolTable {
    /// For each code its symbol, with the length in the top byte. Zero for a code that has no symbol.
    words: [u64; 256],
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
        let mut table = Box::new(Self { words: [0; 256] });
        let lengths = (1..).zip(counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        for (code, length) in lengths.enumerate() {
            let bytes = input.bytes(length)?;
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            table.words[code] = word | (length as u64) << 56;
        }
        Ok(table)
    }

    /// Appends the text that `codes` stand for.
    pub fn expand(&self, mut codes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        /// Codes expanded between checks for room, so that the room asked for beyond the text stays small.
        const STRIDE: usize = 1024;
        while !codes.is_empty() {
            let stride = &codes[..codes.len().min(STRIDE)];
            let plain = &stride[..memchr::memchr(ESCAPE, stride).unwrap_or(stride.len())];
            out.reserve(plain.len() * WORD_BYTES);
            let (start, mut written) = (out.spare_capacity_mut().as_mut_ptr().cast::<u8>(), 0);
            let look_up = |code: u8| self.words[usize::from(code)];
            let mut emit = |word: u64| {
                // SAFETY: a word is reserved for each code, and no symbol is longer.
                unsafe { start.add(written).cast::<[u8; WORD_BYTES]>().write(word.to_le_bytes()) };
                written += (word >> 56) as usize;
            };
            // Loads go first, since some CPUs hold a load back until the addresses of earlier stores are known.
            let (batches, rest) = plain.as_chunks::<8>();
            batches.iter().for_each(|batch| batch.map(look_up).into_iter().for_each(&mut emit));
            rest.iter().for_each(|&code| emit(look_up(code)));
            // SAFETY: each write began where the text so far ended, and covered its symbol's length.
            unsafe { out.set_len(out.len() + written) };
            codes = &codes[plain.len()..];
            while let [ESCAPE, rest @ ..] = codes {
                let mut rest = Input(rest);
                out.push(rest.byte()?);
                codes = rest.0;
            }
        }
        Ok(())
    }
}
