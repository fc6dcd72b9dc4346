//! Gives the faults of tables and repositories MySQL's codes, and the wording that clients look for.

use coppice_expr::Error;
use coppice_repo::{Error as Repo, Rule};
use coppice_table::{Error as Table, SchemaError};

pub fn sql_error(error: impl Into<Repo>) -> Error {
    let error = error.into();
    let (code, state) = match &error {
        Repo::Check(cause) | Repo::Table(Table::Filter(cause)) => {
            return cause.downcast_ref::<Error>().cloned().unwrap_or_else(|| Error::other(cause));
        }
        Repo::Table(Table::Misfit { column, cause }) => return Error::misfit(cause, column, 1),
        Repo::Table(Table::DuplicateKey { values, .. }) => {
            return Error::new(1062, "23000", format!("Duplicate entry '{}' for key 'PRIMARY'", values.join("-")));
        }
        Repo::Table(Table::Null { .. }) => (1048, "23000"),
        Repo::Table(Table::Schema(fault)) => match fault {
            SchemaError::NoColumns => (1113, "42000"),
            SchemaError::TooManyColumns => (1117, "HY000"),
            SchemaError::DuplicateColumn(_) | SchemaError::BadKeyColumns(_) => (1060, "42S21"),
            SchemaError::DuplicateConstraint(_) => (1061, "42000"),
            _ => (1105, "HY000"),
        },
        Repo::UnknownTable(_) => (1146, "42S02"),
        Repo::TableExists(_) => (1050, "42S01"),
        Repo::DuplicateKey { .. } => (1062, "23000"),
        Repo::Violation(violation) => match violation.rule {
            Rule::NotNull(_) => (1048, "23000"),
            Rule::Unique(_) => (1062, "23000"),
            Rule::Check(_) => (3819, "HY000"),
            Rule::ForeignKey(_) => (1452, "23000"),
        },
        Repo::RowIsReferenced { .. } => (1451, "23000"),
        Repo::TableIsReferenced { .. } => (3730, "HY000"),
        Repo::CascadeTooDeep(_) => (3008, "HY000"),
        Repo::Deadlock | Repo::WriteConflict(_) => (1213, "40001"),
        Repo::LockTimeout => (1205, "HY000"),
        _ => return Error::other(error),
    };
    let mut message = error.to_string();
    message.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    Error::new(code, state, message)
}
