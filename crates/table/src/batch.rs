//! Rows as columns, with and without their keys.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_array::{Array, ArrayRef, BooleanArray, GenericByteViewArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use coppice_types::{ColumnBuilder, SqlType, Value, value_at};
use rayon::prelude::*;

use crate::Result;
use crate::keys::Keys;

/// How many rows a scan decodes at a time.
pub(crate) const BATCH_ROWS: usize = 8192;

/// Each column has the Arrow type of its SQL type.
#[derive(Clone, Debug)]
pub struct Batch {
    pub columns: Vec<ArrayRef>,
    pub row_count: usize,
}

impl Batch {
    pub fn from_rows<'a>(types: impl IntoIterator<Item = &'a SqlType>, rows: &[impl AsRef<[Value]>]) -> Self {
        let column = |(position, ty)| ColumnBuilder::collect(ty, rows.iter().map(|row| &row.as_ref()[position]));
        Self { columns: types.into_iter().enumerate().map(column).collect(), row_count: rows.len() }
    }

    pub fn row(&self, row: usize) -> Vec<Value> {
        self.columns.iter().map(|column| value_at(column.as_ref(), row)).collect()
    }

    pub fn filter(&self, keep: &BooleanBuffer) -> Result<Self> {
        Ok(Self { columns: filter_columns(&self.columns, keep)?, row_count: keep.count_set_bits() })
    }
}

#[derive(Clone)]
pub(crate) struct KeyedBatch {
    pub keys: Keys,
    pub columns: Vec<ArrayRef>,
}

/// Batches with at least one row each, in key order from first to last.
pub(crate) type SortedBatches = Box<dyn Iterator<Item = Result<KeyedBatch>> + Send>;

impl KeyedBatch {
    pub fn new(batch: Batch, key: &[usize]) -> Self {
        Self {
            keys: Keys::of_columns(key.iter().map(|position| &batch.columns[*position]), batch.row_count),
            columns: batch.columns,
        }
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn into_batch(self) -> Batch {
        Batch { row_count: self.len(), columns: self.columns }
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut keys = Keys::default();
        keys.extend(&self.keys, rows.clone());
        Self { keys, columns: self.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect() }
    }

    pub fn filter(self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.count_set_bits() == self.len() {
            return Ok(self);
        }
        let keys = keep.set_indices().map(|row| self.keys.get(row)).collect();
        Ok(Self { keys, columns: filter_columns(&self.columns, keep)? })
    }

    pub fn concat(mut batches: Vec<Self>) -> Result<Self> {
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let mut keys = Keys::default();
        batches.iter().for_each(|batch| keys.extend(&batch.keys, 0..batch.len()));
        let columns = (0..batches[0].columns.len()).map(|position| {
            arrow_select::concat::concat(
                &batches.iter().map(|batch| batch.columns[position].as_ref()).collect::<Vec<_>>(),
            )
        });
        Ok(Self { keys, columns: columns.collect::<Result<_, _>>()? })
    }

    /// Lets go of the strings that its rows do not use, before it is kept for long.
    pub fn compacted(self) -> Self {
        fn compact<T: ByteViewType>(array: &GenericByteViewArray<T>, whole: &ArrayRef) -> ArrayRef {
            let held_bytes: usize = array.data_buffers().iter().map(|buffer| buffer.capacity()).sum();
            if held_bytes > 2 * array.total_buffer_bytes_used() + 4096 { Arc::new(array.gc()) } else { whole.clone() }
        }
        let columns = self.columns.iter().map(|column| match column.data_type() {
            DataType::Utf8View => compact(column.as_string_view(), column),
            DataType::BinaryView => compact(column.as_binary_view(), column),
            _ => column.clone(),
        });
        Self { columns: columns.collect(), ..self }
    }

    /// The bytes of its own rows' values.
    pub fn value_bytes(&self) -> usize {
        let bytes = |column: &ArrayRef| match column.data_type() {
            DataType::Utf8View => column.as_string_view().total_buffer_bytes_used() + 16 * column.len(),
            DataType::BinaryView => column.as_binary_view().total_buffer_bytes_used() + 16 * column.len(),
            other => other.primitive_width().unwrap_or(1) * column.len(),
        };
        self.columns.iter().map(bytes).sum()
    }
}

pub(crate) fn filter_columns(columns: &[ArrayRef], keep: &BooleanBuffer) -> Result<Vec<ArrayRef>> {
    let predicate = arrow_select::filter::FilterBuilder::new(&BooleanArray::new(keep.clone(), None)).optimize().build();
    Ok(columns.iter().map(|column| predicate.filter(column.as_ref())).collect::<Result<_, _>>()?)
}

/// The columns of the rows that `picks` names, each as (source, row).
pub(crate) fn interleave_columns(sources: &[&[ArrayRef]], picks: &[(usize, usize)]) -> Result<Vec<ArrayRef>> {
    map_on_all_cores(0..sources[0].len(), picks.len(), |position| {
        let arrays: Vec<_> = sources.iter().map(|columns| columns[position].as_ref()).collect();
        Ok(arrow_select::interleave::interleave(&arrays, picks)?)
    })
}

/// Work on few rows stays on this thread, so that a small command never starts the thread pool.
pub(crate) fn map_on_all_cores<T: Send>(
    tasks: Range<usize>,
    row_count: usize,
    work: impl Fn(usize) -> Result<T> + Send + Sync,
) -> Result<Vec<T>> {
    if row_count < BATCH_ROWS / 2 {
        tasks.map(work).collect()
    } else {
        tasks.into_par_iter().with_max_len(1).map(work).collect()
    }
}

/// Where two columns of one type differ. NULL equals NULL.
pub(crate) fn differences(left: &ArrayRef, right: &ArrayRef) -> Result<BooleanBuffer> {
    if Arc::ptr_eq(left, right) {
        return Ok(BooleanBuffer::new_unset(left.len()));
    }
    Ok(arrow_ord::cmp::distinct(left, right)?.into_parts().0)
}

/// Takes `chosen` where `mask` is set, and `other` elsewhere.
pub(crate) fn choose(mask: &BooleanBuffer, chosen: &ArrayRef, other: &ArrayRef) -> Result<ArrayRef> {
    match mask.count_set_bits() {
        0 => Ok(other.clone()),
        all if all == mask.len() => Ok(chosen.clone()),
        _ => {
            let picks: Vec<_> = mask.iter().enumerate().map(|(row, is_set)| (usize::from(is_set), row)).collect();
            Ok(arrow_select::interleave::interleave(&[other.as_ref(), chosen.as_ref()], &picks)?)
        }
    }
}

pub(crate) fn union(masks: &[BooleanBuffer], row_count: usize) -> BooleanBuffer {
    masks.iter().fold(BooleanBuffer::new_unset(row_count), |any, mask| &any | mask)
}
