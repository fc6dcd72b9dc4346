//! `coppice diff` and `coppice show`: which revisions and tables are meant.

mod data;
mod files;
mod rows;
mod tabular;

use std::io::Write;

use coppice_formats::Format;
use coppice_repo::{Error, Range, Revision, Snapshot, TableDelta};

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{Decorations, Out, OutputArgs, write_commit};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Style {
    Tabular,
    Sql,
    Json,
    Csv,
    Tsv,
    Jsonl,
    Parquet,
    Arrow,
    Xlsx,
    Native,
}

impl Style {
    /// If it shows the diff as one table.
    fn flat_format(self) -> Option<Format> {
        Some(match self {
            Self::Tabular | Self::Sql | Self::Json => return None,
            Self::Csv => Format::CSV,
            Self::Tsv => Format::Delimited(b'\t'),
            Self::Jsonl => Format::JsonLines,
            Self::Parquet => Format::Parquet,
            Self::Arrow => Format::Arrow,
            Self::Xlsx => Format::Xlsx,
            Self::Native => Format::Native,
        })
    }
}

#[derive(clap::Args)]
struct Options {
    /// Count the changed rows and cells
    #[arg(long, conflicts_with_all = ["summary", "name_only", "output"])]
    stat: bool,
    /// List the changed tables, and how they changed
    #[arg(long, conflicts_with_all = ["name_only", "output"])]
    summary: bool,
    /// List the changed tables' names
    #[arg(long, conflicts_with = "output")]
    name_only: bool,
    /// Only changes to schemas
    #[arg(short, long)]
    schema: bool,
    /// Only changes to rows
    #[arg(short, long)]
    data: bool,
    /// Only the key and the columns that changed
    #[arg(long)]
    skinny: bool,
    /// Only the rows for which this is true; columns are named to_NAME and from_NAME
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// At most this many rows of each table
    #[arg(long)]
    limit: Option<usize>,
    /// All but tabular, sql and json hold one table
    #[arg(short, long, value_enum, default_value = "tabular", value_name = "FORMAT")]
    result_format: Style,
    #[command(flatten)]
    output: OutputArgs,
}

impl Options {
    fn shows_schema(&self) -> bool {
        self.schema || !self.data
    }

    fn shows_data(&self) -> bool {
        self.data || !self.schema
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Compare with the staged tables instead of the working ones
    #[arg(long, visible_alias = "cached")]
    staged: bool,
    /// Start from the merge base of the two revisions
    #[arg(long)]
    merge_base: bool,
    /// Swap the two sides
    #[arg(short = 'R', long)]
    reverse: bool,
    /// Exit with 1 if anything differs
    #[arg(long)]
    exit_code: bool,
    /// Up to two revisions or a range [default: STAGED WORKING], then tables; or else two files
    #[arg(value_name = "REVISION")]
    words: Vec<String>,
    #[arg(last = true, value_name = "TABLE")]
    tables: Vec<String>,
    #[command(flatten, next_help_heading = "Comparing two files")]
    files: files::FileArgs,
}

#[derive(clap::Args)]
pub struct ShowArgs {
    #[command(flatten)]
    options: Options,
    #[arg(default_value = "HEAD")]
    revision: String,
}

pub fn run(mut args: Args, out: &mut Out) -> Result {
    let compared = args.files.load(&mut args.words)?;
    let (mut from, mut to) = match &compared {
        Some(files) => files.revisions.clone(),
        None => take_revisions(&Context::open()?.snapshot()?, &mut args)?,
    };
    if args.reverse {
        std::mem::swap(&mut from, &mut to);
    }
    let differs = write_diff(&from, &to, &[args.words, args.tables].concat(), &args.options, out)?;
    if differs && args.exit_code { Err(CliError::AlreadyShown) } else { Ok(()) }
}

pub fn show(args: ShowArgs, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let commit = snapshot.commit_at(&args.revision)?;
    if args.options.result_format == Style::Tabular && args.options.output.output.is_none() {
        write_commit(out, &commit, &Decorations::of(&snapshot)?)?;
    }
    let parent = commit.parent(0)?.map_or(Ok(Revision::empty()), Revision::of)?;
    write_diff(&parent, &Revision::of(commit)?, &[], &args.options, out).map(drop)
}

/// Leaves the words that name tables.
fn take_revisions(snapshot: &Snapshot, args: &mut Args) -> Result<(Revision, Revision)> {
    if let Some(range) = args.words.first().and_then(|word| Range::parse(word)) {
        let ends = snapshot.diff_ends(&Range { is_symmetric: range.is_symmetric || args.merge_base, ..range })?;
        args.words.remove(0);
        return Ok(ends);
    }
    let mut names = Vec::new();
    let mut known = vec![snapshot.working_root()?.clone(), snapshot.staged_root()?.clone(), snapshot.head()?.root()?];
    while let Some(word) = args.words.first().filter(|_| names.len() < 2) {
        match snapshot.revision(word) {
            Err(Error::UnknownRevision(_)) if known.iter().any(|root| root.contains(word)) => break,
            revision => known.push(revision?.root),
        }
        names.push(args.words.remove(0));
    }
    let (default_from, default_to) = if args.staged { ("HEAD", "STAGED") } else { ("STAGED", "WORKING") };
    let (from, to) =
        (names.first().map_or(default_from, String::as_str), names.get(1).map_or(default_to, String::as_str));
    if args.merge_base {
        let base =
            snapshot.commit_at(from)?.merge_base(&snapshot.commit_at(names.get(1).map_or("HEAD", String::as_str))?)?;
        return Ok((Revision::of(base)?, snapshot.revision(to)?));
    }
    Ok((snapshot.revision(from)?, snapshot.revision(to)?))
}

/// A view's name, and its definition on each side.
type ViewDelta<'a> = (&'a str, [Option<&'a coppice_repo::View>; 2]);

/// Returns whether anything differs.
fn write_diff(from: &Revision, to: &Revision, tables: &[String], options: &Options, out: &mut Out) -> Result<bool> {
    if let Some(name) = tables.iter().find(|name| !from.root.contains(name) && !to.root.contains(name)) {
        return Err(Error::UnknownTable(name.clone()).into());
    }
    let is_wanted = |name: &str| tables.is_empty() || tables.iter().any(|table| table == name);
    let mut deltas = Vec::new();
    for delta in TableDelta::between(from, to)?.into_iter().filter(|delta| delta.names().any(is_wanted)) {
        if (options.shows_schema() && (options.shows_data() || delta.has_schema_change()))
            || (options.shows_data() && delta.has_data_change()?)
        {
            deltas.push(delta);
        }
    }
    let names: std::collections::BTreeSet<_> = from.root.views().chain(to.root.views()).map(|(name, _)| name).collect();
    let views = names.into_iter().map(|name| (name, [from.root.view(name), to.root.view(name)]));
    let views: Vec<ViewDelta> =
        views.filter(|(name, [from, to])| from != to && is_wanted(name) && options.shows_schema()).collect();
    match (options.result_format, options.output.destination(options.result_format.flat_format())?) {
        _ if options.name_only => {
            let mut names = deltas.iter().map(TableDelta::name).chain(views.iter().map(|(name, _)| *name));
            names.try_for_each(|name| writeln!(out, "{}", crate::output::visible(name)))?;
        }
        _ if options.summary => tabular::write_summary(&deltas, out)?,
        (_, Some(destination)) => {
            // With no difference, the columns are still those of the table that was meant.
            let known: Vec<_> = to.root.table_names().filter(|name| is_wanted(name)).collect();
            let unchanged = if let [name] = known[..] { Some(TableDelta::of_table(from, to, name)?) } else { None };
            data::write_flat(&deltas, unchanged.as_ref(), &destination, options)?;
        }
        (Style::Tabular, None) => tabular::write(&deltas, &views, options, out)?,
        _ => data::write([from, to], &deltas, &views, options)?,
    }
    Ok(!(deltas.is_empty() && views.is_empty()))
}
