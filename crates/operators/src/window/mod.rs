//! Window functions: one sort, and then many whole partitions at a time on each core.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use coppice_kernels::KeyColumn;
use coppice_kernels::window::Layout;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use futures::{StreamExt, TryStreamExt, stream};

use crate::held::{Held, gather_rows};
use crate::operator::{Batches, Operators, partition_count, record_batch};
use crate::sort::{Sorted, Sorter};
use crate::stage::{BATCH_ROWS, Expression, dealt, in_order, sliced, staged};

/// For frames and results.
const WORK_BYTES_PER_ROW: usize = 48;

/// A result for each row of whole partitions in window order. The batch starts with the input's columns.
pub type WindowCall = Box<dyn Fn(&RecordBatch, &Layout) -> Result<ArrayRef> + Send + Sync>;

pub struct Window {
    pub partition: Vec<Expression>,
    pub order: Vec<PhysicalSortExpr>,
    /// Each adds a column after the input's.
    pub calls: Vec<(FieldRef, WindowCall)>,
}

struct Computer {
    sorter: Arc<Sorter>,
    partition_key_count: usize,
    calls: Vec<WindowCall>,
    schema: SchemaRef,
}

impl Window {
    /// Over one partition, it gives one, in window order.
    pub fn over(self, input: Operators) -> Result<Operators> {
        let partition_key_count = self.partition.len();
        let keys: Vec<_> = self.partition.into_iter().map(PhysicalSortExpr::new_default).chain(self.order).collect();
        let names: Vec<_> = keys.iter().map(|key| key.expr.to_string()).collect();
        let (partition, order) = names.split_at(partition_key_count);
        let details = format!(
            "{} calls, partitioned by [{}], ordered by [{}]",
            self.calls.len(),
            partition.join(", "),
            order.join(", ")
        );
        let (fields, calls): (Vec<_>, _) = self.calls.into_iter().unzip();
        let schema = Arc::new(Schema::new([input.schema().fields().to_vec(), fields].concat()));
        let sorter = Arc::new(Sorter::new(&input.schema(), &keys, 0..usize::MAX)?);
        let computer = Arc::new(Computer { sorter, partition_key_count, calls, schema: schema.clone() });
        let partitions = partition_count(&input);
        Ok(staged(("Window", details), vec![input], schema, partitions, move |mut inputs, context| {
            computer.clone().start(inputs.remove(0), context)
        }))
    }
}

impl Computer {
    async fn start(self: Arc<Self>, inputs: Vec<Batches>, context: Arc<TaskContext>) -> Result<Vec<Batches>> {
        let partitions = inputs.len();
        let (whole, order) = match self.sorter.sort(inputs, &context).await? {
            Sorted::InMemory(whole, order) => (Arc::new(whole), order),
            Sorted::Merged(batches) => return Ok(vec![self.compute_merged(batches, &context)]),
        };
        let pieces = pieces(&self.keys(&whole.rows, 0..self.partition_key_count)?, &order);
        let compute = move |piece: UInt32Array| self.compute(&gather_rows(&whole.rows, &piece)?);
        let results = match partitions {
            1 => vec![in_order(pieces, &context, compute)],
            _ => dealt(pieces, partitions, move |piece| stream::iter([compute(piece)]).boxed()),
        };
        Ok(results.into_iter().map(|results| results.map_ok(sliced).try_flatten().boxed()).collect())
    }

    fn keys(&self, rows: &RecordBatch, keys: Range<usize>) -> Result<Vec<KeyColumn>> {
        Ok(KeyColumn::all(self.sorter.keys[keys].iter().map(|(place, _)| rows.column(*place)))?)
    }

    fn compute(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let order = self.keys(rows, self.partition_key_count..self.sorter.keys.len())?;
        let layout = Layout::new(&self.keys(rows, 0..self.partition_key_count)?, order, rows.num_rows());
        let mut columns = rows.columns()[..self.schema.fields().len() - self.calls.len()].to_vec();
        for call in &self.calls {
            columns.push(call(rows, &layout)?);
        }
        record_batch(&self.schema, columns, rows.num_rows())
    }

    /// Holds sorted rows until their partition has ended.
    fn compute_merged(self: Arc<Self>, batches: Batches, context: &TaskContext) -> Batches {
        let mut held = Held::new("one partition of a window", WORK_BYTES_PER_ROW, context);
        let mut previous: Option<(Vec<KeyColumn>, usize)> = None;
        let mut advance = move |batch: Option<RecordBatch>| -> Result<Batches> {
            let mut rest = None;
            if let Some(batch) = batch {
                let (keys, last) = (self.keys(&batch, 0..self.partition_key_count)?, batch.num_rows() - 1);
                let start = (0..last).rfind(|row| !is_same(&keys, *row, &keys, last)).map_or(0, |row| row + 1);
                let goes_on =
                    start == 0 && previous.as_ref().is_none_or(|(before, row)| is_same(before, *row, &keys, 0));
                previous = Some((keys, last));
                if goes_on {
                    held.push(&batch)?;
                    return held.check_fits().map(|()| stream::empty().boxed());
                }
                held.push(&batch.slice(0, start))?;
                rest = Some(batch.slice(start, last + 1 - start));
            }
            let results = self.compute(&held.take(&self.sorter.schema)?.rows)?;
            rest.iter().try_for_each(|rest| held.push(rest))?;
            Ok(sliced(results))
        };
        batches.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |batch| advance(batch?)).try_flatten().boxed()
    }
}

fn is_same(keys: &[KeyColumn], row: usize, other_keys: &[KeyColumn], other_row: usize) -> bool {
    keys.iter().zip(other_keys).all(|(key, other)| key.is_same(row, other, other_row))
}

/// Cuts `order` between partitions, into pieces of about a batch.
fn pieces(keys: &[KeyColumn], order: &UInt32Array) -> Vec<UInt32Array> {
    let (mut start, mut pieces) = (0, Vec::new());
    while start < order.len() {
        let rest = &order.values()[start..];
        let last = rest.len().min(BATCH_ROWS * 7 / 8) - 1;
        let length = last + rest[last..].partition_point(|row| is_same(keys, *row as usize, keys, rest[last] as usize));
        pieces.push(order.slice(start, length));
        start += length;
    }
    pieces
}
