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
            Self::ConvertedToUtc { column } => write!(f, "converted the times in column '{column}' to UTC"),
            Self::Nanoseconds { column } => {
                write!(f, "column '{column}' becomes text: it has nanoseconds, and SQL's times end at microseconds")
            }
        }
    }
}
