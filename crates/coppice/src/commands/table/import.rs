//! `coppice table import`

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use coppice_formats::{ReadOptions, Source, matching_files};
use coppice_import::{Error, Mode, NewColumns, Report, import};
use coppice_repo::Error as RepoError;
use coppice_sql::{Script, User};
use coppice_table::Schema;

use super::progress_bar;
use crate::commands::sql::{MemoryArgs, open_engine};
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{HASH, Out, visible};

#[derive(clap::Args)]
pub struct Args {
    table: String,
    /// Files, or patterns such as 'logs/*.csv.gz' [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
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
    /// Show the schema and how many rows would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: ReadOptions,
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
    let (context, name) = (Context::open()?, &args.table);
    let mode = match args.mode {
        ModeArgs { update_table: true, .. } => Mode::Upsert,
        ModeArgs { replace_table: true, .. } => Mode::Replace,
        ModeArgs { append_table: true, .. } => Mode::Append,
        _ => {
            let given = args.schema.map(|path| read_schema(&path, name)).transpose()?;
            let columns = given.map_or(NewColumns::Inferred { primary_key: args.pk }, NewColumns::Given);
            Mode::Create { columns, replaces_table: args.force }
        }
    };
    let (progress, mut options) = (progress_bar("Importing"), args.options);
    options.progress =
        Some(Arc::new(move |done, total| progress.update(|state| (state.set_len(total), state.set_pos(done)).1)));
    let (mut paths, mut piped) = (Vec::new(), None);
    let prefix = if args.files.is_empty() || args.files == [Path::new("-")] {
        // Before the repository is locked, since what writes to the pipe may be using it too.
        let copy = piped.insert(tempfile::NamedTempFile::with_prefix("coppice-")?);
        io::copy(&mut io::stdin(), copy.as_file_mut())?;
        paths.push(copy.path().to_owned());
        "standard input: ".to_owned()
    } else {
        let label = |pattern: &Path| format!("{}: ", pattern.display());
        for pattern in &args.files {
            paths.extend(matching_files(pattern).map_err(|error| refusal(error.into(), &label(pattern)))?);
        }
        // Among several files, an error names its own.
        if let [only] = &args.files[..] { label(only) } else { String::new() }
    };
    let open = |options| Source::open_all(&paths, options);
    let (report, table) = context.write(|transaction| {
        let report = import(transaction, name, mode, options, open).map_err(|error| refusal(error, &prefix))?;
        let table = transaction.latest_root()?.existing_table(name)?;
        if args.dry_run {
            transaction.roll_back();
        }
        Ok((report, table))
    })?;
    // The import is done, whether or not anyone reads about it.
    warn(&report, "").ok();
    if args.dry_run {
        table.create_statement(name).lines().try_for_each(|line| writeln!(out, "{}", visible(line)))?;
    }
    let Report { added, modified, removed, unchanged, skipped, .. } = report;
    write!(
        out,
        "Rows Processed: {}, Additions: {added}, Modifications: {modified}, Had No Effect: {unchanged}",
        added + modified + unchanged
    )?;
    if removed > 0 || args.dry_run {
        write!(out, ", Deletions: {removed}")?;
    }
    if !skipped.is_empty() {
        write!(out, "\nLines skipped: {}", skipped.len())?;
    }
    Ok(writeln!(
        out,
        "\n{}",
        if args.dry_run { "Dry run: nothing was changed." } else { "Import completed successfully." }
    )?)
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

/// Each warning starts with `prefix`.
pub fn warn(report: &Report, prefix: &str) -> io::Result<()> {
    let mut errors = BufWriter::new(anstream::stderr());
    for warning in report.warnings() {
        writeln!(errors, "{HASH}Warning:{HASH:#} {}", visible(&format!("{prefix}{warning}")))?;
    }
    errors.flush()
}

/// A fault in the files is told after `prefix`.
pub fn refusal(error: Error, prefix: &str) -> CliError {
    match &error {
        Error::Repository(RepoError::TableExists(_)) => {
            CliError::new(error).hint("Use `-u`, `-r` or `-a` to change its rows, or `-c -f` to replace it.")
        }
        Error::Repository(RepoError::UnknownTable(_)) => CliError::new(error).hint("Create it with `-c`."),
        Error::Repository(cause) => cause.clone().into(),
        _ => error.hint().into_iter().fold(CliError::new(visible(&format!("{prefix}{error}"))), CliError::hint),
    }
}
