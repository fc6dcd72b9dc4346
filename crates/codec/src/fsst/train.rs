//! Learns FSST symbols from a sample: compress it, count the symbols and adjacent pairs that were used, and keep
//! those that cover the most text. Every step is deterministic.

use std::cmp::Reverse;

use hashbrown::{HashMap, HashSet};

use super::compress::long_slot;
use super::{Compressor, ESCAPE, SYMBOL_BYTES_MAX, SYMBOLS_MAX, Symbol};
use crate::input::load_padded;

/// Less text than this does not pay for its symbols.
const TEXT_BYTES_MIN: usize = 16 << 10;
const SAMPLE_PIECES: usize = 96;
const PIECE_BYTES: usize = 256;
/// How many eighths of the sample each round reads. Symbols can double in length each round.
const ROUND_EIGHTHS: [usize; 6] = [1, 2, 3, 4, 6, 8];
/// FSST is used if 16 bytes of codes stand for at least this much text.
const EXPANSION_SIXTEENTHS_MIN: usize = 20;

/// A byte (below 256), or 256 plus a code.
type Token = usize;
const TOKENS: usize = 512;

impl Compressor {
    /// A compressor for `values`, if they are worth it.
    pub fn train(values: &[&[u8]]) -> Option<Self> {
        let total_bytes: usize = values.iter().map(|value| value.len()).sum();
        if total_bytes < TEXT_BYTES_MIN {
            return None;
        }
        let sample = sample(values, total_bytes);
        let mut compressor = Self::new(Vec::new());
        let mut counts = Counts { singles: [0; TOKENS], pairs: vec![0; TOKENS * TOKENS], seen_pairs: Vec::new() };
        for eighths in ROUND_EIGHTHS {
            let pieces = sample.chunks(PIECE_BYTES).enumerate().filter(|(index, _)| index % 8 < eighths);
            // The last round only weeds out symbols, since new ones could not be tried.
            pieces.for_each(|(_, piece)| counts.add(&compressor, piece, eighths < 8));
            compressor = Self::new(choose(counts.take_gains(&compressor.symbols)));
        }
        let mut piece_ends: Vec<_> =
            (1..=SAMPLE_PIECES).map(|piece| (sample.len() * piece / SAMPLE_PIECES) as u64).collect();
        let code_bytes = compressor.compress(&sample, &mut piece_ends).len();
        compressor.expansion_sixteenths = 16 * sample.len() / code_bytes;
        (compressor.expansion_sixteenths >= EXPANSION_SIXTEENTHS_MIN).then_some(compressor)
    }
}

/// Evenly spaced pieces of the values laid end to end.
fn sample(values: &[&[u8]], total_bytes: usize) -> Vec<u8> {
    let gap = (total_bytes / SAMPLE_PIECES).saturating_sub(PIECE_BYTES);
    let mut sample = Vec::with_capacity((SAMPLE_PIECES + 1) * PIECE_BYTES);
    let mut to_skip = 0;
    for mut value in values.iter().copied() {
        while to_skip < value.len() {
            let taken;
            let room = PIECE_BYTES - sample.len() % PIECE_BYTES;
            (taken, value) = value[to_skip..].split_at(room.min(value.len() - to_skip));
            sample.extend_from_slice(taken);
            to_skip = if taken.len() == room { gap } else { 0 };
        }
        to_skip -= value.len();
    }
    sample
}

struct Counts {
    singles: [u32; TOKENS],
    pairs: Vec<u16>,
    /// The entries of `pairs` that are not zero.
    seen_pairs: Vec<u32>,
}

impl Counts {
    fn add(&mut self, compressor: &Compressor, text: &[u8], with_pairs: bool) {
        let (mut at, mut previous) = (0, None);
        while at < text.len() {
            let (code, length) = compressor.longest_within(u64::from_le_bytes(load_padded(text, at)), text.len() - at);
            let byte = Token::from(text[at]);
            let token = if code == ESCAPE || length == 1 { byte } else { 256 + Token::from(code) };
            // The first byte alone is a candidate too, so that a symbol can be replaced by a better cut.
            for candidate in [token, byte].into_iter().take(if token == byte { 1 } else { 2 }) {
                self.singles[candidate] += 1;
                if let Some(previous) = previous.filter(|_| with_pairs) {
                    let pair: usize = previous * TOKENS + candidate;
                    if self.pairs[pair] == 0 {
                        self.seen_pairs.push(pair as u32);
                    }
                    self.pairs[pair] += 1;
                }
            }
            previous = Some(token);
            at += length;
        }
    }

    /// How much text each candidate symbol would cover. Resets the counts.
    fn take_gains(&mut self, symbols: &[Symbol]) -> HashMap<Symbol, u32> {
        let symbol_of =
            |token: Token| if token < 256 { Symbol { length: 1, word: token as u64 } } else { symbols[token - 256] };
        let mut gains = HashMap::with_capacity(2048);
        for (token, count) in self.singles.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
            let symbol = symbol_of(token);
            // A byte without a symbol costs two, and slows the decoder.
            let weight = if symbol.length == 1 { 8 } else { u32::from(symbol.length) };
            *gains.entry(symbol).or_default() += std::mem::take(count) * weight;
        }
        for pair in self.seen_pairs.drain(..).map(|pair| pair as usize) {
            let count = u32::from(std::mem::take(&mut self.pairs[pair]));
            let (first, second) = (symbol_of(pair / TOKENS), symbol_of(pair % TOKENS));
            if count > 2 && usize::from(first.length) < SYMBOL_BYTES_MAX {
                let length = (first.length + second.length).min(SYMBOL_BYTES_MAX as u8);
                let joined = Symbol { length, word: first.word | second.word << (8 * first.length) };
                *gains.entry(joined).or_default() += count * u32::from(length);
            }
        }
        gains
    }
}

fn choose(gains: HashMap<Symbol, u32>) -> Vec<Symbol> {
    let mut candidates: Vec<_> = gains.into_iter().map(|(symbol, gain)| (Reverse(gain), symbol)).collect();
    candidates.sort_unstable();
    let mut taken_slots = HashSet::with_capacity(SYMBOLS_MAX);
    let symbols = candidates.into_iter().map(|(_, symbol)| symbol);
    symbols.filter(|symbol| symbol.length < 3 || taken_slots.insert(long_slot(symbol.word))).take(SYMBOLS_MAX).collect()
}
