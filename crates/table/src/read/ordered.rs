//! Rows in key order: from one run, merged from several, and lined up between two versions.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;

use super::ahead::ReadAhead;
use super::scan::{read_columns, readers};
use crate::Result;
use crate::batch::{BATCH_ROWS, KeyedBatch, SortedBatches, interleave_columns};
use crate::keys::Keys;
use crate::shape::Shape;
use crate::storage::{Slice, Tree};

/// Every stored row of a tree.
pub(crate) fn read_sorted(tree: &Tree) -> SortedBatches {
    merge_sorted(tree.runs.iter().map(|run| read_slices(tree.shape.clone(), run.slices())).collect())
}

/// `slices` must be in key order.
pub(crate) fn read_slices(shape: Arc<Shape>, slices: Vec<Slice>) -> SortedBatches {
    let pass = Arc::new((slices, ReadAhead::default()));
    Box::new((0..pass.0.len()).flat_map(move |number| {
        let (shape, pass, slice) = (shape.clone(), pass.clone(), pass.0[number].clone());
        let row_count = slice.group.row_count;
        let step = if slice.row_count() <= BATCH_ROWS { row_count } else { BATCH_ROWS };
        let mut opened = None;
        (0..row_count).step_by(step).filter_map(move |start| {
            let rows = start..row_count.min(start + step);
            let selection = slice.selection.as_ref().map(|selection| selection.slice(start, rows.len()));
            selection.as_ref().is_none_or(|selection| selection.count_set_bits() > 0).then(|| {
                let open = || {
                    let (slices, ahead) = &*pass;
                    ahead.before((number, slices.len()), &shape.fields, |number| Ok(Some(&*slices[number].group)))?;
                    readers(&slice.group, &shape.fields)
                };
                let readers = opened.get_or_insert_with(open).as_mut();
                let batch = read_columns(readers.map_err(|error| error.clone())?, &rows, selection.as_ref())?;
                Ok(KeyedBatch::new(batch, &shape.key))
            })
        })
    }))
}

/// Several sorted streams, advanced together through windows of keys.
struct Lockstep {
    sources: Vec<Source>,
}

struct Source {
    batches: std::iter::Fuse<SortedBatches>,
    batch: Option<KeyedBatch>,
    /// The rows of `batch` in the current window.
    rows: Range<usize>,
}

impl Lockstep {
    fn new(streams: Vec<SortedBatches>) -> Self {
        Self {
            sources: streams
                .into_iter()
                .map(|batches| Source { batches: batches.fuse(), batch: None, rows: 0..0 })
                .collect(),
        }
    }

    /// Moves to the next window, which ends where the first of the sources' batches does. False at the end.
    fn advance(&mut self) -> Result<bool> {
        for source in &mut self.sources {
            source.rows.start = source.rows.end;
            if source.batch.as_ref().is_none_or(|batch| source.rows.end == batch.len()) {
                (source.batch, source.rows) = (source.batches.next().transpose()?, 0..0);
            }
        }
        let last_keys = self.sources.iter().filter_map(|source| source.batch.as_ref()).map(|batch| batch.keys.last());
        let Some(bound) = last_keys.min().map(<[u8]>::to_vec) else { return Ok(false) };
        for Source { batch, rows, .. } in &mut self.sources {
            rows.end = batch.as_ref().map_or(0, |batch| batch.keys.count_while(|key| key <= bound.as_slice()));
        }
        Ok(true)
    }
}

impl Source {
    fn window(&self) -> Option<(&KeyedBatch, Range<usize>)> {
        self.batch.as_ref().filter(|_| !self.rows.is_empty()).map(|batch| (batch, self.rows.clone()))
    }
}

/// Equal keys come in the order of their streams.
pub(crate) fn merge_sorted(mut streams: Vec<SortedBatches>) -> SortedBatches {
    if streams.len() == 1 {
        return streams.remove(0);
    }
    let mut lockstep = Lockstep::new(streams);
    let mut next = move || {
        if !lockstep.advance()? {
            return Ok(None);
        }
        let windows: Vec<_> = lockstep.sources.iter().filter_map(Source::window).collect();
        if let [(batch, rows)] = windows.as_slice() {
            return Ok(Some(batch.slice(rows.clone())));
        }
        let mut entries = Vec::new();
        for (source, (batch, rows)) in windows.iter().enumerate() {
            entries.extend(rows.clone().map(|row| (batch.keys.get(row), (source, row))));
        }
        // The stable sort finds the sorted stretches and only merges them.
        entries.sort_by_key(|(key, _)| *key);
        let picks: Vec<_> = entries.iter().map(|(_, pick)| *pick).collect();
        let sources: Vec<_> = windows.iter().map(|(batch, _)| batch.columns.as_slice()).collect();
        let keys = entries.into_iter().map(|(key, _)| key).collect();
        Ok(Some(KeyedBatch { keys, columns: interleave_columns(&sources, &picks)? }))
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}

/// Two versions of the same keys, row for row. A side that lacks a key has NULLs there.
pub(crate) struct Aligned {
    pub keys: Keys,
    pub columns: [Vec<ArrayRef>; 2],
    pub present: [BooleanBuffer; 2],
}

/// The full outer join of two sorted streams on their keys.
pub(crate) fn align(
    streams: [SortedBatches; 2],
    shapes: [Arc<Shape>; 2],
) -> impl Iterator<Item = Result<Aligned>> + Send {
    let mut lockstep = Lockstep::new(streams.into());
    let mut next = move || {
        if !lockstep.advance()? {
            return Ok(None);
        }
        let windows = [lockstep.sources[0].window(), lockstep.sources[1].window()];
        let [mut left, mut right] = windows.clone().map(|window| {
            window.into_iter().flat_map(|(batch, rows)| rows.map(|row| (batch.keys.get(row), row as u32))).peekable()
        });
        let (mut keys, mut picks) = (Vec::new(), [Vec::new(), Vec::new()]);
        loop {
            let order = match (left.peek(), right.peek()) {
                (None, None) => break,
                (Some(left), Some(right)) => left.0.cmp(right.0),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let taken = [left.next_if(|_| order.is_le()), right.next_if(|_| order.is_ge())];
            keys.extend(taken[0].or(taken[1]).map(|(key, _)| key));
            picks.iter_mut().zip(taken).for_each(|(picks, taken)| picks.push(taken.map(|(_, row)| row)));
        }
        let side = |side: usize| -> Result<Vec<ArrayRef>> {
            let Some((batch, rows)) = &windows[side] else {
                return Ok(shapes[side]
                    .fields
                    .iter()
                    .map(|field| new_null_array(&field.ty.arrow(), keys.len()))
                    .collect());
            };
            if rows.len() == keys.len() {
                return Ok(batch.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect());
            }
            Ok(arrow_select::take::take_arrays(&batch.columns, &picks[side].iter().collect::<UInt32Array>(), None)?)
        };
        let present = [0, 1].map(|side: usize| picks[side].iter().map(Option::is_some).collect());
        Ok(Some(Aligned { columns: [side(0)?, side(1)?], present, keys: keys.into_iter().collect() }))
    };
    std::iter::from_fn(move || next().transpose())
}
