//! Why a file, or one row of it, is refused.

use std::{fmt, io};

use coppice_types::{ConvertError, SqlType};

use crate::read::{COLUMNS_MAX, ROW_BYTES_MAX};

/// Where a row is, counting from 1: its first physical line, or its number in a file that has no lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Row(u64),
}

impl Place {
    pub fn number(self) -> u64 {
        let (Self::Line(number) | Self::Row(number)) = self;
        number
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a readable Parquet file: {0}")]
    Parquet(String),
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
