//! Column encodings and page compression. `docs/encodings.md` specifies the bytes.
//!
//! A column of one row group becomes a small head and pages of about 16 KiB ([`encode_column`]). The store frames
//! each page ([`compress_page`], [`decompress_pages`]). A [`ColumnLayout`] finds single values, and a
//! [`ColumnReader`] decodes ranges to Arrow.
//!
//! Invariant: nothing here knows tables, SQL types or files. Damaged bytes give an error, never a panic, a huge
//! allocation or an invalid array.

mod dictionary;
mod encode;
mod error;
mod frame;
mod fsst;
mod input;
mod lanes;
mod layout;
pub mod lz4;
mod numbers;
mod packed;
mod page;
mod reader;
mod selection;
mod stream;
mod unpack;
mod views;

pub use encode::{EncodedColumn, encode_column};
pub use error::CodecError;
pub use frame::{Compression, Frame, compress_page, decompress_pages};
pub use layout::{ColumnLayout, RawValue};
pub use lz4::Tuner;
pub use reader::ColumnReader;
pub use stream::PageSource;

/// The encoded bytes of one page, before compression.
pub type Page = arrow_buffer::Buffer;

/// The most rows in one column. Bounds the memory one decode can ask for.
pub const COLUMN_ROWS_MAX: usize = 65_536;

/// Values of this size or more are kept out of the pages.
pub const LARGE_VALUE_BYTES: usize = 65_536;

// Sums of lengths from damaged pages are assumed not to overflow.
const _: () = assert!(usize::BITS == 64, "Coppice needs a 64-bit target");
