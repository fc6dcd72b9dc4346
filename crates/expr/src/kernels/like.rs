//! LIKE with a constant pattern. Where strings lie side by side, one search of their buffer for the pattern's
//! longest run of plain bytes rules out most rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use memchr::memmem::Finder;

use super::{Batch, strings};
use crate::like::{Pattern, Token};

pub(super) fn like(batch: &Batch<'_>, escape: Option<char>) -> Option<ArrayRef> {
    let (subjects, pattern) = (strings::views(batch, 0)?, Pattern::new(batch.constant(1)?.as_bytes()?, escape));
    let is_text = batch.expr.args()[0].ty().is_text();
    let mut runs = vec![Vec::new()];
    for token in pattern {
        match token {
            Token::Byte(byte) => runs.last_mut()?.push(byte),
            Token::AnyRun | Token::AnyOne => runs.push(Vec::new()),
        }
    }
    let (prefix, suffix) = (&runs[0][..], &runs[runs.len() - 1][..]);
    let inner: Vec<_> = runs.get(1..runs.len() - 1).unwrap_or_default().iter().map(Finder::new).collect();
    let is_plain = runs.len() > 1 && pattern.into_iter().all(|token| token != Token::AnyOne);
    let matches = |subject: &[u8]| {
        if !is_plain {
            return pattern.matches(subject, is_text);
        }
        // Most rows differ in the last byte, which is quicker to test than a call of memcmp.
        if suffix.last().is_some_and(|last| subject.last() != Some(last)) {
            return false;
        }
        let between = subject.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
        let after = |rest, run: &Finder<'_>| Some(<[u8]>::split_at(rest, run.find(rest)? + run.needle().len()).1);
        between.and_then(|between| inner.iter().try_fold(between, after)).is_some()
    };
    let longest = inner.iter().max_by_key(|run| run.needle().len()).filter(|run| run.needle().len() > 1);
    let length_min: usize = runs.iter().map(Vec::len).sum();
    let views = subjects.views();
    let truths = match longest.and_then(|run| Hits::search(&subjects, run)) {
        Some(hits) => BooleanBuffer::collect_bool(batch.rows, |row| {
            views[row] as u32 as usize >= length_min && hits.may_be_within(views[row]) && matches(subjects.value(row))
        }),
        None => {
            // A view holds its first four bytes.
            let shown = prefix.len().min(4);
            let starts_well =
                |view: u128| view.to_le_bytes()[4..8].iter().zip(&prefix[..shown]).all(|(byte, wanted)| byte == wanted);
            BooleanBuffer::collect_bool(batch.rows, |row| {
                views[row] as u32 as usize >= length_min && starts_well(views[row]) && matches(subjects.value(row))
            })
        }
    };
    Some(Arc::new(BooleanArray::new(truths, batch.nulls())))
}

/// For each buffer, a bit for each block of its bytes, set if the run starts there.
struct Hits(Vec<Vec<u64>>);

const BLOCK_BYTES: usize = 16;

impl Hits {
    /// `None` if searching the strings one by one is likely to be quicker.
    fn search(subjects: &BinaryViewArray, run: &Finder<'_>) -> Option<Self> {
        let buffers = subjects.data_buffers();
        let mut spans: Vec<Option<Range<usize>>> = vec![None; buffers.len()];
        let mut used_bytes = 0;
        for view in
            subjects.views().iter().map(|view| ByteView::from(*view)).filter(|view| view.length > MAX_INLINE_VIEW_LEN)
        {
            let (start, end) = (view.offset as usize, view.offset as usize + view.length as usize);
            let span = spans[view.buffer_index as usize].get_or_insert(start..end);
            *span = span.start.min(start)..span.end.max(end);
            used_bytes += view.length as usize;
        }
        if spans.iter().flatten().map(Range::len).sum::<usize>() > 2 * used_bytes {
            return None;
        }
        let mut hits_left = subjects.len() / 2;
        let search = |(buffer, span): (&arrow_buffer::Buffer, Option<Range<usize>>)| {
            let Range { mut start, end } = span.unwrap_or_default();
            let mut blocks = vec![0; end / BLOCK_BYTES / 64 + 2];
            while let Some(found) = buffer.get(start..end).and_then(|rest| run.find(rest)) {
                hits_left = hits_left.checked_sub(1)?;
                let block = (start + found) / BLOCK_BYTES;
                blocks[block / 64] |= 1 << (block % 64);
                start = (block + 1) * BLOCK_BYTES;
            }
            Some(blocks)
        };
        buffers.iter().zip(spans).map(search).collect::<Option<_>>().map(Self)
    }

    /// Strings held inline were not searched, and very long ones are not looked up.
    #[inline]
    fn may_be_within(&self, view: u128) -> bool {
        let view = ByteView::from(view);
        let first = view.offset as usize / BLOCK_BYTES;
        let count = (view.offset as usize + view.length as usize).div_ceil(BLOCK_BYTES) - first;
        if view.length <= MAX_INLINE_VIEW_LEN || count > 64 {
            return true;
        }
        let words = &self.0[view.buffer_index as usize][first / 64..];
        let window = (u128::from(words[0]) | u128::from(words[1]) << 64) >> (first % 64);
        window as u64 & u64::MAX >> (64 - count) != 0
    }
}
