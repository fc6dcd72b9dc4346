//! Runs what must finish before a query's main plan: shared plans, recursions and constant subqueries.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use coppice_dialect::bind::TableData;
use coppice_dialect::plan::{BoundQuery, Plan, Recursion, row_limit};
use coppice_dialect::rewrite::{Specialized, specialize};
use coppice_expr::{Context, Error};
use coppice_kernels::columns::{compact, held_bytes};
use coppice_types::{Value, value_at};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::lengths::only_measured;
use super::lower::Lowering;
use super::operator::record_batch;
use super::{Options, carried};

/// Computes up to `batches_ahead` of `input` in another task, which ends when the result is dropped.
pub(super) fn spawned(mut input: SendableRecordBatchStream, batches_ahead: usize) -> SendableRecordBatchStream {
    let mut builder = RecordBatchReceiverStream::builder(input.schema(), batches_ahead);
    let sender = builder.tx();
    builder.spawn(async move {
        while let Some(batch) = input.next().await {
            let has_failed = batch.is_err();
            if sender.send(batch).await.is_err() || has_failed {
                break;
            }
        }
        Ok(())
    });
    builder.build()
}

pub(super) struct Stages {
    lowering: Lowering,
    constants: Vec<Plan>,
    recursion_depth_max: u64,
    tasks: Arc<TaskContext>,
    /// For the rows of the shared plans.
    memory: MemoryReservation,
    /// Under EXPLAIN, the operators of each stage so far, with a title.
    shown: Option<Vec<(String, Arc<dyn ExecutionPlan>)>>,
    /// Whether plans are only lowered, and taken to have no rows.
    is_dry: bool,
}

impl Stages {
    pub fn new(query: BoundQuery, tables: Vec<TableData>, options: Options) -> Result<(Self, BoundQuery)> {
        let context = Context::new(options.settings, &[]);
        let Specialized { mut query, constants, estimator } = specialize(query, &tables, &context).map_err(carried)?;
        let mut lowering = Lowering::new(query.tables.clone(), tables, estimator, options.settings);
        lowering.measured = only_measured(query.plans_mut().map(|plan| &*plan).chain(&constants));
        Ok((
            Self {
                lowering,
                constants,
                recursion_depth_max: options.recursion_depth_max,
                memory: MemoryConsumer::new("shared rows").register(options.memory.tasks.memory_pool()),
                tasks: options.memory.tasks,
                shown: None,
                is_dry: false,
            },
            query,
        ))
    }

    fn lower(&self, plan: &Plan) -> Result<Arc<dyn ExecutionPlan>> {
        self.lowering.whole(plan)
    }

    /// Starts `plan` in a task of its own, so that whoever reads its rows is free to stop it at any time.
    fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> Result<SendableRecordBatchStream> {
        Ok(spawned(execute_stream(plan, self.tasks.clone())?, 2))
    }

    pub async fn run_before(&mut self, query: &BoundQuery) -> Result<()> {
        for (index, shared) in query.shared.iter().enumerate() {
            let rows = self.collect(&shared.plan, || format!("shared {index}")).await?;
            self.keep(index, rows);
            if let Some(recursion) = &shared.recursion {
                let rows = self.recurse(index, recursion).await?;
                self.keep(index, rows);
            }
        }
        for constant in std::mem::take(&mut self.constants) {
            let first = self.lowering.parameters.len();
            let rows = self.collect(&constant, || format!("constants from ?{first}")).await?;
            let value =
                |column: usize| rows.first().map_or(Value::Null, |row| value_at(row.column(column).as_ref(), 0));
            self.lowering.parameters.extend((0..constant.columns.len()).map(value));
        }
        Ok(())
    }

    fn keep(&mut self, index: usize, rows: Vec<RecordBatch>) {
        if !self.is_dry {
            self.lowering.estimator.shared_rows[index] = row_count(&rows) as f64;
        }
        self.lowering.shared.truncate(index);
        self.lowering.shared.push(rows.into());
    }

    /// Batches that are not empty.
    async fn collect(&mut self, plan: &Plan, title: impl FnOnce() -> String) -> Result<Vec<RecordBatch>> {
        let operators = self.lower(plan)?;
        if let Some(shown) = &mut self.shown {
            let title = title();
            shown.retain(|(earlier, _)| *earlier != title);
            shown.push((title, operators.clone()));
        }
        if self.is_dry {
            return Ok(Vec::new());
        }
        let batches = self.execute(operators)?.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        batches.map(|batch| self.hold(&batch?)).try_collect().await
    }

    fn hold(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns: Vec<_> = batch.columns().iter().map(compact).collect();
        let cause =
            |_| DataFusionError::ResourcesExhausted("a common table expression cannot be spilled to disk".into());
        self.memory.try_grow(columns.iter().map(held_bytes).sum()).map_err(cause)?;
        record_batch(batch.schema_ref(), columns, batch.num_rows())
    }

    /// The rows of the main plan, until whose end the shared rows are held.
    pub fn finish(self, plan: &Plan) -> Result<impl Stream<Item = Result<RecordBatch>> + use<>> {
        let batches = self.execute(self.lower(plan)?)?;
        let memory = self.memory;
        Ok(batches.inspect(move |_| {
            let _held = &memory;
        }))
    }

    /// All the rows of shared plan `index`, which so far holds the first.
    async fn recurse(&mut self, index: usize, recursion: &Recursion) -> Result<Vec<RecordBatch>> {
        let limits = recursion.enough.iter().map(|limit| row_limit(limit, &self.lowering.context()).map_err(carried));
        let enough = limits.collect::<Result<Vec<_>>>()?.into_iter().reduce(u64::saturating_add).unwrap_or(u64::MAX);
        let (mut all, mut total, mut seen) = (Vec::new(), 0, HashSet::new());
        let mut added = self.lowering.shared[index].to_vec();
        for depth in 0.. {
            if recursion.distinct {
                added = added.iter().map(|batch| unseen(batch, &mut seen)).collect::<Result<_>>()?;
                added.retain(|batch| batch.num_rows() > 0);
            }
            total += row_count(&added);
            all.extend_from_slice(&added);
            if (added.is_empty() && depth > 0) || total >= enough {
                break;
            }
            if depth >= self.recursion_depth_max {
                let advice = "Try increasing @@cte_max_recursion_depth to a larger value.";
                let message = format!("Recursive query aborted after {} iterations. {advice}", depth + 1);
                return Err(carried(Error::new(3636, "HY000", message)));
            }
            self.keep(index, added);
            added = self.collect(&recursion.step, || format!("shared {index}, each further step")).await?;
        }
        Ok(all)
    }

    pub async fn explain(mut self, query: &BoundQuery, analyze: bool) -> Result<Vec<String>> {
        (self.shown, self.is_dry) = (Some(Vec::new()), !analyze);
        self.run_before(query).await?;
        if self.is_dry {
            self.lowering.parameters.clear();
        }
        let main = self.lower(&query.plan)?;
        if analyze {
            self.execute(main.clone())?.try_for_each(async |_| Ok(())).await?;
        }
        let describe = |plan: &dyn ExecutionPlan| match analyze {
            true => DisplayableExecutionPlan::with_metrics(plan).indent(false).to_string(),
            false => DisplayableExecutionPlan::new(plan).indent(false).to_string(),
        };
        let mut lines = Vec::new();
        for (title, plan) in self.shown.unwrap_or_default() {
            lines.push(format!("First, {title}:"));
            lines.extend(describe(plan.as_ref()).lines().map(|line| format!("  {line}")));
        }
        lines.extend(describe(main.as_ref()).lines().map(str::to_owned));
        Ok(lines)
    }
}

fn row_count(batches: &[RecordBatch]) -> u64 {
    batches.iter().map(|batch| batch.num_rows() as u64).sum()
}

fn unseen(batch: &RecordBatch, seen: &mut HashSet<Vec<Value>>) -> Result<RecordBatch> {
    let row = |row: usize| batch.columns().iter().map(|column| value_at(column.as_ref(), row)).collect();
    let is_new: BooleanArray = (0..batch.num_rows()).map(|position| seen.insert(row(position))).collect();
    Ok(arrow_select::filter::filter_record_batch(batch, &is_new)?)
}
