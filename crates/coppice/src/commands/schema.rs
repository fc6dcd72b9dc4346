//! `coppice ls` and `coppice schema show`

use std::io::Write;

use crate::context::Context;
use crate::error::Result;
use crate::output::{HEADING, Out, counted, visible};

#[derive(clap::Args)]
pub struct LsArgs {
    /// Also show each table's row count
    #[arg(short, long)]
    verbose: bool,
    /// [default: the working set]
    revision: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show CREATE TABLE statements
    Show {
        /// The tables [default: all], after a revision if not the working set
        #[arg(value_name = "[REVISION] TABLE")]
        words: Vec<String>,
    },
}

pub fn ls(args: LsArgs, out: &mut Out) -> Result {
    let root = Context::open()?.snapshot()?.revision(args.revision.as_deref().unwrap_or("WORKING"))?.root;
    let place = args.revision.as_deref().unwrap_or("working set");
    if root.table_names().next().is_none() {
        return Ok(writeln!(out, "No tables in {place}")?);
    }
    writeln!(out, "Tables in {place}:")?;
    for name in root.table_names() {
        if args.verbose {
            writeln!(out, "\t{:32} {}", visible(name), counted(root.existing_table(name)?.row_count()?, "row"))?;
        } else {
            writeln!(out, "\t{}", visible(name))?;
        }
    }
    Ok(())
}

pub fn run(Command::Show { mut words }: Command, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let working = snapshot.working_root()?;
    let starts_with_revision =
        words.first().is_some_and(|word| !working.contains(word) && snapshot.revision(word).is_ok());
    let place = if starts_with_revision { words.remove(0) } else { "working".to_owned() };
    let root = snapshot.revision(&place)?.root;
    if words.is_empty() {
        words = root.table_names().map(str::to_owned).collect();
    }
    for name in words {
        let statement = root.existing_table(&name)?.create_statement(&name);
        writeln!(out, "{HEADING}{} @ {place}{HEADING:#}\n{statement};\n", visible(&name))?;
    }
    Ok(())
}
