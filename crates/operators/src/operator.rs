//! An `ExecutionPlan` made of a function from its inputs to a stream.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt};

pub type Operators = Arc<dyn ExecutionPlan>;
pub type Batches = BoxStream<'static, Result<RecordBatch>>;
type Start = dyn Fn(&[Operators], usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync;

/// Runs once: what its partitions share is not reset.
#[derive(Clone)]
struct Operator {
    name: &'static str,
    details: String,
    inputs: Vec<Operators>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    start: Arc<Start>,
}

/// `start` is given the inputs, and the partition whose rows are wanted.
pub fn operator(
    (name, details): (&'static str, String),
    inputs: Vec<Operators>,
    schema: SchemaRef,
    partition_count: usize,
    start: impl Fn(&[Operators], usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
) -> Operators {
    let partitioning = Partitioning::UnknownPartitioning(partition_count);
    let properties = PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Incremental,
        Boundedness::Bounded,
    );
    Arc::new(Operator {
        name,
        details,
        inputs,
        properties: Arc::new(properties),
        metrics: ExecutionPlanMetricsSet::new(),
        start: Arc::new(start),
    })
}

pub fn partition_count(operators: &Operators) -> usize {
    operators.properties().partitioning.partition_count()
}

pub fn record_batch(schema: &SchemaRef, columns: Vec<ArrayRef>, row_count: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// A stream that now and then lets its thread run other tasks, and so can be stopped.
pub fn yielding(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    make_cooperative(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.details)
    }
}

impl DisplayAs for Operator {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl ExecutionPlan for Operator {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Operators> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Operators>) -> Result<Operators> {
        Ok(Arc::new(Self { inputs, ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let batches = (self.start)(&self.inputs, partition, context)?;
        Ok(yielding(self.schema(), batches.inspect_ok(move |batch| rows.add(batch.num_rows()))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
