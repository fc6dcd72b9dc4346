//! `coppice demo`: the main job, on made-up flights.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use clap::Parser;
use coppice_types::temporal::{civil_from_days, days_from_civil};
use rand::prelude::*;

use crate::Cli;
use crate::error::{CliError, Result};
use crate::output::{HINT, Out, counted};

#[derive(clap::Args)]
pub struct Args {
    /// A new folder for the repository
    #[arg(default_value = "coppice-demo")]
    folder: PathBuf,
    /// How many flights to make up for each day of the year
    #[arg(long, default_value_t = 900, value_name = "COUNT")]
    daily_flights: u16,
}

const STEPS: [&[&str]; 14] = [
    &["init", "--name", "Demo", "--email", "demo@example.com"],
    &["table", "import", "-c", "--pk", "year,month,day,carrier,flight,origin", "flights", "flights.csv"],
    &["commit", "-Am", "Load 2013"],
    &["checkout", "-b", "fix"],
    &["sql", "-q", "UPDATE flights SET dep_delay = 0 WHERE dep_delay < 0"],
    &["commit", "-am", "Early is on time"],
    &["diff", "main", "fix", "--stat"],
    &["diff", "main", "fix", "--skinny", "--limit", "3"],
    &["checkout", "main"],
    &["sql", "-q", "UPDATE flights SET dest = 'DCA' WHERE dest = 'IAD'"],
    &["commit", "-am", "Move to Reagan"],
    &["merge", "fix"],
    &["sql", "-q", "SELECT carrier, avg(dep_delay) FROM flights AS OF 'HEAD~1' GROUP BY carrier ORDER BY carrier"],
    &["sql", "-q", "SELECT carrier, avg(dep_delay) FROM flights GROUP BY carrier ORDER BY carrier"],
];

pub fn run(args: Args, out: &mut Out) -> Result {
    let folder = args.folder.display();
    std::fs::create_dir(&args.folder).map_err(|error| {
        CliError::new(format_args!("cannot make {folder}: {error}")).hint("Name a new folder: `coppice demo FOLDER`.")
    })?;
    std::env::set_current_dir(&args.folder)?;
    write_flights(args.daily_flights)?;
    writeln!(out, "Wrote {} to {folder}/flights.csv.", counted(365 * u64::from(args.daily_flights), "made-up flight"))?;
    for words in STEPS {
        let quoted: Vec<_> = words
            .iter()
            .map(|word| if word.contains(' ') { format!("\"{word}\"") } else { (*word).to_owned() })
            .collect();
        writeln!(out, "\n{HINT}$ coppice {}{HINT:#}", quoted.join(" "))?;
        out.flush()?;
        Cli::try_parse_from(["coppice"].iter().chain(words)).map_err(CliError::new)?.command.run()?;
    }
    Ok(writeln!(
        out,
        "\nThe repository is in {folder}. There, try `coppice log --graph`, `coppice show fix --limit 5` or `coppice sql`."
    )?)
}

fn write_flights(daily_flights: u16) -> Result {
    const CARRIERS: [&str; 5] = ["AA", "B6", "DL", "UA", "WN"];
    const ORIGINS: [&str; 3] = ["EWR", "JFK", "LGA"];
    const ROUTES: [(&str, u32); 6] =
        [("ATL", 760), ("BOS", 190), ("IAD", 230), ("LAX", 2475), ("MIA", 1090), ("ORD", 740)];
    let (mut file, mut random) = (BufWriter::new(File::create("flights.csv")?), StdRng::seed_from_u64(2013));
    writeln!(file, "year,month,day,carrier,flight,origin,dest,distance,dep_delay")?;
    for (year, month, day) in (days_from_civil(2013, 1, 1).unwrap_or_default()..).take(365).map(civil_from_days) {
        for flight in 1..=usize::from(daily_flights) {
            let (carrier, (dest, distance)) = (flight % CARRIERS.len(), ROUTES[flight / 2 % ROUTES.len()]);
            // Most leave a little early, a few very late, and some are cancelled.
            let delay =
                random.random_range(-10..5) + (random.random::<f64>().powi(8) * (120 + 30 * carrier) as f64) as i32;
            let delay = if random.random_ratio(1, 40) { "NA".to_owned() } else { delay.to_string() };
            writeln!(
                file,
                "{year},{month},{day},{},{flight},{},{dest},{distance},{delay}",
                CARRIERS[carrier],
                ORIGINS[flight % ORIGINS.len()]
            )?;
        }
    }
    Ok(file.flush()?)
}
