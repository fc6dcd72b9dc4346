//! Joins: a hash table of the smaller side if there is an equality, and nested loops if not.

use std::sync::Arc;

use coppice_dialect::plan::{IdSet, JoinKind, Plan};
use coppice_expr::Expr;
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use super::expression::physical;
use super::lower::{CORES, Lowered, Lowering, Wanted, layout_of, narrowed, schema_of};
use super::operator::Operators;
use super::sideways::KeyCollector;

const LEFT: usize = 0;
const RIGHT: usize = 1;
/// Nested loops over more pairs of rows than this use every core, however small the inputs.
const PAIRS_FOR_ALL_CORES: f64 = 1e7;

/// An equality between the two sides.
struct Key<'a> {
    sides: [&'a Expr; 2],
    is_null_safe: bool,
}

impl Key<'_> {
    /// The column that a side is, perhaps under a cast that loses nothing.
    fn column(&self, side: usize) -> Option<&Expr> {
        let value = self.sides[side];
        value.compared_column().filter(|_| !self.is_null_safe).map(|_| value.args().first().unwrap_or(value))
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
                Some((left, right, is_null_safe)) => keys.push((Key { sides: [left, right], is_null_safe }, condition)),
                None => residue.push(condition.clone()),
            }
        }
        // One rule for NULL serves all the keys, so the strict ones are then tested again.
        let is_null_safe = keys.iter().any(|(key, _)| key.is_null_safe);
        residue.splice(
            ..0,
            keys.iter()
                .filter(|(key, _)| is_null_safe && !key.is_null_safe)
                .map(|(_, condition)| Expr::clone(condition)),
        );
        let keys: Vec<_> = keys.into_iter().map(|(key, _)| key).collect();

        let rows = [LEFT, RIGHT].map(|side| self.estimator.rows(&plan.inputs[side]));
        let (build, probe) = if rows[LEFT] < rows[RIGHT] { (LEFT, RIGHT) } else { (RIGHT, LEFT) };
        let mut asked = [LEFT, RIGHT].map(|side| asked_of(plan, kind, side, &keys, &wanted));
        let mut collectors = Vec::new();
        for key in keys.iter().filter(|_| needs_match(kind, probe)) {
            if let (Some(built), Some(probed)) = (key.column(build), key.column(probe))
                && let (Some(built_id), Some(probed_id)) = (built.as_column(), probed.as_column())
                && let Some(collector) = KeyCollector::new(built.ty(), probed.ty())
            {
                asked[probe].filters.push(collector.sideways(probed_id));
                collectors.push((collector, built_id));
            }
        }
        let mut lower = |side: usize| self.lower(&plan.inputs[side], std::mem::take(&mut asked[side]));
        let (built, mut probed) = (lower(build)?, lower(probe)?);
        let built =
            collectors.into_iter().fold(built, |built, (collector, id)| collector.watch(built, id)).in_one_partition();
        if keys.is_empty() && !probed.is_parallel() && rows[LEFT] * rows[RIGHT] > PAIRS_FOR_ALL_CORES {
            probed.operators =
                Arc::new(RepartitionExec::try_new(probed.operators, Partitioning::RoundRobinBatch(*CORES))?);
        }

        let left = if build == LEFT { &built } else { &probed };
        let (join_type, layout) = match kind {
            JoinKind::Inner => (JoinType::Inner, [&built.layout[..], &probed.layout].concat()),
            JoinKind::Left => (JoinType::Left, [&built.layout[..], &probed.layout].concat()),
            JoinKind::Full => (JoinType::Full, [&built.layout[..], &probed.layout].concat()),
            JoinKind::Semi => (JoinType::LeftSemi, left.layout.clone()),
            JoinKind::Anti => (JoinType::LeftAnti, left.layout.clone()),
            JoinKind::Mark => (JoinType::LeftMark, [left.layout.clone(), layout_of(plan.defined())].concat()),
        };
        let join_type = if build == LEFT { join_type } else { join_type.swap() };
        let (kept, layout) = narrowed(&layout, &wanted.columns);
        let filter = self.join_filter(plan, residue, &built, &probed);
        let operators: Operators = if keys.is_empty() {
            Arc::new(NestedLoopJoinExec::try_new(built.operators, probed.operators, filter, &join_type, Some(kept))?)
        } else {
            let on = keys
                .iter()
                .map(|key| (self.physical(key.sides[build], &built), self.physical(key.sides[probe], &probed)))
                .collect();
            HashJoinExecBuilder::new(built.operators, probed.operators, on, join_type)
                .with_filter(filter)
                .with_projection(Some(kept))
                .with_partition_mode(PartitionMode::CollectLeft)
                .with_null_equality(if is_null_safe {
                    NullEquality::NullEqualsNull
                } else {
                    NullEquality::NullEqualsNothing
                })
                .build_exec()?
        };
        // A join may give rows for a long time without reading any.
        let joined = Lowered { operators: Arc::new(CooperativeExec::new(operators)), layout };
        match plan.defined() {
            // The mark gets the name that its id calls for.
            [mark] if wanted.columns.contains(&mark.id) => self.renamed(joined),
            _ => Ok(joined),
        }
    }

    fn join_filter(&self, plan: &Plan, conditions: Vec<Expr>, built: &Lowered, probed: &Lowered) -> Option<JoinFilter> {
        if conditions.is_empty() {
            return None;
        }
        let condition = self.folded(&Expr::and(conditions));
        let read: IdSet = condition.columns().into_iter().collect();
        let (mut sources, mut layout) = (Vec::new(), Vec::new());
        for (input, side) in [(built, JoinSide::Left), (probed, JoinSide::Right)] {
            let (places, ids) = narrowed(&input.layout, &read);
            sources.extend(places.into_iter().map(|index| ColumnIndex { index, side }));
            layout.extend(ids);
        }
        let field = |id: &usize| plan.inputs.iter().flat_map(|input| &input.columns).find(|field| field.id == *id);
        Some(JoinFilter::new(
            physical(&condition, &layout, self.settings),
            sources,
            schema_of(layout.iter().filter_map(field)),
        ))
    }
}

/// What a join wants of one side. Filters from above reach a side whose rows it keeps, and cross its equalities.
fn asked_of(plan: &Plan, kind: JoinKind, side: usize, keys: &[Key<'_>], wanted: &Wanted) -> Wanted {
    let is_unpadded = |side: usize| kind == JoinKind::Inner || (side == LEFT && kind != JoinKind::Full);
    let mut filters = Vec::new();
    for filter in &wanted.filters {
        if plan.inputs[side].position(filter.column).is_some() && is_unpadded(side) {
            filters.push(filter.clone());
        } else if is_unpadded(1 - side) && filter.is_from_join() {
            let equal =
                keys.iter().filter(|key| !key.is_null_safe && key.sides[1 - side].as_column() == Some(filter.column));
            filters.extend(equal.filter_map(|key| key.sides[side].as_column()).map(|column| filter.on(column)));
        }
    }
    Wanted { columns: &wanted.columns | &plan.node.reads(), is_ordered: false, filters }
}
