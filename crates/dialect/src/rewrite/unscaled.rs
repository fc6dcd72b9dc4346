//! Sums decimals in 64 bits, from the scan on, where the columns' bounds prove that every term fits.
//!
//! A decimal's unscaled value is its digits as an integer. Each step from the scan to the sum gains a column of those,
//! and a decimal column that nothing reads any more is then left out when the plan runs.

use std::collections::HashMap;

use coppice_expr::Arithmetic::{self, Add, Multiply, Subtract};
use coppice_expr::{Aggregate, AggregateKind, Expr, Op};
use coppice_types::{Decimal, SqlType, Value};

use super::Estimator;
use crate::plan::{Field, Ids, Node, Plan};

/// A BIGINT that is never further from zero than `bound`.
#[derive(Clone)]
struct Unscaled {
    expr: Expr,
    bound: i64,
}

struct Unscaler<'a> {
    estimator: &'a Estimator,
    ids: &'a mut Ids,
    /// By the id of a decimal column, the column that the plan has gained for it.
    gained: HashMap<usize, Unscaled>,
}

pub(super) fn sum_unscaled(plan: Plan, estimator: &Estimator, ids: &mut Ids) -> Plan {
    let (mut node, mut inputs, mut fields) = plan.map_inputs(|input| sum_unscaled(input, estimator, ids)).into_parts();
    // A scan in key order gives no unscaled columns.
    let is_ordered = node.sees_order(false);
    let (Node::Aggregate { keys, aggregates }, false) = (&mut node, is_ordered) else {
        return Plan::new(node, inputs, fields);
    };
    let (columns, mut results) = (fields.clone(), Vec::new());
    let mut unscaler = Unscaler { estimator, ids, gained: HashMap::new() };
    for (aggregate, field) in aggregates.iter_mut().zip(&mut fields[keys.len()..]) {
        let ([term], AggregateKind::Sum) = (&aggregate.args[..], &aggregate.kind) else { continue };
        let Some(unscaled) = is_decimal(term).then(|| unscaler.tree(term, &mut inputs[0])).flatten() else { continue };
        let unit = Expr::literal(Value::Decimal(Decimal::new(1, term.ty().scale())));
        *aggregate = Aggregate::new(AggregateKind::Sum, vec![unscaled.expr], aggregate.distinct);
        let total = unscaler.ids.field(aggregate.ty.clone(), field.nullable);
        let result = Expr::arithmetic(Multiply, total.expr(), unit).cast(&field.ty);
        results.push((std::mem::replace(field, total), result));
    }
    Plan::new(node, inputs, fields).extend(results).select(columns)
}

fn is_decimal(expr: &Expr) -> bool {
    matches!(expr.ty(), SqlType::Decimal { .. })
}

impl Unscaler<'_> {
    /// `expr` reads the columns of `input`, and so does the result.
    fn tree(&mut self, expr: &Expr, input: &mut Plan) -> Option<Unscaled> {
        expr.is_exact_arithmetic().then(|| self.node(expr, input))?
    }

    fn node(&mut self, expr: &Expr, input: &mut Plan) -> Option<Unscaled> {
        let mut rescaled = |arg: &Expr| match 10_i128.checked_pow((expr.ty().scale() - arg.ty().scale()).into())? {
            1 => self.node(arg, input),
            factor => self.node(arg, input)?.combined(Multiply, Unscaled::constant(factor)?),
        };
        match (expr.op(), expr.args()) {
            (Op::Literal(value), _) => Unscaled::constant(value.stored_integer()?),
            (Op::Column(id), _) if is_decimal(expr) => self.column(*id, input),
            (Op::Column(_), _) => {
                Some(Unscaled { expr: expr.clone().cast(&SqlType::BIGINT), bound: self.bound(expr)? })
            }
            (Op::Call(function), [left, right]) if function.name() == "*" => {
                self.node(left, input)?.combined(Multiply, self.node(right, input)?)
            }
            (Op::Call(function), [left, right]) => {
                rescaled(left)?.combined(if function.name() == "+" { Add } else { Subtract }, rescaled(right)?)
            }
            (_, args) => rescaled(args.first()?),
        }
    }

    /// Of a column that comes straight from a table.
    fn bound(&self, column: &Expr) -> Option<i64> {
        let statistics = self.estimator.statistics(column)?;
        let magnitude = |bound: &Option<Value>| i64::try_from(bound.as_ref()?.stored_integer()?).ok()?.checked_abs();
        Some(magnitude(&statistics.min)?.max(magnitude(&statistics.max)?))
    }

    /// Makes `plan` give the unscaled values of its column `id`.
    fn column(&mut self, id: usize, plan: &mut Plan) -> Option<Unscaled> {
        let is_given = |gained: &&Unscaled| plan.provides(&gained.expr);
        if let Some(gained) = self.gained.get(&id).filter(is_given) {
            return Some(gained.clone());
        }
        let (place, mut defined) = (plan.position(id)?, plan.defined().to_vec());
        let mut define = |field: Field, bound| {
            defined.push(field.clone());
            Unscaled { expr: field.expr(), bound }
        };
        let gained = match &mut plan.node {
            Node::Scan { positions, .. } => {
                let bound = self.bound(&plan.columns[place].expr())?;
                positions.push(positions[place]);
                define(self.ids.field(SqlType::BIGINT, true), bound)
            }
            Node::Project(values) => {
                let Unscaled { expr, bound } = self.tree(&values[place], &mut plan.inputs[0])?;
                values.push(expr);
                define(self.ids.field(SqlType::BIGINT, true), bound)
            }
            Node::Filter(_) | Node::Join { .. } => plan.inputs.iter_mut().find_map(|input| self.column(id, input))?,
            _ => return None,
        };
        *plan = Plan::new(plan.node.clone(), std::mem::take(&mut plan.inputs), defined);
        self.gained.insert(id, gained.clone());
        Some(gained)
    }
}

impl Unscaled {
    fn constant(number: i128) -> Option<Self> {
        let number = i64::try_from(number).ok()?;
        Some(Self { expr: Expr::typed_literal(number.into(), SqlType::BIGINT), bound: number.checked_abs()? })
    }

    fn combined(self, operator: Arithmetic, other: Self) -> Option<Self> {
        let bound = if operator == Multiply {
            self.bound.checked_mul(other.bound)
        } else {
            self.bound.checked_add(other.bound)
        };
        Some(Self { bound: bound?, expr: Expr::arithmetic(operator, self.expr, other.expr) })
    }
}
