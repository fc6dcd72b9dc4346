//! The version control operations, as methods of `Draft`.

mod branch;
mod commit;
mod conflicts;
mod merge;
mod replay;
mod stage;
mod stash;
mod tag;

pub use commit::{CommitOptions, Staging};
pub use merge::{FastForward, MergeOptions, MergeOutcome};
pub use stage::ResetMode;
pub use stash::Stash;
pub use tag::Tag;
