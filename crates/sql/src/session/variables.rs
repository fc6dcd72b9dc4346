//! User variables and system variables: reading them, and SET.

use std::sync::atomic::Ordering;

use coppice_dialect::parse::{SetVariable, VariableScope};
use coppice_expr::{Expr, TimeZone};
use coppice_types::Value;
use foldhash::HashMap;

use super::Session;
use super::system_variables::{Kind, SystemVariable};
use super::transactions::Isolation;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum QueryPath {
    #[default]
    Auto,
    Rows,
    Analytic,
}

/// The values that were set, and those that every statement needs, ready to use.
#[derive(Clone)]
pub(crate) struct Variables {
    user: HashMap<String, Value>,
    system: HashMap<&'static str, Value>,
    pub autocommit: bool,
    pub time_zone: TimeZone,
    pub isolation: Isolation,
    pub is_read_only: bool,
    pub only_full_group_by: bool,
    pub keeps_zero_ids: bool,
    pub wants_safe_updates: bool,
    pub path: QueryPath,
    pub select_limit: Option<u64>,
}

impl Default for Variables {
    fn default() -> Self {
        Self {
            user: HashMap::default(),
            system: HashMap::default(),
            autocommit: true,
            time_zone: TimeZone::default(),
            isolation: Isolation::Snapshot,
            is_read_only: false,
            only_full_group_by: true,
            keeps_zero_ids: false,
            wants_safe_updates: false,
            path: QueryPath::Auto,
            select_limit: None,
        }
    }
}

fn system_variable(name: &str) -> Result<SystemVariable> {
    SystemVariable::named(name).ok_or_else(|| Error::new(1193, "HY000", format!("Unknown system variable '{name}'")))
}

fn wrong_value(name: &str, value: &Value) -> Error {
    Error::new(1231, "42000", format!("Variable '{name}' can't be set to the value of '{value}'"))
}

/// The value as the variable holds it.
fn accepted(variable: SystemVariable, value: &Value) -> Result<Value> {
    let text = value.to_string().to_uppercase();
    let accepted = match variable.kind {
        Kind::Switch(_) if matches!(text.as_str(), "1" | "ON" | "TRUE") => Some(true.into()),
        Kind::Switch(_) => matches!(text.as_str(), "0" | "OFF" | "FALSE").then(|| false.into()),
        Kind::Number(_) => value.as_integer().map(|number| Value::UInt(number.max(0) as u64)),
        Kind::Text(_) if variable.name == "sql_mode" && !value.is_null() => Some(sql_mode(&text)?.into()),
        Kind::Text(_) if value.is_null() => (variable.name == "character_set_results").then_some(Value::Null),
        Kind::Text(_) => Some(value.to_string().into()),
        Kind::Choice(choices) => choices.contains(&text.as_str()).then(|| text.as_str().into()),
    };
    match accepted.ok_or_else(|| wrong_value(variable.name, value))? {
        value if variable.is_settable || value == variable.default() => Ok(value),
        _ => Err(Error::new(1238, "HY000", format!("Variable '{}' is a read only variable", variable.name))),
    }
}

fn sql_mode(modes: &str) -> Result<String> {
    #[rustfmt::skip]
    const ACCEPTED: &[&str] = &[
        "ONLY_FULL_GROUP_BY", "NO_AUTO_VALUE_ON_ZERO", "STRICT_TRANS_TABLES", "STRICT_ALL_TABLES", "NO_ZERO_IN_DATE",
        "NO_ZERO_DATE", "ERROR_FOR_DIVISION_BY_ZERO", "TRADITIONAL", "NO_ENGINE_SUBSTITUTION", "IGNORE_SPACE",
        "NO_DIR_IN_CREATE",
    ];
    let modes: Vec<_> = modes.split(',').map(str::trim).filter(|mode| !mode.is_empty()).collect();
    if let Some(other) = modes.iter().find(|mode| !ACCEPTED.contains(mode)) {
        return Err(Error::unsupported(format_args!("the sql_mode {other}")));
    }
    Ok(ACCEPTED.iter().copied().filter(|mode| modes.contains(mode)).collect::<Vec<_>>().join(","))
}

impl Variables {
    fn get(&self, variable: SystemVariable) -> Value {
        self.system.get(variable.name).cloned().unwrap_or_else(|| variable.default())
    }

    fn set(&mut self, variable: SystemVariable, value: Value) -> Result<()> {
        let (text, is_on) = (value.as_str().unwrap_or_default(), value == Value::Int(1));
        match variable.name {
            "autocommit" => self.autocommit = is_on,
            "time_zone" => self.time_zone = TimeZone::parse(text)?,
            "transaction_isolation" => self.isolation = Isolation::named(text),
            "sql_safe_updates" => self.wants_safe_updates = is_on,
            "transaction_read_only" => self.is_read_only = is_on,
            "sql_select_limit" => {
                self.select_limit = value.as_integer().map(|rows| rows as u64).filter(|rows| *rows != u64::MAX)
            }
            "sql_mode" => {
                self.only_full_group_by = text.contains("ONLY_FULL_GROUP_BY");
                self.keeps_zero_ids = text.contains("NO_AUTO_VALUE_ON_ZERO");
            }
            "coppice_query_path" if text == "AUTO" => self.path = QueryPath::Auto,
            "coppice_query_path" => self.path = if text == "ROWS" { QueryPath::Rows } else { QueryPath::Analytic },
            _ => {}
        }
        self.system.insert(variable.name, value);
        Ok(())
    }

    /// Names and values, as SHOW VARIABLES lists them.
    pub fn listed(&self) -> Vec<Vec<Value>> {
        let shown = |variable: SystemVariable| match (variable.kind, self.get(variable)) {
            (Kind::Switch(_), value) => if value == Value::Int(1) { "ON" } else { "OFF" }.to_owned(),
            (_, Value::Null) => String::new(),
            (_, value) => value.to_string(),
        };
        let mut rows: Vec<_> =
            SystemVariable::all().map(|variable| vec![variable.name.into(), shown(variable).into()]).collect();
        rows.sort();
        rows
    }
}

impl Session {
    /// The session's value of a system variable, named in lower case.
    pub fn variable(&self, name: &str) -> Option<Value> {
        SystemVariable::named(name).map(|variable| self.variables.get(variable))
    }

    pub(crate) fn number_variable(&self, name: &str) -> u64 {
        self.variable(name).and_then(|value| value.as_integer()).unwrap_or(0) as u64
    }

    /// `@name`, `@@name` or `@@scope.name`.
    pub(super) fn read_variable(&self, written: &str) -> Result<Expr> {
        let written = written.to_lowercase();
        let Some(name) = written.strip_prefix("@@") else {
            return Ok(Expr::literal(self.variables.user.get(&written[1..]).cloned()));
        };
        let previous = &self.history.previous_diagnostics;
        Ok(Expr::literal(match name.split_once('.').unwrap_or(("session", name)) {
            ("global", name) => self.engine.globals().lock().get(system_variable(name)?),
            ("session" | "local", "warning_count") => previous.count.into(),
            ("session" | "local", "error_count") => previous.kept.iter().any(|(level, _)| *level == "Error").into(),
            ("session" | "local", "last_insert_id" | "identity") => self.history.last_insert_id.into(),
            ("session" | "local", name) => self.variables.get(system_variable(name)?),
            _ => system_variable(name)?.default(),
        }))
    }

    /// As in MySQL, a date or time is kept as its text.
    pub(crate) fn set_user_variable(&mut self, name: &str, value: Value) {
        let value = match value {
            Value::Date(_) | Value::Time(_) | Value::DateTime(_) => value.to_string().into(),
            Value::Float(number) => f64::from(number).into(),
            other => other,
        };
        self.variables.user.insert(name.to_owned(), value);
    }

    /// Every value is computed before any is set, and a bad one sets none.
    pub(crate) fn set_variables(&mut self, assignments: &[SetVariable], parameters: &[Value]) -> Result<()> {
        let exprs: Vec<_> = assignments.iter().filter_map(|assignment| assignment.value.clone()).collect();
        let mut values = self.evaluate(&exprs, parameters)?.into_iter();
        let before = self.variables.clone();
        let set =
            assignments.iter().try_for_each(|it| self.set_variable(it, it.value.as_ref().and_then(|_| values.next())));
        if set.is_err() {
            self.variables = before;
            return set;
        }
        let affects_plans = |it: &Variables| (it.time_zone, it.only_full_group_by, it.path);
        self.plan_epoch += u64::from(affects_plans(&before) != affects_plans(&self.variables));
        self.publish_variables();
        if self.variables.autocommit && !before.autocommit { self.commit() } else { Ok(()) }
    }

    fn set_variable(&mut self, SetVariable { scope, name, .. }: &SetVariable, value: Option<Value>) -> Result<()> {
        if *scope == VariableScope::User {
            self.set_user_variable(name, value.unwrap_or_default());
            return Ok(());
        }
        let next_only = name.strip_prefix("next_");
        let variable = system_variable(next_only.unwrap_or(name))?;
        let value = match value {
            Some(value) => accepted(variable, &value)?,
            None if *scope == VariableScope::Global => variable.default(),
            None => self.engine.globals().lock().get(variable),
        };
        let is_utf8 = |name: &str| name.to_lowercase().starts_with("utf8") || matches!(name, "ascii" | "binary");
        if name == "character_set_client" && !value.as_str().is_some_and(is_utf8) {
            self.report("Warning", Error::other(format_args!("Text is read and sent as UTF-8, not as {value}")));
        }
        match (scope, next_only) {
            (VariableScope::Global, _) if !self.is_administrator() => {
                return Err(Error::new(
                    1227,
                    "42000",
                    "Access denied; only an administrator may set a global variable",
                ));
            }
            (VariableScope::Global, _) => self.engine.globals().lock().set(variable, value)?,
            (_, Some(_)) if self.in_transaction() => {
                let message = "Transaction characteristics can't be changed while a transaction is in progress";
                return Err(Error::new(1568, "25001", message));
            }
            (_, Some("transaction_read_only")) => self.transaction.is_read_only = Some(value == Value::Int(1)),
            (_, Some("transaction_isolation")) => {
                self.transaction.isolation = Some(Isolation::named(&value.to_string()))
            }
            _ => self.variables.set(variable, value)?,
        }
        Ok(())
    }

    /// Passes on the variables that the repository asks its host about.
    pub(crate) fn publish_variables(&self) {
        self.process.checks_foreign_keys.store(self.number_variable("foreign_key_checks") == 1, Ordering::Relaxed);
        self.process
            .allows_conflicts
            .store(self.number_variable("coppice_allow_commit_conflicts") == 1, Ordering::Relaxed);
        self.process.lock_wait_seconds.store(self.number_variable("innodb_lock_wait_timeout"), Ordering::Relaxed);
    }
}
