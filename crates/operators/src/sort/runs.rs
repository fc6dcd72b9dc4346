//! A sort beyond memory: sorted runs on disk, merged by DataFusion.

use std::future::ready;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use futures::{StreamExt, TryStreamExt, stream};

use super::Sorter;
use crate::held::{Held, gather_rows};
use crate::operator::{Batches, yielding};
use crate::spill::{SpillFile, Spilled, read_back};
use crate::stage::{BATCH_ROWS, on_all_cores};

/// A run has at least this many batches, so a merge of so many runs holds about as many rows as one run.
const MERGED_RUNS_MAX: usize = 32;

pub(super) struct Run {
    batches: Vec<Spilled>,
    batch_rows: usize,
}

impl Sorter {
    pub(super) fn write_run(&self, held: &mut Held, file: &SpillFile) -> Result<Run> {
        let whole = held.take(&self.schema)?;
        let order = self.order(&whole.rows, 0..self.wanted.end)?;
        let batch_rows = (order.len() / MERGED_RUNS_MAX).clamp(16, BATCH_ROWS);
        let write =
            |start| file.write(&gather_rows(&whole.rows, &order.slice(start, batch_rows.min(order.len() - start)))?);
        Ok(Run { batches: (0..order.len()).step_by(batch_rows).map(write).collect::<Result<_>>()?, batch_rows })
    }

    pub(super) async fn merge(&self, mut runs: Vec<Run>, context: &TaskContext) -> Result<Batches> {
        while runs.len() > MERGED_RUNS_MAX {
            let (mut rest, file) = (std::mem::take(&mut runs).into_iter(), SpillFile::default());
            while rest.len() > 0 {
                let mut merges = Vec::new();
                while rest.len() > 0 && merges.len() < context.session_config().target_partitions() {
                    let ((merged, batch_rows), file) =
                        (self.merge_once(rest.by_ref().take(MERGED_RUNS_MAX).collect())?, file.clone());
                    let batches = merged.map(move |batch| file.write(&batch?)).try_collect();
                    merges.push(async move { Ok(Run { batches: batches.await?, batch_rows }) });
                }
                runs.extend(on_all_cores(merges).await?);
            }
        }
        let (wanted, mut rank) = (self.wanted.clone(), 0);
        let within = self.merge_once(runs)?.0.try_filter_map(move |batch| {
            let (start, end) = (rank.max(wanted.start), wanted.end.min(rank + batch.num_rows()));
            let kept = (start < end).then(|| batch.slice(start - rank, end - start));
            rank += batch.num_rows();
            ready(Ok(kept))
        });
        Ok(within.boxed())
    }

    /// The rows, and how many come in a batch.
    fn merge_once(&self, runs: Vec<Run>) -> Result<(Batches, usize)> {
        let batch_rows = runs.iter().map(|run| run.batch_rows).max().unwrap_or(BATCH_ROWS);
        let runs = runs.into_iter().map(|run| read_back(run.batches));
        let key = |&(place, options): &(usize, _)| {
            PhysicalSortExpr::new(Arc::new(Column::new(self.schema.field(place).name(), place)), options)
        };
        let Some(order) = LexOrdering::new(self.keys.iter().map(key)) else {
            return Ok((stream::iter(runs).flatten().boxed(), batch_rows));
        };
        // Its memory is bounded by that of a run, and it could do nothing about a refusal.
        let uncounted: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merged = StreamingMergeBuilder::new()
            .with_streams(runs.map(|run| yielding(self.schema.clone(), run)).collect())
            .with_schema(self.schema.clone())
            .with_expressions(&order)
            .with_round_robin_tie_breaker(false)
            .with_batch_size(batch_rows)
            .with_fetch(Some(self.wanted.end).filter(|end| *end < usize::MAX))
            .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
            .with_reservation(MemoryConsumer::new("merge").register(&uncounted));
        Ok((merged.build()?.boxed(), batch_rows))
    }
}
