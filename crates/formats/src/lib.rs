//! Files to and from Arrow batches of SQL types.
//!
//! A text format only cuts a file into cells; `typing` decides what they mean, so all formats follow one set of
//! rules. To add a format, give it a `Format`, a reader in `read` and an encoder in `write`.
//!
//! Invariant: no value changes on its way in. What does not fit exactly is refused, with its place in the file.
//! Nothing here knows tables.
#![forbid(unsafe_code)]

mod error;
mod format;
mod notice;
mod options;
mod read;
mod typing;
mod write;

pub use error::{Cause, Place, ReadError, RowFault};
pub use format::Format;
pub use notice::Notice;
pub use options::{DateFormat, DecimalMark, Encoding, Progress, ReadOptions};
pub use read::{Rows, Source, Target, names_match, panic_is_handled};
pub use write::{JsonObjects, Writer};
