//! Select items that do something: `SLEEP`, named locks, `LAST_INSERT_ID(value)` and `@variable := value`.
//!
//! Expressions have no effects, so these are run here, and only where it is clear when and how often they happen.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use coppice_types::{SqlType, Value, convert};
use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, Query, SelectItem, SetExpr,
};

use super::PlanCache;
use crate::process::blocking;
use crate::session::Sight;
use crate::{Error, Outcome, Result, Rows, Session};

/// Each with its number of arguments.
const EFFECTS: &[(&str, usize)] = &[
    ("sleep", 1),
    ("get_lock", 2),
    ("release_lock", 1),
    ("release_all_locks", 0),
    ("is_free_lock", 1),
    ("is_used_lock", 1),
    ("last_insert_id", 1),
];

pub(crate) fn is_effect(name: &str, argument_count: usize) -> bool {
    EFFECTS.iter().any(|(known, count)| known.eq_ignore_ascii_case(name) && *count == argument_count)
}

fn item_expr(item: &SelectItem) -> Option<&ast::Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

fn effect_call(expr: &ast::Expr) -> Option<(String, Vec<ast::Expr>)> {
    let ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    let name = name.0.last()?.as_ident().filter(|name| is_effect(&name.value, list.args.len()))?;
    let argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
        _ => None,
    };
    Some((name.value.to_lowercase(), list.args.iter().map(argument).collect::<Option<_>>()?))
}

/// The variable, without its `@`, and the value of `@variable := value`.
fn assignment(expr: &ast::Expr) -> Option<(String, &ast::Expr)> {
    let ast::Expr::BinaryOp { left, op: BinaryOperator::Assignment, right } = expr else { return None };
    let ast::Expr::Identifier(name) = &**left else { return None };
    Some((name.value[1..].to_lowercase(), right))
}

pub(super) fn has_effects(query: &Query) -> bool {
    let mut exprs = query.body.as_select().into_iter().flat_map(|select| &select.projection).filter_map(item_expr);
    exprs.any(|expr| assignment(expr).is_some() || effect_call(expr).is_some())
}

fn mentions(query: &Query, variable: &str) -> usize {
    let mut count = 0;
    let _ = ast::visit_expressions(query, |expr| {
        let is_variable = |name: &ast::Ident| name.value.to_lowercase().strip_prefix('@') == Some(variable);
        count += usize::from(matches!(expr, ast::Expr::Identifier(name) if is_variable(name)));
        ControlFlow::<()>::Continue(())
    });
    count
}

impl Session {
    /// A call runs once, so its query must have exactly one row. A variable gets the value in the last row, so
    /// nothing that is computed after it may read it.
    pub(super) fn select_with_effects(&mut self, query: &Query, parameters: &[Value]) -> Result<Outcome> {
        let mut plain = query.clone();
        let SetExpr::Select(select) = &mut *plain.body else { unreachable!("only a plain SELECT has effects") };
        let is_one_row = select.from.is_empty() && select.selection.is_none();
        let (mut assigned, width) = (Vec::new(), select.projection.len());
        let has_star = select.projection.iter().any(|item| item_expr(item).is_none());
        for (column, item) in select.projection.iter_mut().enumerate() {
            let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else { continue };
            if let Some((variable, value)) = assignment(expr) {
                if has_star || (mentions(query, &variable) > 1 && !(is_one_row && width == 1)) {
                    return Err(Error::unsupported("assigning a variable in a query that reads it or selects *"));
                }
                assigned.push((column, variable));
                *expr = value.clone();
            }
            if let Some((name, arguments)) = effect_call(expr).filter(|_| is_one_row) {
                let arguments = self.evaluate(&arguments, parameters)?;
                let result = blocking(|| self.cause(&name, &arguments))?;
                *expr = coppice_dialect::parse::parse_expr(&format!("CAST({result} AS SIGNED)"))?;
            }
        }
        let outcome = self.query(&plain, parameters, &mut PlanCache::default(), Sight::Snapshot)?;
        let mut result = Rows { columns: outcome.columns().cloned().unwrap_or_default(), rows: Default::default() };
        outcome.for_each_row(|row| {
            assigned.iter().for_each(|(column, variable)| self.set_user_variable(variable, row[*column].clone()));
            result.rows.push(row.iter().cloned());
            Ok::<_, Error>(())
        })?;
        Ok(Outcome::Rows(result))
    }

    fn cause(&mut self, name: &str, arguments: &[Value]) -> Result<Value> {
        let (locks, id) = (self.engine.named_locks(), self.id());
        let lock = arguments.first().map(|name| name.to_string().to_lowercase()).unwrap_or_default();
        Ok(match name {
            "sleep" => {
                let length = duration(&arguments[0]).ok_or_else(|| Error::wrong_arguments("sleep"))?;
                self.wait(length, || false).is_err().into()
            }
            "get_lock" => {
                self.wait(duration(&arguments[1]).unwrap_or(Duration::MAX), || locks.try_take(&lock, id))?.into()
            }
            "release_lock" => locks.release(&lock, id).into(),
            "release_all_locks" => locks.release_all(id).into(),
            "is_free_lock" => locks.holder(&lock).is_none().into(),
            "is_used_lock" => locks.holder(&lock).map(u64::from).into(),
            _ => {
                let value =
                    convert(arguments[0].clone(), &SqlType::BIGINT).map_err(|_| Error::wrong_arguments(name))?;
                self.history.last_insert_id = value.as_integer().unwrap_or(0) as u64;
                value
            }
        })
    }

    /// Whether `is_done` became true in time.
    fn wait(&self, limit: Duration, mut is_done: impl FnMut() -> bool) -> Result<bool> {
        const POLL: Duration = Duration::from_millis(10);
        let start = Instant::now();
        while !is_done() {
            self.process.check_interrupt()?;
            let Some(left) = limit.checked_sub(start.elapsed()) else { return Ok(false) };
            std::thread::sleep(left.min(POLL));
        }
        Ok(true)
    }
}

/// `None` if it is NULL or negative.
fn duration(seconds: &Value) -> Option<Duration> {
    let Ok(Value::Double(seconds)) = convert(seconds.clone(), &SqlType::Double) else { return None };
    Duration::try_from_secs_f64(seconds).ok()
}
