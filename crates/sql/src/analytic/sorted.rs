//! Finds the groupings whose rows come straight from a table, in the order of their keys.

use coppice_dialect::bind::TableData;
use coppice_dialect::plan::{IdSet, Node, Plan, Source};
use coppice_expr::Expr;
use datafusion::error::Result;
use datafusion::physical_plan::projection::ProjectionExec;

use super::carried;
use super::lower::{Lowered, Lowering};
use super::operator::Operators;
use super::scan::has_ordered_parts;

/// A smaller table is grouped in one piece, which keeps its groups in the order of their first rows.
const STREAMED_ROWS_MIN: u64 = 65_536;

impl Lowering {
    /// Whether `keys` are the first columns of a primary key, and each batch of `lowered` is a stretch in its order.
    pub fn comes_sorted(&self, input: &Plan, keys: &[Expr], lowered: &Lowered) -> Result<bool> {
        let ids = keys.iter().map(Expr::as_column).collect::<Option<IdSet>>();
        let Some((slot, positions)) = ids.filter(|ids| !ids.is_empty()).and_then(|ids| scanned(input, ids)) else {
            return Ok(false);
        };
        let TableData::Stored(table) = &self.tables[slot] else { return Ok(false) };
        Ok(positions == table.schema().key_positions().into_iter().take(positions.len()).collect()
            && keeps_batches(&lowered.operators)
            && table.estimated_rows().map_err(carried)? >= STREAMED_ROWS_MIN
            && has_ordered_parts(table)?)
    }
}

/// The table that the columns `ids` of `plan` are read from, and their positions there.
fn scanned(plan: &Plan, ids: IdSet) -> Option<(usize, IdSet)> {
    let places = ids.iter().map(|id| plan.position(*id));
    match &plan.node {
        Node::Scan { source: Source::Table(slot), positions } => {
            Some((*slot, places.map(|place| Some(positions[place?])).collect::<Option<_>>()?))
        }
        Node::Project(values) => {
            scanned(&plan.inputs[0], places.map(|place| values[place?].as_column()).collect::<Option<_>>()?)
        }
        Node::Filter(_) => scanned(&plan.inputs[0], ids),
        _ => None,
    }
}

/// A filter outside the scan joins batches from different places into one.
fn keeps_batches(operators: &Operators) -> bool {
    operators.children().into_iter().all(|input| operators.is::<ProjectionExec>() && keeps_batches(input))
}
