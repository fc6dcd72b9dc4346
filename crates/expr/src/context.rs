//! What an expression reads besides its row.

use std::time::{SystemTime, UNIX_EPOCH};

use coppice_types::Value;

use crate::{Error, Result, TimeZone};

/// What stays the same throughout one statement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// When the statement began, in microseconds since 1970 UTC.
    pub now_micros: i64,
    pub time_zone: TimeZone,
    /// As in statements that store data: a zero divisor or a bad cast is an error, not NULL or a near value.
    pub strict: bool,
}

impl Settings {
    /// The settings of a statement that begins now.
    pub fn starting_now(time_zone: TimeZone, strict: bool) -> Self {
        let now_micros = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64);
        Self { now_micros, time_zone, strict }
    }

    /// Where MySQL warns and carries on with `fallback`, unless the statement is strict.
    pub(crate) fn tolerate<T>(&self, fallback: T, error: impl FnOnce() -> Error) -> Result<T> {
        if self.strict { Err(error()) } else { Ok(fallback) }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub settings: Settings,
    /// Each is NULL or a value of the type that its `Op::Parameter` was given.
    pub parameters: &'a [Value],
    /// The current rows of the enclosing queries, outermost first: depth 1 is the last.
    pub outer_rows: &'a [&'a [Value]],
    pub subqueries: Option<&'a dyn Subqueries>,
}

impl<'a> Context<'a> {
    pub fn new(settings: Settings, parameters: &'a [Value]) -> Self {
        Self { settings, parameters, ..Self::default() }
    }
}

/// Gives `Op::Subquery` its value.
pub trait Subqueries {
    /// The value of subquery `id` for `row`. `operands` are the values of the placeholder's arguments.
    fn evaluate(&self, id: usize, operands: &[Value], row: &[Value], context: &Context<'_>) -> Result<Value>;
}
