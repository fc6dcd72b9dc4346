//! What an expression reads besides its row.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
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
}

impl<'a> Context<'a> {
    pub fn new(settings: Settings, parameters: &'a [Value]) -> Self {
        Self { settings, parameters }
    }
}

type Body = dyn Fn(&[Value]) -> Result<Value> + Send + Sync;

/// A function that is defined for one statement, in which its name identifies it.
#[derive(Clone)]
pub struct Callback(Arc<(String, Box<Body>)>);

impl Callback {
    pub fn new(name: &str, body: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static) -> Self {
        Self(Arc::new((name.to_owned(), Box::new(body))))
    }

    pub(crate) fn call(&self, args: &[Value]) -> Result<Value> {
        if args.iter().any(Value::is_null) { Ok(Value::Null) } else { self.0.1(args) }
    }
}

impl PartialEq for Callback {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Eq for Callback {}

impl Hash for Callback {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.0.hash(state);
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}
