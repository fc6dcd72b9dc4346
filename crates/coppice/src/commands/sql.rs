//! `coppice sql`: runs statements from an argument, a file or standard input, and prints their results.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use coppice_formats::Format;
use coppice_repo::Identity;
use coppice_sql::{Engine, Outcome, ResultColumn, Script, Session, Summary, User};
use coppice_types::Value;
use unicode_width::UnicodeWidthStr;

use crate::error::{CliError, Result};
use crate::output::{Destination, Grid, HINT, Out, OutputArgs, show_value, visible};
use crate::{config, context};

#[derive(clap::Args)]
pub struct Args {
    /// Run these statements
    #[arg(short, long, conflicts_with = "file", allow_hyphen_values = true)]
    query: Option<String>,
    /// Run the statements in this file
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How to print results
    #[arg(short, long, value_enum, default_value = "tabular")]
    result_format: ResultFormat,
    #[command(flatten)]
    output: OutputArgs,
    /// Go on after a statement fails
    #[arg(short = 'c', long = "continue")]
    goes_on: bool,
    /// Use the databases in this folder, not the repository around the current one
    #[arg(long)]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    memory: MemoryArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::Args)]
pub struct MemoryArgs {
    /// Spill sorts, groupings and joins to the temporary folder beyond this, as in 2GiB [default: 80% of the machine's
    /// or the container's memory]
    #[arg(long, value_name = "SIZE", value_parser = memory_limit)]
    memory_limit: Option<ByteSize>,
}

impl MemoryArgs {
    /// `limit` is what `--memory-limit` takes.
    pub fn parse(limit: Option<&str>) -> std::result::Result<Self, String> {
        Ok(Self { memory_limit: limit.map(memory_limit).transpose()? })
    }
}

fn memory_limit(text: &str) -> std::result::Result<ByteSize, String> {
    const LEAST: ByteSize = ByteSize::mib(16);
    let limit: ByteSize = text.parse()?;
    if limit < LEAST { Err(format!("the least is {LEAST}")) } else { Ok(limit) }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ResultFormat {
    Tabular,
    Vertical,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Parquet,
    Arrow,
    Xlsx,
    Native,
}

/// How results are shown.
pub enum Presentation {
    Tabular,
    Vertical,
    Data(Destination),
}

impl Presentation {
    pub fn new(format: ResultFormat, output: &OutputArgs) -> Result<Self> {
        let data = match format {
            ResultFormat::Tabular | ResultFormat::Vertical => None,
            ResultFormat::Csv => Some(Format::CSV),
            ResultFormat::Tsv => Some(Format::Delimited(b'\t')),
            ResultFormat::Json => Some(Format::Json),
            ResultFormat::Jsonl => Some(Format::JsonLines),
            ResultFormat::Parquet => Some(Format::Parquet),
            ResultFormat::Arrow => Some(Format::Arrow),
            ResultFormat::Xlsx => Some(Format::Xlsx),
            ResultFormat::Native => Some(Format::Native),
        };
        let for_people = if format == ResultFormat::Vertical { Self::Vertical } else { Self::Tabular };
        Ok(output.destination(data)?.map_or(for_people, Self::Data))
    }
}

/// The databases in `data_dir`, or else the repository around the current folder, or else those in it.
pub fn open_engine(data_dir: Option<PathBuf>, memory: MemoryArgs) -> Result<Engine> {
    let folder = match data_dir {
        Some(folder) => folder,
        None => context::repository_folder()?.map_or_else(std::env::current_dir, Ok)?,
    };
    let nameless = || Identity { name: "root".to_owned(), email: "root@localhost".to_owned() };
    let author = config::identity(&config::settings(Some(&folder))?).unwrap_or_else(|_| nameless());
    let engine = Engine::open(&folder, author)?;
    if let Some(limit) = memory.memory_limit {
        engine.limit_memory(limit.as_u64());
    }
    Ok(engine)
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let engine = open_engine(args.data_dir.clone(), args.memory)?;
    let presentation = &Presentation::new(args.result_format, &args.output)?;
    if args.query.is_none() && args.file.is_none() && io::stdin().is_terminal() {
        return super::shell::run(&engine, presentation, out);
    }
    let mut session = engine.session(User::operator());
    let mut input: Box<dyn Read> = match (&args.query, &args.file) {
        (Some(query), _) => Box::new(query.as_bytes()),
        (_, Some(path)) => {
            Box::new(File::open(path).map_err(|error| CliError::new(format!("{}: {error}", path.display())))?)
        }
        _ => Box::new(io::stdin()),
    };
    let (mut script, mut buffer, mut has_failed) = (Script::default(), vec![0; 256 << 10], false);
    loop {
        let length = input.read(&mut buffer)?;
        script.push(&buffer[..length]).map_err(CliError::new)?;
        if length == 0 {
            script.finish();
        }
        while let Some(statement) = script.next_statement() {
            let is_typed = args.query.is_some();
            let ran = run_statement(&mut session, statement.text, presentation, is_typed, out);
            match ran.map_err(|error| if is_typed { error } else { at_line(error, statement.line) }) {
                Err(error @ CliError::Failed { .. }) if args.goes_on => {
                    has_failed = true;
                    error.report();
                }
                ran => ran?,
            }
        }
        out.flush()?;
        if length == 0 {
            break;
        }
    }
    if session.has_uncommitted_writes() {
        return Err(
            CliError::new("the last transaction was not committed, and is rolled back").hint("End it with COMMIT.")
        );
    }
    if has_failed { Err(CliError::AlreadyShown) } else { Ok(()) }
}

fn at_line(error: CliError, line: usize) -> CliError {
    match error {
        CliError::Failed { message, hint } => CliError::Failed { message: format!("line {line}: {message}"), hint },
        other => other,
    }
}

/// Prints its rows, or with `shows_counts` how many it changed. Warnings go to standard error.
pub fn run_statement(
    session: &mut Session,
    text: &[u8],
    presentation: &Presentation,
    shows_counts: bool,
    out: &mut Out,
) -> Result {
    let outcome = session.execute(text)?;
    match (outcome.columns().cloned(), presentation) {
        (Some(columns), Presentation::Data(destination)) => write_data(outcome, &columns, destination)?,
        (Some(columns), Presentation::Vertical) => write_vertical(outcome, &columns, out)?,
        (Some(columns), Presentation::Tabular) => {
            let mut grid = Grid::new(out, columns.iter().map(|column| &column.name));
            outcome.for_each_row(|row| -> Result { Ok(grid.row(shown(row, &columns))?) })?;
            grid.finish()?;
        }
        (None, _) => match outcome {
            Outcome::Done(summary) if shows_counts && !matches!(presentation, Presentation::Data(_)) => {
                write_summary(&summary, out)?
            }
            _ => {}
        },
    }
    for warning in session.warnings() {
        writeln!(anstream::stderr(), "{HINT}Warning:{HINT:#} {}", visible(warning.message()))?;
    }
    Ok(())
}

fn shown<'a>(row: &'a [Value], columns: &'a [ResultColumn]) -> impl Iterator<Item = String> + 'a {
    row.iter().zip(columns).map(|(value, column)| show_value(value, &column.ty))
}

fn write_summary(Summary { affected_rows, info, .. }: &Summary, out: &mut Out) -> io::Result<()> {
    if *affected_rows > 0 || !info.is_empty() {
        writeln!(out, "Query OK, {affected_rows} row{} affected", if *affected_rows == 1 { "" } else { "s" })?;
    }
    if info.is_empty() { Ok(()) } else { writeln!(out, "{info}") }
}

fn write_vertical(outcome: Outcome, columns: &[ResultColumn], out: &mut Out) -> Result {
    let names: Vec<_> = columns.iter().map(|column| visible(&column.name)).collect();
    let (width, stars) = (names.iter().map(|name| name.width()).max().unwrap_or(0), "*".repeat(27));
    let mut number = 0;
    outcome.for_each_row(|row| {
        number += 1;
        writeln!(out, "{stars} {number}. row {stars}")?;
        for (name, text) in names.iter().zip(shown(row, columns)) {
            let lines: Vec<_> = text.split('\n').map(visible).collect();
            writeln!(out, "{:padding$}{name}: {}", "", lines.join("\n"), padding = width - name.width())?;
        }
        Ok(())
    })
}

fn write_data(outcome: Outcome, columns: &[ResultColumn], destination: &Destination) -> Result {
    let header = columns.iter().map(|column| (column.name.clone(), column.ty.clone()).into());
    destination.write(header.collect(), |writer| match outcome {
        Outcome::Batches(mut batches) => {
            while let Some(batch) = batches.next_blocking()? {
                writer.write_batch(&batch.columns, batch.row_count)?;
            }
            Ok(())
        }
        rows => rows.for_each_row(|row| Ok(writer.write_row(row)?)),
    })
}
