//! `coppice table import`

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coppice_formats::{Cause, DateFormat, DecimalMark, Encoding, Format, Notice, ReadError, ReadOptions, Source};
use coppice_import::{Error, Mode, NewColumns, Report, import};
use coppice_repo::Error as RepoError;
use coppice_sql::{Script, User};
use coppice_table::Schema;

use super::{FileArgs, progress_bar};
use crate::commands::sql::{MemoryArgs, open_engine};
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{HASH, Out, visible};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    mode: ModeArgs,
    /// With -c, replace a table of that name
    #[arg(short, long)]
    force: bool,
    /// With -c, the columns of the primary key
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', conflicts_with_all = NOT_CREATING)]
    pk: Vec<String>,
    /// With -c, a file with the CREATE TABLE statement to use in place of inferred types
    #[arg(short, long, value_name = "FILE", conflicts_with_all = NOT_CREATING, conflicts_with = "pk")]
    schema: Option<PathBuf>,
    /// Skip the rows that are refused, and list them
    #[arg(long = "continue")]
    skips_faulty_rows: bool,
    #[command(flatten)]
    file: FileArgs,
    /// The number of lines above the header
    #[arg(long, value_name = "LINES")]
    skip: Option<u64>,
    /// The encoding of text with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// An unquoted field that is NULL in every column; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    null: Vec<String>,
    /// How dates are written, such as %d/%m/%Y or DD/MM/YYYY
    #[arg(long, value_name = "PATTERN")]
    date_format: Option<DateFormat>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// Take a row with no values for a row of NULLs
    #[arg(long)]
    keep_empty_rows: bool,
}

const NOT_CREATING: [&str; 3] = ["update_table", "replace_table", "append_table"];

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct ModeArgs {
    /// Create the table
    #[arg(short, long)]
    create_table: bool,
    /// Add the file's rows, and update those whose key the table has
    #[arg(short, long)]
    update_table: bool,
    /// Replace the table's rows with the file's
    #[arg(short, long)]
    replace_table: bool,
    /// Add the file's rows; refuse a key that the table has
    #[arg(short, long)]
    append_table: bool,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let (context, path) = (Context::open()?, args.file.path());
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !coppice_formats::panic_is_handled() {
            report_panic(panic)
        }
    }));
    let mode = match args.mode {
        ModeArgs { update_table: true, .. } => Mode::Upsert,
        ModeArgs { replace_table: true, .. } => Mode::Replace,
        ModeArgs { append_table: true, .. } => Mode::Append,
        _ => {
            let given = args.schema.map(|path| read_schema(&path, &args.file.table)).transpose()?;
            let columns = given.map_or(NewColumns::Inferred { primary_key: args.pk }, NewColumns::Given);
            Mode::Create { columns, replaces_table: args.force }
        }
    };
    let progress = progress_bar("Importing");
    let options = ReadOptions {
        delimiter: args.file.delim,
        skip_lines: args.skip,
        encoding: args.encoding,
        null_words: args.null,
        date_format: args.date_format,
        decimal_mark: args.decimal,
        keep_empty_rows: args.keep_empty_rows,
        skip_faulty_rows: args.skips_faulty_rows,
        expected_names: Vec::new(),
        progress: Some(Arc::new(move |done, total| {
            progress.update(|state| (state.set_len(total), state.set_pos(done)).1)
        })),
    };
    let format = args.file.file_type.or_else(|| path.and_then(Format::of_input)).unwrap_or(Format::CSV);
    // Before the repository is locked, since what writes to the pipe may be using it too.
    let mut piped = None;
    if path.is_none() {
        io::copy(&mut io::stdin(), piped.insert(tempfile::NamedTempFile::new()?))?;
    }
    let open = |options| {
        Source::open(piped.as_ref().map(|copy| copy.path()).or(path).expect("one of them is given"), format, options)
    };
    let shown_path = path.map_or("standard input".into(), |path| path.to_string_lossy());
    let report = context.write(|transaction| {
        import(transaction, &args.file.table, mode, options, open).map_err(|error| refusal(error, &shown_path))
    })?;
    // The import is done, whether or not anyone reads about it.
    warn(&report).ok();
    let Report { added, modified, removed, unchanged, skipped, .. } = report;
    write!(
        out,
        "Rows Processed: {}, Additions: {added}, Modifications: {modified}, Had No Effect: {unchanged}",
        added + modified + unchanged
    )?;
    if removed > 0 {
        write!(out, ", Deletions: {removed}")?;
    }
    if !skipped.is_empty() {
        write!(out, "\nLines skipped: {}", skipped.len())?;
    }
    Ok(writeln!(out, "\nImport completed successfully.")?)
}

/// The file's one CREATE TABLE, whatever it calls the table. Its other statements are not run.
fn read_schema(path: &Path, table: &str) -> Result<Schema> {
    let failed = |cause: &dyn Display| CliError::new(format_args!("{}: {cause}", path.display()));
    let (mut script, mut session, mut schemas) =
        (Script::default(), open_engine(None, MemoryArgs::default())?.session(User::operator()), Vec::new());
    script.push(&std::fs::read(path).map_err(|error| failed(&error))?).map_err(|error| failed(&error))?;
    script.finish();
    while let Some(statement) = script.next_statement() {
        schemas.extend(session.schema_defined_by(statement.text, table).map_err(|error| failed(&error))?);
    }
    schemas.pop().filter(|_| schemas.is_empty()).ok_or_else(|| failed(&"expected exactly one CREATE TABLE statement"))
}

fn warn(report: &Report) -> io::Result<()> {
    let mut warnings: Vec<_> =
        report.notices.iter().map(|notice| format!("{notice}{}", settling_flag(notice))).collect();
    for (columns, what) in [
        (&report.unused_columns, "skipped the columns that the table lacks"),
        (&report.absent_columns, "the file lacks these columns of the table"),
    ] {
        warnings.extend((!columns.is_empty()).then(|| format!("{what}: {}", columns.join(", "))));
    }
    warnings.extend(report.skipped.iter().map(|error| format!("skipped {error}")));
    let mut errors = BufWriter::new(anstream::stderr());
    warnings.iter().try_for_each(|warning| writeln!(errors, "{HASH}Warning:{HASH:#} {}", visible(warning)))?;
    errors.flush()
}

fn settling_flag(notice: &Notice) -> &'static str {
    match notice {
        Notice::SkippedTitle { .. } => "; `--skip` overrides this",
        Notice::SkippedEmptyRows { .. } => "; `--keep-empty-rows` overrides this",
        Notice::SpacedDelimiters => "; `--delim` overrides this",
        Notice::AmbiguousDates { .. } => "; `--date-format` settles it",
        Notice::AmbiguousNumbers { .. } => "; `--decimal` settles it",
        Notice::StrayText { .. } => "; `--null` names a value that means NULL",
        _ => "",
    }
}

fn refusal(error: Error, file: &str) -> CliError {
    let hint = match &error {
        Error::Repository(RepoError::TableExists(_)) => {
            return CliError::new(error).hint("Use `-u`, `-r` or `-a` to change its rows, or `-c -f` to replace it.");
        }
        Error::Repository(RepoError::UnknownTable(_)) => return CliError::new(error).hint("Create it with `-c`."),
        Error::Repository(cause) => return cause.clone().into(),
        Error::Read(ReadError::NotUtf8 { .. }) => {
            Some("Name the file's encoding with `--encoding`, such as windows-1252.")
        }
        Error::Read(ReadError::AmbiguousDelimiter(..)) => Some("Choose one with `--delim`."),
        Error::Read(ReadError::Row(fault)) => Some(match fault.cause {
            Cause::AmbiguousDate(_) => "Say which with `--date-format`, such as DD/MM/YYYY.",
            Cause::AmbiguousNumber(_) => "Say which with `--decimal .` or `--decimal ,`.",
            Cause::FieldCount { .. } => {
                "A field that holds the delimiter needs quotes. `--delim` and `--skip` set the layout, and `--continue` skips such rows."
            }
            Cause::Misfit(_) => {
                "`--null`, `--date-format` and `--decimal` say how values are written, and `--continue` skips such rows."
            }
            _ => SKIPPING,
        }),
        Error::Row { .. } => Some(SKIPPING),
        Error::MissingKeyColumn { .. } | Error::NoColumnMatches(_) => {
            Some("If that is not the header, `--delim` and `--skip` set the layout.")
        }
        _ => None,
    };
    hint.into_iter().fold(CliError::new(visible(&format!("{file}: {error}"))), CliError::hint)
}

const SKIPPING: &str = "`--continue` skips such rows.";
