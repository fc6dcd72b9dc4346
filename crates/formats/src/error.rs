//! Why a file, or one row of it, is refused.

use std::sync::Arc;
use std::{fmt, io};

use coppice_types::{ConvertError, SqlType};

use crate::read::{COLUMNS_MAX, ROW_BYTES_MAX};

/// Where a row is, counting from 1: its first physical line, or its number in a file that has no lines.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// Only where several files are read as one.
    pub file: Option<Arc<str>>,
    pub number: u64,
    pub(crate) noun: &'static str,
}

impl Place {
    pub(crate) fn line(number: u64) -> Self {
        Self { file: None, number, noun: "line" }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.noun, self.number)?;
        self.file.iter().try_for_each(|file| write!(f, " of {file}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a readable {format} file: {problem}")]
    Damaged { format: &'static str, problem: String },
    #[error("the file is {0}, which cannot be read")]
    UnreadableKind(&'static str),
    #[error("no file matches the pattern")]
    NoMatch,
    #[error("in {file}: {cause}")]
    InFile { file: Arc<str>, cause: Box<Self> },
    #[error("its format is not that of the first file")]
    MixedFormats,
    #[error("column '{0}' is not in every file")]
    UnevenFiles(String),
    #[error("the workbook has no sheet '{name}'; it has: {}", found.join(", "))]
    UnknownSheet { name: String, found: Vec<String> },
    #[error("{0}")]
    TooLarge(String),
    #[error("{place}, column '{column}': the row is longer than {} MiB", ROW_BYTES_MAX >> 20)]
    ValueTooLong { place: Place, column: String },
    #[error("the file has no header or rows")]
    Empty,
    #[error("line {line} is not UTF-8 text")]
    NotUtf8 { line: u64 },
    #[error("line {line}: a quote opens and never closes")]
    UnclosedQuote { line: u64 },
    #[error("line {line}: a quoted field goes on after its closing quote; a quote in it must be doubled")]
    TextAfterQuote { line: u64 },
    #[error("line {line}: the row is longer than {} MiB, or has a quote that never closes", ROW_BYTES_MAX >> 20)]
    RowTooLong { line: u64 },
    #[error("both {:?} and {:?} could be the delimiter", char::from(*.0), char::from(*.1))]
    AmbiguousDelimiter(u8, u8),
    #[error("line {line}: {problem}")]
    JsonDocument { line: u64, problem: String },
    #[error("the file has more than one column named '{0}'")]
    RepeatedName(String),
    #[error("the file has more than {COLUMNS_MAX} columns")]
    TooManyColumns,
    #[error("column '{column}' has the type {found}, which cannot be stored")]
    UnstorableType { column: String, found: String },
    #[error(transparent)]
    Row(#[from] RowFault),
}

impl ReadError {
    /// The next step, in terms of the flags of `ReadOptions`.
    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::InFile { cause, .. } => return cause.hint(),
            Self::Damaged { .. } | Self::MixedFormats => "If the name misleads, `--file-type` gives the format.",
            Self::UnreadableKind(_) => "Save it as .xlsx or .csv, or unpack it first.",
            Self::UnevenFiles(_) => "Files that are read together need the same columns, in any order.",
            Self::UnknownSheet { .. } => "Name one with `--sheet`.",
            Self::NotUtf8 { .. } => {
                "Name the file's encoding with `--encoding`, such as windows-1252, or its format with `--file-type`."
            }
            Self::UnclosedQuote { .. } | Self::TextAfterQuote { .. } => {
                "Mend the quote. If it is not at the start of a field, `--delim` sets the delimiter."
            }
            Self::AmbiguousDelimiter(..) => "Choose one with `--delim`.",
            Self::RepeatedName(_) => "Rename one. If that line is not the header, use `--skip` or `--no-header`.",
            Self::UnstorableType { .. } => {
                "Leave it out: import with a `--schema` that lacks it, or select other columns."
            }
            Self::Row(RowFault { cause, .. }) => match cause {
                Cause::AmbiguousDate(_) => "Say which with `--date-format`, such as DD/MM/YYYY.",
                Cause::AmbiguousNumber(_) => "Say which with `--decimal .` or `--decimal ,`.",
                Cause::FieldCount { .. } => {
                    "A field that holds the delimiter needs quotes. `--delim` and `--skip` set the layout, and `--continue` skips such rows."
                }
                Cause::Misfit(_) => {
                    "`--null`, `--date-format` and `--decimal` say how values are written, and `--continue` skips such rows."
                }
                _ => "`--continue` skips such rows.",
            },
            _ => return None,
        })
    }

    pub(crate) fn damaged(format: &'static str, problem: impl ToString) -> Self {
        Self::Damaged { format, problem: problem.to_string() }
    }
}

/// A fault that spoils one row and no other, so that the row can be skipped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}: {cause}", column.as_ref().map(|name| format!(", column '{name}'")).unwrap_or_default())]
pub struct RowFault {
    pub place: Place,
    pub column: Option<String>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the row has {found} field{}, but the header has {expected}", if *found == 1 { "" } else { "s" })]
    FieldCount { found: usize, expected: usize },
    #[error("{0}")]
    Json(String),
    #[error("the value is missing, and the column cannot be NULL")]
    Null,
    #[error(transparent)]
    Misfit(#[from] ConvertError),
    #[error("'{value}' would lose digits as {ty}")]
    Inexact { value: String, ty: SqlType },
    #[error("the column does not show whether '{0}' has the day or the month first")]
    AmbiguousDate(String),
    #[error("the column does not show whether '{0}' has a decimal point or a decimal comma")]
    AmbiguousNumber(String),
}
