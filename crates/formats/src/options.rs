//! What a caller can settle about a file, in place of the reader's own findings.

use std::str::FromStr;
use std::sync::Arc;

use chrono::format::{Item, StrftimeItems};

use crate::FileType;

/// Told how much has been read so far, and of what total. Each pass over the files starts again from zero.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;
/// Asked now and then whether to give up.
pub type Cancellation = Arc<dyn Fn() -> bool + Send + Sync>;

// These are the flags of every command and SQL function that reads files, so their comments are help text.
#[derive(Clone, Default, clap::Args)]
pub struct ReadOptions {
    /// csv, tsv, psv, json, jsonl, parquet, arrow, xlsx or native [default: by the file's name, or else its start]
    #[arg(long, value_name = "TYPE")]
    pub file_type: Option<FileType>,
    /// The character between fields, or `tab`
    #[arg(long = "delim", value_name = "CHARACTER", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The number of lines above the header
    #[arg(long = "skip", value_name = "LINES")]
    pub skip_lines: Option<u64>,
    /// The file has no header: its columns are the table's, in order
    #[arg(long = "no-header")]
    pub has_no_header: bool,
    /// The sheet of a workbook [default: the first]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The encoding of text with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<Encoding>,
    /// An unquoted field that is NULL in every column; may be repeated
    #[arg(long = "null", value_name = "WORD", allow_hyphen_values = true)]
    pub null_words: Vec<String>,
    /// How dates are written, such as %d/%m/%Y or DD/MM/YYYY
    #[arg(long, value_name = "PATTERN")]
    pub date_format: Option<DateFormat>,
    /// The decimal mark: . or ,
    #[arg(long = "decimal", value_name = "MARK")]
    pub decimal_mark: Option<DecimalMark>,
    /// Take a row with no values for a row of NULLs
    #[arg(long)]
    pub keep_empty_rows: bool,
    /// Skip such a row even where every column of the table can be NULL
    #[arg(long, conflicts_with = "keep_empty_rows")]
    pub skip_empty_rows: bool,
    /// Skip the rows that are refused
    #[arg(long = "continue")]
    pub skip_faulty_rows: bool,
    /// The columns of the table that the file is meant for. A line that names them is the header.
    #[arg(skip)]
    pub expected_names: Vec<String>,
    #[arg(skip)]
    pub progress: Option<Progress>,
    #[arg(skip)]
    pub cancellation: Option<Cancellation>,
}

pub fn parse_delimiter(word: &str) -> Result<u8, &'static str> {
    match word.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, other than a quote or a line end"),
    }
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
