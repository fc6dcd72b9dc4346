//! The error of a SQL statement, as a MySQL client sees it.

use std::fmt::Display;

use coppice_types::{ConvertError, Misfit, SqlType, Value};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A message with MySQL's error code and SQLSTATE. One pointer wide, since every evaluation returns a `Result`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    code: u16,
    sql_state: &'static str,
    message: String,
    needs_literal: bool,
}

impl Error {
    #[cold]
    pub fn new(code: u16, sql_state: &'static str, message: impl Into<String>) -> Self {
        Self(Box::new(Details { code, sql_state, message: message.into(), needs_literal: false }))
    }

    pub fn code(&self) -> u16 {
        self.0.code
    }

    pub fn sql_state(&self) -> &'static str {
        self.0.sql_state
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether a result's type depends on the value of a parameter, as in `ROUND(price, ?)`. Building the
    /// expression again with the value as a literal will succeed.
    pub fn needs_literal(&self) -> bool {
        self.0.needs_literal
    }

    /// A failure for which MySQL has no code of its own.
    pub fn other(message: impl Display) -> Self {
        Self::new(1105, "HY000", message.to_string())
    }

    pub fn syntax(message: impl Display) -> Self {
        Self::new(1064, "42000", format!("You have an error in your SQL syntax: {message}"))
    }

    pub fn unsupported(what: impl Display) -> Self {
        Self::new(1235, "42000", format!("Coppice does not support {what}"))
    }

    pub fn wrong_arguments(function: impl Display) -> Self {
        Self::new(1210, "HY000", format!("Incorrect arguments to {function}"))
    }

    pub fn operand_columns(count: usize) -> Self {
        Self::new(1241, "21000", format!("Operand should contain {count} column(s)"))
    }

    /// A value that its column cannot hold. Rows count from 1.
    pub fn misfit(error: &ConvertError, column: &str, row: u64) -> Self {
        let ConvertError { misfit, value, ty } = error;
        let place = format!("for column '{column}' at row {row}");
        let incorrect = |kind: &str| format!("Incorrect {kind} value: '{value}' {place}");
        match (misfit, ty) {
            (_, SqlType::Date) => Self::new(1292, "22007", incorrect("date")),
            (_, SqlType::Time(_)) => Self::new(1292, "22007", incorrect("time")),
            (_, SqlType::DateTime(_) | SqlType::Timestamp(_)) => Self::new(1292, "22007", incorrect("datetime")),
            (Misfit::TooLong, _) | (_, SqlType::Bit(_)) => Self::new(1406, "22001", format!("Data too long {place}")),
            (Misfit::OutOfRange, _) => Self::new(1264, "22003", format!("Out of range value {place}")),
            (_, SqlType::Json) => Self::new(3140, "22032", format!("Invalid JSON text: '{value}' {place}")),
            (_, SqlType::Enum(_) | SqlType::Set(_) | SqlType::Float | SqlType::Double) => {
                Self::new(1265, "01000", format!("Data truncated {place}"))
            }
            (_, SqlType::Decimal { .. }) => Self::new(1366, "HY000", incorrect("decimal")),
            _ => Self::new(1366, "HY000", incorrect(if ty.is_integer() { "integer" } else { "string" })),
        }
    }

    pub(crate) fn literal_needed(function: &str) -> Self {
        let mut error = Self::unsupported(format_args!("a parameter that decides the type of {function}"));
        error.0.needs_literal = true;
        error
    }

    pub(crate) fn argument_count(function: &str) -> Self {
        Self::new(1582, "42000", format!("Incorrect parameter count in the call to native function '{function}'"))
    }

    pub(crate) fn out_of_range(ty: &SqlType, place: impl Display) -> Self {
        let name = match ty {
            SqlType::Decimal { .. } => "DECIMAL".to_owned(),
            _ => ty.to_string().to_uppercase(),
        };
        Self::new(1690, "22003", format!("{name} value is out of range in '{place}'"))
    }

    pub(crate) fn truncated(kind: &str, value: &Value) -> Self {
        Self::new(1292, "22007", format!("Truncated incorrect {kind} value: '{:.128}'", value.to_string()))
    }

    pub(crate) fn incorrect_datetime(value: &Value) -> Self {
        Self::new(1292, "22007", format!("Incorrect datetime value: '{:.128}'", value.to_string()))
    }
}
