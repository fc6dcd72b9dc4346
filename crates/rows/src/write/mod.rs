//! INSERT, REPLACE, UPDATE and DELETE. The caller runs the queries that they read, and owns the transaction.

mod change;
mod insert;
mod load;
mod rules;
mod scope;
mod selection;
mod writer;

use std::collections::VecDeque;

use coppice_expr::Result;
use coppice_table::Batch;

pub use change::{ChangePlan, Seen, Steps};
pub use insert::InsertPlan;
pub use rules::TableRules;
pub use scope::{BindScalar, Scope, SourceColumn, has_subquery};
pub use selection::{FindTable, select, select_chosen};
pub use writer::{Tally, Writer};

/// From this many rows on, writing a run of columns costs less than writing rows. It locks the whole table.
const BULK_ROWS_MIN: usize = 1000;

/// Gives the next batch of a query's result or a file.
pub type Batches<'a> = dyn FnMut() -> Result<Option<Batch>> + 'a;

/// Reads far enough ahead to tell few rows from many.
struct Lookahead<'a, 'b> {
    read: VecDeque<Batch>,
    rest: Option<&'a mut Batches<'b>>,
    is_long: bool,
}

impl<'a, 'b> Lookahead<'a, 'b> {
    fn new(batches: &'a mut Batches<'b>) -> Result<Self> {
        let (mut read, mut row_count) = (VecDeque::new(), 0);
        while row_count < BULK_ROWS_MIN {
            let Some(batch) = batches()? else { return Ok(Self { read, rest: None, is_long: false }) };
            row_count += batch.row_count;
            read.push_back(batch);
        }
        Ok(Self { read, rest: Some(batches), is_long: true })
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        match (self.read.pop_front(), &mut self.rest) {
            (None, Some(rest)) => rest(),
            (batch, _) => Ok(batch),
        }
    }
}
