//! Decodes text pages to Arrow views. Plain pages are shared as they are; FSST pages expand into one buffer.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use arrow_buffer::{Buffer, NullBuffer};
use coppice_simd::append_mapped;

use crate::error::{CodecError, Result, ensure};
use crate::fsst::SymbolTable;
use crate::input::load_padded;
use crate::lanes::Scale;
use crate::page::{NumberPage, Text, TextPage};
use crate::selection::Picked;
use crate::stream::StreamRead;
use crate::{LARGE_VALUE_BYTES, Page};

/// Arrow keeps a value up to this long inside its view.
pub(crate) const INLINE_BYTES: usize = 12;
/// A buffer of our own is closed at this size, far below the 32-bit offsets of views.
const OWN_BUFFER_BYTES: usize = 64 << 20;

const NOT_UTF8: &str = "text is not UTF-8";

/// Views that are valid for their buffers, and are UTF-8 if that was asked for.
pub(crate) struct Views {
    pub views: Vec<u128>,
    pub buffers: Vec<Buffer>,
    pub nulls: Option<NullBuffer>,
}

pub(crate) fn read_views(read: StreamRead, symbols: Option<&SymbolTable>, utf8: bool) -> Result<Views> {
    let mut builder =
        Builder { views: Vec::with_capacity(read.room()), buffers: Vec::new(), own: Vec::new(), own_index: None, utf8 };
    let rows = read.rows.len();
    let nulls = read.visit(|bytes, page, picked| {
        let page = TextPage::parse(page, symbols)?;
        if picked.is_rarer_than(2 * page.group_rows() + 2) {
            builder.append_each(&page, picked)
        } else {
            builder.append_range(bytes, &page, picked, rows)
        }
    })?;
    builder.close_own();
    Ok(Views { views: builder.views, buffers: builder.buffers, nulls })
}

/// Strings of zero bytes that are as long as the stored ones.
pub(crate) fn read_blanks(read: StreamRead, symbols: Option<&SymbolTable>) -> Result<Views> {
    /// `TextPage::parse` lets no longer value through.
    static ZEROS: LazyLock<Buffer> = LazyLock::new(|| Buffer::from_vec(vec![0_u8; 2 * LARGE_VALUE_BYTES]));
    let mut views = Vec::with_capacity(read.room());
    let nulls = read.visit(|_, page, picked| {
        // A view of zeros at the start of the first buffer is just its length.
        NumberPage::Packed(TextPage::parse(page, symbols)?.lengths).decode(picked, Scale::identity(), &mut views)
    })?;
    Ok(Views { views, buffers: vec![ZEROS.clone()], nulls })
}

/// The view of a value that fills buffer `index`.
pub(crate) fn view_of_large(value: &[u8], index: usize, utf8: bool) -> Result<u128> {
    ensure(!utf8 || simdutf8::basic::from_utf8(value).is_ok(), NOT_UTF8)?;
    Ok(arrow_array::builder::make_view(value, index as u32, 0))
}

struct Builder {
    views: Vec<u128>,
    buffers: Vec<Buffer>,
    /// Text that is not in a page as it stands, and the place kept for it in `buffers`.
    own: Vec<u8>,
    own_index: Option<usize>,
    utf8: bool,
}

impl Builder {
    /// Makes views for a stretch of rows, then drops the unwanted. `read_rows` is the length of the whole read.
    fn append_range(&mut self, bytes: &Page, page: &TextPage, picked: &Picked, read_rows: usize) -> Result<()> {
        let lengths = page.lengths.to_vec::<u32>(picked.rows.clone());
        let size = total(&lengths);
        let (first_view, is_first) = (self.views.len(), self.own.is_empty());
        match page.text(picked.rows.clone(), size, &mut self.own)? {
            Text::InPage(text) => {
                append_views(text, &lengths, self.buffers.len(), 0, self.utf8, &mut self.views)?;
                if lengths.iter().any(|&length| length as usize > INLINE_BYTES) {
                    self.buffers.push(bytes.slice_with_length(text.as_ptr().addr() - bytes.as_ptr().addr(), size));
                }
            }
            Text::Expanded(range) => {
                self.own.truncate(range.end);
                if is_first && !picked.is_rarer_than(4) {
                    // Guess from the first page, so that the buffer seldom moves.
                    let rest = size.saturating_mul(read_rows - lengths.len()) / lengths.len();
                    self.own.reserve((rest + rest / 8).min(OWN_BUFFER_BYTES / 8));
                }
                self.view_own(range.start, &lengths)?;
            }
        }
        picked.compact(&mut self.views, first_view);
        Ok(())
    }

    /// Copies a few scattered values, so that the rest of their page is neither decoded nor kept alive.
    fn append_each(&mut self, page: &TextPage, picked: &Picked) -> Result<()> {
        let (start, mut lengths, mut scratch) = (self.own.len(), Vec::new(), Vec::new());
        picked.try_for_each(|row| {
            let value = page.value(row, &mut scratch)?;
            self.own.extend_from_slice(value);
            lengths.push(value.len() as u32);
            Ok::<_, CodecError>(())
        })?;
        self.view_own(start, &lengths)
    }

    /// Makes views of the values that fill `own` from `start` on.
    fn view_own(&mut self, start: usize, lengths: &[u32]) -> Result<()> {
        let index = *self.own_index.get_or_insert_with(|| {
            self.buffers.push(Buffer::default());
            self.buffers.len() - 1
        });
        append_views(&self.own[start..], lengths, index, start, self.utf8, &mut self.views)?;
        if self.own.len() >= OWN_BUFFER_BYTES {
            self.close_own();
        }
        Ok(())
    }

    fn close_own(&mut self) {
        if let Some(index) = self.own_index.take() {
            self.buffers[index] = Buffer::from_vec(std::mem::take(&mut self.own));
        }
    }
}

fn total(lengths: &[u32]) -> usize {
    lengths.iter().map(|&length| length as usize).sum()
}

/// For each length up to 12, the bytes of a value that its view keeps.
const KEPT_BYTES: [(u32, u64); INLINE_BYTES + 1] = {
    let mut masks = [(0, 0); INLINE_BYTES + 1];
    let mut length = 0;
    while length <= INLINE_BYTES {
        let mask = (1_u128 << (8 * length)) - 1;
        masks[length] = (mask as u32, (mask >> 32) as u64);
        length += 1;
    }
    masks
};

/// Appends a view for each of the values that fill `text`, which starts at `offset` in buffer `index`.
fn append_views(
    text: &[u8],
    lengths: &[u32],
    index: usize,
    offset: usize,
    utf8: bool,
    views: &mut Vec<u128>,
) -> Result<()> {
    assert_eq!(total(lengths), text.len());
    ensure(offset + text.len() <= i32::MAX as usize, "a page holds too much text")?;
    let first_view = views.len();
    // A view is made from 12 bytes, whatever its length. For the last few values, those come from a padded copy.
    let (mut head_count, mut head_bytes) = (lengths.len(), text.len());
    while head_count > 0 && text.len() - head_bytes < INLINE_BYTES {
        head_count -= 1;
        head_bytes -= lengths[head_count] as usize;
    }
    let place = index as u64 | (offset as u64) << 32;
    let mut at = 0;
    append_mapped(&lengths[..head_count], views, move |length| {
        // SAFETY: `lengths` add up to the text, so this value starts at least 12 bytes before its end.
        let bytes = unsafe { text.as_ptr().add(at).cast::<[u8; INLINE_BYTES]>().read() };
        let view = make_view(bytes, length, place + ((at as u64) << 32));
        at += length as usize;
        view
    });
    for &length in &lengths[head_count..] {
        views.push(make_view(load_padded(text, head_bytes), length, place + ((head_bytes as u64) << 32)));
        head_bytes += length as usize;
    }
    if utf8 && !text.is_ascii() {
        // Every value is UTF-8 if the whole is, and no value starts in the middle of a character.
        let splits = |view: &u128| (view >> 32) as u8 & 0xc0 == 0x80;
        let any_splits = views[first_view..].iter().fold(false, |any, view| any | splits(view));
        ensure(!any_splits && simdutf8::basic::from_utf8(text).is_ok(), NOT_UTF8)?;
    }
    Ok(())
}

/// The view of a value that starts with `bytes`, and lies at `place`: a buffer's index, then an offset.
#[inline(always)]
fn make_view(bytes: [u8; INLINE_BYTES], length: u32, place: u64) -> u128 {
    let (prefix, rest) = (bytes.first_chunk().expect("4 of 12"), bytes.last_chunk().expect("8 of 12"));
    let (prefix_mask, rest_mask) = KEPT_BYTES[INLINE_BYTES.min(length as usize)];
    let low = u64::from(length) | u64::from(u32::from_le_bytes(*prefix) & prefix_mask) << 32;
    let high = select_unpredictable(length as usize > INLINE_BYTES, place, u64::from_le_bytes(*rest) & rest_mask);
    u128::from(low) | u128::from(high) << 64
}
