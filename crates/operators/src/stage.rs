//! Operators that must read an input to its end, on all cores, before any of their partitions gives a row.

use std::future::{poll_fn, ready};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::operator::{Batches, Operators, operator, partition_count};

pub(crate) const BATCH_ROWS: usize = 8192;

pub type Expression = Arc<dyn PhysicalExpr>;

/// `prepare` runs once, when a partition is first polled. It is given each input's partitions, which start only when
/// they are polled in turn, and answers with the operator's own.
pub(crate) fn staged<Prepared: Future<Output = Result<Vec<Batches>>> + Send + 'static>(
    label: (&'static str, String),
    inputs: Vec<Operators>,
    schema: SchemaRef,
    partitions: usize,
    prepare: impl Fn(Vec<Vec<Batches>>, Arc<TaskContext>) -> Prepared + Send + Sync + 'static,
) -> Operators {
    let shared = OnceLock::new();
    operator(label, inputs, schema, partitions, move |inputs, partition, context| {
        let prepared = shared.get_or_init(|| {
            let inputs = inputs.iter().map(|input| lazy_partitions(input, &context)).collect();
            let share = |streams: Vec<Batches>| Arc::new(Mutex::new(Vec::from_iter(streams.into_iter().map(Some))));
            prepare(inputs, context).map_ok(share).map_err(Arc::new).boxed().shared()
        });
        let own = joined(prepared.clone()).map_ok(move |streams| {
            streams.lock().get_mut(partition).and_then(Option::take).unwrap_or_else(|| stream::empty().boxed())
        });
        Ok(own.try_flatten_stream().boxed())
    })
}

/// Awaits work that several partitions share.
///
/// Tokio keeps the last task that a thread wakes for that thread, where no other can take it. So the partition that
/// ends the work gives its turn up once, and an idle thread takes it; or the two would run one after the other.
pub(crate) async fn joined<T>(shared: impl Future<Output = Result<T, Arc<DataFusionError>>>) -> Result<T> {
    let (result, mut has_yielded) = (shared.await, false);
    // `yield_now` would hold the task back until this thread is idle.
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    result.map_err(DataFusionError::Shared)
}

fn lazy_partitions(input: &Operators, context: &Arc<TaskContext>) -> Vec<Batches> {
    let partition = |partition| {
        let (input, context) = (input.clone(), context.clone());
        let batches = async move { input.execute(partition, context) }.try_flatten_stream();
        batches.try_filter(|batch| ready(batch.num_rows() > 0)).boxed()
    };
    (0..partition_count(input)).map(partition).collect()
}

/// Runs each of several futures in a task of its own, which ends if the result is dropped.
pub(crate) async fn on_all_cores<T: Send + 'static>(
    work: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut work = Vec::from_iter(work);
    if work.len() == 1 {
        return Ok(vec![work.remove(0).await?]);
    }
    try_join_all(work.into_iter().map(in_task)).await
}

async fn in_task<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn(work).join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

/// Streams that each take the next of `items` when they need one.
pub(crate) fn dealt<T: Send + 'static>(
    items: Vec<T>,
    partitions: usize,
    work: impl Fn(T) -> Batches + Clone + Send + 'static,
) -> Vec<Batches> {
    let items = Arc::new(Mutex::new(items.into_iter()));
    let partition = |_| {
        let items = items.clone();
        stream::iter(std::iter::from_fn(move || items.lock().next())).flat_map(work.clone()).boxed()
    };
    (0..partitions).map(partition).collect()
}

/// The results of `work` in the order of `items`, computed ahead on all cores.
pub(crate) fn in_order<T: Send + 'static>(
    items: Vec<T>,
    context: &TaskContext,
    work: impl Fn(T) -> Result<RecordBatch> + Clone + Send + 'static,
) -> Batches {
    if items.len() == 1 {
        return stream::iter(items).map(work).boxed();
    }
    let start = move |item| {
        let work = work.clone();
        in_task(async move { work(item) })
    };
    stream::iter(items).map(start).buffered(2 * context.session_config().target_partitions()).boxed()
}

/// A batch of any size as batches of the usual size.
pub(crate) fn sliced(batch: RecordBatch) -> Batches {
    let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
    stream::iter(starts.map(move |start| Ok(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start))))).boxed()
}

pub(crate) fn evaluate(expression: &Expression, batch: &RecordBatch) -> Result<ArrayRef> {
    expression.evaluate(batch)?.into_array(batch.num_rows())
}
