//! `coppice experiment`: A/B experiments from versioned tables.

mod analysis;
mod eval;
mod publish;
mod serve;

use std::io::Write;
use std::path::PathBuf;

use coppice_experiments::model::Table;
use coppice_experiments::{Image, Problems, SharedError};
use coppice_experiments_tables::{EXAMPLE, Error, SCHEMA, compile};
use coppice_sql::{Session, User, split_statement};

use super::sql::{MemoryArgs, open_engine};
use crate::context::{Context, repository_folder};
use crate::error::{CliError, Result};
use crate::output::{Out, counted, visible};

const PROBLEMS_SHOWN_MAX: usize = 50;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the tables that describe experiments, with an example in them
    Init {
        /// Leave the example out
        #[arg(long)]
        empty: bool,
    },
    /// Find the mistakes in a revision's experiments
    Check {
        #[arg(default_value = "WORKING")]
        revision: String,
    },
    /// Compile a revision's experiments into shared memory, and switch readers to them
    Publish(publish::Args),
    /// Explain one unit's values
    Eval(eval::Args),
    /// Answer OpenFeature clients (OFREP) from the published experiments
    Serve(serve::Args),
    /// List the groups of every unit in a table
    Dye(analysis::DyeArgs),
    /// Compare each group's metrics with the control's
    Report(analysis::ReportArgs),
}

pub fn run(command: Command, out: &mut Out) -> Result {
    match command {
        Command::Init { empty } => init(empty, out),
        Command::Check { revision } => {
            let image = compile(&Context::open()?.snapshot()?.revision(&revision)?)?;
            Ok(writeln!(out, "{} is valid: {}.", visible(&revision), contents(&image))?)
        }
        Command::Publish(args) => publish::run(args, out),
        Command::Eval(args) => eval::run(args, out),
        Command::Serve(args) => serve::run(args),
        Command::Dye(args) => analysis::dye(args, out),
        Command::Report(args) => analysis::report(args, out),
    }
}

fn init(is_empty: bool, out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    let (root, names) = (snapshot.working_root()?, Table::ALL.iter().map(|table| table.word()));
    if let Some(name) = names.clone().find(|name| root.contains(name)) {
        return Err(CliError::new(format_args!("table '{name}' already exists"))
            .hint("`coppice experiment check` tells whether the tables are in order."));
    }
    let script = format!("{SCHEMA}{}", if is_empty { "" } else { EXAMPLE });
    let (mut session, mut rest) = (session(MemoryArgs::default())?, Some(script.trim_end().as_bytes()));
    while let Some((statement, after)) = rest.map(split_statement) {
        session.execute(statement)?;
        rest = after;
    }
    writeln!(out, "Made {}.", names.collect::<Vec<_>>().join(", "))?;
    Ok(writeln!(
        out,
        "Try `coppice experiment eval user_id=1`. To go live, commit them and run `coppice experiment publish`."
    )?)
}

fn session(memory: MemoryArgs) -> Result<Session> {
    Ok(open_engine(None, memory)?.session(User::operator()))
}

fn contents(image: &Image) -> String {
    let (parameters, experiments) = (image.parameters().count() as u64, image.experiments().count() as u64);
    format!("{} and {}", counted(parameters, "parameter"), counted(experiments, "experiment"))
}

#[derive(clap::Args)]
struct SharedArgs {
    /// Where publishers and readers meet [default: /dev/shm/coppice-experiments-NAME, for the repository's folder]
    #[arg(long, value_name = "FOLDER", env = "COPPICE_EXPERIMENTS_SHM")]
    shm: Option<PathBuf>,
}

impl SharedArgs {
    fn folder(self) -> Result<PathBuf> {
        if let Some(folder) = self.shm {
            return Ok(folder);
        }
        let outside = || CliError::new("this folder is in no repository").hint("Name the shared folder with `--shm`.");
        let repository = repository_folder()?.ok_or_else(outside)?;
        Ok(format!("/dev/shm/coppice-experiments-{}", repository.file_name().unwrap_or_default().display()).into())
    }
}

impl From<Error> for CliError {
    fn from(error: Error) -> Self {
        match error {
            Error::Repository(error) => error.into(),
            Error::NoTables(_) => Self::new(error).hint("Make them with `coppice experiment init`, and commit them."),
            Error::Invalid(Problems(problems)) => {
                let mut message = format!("the experiments have {}", counted(problems.len() as u64, "problem"));
                for problem in problems.iter().take(PROBLEMS_SHOWN_MAX) {
                    message += &format!("\n  {}", visible(&problem.to_string()));
                }
                Self::new(message)
            }
            _ => Self::new(visible(&error.to_string())),
        }
    }
}

impl From<SharedError> for CliError {
    fn from(error: SharedError) -> Self {
        let hint = match error {
            SharedError::NothingPublished(_) | SharedError::BadImage { .. } => "Run `coppice experiment publish`.",
            SharedError::BadControl(_) => "Remove that file, publish again and restart the readers.",
            SharedError::Io { .. } => "`--shm` names another folder.",
        };
        Self::new(error).hint(hint)
    }
}
