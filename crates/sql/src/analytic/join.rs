//! Joins: the smaller side becomes the table, and its keys filter the scans of the other.

use std::sync::Arc;

use coppice_dialect::plan::{IdSet, JoinKind, Plan};
use coppice_expr::Expr;
use coppice_operators::join::{self, Join, JoinKey, Residual};
use datafusion::error::Result;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::expression::{column_name, physical};
use super::lower::{CORES, Lowered, Lowering, Wanted, layout_of, narrowed};
use super::sideways::{Sideways, Source};

const LEFT: usize = 0;
const RIGHT: usize = 1;
/// A join that tries or gives more pairs of rows than this uses every core, however small its inputs.
const PAIRS_FOR_ALL_CORES: f64 = 1e6;

/// An equality between the two sides.
struct Key<'a> {
    sides: [&'a Expr; 2],
    is_null_safe: bool,
}

impl Key<'_> {
    /// The column that a side is, perhaps under a cast that changes no stored number.
    fn column(&self, side: usize) -> Option<usize> {
        let value = self.sides[side];
        let column = value.args().first().unwrap_or(value);
        let is_alike = column.ty().arrow() == value.ty().arrow() || column.ty().is_integer() && value.ty().is_integer();
        value.compared_column().filter(|_| is_alike)
    }
}

/// Whether a row of `side` that has no match leaves no trace in the result.
fn needs_match(kind: JoinKind, side: usize) -> bool {
    matches!(kind, JoinKind::Inner | JoinKind::Semi) || (side == RIGHT && kind != JoinKind::Full)
}

impl Lowering {
    pub fn join(&self, plan: &Plan, kind: JoinKind, conditions: &[Expr], wanted: Wanted) -> Result<Lowered> {
        let (mut keys, mut residue) = (Vec::new(), Vec::new());
        for condition in conditions {
            match plan.inputs[LEFT].join_key(&plan.inputs[RIGHT], condition) {
                Some((left, right, is_null_safe)) => keys.push(Key { sides: [left, right], is_null_safe }),
                None => residue.push(condition.clone()),
            }
        }
        let rows = [LEFT, RIGHT].map(|side| self.estimator.rows(&plan.inputs[side]));
        let (build, probe) = if rows[LEFT] < rows[RIGHT] { (LEFT, RIGHT) } else { (RIGHT, LEFT) };
        let [mut left, mut right] = [LEFT, RIGHT].map(|side| asked_of(plan, kind, side, &keys, &wanted));
        let filter = |key: &Key<'_>| Some(Sideways::new(key.column(probe)?, Source::Join));
        let filters: Vec<_> = keys.iter().map(|key| filter(key).filter(|_| needs_match(kind, probe))).collect();
        [&mut left, &mut right][probe].filters.extend(filters.iter().flatten().cloned());
        let mut inputs = [self.lower(&plan.inputs[LEFT], left)?, self.lower(&plan.inputs[RIGHT], right)?];
        let pairs = if keys.is_empty() { rows[LEFT] * rows[RIGHT] } else { self.estimator.rows(plan) };
        if !inputs[probe].is_parallel() && pairs > PAIRS_FOR_ALL_CORES {
            let input = inputs[probe].operators.clone();
            inputs[probe].operators = Arc::new(RepartitionExec::try_new(input, Partitioning::RoundRobinBatch(*CORES))?);
        }

        let keys = keys.iter().zip(filters).map(|(key, filter)| JoinKey {
            sides: [LEFT, RIGHT].map(|side| self.physical(key.sides[side], &inputs[side])),
            nulls_match: key.is_null_safe,
            // Only if a scan took it.
            sieve: filter.map(|filter| filter.sieve).filter(|sieve| Arc::strong_count(sieve) > 1),
        });
        let all = [&inputs[LEFT].layout[..], &inputs[RIGHT].layout, &layout_of(plan.defined())].concat();
        let (output, layout) = narrowed(&all, &(&wanted.columns & &plan.ids()));
        let join = Join {
            kind: operator_kind(kind),
            build_side: build,
            keys: keys.collect(),
            residual: (!residue.is_empty()).then(|| self.residual(residue, &all)),
            output,
            mark_name: plan.defined().iter().map(|mark| column_name(mark.id)).collect(),
        };
        Ok(Lowered { operators: join.over(inputs.map(|input| input.operators))?, layout })
    }

    fn residual(&self, conditions: Vec<Expr>, layout: &[usize]) -> Residual {
        let condition = self.folded(&Expr::and(conditions));
        let (columns, layout) = narrowed(layout, &IdSet::from_iter(condition.columns()));
        Residual { condition: physical(&condition, &layout, self.settings), columns }
    }
}

fn operator_kind(kind: JoinKind) -> join::JoinKind {
    match kind {
        JoinKind::Inner => join::JoinKind::Inner,
        JoinKind::Left => join::JoinKind::Left,
        JoinKind::Full => join::JoinKind::Full,
        JoinKind::Semi => join::JoinKind::Semi,
        JoinKind::Anti => join::JoinKind::Anti,
        JoinKind::Mark => join::JoinKind::Mark,
    }
}

/// What a join wants of one side. Filters from above reach a side whose rows it keeps, and cross its equalities.
fn asked_of(plan: &Plan, kind: JoinKind, side: usize, keys: &[Key<'_>], wanted: &Wanted) -> Wanted {
    let is_unpadded = |side: usize| kind == JoinKind::Inner || (side == LEFT && kind != JoinKind::Full);
    let mut filters = Vec::new();
    for filter in &wanted.filters {
        if plan.inputs[side].position(filter.column).is_some() && is_unpadded(side) {
            filters.push(filter.clone());
        } else if is_unpadded(1 - side) && filter.source == Source::Join {
            let equal =
                keys.iter().filter(|key| !key.is_null_safe && key.sides[1 - side].as_column() == Some(filter.column));
            filters.extend(equal.filter_map(|key| key.sides[side].as_column()).map(|column| filter.on(column)));
        }
    }
    Wanted { columns: &wanted.columns | &plan.node.reads(), is_ordered: false, filters }
}
