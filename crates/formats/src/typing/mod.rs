//! What text in a file means: which type a column has, and which value each cell is.

mod cells;
mod common;
mod convert;
mod date;
mod number;
mod profile;

pub(crate) use cells::{Cell, CellKind, Cells, Column};
pub use common::common_type;
pub(crate) use convert::{Converted, Converter};
pub(crate) use profile::Profile;

use self::date::DayOrder;
use crate::{DateFormat, DecimalMark, ReadOptions};

/// What is settled for the whole file.
pub(crate) struct Rules {
    date_format: Option<DateFormat>,
    decimal_mark: Option<DecimalMark>,
    null_words: Vec<String>,
    /// Locales with a decimal comma save with semicolons, so there `1.099` may be a thousand and more.
    points_may_group: bool,
    /// Whether plain digits could be something other than a number: a date such as 20241225, or a -999 for NULL.
    is_overridden: bool,
}

impl Rules {
    pub(crate) fn new(options: &ReadOptions, points_may_group: bool) -> Self {
        let ReadOptions { date_format, decimal_mark, null_words, .. } = options.clone();
        let has_digit = |word: &String| word.contains(|c: char| c.is_ascii_digit());
        let is_overridden = date_format.is_some() || null_words.iter().any(has_digit);
        Self { date_format, decimal_mark, null_words, points_may_group, is_overridden }
    }

    /// Whether trimmed text stands for a missing value, among numbers or dates.
    fn is_missing_marker(&self, text: &str) -> bool {
        matches!(text, "" | "NA" | "N/A" | "NULL" | "\\N") || self.null_words.iter().any(|word| word == text)
    }
}

/// How a column writes the values that could be read in two ways. `None` if it does not show.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    decimal_mark: Option<DecimalMark>,
    day_order: Option<DayOrder>,
}

impl Spelling {
    pub(crate) const PLAIN: Self = Self { decimal_mark: Some(DecimalMark::Point), day_order: None };
}
