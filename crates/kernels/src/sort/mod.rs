//! Sorts rows by any keys, on all cores.
//!
//! A row's keys are read as one string of bits in which each column takes only the bits that its range needs. An
//! entry is a word with the next bits of that string, a digit, above the row's number. Entries are sorted as plain
//! integers, and those that tie get their next digit. So later keys, and the tails of strings, are read only for the
//! rows that need them, and only the ties that touch the wanted ranks are ever settled.

mod digits;
mod words;

use std::ops::Range;

use arrow_schema::SortOptions;
use digits::{Digit, Digits, Place};
use rayon::prelude::*;

use crate::KeyColumn;
use crate::columns::TASK_ROWS;

/// What `sort` allocates for each row at most.
pub const SORT_BYTES_PER_ROW: usize = 20;
/// How many ties ahead the keys are asked for, since their rows lie anywhere in memory.
const PREFETCH_TIES: usize = 6;

/// Entries whose keys are equal before `place`.
struct Tie {
    entries: Range<usize>,
    place: Place,
}

/// The numbers of the rows that take the `wanted` ranks, in order. Equal rows keep their order.
pub fn sort(keys: &[(KeyColumn, SortOptions)], row_count: u32, wanted: Range<usize>) -> Vec<u32> {
    let wanted = wanted.start..wanted.end.min(row_count as usize);
    if wanted.is_empty() {
        return Vec::new();
    }
    let digits = Digits::new(keys, row_count);
    let mut entries: Vec<u64> = (0..row_count).into_par_iter().with_min_len(TASK_ROWS).map(u64::from).collect();
    let mut large = Vec::from_iter(digits.first().map(|place| Tie { entries: 0..entries.len(), place }));
    while let Some(Tie { entries: range, place }) = large.pop() {
        let digit = digits.fill(&mut entries[range.clone()], place);
        let sorted = words::sort(&mut entries[range.clone()], digits.row_bits(), relative(&wanted, range.start));
        if !digit.is_last() {
            let sorted = range.start + sorted.start..range.start + sorted.end;
            let pieces = split_between_ties(&mut entries, sorted, digits.row_bits());
            let settle = |(start, piece)| settle_small_ties(&digits, &digit, piece, start, &wanted);
            large.extend(pieces.into_par_iter().map(settle).collect::<Vec<_>>().into_iter().flatten());
        }
    }
    entries[wanted].par_iter().with_min_len(TASK_ROWS).map(|entry| digits.row(*entry) as u32).collect()
}

fn relative(range: &Range<usize>, origin: usize) -> Range<usize> {
    range.start.saturating_sub(origin)..range.end.saturating_sub(origin)
}

fn overlap(left: &Range<usize>, right: &Range<usize>) -> bool {
    left.start < right.end && right.start < left.end
}

/// Pieces of the `sorted` entries, each after its start, that fit a core's cache unless one tie does not.
fn split_between_ties(entries: &mut [u64], sorted: Range<usize>, row_bits: u32) -> Vec<(usize, &mut [u64])> {
    let (mut start, mut rest, mut pieces) = (sorted.start, &mut entries[sorted], Vec::new());
    while !rest.is_empty() {
        let last = rest[rest.len().min(TASK_ROWS / 4) - 1] >> row_bits;
        let (piece, after) = rest.split_at_mut(rest.partition_point(|entry| entry >> row_bits <= last));
        let length = piece.len();
        pieces.push((start, piece));
        (start, rest) = (start + length, after);
    }
    pieces
}

/// Finishes a piece that is in order by `digit`, apart from the ties that deserve all cores, which it returns.
fn settle_small_ties(
    digits: &Digits<'_>,
    digit: &Digit,
    piece: &mut [u64],
    start: usize,
    wanted: &Range<usize>,
) -> Vec<Tie> {
    let wanted = relative(wanted, start);
    let find_ties = |piece: &[u64], range: Range<usize>, digit: &Digit, ties: &mut Vec<Tie>| {
        let mut end = range.start;
        for equal in piece[range].chunk_by(|left, right| (left ^ right) >> digits.row_bits() == 0) {
            let entries = end..end + equal.len();
            end = entries.end;
            if equal.len() > 1 && overlap(&entries, &wanted) {
                ties.extend(digit.next(equal[0]).map(|place| Tie { entries, place }));
            }
        }
    };
    let mut ties = Vec::new();
    find_ties(piece, 0..piece.len(), digit, &mut ties);
    let large = ties.extract_if(.., |tie| tie.entries.len() > 2 * TASK_ROWS);
    let large = large.map(|tie| Tie { entries: tie.entries.start + start..tie.entries.end + start, ..tie }).collect();
    while !ties.is_empty() {
        let round = std::mem::take(&mut ties);
        for (index, Tie { entries: range, place }) in round.iter().enumerate() {
            if let Some(ahead) = round.get(index + PREFETCH_TIES) {
                digits.prefetch(&piece[ahead.entries.clone()], ahead.place);
            }
            let digit = digits.fill(&mut piece[range.clone()], *place);
            let sorted = words::sort(&mut piece[range.clone()], digits.row_bits(), relative(&wanted, range.start));
            if !digit.is_last() {
                find_ties(piece, range.start + sorted.start..range.start + sorted.end, &digit, &mut ties);
            }
        }
    }
    large
}
