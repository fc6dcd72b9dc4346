//! Window functions over sorted rows, for many partitions in one pass.

mod frames;

use std::cell::OnceCell;
use std::ops::Range;

use arrow_array::{Float64Array, UInt32Array, UInt64Array};
use arrow_buffer::BooleanBuffer;
pub use frames::{Bound, Frames};

use crate::KeyColumn;
use crate::key_column::{Values, with_integers};

/// Where the partitions and the runs of peers lie in rows that are in window order.
pub struct Layout {
    row_count: usize,
    /// Set at each row that starts a partition.
    partition_starts: BooleanBuffer,
    order: Vec<KeyColumn>,
    peer_starts: OnceCell<BooleanBuffer>,
}

/// `starts`, and the rows in which a key differs from the row before.
fn with_changes(starts: BooleanBuffer, keys: &[KeyColumn]) -> BooleanBuffer {
    let row_count = starts.len();
    keys.iter().fold(starts, |starts, key| {
        let changes = match &key.values {
            Values::Integers(integers) if key.nulls.is_none() => with_integers!(integers, values => {
                BooleanBuffer::collect_bool(row_count, |row| values[row] != values[row.saturating_sub(1)])
            }),
            _ => BooleanBuffer::collect_bool(row_count, |row| !key.is_same(row, key, row.saturating_sub(1))),
        };
        &starts | &changes
    })
}

/// For each row, the run that holds it.
fn runs_by_row(starts: &BooleanBuffer) -> impl Iterator<Item = Range<u32>> {
    let mut ends = starts.set_indices_u32().skip(1);
    let (row_count, mut run) = (starts.len() as u32, 0..0);
    (0..row_count).map(move |row| {
        if row == run.end {
            run = row..ends.next().unwrap_or(row_count);
        }
        run.clone()
    })
}

impl Layout {
    pub fn new(partition: &[KeyColumn], order: Vec<KeyColumn>, row_count: usize) -> Self {
        let partition_starts = with_changes(BooleanBuffer::collect_bool(row_count, |row| row == 0), partition);
        Self { row_count, partition_starts, order, peer_starts: OnceCell::new() }
    }

    /// Each row's number and partition.
    fn rows(&self) -> impl Iterator<Item = (u32, Range<u32>)> {
        (0..self.row_count as u32).zip(runs_by_row(&self.partition_starts))
    }

    /// Each row's peers and partition.
    fn peers(&self) -> impl Iterator<Item = (Range<u32>, Range<u32>)> {
        let starts = self.peer_starts.get_or_init(|| with_changes(self.partition_starts.clone(), &self.order));
        runs_by_row(starts).zip(runs_by_row(&self.partition_starts))
    }

    pub fn row_number(&self) -> UInt64Array {
        UInt64Array::from_iter_values(self.rows().map(|(row, partition)| u64::from(row - partition.start) + 1))
    }

    pub fn rank(&self) -> UInt64Array {
        UInt64Array::from_iter_values(
            self.peers().map(|(peers, partition)| u64::from(peers.start - partition.start) + 1),
        )
    }

    pub fn dense_rank(&self) -> UInt64Array {
        let mut rank = 0;
        UInt64Array::from_iter_values(self.peers().zip(0..).map(|((peers, partition), row)| {
            rank = if row == partition.start { 1 } else { rank + u64::from(row == peers.start) };
            rank
        }))
    }

    pub fn percent_rank(&self) -> Float64Array {
        let others = |partition: Range<u32>| (partition.len() - 1).max(1) as f64;
        Float64Array::from_iter_values(
            self.peers().map(|(peers, all)| f64::from(peers.start - all.start) / others(all)),
        )
    }

    pub fn cume_dist(&self) -> Float64Array {
        Float64Array::from_iter_values(
            self.peers().map(|(peers, all)| f64::from(peers.end - all.start) / all.len() as f64),
        )
    }

    /// The earlier tiles take the rows that are left over.
    pub fn ntile(&self, tile_count: u64) -> UInt64Array {
        UInt64Array::from_iter_values(self.rows().map(|(row, partition)| {
            let (index, length) = (u64::from(row - partition.start), partition.len() as u64);
            let (size, larger_count) = (length / tile_count, length % tile_count);
            1 + if index < larger_count * (size + 1) { index / (size + 1) } else { (index - larger_count) / size }
        }))
    }

    /// For each row, the one `distance` after it in its partition.
    pub fn shifted_rows(&self, distance: i64) -> UInt32Array {
        picked_rows(self.rows().map(|(row, partition)| {
            let other = distance.saturating_add(row.into());
            (other as u32, (i64::from(partition.start) <= other) & (other < partition.end.into()))
        }))
    }
}

/// Each pick is a row and whether it exists.
fn picked_rows(picks: impl Iterator<Item = (u32, bool)>) -> UInt32Array {
    let (rows, exists): (Vec<u32>, Vec<bool>) = picks.map(|(row, exists)| (row * u32::from(exists), exists)).unzip();
    UInt32Array::new(rows.into(), Some(BooleanBuffer::collect_bool(exists.len(), |row| exists[row]).into()))
}
