//! `coppice table`: tables to and from files.

mod export;
mod import;

pub(super) use import::{refusal, warn};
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

/// Drawn on standard error if that is a terminal, and gone when dropped.
pub fn progress_bar(verb: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:40} {percent}% {elapsed}").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_message(verb).with_finish(ProgressFinish::AndClear)
}
