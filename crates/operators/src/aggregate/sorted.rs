//! GROUP BY over rows in the order of its keys, which streams: only a batch's first and last groups can go on in others.

use std::sync::Arc;

use arrow::array::RecordBatch;
use coppice_kernels::group::{GroupTable, Rows};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::GroupBy;
use crate::operator::{Batches, Operators, operator, partition_count, record_batch};
use crate::stage::sliced;

struct Streaming {
    group_by: GroupBy,
    edges: Mutex<Edges>,
}

struct Edges {
    table: GroupTable,
    /// The last stream to end gives the table's groups.
    running_count: usize,
}

impl GroupBy {
    /// Each batch of `input` must be an unbroken stretch of one sequence in which equal keys are together. The
    /// batches may come in any order, on any partition.
    pub fn over_sorted(self, input: Operators, details: String) -> Operators {
        let (schema, partitions) = (self.schema.clone(), partition_count(&input));
        let edges = Edges { table: GroupTable::new(self.grouping.clone(), 0), running_count: partitions };
        let shared = Arc::new(Streaming { group_by: self, edges: edges.into() });
        operator(("GroupBySorted", details), vec![input], schema, partitions, move |inputs, partition, context| {
            let (own, last) = (shared.clone(), stream::iter([shared.clone()]).map(|shared| shared.end()));
            let inner = inputs[0].execute(partition, context)?.map(move |batch| own.inner_groups(&batch?));
            Ok(inner.chain(last).try_flatten().boxed())
        })
    }
}

impl Streaming {
    fn inner_groups(&self, batch: &RecordBatch) -> Result<Batches> {
        let mut table = GroupTable::new(self.group_by.grouping.clone(), 0);
        table.add(&self.group_by.input_rows(batch)?);
        let groups = table.finish().map_err(|error| self.group_by.error(error))?;
        let mut edges = self.edges.lock();
        if groups.count <= 2 {
            edges.table.add(&groups);
            return Ok(stream::empty().boxed());
        }
        [0, groups.count - 1].into_iter().for_each(|edge| edges.table.add(&groups.slice(edge, 1)));
        self.batches(groups.slice(1, groups.count - 2))
    }

    fn end(&self) -> Result<Batches> {
        let mut edges = self.edges.lock();
        edges.running_count -= 1;
        if edges.running_count > 0 {
            return Ok(stream::empty().boxed());
        }
        let table = std::mem::replace(&mut edges.table, GroupTable::new(self.group_by.grouping.clone(), 0));
        self.batches(table.finish().map_err(|error| self.group_by.error(error))?)
    }

    fn batches(&self, groups: Rows) -> Result<Batches> {
        record_batch(&self.group_by.schema, groups.columns, groups.count).map(sliced)
    }
}
