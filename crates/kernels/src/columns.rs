//! Keeping many batches as single columns, and picking rows from those.

use std::mem::MaybeUninit;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryViewArray, GenericByteViewArray, PrimitiveArray, UInt32Array,
    downcast_primitive_array,
};
use arrow_buffer::{Buffer, NullBuffer, NullBufferBuilder};
use arrow_schema::{ArrowError, DataType};
use rayon::prelude::*;

/// Fewer rows than this are not worth handing to another core.
pub(crate) const TASK_ROWS: usize = 1 << 15;
/// A string of at most this length lies in its view.
pub(crate) const INLINE_BYTES_MAX: usize = 12;

/// Lets go of the strings that no row uses, if they are most of what the column holds.
pub fn compact(column: &ArrayRef) -> ArrayRef {
    without_waste(column, |held_bytes, used_bytes| held_bytes > 2 * used_bytes)
}

/// The column with no more bytes of strings than its rows have.
pub fn trim(column: &ArrayRef) -> ArrayRef {
    without_waste(column, |held_bytes, used_bytes| held_bytes > used_bytes)
}

fn without_waste(column: &ArrayRef, is_wasteful: fn(usize, usize) -> bool) -> ArrayRef {
    fn copied<T: ByteViewType>(
        array: &GenericByteViewArray<T>,
        is_wasteful: fn(usize, usize) -> bool,
    ) -> Option<ArrayRef> {
        let held_bytes = buffer_bytes(array.data_buffers());
        (held_bytes > 0 && is_wasteful(held_bytes, array.total_buffer_bytes_used())).then(|| Arc::new(array.gc()) as _)
    }
    let copy = match column.data_type() {
        DataType::Utf8View => copied(column.as_string_view(), is_wasteful),
        DataType::BinaryView => copied(column.as_binary_view(), is_wasteful),
        _ => None,
    };
    copy.unwrap_or_else(|| column.clone())
}

/// About how much memory the column keeps in use.
pub fn held_bytes(column: &ArrayRef) -> usize {
    match strings_of(column) {
        Some(strings) => size_of::<u128>() * column.len() + buffer_bytes(strings.data_buffers()),
        None => column.data_type().primitive_width().unwrap_or(1) * column.len(),
    }
}

fn strings_of(column: &ArrayRef) -> Option<BinaryViewArray> {
    let text = column.as_string_view_opt().map(|text| text.clone().to_binary_view());
    text.or_else(|| column.as_binary_view_opt().cloned())
}

fn buffer_bytes(buffers: &[Buffer]) -> usize {
    buffers.iter().map(Buffer::capacity).sum()
}

pub(crate) fn are_same(buffers: &[Buffer], others: &[Buffer]) -> bool {
    buffers.len() == others.len() && buffers.iter().zip(others).all(|(buffer, other)| buffer.ptr_eq(other))
}

/// Keeps one column of many batches. Batches in a row often share their strings, as those of one dictionary do, so
/// the buffers are judged by all that is kept and not by one batch.
#[derive(Clone, Default)]
pub struct Keeper {
    last_buffers: Vec<Buffer>,
    held_bytes: usize,
    used_bytes: usize,
}

impl Keeper {
    /// What to keep of `column`, and the memory that this adds. Its strings are copied if the buffers kept would
    /// otherwise be more than twice their size and `slack_bytes`.
    pub fn keep(&mut self, column: &ArrayRef, slack_bytes: usize) -> (ArrayRef, usize) {
        let Some(strings) = strings_of(column) else { return (column.clone(), held_bytes(column)) };
        let (buffers, used_bytes) = (strings.data_buffers(), strings.total_buffer_bytes_used());
        let new_bytes = if are_same(buffers, &self.last_buffers) { 0 } else { buffer_bytes(buffers) };
        self.used_bytes += used_bytes;
        let (kept, added_bytes) = if new_bytes > 0 && self.held_bytes + new_bytes > 2 * self.used_bytes + slack_bytes {
            (trim(column), used_bytes)
        } else {
            self.last_buffers = buffers.to_vec();
            (column.clone(), new_bytes)
        };
        self.held_bytes += added_bytes;
        (kept, size_of::<u128>() * column.len() + added_bytes)
    }
}

/// One column of all the rows of `parts`, copied on all cores. Long strings stay where they are.
pub fn concat(parts: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    let [first, _, ..] = parts else { return concat_on_one_core(parts) };
    let first = first.as_ref();
    downcast_primitive_array! {
        first => Ok(concat_numbers(first, parts)),
        DataType::Utf8View => Ok(concat_views(parts.iter().map(AsArray::as_string_view).collect(), concat_nulls(parts))),
        DataType::BinaryView => Ok(concat_views(parts.iter().map(AsArray::as_binary_view).collect(), concat_nulls(parts))),
        _ => concat_on_one_core(parts),
    }
}

fn concat_on_one_core(parts: &[ArrayRef]) -> Result<ArrayRef, ArrowError> {
    arrow_select::concat::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

fn concat_numbers<T: ArrowPrimitiveType>(first: &PrimitiveArray<T>, parts: &[ArrayRef]) -> ArrayRef {
    let slices: Vec<&[T::Native]> = parts.iter().map(|part| &part.as_primitive::<T>().values()[..]).collect();
    let values = concat_slices(&slices, |_, value| value);
    Arc::new(PrimitiveArray::<T>::new(values.into(), concat_nulls(parts)).with_data_type(first.data_type().clone()))
}

fn concat_views<T: ByteViewType>(parts: Vec<&GenericByteViewArray<T>>, nulls: Option<NullBuffer>) -> ArrayRef {
    let (mut buffers, mut first_buffers) = (Vec::new(), Vec::new());
    for alike in parts.chunk_by(|left, right| are_same(left.data_buffers(), right.data_buffers())) {
        first_buffers.extend(alike.iter().map(|_| (buffers.len() as u128) << 64));
        buffers.extend_from_slice(alike[0].data_buffers());
    }
    let slices: Vec<&[u128]> = parts.iter().map(|part| &part.views()[..]).collect();
    let views =
        concat_slices(
            &slices,
            |part, view| {
                if view as u32 as usize > INLINE_BYTES_MAX { view + first_buffers[part] } else { view }
            },
        );
    // SAFETY: each view is a valid one whose buffer index has moved with its buffer.
    Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers, nulls) })
}

/// `change` is given each value after the index of its slice.
fn concat_slices<T: Copy + Send + Sync>(slices: &[&[T]], change: impl Fn(usize, T) -> T + Sync) -> Vec<T> {
    let length = slices.iter().map(|slice| slice.len()).sum();
    let mut all = Vec::with_capacity(length);
    let mut rest: &mut [MaybeUninit<T>] = &mut all.spare_capacity_mut()[..length];
    let targets: Vec<_> = slices.iter().filter_map(|slice| rest.split_off_mut(..slice.len())).collect();
    let slices_per_task = slices.len().div_ceil(length / TASK_ROWS + 1);
    targets.into_par_iter().enumerate().with_min_len(slices_per_task).for_each(|(index, target)| {
        for (slot, value) in target.iter_mut().zip(slices[index]) {
            slot.write(change(index, *value));
        }
    });
    // SAFETY: the targets cover the first `length` slots, and each was filled from a slice of its own length.
    unsafe { all.set_len(length) };
    all
}

fn concat_nulls(parts: &[ArrayRef]) -> Option<NullBuffer> {
    let mut all = NullBufferBuilder::new(0);
    for part in parts {
        match part.nulls() {
            Some(nulls) => all.append_buffer(nulls),
            None => all.append_n_non_nulls(part.len()),
        }
    }
    all.finish()
}

/// The values at `rows`, and NULL where a row is NULL.
pub fn gather(column: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    if rows.len() > 4 * TASK_ROWS {
        let starts = (0..rows.len()).into_par_iter().step_by(TASK_ROWS);
        let parts = starts.map(|start| gather(column, &rows.slice(start, TASK_ROWS.min(rows.len() - start))));
        return concat(&parts.collect::<Result<Vec<_>, _>>()?);
    }
    // Arrow would hand the whole list of buffers to each result, and to each result of that.
    let is_scattered = |buffers: &[Buffer]| buffers.len() > 4 + rows.len() / 4;
    match column.data_type() {
        DataType::Utf8View if is_scattered(column.as_string_view().data_buffers()) => {
            Ok(copy_strings(column.as_string_view(), rows))
        }
        DataType::BinaryView if is_scattered(column.as_binary_view().data_buffers()) => {
            Ok(copy_strings(column.as_binary_view(), rows))
        }
        _ => arrow_select::take::take(column, rows, None),
    }
}

fn copy_strings<T: ByteViewType>(column: &GenericByteViewArray<T>, rows: &UInt32Array) -> ArrayRef {
    let (views, buffers, _) = column.clone().into_parts();
    let picked: Vec<u128> = rows.iter().map(|row| row.map_or(0, |row| views[row as usize])).collect();
    let nulls = match column.nulls() {
        Some(nulls) => Some(rows.iter().map(|row| row.is_some_and(|row| nulls.is_valid(row as usize))).collect()),
        None => rows.nulls().cloned(),
    };
    // SAFETY: each view is empty or one of the column's own, over the same buffers.
    Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(picked.into(), buffers, nulls) }.gc())
}
