//! A page of byte strings: their lengths, then their bytes back to back, plain or as FSST codes.
//!
//! Rows form groups of a power of two. A checkpoint gives where each group's bytes start, so one value costs a short
//! sum of lengths, and with FSST the expansion of one group.

use std::ops::Range;

use arrow_buffer::NullBuffer;

use super::{CHECKPOINT_SHIFT_MAX, OpenPage, PAGE_BYTES, WrittenPage};
use crate::LARGE_VALUE_BYTES;
use crate::error::{CodecError, Result, ensure};
use crate::fsst::{Compressor, SymbolTable};
use crate::input::{Input, put_count};
use crate::packed::Packed;

const PLAIN: u8 = 3;
const FSST: u8 = 4;

/// About how much text lies between checkpoints.
const GROUP_BYTES: usize = 256;
const GROUP_SHIFT_MAX: usize = 5;

const OUTSIDE_PAGE: CodecError = CodecError::Damaged("a string lies outside its page");

pub(crate) fn write_text_pages(
    values: &[&[u8]],
    nulls: Option<&NullBuffer>,
    compressor: Option<&Compressor>,
) -> Vec<WrittenPage> {
    let text_bytes = compressor.map_or(PAGE_BYTES, |compressor| compressor.text_bytes_for(PAGE_BYTES));
    let (mut pages, mut text, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
    for (row, value) in values.iter().enumerate() {
        text.extend_from_slice(value);
        lengths.push(value.len() as u64);
        if text.len() + lengths.len() / 2 >= text_bytes || row + 1 == values.len() {
            let encoding = if compressor.is_some() { FSST } else { PLAIN };
            let rows = row + 1 - lengths.len()..row + 1;
            let mut page = WrittenPage::start(encoding, nulls, rows, text.len().min(PAGE_BYTES) + lengths.len());
            write_body(&text, &lengths, compressor, &mut page.bytes);
            pages.push(page);
            text.clear();
            lengths.clear();
        }
    }
    pages
}

fn write_body(text: &[u8], lengths: &[u64], compressor: Option<&Compressor>, out: &mut Vec<u8>) {
    let shift = if compressor.is_none() && lengths.iter().all(|&length| length == lengths[0]) {
        CHECKPOINT_SHIFT_MAX // Equal lengths are summed by one multiplication.
    } else {
        let group_rows = GROUP_BYTES * lengths.len() / text.len().max(1);
        (group_rows.max(1).ilog2() as usize).min(GROUP_SHIFT_MAX)
    };
    let mut group_ends: Vec<u64> = Vec::with_capacity((lengths.len() >> shift) + 1);
    for group in lengths.chunks(1 << shift) {
        group_ends.push(group_ends.last().unwrap_or(&0) + group.iter().sum::<u64>());
    }
    let codes = compressor.map(|compressor| compressor.compress(text, &mut group_ends));
    Packed::write(lengths, out);
    put_count(out, shift);
    if let [checkpoints @ .., _] = &group_ends[..]
        && !checkpoints.is_empty()
    {
        Packed::write(checkpoints, out);
    }
    out.extend_from_slice(codes.as_deref().unwrap_or(text));
}

pub(crate) struct TextPage<'a> {
    pub lengths: Packed<'a>,
    shift: usize,
    group_count: usize,
    /// Where each group but the first starts in `stored`.
    checkpoints: Packed<'a>,
    stored: &'a [u8],
    symbols: Option<&'a SymbolTable>,
}

impl<'a> TextPage<'a> {
    #[inline]
    pub fn parse(page: &OpenPage<'a>, symbols: Option<&'a SymbolTable>) -> Result<Self> {
        let symbols = match page.encoding {
            PLAIN => None,
            FSST if symbols.is_some() => symbols,
            FSST => return Err(CodecError::Damaged("a page needs symbols that its head lacks")),
            _ => return Err(page.unknown_encoding()),
        };
        let mut input = Input(page.body);
        let lengths = Packed::parse(&mut input, page.row_count)?;
        // The header bounds lengths loosely: by a base and a span, each below the limit.
        ensure(lengths.is_at_most(2 * LARGE_VALUE_BYTES as u64), "a string is too long for a page")?;
        let shift = input.count(CHECKPOINT_SHIFT_MAX)?;
        let group_count = page.row_count.div_ceil(1 << shift);
        let checkpoints = if group_count > 1 { Packed::parse(&mut input, group_count - 1)? } else { Packed::default() };
        Ok(Self { lengths, shift, group_count, checkpoints, stored: input.0, symbols })
    }

    pub fn group_rows(&self) -> usize {
        1 << self.shift.min(GROUP_SHIFT_MAX)
    }

    #[inline]
    pub fn value<'s>(&self, row: usize, scratch: &'s mut Vec<u8>) -> Result<&'s [u8]>
    where
        'a: 's,
    {
        scratch.clear();
        match self.text(row..row + 1, self.lengths.get(row) as usize, scratch)? {
            Text::InPage(text) => Ok(text),
            Text::Expanded(range) => Ok(&scratch[range]),
        }
    }

    /// Finds the text of `rows`, whose lengths add up to `size`. FSST codes are expanded onto `expanded`.
    #[inline]
    pub fn text(&self, rows: Range<usize>, size: usize, expanded: &mut Vec<u8>) -> Result<Text<'a>> {
        let first_group = rows.start >> self.shift;
        let groups = self.group_start(first_group)..self.group_start(rows.end.div_ceil(1 << self.shift));
        let stored = self.stored.get(groups).ok_or(OUTSIDE_PAGE)?;
        let skipped = self.lengths.sum(first_group << self.shift..rows.start) as usize;
        let Some(symbols) = self.symbols else {
            return stored.get(skipped..skipped + size).map(Text::InPage).ok_or(OUTSIDE_PAGE);
        };
        let start = expanded.len() + skipped;
        symbols.expand(stored, expanded)?;
        if start + size <= expanded.len() { Ok(Text::Expanded(start..start + size)) } else { Err(OUTSIDE_PAGE) }
    }

    #[inline]
    fn group_start(&self, group: usize) -> usize {
        match group {
            0 => 0,
            _ if group == self.group_count => self.stored.len(),
            _ => self.checkpoints.get(group - 1) as usize,
        }
    }
}

/// Where the text of some rows is.
pub(crate) enum Text<'a> {
    InPage(&'a [u8]),
    Expanded(Range<usize>),
}
