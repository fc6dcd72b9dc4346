//! `coppice table`: tables to and from files.

mod export;
mod import;

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use coppice_formats::Format;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::Result;
use crate::output::Out;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a table from a file, or change a table's rows to a file's
    Import(import::Args),
    /// Write a table to a file
    Export(export::Args),
}

pub fn run(command: Command, out: &mut Out) -> Result {
    match command {
        Command::Import(args) => import::run(args, out),
        Command::Export(args) => export::run(args),
    }
}

#[derive(clap::Args)]
struct FileArgs {
    table: String,
    /// [default: standard input or output]
    file: Option<PathBuf>,
    /// The file's format [default: its extension, or else csv]
    #[arg(long, value_name = "TYPE", value_parser = format_parser())]
    file_type: Option<Format>,
    /// The character between fields, or `tab`
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delim: Option<u8>,
}

impl FileArgs {
    /// `None` for standard input or output.
    fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::names()).try_map(|name| Format::named(&name).ok_or("unknown format"))
}

fn parse_delimiter(word: &str) -> Result<u8, &'static str> {
    match word.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("expected one ASCII character, other than a quote or a line end"),
    }
}

/// Drawn on standard error if that is a terminal, and gone when dropped.
pub fn progress_bar(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:40} {percent}% {elapsed}").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}
