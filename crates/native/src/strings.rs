//! Strings, each a varint length and its bytes, to Arrow's views.
//!
//! The inner loop makes no call and no check for room. A short string becomes its view by one wide load and a mask, and
//! a long one is copied in wide steps that may overrun it. The outer loop refills the window and finds room for all of it.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer};

use crate::input::{Input, PADDING_BYTES, varint};
use crate::{Error, Result};

const INLINE_BYTES_MAX: usize = 12;
const COPY_BYTES: usize = PADDING_BYTES;
/// Each buffer is twice the last, up to this.
const BUFFER_BYTES_MAX: usize = 4 << 20;
/// The high bit of each of a short string's bytes, in its view.
const HIGH_BITS: u128 = 0x8080_8080_8080_8080_8080_8080 << 32;
/// For each length, the bits of a view that hold the string.
const MASKS: [u128; INLINE_BYTES_MAX + 1] = {
    let (mut masks, mut length) = ([0; INLINE_BYTES_MAX + 1], 1);
    while length <= INLINE_BYTES_MAX {
        masks[length] = ((1 << (8 * length)) - 1) << 32;
        length += 1;
    }
    masks
};

#[derive(Default)]
struct Strings {
    views: Vec<u128>,
    full: Vec<Buffer>,
    /// Long strings, end to end.
    open: Vec<u8>,
    has_bad_text: bool,
}

/// The next `count` strings, as text if they are all UTF-8 and otherwise as bytes.
pub(crate) fn read(input: &mut Input, count: usize, nulls: Option<NullBuffer>, bytes_max: usize) -> Result<ArrayRef> {
    input.charge(count, size_of::<u128>())?;
    let mut strings = Strings { views: Vec::with_capacity(count), ..Strings::default() };
    while strings.views.len() < count {
        let (length, prefix_bytes) = input.peek_varint()?;
        if length > bytes_max {
            return Err(Error::StringTooLong { column: String::new(), row: strings.views.len() });
        }
        let window = input.padded(prefix_bytes + length)?;
        strings.make_room(window.len());
        let (first_view, first_byte) = (strings.views.len(), strings.open.len());
        let (taken, may_be_bad) = strings.copy(window, count);
        strings.has_bad_text = strings.has_bad_text
            || simdutf8::basic::from_utf8(&strings.open[first_byte..]).is_err()
            || (may_be_bad && !strings.views[first_view..].iter().all(starts_as_text));
        input.advance(taken);
        input.charge(strings.open.len() - first_byte, 1)?;
    }
    Ok(strings.finish(nulls))
}

pub(crate) fn skip(input: &mut Input, mut count: usize) -> Result<()> {
    while count > 0 {
        let (window, mut at) = (input.padded(1)?, 0);
        let end = window.len() - PADDING_BYTES;
        while count > 0 && at + usize::from(window[at]) < end && window[at] < 0x80 {
            (at, count) = (at + 1 + usize::from(window[at]), count - 1);
        }
        input.advance(at);
        if count > 0 {
            let length = input.varint()?;
            input.pass(length, |_| ())?;
            count -= 1;
        }
    }
    Ok(())
}

/// Whether a short string is UTF-8, or a long one starts at a character. Long strings lie end to end, so if each starts
/// at one and all together are UTF-8, each is.
fn starts_as_text(view: &u128) -> bool {
    let (length, bytes) = (*view as u32 as usize, view.to_le_bytes());
    match length {
        ..=INLINE_BYTES_MAX => view & HIGH_BITS == 0 || str::from_utf8(&bytes[4..4 + length]).is_ok(),
        _ => bytes[4] & 0xc0 != 0x80,
    }
}

impl Strings {
    /// Views can point into several buffers, so growing needs no copy.
    fn make_room(&mut self, bytes: usize) {
        if self.open.capacity() - self.open.len() < bytes {
            let next = Vec::with_capacity(bytes.max(BUFFER_BYTES_MAX.min(2 * self.open.capacity())));
            let full = std::mem::replace(&mut self.open, next);
            self.full.extend((!full.is_empty()).then(|| Buffer::from_vec(full)));
        }
    }

    /// Takes the strings that lie wholly before the window's padding, until there are `count`. Gives how many bytes
    /// they took, and whether any view has a byte of a string that is not ASCII.
    fn copy(&mut self, window: &[u8], count: usize) -> (usize, bool) {
        let (end, rows_before, bytes_before) = (window.len() - PADDING_BYTES, self.views.len(), self.open.len());
        let views = &mut self.views.spare_capacity_mut()[..count - rows_before];
        let (room, buffer) = (self.open.spare_capacity_mut(), self.full.len() as u128);
        let (mut at, mut row, mut written, mut seen) = (0, 0, 0, 0);
        while row < views.len() && at < end {
            let next: &[u8; 17] = window[at..].first_chunk().expect("the window is padded");
            let length = usize::from(next[0]);
            if next[..8] == [0; 8] && at + 8 <= end && row + 8 <= views.len() {
                views[row..row + 8].write_copy_of_slice(&[0; 8]);
                (at, row) = (at + 8, row + 8);
                continue;
            }
            if length <= INLINE_BYTES_MAX {
                if at + length >= end {
                    break;
                }
                let bytes = u128::from_le_bytes(*next.last_chunk().expect("a length and 16 bytes"));
                let view = bytes << 32 & MASKS[length] | length as u128;
                views[row].write(view);
                (at, row, seen) = (at + 1 + length, row + 1, seen | view);
                continue;
            }
            let Some((length, prefix_bytes)) = varint(next) else { break };
            let start = at + prefix_bytes;
            if start.saturating_add(length) > end {
                break;
            }
            let head = u128::from_le_bytes(*window[start..].first_chunk().expect("the window is padded")) << 32;
            // A varint can be longer than it need be, so the string may be short after all.
            if length <= INLINE_BYTES_MAX {
                views[row].write(head & MASKS[length] | length as u128);
            } else {
                for offset in (0..length).step_by(COPY_BYTES) {
                    room[written + offset..][..COPY_BYTES].write_copy_of_slice(&window[start + offset..][..COPY_BYTES]);
                }
                let place = buffer | ((bytes_before + written) as u128) << 32;
                views[row].write(length as u128 | head & MASKS[4] | place << 64);
                written += length;
            }
            (at, row, seen) = (start + length, row + 1, seen | head);
        }
        // SAFETY: the loop wrote the first `row` spare views and at least the first `written` spare bytes.
        unsafe {
            self.views.set_len(rows_before + row);
            self.open.set_len(bytes_before + written);
        }
        (at, seen & HIGH_BITS != 0)
    }

    fn finish(mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.views.len()), "a NULL flag for each string");
        self.full.extend((!self.open.is_empty()).then(|| Buffer::from_vec(self.open)));
        // SAFETY: `copy` makes each view of a string's length and either its bytes padded with zeros, or its first four
        // bytes and its place in the buffer that it was copied to.
        let bytes =
            unsafe { BinaryViewArray::new_unchecked(self.views.into(), Arc::<[Buffer]>::from(self.full), nulls) };
        if self.has_bad_text {
            return Arc::new(bytes);
        }
        // SAFETY: `read` has checked that every string is UTF-8.
        Arc::<StringViewArray>::new(unsafe { bytes.to_string_view_unchecked() })
    }
}
