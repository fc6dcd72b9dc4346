//! ORDER BY: all rows, a range of ranks, or the first few.

mod runs;
mod select;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use coppice_kernels::sort::{SORT_BYTES_PER_ROW, sort};
use coppice_kernels::{KeyColumn, Sieve};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use futures::{StreamExt, TryStreamExt};
use runs::Run;

use crate::held::{Held, Whole, gather_rows};
use crate::operator::{Batches, Operators, record_batch};
use crate::spill::SpillFile;
use crate::stage::{BATCH_ROWS, Expression, evaluate, in_order, on_all_cores, staged};

/// Up to this rank, the best rows so far are picked again and again, to reject the others as they come.
pub const TOP_ROWS_MAX: usize = 100_000;

pub struct Sort {
    pub keys: Vec<PhysicalSortExpr>,
    /// The ranks to give, counted from 0.
    pub wanted: Range<usize>,
    /// Is told which values of the first key can still be among them.
    pub sieve: Arc<Sieve>,
    /// The input's columns to give.
    pub output: Vec<usize>,
}

impl Sort {
    /// One partition. Equal rows of an input of one partition keep their order.
    pub fn over(self, input: Operators) -> Result<Operators> {
        let schema = Arc::new(input.schema().project(&self.output)?);
        let mut details = self.keys.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if self.wanted != (0..usize::MAX) {
            details += &format!(", rows {:?}", self.wanted);
        }
        let sorter = Arc::new(Sorter { sieve: self.sieve, ..Sorter::new(&input.schema(), &self.keys, self.wanted)? });
        let output: Arc<[usize]> = self.output.into();
        Ok(staged(("Sort", details), vec![input], schema, 1, move |mut inputs, context| {
            let (sorter, output) = (sorter.clone(), output.clone());
            async move {
                Ok(vec![match sorter.sort(inputs.remove(0), &context).await? {
                    Sorted::Merged(batches) => batches.map(move |batch| Ok(batch?.project(&output)?)).boxed(),
                    Sorted::InMemory(mut whole, order) => {
                        whole.rows = whole.rows.project(&output)?;
                        gathered(whole, order, BATCH_ROWS, &context)
                    }
                }])
            }
        }))
    }
}

pub(crate) struct Sorter {
    /// The input's columns, and then `computed`.
    pub schema: SchemaRef,
    computed: Vec<Expression>,
    /// Places in `schema`.
    pub keys: Vec<(usize, SortOptions)>,
    wanted: Range<usize>,
    sieve: Arc<Sieve>,
}

pub(crate) enum Sorted {
    /// All the rows, and the numbers of the wanted ones in order.
    InMemory(Whole, UInt32Array),
    Merged(Batches),
}

impl Sorter {
    pub fn new(input: &Schema, keys: &[PhysicalSortExpr], wanted: Range<usize>) -> Result<Self> {
        let (mut fields, mut computed, mut places) = (input.fields().to_vec(), Vec::new(), Vec::new());
        for PhysicalSortExpr { expr, options } in keys {
            if let Some(column) = expr.downcast_ref::<Column>() {
                places.push((column.index(), *options));
            } else {
                places.push((fields.len(), *options));
                fields.push(Field::new(expr.to_string(), expr.data_type(input)?, true).into());
                computed.push(expr.clone());
            }
        }
        Ok(Self { schema: Schema::new(fields).into(), computed, keys: places, wanted, sieve: Arc::default() })
    }

    pub async fn sort(self: &Arc<Self>, inputs: Vec<Batches>, context: &Arc<TaskContext>) -> Result<Sorted> {
        let (input_count, file) = (inputs.len(), SpillFile::default());
        let collect = |input| self.clone().collect(input, input_count, file.clone(), self.holder(context));
        let collecting: Vec<_> = inputs.into_iter().map(collect).collect();
        let (mut all, mut runs) = (self.holder(context), Vec::new());
        for (held, spilled) in on_all_cores(collecting).await? {
            all.absorb(held);
            runs.extend(spilled);
        }
        if runs.is_empty() {
            let (mut held, wanted) = self.near_wanted(all, context).await?;
            let whole = held.take(&self.schema)?;
            let order = self.order(&whole.rows, wanted)?;
            return Ok(Sorted::InMemory(whole, order));
        }
        runs.push(self.write_run(&mut all, &file)?);
        Ok(Sorted::Merged(self.merge(runs, context).await?))
    }

    fn holder(&self, context: &TaskContext) -> Held {
        Held::new("a sort", SORT_BYTES_PER_ROW, context)
    }

    async fn collect(
        self: Arc<Self>,
        mut input: Batches,
        input_count: usize,
        file: SpillFile,
        mut held: Held,
    ) -> Result<(Held, Vec<Run>)> {
        let mut runs = Vec::new();
        let is_top = (1..=TOP_ROWS_MAX).contains(&self.wanted.end) && !self.keys.is_empty();
        while let Some(batch) = input.try_next().await? {
            let batch = self.with_keys(&batch)?;
            if is_top {
                self.keep_best(&batch, &mut held)?
            } else {
                held.push(&batch)?
            }
            if held.is_full(input_count) {
                runs.push(self.write_run(&mut held, &file)?);
            }
        }
        Ok((held, runs))
    }

    fn with_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        for key in &self.computed {
            columns.push(evaluate(key, batch)?);
        }
        record_batch(&self.schema, columns, batch.num_rows())
    }

    fn keep_best(&self, batch: &RecordBatch, held: &mut Held) -> Result<()> {
        let ((first_key, options), count) = (self.keys[0], self.wanted.end);
        let passed = sifted(batch, first_key, &self.sieve)?;
        if passed.num_rows() > 0 {
            held.push(&passed)?;
        }
        if held.row_count() >= 2 * count {
            let whole = held.take(&self.schema)?;
            let best = gather_rows(&whole.rows, &self.order(&whole.rows, 0..count)?)?;
            self.sieve.keep_up_to(KeyColumn::new(&best.column(first_key).slice(count - 1, 1))?, options);
            held.push(&best)?;
        }
        Ok(())
    }

    fn order(&self, rows: &RecordBatch, wanted: Range<usize>) -> Result<UInt32Array> {
        Ok(sort(&self.keys_of(rows)?, rows.num_rows() as u32, wanted).into())
    }

    fn keys_of(&self, rows: &RecordBatch) -> Result<Vec<(KeyColumn, SortOptions)>> {
        self.keys.iter().map(|(place, options)| Ok((KeyColumn::new(rows.column(*place))?, *options))).collect()
    }
}

fn sifted(batch: &RecordBatch, key: usize, sieve: &Sieve) -> Result<RecordBatch> {
    let passed = sieve.test(&KeyColumn::new(batch.column(key))?);
    Ok(filter_record_batch(batch, &BooleanArray::new(passed, None))?)
}

/// The rows that `order` names, picked on all cores.
fn gathered(whole: Whole, order: UInt32Array, batch_rows: usize, context: &TaskContext) -> Batches {
    let (whole, starts) = (Arc::new(whole), (0..order.len()).step_by(batch_rows).collect());
    in_order(starts, context, move |start| {
        gather_rows(&whole.rows, &order.slice(start, batch_rows.min(order.len() - start)))
    })
}
