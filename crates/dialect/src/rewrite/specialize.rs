//! Readies a bound query for one run over large tables.

use coppice_expr::{Context, Expr, Result};

use super::estimate::Estimator;
use super::{early_grouping, groupings, join_order, prune, pushdown, unscaled};
use crate::bind::TableData;
use crate::plan::{BoundQuery, Dependencies, IdSet, JoinKind, Node, Plan, TableSlot};

pub struct Specialized {
    pub query: BoundQuery,
    /// Subqueries of at most one row that read no other query. They run in order after the shared plans, and their
    /// values, or NULLs, are the parameters of what follows. Known so early, they can prune its scans.
    pub constants: Vec<Plan>,
    pub estimator: Estimator,
}

/// Computes what `context` decides, parameters included, and orders the joins by the statistics of `tables`.
pub fn specialize(mut query: BoundQuery, tables: &[TableData], context: &Context<'_>) -> Result<Specialized> {
    for plan in query.plans_mut() {
        plan.change_nodes(&mut |node| node.exprs_mut().into_iter().for_each(|expr| *expr = expr.fold(context)));
    }
    let mut constants = Vec::new();
    let columns = query.plan.columns.clone();
    query.plan.replace_with(|plan| lift_constants(plan, &mut constants, &query.tables).select(columns));
    let (slots, mut ids) = (query.tables.clone(), query.ids.clone());
    let mut estimator = Estimator::new(tables.to_vec());
    let mut optimize = |plan: &mut Plan, estimator: &mut Estimator| {
        let columns = plan.columns.clone();
        let pushed = pushdown::push_filters(std::mem::replace(plan, Plan::unit()));
        let simple = prune::prune_alone(groupings::simplify_groupings(pushed, &slots, &mut ids)?, &slots);
        estimator.trace(&simple);
        let simple = early_grouping::group_early(simple, estimator, &mut ids);
        *plan =
            unscaled::sum_unscaled(join_order::order_joins(simple, estimator)?, estimator, &mut ids).select(columns);
        Ok::<_, coppice_expr::Error>(())
    };
    for shared in &mut query.shared {
        optimize(&mut shared.plan, &mut estimator)?;
        estimator.shared_rows.push(estimator.rows(&shared.plan));
        if let Some(recursion) = &mut shared.recursion {
            optimize(&mut recursion.step, &mut estimator)?;
        }
    }
    constants.iter_mut().chain([&mut query.plan]).try_for_each(|plan| optimize(plan, &mut estimator))?;
    Ok(Specialized { query: BoundQuery { ids, ..query }, constants, estimator })
}

fn lift_constants(plan: Plan, constants: &mut Vec<Plan>, tables: &[TableSlot]) -> Plan {
    let is_constant = match &plan.node {
        Node::Join { kind: JoinKind::Inner, .. } => plan.inputs[1].has_exactly_one_row(),
        Node::Join { kind: JoinKind::Left, conditions } => {
            conditions.is_empty() && Dependencies::of(&plan.inputs[1], tables, &[]).is_unique(IdSet::new())
        }
        _ => false,
    };
    let mut plan = plan.map_inputs(|input| lift_constants(input, constants, tables));
    let (true, Node::Join { conditions, .. }) = (is_constant, &mut plan.node) else { return plan };
    let (left, right) = (plan.inputs.remove(0), plan.inputs.remove(0));
    let first = constants.iter().map(|constant| constant.columns.len()).sum();
    let values = (first..).zip(&plan.columns[left.columns.len()..]);
    let values = values.map(|(index, field)| (field.clone(), Expr::parameter(index, field.ty.clone())));
    constants.push(right);
    left.extend(values).filter(std::mem::take(conditions))
}
