//! Rows for programs to read: which format is meant, and writing it to a file or to standard output.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use coppice_formats::{FileType, Format, FrameCompression, OutputColumn, WriteOptions, Writer};

use crate::error::{CliError, Result};

pub type RowWriter<'a> = Writer<&'a mut dyn Write>;

/// The flags of every command that exports rows.
#[derive(Clone, Default, clap::Args)]
pub struct ExportArgs {
    /// In CSV, put an apostrophe before text that a spreadsheet would take for a formula
    #[arg(long)]
    spreadsheet_safe: bool,
    /// Put a Native file's blocks in ClickHouse's compressed frames: lz4, zstd or none
    #[arg(long, value_name = "METHOD")]
    frames: Option<FrameCompression>,
}

/// For a command that prints its rows unless it is given a file.
#[derive(Clone, Default, clap::Args)]
pub struct OutputArgs {
    /// Write the rows to this file, in the format that its name ends with
    #[arg(short, long, value_name = "FILE", conflicts_with = "result_format")]
    pub output: Option<PathBuf>,
    /// Overwrite that file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    #[command(flatten)]
    export: ExportArgs,
}

impl OutputArgs {
    /// `printed` is the format for standard output, unless that is for people to read.
    pub fn destination(&self, printed: Option<Format>) -> Result<Option<Destination>> {
        let given = printed.filter(|_| self.output.is_none()).map(FileType::from);
        if self.output.is_none() && given.is_none() {
            return Ok(None);
        }
        Destination::new(self.output.as_deref(), given, self.force, &self.export).map(Some)
    }
}

pub struct Destination {
    /// `None` for standard output.
    path: Option<PathBuf>,
    pub file_type: FileType,
    pub options: WriteOptions,
}

impl Destination {
    /// `given` overrides the file's name. Where neither tells, it is CSV.
    pub fn new(path: Option<&Path>, given: Option<FileType>, overwrites: bool, args: &ExportArgs) -> Result<Self> {
        let path = path.filter(|path| *path != Path::new("-"));
        let named = path.and_then(FileType::of_path);
        let file_type = match (given, named, path.filter(|path| path.extension().is_some())) {
            (Some(given), ..) => {
                FileType { compression: given.compression.or(named.and_then(|named| named.compression)), ..given }
            }
            (None, Some(named), _) => named,
            (None, None, None) => Format::CSV.into(),
            (None, None, Some(path)) => {
                return Err(CliError::new(format_args!("no format has the extension of {}", path.display()))
                    .hint("End the name with one such as .csv, .csv.gz, .jsonl, .parquet, .arrow, .xlsx or .native."));
            }
        };
        if let Some(path) = path.filter(|path| path.exists() && !overwrites) {
            return Err(
                CliError::new(format_args!("{} already exists", path.display())).hint("Overwrite it with `--force`.")
            );
        }
        if args.frames.is_some() && file_type.format != Format::Native {
            return Err(CliError::new("only a Native file has frames")
                .hint("To compress another, end its name with .gz, .zst or .lz4."));
        }
        let options = WriteOptions {
            is_spreadsheet_safe: args.spreadsheet_safe,
            frames: args.frames,
            keeps_nulls: path.is_some(),
        };
        Ok(Self { path: path.map(Path::to_owned), file_type, options })
    }

    pub fn is_file(&self) -> bool {
        self.path.is_some()
    }

    pub fn write(&self, columns: Vec<OutputColumn>, fill: impl FnOnce(&mut RowWriter<'_>) -> Result) -> Result {
        let write = |out: &mut dyn Write| {
            let mut writer = Writer::with_options(self.file_type, self.options, columns, out)?;
            fill(&mut writer)?;
            Ok(writer.finish().map(drop)?)
        };
        match &self.path {
            Some(path) => write_whole(path, |mut file| write(&mut file)),
            None => write(&mut io::stdout().lock()),
        }
    }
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
