//! The command line: parse, call, print.
//!
//! Invariant: no rule about data lives here. The exit status is 0 or 1.
#![forbid(unsafe_code)]

mod commands;
mod config;
mod context;
mod error;
mod output;
mod service;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
// For the Python package, which finds, makes and opens repositories as the commands do.
pub use commands::{MemoryArgs, create_repository, open_engine};
pub use context::repository_folder;
pub use error::CliError;

/// A SQL database that branches, diffs and merges like Git, on columnar storage
#[derive(Parser)]
#[command(name = "coppice", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs one command. The first of `arguments` is the program's name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command.run().map_or_else(|error| error.report(), |()| ExitCode::SUCCESS),
        Err(usage) if usage.print().is_ok() && !usage.use_stderr() => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}
