//! Turns a table and the batches that probe it into a join's rows.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use coppice_kernels::columns::gather;
use coppice_kernels::join::{JoinTable, Marks, Pairs, Probe};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::{JoinKind, Joiner, Residual};
use crate::held::Whole;
use crate::operator::{Batches, record_batch};
use crate::stage::{BATCH_ROWS, evaluate};

pub(super) struct Built {
    joiner: Arc<Joiner>,
    whole: Whole,
    table: JoinTable,
    matched: Option<Marks>,
    /// The last stream to end gives the rows that depend on `matched`.
    running_count: AtomicUsize,
}

/// One batch on its way through the table.
struct Probing {
    batch: RecordBatch,
    probe: Probe,
    matched: Option<Marks>,
}

/// Some rows of one side.
struct Picked<'a> {
    batch: &'a RecordBatch,
    /// None for all, in their order.
    rows: Option<UInt32Array>,
}

impl<'a> Picked<'a> {
    fn new(batch: &'a RecordBatch, rows: Vec<u32>) -> Self {
        let is_all =
            rows.len() == batch.num_rows() && rows.iter().zip(0..).fold(true, |all, (row, own)| all & (*row == own));
        Self { batch, rows: (!is_all).then(|| rows.into()) }
    }

    fn column(&self, place: usize) -> Result<ArrayRef> {
        let column = self.batch.column(place);
        Ok(self.rows.as_ref().map_or_else(|| Ok(column.clone()), |rows| gather(column, rows))?)
    }
}

impl Built {
    pub fn new(joiner: Arc<Joiner>, whole: Whole, stream_count: usize) -> Result<Self> {
        let (join, row_count) = (&joiner.join, whole.rows.num_rows());
        let nulls_match: Vec<_> = join.keys.iter().map(|key| key.nulls_match).collect();
        let table = JoinTable::new(join.keys_of(join.build_side, &whole.rows)?, &nulls_match, row_count as u32);
        let matched = join.tracks_matches(join.build_side).then(|| Marks::new(row_count));
        Ok(Self { joiner, whole, table, matched, running_count: stream_count.into() })
    }

    pub fn tell_sieves(&self) {
        for (index, key) in self.joiner.join.keys.iter().enumerate() {
            key.sieve.iter().for_each(|sieve| sieve.keep_only(self.table.key_set(index, key.nulls_match)));
        }
    }

    pub fn probe(self: Arc<Self>, input: Batches) -> Batches {
        let built = self.clone();
        let probed = input.map(move |batch| built.clone().probe_batch(batch?)).try_flatten();
        let last = stream::iter([self]).flat_map(|built| {
            let is_last = built.running_count.fetch_sub(1, Ordering::AcqRel) == 1;
            let row_count = if is_last && built.matched.is_some() { built.whole.rows.num_rows() } else { 0 };
            stream::iter((0..row_count).step_by(BATCH_ROWS).map(move |start| {
                let rows = start as u32..row_count.min(start + BATCH_ROWS) as u32;
                let settle = |marks| built.settle(built.joiner.join.build_side, &built.whole.rows, rows, marks);
                built.matched.as_ref().map_or(Ok(None), settle)
            }))
        });
        // A join can work for long without reading or giving a row, and must still be stoppable.
        let pause = async |step| {
            tokio::task::coop::consume_budget().await;
            step
        };
        probed.chain(last).then(pause).try_filter_map(|batch| ready(Ok(batch))).boxed()
    }

    /// Each item is a bounded step, which may have no rows to show.
    fn probe_batch(
        self: Arc<Self>,
        batch: RecordBatch,
    ) -> Result<impl stream::Stream<Item = Result<Option<RecordBatch>>>> {
        let (side, row_count) = (1 - self.joiner.join.build_side, batch.num_rows());
        let probe = self.table.probe(self.joiner.join.keys_of(side, &batch)?, row_count);
        let matched = self.joiner.join.tracks_matches(side).then(|| Marks::new(row_count));
        let mut probing = Probing { batch, probe, matched };
        Ok(stream::iter(std::iter::from_fn(move || match self.next_pairs(&mut probing) {
            Some(pairs) => Some(self.join_pairs(&probing, pairs)),
            None => probing.matched.take().map(|marks| self.settle(side, &probing.batch, 0..row_count as u32, &marks)),
        })))
    }

    fn gives_pairs(&self) -> bool {
        matches!(self.joiner.join.kind, JoinKind::Inner | JoinKind::Left | JoinKind::Full)
    }

    fn next_pairs(&self, probing: &mut Probing) -> Option<Pairs> {
        match (&self.matched, &probing.matched) {
            (Some(marks), _) if !self.gives_pairs() => probing.probe.next_for_unmarked_table_rows(&self.table, marks),
            (_, Some(marks)) if !self.gives_pairs() => probing.probe.next_for_unmarked_probe_rows(&self.table, marks),
            _ => probing.probe.next_pairs(&self.table),
        }
    }

    fn join_pairs(&self, probing: &Probing, mut pairs: Pairs) -> Result<Option<RecordBatch>> {
        if let Some(residual) = self.joiner.join.residual.as_ref().filter(|_| !pairs.probe_rows.is_empty()) {
            pairs = self.meeting(residual, &probing.batch, &pairs)?;
        }
        self.matched.iter().for_each(|marks| marks.set(&pairs.table_rows));
        probing.matched.iter().for_each(|marks| marks.set(&pairs.probe_rows));
        if pairs.probe_rows.is_empty() || !self.gives_pairs() {
            return Ok(None);
        }
        self.paired(&probing.batch, pairs, &self.joiner.join.output, &self.joiner.schema).map(Some)
    }

    fn meeting(&self, residual: &Residual, batch: &RecordBatch, pairs: &Pairs) -> Result<Pairs> {
        let rows = self.paired(batch, pairs.clone(), &residual.columns, &self.joiner.residual_schema)?;
        let truths = evaluate(&residual.condition, &rows)?;
        let truths = truths.as_boolean();
        let holds = truths.nulls().map_or_else(|| truths.values().clone(), |known| truths.values() & known.inner());
        let (probe_rows, table_rows) =
            holds.set_indices().map(|pair| (pairs.probe_rows[pair], pairs.table_rows[pair])).unzip();
        Ok(Pairs { probe_rows, table_rows })
    }

    fn paired(&self, batch: &RecordBatch, pairs: Pairs, places: &[usize], schema: &SchemaRef) -> Result<RecordBatch> {
        let row_count = pairs.probe_rows.len();
        let mut sides = [Picked::new(&self.whole.rows, pairs.table_rows), Picked::new(batch, pairs.probe_rows)];
        sides.rotate_left(self.joiner.join.build_side);
        let columns = places.iter().map(|place| {
            let (side, place) = self.locate(*place);
            sides[side].column(place)
        });
        record_batch(schema, columns.collect::<Result<_>>()?, row_count)
    }

    /// The side that has a column, and its place there. The mark has side 2.
    fn locate(&self, place: usize) -> (usize, usize) {
        let [left, right] = self.joiner.inputs.each_ref().map(|input| input.fields().len());
        if place < left { (0, place) } else { (if place < left + right { 1 } else { 2 }, place - left) }
    }

    /// What the join gives for `rows` of one side, apart from their pairs, now that all their matches are known.
    fn settle(
        &self,
        side: usize,
        batch: &RecordBatch,
        rows: Range<u32>,
        matched: &Marks,
    ) -> Result<Option<RecordBatch>> {
        let has_match = BooleanBuffer::collect_bool(rows.len(), |index| matched.has(rows.start + index as u32));
        let kept: Vec<_> = match self.joiner.join.kind {
            JoinKind::Mark => rows.collect(),
            JoinKind::Semi => has_match.set_indices_u32().map(|index| rows.start + index).collect(),
            _ => (!&has_match).set_indices_u32().map(|index| rows.start + index).collect(),
        };
        if kept.is_empty() {
            return Ok(None);
        }
        let (row_count, picked) = (kept.len(), Picked::new(batch, kept));
        let column = |(place, data_type): (&usize, &DataType)| match self.locate(*place) {
            (own, place) if own == side => picked.column(place),
            (2, _) => Ok(Arc::new(BooleanArray::new(has_match.clone(), None)) as _),
            _ => Ok(new_null_array(data_type, row_count)),
        };
        let (output, schema) = (&self.joiner.join.output, &self.joiner.schema);
        let columns = output.iter().zip(schema.fields().iter().map(|field| field.data_type())).map(column);
        record_batch(schema, columns.collect::<Result<_>>()?, row_count).map(Some)
    }
}
