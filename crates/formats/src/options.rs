//! What a caller can settle about a file, in place of the reader's own findings.

use std::str::FromStr;
use std::sync::Arc;

use chrono::format::{Item, StrftimeItems};

/// Told the bytes or rows read so far and their total. Each pass over the file starts again from zero.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

#[derive(Clone, Default)]
pub struct ReadOptions {
    pub delimiter: Option<u8>,
    /// Physical lines above the header.
    pub skip_lines: Option<u64>,
    /// A byte order mark overrides it.
    pub encoding: Option<Encoding>,
    /// Unquoted fields that are NULL in any column.
    pub null_words: Vec<String>,
    pub date_format: Option<DateFormat>,
    pub decimal_mark: Option<DecimalMark>,
    /// Whether a row with no value in it is a row of NULLs.
    pub keep_empty_rows: bool,
    /// Whether a faulty row goes to `Rows::skipped` and does not end the reading.
    pub skip_faulty_rows: bool,
    /// The columns of the table that the file is meant for. A line that names them is the header.
    pub expected_names: Vec<String>,
    pub progress: Option<Progress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Encoding {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        let encoding = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        encoding.map(Self).ok_or("expected a name such as windows-1252, latin1, shift_jis or utf-16le")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(mark: &str) -> Result<Self, Self::Err> {
        match mark {
            "." | "point" => Ok(Self::Point),
            "," | "comma" => Ok(Self::Comma),
            _ => Err("expected '.' or ','"),
        }
    }
}

/// A `strftime` pattern such as `%d/%m/%Y`, which may also be written `DD/MM/YYYY`.
#[derive(Clone, Debug)]
pub struct DateFormat(pub(crate) Vec<Item<'static>>);

impl FromStr for DateFormat {
    type Err = &'static str;

    fn from_str(pattern: &str) -> Result<Self, Self::Err> {
        const WORDS: [(&str, &str); 5] = [("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM", "%m"), ("DD", "%d")];
        let spelled_out = || WORDS.iter().fold(pattern.to_uppercase(), |text, (word, code)| text.replace(word, code));
        let pattern = if pattern.contains('%') { pattern.to_owned() } else { spelled_out() };
        let items = StrftimeItems::new(&pattern).parse_to_owned().ok().filter(|_| pattern.contains('%'));
        items.map(Self).ok_or("expected a pattern such as %d/%m/%Y or DD/MM/YYYY")
    }
}
