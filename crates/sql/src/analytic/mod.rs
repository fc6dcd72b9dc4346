//! The analytic path: runs a bound query on DataFusion's operators, on all cores.
//!
//! The plan arrives fully rewritten, so it is lowered straight to an `ExecutionPlan`. Invariant: DataFusion moves rows
//! and computes no SQL meaning; every expression and aggregate is one of `coppice_expr`.

mod accumulators;
mod aggregate;
mod conditions;
mod expression;
mod join;
mod lengths;
mod lines;
mod lower;
mod memory;
mod ranks;
mod scan;
mod sideways;
mod sorted;
mod stages;
mod window;

use std::panic::AssertUnwindSafe;

use coppice_dialect::bind::TableData;
use coppice_dialect::plan::BoundQuery;
use coppice_expr::{Error, Result, Settings};
use coppice_operators::operator;
use coppice_table::Batch;
use datafusion::error::DataFusionError;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
pub use memory::Memory;
use stages::Stages;

#[derive(Clone, Debug)]
pub struct Options {
    pub memory: Memory,
    pub settings: Settings,
    /// `cte_max_recursion_depth`.
    pub recursion_depth_max: u64,
}

/// The rows of `query`, which has no parameters and whose slots hold `tables`. The stream must be polled within a
/// tokio runtime. Dropping it stops the query.
pub fn run(query: &BoundQuery, tables: Vec<TableData>, options: Options) -> BoxStream<'static, Result<Batch>> {
    let (query, memory) = (query.clone(), options.memory.clone());
    let batches = async move {
        let (mut stages, query) = Stages::new(query, tables, options)?;
        stages.run_before(&query).await?;
        stages.finish(&query.plan)
    };
    let batches = batches.try_flatten_stream().map_err(move |error| sql_error(error, &memory));
    let batches = batches.map_ok(|batch| Batch { row_count: batch.num_rows(), columns: batch.into_parts().1 });
    AssertUnwindSafe(batches).catch_unwind().map(|batch| batch.unwrap_or_else(|_| Err(panicked()))).boxed()
}

/// The operators that would run `query`, one to a line. If it is to `analyze`, they run, and show their rows and times.
pub async fn explain(
    query: &BoundQuery,
    tables: Vec<TableData>,
    options: Options,
    analyze: bool,
) -> Result<Vec<String>> {
    let memory = options.memory.clone();
    let lines = async {
        let (stages, query) = Stages::new(query.clone(), tables, options)?;
        stages.explain(&query, analyze).await
    };
    AssertUnwindSafe(lines).catch_unwind().await.map_err(|_| panicked())?.map_err(|error| sql_error(error, &memory))
}

fn panicked() -> Error {
    Error::other("The query failed on a fault in Coppice itself")
}

fn sql_error(error: DataFusionError, memory: &Memory) -> Error {
    let mut causes = std::iter::successors(Some(error.find_root() as &dyn std::error::Error), |cause| cause.source());
    match error.find_root() {
        DataFusionError::ResourcesExhausted(need) => memory.exhausted(need),
        DataFusionError::External(cause) => {
            causes.find_map(|cause| cause.downcast_ref::<Error>().cloned()).unwrap_or_else(|| Error::other(cause))
        }
        root => Error::other(root),
    }
}

/// Carries one of our errors through DataFusion.
fn carried(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
