//! Experiments as a repository holds them: reads the model from any revision, dyes a table's rows, and works out
//! reports.
//!
//! Invariant: what a model means is decided in `coppice_experiments`. Nothing here runs SQL.
#![forbid(unsafe_code)]

mod dyeing;
mod load;
mod report;
mod statistics;

use std::str::FromStr;

use coppice_experiments::{Moment, Problems};
use coppice_types::temporal::{MICROS_PER_SECOND, parse_datetime};
pub use dyeing::{DyeOptions, Dyeing};
pub use load::compile;
pub use report::{GroupReport, MetricReport, Report, ReportOptions, ReportPlan};
pub use statistics::Comparison;

/// Statements that make the tables.
pub const SCHEMA: &str = include_str!("schema.sql");
/// Statements that fill them with the example of docs/experiments.md.
pub const EXAMPLE: &str = include_str!("example.sql");

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} has no experiment tables")]
    NoTables(String),
    #[error("the experiments are not valid: {0}")]
    Invalid(#[from] Problems),
    #[error("there is no experiment '{0}'")]
    UnknownExperiment(String),
    #[error("table '{table}' has no column '{column}'")]
    UnknownColumn { table: String, column: String },
    #[error("no experiment here uses an attribute '{0}'")]
    UnknownAttribute(String),
    #[error("column '{0}' holds bytes, and an attribute must be text or a number")]
    BinaryAttribute(String),
    #[error(
        "table '{table}' has no column for the attribute '{attribute}'; name one with --attribute {attribute}=COLUMN"
    )]
    MissingAttribute { table: String, attribute: String },
    #[error("metric '{0}' is not a number")]
    NotANumber(String),
    #[error("experiment '{experiment}' hashes {hash_key}, so its report needs that as the unit, not '{column}'")]
    WrongUnit { experiment: String, hash_key: String, column: String },
    #[error("experiment '{experiment}' has no group '{group}'")]
    UnknownGroup { experiment: String, group: String },
    #[error(transparent)]
    Repository(#[from] coppice_repo::Error),
}

impl From<coppice_table::Error> for Error {
    fn from(error: coppice_table::Error) -> Self {
        Self::Repository(error.into())
    }
}

/// `now`, `any` or a time, which is in UTC unless it gives an offset.
#[derive(Clone, Debug)]
pub struct When {
    pub moment: Moment,
    text: String,
}

impl When {
    fn any() -> Self {
        Self { moment: Moment::ANY, text: "any".to_owned() }
    }
}

impl FromStr for When {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let moment = match text {
            "now" => Moment::now(),
            "any" => return Ok(Self::any()),
            _ => Moment::at(parse_seconds(text).ok_or("expected now, any, or a time such as '2026-05-01 12:00:00'")?),
        };
        Ok(Self { moment, text: text.to_owned() })
    }
}

/// Reads `NAME=VALUE`.
pub fn parse_pair(word: &str) -> Result<(String, String), &'static str> {
    word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it has no `=`")
}

fn parse_seconds(text: &str) -> Option<i64> {
    parse_datetime(text).map(|time| time.micros.div_euclid(MICROS_PER_SECOND))
}
