//! Numbers the distinct strings of a key column, so that the rest of grouping sees only integers.
//!
//! A scan of dictionary pages and the built side of a join repeat not only strings but their views. A memo of recent
//! views serves as their dictionary codes: a row that hits it costs no look at its bytes.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;
use std::ops::Deref;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::{ByteView, MAX_INLINE_VIEW_LEN};
use arrow_schema::DataType;
use coppice_simd::{mapped, prefetch};
use foldhash::fast::FixedState;

use super::slots::Slots;
use crate::columns::are_same;

/// Rows are looked up in blocks, so that their cache misses overlap.
const BLOCK_ROWS: usize = 128;
const MEMO_ENTRIES_MAX: usize = 4096;
/// Beyond this, the strings that rows are compared with are fetched ahead.
const CACHED_BYTES_MAX: usize = 512 << 10;
const BLOCK_BYTES_MAX: usize = 1 << 20;
/// No string is this long.
pub(super) const NO_VIEW: u128 = u128::MAX;

pub(super) struct Strings {
    slots: Slots,
    /// A guess at the number of strings.
    capacity: usize,
    /// For each id, a view into `arena`.
    views: Vec<u128>,
    arena: Arena,
    memo: Vec<Memo>,
    /// What the views in the memo point into. Holding them keeps their addresses from being used again.
    memo_buffers: Vec<Buffer>,
    /// Counts the changes of `memo_buffers`.
    epoch: u64,
}

#[derive(Clone, Copy)]
struct Memo {
    view: u128,
    epoch: u64,
    id: u32,
}

impl Strings {
    pub fn new(capacity: usize) -> Self {
        let (slots, views, arena) = (Slots::new(0), Vec::new(), Arena::default());
        Self { slots, capacity, views, arena, memo: Vec::new(), memo_buffers: Vec::new(), epoch: 1 }
    }

    /// The id of each row's string. A NULL has that of whatever its view holds.
    pub fn ids(&mut self, array: &dyn Array) -> Vec<i64> {
        let strings = as_bytes(array);
        self.prepare_memo(&strings);
        let mut ids = Vec::with_capacity(strings.len());
        let mut missed = [0; BLOCK_ROWS];
        for views in strings.views().chunks(BLOCK_ROWS) {
            let (memos, epoch, start, mut all_ids) = (&self.memo[..], self.epoch, ids.len(), 0_i64);
            ids.extend(views.iter().map(|&view| {
                let memo = &memos[memo_position(view, memos.len())];
                let id = select_unpredictable((memo.view == view) & (memo.epoch >= epoch), memo.id.into(), -1);
                all_ids |= id;
                id
            }));
            if all_ids < 0 {
                let mut miss_count = 0;
                for (row, id) in ids[start..].iter().enumerate() {
                    missed[miss_count % BLOCK_ROWS] = row;
                    miss_count += usize::from(*id < 0);
                }
                self.look_up(views, strings.data_buffers(), &missed[..miss_count], &mut ids[start..]);
            }
        }
        ids
    }

    fn prepare_memo(&mut self, strings: &BinaryViewArray) {
        let entries = (2 * strings.len()).next_power_of_two().clamp(2, MEMO_ENTRIES_MAX);
        if entries > self.memo.len() {
            self.memo = vec![Memo { view: NO_VIEW, epoch: 0, id: 0 }; entries];
        }
        if !are_same(&self.memo_buffers, strings.data_buffers()) {
            self.memo_buffers = strings.data_buffers().to_vec();
            self.epoch += 1;
        }
    }

    fn look_up(&mut self, views: &[u128], buffers: &[Buffer], rows: &[usize], ids: &mut [i64]) {
        self.slots.reserve(self.capacity.max(self.views.len() + rows.len()));
        rows.iter().for_each(|row| prefetch_ends(bytes_of(&views[*row], buffers)));
        let mut hashes = [0; BLOCK_ROWS];
        for (hash, &row) in hashes.iter_mut().zip(rows) {
            *hash = hash_view(&views[row], buffers);
            self.slots.prefetch(self.slots.home(*hash));
        }
        if self.arena.memory_bytes() > CACHED_BYTES_MAX {
            let likely = hashes[..rows.len()].iter().map(|hash| self.slots.likely_id(*hash));
            likely.clone().for_each(|id| prefetch(&self.views[id]));
            likely.for_each(|id| prefetch_ends(bytes_of(&self.views[id], self.arena.blocks())));
        }
        for (&hash, &row) in hashes.iter().zip(rows) {
            let (view, new_id) = (views[row], self.views.len() as u32);
            let bytes = bytes_of(&views[row], buffers);
            let is_same = |id: usize| match is_inline(view) {
                true => self.views[id] == view,
                false => bytes_of(&self.views[id], self.arena.blocks()) == bytes,
            };
            let id = self.slots.find_or_insert(self.slots.home(hash), hash, new_id, is_same);
            if id == new_id {
                self.views.push(self.arena.keep(&view, buffers));
            }
            ids[row] = id.into();
            let position = memo_position(view, self.memo.len());
            self.memo[position] = Memo { view, epoch: if is_inline(view) { u64::MAX } else { self.epoch }, id };
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.slots.memory_bytes() + self.views.capacity() * size_of::<u128>() + self.arena.memory_bytes()
    }

    /// # Safety
    /// If `data_type` is text, so was every array that this has seen.
    pub unsafe fn into_array(self, data_type: &DataType, ids: &[i64], nulls: Option<NullBuffer>) -> ArrayRef {
        // SAFETY: the views are the arena's, of whole strings, and the caller vouches for UTF-8.
        unsafe { self.arena.into_array(data_type, mapped(ids, |id| self.views[id as usize]), nulls) }
    }
}

/// Copies of strings, in blocks that never move.
#[derive(Default)]
pub(super) struct Arena {
    blocks: Vec<Vec<u8>>,
    memory_bytes: usize,
}

impl Arena {
    /// The view of a copy of the string that `view` has in `buffers`.
    #[inline]
    pub fn keep(&mut self, view: &u128, buffers: &[impl Deref<Target = [u8]>]) -> u128 {
        if is_inline(*view) {
            return *view;
        }
        let bytes = bytes_of(view, buffers);
        if self.blocks.last().is_none_or(|block| block.capacity() - block.len() < bytes.len()) {
            let size = self.memory_bytes.clamp(1024, BLOCK_BYTES_MAX).max(bytes.len());
            self.blocks.push(Vec::with_capacity(size));
            self.memory_bytes += size;
        }
        let index = self.blocks.len() - 1;
        let place = ByteView::from(*view).with_buffer_index(index as u32).with_offset(self.blocks[index].len() as u32);
        self.blocks[index].extend_from_slice(bytes);
        place.as_u128()
    }

    #[inline]
    pub fn blocks(&self) -> &[Vec<u8>] {
        &self.blocks
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// # Safety
    /// Each view is zero or came from `keep`, and is of UTF-8 if `data_type` is text.
    pub unsafe fn into_array(self, data_type: &DataType, views: Vec<u128>, nulls: Option<NullBuffer>) -> ArrayRef {
        let buffers: Vec<_> = self.blocks.into_iter().map(Buffer::from_vec).collect();
        // SAFETY: the caller vouches for the views.
        unsafe {
            let strings = BinaryViewArray::new_unchecked(views.into(), buffers, nulls);
            if *data_type == DataType::Utf8View {
                Arc::new(strings.to_string_view_unchecked())
            } else {
                Arc::new(strings)
            }
        }
    }
}

pub(super) fn is_string(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView)
}

pub(super) fn as_bytes(array: &dyn Array) -> BinaryViewArray {
    array.as_string_view_opt().map_or_else(|| array.as_binary_view().clone(), |text| text.clone().to_binary_view())
}

pub(super) fn compact(array: &mut ArrayRef) {
    match array.data_type() {
        DataType::Utf8View => *array = Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => *array = Arc::new(array.as_binary_view().gc()),
        _ => {}
    }
}

#[inline(always)]
fn memo_position(view: u128, entry_count: usize) -> usize {
    let word = view as u64 ^ ((view >> 64) as u64).rotate_left(8);
    (word.wrapping_mul(0xd6e8_feb8_6659_fd93) >> (u64::BITS - MEMO_ENTRIES_MAX.ilog2())) as usize & (entry_count - 1)
}

#[inline(always)]
fn prefetch_ends(bytes: &[u8]) {
    prefetch(bytes.as_ptr());
    prefetch(bytes.as_ptr().wrapping_add(bytes.len() / 2));
    prefetch(bytes.as_ptr_range().end);
}

#[inline(always)]
fn is_inline(view: u128) -> bool {
    view as u32 <= MAX_INLINE_VIEW_LEN
}

#[inline(always)]
pub(super) fn bytes_of<'a>(view: &'a u128, buffers: &'a [impl Deref<Target = [u8]>]) -> &'a [u8] {
    let ByteView { length, buffer_index, offset, .. } = ByteView::from(*view);
    if is_inline(*view) {
        // SAFETY: the length is at most 12.
        return unsafe { BinaryViewArray::inline_value(view, length as usize) };
    }
    &buffers[buffer_index as usize][offset as usize..][..length as usize]
}

/// Equal for equal strings, in any buffers.
#[inline(always)]
pub(super) fn hash_view(view: &u128, buffers: &[Buffer]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    if is_inline(*view) {
        hasher.write_u128(*view);
    } else {
        hasher.write_u32(*view as u32);
        hasher.write(bytes_of(view, buffers));
    }
    hasher.finish()
}
