//! `coppice table export`

use std::path::PathBuf;

use coppice_formats::{FileType, Format, OutputColumn, parse_delimiter};
use coppice_table::Column;
use indicatif::ProgressBar;

use super::progress_bar;
use crate::context::Context;
use crate::error::Result;
use crate::output::{Destination, ExportArgs};

#[derive(clap::Args)]
pub struct Args {
    table: String,
    /// [default: standard output]
    file: Option<PathBuf>,
    /// Overwrite the file if it exists
    #[arg(short, long)]
    force: bool,
    /// The table as it is in this branch, tag or commit
    #[arg(long, value_name = "REVISION", default_value = "WORKING")]
    as_of: String,
    /// csv, tsv, psv, json, jsonl, parquet, arrow, arrows, xlsx or native, alone or with .gz, .zst or .lz4
    /// [default: by the file's name, or else csv]
    #[arg(long, value_name = "TYPE")]
    file_type: Option<FileType>,
    /// The character between fields, or `tab`
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delim: Option<u8>,
    #[command(flatten)]
    export: ExportArgs,
}

pub fn run(args: Args) -> Result {
    let table = Context::open()?.snapshot()?.revision(&args.as_of)?.root.existing_table(&args.table)?;
    let (path, delimited) = (args.file.as_deref(), args.delim.map(Format::Delimited));
    let file_type = args.file_type.or(path.and_then(FileType::of_path)).or(delimited.map(Into::into));
    let mut destination = Destination::new(path, file_type, args.force, &args.export)?;
    if let (Format::Delimited(_), Some(delimited)) = (destination.file_type.format, delimited) {
        destination.file_type.format = delimited;
    }
    destination.options.keeps_nulls = true;
    let (columns, progress) = (
        &table.schema().columns,
        if destination.is_file() { progress_bar("Exporting") } else { ProgressBar::hidden() },
    );
    progress.set_length(table.estimated_rows()?);
    let heading =
        |column: &Column| OutputColumn { name: column.name.clone(), ty: column.ty.clone(), nullable: column.nullable };
    destination.write(columns.iter().map(heading).collect(), |writer| {
        for batch in table.sorted_batches(&(0..columns.len()).collect::<Vec<_>>())? {
            let batch = batch?;
            writer.write_batch(&batch.columns, batch.row_count)?;
            progress.inc(batch.row_count as u64);
        }
        Ok(())
    })
}
