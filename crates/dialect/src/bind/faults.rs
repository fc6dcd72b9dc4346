//! The errors that several parts of the binder raise, with MySQL's codes.

use std::fmt::Display;

use coppice_expr::{Error, Result};

use super::names::Clause;

/// Refuses the first feature that is present.
pub(super) fn refuse<const COUNT: usize>(features: [(bool, &str); COUNT]) -> Result<()> {
    features.into_iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, name)| Err(Error::unsupported(name)))
}

/// Refuses a piece of syntax by quoting its beginning.
pub(super) fn unsupported(kind: &str, syntax: &impl Display) -> Error {
    Error::unsupported(format_args!("the {kind} '{:.80}'", syntax.to_string()))
}

pub(super) fn unknown_column(name: impl Display, clause: Clause) -> Error {
    Error::new(1054, "42S22", format!("Unknown column '{name}' in '{clause}'"))
}

pub(super) fn ambiguous_column(name: &str, clause: Clause) -> Error {
    Error::new(1052, "23000", format!("Column '{name}' in {clause} is ambiguous"))
}

pub(super) fn repeated_table(name: &str) -> Error {
    Error::new(1066, "42000", format!("Not unique table/alias: '{name}'"))
}

pub(super) fn misplaced_aggregate() -> Error {
    Error::new(1111, "HY000", "Invalid use of group function")
}

pub(super) fn misplaced_window() -> Error {
    Error::new(3593, "HY000", "You cannot use a window function in this context")
}
