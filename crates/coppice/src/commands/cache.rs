//! `coppice cache`

use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use coppice_edge::{Config, Error, Selection, Server, Wanted, target_of};
use coppice_repo::Repository;

use super::table::progress_bar;
use crate::error::{CliError, Result};
use crate::output::{Out, counted, visible};
use crate::service;

/// The threads that write to the disk. Each holds a copy of the unit that it writes.
const WRITERS_MAX: usize = 8;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Serve an origin's content over HTTP, from a cache on this machine
    Serve(ServeArgs),
    /// Load content into a running cache
    Warm(WarmArgs),
    /// Remove content from a cache, running or not
    Purge(PurgeArgs),
}

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The http or https server to cache, and the only one that is ever asked
    #[arg(long, value_name = "URL")]
    origin: String,
    /// The host and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// The folder for the cache's files
    #[arg(long)]
    dir: PathBuf,
    /// The most that the files may take
    #[arg(long, default_value = "4GiB")]
    size: ByteSize,
    /// Serve Prometheus metrics at /metrics on this other host and port
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// How many threads serve clients [default: one fewer than the cores, and at least one]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(clap::Args)]
pub struct WarmArgs {
    /// The cache's URL, as in http://127.0.0.1:8080
    edge: String,
    /// Paths or URLs to load; only their paths and queries are used
    #[arg(value_name = "URL", value_parser = target, group = "content")]
    targets: Vec<String>,
    /// A file, or - for standard input, with a path or URL on each line and then any range, as in `/a.bin 0-1023`
    #[arg(long, value_name = "FILE", group = "content")]
    list: Option<PathBuf>,
    /// Load what a lazy clone needs to read this branch, tag or commit of the remote at the cache's URL
    #[arg(long, group = "content")]
    revision: Option<String>,
    /// Load only this table of the revision; may be repeated
    #[arg(long = "table", value_name = "TABLE", requires = "revision")]
    tables: Vec<String>,
    /// How many to load at once
    #[arg(short, long, value_name = "COUNT", default_value = "8")]
    jobs: NonZeroUsize,
}

#[derive(clap::Args)]
pub struct PurgeArgs {
    /// The cache's folder
    #[arg(long)]
    dir: PathBuf,
    /// Paths or URLs to remove, in all their variants; only their paths and queries are used
    #[arg(value_name = "URL", value_parser = target, required_unless_present = "all")]
    targets: Vec<String>,
    /// Remove everything that starts with one of them
    #[arg(long)]
    prefix: bool,
    /// Remove everything
    #[arg(long, conflicts_with_all = ["targets", "prefix"])]
    all: bool,
}

pub fn run(command: Command, out: &mut Out) -> Result {
    match command {
        Command::Serve(args) => serve(args),
        Command::Warm(args) => warm(args, out),
        Command::Purge(args) => purge(args, out),
    }
}

fn serve(ServeArgs { origin, listen, dir, size, metrics, threads }: ServeArgs) -> Result {
    service::log_warnings();
    // One core is left to the writers and to the kernel, which does most of a hit's work.
    let spare_cores = std::thread::available_parallelism()?.get() - 1;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.map_or(spare_cores.max(1), usize::from))
        .max_blocking_threads(WRITERS_MAX)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let stop = service::stop_signal()?;
        let server = Server::bind(Config { origin, listen, metrics, folder: dir, size_bytes: size.as_u64() }).await?;
        writeln!(io::stderr(), "Listening on {}", server.address()?)?;
        if let Some(address) = server.metrics_address()? {
            writeln!(io::stderr(), "Metrics on {address}")?;
        }
        server.serve(stop).await;
        Ok(())
    })
}

fn warm(args: WarmArgs, out: &mut Out) -> Result {
    let wanted = match (&args.list, &args.revision) {
        (Some(path), _) => read_list(path)?,
        (_, Some(revision)) => {
            let parts = Repository::open_remote(&args.edge, None)?.remote_parts(revision, &args.tables)?;
            parts.into_iter().map(|(name, range)| Wanted { target: format!("/{name}"), range }).collect()
        }
        _ if args.targets.is_empty() => {
            return Err(
                CliError::new("nothing to load").hint("Name some paths, a `--list` of them, or a `--revision`.")
            );
        }
        _ => args.targets.into_iter().map(|target| Wanted { target, range: None }).collect(),
    };
    let (progress, mut loaded_bytes, mut failures) = (progress_bar("Warming"), 0, Vec::new());
    let count = wanted.len() as u64;
    progress.set_length(count);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(coppice_edge::warm(&args.edge, wanted, args.jobs, |wanted, warmed| {
        progress.inc(1);
        match warmed {
            Ok(bytes) => loaded_bytes += bytes,
            // A query may hold a token.
            Err(reason) => failures.push(format!("{}: {reason}", wanted.target.split('?').next().unwrap_or_default())),
        }
    }))?;
    drop(progress);
    writeln!(out, "Loaded {}, {}", counted(count - failures.len() as u64, "item"), ByteSize(loaded_bytes))?;
    if failures.is_empty() {
        return Ok(());
    }
    failures.sort();
    let lines: String = failures.iter().map(|failure| format!("\n  {}", visible(failure))).collect();
    Err(CliError::new(format_args!("could not load {}:{lines}", counted(failures.len() as u64, "item"))))
}

fn read_list(path: &Path) -> Result<Vec<Wanted>> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|error| CliError::new(format_args!("{}: {error}", path.display())))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(CliError::new(format_args!("{} is not UTF-8 text", path.display())));
    }
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let at = |number| move |cause| CliError::new(format_args!("{}, line {number}: {cause}", path.display()));
    lines.map(|(number, line)| wanted(line).map_err(at(number))).collect()
}

fn wanted(line: &str) -> Result<Wanted, &'static str> {
    let Some((url, range)) = line.split_once(char::is_whitespace) else {
        return Ok(Wanted { target: target(line)?, range: None });
    };
    let range = range.trim_start().trim_start_matches("bytes=").split_once('-').and_then(|(first, last)| {
        let end = if last.is_empty() { u64::MAX } else { last.parse::<u64>().ok()?.saturating_add(1) };
        Some(first.parse().ok()?..end).filter(|range| !range.is_empty())
    });
    let range = range.ok_or("expected a range such as 0-1023 or 1024- after the URL, in which a space is %20")?;
    Ok(Wanted { target: target(url)?, range: Some(range) })
}

fn target(url: &str) -> Result<String, &'static str> {
    target_of(url).ok_or("expected a URL, or a path that starts with /")
}

fn purge(PurgeArgs { dir, targets, prefix, all }: PurgeArgs, out: &mut Out) -> Result {
    let selection = match (all, prefix) {
        (true, _) => Selection::All,
        (_, true) => Selection::Prefixes(targets),
        _ => Selection::Targets(targets),
    };
    Ok(writeln!(out, "Purged {}", counted(coppice_edge::purge(&dir, &selection)?, "URL"))?)
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        let hint = match error {
            Error::Cache(coppice_cache::Error::InUse(_)) => "Stop it, or choose another folder with `--dir`.",
            Error::Cache(coppice_cache::Error::TooSmall(_)) => "Give `--size` a unit, as in 4GiB.",
            Error::Cache(coppice_cache::Error::NewerFormat { .. }) | Error::OtherFormat(_) => {
                "Use a newer release of Coppice, or delete the folder: it holds only copies."
            }
            Error::Listen { .. } => "Give a free host and port, as in 127.0.0.1:8080.",
            Error::NoCache(_) => "Give the folder that `coppice cache serve` was given.",
            _ => return Self::new(error),
        };
        Self::new(error).hint(hint)
    }
}
