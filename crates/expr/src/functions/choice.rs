//! Functions that choose among their arguments.

use std::borrow::Cow;

use coppice_types::{SqlType, Value};

use super::{Entry, Names, exactly};
use crate::function::{Call, Function};
use crate::{Comparison, Error, Expr, Result, common_type};

pub(super) const NAMES: Names = &[
    ("if", Entry::Builder(3, 3, if_else)),
    ("ifnull", Entry::Builder(2, 2, |args| Ok(Expr::coalesce(args)))),
    ("coalesce", Entry::Builder(1, usize::MAX, |args| Ok(Expr::coalesce(args)))),
    ("nullif", Entry::Builder(2, 2, null_if)),
    ("isnull", Entry::Builder(1, 1, |mut args| Ok(args.remove(0).is_null()))),
    ("greatest", Entry::Builder(2, usize::MAX, |args| Ok(extreme(&GREATEST, args)))),
    ("least", Entry::Builder(2, usize::MAX, |args| Ok(extreme(&LEAST, args)))),
    ("field", Entry::Builder(2, usize::MAX, |args| Ok(field(args)))),
    ("interval", Entry::Builder(2, usize::MAX, interval)),
];

static GREATEST: Function = Function::internal("greatest", |call| Ok(owned(call.values.iter().max())));
static LEAST: Function = Function::internal("least", |call| Ok(owned(call.values.iter().min())));

fn owned(value: Option<&Cow<'_, Value>>) -> Value {
    value.map_or(Value::Null, |value| value.as_ref().clone())
}

fn if_else(args: Vec<Expr>) -> Result<Expr> {
    let [condition, then, otherwise] = exactly(args);
    Ok(Expr::case(vec![(condition, then)], Some(otherwise)))
}

fn null_if(args: Vec<Expr>) -> Result<Expr> {
    let [value, unwanted] = exactly(args);
    if value.is_volatile() {
        static NULL_IF: Function = Function::internal("nullif", |call| {
            Ok(owned(call.values.first().filter(|value| **value != call.values[1])))
        })
        .sees_nulls()
        .nullable();
        let (ty, operands) = (value.ty().clone(), alike(vec![value, unwanted]));
        let common = operands[0].ty().clone();
        return Ok(NULL_IF.node(operands, common).cast(&ty));
    }
    value.check_repeatable()?;
    Ok(Expr::case(vec![(Expr::compare(Comparison::Eq, value.clone(), unwanted)?, Expr::null())], Some(value)))
}

/// With a date among them all are compared as dates, though a string or a number makes the result a string.
fn extreme(function: &'static Function, args: Vec<Expr>) -> Expr {
    let ty = common_type(args.iter().map(Expr::ty));
    let dates = common_type(args.iter().map(Expr::ty).filter(|ty| ty.is_temporal() && !matches!(ty, SqlType::Time(_))));
    if dates == SqlType::Null || ty.is_temporal() {
        return Expr::choose_among(args, |args, ty| function.node(args, ty));
    }
    let compared = args.into_iter().map(|arg| arg.cast(&SqlType::DateTime(6))).collect();
    function.node(compared, SqlType::DateTime(6)).cast(&dates).cast(&ty)
}

/// All as strings if all are, as exact numbers if all are, and otherwise as doubles.
fn alike(args: Vec<Expr>) -> Vec<Expr> {
    let has_number = args.iter().any(|arg| arg.ty().is_numeric());
    let args: Vec<_> = args
        .into_iter()
        .map(|arg| if has_number && *arg.ty() != SqlType::Null { arg.numeric() } else { arg })
        .collect();
    let ty = common_type(args.iter().map(Expr::ty));
    args.into_iter().map(|arg| arg.cast(&ty)).collect()
}

fn field(args: Vec<Expr>) -> Expr {
    static FIELD: Function = Function::internal("field", |call| {
        let position = call.values[1..].iter().position(|item| !item.is_null() && *item == call.values[0]);
        Ok(Value::Int(position.map_or(0, |position| position as i64 + 1)))
    })
    .sees_nulls();
    FIELD.node(alike(args), SqlType::BIGINT)
}

fn interval(args: Vec<Expr>) -> Result<Expr> {
    static INTERVAL: Function = Function::internal("interval", |call| {
        let passed = call.values[1..].iter().take_while(|bound| **bound <= call.values[0]).count();
        Ok(Value::Int(if call.value(0).is_null() { -1 } else { passed as i64 }))
    })
    .sees_nulls();
    Ok(INTERVAL.node(alike(args.into_iter().map(Expr::numeric).collect()), SqlType::BIGINT))
}

/// For an operand such as `FLOOR(RAND() * 3)`, which must be the same for every WHEN.
pub(crate) fn case_evaluating_once(operand: Expr, branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
    static PICK: Function =
        Function::internal("pick", |call| Ok(call.value(call.int(0) as usize + 1).clone())).sees_nulls().nullable();
    let (mut sought, mut results) = (vec![operand], vec![otherwise]);
    for (value, result) in branches {
        sought.push(value);
        results.push(result);
    }
    Expr::choose_among(results, |results, ty| PICK.node(std::iter::once(field(sought)).chain(results).collect(), ty))
}

pub(crate) fn between_evaluating_once(operands: [Expr; 3]) -> Expr {
    static BETWEEN: Function = Function::internal("between", between).sees_nulls().nullable();
    BETWEEN.node(alike(operands.into()), SqlType::Truth)
}

fn between(call: &Call<'_>) -> Result<Value> {
    let at_most = |low: &Value, high: &Value| (!low.is_null() && !high.is_null()).then(|| low <= high);
    let sides = [at_most(call.value(1), call.value(0)), at_most(call.value(0), call.value(2))];
    Ok(if sides.contains(&Some(false)) { Some(false) } else { sides[0].and(sides[1]) }.into())
}

impl Expr {
    /// Error 1242, for the branch of a CASE in which a scalar subquery of type `ty` gave several rows.
    pub fn too_many_rows(ty: SqlType) -> Self {
        static FAIL: Function =
            Function::internal("too_many_rows", |_| Err(Error::new(1242, "21000", "Subquery returns more than 1 row")))
                .fallible();
        FAIL.node(Vec::new(), ty)
    }
}
