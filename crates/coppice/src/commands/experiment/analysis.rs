//! `coppice experiment dye` and `report`, which are queries over the table function.

use std::io::Write;
use std::sync::Arc;

use coppice_experiments_tables::{DyeOptions, Report, ReportOptions, ReportPlan, compile};

use coppice_types::Value;

use super::session;
use crate::commands::sql::{MemoryArgs, Presentation, ResultFormat, run_statement};
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{ERROR, Grid, Out, OutputArgs, visible};

#[derive(clap::Args)]
pub struct DyeArgs {
    #[command(flatten)]
    options: DyeOptions,
    /// How to print the rows
    #[arg(short, long, value_enum, default_value = "tabular")]
    result_format: ResultFormat,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn dye(args: DyeArgs, out: &mut Out) -> Result {
    // Its errors are fuller than those of SQL.
    compile(&Context::open()?.snapshot()?.revision(&args.options.revision)?)?;
    let presentation = Presentation::new(args.result_format, &args.output)?;
    let query = format!("SELECT * FROM {}", args.options.to_sql());
    run_statement(&mut session(MemoryArgs::default())?, query.as_bytes(), &presentation, false, out)
}

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    options: ReportOptions,
    /// Print JSON, with every digit
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    memory: MemoryArgs,
}

pub fn report(args: ReportArgs, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let image = Arc::new(compile(&snapshot.revision(&args.options.revision)?)?);
    let plan = ReportPlan::new(image, snapshot.working_root()?, args.options)?;
    let (mut session, mut rows) = (session(args.memory)?, Vec::new());
    session.execute(plan.query().as_bytes())?.for_each_row(|row| -> Result {
        rows.push(row.to_vec());
        Ok(())
    })?;
    let report = plan.finish(&rows);
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&report).map_err(CliError::new)?)?);
    }
    write_sizes(&report, out)?;
    write_metrics(&report, out)
}

fn write_sizes(report: &Report, out: &mut Out) -> Result {
    let mut grid = Grid::new(out, ["group", "units", "expected"]);
    for group in &report.groups {
        grid.row([&group.group, &group.units.to_string(), &format!("{:.1}", group.expected_units)])?;
    }
    grid.finish()?;
    Ok(match report.sample_ratio_p_value.map(rounded) {
        Some(p_value) if report.sample_ratio_mismatch => {
            writeln!(out, "{ERROR}Sample ratio mismatch{ERROR:#} (p = {p_value}): do not trust these results.")
        }
        Some(p_value) => writeln!(out, "The sample ratio is as expected (p = {p_value})."),
        None => writeln!(out, "The sample ratio cannot be checked: that takes units, and two groups."),
    }?)
}

fn write_metrics(report: &Report, out: &mut Out) -> Result {
    let difference = format!("minus {}", visible(&report.control));
    let interval = format!("{}% interval", rounded(100.0 * report.confidence));
    let mut grid = Grid::new(out, ["metric", "group", "units", "mean", &difference, &interval, "p"]);
    for row in &report.metrics {
        grid.row([
            row.metric.clone(),
            row.group.clone(),
            row.units.to_string(),
            row.mean.map(rounded).unwrap_or_default(),
            row.difference.map(rounded).unwrap_or_default(),
            row.interval.map(|it| format!("{} to {}", rounded(it.low), rounded(it.high))).unwrap_or_default(),
            row.interval.map(|it| rounded(it.p_value)).unwrap_or_default(),
        ])?;
    }
    Ok(grid.finish()?)
}

/// To six significant digits.
fn rounded(number: f64) -> String {
    let number: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    Value::Double(number).to_string()
}
