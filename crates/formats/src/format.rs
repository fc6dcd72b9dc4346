//! The file formats, and the names that select them.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text with this byte between fields. A reader takes it as the likeliest delimiter, not the only one.
    Delimited(u8),
    /// One document: `{"rows": [...]}`, or a bare array of rows.
    Json,
    JsonLines,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
}

const NAMES: [(&str, Format); 8] = [
    ("csv", Format::CSV),
    ("tsv", Format::Delimited(b'\t')),
    ("psv", Format::Delimited(b'|')),
    ("txt", Format::CSV),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("parquet", Format::Parquet),
];

impl Format {
    pub const CSV: Self = Self::Delimited(b',');

    /// What `named` accepts.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|(name, _)| *name)
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, format)| *format)
    }

    /// The format that a file's extension names.
    pub fn of_path(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    /// As `of_path`, looking past the extension of a compressed file.
    pub fn of_input(path: &Path) -> Option<Self> {
        Self::of_path(if Compression::of_path(path).is_some() { Path::new(path.file_stem()?) } else { path })
    }
}

impl Compression {
    pub(crate) fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            _ => None,
        }
    }
}
