//! `coppice table export`

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use coppice_formats::{Format, Writer};
use coppice_table::Table;
use indicatif::ProgressBar;

use super::{FileArgs, progress_bar};
use crate::context::Context;
use crate::error::{CliError, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Overwrite the file if it exists
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    file: FileArgs,
}

pub fn run(Args { force, file }: Args) -> Result {
    let table = Context::open()?.snapshot()?.working_root()?.existing_table(&file.table)?;
    let named = file.file_type.or_else(|| file.path().and_then(Format::of_path));
    let format = match (named, file.delim, file.path().filter(|path| path.extension().is_some())) {
        (None | Some(Format::Delimited(_)), Some(delimiter), _) => Format::Delimited(delimiter),
        (Some(format), ..) => format,
        (None, _, None) => Format::CSV,
        (None, _, Some(path)) => {
            return Err(CliError::new(format_args!("no format has the extension of {}", path.display()))
                .hint("Name one with `--file-type`."));
        }
    };
    let Some(path) = file.path() else { return write(&table, format, io::stdout().lock(), &ProgressBar::hidden()) };
    if path.exists() && !force {
        return Err(CliError::new(format_args!("{} already exists", path.display())).hint("Overwrite it with `-f`."));
    }
    write_whole(path, |out| write(&table, format, out, &progress_bar("Exporting")))
}

fn write(table: &Table, format: Format, out: impl Write, progress: &ProgressBar) -> Result {
    let columns = &table.schema().columns;
    let mut writer = Writer::new(format, columns.iter().map(|column| (column.name.clone(), column.ty.clone())), out)?;
    progress.set_length(table.estimated_rows()?);
    for batch in table.sorted_batches(&(0..columns.len()).collect::<Vec<_>>())? {
        let batch = batch?;
        writer.write_batch(&batch.columns, batch.row_count)?;
        progress.inc(batch.row_count as u64);
    }
    Ok(writer.finish().map(drop)?)
}

/// A failure leaves no half of a file, and the old one unharmed.
fn write_whole(path: &Path, write: impl FnOnce(&File) -> Result) -> Result {
    let failed = |error: io::Error| CliError::new(format_args!("{}: {error}", path.display()));
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|found| !found.is_file()) {
        return write(&File::create(path).map_err(failed)?);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let draft = tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(target.parent().unwrap_or(&target))
        .map_err(failed)?;
    write(draft.as_file())?;
    draft.persist(target).map(drop).map_err(|failure| failed(failure.error))
}
