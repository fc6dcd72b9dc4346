//! The `coppice` program: the library's command line, on an allocator that a library must not impose.
#![deny(unsafe_code)]

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Sorts and joins jump about in large arrays. Huge pages spare them most misses in the TLB, and keeping freed arrays
/// for a few seconds, like smaller blocks, spares the next query the page faults.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "jemalloc reads this symbol as a pointer to a C string, which it is")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &b"thp:always,oversize_threshold:0\0"[0];

fn main() -> ExitCode {
    coppice::run(std::env::args_os())
}
