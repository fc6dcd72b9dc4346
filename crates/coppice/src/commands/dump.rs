//! `coppice dump`

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use coppice_repo::{Revision, TableDelta};
use coppice_types::quote_identifier;

use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::Out;

#[derive(clap::Args)]
pub struct Args {
    /// Replace the file if it exists
    #[arg(short, long)]
    force: bool,
    /// Leave out the rows
    #[arg(long)]
    schema_only: bool,
    /// `-` for standard output
    #[arg(long, default_value = "coppicedump.sql", value_name = "FILE")]
    file_name: PathBuf,
    #[arg(default_value = "WORKING")]
    revision: String,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let revision = Context::open()?.snapshot()?.revision(&args.revision)?;
    if args.file_name.as_os_str() == "-" {
        return write_script(&revision, args.schema_only, std::io::stdout());
    }
    let path = args.file_name.display();
    let file = if args.force { File::create(&args.file_name) } else { File::create_new(&args.file_name) };
    let file =
        file.map_err(|error| CliError::new(format_args!("{path}: {error}")).hint("`-f` replaces a file that exists."))?;
    write_script(&revision, args.schema_only, file)?;
    Ok(writeln!(out, "Wrote {path}.")?)
}

fn write_script(revision: &Revision, is_schema_only: bool, out: impl Write) -> Result {
    let mut out = BufWriter::new(out);
    writeln!(
        out,
        "SET FOREIGN_KEY_CHECKS = 0;\nSET SQL_MODE = CONCAT(@@SQL_MODE, ',NO_AUTO_VALUE_ON_ZERO');\nSET TIME_ZONE = '+00:00';"
    )?;
    for name in revision.root.table_names() {
        writeln!(
            out,
            "DROP TABLE IF EXISTS {};\n{};",
            quote_identifier(name),
            revision.root.existing_table(name)?.create_statement(name)
        )?;
        if !is_schema_only {
            writeln!(out, "START TRANSACTION;")?;
            for statement in TableDelta::of_table(&Revision::empty(), revision, name)?.data_statements()? {
                writeln!(out, "{}", statement?)?;
            }
            writeln!(out, "COMMIT;")?;
        }
    }
    for (name, view) in revision.root.views_in_order() {
        writeln!(out, "DROP VIEW IF EXISTS {};\n{};", quote_identifier(name), view.create_statement(name))?;
    }
    writeln!(out, "SET FOREIGN_KEY_CHECKS = 1;")?;
    Ok(out.flush()?)
}
