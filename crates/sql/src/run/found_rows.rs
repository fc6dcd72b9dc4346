//! The count that `FOUND_ROWS()` gives after a SELECT.

use std::sync::atomic::Ordering;

use coppice_types::Value;
use sqlparser::ast::{Query, SetExpr};

use super::PlanCache;
use crate::session::Sight;
use crate::{Outcome, Result, Session};

/// Of a UNION, the first SELECT says.
fn asks_for_count(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.select_modifiers.as_ref().is_some_and(|it| it.sql_calc_found_rows),
        SetExpr::Query(query) => asks_for_count(&query.body),
        SetExpr::SetOperation { left, .. } => asks_for_count(left),
        _ => false,
    }
}

impl Session {
    /// Counts the rows of `outcome` or, with SQL_CALC_FOUND_ROWS, those that its query has without a LIMIT.
    pub(super) fn counted(&mut self, query: &Query, parameters: &[Value], mut outcome: Outcome) -> Result<Outcome> {
        let count = match &mut outcome {
            _ if asks_for_count(&query.body) => self.count_all(query, parameters)?,
            Outcome::Rows(rows) => rows.rows.len() as u64,
            Outcome::Batches(batches) => {
                batches.counts_as_found = true;
                0
            }
            Outcome::Done(summary) => summary.affected_rows,
            Outcome::LocalFile(_) => 0,
        };
        self.process.found_rows.store(count, Ordering::Relaxed);
        Ok(outcome)
    }

    fn count_all(&mut self, query: &Query, parameters: &[Value]) -> Result<u64> {
        let whole = Query { order_by: None, limit_clause: None, ..query.clone() };
        let mut count = 0;
        match self.query(&whole, parameters, &mut PlanCache::default(), Sight::Snapshot)? {
            Outcome::Batches(mut batches) => {
                while let Some(batch) = batches.next_blocking()? {
                    count += batch.row_count;
                }
            }
            Outcome::Rows(rows) => count = rows.rows.len(),
            Outcome::Done(_) | Outcome::LocalFile(_) => unreachable!("a query gives rows"),
        }
        Ok(count as u64)
    }
}
