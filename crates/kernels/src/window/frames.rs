//! Each row's frame, and aggregates over all the frames in time that does not grow with their width.

use std::cmp::Ordering;
use std::ops::Range;

use arrow_array::{Array, Decimal128Array, Float64Array, Int64Array, UInt32Array};
use arrow_schema::SortOptions;

use super::{Layout, picked_rows};
use crate::KeyColumn;
use crate::key_column::{Integer, Values, compare, with_integers};

/// Frames up to this width are combined first row to last, so that doubles round as a plain loop would.
const SHORT_FRAME_ROWS: u32 = 16;

/// The first or last row of a frame.
#[expect(clippy::large_enum_variant, reason = "there are two for thousands of rows")]
pub enum Bound {
    Unbounded,
    /// So many rows after the current one, or before it if negative.
    Rows(i64),
    Peers,
    /// The first row whose `key` does not sort before the current row's `limit`, or the last that does not sort after.
    Range {
        key: KeyColumn,
        limit: KeyColumn,
        options: SortOptions,
    },
}

pub struct Frames(Vec<Range<u32>>);

impl Layout {
    pub fn frames(&self, start: &Bound, end: &Bound) -> Frames {
        let (starts, ends) = (self.edges(start, false), self.edges(end, true));
        Frames(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    fn edges(&self, bound: &Bound, is_end: bool) -> Vec<u32> {
        let edge = |rows: Range<u32>| if is_end { rows.end } else { rows.start };
        match bound {
            Bound::Unbounded => self.rows().map(|(_, partition)| edge(partition)).collect(),
            Bound::Peers => self.peers().map(|(peers, _)| edge(peers)).collect(),
            Bound::Rows(distance) => {
                let edge = |row: u32| distance.saturating_add(i64::from(row) + i64::from(is_end));
                self.rows().map(|(row, all)| edge(row).clamp(all.start.into(), all.end.into()) as u32).collect()
            }
            Bound::Range { key, limit, options } => {
                let mut found = 0;
                let edges = self.peers().enumerate().map(|(row, (peers, partition))| {
                    if key.is_null(row) {
                        return edge(peers);
                    }
                    // The limit is beyond any value.
                    if limit.is_null(row) {
                        return edge(partition);
                    }
                    let is_before = |other: u32| {
                        let order = compare(key.get(other as usize), limit.get(row), *options);
                        order.is_lt() || is_end && order.is_eq()
                    };
                    found = found.clamp(partition.start, partition.end);
                    // Adding months can move a limit backwards.
                    while found > partition.start && !is_before(found - 1) {
                        found -= 1;
                    }
                    while found < partition.end && is_before(found) {
                        found += 1;
                    }
                    found
                });
                edges.collect()
            }
        }
    }
}

impl Frames {
    pub fn ranges(&self) -> &[Range<u32>] {
        &self.0
    }

    /// The row of each frame that has `index` rows before it.
    pub fn nth_rows(&self, index: u64) -> UInt32Array {
        picked_rows(self.0.iter().map(|frame| (frame.start.wrapping_add(index as u32), index < frame.len() as u64)))
    }

    pub fn last_rows(&self) -> UInt32Array {
        picked_rows(self.0.iter().map(|frame| (frame.end.wrapping_sub(1), !frame.is_empty())))
    }

    /// How many of each frame's `values` are not NULL, or with none how many rows it has.
    pub fn count(&self, values: Option<&dyn Array>) -> Int64Array {
        let Some(nulls) = values.and_then(Array::logical_nulls) else {
            return Int64Array::from_iter_values(self.0.iter().map(|frame| frame.len() as i64));
        };
        let mut before = vec![0];
        nulls.iter().for_each(|is_valid| before.push(before[before.len() - 1] + i64::from(is_valid)));
        Int64Array::from_iter_values(
            self.0.iter().map(|frame| before[frame.end as usize] - before[frame.start as usize]),
        )
    }

    /// Sums of integers or decimals, or `None` if they might overflow.
    pub fn sum_exactly(&self, column: &KeyColumn) -> Option<Decimal128Array> {
        let (Values::Integers(integers), (min, max)) = (&column.values, column.bounds()?) else { return None };
        min.checked_abs()?.max(max).checked_mul(self.0.len() as i128)?;
        let sums = with_integers!(integers, values => {
            self.combine(|row| (!column.is_null(row)).then(|| values[row].wide()), |left, right| left + right).collect()
        });
        Some(sums)
    }

    pub fn sum_doubles(&self, values: &Float64Array) -> Float64Array {
        self.combine(|row| values.is_valid(row).then(|| values.value(row)), |left, right| left + right).collect()
    }

    /// The row of each frame's least value, for `Ordering::Less`, or of its greatest.
    pub fn extreme_rows(&self, column: &KeyColumn, wanted: Ordering) -> UInt32Array {
        let better = |left: u32, right: u32| {
            if column.get(right as usize).cmp(&column.get(left as usize)) == wanted { right } else { left }
        };
        self.combine(|row| (!column.is_null(row)).then_some(row as u32), better).collect()
    }

    /// A frame is split at `middle`. The part after is one running total, and for the part before, the total of
    /// every suffix is kept. When the frame's start passes the middle, the middle moves to its end.
    fn combine<T: Copy>(
        &self,
        value: impl Fn(usize) -> Option<T>,
        combine: impl Fn(T, T) -> T,
    ) -> impl Iterator<Item = Option<T>> {
        let both = move |left: Option<T>, right: Option<T>| match (left, right) {
            (Some(left), Some(right)) => Some(combine(left, right)),
            _ => left.or(right),
        };
        let (mut suffixes, mut middle, mut running, mut end) = (Vec::new(), 0, None, 0);
        self.0.iter().map(move |frame| {
            let is_covered = frame.start <= middle && (middle - frame.start) as usize <= suffixes.len();
            if !is_covered || frame.end < end {
                suffixes.clear();
                middle = if frame.end - frame.start <= SHORT_FRAME_ROWS || frame.start >= end {
                    frame.start
                } else {
                    frame.end
                };
                for row in (frame.start..middle).rev() {
                    suffixes.push(both(value(row as usize), suffixes.last().copied().flatten()));
                }
                (running, end) = (None, middle);
            }
            running = (end..frame.end).fold(running, |running, row| both(running, value(row as usize)));
            end = frame.end;
            both(suffixes[..(middle - frame.start) as usize].last().copied().flatten(), running)
        })
    }
}
