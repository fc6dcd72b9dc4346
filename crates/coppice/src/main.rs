//! The command line: parse, call, print.
//!
//! Invariant: no rule about data lives here. The exit status is 0 or 1.
#![deny(unsafe_code)]

mod commands;
mod config;
mod context;
mod error;
mod output;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Sorts and joins jump about in large arrays. Huge pages spare them most misses in the TLB, and keeping freed arrays
/// for a few seconds, like smaller blocks, spares the next query the page faults.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "jemalloc reads this symbol as a pointer to a C string, which it is")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &b"thp:always,oversize_threshold:0\0"[0];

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
