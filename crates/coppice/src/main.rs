//! The command line: parse, call, print.
//!
//! Invariant: no rule about data lives here. The exit status is 0 or 1.
#![forbid(unsafe_code)]

mod commands;
mod config;
mod context;
mod error;
mod output;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// A SQL database that branches, diffs and merges like Git, on columnar storage
#[derive(Parser)]
#[command(name = "coppice", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    match Cli::try_parse() {
        Ok(cli) => cli.command.run().map_or_else(|error| error.report(), |()| ExitCode::SUCCESS),
        Err(usage) if usage.print().is_ok() && !usage.use_stderr() => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}
