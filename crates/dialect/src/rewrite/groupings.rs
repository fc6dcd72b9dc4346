//! Cheaper forms of a grouping: fewer keys, and DISTINCT aggregates as a grouping of their own.

use coppice_expr::{Aggregate, AggregateKind, Comparison, Expr, Result};

use crate::plan::{Dependencies, Field, IdSet, Ids, JoinKind, Node, Plan, TableSlot};

pub(super) fn simplify_groupings(plan: Plan, tables: &[TableSlot], ids: &mut Ids) -> Result<Plan> {
    let (node, inputs, mut fields) = plan.into_parts();
    let mut inputs =
        inputs.into_iter().map(|input| simplify_groupings(input, tables, ids)).collect::<Result<Vec<_>>>()?;
    let Node::Aggregate { keys, aggregates } = node else { return Ok(Plan::new(node, inputs, fields)) };
    let columns = fields.clone();
    let aggregates = fields.split_off(keys.len()).into_iter().zip(aggregates).collect();
    let mut grouping = Grouping { input: inputs.remove(0), keys: fields.into_iter().zip(keys).collect(), aggregates };
    grouping.drop_dependent_keys(tables);
    Ok(grouping.split_distinct(ids)?.select(columns))
}

struct Grouping {
    input: Plan,
    keys: Vec<(Field, Expr)>,
    aggregates: Vec<(Field, Aggregate)>,
}

/// The kind that combines the results of `aggregate` over parts of a group.
pub(crate) fn combining(aggregate: &Aggregate) -> Option<AggregateKind> {
    use AggregateKind::*;
    match &aggregate.kind {
        Count => Some(Sum),
        kind @ (Sum | Min | Max | AnyValue | BitAnd | BitOr | BitXor) => Some(kind.clone()),
        _ => None,
    }
}

/// The result of `aggregate`, from that of the kind that combines its parts.
pub(crate) fn as_result(aggregate: &Aggregate, combined: Expr) -> Expr {
    let is_sum_of_counts = aggregate.kind == AggregateKind::Count && combined.nullable();
    let result = combined.cast(&aggregate.ty);
    if is_sum_of_counts { Expr::coalesce(vec![result, Expr::literal(0_i64)]) } else { result }
}

impl Grouping {
    fn into_plan(self) -> Plan {
        let (mut fields, keys): (Vec<_>, _) = self.keys.into_iter().unzip();
        let (results, aggregates): (Vec<_>, _) = self.aggregates.into_iter().unzip();
        fields.extend(results);
        Plan::new(Node::Aggregate { keys, aggregates }, vec![self.input], fields)
    }

    /// A key that the others decide need not be hashed or compared. Text goes first, since it costs most.
    fn drop_dependent_keys(&mut self, tables: &[TableSlot]) {
        if self.keys.len() < 2 {
            return;
        }
        let dependencies = Dependencies::of(&self.input, tables, &[]);
        self.keys.sort_by_key(|(field, _)| field.ty.is_text() || field.ty.is_binary());
        for position in (0..self.keys.len()).rev() {
            let others = self.keys.iter().enumerate().filter(|(other, _)| *other != position);
            let decided = dependencies.closure(others.filter_map(|(_, key)| key.1.as_column()).collect::<IdSet>());
            let key = &self.keys[position].1;
            if self.keys.len() > 1 && !key.is_volatile() && key.columns().iter().all(|id| decided.contains(id)) {
                let (field, key) = self.keys.remove(position);
                self.aggregates.push((field, Aggregate::new(AggregateKind::AnyValue, vec![key], false)));
            }
        }
    }

    fn split_distinct(mut self, ids: &mut Ids) -> Result<Plan> {
        let is_split = |aggregate: &Aggregate| aggregate.distinct && combining(aggregate).is_some();
        let Some((_, first)) = self.aggregates.iter().find(|(_, aggregate)| is_split(aggregate)) else {
            return Ok(self.into_plan());
        };
        let args = first.args.clone();
        let fits =
            |aggregate: &Aggregate| combining(aggregate).is_some() && (!aggregate.distinct || aggregate.args == args);
        if self.aggregates.iter().all(|(_, aggregate)| fits(aggregate)) {
            return Ok(self.in_two_steps(args, ids));
        }
        if !self.input.is_repeatable() || self.keys.iter().any(|(_, key)| key.is_volatile()) {
            return Ok(self.into_plan());
        }
        // The others group a second reading of the input.
        let others: Vec<_> = self.aggregates.extract_if(.., |(_, aggregate)| !fits(aggregate)).collect();
        let results: Vec<_> = others.iter().map(|(field, _)| field.clone()).collect();
        let others = Self { input: self.input.clone(), keys: self.keys.clone(), aggregates: others };
        let columns = others.keys.iter().map(|(field, _)| field.clone()).chain(results.clone()).collect();
        let others = others.split_distinct(ids)?.select(columns).renumbered(ids);
        let mut columns = others.column_exprs().into_iter();
        let same = self
            .keys
            .iter()
            .zip(columns.by_ref())
            .map(|((field, _), other)| Expr::compare(Comparison::NullSafeEq, field.expr(), other));
        let same = same.collect::<Result<_>>()?;
        Ok(self.in_two_steps(args, ids).join(JoinKind::Inner, others, same).extend(results.into_iter().zip(columns)))
    }

    /// Groups by the keys and `args`, and then by the keys alone.
    fn in_two_steps(self, args: Vec<Expr>, ids: &mut Ids) -> Plan {
        let key_count = self.keys.len();
        let fine_keys = self.keys.iter().map(|(_, key)| key.clone()).chain(args.iter().cloned()).collect();
        let parts =
            self.aggregates.iter().filter(|(_, aggregate)| !aggregate.distinct).map(|(_, aggregate)| aggregate.clone());
        let fine = self.input.aggregate(fine_keys, parts.collect(), ids);
        let mut values = fine.column_exprs();
        let mut parts = values.split_off(key_count + args.len()).into_iter();
        let args = values.split_off(key_count);
        let (mut aggregates, mut results) = (Vec::new(), Vec::new());
        for (field, aggregate) in self.aggregates {
            let combined = match combining(&aggregate) {
                Some(kind) if !aggregate.distinct => Aggregate::new(kind, parts.next().into_iter().collect(), false),
                _ => Aggregate { args: args.clone(), distinct: false, ..aggregate.clone() },
            };
            let total = ids.field(combined.ty.clone(), combined.nullable);
            results.push((field, as_result(&aggregate, total.expr())));
            aggregates.push((total, combined));
        }
        let keys = self.keys.into_iter().map(|(field, _)| field).zip(values).collect();
        Self { input: fine, keys, aggregates }.into_plan().extend(results)
    }
}
