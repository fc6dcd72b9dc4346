//! Files to and from Arrow batches of SQL types.
//!
//! A text format only cuts a file into cells, and `typing` decides what they mean. A typed format only gives Arrow
//! arrays, and `read::typed` maps those. So all formats follow one set of rules. To add one, give it a `Format`, a
//! `TextFormat` or `TypedFile` in `read`, and an encoder in `write`.
//!
//! Invariant: no value changes on its way in. What does not fit exactly is refused, with its place in the file.
//! Nothing here knows tables.
#![forbid(unsafe_code)]

mod compression;
mod error;
mod format;
mod notice;
mod options;
mod read;
mod typing;
mod write;

pub use compression::Compression;
pub use error::{Cause, Place, ReadError, RowFault};
pub use format::{FileType, Format};
pub use notice::Notice;
pub use options::{Cancellation, DateFormat, DecimalMark, Encoding, Progress, ReadOptions, parse_delimiter};
pub use read::{Parts, Places, Rows, Source, Target, matching_files, names_match};
pub use typing::common_type;
pub use write::{FrameCompression, JsonObjects, OutputColumn, WriteOptions, Writer};
