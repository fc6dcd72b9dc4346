//! Joins of every kind: one side becomes a table, which the other probes on all cores.
//!
//! If the table would not fit in memory, both sides go to disk in buckets by the hash of their keys, and each pair of
//! buckets is then a join of its own.

mod buckets;
mod probe;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use buckets::Buckets;
use coppice_kernels::join::JOIN_BYTES_PER_ROW;
use coppice_kernels::{KeyColumn, Sieve};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use probe::Built;

use crate::held::Held;
use crate::operator::{Batches, Operators, partition_count};
use crate::spill::read_back;
use crate::stage::{Expression, dealt, evaluate, on_all_cores, staged};

/// A bucket that is still too large after so many splits consists of a few keys.
const SPLITS_MAX: u64 = 3;

/// The first three give the left input's columns and then the right's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Each left row, and whether it has a match.
    Mark,
}

pub struct JoinKey {
    /// Over the left input and over the right, of one type.
    pub sides: [Expression; 2],
    pub nulls_match: bool,
    /// Is told the table's values of this key before the other side is first polled.
    pub sieve: Option<Arc<Sieve>>,
}

/// A condition that rows with equal keys must also meet.
pub struct Residual {
    /// Over a batch of `columns`.
    pub condition: Expression,
    /// Places among the left input's columns and then the right's.
    pub columns: Vec<usize>,
}

pub struct Join {
    pub kind: JoinKind,
    /// The input that becomes the table: 0 for the left, 1 for the right.
    pub build_side: usize,
    /// With none, every pair of rows is tried.
    pub keys: Vec<JoinKey>,
    pub residual: Option<Residual>,
    /// Places among the left input's columns, the right's and then the mark.
    pub output: Vec<usize>,
    pub mark_name: String,
}

struct Joiner {
    join: Join,
    inputs: [SchemaRef; 2],
    residual_schema: SchemaRef,
    schema: SchemaRef,
}

impl Join {
    /// Has the partitions of the input that probes.
    pub fn over(self, inputs: [Operators; 2]) -> Result<Operators> {
        let schemas = inputs.each_ref().map(|input| input.schema());
        let fields = schemas.iter().flat_map(|schema| schema.fields()).map(|field| Field::clone(field));
        let fields =
            fields.chain([Field::new(&self.mark_name, DataType::Boolean, true)]).map(|field| field.with_nullable(true));
        let all = Schema::new(fields.collect::<Vec<_>>());
        let schema = Arc::new(all.project(&self.output)?);
        let residual_schema = all.project(self.residual.as_ref().map_or(&[], |residual| &residual.columns))?.into();
        let mut details = format!("{:?}, table of the {}", self.kind, ["first", "second"][self.build_side]);
        for JoinKey { sides: [left, right], nulls_match, .. } in &self.keys {
            details += &format!(", {left} {} {right}", if *nulls_match { "<=>" } else { "=" });
        }
        details.extend(self.residual.iter().map(|residual| format!(", where {}", residual.condition)));
        let (build_side, partitions) = (self.build_side, partition_count(&inputs[1 - self.build_side]));
        let joiner = Arc::new(Joiner { join: self, inputs: schemas, residual_schema, schema: schema.clone() });
        Ok(staged(("Join", details), inputs.into(), schema, partitions, move |mut inputs, context| {
            let build = inputs.remove(build_side);
            joiner.clone().start(build, inputs.remove(0), 0, context)
        }))
    }

    /// Whether rows of `side` are given for having no match, or for having any.
    fn tracks_matches(&self, side: usize) -> bool {
        self.kind == JoinKind::Full || (side == 0 && self.kind != JoinKind::Inner)
    }

    /// Whether rows of `side` that have no match are given.
    fn keeps_unmatched(&self, side: usize) -> bool {
        self.tracks_matches(side) && self.kind != JoinKind::Semi
    }

    fn keys_of(&self, side: usize, batch: &RecordBatch) -> Result<Vec<KeyColumn>> {
        self.keys.iter().map(|key| Ok(KeyColumn::new(&evaluate(&key.sides[side], batch)?)?)).collect()
    }
}

impl Joiner {
    /// A stream for each of `probe`. The rows have been through so many `splits` into buckets.
    fn start(
        self: Arc<Self>,
        build: Vec<Batches>,
        probe: Vec<Batches>,
        splits: u64,
        context: Arc<TaskContext>,
    ) -> BoxFuture<'static, Result<Vec<Batches>>> {
        async move {
            let can_split = splits < SPLITS_MAX && !self.join.keys.is_empty();
            let purpose =
                if self.join.keys.is_empty() { "a join without an equality" } else { "a join's rows with one key" };
            let holder = || Held::new(purpose, JOIN_BYTES_PER_ROW, &context);
            let (is_full, input_count) = (Arc::new(AtomicBool::new(false)), build.len());
            let fill = |input| hold(input, holder(), can_split.then_some(input_count), is_full.clone());
            let filling: Vec<_> = build.into_iter().map(fill).collect();
            let filled = on_all_cores(filling).await?;
            if is_full.load(Relaxed) {
                return self.split(filled, probe, splits, context).await;
            }
            let mut all = holder();
            filled.into_iter().for_each(|(held, _)| all.absorb(held));
            if all.row_count() == 0 && !self.join.keeps_unmatched(1 - self.join.build_side) {
                return Ok(Vec::new());
            }
            let built = Arc::new(Built::new(self.clone(), all.take(&self.inputs[self.join.build_side])?, probe.len())?);
            if splits == 0 {
                built.tell_sieves();
            }
            Ok(probe.into_iter().map(|input| built.clone().probe(input)).collect())
        }
        .boxed()
    }

    async fn split(
        self: Arc<Self>,
        build: Vec<(Held, Batches)>,
        probe: Vec<Batches>,
        splits: u64,
        context: Arc<TaskContext>,
    ) -> Result<Vec<Batches>> {
        let (side, partitions) = (self.join.build_side, probe.len());
        let again = |(mut held, rest): (Held, Batches)| stream::iter(held.take_batches().0).map(Ok).chain(rest).boxed();
        let build = Buckets::fill(&self, side, build.into_iter().map(again).collect(), splits, &context).await?;
        let probe = Buckets::fill(&self, 1 - side, probe, splits, &context).await?;
        Ok(dealt(build.into_iter().zip(probe).collect(), partitions, move |(build, probe)| {
            let joined =
                self.clone().start(vec![read_back(build)], vec![read_back(probe)], splits + 1, context.clone());
            joined.map_ok(|streams| stream::iter(streams).flatten()).try_flatten_stream().boxed()
        }))
    }
}

/// Reads `input` to its end, or, if it can spill, until it or another of `holder_count` inputs `is_full`.
async fn hold(
    mut input: Batches,
    mut held: Held,
    holder_count: Option<usize>,
    is_full: Arc<AtomicBool>,
) -> Result<(Held, Batches)> {
    while !is_full.load(Relaxed) {
        let Some(batch) = input.try_next().await? else { return Ok((held, stream::empty().boxed())) };
        held.push(&batch)?;
        match holder_count {
            Some(count) if held.is_full(count) => is_full.store(true, Relaxed),
            Some(_) => {}
            None => held.check_fits()?,
        }
    }
    Ok((held, input))
}
