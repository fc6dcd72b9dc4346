//! GROUP BY on all cores: a task reduces each partition of the input, and then every partition of the output takes
//! ranges of the keys' hashes to finish, until none is left.

mod finish;
mod reduce;
mod sorted;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use coppice_kernels::group::{GroupError, Grouping, Rows};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use futures::{FutureExt, StreamExt, TryFutureExt};

use self::finish::Finishing;
use crate::operator::{Operators, operator, partition_count};
use crate::stage::{evaluate, joined, on_all_cores};

pub struct GroupBy {
    /// Must be supported.
    pub grouping: Arc<Grouping>,
    /// What the grouping reads: its keys, and then the arguments of its calls.
    pub columns: Vec<Arc<dyn PhysicalExpr>>,
    /// Of the keys and the results.
    pub schema: SchemaRef,
    /// Makes the error for a sum that is out of range, from the position of its call.
    pub overflow: Box<dyn Fn(usize) -> DataFusionError + Send + Sync>,
}

impl GroupBy {
    /// The groups of one small partition come in the order of their first rows. `details` is for EXPLAIN.
    pub fn over(self, input: Operators, details: String) -> Operators {
        let partitions = if self.grouping.keys.is_empty() { 1 } else { partition_count(&input) };
        let (schema, this, reduced) = (self.schema.clone(), Arc::new(self), OnceLock::new());
        operator(("GroupBy", details), vec![input], schema, partitions, move |inputs, _, context| {
            let reduce = || this.clone().reduce_all(inputs[0].clone(), context.clone()).map_err(Arc::new);
            let reduced = reduced.get_or_init(|| reduce().boxed().shared()).clone();
            let finish = move |finishing: Arc<Finishing>| finishing.batches(&context);
            Ok(joined(reduced).map_ok(finish).try_flatten_stream().boxed())
        })
    }

    async fn reduce_all(self: Arc<Self>, input: Operators, context: Arc<TaskContext>) -> Result<Arc<Finishing>> {
        let reduce = |partition| reduce::reduce(self.clone(), input.clone(), partition, context.clone());
        let reduced = on_all_cores(Vec::from_iter((0..partition_count(&input)).map(reduce))).await?;
        Finishing::new(self, reduced).map(Arc::new)
    }

    fn input_rows(&self, batch: &RecordBatch) -> Result<Rows> {
        let columns = self.columns.iter().map(|column| evaluate(column, batch));
        Ok(Rows { columns: columns.collect::<Result<_>>()?, count: batch.num_rows(), are_reduced: false })
    }

    fn error(&self, error: GroupError) -> DataFusionError {
        match error {
            GroupError::Overflow { call } => (self.overflow)(call),
            GroupError::Arrow(error) => error.into(),
        }
    }
}
