//! What a reader decided that its user should know.

use std::fmt;

use crate::Place;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    SkippedTitle {
        header: Place,
    },
    /// The row below the header looks like a header too.
    SecondHeader {
        place: Place,
    },
    /// The header looks like data.
    NumbersInHeader {
        header: Place,
    },
    /// The last row seems to sum up the others.
    TotalRow {
        place: Place,
    },
    OtherSheets {
        read: String,
        others: Vec<String>,
    },
    /// A program that writes formulas may leave it to the spreadsheet to compute them.
    FormulaWithoutValue {
        cell: String,
    },
    EmptyRows {
        count: u64,
        are_kept: bool,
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
        place: Place,
    },
    /// A column of numbers with a currency or percent sign.
    Units {
        column: String,
        example: String,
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

impl Notice {
    /// With the flag of `ReadOptions` that settles it, if one does.
    pub fn with_hint(&self) -> String {
        let hint = match self {
            Self::SkippedTitle { .. } | Self::SecondHeader { .. } => "`--skip` overrides this",
            Self::NumbersInHeader { .. } => "`--no-header` or `--skip` overrides this",
            Self::OtherSheets { .. } => "`--sheet` names another",
            Self::FormulaWithoutValue { .. } => "saving the file in a spreadsheet computes them",
            Self::EmptyRows { are_kept: false, .. } => "`--keep-empty-rows` overrides this",
            Self::EmptyRows { are_kept: true, .. } => "`--skip-empty-rows` overrides this",
            Self::SpacedDelimiters => "`--delim` overrides this",
            Self::AmbiguousDates { .. } => "`--date-format` settles it",
            Self::AmbiguousNumbers { .. } => "`--decimal` settles it",
            Self::StrayText { .. } => "`--null` names a value that means NULL",
            _ => return self.to_string(),
        };
        format!("{self}; {hint}")
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkippedTitle { header } => write!(f, "took {header} as the header, and skipped the title above it"),
            Self::SecondHeader { place } => write!(f, "took {place} as a row, though it looks like a second header"),
            Self::NumbersInHeader { header } => write!(f, "took {header} as the header, though it looks like a row"),
            Self::TotalRow { place } => write!(f, "took {place} as a row, though it looks like a total"),
            Self::OtherSheets { read, others } => write!(f, "read the sheet '{read}', and not: {}", others.join(", ")),
            Self::FormulaWithoutValue { cell } => {
                write!(f, "read formulas that have no saved result, such as that in {cell}, as NULL")
            }
            Self::Units { column, example } => write!(f, "column '{column}' stays text: '{example}' has a unit"),
            Self::EmptyRows { count, are_kept } => {
                let verb = if *are_kept { "filled with NULLs" } else { "skipped" };
                write!(f, "{verb} {count} empty row{}", if *count == 1 { "" } else { "s" })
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
            Self::StrayText { column, example, place } => {
                write!(f, "column '{column}' stays text because of '{example}' on {place}")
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
