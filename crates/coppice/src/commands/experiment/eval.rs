//! `coppice experiment eval`

use std::io::Write;
use std::sync::Arc;

use coppice_experiments::{Answer, Image, Placement, Reader};
use coppice_experiments_tables::{When, compile, parse_pair};
use serde_json::json;

use super::SharedArgs;
use crate::context::Context;
use crate::error::{CliError, Result};
use crate::output::{Grid, HINT, Out, visible};

#[derive(clap::Args)]
pub struct Args {
    /// What is known of the unit, as in user_id=42 country=CA
    #[arg(value_name = "ATTRIBUTE=VALUE", required = true, value_parser = parse_pair)]
    attributes: Vec<(String, String)>,
    /// Show this parameter alone; may be repeated
    #[arg(short, long = "parameter", value_name = "NAME")]
    parameters: Vec<String>,
    /// The revision whose experiments apply
    #[arg(long, value_name = "REV", default_value = "WORKING")]
    revision: String,
    /// Ask the published image, as a service would
    #[arg(long, conflicts_with = "revision")]
    live: bool,
    /// A time in UTC, or `any` to ignore starts and ends
    #[arg(long, value_name = "TIME", default_value = "now")]
    at: When,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    shared: SharedArgs,
}

pub fn run(args: Args, out: &mut Out) -> Result {
    let warn = |warning: String| writeln!(anstream::stderr(), "{HINT}Warning:{HINT:#} {}", visible(&warning));
    let image = if args.live {
        let reader = Reader::open(args.shared.folder()?)?;
        reader.rejection().map(|rejection| warn(rejection.to_string())).transpose()?;
        reader.image().clone()
    } else {
        Arc::new(compile(&Context::open()?.snapshot()?.revision(&args.revision)?)?)
    };
    for (name, _) in args.attributes.iter().filter(|(name, _)| image.attributes().all(|used| used != name)) {
        warn(format!("no experiment uses '{name}'; they use {}", image.attributes().collect::<Vec<_>>().join(", ")))?;
    }
    let unknown = |name| CliError::new(format_args!("there is no parameter '{}'", visible(name)));
    let parameters = match args.parameters.as_slice() {
        [] => image.parameters().collect(),
        names => {
            names.iter().map(|name| image.parameter(name).ok_or_else(|| unknown(name))).collect::<Result<Vec<_>>>()?
        }
    };
    let (unit, moment) = (args.attributes.as_slice(), args.at.moment);
    let answers: Vec<_> =
        parameters.iter().map(|parameter| (parameter.name(), parameter.evaluate(unit, moment))).collect();
    let placements = image.explain(unit, moment);
    if args.json { write_json(&image, &answers, &placements, out) } else { write_grids(&answers, &placements, out) }
}

fn write_grids(answers: &[(&str, Answer<'_>)], placements: &[Placement<'_>], out: &mut Out) -> Result {
    let shown = |bucket: Option<u16>| bucket.map(|bucket| bucket.to_string()).unwrap_or_default();
    let mut grid = Grid::new(out, ["parameter", "value", "source", "layer", "experiment", "group", "bucket"]);
    for (name, Answer { value, source, assignment }) in answers {
        let [layer, experiment, group] =
            assignment.map(|it| [it.layer(), it.experiment(), it.group()]).unwrap_or_default();
        let bucket = shown(assignment.and_then(|it| it.bucket));
        grid.row([name, value.to_string().as_str(), source.word(), layer, experiment, group, &bucket])?;
    }
    grid.finish()?;
    let mut grid = Grid::new(out, ["layer", "layer bucket", "experiment", "outcome"]);
    for Placement { layer, layer_bucket, experiment, outcome } in placements {
        let outcome = match outcome {
            Ok(found) if found.bucket.is_none() => format!("whitelisted for group {}", found.group()),
            Ok(found) => format!("in group {}", found.group()),
            Err(exclusion) => exclusion.to_string(),
        };
        grid.row([layer, shown(*layer_bucket).as_str(), experiment.unwrap_or_default(), &outcome])?;
    }
    Ok(grid.finish()?)
}

fn write_json(image: &Image, answers: &[(&str, Answer<'_>)], placements: &[Placement<'_>], out: &mut Out) -> Result {
    let answers = answers.iter().map(|(name, Answer { value, source, assignment })| {
        let answer = json!({
            "value": value.to_json(),
            "source": source.word(),
            "layer": assignment.map(|it| it.layer()),
            "experiment": assignment.map(|it| it.experiment()),
            "group": assignment.map(|it| it.group()),
            "bucket": assignment.and_then(|it| it.bucket),
        });
        ((*name).to_owned(), answer)
    });
    let layers = placements.iter().map(|Placement { layer, layer_bucket, experiment, outcome }| {
        json!({
            "layer": layer,
            "layer_bucket": layer_bucket,
            "experiment": experiment,
            "group": outcome.ok().map(|it| it.group()),
            "bucket": outcome.ok().and_then(|it| it.bucket),
            "excluded": outcome.err().map(|exclusion| exclusion.to_string()),
        })
    });
    let (answers, layers): (serde_json::Map<_, _>, Vec<_>) = (answers.collect(), layers.collect());
    Ok(writeln!(out, "{}", json!({"revision": image.revision(), "parameters": answers, "layers": layers}))?)
}
