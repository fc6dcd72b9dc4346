//! Vectorised forms of the common operators. Each gives exactly the row definition's values, or declines with
//! `None`: for types it does not cover, and for a batch in which some row might fail.

use arrow_array::ArrayRef;

use crate::{Expr, Op, Settings, Vector};

pub(crate) fn run(expr: &Expr, args: &[Vector], _rows: usize, _settings: &Settings) -> Option<ArrayRef> {
    match (expr.op(), args) {
        (Op::Cast, [Vector::Array(array)]) if expr.args()[0].ty() == expr.ty() => Some(array.clone()),
        _ => None,
    }
}
