//! How rows are kept: a tree is a few runs of row groups under an in-memory overlay, and a row group is a chunk
//! for each column.

mod column;
mod group;
mod overlay;
mod run;
mod statistics;
mod tree;

pub(crate) use column::{FieldReader, StoredColumn};
pub(crate) use group::{GROUP_ROWS_MAX, Group, GroupId};
pub use overlay::Row;
pub(crate) use overlay::{Key, Overlay, put_overlay, read_overlay};
pub(crate) use run::{Kills, Run};
pub use statistics::Statistics;
pub(crate) use statistics::Summary;
pub(crate) use tree::{Part, Slice, StoredRun, Tree};
