//! The file formats, and the names that select them.

use std::path::Path;
use std::str::FromStr;

use crate::Compression;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text with this byte between fields. A reader takes it as the likeliest delimiter, not the only one.
    Delimited(u8),
    /// One document: `{"rows": [...]}`, or a bare array of rows.
    Json,
    JsonLines,
    Parquet,
    /// Arrow's IPC file, also called Feather. A reader takes either layout under either name.
    Arrow,
    ArrowStream,
    Xlsx,
    /// ClickHouse's.
    Native,
}

/// A format, and the compression around the whole file: what `csv.gz` names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileType {
    pub format: Format,
    pub compression: Option<Compression>,
}

const NAMES: [(&str, Format); 14] = [
    ("csv", Format::CSV),
    ("tsv", Format::Delimited(b'\t')),
    ("psv", Format::Delimited(b'|')),
    ("txt", Format::CSV),
    ("json", Format::Json),
    ("jsonl", Format::JsonLines),
    ("ndjson", Format::JsonLines),
    ("parquet", Format::Parquet),
    ("arrow", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
    ("arrows", Format::ArrowStream),
    ("xlsx", Format::Xlsx),
    ("native", Format::Native),
];

impl Format {
    pub const CSV: Self = Self::Delimited(b',');

    fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, format)| *format)
    }

    /// For a file whose name does not tell, by the marks that formats start with.
    pub(crate) fn of_start(bytes: &[u8]) -> Self {
        match bytes {
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => Self::Arrow,
            [b'P', b'K', 3, 4, ..] => Self::Xlsx,
            [b'{', b'"' | b'\n' | b'\r' | b' ', ..] | [b'[', b'{' | b'\n' | b'\r' | b' ' | b']', ..] => Self::Json,
            _ => Self::CSV,
        }
    }

    /// What a file is that people may well try, and that no reader here takes.
    pub(crate) fn unreadable_kind(start: &[u8]) -> Option<&'static str> {
        Some(match start {
            [0xd0, 0xcf, 0x11, 0xe0, ..] => "an .xls workbook, or one with a password",
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "compressed with bzip2",
            [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
            _ => return None,
        })
    }
}

impl FileType {
    /// What a file's last one or two extensions name.
    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        name.match_indices('.').find_map(|(dot, _)| name[dot + 1..].parse().ok())
    }
}

impl From<Format> for FileType {
    fn from(format: Format) -> Self {
        Self { format, compression: None }
    }
}

impl FromStr for FileType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let file_type = match name.split_once('.') {
            None => Format::named(name).map(Self::from),
            Some((format, compression)) => Format::named(format)
                .zip(Compression::named(compression))
                .map(|(format, compression)| Self { format, compression: Some(compression) }),
        };
        let names = || NAMES.map(|(name, _)| name).join(", ");
        file_type.ok_or_else(|| format!("expected one of {}, alone or with .gz, .zst or .lz4", names()))
    }
}
