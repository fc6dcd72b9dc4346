//! `coppice conflicts` and `coppice constraints`

use std::io::Write;

use coppice_repo::Resolution;
use coppice_table::{Column, Conflicts, Table};

use crate::context::{Context, Owner};
use crate::error::{CliError, Result};
use crate::output::{Cell, Grid, HASH, HEADING, Out, PLAIN, show_value, visible};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the base, our and their version of each conflicted row, and any violations
    Cat {
        /// `.` for all
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<String>,
    },
    /// Settle row conflicts by taking one side
    #[command(group(clap::ArgGroup::new("side").required(true)))]
    Resolve {
        #[arg(long, group = "side")]
        ours: bool,
        #[arg(long, group = "side")]
        theirs: bool,
        /// Take that side only in the cells that both changed, and merge the rest of the row
        #[arg(long)]
        cells: bool,
        /// `.` for all
        #[arg(value_name = "TABLE", required = true)]
        tables: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum ConstraintsCommand {
    /// List the working rows, changed since HEAD, that break a constraint
    Verify {
        /// Check every row
        #[arg(short, long)]
        all: bool,
        /// [default: all]
        #[arg(value_name = "TABLE")]
        tables: Vec<String>,
    },
}

pub fn run(command: Command, out: &mut Out) -> Result {
    let context = Context::open()?;
    match command {
        Command::Cat { tables } => cat(&context, &tables, out),
        Command::Resolve { ours, cells, tables, .. } => {
            context.operate(|draft| draft.resolve_conflicts(&tables, Resolution::new(ours, cells)))
        }
    }
}

fn cat(context: &Context, tables: &[String], out: &mut Out) -> Result {
    let snapshot = context.snapshot()?;
    let (root, unresolved) = (snapshot.working_root()?, snapshot.unresolved()?);
    for name in if tables.iter().any(|name| name == ".") { unresolved.table_names() } else { tables.to_vec() } {
        writeln!(out, "{HEADING}{}{HEADING:#}", visible(&name))?;
        if let Some(clash) = unresolved.schema_clashes.get(&name) {
            writeln!(out, "schema conflict: {}", visible(&clash.description))?;
            for (version, statement) in VERSIONS.iter().zip(&clash.statements) {
                writeln!(out, "{version}: {}", if statement.is_empty() { "(none)" } else { statement })?;
            }
            continue;
        }
        let ours = root.existing_table(&name)?;
        unresolved.conflicts.get(&name).map_or(Ok(()), |conflicts| write_conflicts(conflicts, &ours, out))?;
        unresolved.violations.get(&name).map_or(Ok(()), |violations| write_violations(violations, out))?;
    }
    Ok(())
}

const VERSIONS: [&str; 3] = ["base", "ours", "theirs"];

fn write_conflicts(conflicts: &Conflicts, ours: &Table, out: &mut Out) -> Result {
    let schemas = [&conflicts.base, ours, &conflicts.theirs].map(Table::schema);
    // Our columns, then those that only another version has; each with its position in all three.
    let mut columns: Vec<(&Column, [Option<usize>; 3])> = Vec::new();
    for version in [1, 2, 0] {
        for (position, column) in schemas[version].columns.iter().enumerate() {
            if columns.iter().all(|(_, positions)| positions[version] != Some(position)) {
                columns.push((column, schemas.map(|schema| schema.counterpart(column, schemas[version]))));
            }
        }
    }
    let counts = ours.schema().is_keyless().then_some("cardinality");
    let mut grid = Grid::new(
        out,
        ["", ""].into_iter().chain(columns.iter().map(|(column, _)| column.name.as_str())).chain(counts),
    );
    for conflict in conflicts.describe(ours)? {
        let cell = |version: usize, positions: &[Option<usize>; 3]| {
            let (row, position) = conflict.rows[version].as_ref().zip(positions[version])?;
            Some(show_value(&row[position], schemas[version].stored_type(position)))
        };
        for version in (0..3).filter(|version| conflict.rows[*version].is_some() || conflict.rows[0].is_some()) {
            let (mark, shown) = match (&conflict.rows[0], &conflict.rows[version]) {
                _ if version == 0 => ("", 0),
                (_, None) => ("-", 0),
                (None, _) => ("+", version),
                _ => ("*", version),
            };
            let cells = columns.iter().map(|(_, positions)| {
                let text = cell(shown, positions);
                Cell::styled(
                    text.as_deref().unwrap_or_default(),
                    if mark == "*" && text != cell(0, positions) { HASH } else { PLAIN },
                )
            });
            let count = counts.map(|_| conflict.counts[version].to_string().into());
            grid.row([mark, VERSIONS[version]].map(Cell::from).into_iter().chain(cells).chain(count))?;
        }
    }
    Ok(grid.finish()?)
}

fn write_violations(violations: &Table, out: &mut Out) -> Result {
    let columns = &violations.schema().columns;
    let names = columns[1..columns.len() - 1].iter().map(|column| column.name.as_str());
    let mut grid = Grid::new(out, ["violation_type"].into_iter().chain(names).chain(["violation_info"]));
    for batch in violations.sorted_batches(&(0..columns.len()).collect::<Vec<_>>())? {
        let batch = batch?;
        for row in 0..batch.row_count {
            grid.row(batch.row(row).iter().zip(columns).map(|(value, column)| show_value(value, &column.ty)))?;
        }
    }
    Ok(grid.finish()?)
}

pub fn verify(ConstraintsCommand::Verify { all, tables }: ConstraintsCommand, out: &mut Out) -> Result {
    let violations = Context::open()?.snapshot()?.verify_constraints(&tables, all, &Owner)?;
    violations.iter().try_for_each(|violation| writeln!(out, "{}", visible(&violation.to_string())))?;
    if violations.is_empty() { Ok(()) } else { Err(CliError::new("some rows break their constraints")) }
}
