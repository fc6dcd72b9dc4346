//! Turns text into FSST codes by taking the longest symbol at each position.

use std::hint::select_unpredictable;

use super::{ESCAPE, Symbol, SymbolTable};
use crate::input::load_padded;

const LONG_SLOTS: usize = 2048;

/// A code in the low byte, and the length of text it covers in the high byte.
type Match = u16;
const NO_MATCH: Match = 1 << 8 | ESCAPE as Match;

/// A symbol of three bytes or more. Only one fits each slot, so a lookup never probes.
#[derive(Clone, Copy)]
struct LongSymbol {
    word: u64,
    ignored_bits: u8,
    found: Match,
}

/// Matches nothing that matters: where the text does equal its word, the result is a plain escape.
const VACANT: LongSymbol = LongSymbol { word: u64::MAX, ignored_bits: 0, found: NO_MATCH };

pub(crate) struct Compressor {
    pub(super) symbols: Vec<Symbol>,
    long: Box<[LongSymbol; LONG_SLOTS]>,
    /// For every two bytes, the symbol for both, or else for the first.
    short: Box<[Match; 1 << 16]>,
    single: [Match; 256],
    /// Text bytes for every 16 bytes of codes, as seen in training.
    pub(super) expansion_sixteenths: usize,
}

/// The slot for a symbol of three bytes or more.
#[inline(always)]
pub(super) fn long_slot(word: u64) -> usize {
    (((word as u32) << 8).wrapping_mul(0x9e37_79b1) >> (32 - LONG_SLOTS.ilog2())) as usize
}

impl Compressor {
    /// No two of `symbols` may share a [`long_slot`].
    pub(super) fn new(mut symbols: Vec<Symbol>) -> Self {
        symbols.sort_unstable();
        let matches = || symbols.iter().zip(0..).map(|(symbol, code)| (symbol, Match::from(symbol.length) << 8 | code));
        let mut single = [NO_MATCH; 256];
        for (symbol, found) in matches().filter(|(symbol, _)| symbol.length == 1) {
            single[symbol.word as usize] = found;
        }
        let mut short: Box<[Match; 1 << 16]> = single.repeat(256).try_into().expect("256 times 256 entries");
        let mut long = Box::new([VACANT; LONG_SLOTS]);
        for (symbol, found) in matches().filter(|(symbol, _)| symbol.length > 1) {
            if symbol.length == 2 {
                short[symbol.word as usize] = found;
            } else {
                let ignored_bits = 64 - 8 * symbol.length;
                long[long_slot(symbol.word)] = LongSymbol { word: symbol.word << ignored_bits, ignored_bits, found };
            }
        }
        Self { symbols, long, short, single, expansion_sixteenths: 16 }
    }

    pub fn write_symbols(&self, out: &mut Vec<u8>) {
        SymbolTable::write(&self.symbols, out);
    }

    /// About how much text compresses to `code_bytes`.
    pub fn text_bytes_for(&self, code_bytes: usize) -> usize {
        code_bytes * self.expansion_sixteenths / 16
    }

    /// The code and length of the longest symbol at the start of `word`, when at least 8 bytes of text remain.
    #[inline(always)]
    fn longest(&self, word: u64) -> (u8, usize) {
        let long = self.long[long_slot(word)];
        let short = self.short[usize::from(word as u16)];
        let found = select_unpredictable(word << long.ignored_bits == long.word, long.found, short);
        (found as u8, usize::from(found >> 8))
    }

    /// As [`Self::longest`], when `remaining` bytes of `word` are text.
    #[inline(always)]
    pub(super) fn longest_within(&self, word: u64, remaining: usize) -> (u8, usize) {
        let (code, length) = self.longest(word);
        if length <= remaining {
            return (code, length);
        }
        let found = if remaining > 1 { self.short[usize::from(word as u16)] } else { self.single[word as u8 as usize] };
        (found as u8, usize::from(found >> 8))
    }

    /// Compresses each group of `text` alone. `group_ends` are offsets in the text, and become offsets in the codes.
    pub fn compress(&self, text: &[u8], group_ends: &mut [u64]) -> Vec<u8> {
        let mut codes = vec![0; 2 * text.len() + 2];
        let (mut read, mut written) = (0, 0);
        for group_end in group_ends {
            let end = *group_end as usize;
            while read < end {
                let word = u64::from_le_bytes(load_padded(text, read));
                let (code, length) = self.longest_within(word, end - read);
                codes[written..written + 2].copy_from_slice(&[code, word as u8]);
                written += 1 + usize::from(code == ESCAPE);
                read += length;
            }
            *group_end = written as u64;
        }
        codes.truncate(written);
        codes
    }
}
