//! The process's own allocator, asked to put large blocks on huge pages, as NumPy asks for its arrays.
//!
//! Sorts, joins and groupings jump about in large arrays, and huge pages spare them most faults and misses in the TLB.

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE_BYTES: usize = 4 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BYTES && !block.is_null() {
        // SAFETY: the advice covers the pages that the block lies on. It changes no byte, and may be refused.
        unsafe {
            // Whole pages, since a mapping that is split by its advice can no longer grow without a copy.
            let offset = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(offset).cast(), offset + size, libc::MADV_HUGEPAGE);
        }
    }
    block
}

// SAFETY: every block is the system allocator's, with the layout that the caller gave.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as for `alloc`.
        advised(unsafe { System.realloc(block, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
