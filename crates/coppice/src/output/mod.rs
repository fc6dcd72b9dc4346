//! Printing: colours on a terminal, plain text in a pipe.

mod commit;
mod file;
mod grid;

use std::borrow::Cow;
use std::io::BufWriter;

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
pub use commit::{Decorations, format_time, write_commit};
use coppice_types::{SqlType, Value, sql_literal, write_text};
pub use file::{Destination, ExportArgs, OutputArgs};
pub use grid::{Cell, Grid};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const HINT: Style = AnsiColor::Cyan.on_default().bold();
pub const HEADING: Style = Style::new().bold();
pub const ADDED: Style = AnsiColor::Green.on_default();
pub const REMOVED: Style = AnsiColor::Red.on_default();
pub const HASH: Style = AnsiColor::Yellow.on_default();
pub const PLAIN: Style = Style::new();

pub type Out = BufWriter<AutoStream<std::io::Stdout>>;

/// Drops colours unless it is a terminal. For data, such as CSV, write to `std::io::stdout` instead.
pub fn stdout() -> Out {
    BufWriter::with_capacity(64 << 10, anstream::stdout())
}

/// Users' text with its control characters spelled out, so that it cannot break a line or drive the terminal.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars()
        .map(|character| if character.is_control() { character.escape_debug().to_string() } else { character.into() })
        .collect()
}

/// A value for people to read. Bytes are shown in hexadecimal.
pub fn show_value(value: &Value, ty: &SqlType) -> String {
    if matches!(value, Value::Bytes(_)) {
        return sql_literal(value, ty);
    }
    let mut text = Vec::new();
    write_text(value, ty, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// `1,234 Rows`, or `1 Row`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
