//! The version control operations, as methods of `Draft`.

mod branch;
mod commit;
mod conflicts;
mod merge;
mod rebase;
mod replay;
mod stage;
mod stage_rows;
mod stash;
mod tag;

pub use commit::{CommitOptions, Staging};
pub use merge::{FastForward, MergeOptions, MergeOutcome};
pub(crate) use rebase::Rebase;
pub use rebase::{RebaseAction, RebaseStep};
pub use stage::{IGNORE_TABLES, ResetMode};
pub use stage_rows::RowMove;
pub use stash::Stash;
pub use tag::Tag;
