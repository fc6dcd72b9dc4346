//! Groups a large table by its join keys before it is joined, so that the joins see groups and not rows.

use coppice_expr::{Aggregate, AggregateKind, Expr, Op};
use coppice_types::SqlType;

use super::estimate::Estimator;
use super::groupings::{as_result, combining};
use crate::plan::{Field, IdSet, Ids, JoinKind, Node, Plan};

/// By how much the extra grouping must shrink both the table and the joins' result.
const SHRINKAGE_MIN: f64 = 4.0;

/// An input of a group of joins.
struct Candidate<'a> {
    plan: &'a Plan,
    /// The input to take at each step down to it.
    path: Vec<usize>,
    /// What the steps above it read.
    read: IdSet,
    is_padded: bool,
}

pub(super) fn group_early(plan: Plan, estimator: &Estimator, ids: &mut Ids) -> Plan {
    let mut plan = plan.map_inputs(|input| group_early(input, estimator, ids));
    let Node::Aggregate { keys, aggregates } = &mut plan.node else { return plan };
    let Some((path, early_keys)) = choose(&plan.inputs[0], keys, aggregates, estimator) else { return plan };
    let early: Vec<_> = aggregates.iter().filter(|aggregate| counts_duplicates(aggregate)).cloned().collect();
    let mut parts = Vec::new();
    let input = replaced(plan.inputs.remove(0), &path, &mut |table| {
        let grouped = table.aggregate(early_keys.clone(), early.clone(), ids);
        parts = grouped.columns[early_keys.len()..].to_vec();
        grouped
    });
    let (columns, mut results) = (plan.columns.clone(), Vec::new());
    let totals = aggregates.iter_mut().zip(&mut plan.columns[keys.len()..]);
    for ((aggregate, field), part) in totals.filter(|(aggregate, _)| counts_duplicates(aggregate)).zip(parts) {
        let mut part = Field { nullable: true, ..part }.expr();
        if aggregate.args.is_empty() {
            // A row that an outer join padded is a row.
            part = Expr::coalesce(vec![part, Expr::literal(1_i64)]);
        }
        let written = std::mem::replace(aggregate, Aggregate::new(AggregateKind::Sum, vec![part], false));
        let result = std::mem::replace(field, ids.field(aggregate.ty.clone(), true));
        results.push((result, as_result(&written, field.expr())));
    }
    Plan::new(plan.node, vec![input], plan.columns).extend(results).select(columns)
}

/// The others that can be combined give the same result over one row of each early group.
fn counts_duplicates(aggregate: &Aggregate) -> bool {
    matches!(aggregate.kind, AggregateKind::Count | AggregateKind::Sum)
}

/// The path to the input that is worth grouping early, and its keys.
fn choose(
    joins: &Plan,
    keys: &[Expr],
    aggregates: &[Aggregate],
    estimator: &Estimator,
) -> Option<(Vec<usize>, Vec<Expr>)> {
    let (early, late): (Vec<_>, Vec<_>) = aggregates.iter().partition(|aggregate| counts_duplicates(aggregate));
    let fits = |aggregate: &Aggregate| {
        !aggregate.distinct && combining(aggregate).is_some() && aggregate.kind != AggregateKind::BitXor
    };
    let read_late = || keys.iter().chain(late.iter().flat_map(|aggregate| &aggregate.args));
    if !matches!(joins.node, Node::Join { .. })
        || early.is_empty()
        || !aggregates.iter().all(fits)
        || read_late().any(Expr::is_volatile)
    {
        return None;
    }
    let mut candidates = Vec::new();
    gather(
        Candidate {
            plan: joins,
            path: Vec::new(),
            read: read_late().flat_map(Expr::columns).collect(),
            is_padded: false,
        },
        &mut candidates,
    );
    candidates.retain(|candidate| {
        let can_compute = |arg: &Expr| {
            candidate.plan.provides(arg) && (arg.as_column().is_some() || (!candidate.is_padded && is_safe(arg)))
        };
        early.iter().flat_map(|aggregate| &aggregate.args).all(can_compute)
    });
    let sized = candidates.into_iter().map(|candidate| (estimator.rows(candidate.plan), candidate));
    let (rows, largest) = sized.max_by(|left, right| left.0.total_cmp(&right.0))?;
    let keys: Vec<_> =
        largest.plan.columns.iter().filter(|field| largest.read.contains(&field.id)).map(Field::expr).collect();
    let groups: f64 = keys.iter().map(|key| estimator.distinct(key, rows)).product();
    // Without keys, an empty input would become a row.
    (!keys.is_empty() && groups * SHRINKAGE_MIN <= rows.min(estimator.rows(joins))).then_some((largest.path, keys))
}

/// Whether it can be computed for rows that the joins will drop. Sums and products of decimals have 38 digits of room.
fn is_safe(expr: &Expr) -> bool {
    let is_decimal_arithmetic = matches!(expr.ty(), SqlType::Decimal { .. })
        && matches!(expr.op(), Op::Call(function) if matches!(function.name(), "+" | "-" | "*"));
    if is_decimal_arithmetic { expr.args().iter().all(is_safe) } else { !expr.can_fail(true) && !expr.is_volatile() }
}

fn gather<'a>(step: Candidate<'a>, found: &mut Vec<Candidate<'a>>) {
    let (kind, sides) = match &step.plan.node {
        Node::Join { conditions, .. } if conditions.iter().any(Expr::is_volatile) => return,
        Node::Join { kind: JoinKind::Full, .. } => return,
        Node::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), .. } => (*kind, 2),
        Node::Join { kind, .. } => (*kind, 1),
        _ => return found.push(step),
    };
    for (side, plan) in step.plan.inputs.iter().enumerate().take(sides) {
        let (path, read) = ([&step.path[..], &[side]].concat(), &step.read | &step.plan.node.reads());
        gather(
            Candidate { plan, path, read, is_padded: step.is_padded || (kind == JoinKind::Left && side == 1) },
            found,
        );
    }
}

fn replaced(plan: Plan, path: &[usize], change: &mut dyn FnMut(Plan) -> Plan) -> Plan {
    let [side, rest @ ..] = path else { return change(plan) };
    let (node, mut inputs, defined) = plan.into_parts();
    inputs[*side].replace_with(|input| replaced(input, rest, change));
    Plan::new(node, inputs, defined)
}
