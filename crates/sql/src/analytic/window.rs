//! The window operator: takes rows sorted by partition and order, and computes whole partitions at a time.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, UInt64Array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Schema, SchemaRef};
use coppice_dialect::plan::{Node, Plan, SortKey, Window, WindowCall, Windowed};
use coppice_expr::{Context, Expr, Settings, WindowFunction, WindowKind};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::carried;
use super::expression::position_of;
use super::lower::{Lowered, Lowering, Wanted, layout_of, schema_of};
use super::operator::{operator, partition_count, record_batch};
use super::window_frames::{Runs, aggregate_frames, frames};

const BATCH_ROWS: usize = 8192;

impl Lowering {
    pub fn window(&self, plan: &Plan, window: &Window, wanted: Wanted) -> Result<Lowered> {
        let wanted = wanted.keep_filters(|id| window.partition.iter().any(|key| key.as_column() == Some(id)));
        let wanted = Wanted { is_ordered: plan.node.sees_order(false), ..wanted.and(plan.node.reads()) };
        let input = self.lower(&plan.inputs[0], wanted)?;
        let partition = window.partition.iter().map(|key| self.physical(key, &input)).collect();
        let keys: Vec<_> =
            window.partition.iter().map(|key| SortKey::new(key.clone(), false)).chain(window.order.clone()).collect();
        let (input, _) = self.sort_partitions(input.partitioned_by(partition)?, &keys, None);

        let mut node = plan.node.clone();
        node.exprs_mut()
            .into_iter()
            .for_each(|expr| *expr = self.folded(expr).map_columns(|id| position_of(id, &input.layout)));
        let Node::Window(window) = node else { unreachable!("the caller matched it") };
        let details = format!(
            "{} calls, partitioned by {} of the {} sort keys",
            window.calls.len(),
            window.partition.len(),
            keys.len()
        );
        let schema = Arc::new(Schema::try_merge(
            [&input.operators.schema(), &schema_of(plan.defined())].map(|part| Schema::clone(part)),
        )?);
        let computer = Arc::new(Computer { window, schema: schema.clone(), settings: self.settings });
        let partitions = partition_count(&input.operators);
        let operators = operator(
            ("Window", details),
            vec![input.operators],
            schema,
            partitions,
            move |inputs, partition, context| {
                let (computer, mut pending) = (computer.clone(), Vec::new());
                let batches = inputs[0].execute(partition, context)?.map_ok(Some).chain(stream::iter([Ok(None)]));
                let results = batches
                    .map(move |batch| computer.advance(&mut pending, batch?).map(|done| stream::iter(done).map(Ok)));
                Ok(results.try_flatten().boxed())
            },
        );
        Ok(Lowered { operators, layout: [input.layout, layout_of(plan.defined())].concat() })
    }
}

struct Computer {
    /// Names columns by their place in the input.
    window: Window,
    schema: SchemaRef,
    settings: Settings,
}

impl Computer {
    fn values(&self, expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        expr.eval_arrays(rows.columns(), rows.num_rows(), &Context::new(self.settings, &[])).map_err(carried)
    }

    /// For each row but the first, whether it differs from the one before in any of `keys`.
    fn changes<'a>(&self, keys: impl IntoIterator<Item = &'a Expr>, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let count = rows.num_rows() - 1;
        keys.into_iter().try_fold(BooleanBuffer::new_unset(count), |changes, key| {
            let values = self.values(key, rows)?;
            Ok(&changes | arrow_ord::cmp::distinct(&values.slice(0, count), &values.slice(1, count))?.values())
        })
    }

    /// Takes the next batch, or the end, and gives the results for the partitions that are now whole.
    fn advance(&self, pending: &mut Vec<RecordBatch>, next: Option<RecordBatch>) -> Result<Vec<RecordBatch>> {
        let mut rest = None;
        if let Some(batch) = next {
            if batch.num_rows() == 0 {
                return Ok(Vec::new());
            }
            let Some(last_change) = self.changes(&self.window.partition, &batch)?.set_indices().last() else {
                pending.push(batch);
                return Ok(Vec::new());
            };
            pending.push(batch.slice(0, last_change + 1));
            rest = Some(batch.slice(last_change + 1, batch.num_rows() - last_change - 1));
        }
        let whole = std::mem::replace(pending, Vec::from_iter(rest));
        let Some(first) = whole.first() else { return Ok(Vec::new()) };
        let results = self.compute(&arrow_select::concat::concat_batches(first.schema_ref(), &whole)?)?;
        let count = results.num_rows();
        Ok((0..count).step_by(BATCH_ROWS).map(|start| results.slice(start, BATCH_ROWS.min(count - start))).collect())
    }

    fn compute(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let partition_changes = self.changes(&self.window.partition, rows)?;
        let peer_changes = &partition_changes | &self.changes(self.window.order.iter().map(|key| &key.expr), rows)?;
        let (partitions, peers) = (Runs::new(&partition_changes), LazyCell::new(|| Runs::new(&peer_changes)));
        let mut columns = rows.columns().to_vec();
        for WindowCall { function, start, end } in &self.window.calls {
            let evaluate = |expr: &Expr| self.values(expr, rows);
            let frames = || frames([start, end], self.window.order.first(), &partitions, &peers, &evaluate);
            let args = |args: &[Expr]| args.iter().map(evaluate).collect::<Result<Vec<_>>>();
            columns.push(match function {
                Windowed::Aggregate(aggregate) => aggregate_frames(aggregate, &args(&aggregate.args)?, &frames()?)?,
                Windowed::Function(WindowFunction { kind, args: written, .. }) => match (*kind, &args(written)?[..]) {
                    (WindowKind::Lag(distance), [values, defaults]) => {
                        shifted(values, defaults, &partitions, |row| row.checked_sub(distance as usize))?
                    }
                    (WindowKind::Lead(distance), [values, defaults]) => {
                        shifted(values, defaults, &partitions, |row| row.checked_add(distance as usize))?
                    }
                    (_, [values]) => {
                        let picked = frames()?.into_iter().map(|mut frame| match kind {
                            WindowKind::LastValue => frame.next_back(),
                            WindowKind::NthValue(number) => frame.nth(*number as usize - 1),
                            _ => frame.next(),
                        });
                        arrow_select::take::take(
                            values,
                            &picked.map(|row| row.map(|row| row as u64)).collect::<UInt64Array>(),
                            None,
                        )?
                    }
                    _ => ranks(*kind, &partitions, &peers),
                },
            });
        }
        record_batch(&self.schema, columns, rows.num_rows())
    }
}

/// The value in the row that `other` names, or the default if that is outside the partition.
fn shifted(
    values: &ArrayRef,
    defaults: &ArrayRef,
    partitions: &Runs,
    other: impl Fn(usize) -> Option<usize>,
) -> Result<ArrayRef> {
    let pick =
        |row: usize| other(row).filter(|other| partitions.of(row).contains(other)).map_or((1, row), |other| (0, other));
    Ok(arrow_select::interleave::interleave(
        &[values.as_ref(), defaults.as_ref()],
        &(0..values.len()).map(pick).collect::<Vec<_>>(),
    )?)
}

fn ranks(kind: WindowKind, partitions: &Runs, peers: &LazyCell<Runs, impl FnOnce() -> Runs>) -> ArrayRef {
    let rows = (0..partitions.row_count()).map(|row| (row, partitions.of(row)));
    let mut dense_rank = 0;
    match kind {
        WindowKind::PercentRank => Arc::new(Float64Array::from_iter_values(rows.map(|(row, partition)| {
            (peers.of(row).start - partition.start) as f64 / (partition.len() - 1).max(1) as f64
        }))),
        WindowKind::CumeDist => Arc::new(Float64Array::from_iter_values(
            rows.map(|(row, partition)| (peers.of(row).end - partition.start) as f64 / partition.len() as f64),
        )),
        _ => Arc::new(UInt64Array::from_iter_values(rows.map(|(row, partition)| {
            let before = match kind {
                WindowKind::Rank => peers.of(row).start - partition.start,
                WindowKind::DenseRank => {
                    dense_rank =
                        if row == partition.start { 0 } else { dense_rank + usize::from(row == peers.of(row).start) };
                    dense_rank
                }
                WindowKind::Ntile(tiles) => tile(row - partition.start, partition.len(), tiles as usize),
                _ => row - partition.start,
            };
            before as u64 + 1
        }))),
    }
}

/// Where the rows do not divide evenly, the first tiles have one more.
fn tile(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    let in_larger = larger * (size + 1);
    if row < in_larger { row / (size + 1) } else { larger + (row - in_larger) / size }
}
