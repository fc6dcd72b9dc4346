//! Drops the columns, sorts and steps whose results nothing reads.

use std::collections::HashMap;

use coppice_expr::Expr;
use coppice_types::SqlType;

use crate::plan::{BoundQuery, Dependencies, Field, IdSet, Ids, JoinKind, Node, Plan, Shared, Source, TableSlot};

pub(super) fn prune(query: &mut BoundQuery) {
    let mut pruner = Pruner { tables: &query.tables, wanted: HashMap::new() };
    query.plan.replace_with(|plan| pruner.whole(plan));
    for (index, shared) in query.shared.iter_mut().enumerate().rev() {
        pruner.shared(shared, index, &mut query.ids);
    }
}

/// Leaves the shared plans that it reads as they are.
pub(super) fn prune_alone(plan: Plan, tables: &[TableSlot]) -> Plan {
    Pruner { tables, wanted: HashMap::new() }.whole(plan)
}

struct Pruner<'a> {
    tables: &'a [TableSlot],
    /// The positions that are read of each shared plan, if it is read at all.
    wanted: HashMap<usize, IdSet>,
}

/// Keeps the `items` whose places are true in `kept`.
fn retain<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next() == Some(&true));
}

impl Pruner<'_> {
    fn whole(&mut self, plan: Plan) -> Plan {
        let (columns, needed) = (plan.columns.clone(), plan.ids());
        self.prune(plan, &needed, true).select(columns)
    }

    fn shared(&mut self, shared: &mut Shared, index: usize, ids: &mut Ids) {
        match (self.wanted.remove(&index), &mut shared.recursion) {
            (None, _) => *shared = Shared { plan: Plan::empty(Vec::new()), recursion: None },
            (Some(_), Some(recursion)) => {
                recursion.step.replace_with(|step| self.whole(step));
                shared.plan.replace_with(|plan| self.whole(plan));
            }
            (Some(wanted), None) => shared.plan.replace_with(|plan| {
                // A column that nothing reads keeps its place, as NULLs that take no room.
                let column = |(position, field): (usize, &Field)| match wanted.contains(&position) {
                    true => (field.clone(), field.expr()),
                    false => (ids.field(SqlType::Null, true), Expr::null()),
                };
                let (fields, values) = plan.columns.iter().enumerate().map(column).unzip();
                self.whole(Plan::new(Node::Project(values), vec![plan], fields))
            }),
        }
    }

    /// A plan with at least the `needed` columns.
    fn prune(&mut self, plan: Plan, needed: &IdSet, is_order_seen: bool) -> Plan {
        let (mut node, mut inputs, mut defined) = plan.into_parts();
        let mut kept: Vec<bool> = defined.iter().map(|field| needed.contains(&field.id)).collect();
        match &mut node {
            Node::Scan { source, positions } => {
                retain(positions, &kept);
                if let Source::Shared(index) = source {
                    self.wanted.entry(*index).or_default().extend(&*positions);
                }
            }
            Node::Values(rows) => rows.iter_mut().for_each(|row| retain(row, &kept)),
            Node::Project(values) => retain(values, &kept),
            Node::Aggregate { keys, aggregates } => {
                kept[..keys.len()].fill(true);
                retain(aggregates, &kept[keys.len()..]);
            }
            Node::Window(window) => retain(&mut window.calls, &kept),
            Node::Lines(_) => kept.fill(true),
            Node::Union => {
                let pruned = inputs.into_iter().map(|input| {
                    let mut columns = input.columns.clone();
                    retain(&mut columns, &kept);
                    self.prune(input, &columns.iter().map(|field| field.id).collect(), is_order_seen).select(columns)
                });
                let inputs = pruned.collect();
                retain(&mut defined, &kept);
                return Plan::new(node, inputs, defined);
            }
            Node::Filter(_) | Node::Join { .. } | Node::Sort(_) | Node::Limit { .. } => {}
        }
        retain(&mut defined, &kept);
        let is_needless = match &node {
            Node::Project(values) => {
                values.iter().zip(&defined).all(|(value, field)| value.as_column() == Some(field.id))
            }
            Node::Aggregate { .. } if defined.is_empty() => return Plan::unit(),
            Node::Window(_) | Node::Join { kind: JoinKind::Mark, .. } => defined.is_empty(),
            Node::Join { kind: JoinKind::Left, conditions } => {
                needed.is_disjoint(&inputs[1].ids())
                    && Dependencies::of(&inputs[1], self.tables, &[]).assuming(conditions).is_unique(inputs[0].ids())
            }
            Node::Sort(_) => !is_order_seen,
            _ => false,
        };
        if is_needless {
            return self.prune(inputs.remove(0), needed, is_order_seen);
        }
        let (needed, is_order_seen) = (needed | &node.reads(), node.sees_order(is_order_seen));
        let inputs = inputs.into_iter().map(|input| {
            let needed = &needed & &input.ids();
            self.prune(input, &needed, is_order_seen)
        });
        Plan::new(node, inputs.collect(), defined)
    }
}
