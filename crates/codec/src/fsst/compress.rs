//! Turns text into FSST codes by taking the longest symbol at each position.

use std::hint::select_unpredictable;
use std::ops::Range;

use coppice_simd::vectorised;

use super::{ESCAPE, Symbol, SymbolTable, WORD_BYTES};
use crate::input::load_padded;

const LONG_SLOTS: usize = 2048;
const LANES: usize = 4;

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
        assert!(group_ends.is_sorted() && group_ends.last() == Some(&(text.len() as u64)));
        // A byte of text takes at most two of codes, so each lane can write at twice the offset that it starts from.
        let mut room = vec![0; 2 * text.len()];
        let mut lanes: [Lane; LANES] = std::array::from_fn(|lane| {
            let groups = group_ends.len() * lane / LANES..group_ends.len() * (lane + 1) / LANES;
            let start = groups.start.checked_sub(1).map_or(0, |before| group_ends[before] as usize);
            let end = if groups.is_empty() { start } else { group_ends[groups.start] as usize };
            Lane { read: start, written: 2 * start, end, groups }
        });
        let starts = lanes.clone();
        while lanes.iter().any(|lane| !lane.groups.is_empty()) {
            if lanes.iter().all(|lane| !lane.groups.is_empty()) {
                self.advance(&mut lanes, text, &mut room);
            } else {
                lanes.iter_mut().for_each(|lane| self.advance(std::array::from_mut(lane), text, &mut room));
            }
            for lane in lanes.iter_mut().filter(|lane| lane.is_near_end() && !lane.groups.is_empty()) {
                self.finish_group(lane, text, &mut room, group_ends);
            }
        }
        let mut size = 0;
        for (start, lane) in starts.into_iter().zip(lanes) {
            room.copy_within(start.written..lane.written, size);
            group_ends[start.groups].iter_mut().for_each(|end| *end -= (start.written - size) as u64);
            size += lane.written - start.written;
        }
        room.truncate(size);
        room
    }

    /// Takes a symbol from each lane in turn, until one is near the end of its group.
    #[inline(always)]
    fn advance<const N: usize>(&self, lanes: &mut [Lane; N], text: &[u8], room: &mut [u8]) {
        assert!(lanes.iter().all(|lane| lane.end <= text.len() && lane.written <= 2 * lane.read));
        assert!(room.len() >= 2 * text.len());
        vectorised(
            #[inline(always)]
            move || {
                let mut places = lanes.each_ref().map(|lane| (lane.read, lane.written));
                while (0..N).all(|index| places[index].0 + WORD_BYTES <= lanes[index].end) {
                    // All loads go before all stores, as in `SymbolTable::expand`.
                    let mut found = [(0, 0); N];
                    for ((read, _), found) in places.iter_mut().zip(&mut found) {
                        // SAFETY: a word of text remains.
                        let word = u64::from_le_bytes(unsafe { text.as_ptr().add(*read).cast::<[u8; 8]>().read() });
                        let (code, length) = self.longest(word);
                        *found = (code, word as u8);
                        *read += length;
                    }
                    for ((_, written), (code, byte)) in places.iter_mut().zip(found) {
                        // SAFETY: `written` stays at most twice `read`.
                        unsafe { room.as_mut_ptr().add(*written).cast::<[u8; 2]>().write([code, byte]) };
                        *written += 1 + usize::from(code == ESCAPE);
                    }
                }
                for (lane, place) in lanes.iter_mut().zip(places) {
                    (lane.read, lane.written) = place;
                }
            },
        );
    }

    fn finish_group(&self, lane: &mut Lane, text: &[u8], room: &mut [u8], group_ends: &mut [u64]) {
        while lane.read < lane.end {
            let word = u64::from_le_bytes(load_padded(text, lane.read));
            let (code, length) = self.longest_within(word, lane.end - lane.read);
            room[lane.written..lane.written + 2].copy_from_slice(&[code, word as u8]);
            lane.written += 1 + usize::from(code == ESCAPE);
            lane.read += length;
        }
        group_ends[lane.groups.start] = lane.written as u64;
        lane.groups.start += 1;
        if !lane.groups.is_empty() {
            lane.end = group_ends[lane.groups.start] as usize;
        }
    }
}

/// Each lookup waits for the one before it, so a page is compressed as several lanes whose lookups overlap.
#[derive(Clone)]
struct Lane {
    /// The groups still to finish, and where the first of them ends.
    groups: Range<usize>,
    end: usize,
    read: usize,
    written: usize,
}

impl Lane {
    fn is_near_end(&self) -> bool {
        self.read + WORD_BYTES > self.end
    }
}
