//! The ways to make a new version of a tree.

mod aside;
mod compact;
mod edit;
mod group_writer;
mod rewrite;
mod sort;

pub use aside::Compaction;
pub(crate) use compact::{compact_settled, compact_working};
pub(crate) use edit::{Editor, flush, windows};
pub(crate) use group_writer::GroupWriter;
pub(crate) use sort::{Sorted, Sorter};
