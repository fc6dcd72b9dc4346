//! Conditions inside a scan: judged on each row group's bounds, and then run on its values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use coppice_expr::{Comparison, Context, Expr, Narrowed, Op, Settings, narrow};
use coppice_table::{BoxError, ScanFilter, Statistics, Verdict};
use coppice_types::Value;

use super::expression::position_of;

pub(super) struct Condition {
    /// Names columns by their place in `positions`.
    expr: Expr,
    positions: Vec<usize>,
    settings: Settings,
}

/// `conditions` name columns by position and cannot fail. Those on the same columns share one reading of them.
pub(super) fn scan_filters(conditions: impl Iterator<Item = Expr>, settings: Settings) -> Vec<Arc<dyn ScanFilter>> {
    let mut merged: Vec<Expr> = Vec::new();
    for condition in conditions {
        match merged.iter_mut().find(|earlier| earlier.columns() == condition.columns()) {
            Some(earlier) => *earlier = Expr::and([earlier.clone(), condition]),
            None => merged.push(condition),
        }
    }
    // Later filters decode only the rows that are left, so the cheap ones go first.
    merged.sort_by_key(|condition| {
        (condition.any(&mut |node| matches!(node.op(), Op::Like { .. } | Op::Call(_))), condition.columns().len())
    });
    merged.iter().map(|condition| Arc::new(Condition::new(condition, settings)) as _).collect()
}

impl Condition {
    pub fn new(expr: &Expr, settings: Settings) -> Self {
        let positions = expr.columns();
        Self { expr: expr.map_columns(|position| position_of(position, &positions)), positions, settings }
    }
}

impl ScanFilter for Condition {
    fn positions(&self) -> &[usize] {
        &self.positions
    }

    fn verdict(&self, statistics: &[Statistics]) -> Verdict {
        match outcomes(&self.expr, statistics) {
            Outcomes { may_hold: false, .. } => Verdict::NoRows,
            Outcomes { may_fail: false, may_be_null: false, .. } => Verdict::AllRows,
            _ => Verdict::SomeRows,
        }
    }

    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError> {
        let truths = self.expr.eval_arrays(columns, row_count, &Context::new(self.settings, &[]))?;
        let truths = truths.as_boolean();
        Ok(truths.nulls().map_or_else(|| truths.values().clone(), |known| truths.values() & known.inner()))
    }
}

/// What a condition may be in the rows of a group: true, false or NULL.
#[derive(Clone, Copy)]
struct Outcomes {
    may_hold: bool,
    may_fail: bool,
    may_be_null: bool,
}

impl Outcomes {
    const ANY: Self = Self { may_hold: true, may_fail: true, may_be_null: true };

    fn not(self) -> Self {
        Self { may_hold: self.may_fail, may_fail: self.may_hold, ..self }
    }

    fn and(self, other: Self) -> Self {
        Self {
            may_hold: self.may_hold && other.may_hold,
            may_fail: self.may_fail || other.may_fail,
            may_be_null: self.may_be_null || other.may_be_null,
        }
    }

    fn or(self, other: Self) -> Self {
        self.not().and(other.not()).not()
    }
}

fn outcomes(condition: &Expr, statistics: &[Statistics]) -> Outcomes {
    let args = condition.args();
    let each = args.iter().map(|arg| outcomes(arg, statistics));
    let compare = |comparison, other: &Expr| compared(&args[0], comparison, other.as_literal()?, statistics);
    let known = match condition.op() {
        Op::And => each.reduce(Outcomes::and),
        Op::Or => each.reduce(Outcomes::or),
        Op::Not => Some(outcomes(&args[0], statistics).not()),
        Op::IsNull => args[0].as_column().map(|column| {
            let Statistics { null_count, row_count, .. } = statistics[column];
            Outcomes { may_hold: null_count > 0, may_fail: null_count < row_count, may_be_null: false }
        }),
        Op::Compare(Comparison::NullSafeEq) => compare(Comparison::Eq, &args[1])
            .map(|equal| Outcomes { may_fail: equal.may_fail || equal.may_be_null, ..equal }),
        Op::Compare(comparison) => compare(*comparison, &args[1]),
        Op::InList => {
            args[1..].iter().map(|item| compare(Comparison::Eq, item).unwrap_or(Outcomes::ANY)).reduce(Outcomes::or)
        }
        Op::Like { escape } => like(&args[0], &args[1], *escape, statistics),
        _ => None,
    };
    known.unwrap_or(Outcomes::ANY)
}

fn compared(column: &Expr, comparison: Comparison, value: &Value, statistics: &[Statistics]) -> Option<Outcomes> {
    let Statistics { min, max, null_count, row_count, .. } = &statistics[column.compared_column()?];
    let stored = if column.as_column().is_some() { column } else { &column.args()[0] };
    let may_be_null = *null_count > 0;
    let (may_hold, may_fail) = match narrow(comparison, Some(value).filter(|value| !value.is_null())?, stored.ty())? {
        _ if null_count == row_count => (false, false),
        Narrowed::Always(holds) => (holds, !holds),
        Narrowed::Compare(comparison, value) => {
            // The orderings that some value between the bounds may have with this one.
            let (least, greatest) = (min.as_ref()?.cmp(&value), max.as_ref()?.cmp(&value));
            let possible = [least, std::cmp::Ordering::Equal.max(least).min(greatest), greatest];
            (
                possible.iter().any(|ordering| comparison.holds(*ordering)),
                !possible.iter().all(|ordering| comparison.holds(*ordering)),
            )
        }
    };
    Some(Outcomes { may_hold, may_fail, may_be_null })
}

/// A pattern matches only text that begins as it does.
fn like(column: &Expr, pattern: &Expr, escape: Option<char>, statistics: &[Statistics]) -> Option<Outcomes> {
    let Statistics { min, max, .. } = &statistics[column.as_column()?];
    let prefix = pattern
        .as_literal()?
        .as_str()?
        .split(|character| matches!(character, '%' | '_') || Some(character) == escape)
        .next()?;
    let (min, max) = (min.as_ref()?.as_str()?, max.as_ref()?.as_str()?);
    Some(Outcomes { may_hold: max >= prefix && (min <= prefix || min.starts_with(prefix)), ..Outcomes::ANY })
}
