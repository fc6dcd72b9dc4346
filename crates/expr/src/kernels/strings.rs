//! Functions on arrays of strings, which are views into shared buffers.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryViewArray, BooleanArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};

use super::Batch;
use crate::function::RESULT_BYTES_MAX;

/// The argument at `index`, if it is an array of text or bytes.
pub(super) fn views(batch: &Batch<'_>, index: usize) -> Option<BinaryViewArray> {
    let array = batch.array(index)?;
    array.as_binary_view_opt().cloned().or_else(|| Some(array.as_string_view_opt()?.clone().to_binary_view()))
}

pub(crate) fn length(batch: &Batch<'_>) -> Option<ArrayRef> {
    batch.finish(views(batch, 0)?.lengths().map(i64::from).collect::<Vec<_>>(), batch.nulls())
}

pub(crate) fn measure(batch: &Batch<'_>, index: usize, measure: impl Fn(&[u8]) -> i64) -> Option<ArrayRef> {
    batch.finish(views(batch, index)?.bytes_iter().map(measure).collect::<Vec<_>>(), batch.nulls())
}

pub(crate) fn test_texts(batch: &Batch<'_>, test: impl Fn(&str) -> bool) -> Option<ArrayRef> {
    let texts = batch.array(0)?.as_string_view_opt()?;
    Some(Arc::new(BooleanArray::new(
        BooleanBuffer::collect_bool(batch.rows, |row| test(texts.value(row))),
        batch.nulls(),
    )))
}

/// The parts that `cut` picks, as views into the same buffers.
pub(crate) fn slice(batch: &Batch<'_>, cut: impl Fn(&[u8]) -> &[u8]) -> Option<ArrayRef> {
    let strings = views(batch, 0)?;
    let is_text = batch.expr.ty().is_text();
    // The strings of a dictionary lie in no order.
    let mut ahead = strings.bytes_iter().skip(16);
    let parts = strings.bytes_iter().zip(strings.views().iter()).map(|(whole, view)| {
        coppice_simd::prefetch(ahead.next().unwrap_or(whole).as_ptr());
        let part = cut(whole);
        let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        let is_boundary = |at: usize| !is_text || whole.get(at).is_none_or(|byte| byte & 0xC0 != 0x80);
        assert!(start <= whole.len() && part.len() <= whole.len() - start, "a slice lies within its string");
        assert!(is_boundary(start) && is_boundary(start + part.len()), "a slice of text is whole characters");
        // If the part is too long to be held inline, so was the whole, whose view then names a buffer.
        let view = ByteView::from(*view);
        make_view(part, view.buffer_index, view.offset.wrapping_add(start as u32))
    });
    let (parts, buffers) = (parts.collect(), strings.data_buffers().to_vec());
    #[allow(unsafe_code)]
    // SAFETY: each view is of a part of a valid string in these buffers, cut at characters if it is text.
    Some(unsafe { assemble(batch, parts, buffers, batch.nulls()) })
}

/// The strings that `write` appends to one buffer, for each row whose arguments are not NULL.
pub(super) fn build(batch: &Batch<'_>, mut write: impl FnMut(usize, &mut Vec<u8>) -> Option<()>) -> Option<ArrayRef> {
    let nulls = batch.nulls();
    let input_bytes: usize = (0..batch.args.len())
        .filter_map(|index| views(batch, index))
        .map(|strings| strings.lengths().map(|length| length as usize).sum::<usize>())
        .sum();
    let (mut views, mut buffer) =
        (Vec::with_capacity(batch.rows), Vec::with_capacity(input_bytes.min(RESULT_BYTES_MAX)));
    let is_text = batch.expr.ty().is_text();
    let mut starts_are_characters = true;
    for row in 0..batch.rows {
        let start = buffer.len();
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(row, &mut buffer)?;
        }
        if buffer.len() == start {
            views.push(0);
            continue;
        }
        if buffer.len() > RESULT_BYTES_MAX {
            return None;
        }
        starts_are_characters &= buffer[start] & 0xC0 != 0x80;
        views.push(make_view(&buffer[start..], 0, start as u32));
    }
    if is_text && !(starts_are_characters && simdutf8::basic::from_utf8(&buffer).is_ok()) {
        return None;
    }
    let is_all_inline = views.iter().all(|view| *view as u32 <= MAX_INLINE_VIEW_LEN);
    let buffers = if is_all_inline { Vec::new() } else { vec![Buffer::from_vec(buffer)] };
    #[allow(unsafe_code)]
    // SAFETY: the views tile the buffer, which for text was just found to be UTF-8 cut at characters.
    Some(unsafe { assemble(batch, views, buffers, nulls) })
}

/// The result, without Arrow's check of each string.
///
/// # Safety
/// The views must be well formed and within `buffers`, and if the result is text, each must be of UTF-8.
#[allow(unsafe_code)]
unsafe fn assemble(batch: &Batch<'_>, views: Vec<u128>, buffers: Vec<Buffer>, nulls: Option<NullBuffer>) -> ArrayRef {
    // SAFETY: the caller vouches for the views.
    unsafe {
        let strings = BinaryViewArray::new_unchecked(views.into(), buffers, nulls);
        if batch.expr.ty().is_text() { Arc::new(strings.to_string_view_unchecked()) } else { Arc::new(strings) }
    }
}

pub(crate) fn rewrite(batch: &Batch<'_>, write: impl Fn(&[u8], &mut Vec<u8>)) -> Option<ArrayRef> {
    let strings = views(batch, 0)?;
    build(batch, |row, out| {
        write(strings.value(row), out);
        Some(())
    })
}

pub(crate) fn concat(batch: &Batch<'_>) -> Option<ArrayRef> {
    let constant = |index| batch.constant(index).and_then(|value| value.as_bytes()).unwrap_or_default();
    let parts: Vec<_> = (0..batch.args.len()).map(|index| (views(batch, index), constant(index))).collect();
    build(batch, |row, out| {
        for (strings, constant) in &parts {
            match strings {
                Some(strings) if strings.views()[row] as u32 == 0 => {}
                Some(strings) => out.extend_from_slice(strings.value(row)),
                None => out.extend_from_slice(constant),
            }
        }
        (out.len() <= RESULT_BYTES_MAX).then_some(())
    })
}
