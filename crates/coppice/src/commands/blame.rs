//! `coppice blame`

use super::log::subject;
use crate::context::Context;
use crate::error::Result;
use crate::output::{Grid, Out, format_time, show_value};

#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    #[arg(default_value = "HEAD")]
    revision: String,
    table: String,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let blame = Context::open()?.snapshot()?.blame(&args.revision, &args.table)?;
    let schema = blame.table().schema().clone();
    let key = schema.key_positions();
    let header = schema
        .names(&schema.primary_key)
        .into_iter()
        .chain(["commit", "commit_date", "committer", "email", "message"].map(String::from));
    let mut grid = Grid::new(out, header);
    for batch in blame.into_batches()? {
        let (keys, commits) = batch?;
        for (row, commit) in commits.iter().enumerate() {
            let cells = keys
                .row(row)
                .into_iter()
                .zip(&key)
                .map(|(value, position)| show_value(&value, schema.stored_type(*position)));
            let author = commit.author();
            grid.row(cells.chain([
                commit.id().to_string(),
                format_time(author.micros),
                author.name.clone(),
                author.email.clone(),
                subject(commit),
            ]))?;
        }
    }
    Ok(grid.finish()?)
}
