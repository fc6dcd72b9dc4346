//! What a reader decided that its user should know.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    SkippedTitle {
        header_line: u64,
    },
    SkippedEmptyRows {
        count: u64,
    },
    /// Markers such as `NA` became NULL in these columns.
    MissingMarkers {
        columns: Vec<String>,
    },
    AmbiguousDates {
        column: String,
        example: String,
    },
    AmbiguousNumbers {
        column: String,
        example: String,
    },
    /// A column of numbers or dates but for a few values.
    StrayText {
        column: String,
        example: String,
        line: u64,
    },
    /// A column with neither a name nor a value, counted from 1.
    BlankColumn {
        number: usize,
    },
    SpacedDelimiters,
    ConvertedToUtc {
        column: String,
    },
    Nanoseconds {
        column: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkippedTitle { header_line } => {
                write!(f, "took line {header_line} as the header, and skipped the title above it")
            }
            Self::SkippedEmptyRows { count } => {
                write!(f, "skipped {count} empty row{}", if *count == 1 { "" } else { "s" })
            }
            Self::MissingMarkers { columns } => {
                write!(f, "read markers of missing values, such as NA, as NULL in: {}", columns.join(", "))
            }
            Self::AmbiguousDates { column, example } => {
                write!(f, "column '{column}' stays text: '{example}' could have the day or the month first")
            }
            Self::AmbiguousNumbers { column, example } => {
                write!(f, "column '{column}' stays text: '{example}' could have a decimal point or a decimal comma")
            }
            Self::StrayText { column, example, line } => {
                write!(f, "column '{column}' stays text because of '{example}' on line {line}")
            }
            Self::BlankColumn { number } => write!(f, "left out column {number}, which has neither a name nor a value"),
            Self::SpacedDelimiters => {
                f.write_str("dropped the space after each delimiter, since the header has one too")
            }
            Self::ConvertedToUtc { column } => write!(f, "converted the times in column '{column}' to UTC"),
            Self::Nanoseconds { column } => {
                write!(f, "column '{column}' becomes text: it has nanoseconds, and SQL's times end at microseconds")
            }
        }
    }
}
