//! The ways to read a tree: by column, by row, in key order, and at given keys.

mod ahead;
mod cursor;
mod filter;
mod locate;
mod ordered;
mod scan;

pub use cursor::Cursor;
pub use filter::ScanFilter;
pub(crate) use locate::{Found, Locator};
pub(crate) use ordered::{Aligned, align, merge_sorted, read_slices, read_sorted};
pub use scan::{Scan, Verdict};
