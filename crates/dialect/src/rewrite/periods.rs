//! Restates a comparison of `YEAR(day)` or `DATE(moment)` as bounds on the column, which row groups and keys have.

use coppice_expr::{Comparison, Expr, Op};
use coppice_types::temporal::{MICROS_PER_DAY, datetime_in_range, days_from_civil};
use coppice_types::{SqlType, Value};

pub(super) fn with_periods_as_bounds(condition: &Expr) -> Expr {
    condition.rewrite(&mut |node| Some(with_periods_as_bounds(&as_bounds(node)?)))
}

fn as_bounds(comparison: &Expr) -> Option<Expr> {
    let (Op::Compare(comparison), [period, number]) = (comparison.op(), comparison.args()) else { return None };
    let ([time], number) = (period.args(), i32::try_from(number.as_literal()?.stored_integer()?).ok()?) else {
        return None;
    };
    let start_of = |number: i32| match (period.op(), time.ty(), period.ty()) {
        (Op::Call(function), SqlType::Date, _) if function.name() == "year" && (1..=9999).contains(&number) => {
            days_from_civil(number, 1, 1).map(Value::Date)
        }
        (Op::Cast, SqlType::DateTime(_), SqlType::Date) => {
            Some(i64::from(number) * MICROS_PER_DAY).filter(|micros| datetime_in_range(*micros)).map(Value::DateTime)
        }
        _ => None,
    };
    let bound = |comparison, number| {
        Expr::compare(comparison, time.clone(), Expr::typed_literal(start_of(number)?, time.ty().clone())).ok()
    };
    let next = number.checked_add(1)?;
    match comparison {
        _ if time.is_volatile() => None,
        Comparison::Lt | Comparison::GtEq => bound(*comparison, number),
        Comparison::LtEq => bound(Comparison::Lt, next),
        Comparison::Gt => bound(Comparison::GtEq, next),
        Comparison::Eq => Some(Expr::and([bound(Comparison::GtEq, number)?, bound(Comparison::Lt, next)?])),
        Comparison::NotEq | Comparison::NullSafeEq => None,
    }
}
