//! What is wrong with a model, row by row.

use std::fmt;

use crate::model::{Domain, Experiment, Group, GroupValue, Layer, Parameter, Table, Target, WhitelistEntry};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub table: Table,
    /// The row's key. Empty if the whole table is at fault.
    pub key: Vec<String>,
    pub message: String,
}

impl Problem {
    pub fn new(table: Table, key: &[&str], message: impl fmt::Display) -> Self {
        Self { table, key: key.iter().map(|part| (*part).to_owned()).collect(), message: message.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_slice() {
            [] => write!(f, "{}: {}", self.table.word(), self.message),
            key => write!(f, "{} ('{}'): {}", self.table.word(), key.join("', '"), self.message),
        }
    }
}

/// At least one. Shown as the first, and a count of the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().take(1).try_for_each(|first| first.fmt(f))?;
        if self.0.len() > 1 { write!(f, " (and {} more)", self.0.len() - 1) } else { Ok(()) }
    }
}

impl std::error::Error for Problems {}

pub(super) trait Row {
    fn problem(&self, message: impl fmt::Display) -> Problem;
}

macro_rules! rows {
    ($($row:ty: $table:ident, |$it:ident| $key:expr;)*) => {$(
        impl Row for $row {
            fn problem(&self, message: impl fmt::Display) -> Problem {
                let $it = self;
                Problem::new(Table::$table, &$key, message)
            }
        }
    )*};
}

rows! {
    Parameter: Parameters, |row| [&row.name];
    Layer: Layers, |row| [&row.name];
    Domain: Domains, |row| [&row.name];
    Experiment: Experiments, |row| [&row.name];
    Group: Groups, |row| [&row.experiment, &row.name];
    GroupValue: Values, |row| [&row.experiment, &row.group, &row.parameter];
    Target: Targets, |row| [&row.experiment, &row.attribute, row.operator.word()];
    WhitelistEntry: Whitelist, |row| [&row.experiment, &row.unit];
}
