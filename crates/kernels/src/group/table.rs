//! The groups of some rows, with their running results.

use std::sync::Arc;

use arrow_array::Array;

use super::accumulate::{Accumulator, Function, Groups, few_sums};
use super::index::Index;
use super::keys::{KeyColumn, LANES_PER_KEY};
use super::{GroupError, Grouping, Rows};

/// Longer input is taken in pieces, whose working arrays stay in the cache.
const STEP_ROWS: usize = 8192;
/// A wrong guess wastes no more than a table for this many.
const GUESSED_GROUPS_MAX: usize = 1 << 16;

pub struct GroupTable {
    grouping: Arc<Grouping>,
    keys: Vec<KeyColumn>,
    index: Index,
    accumulators: Vec<Box<dyn Accumulator>>,
}

impl GroupTable {
    /// `capacity` is a guess at the number of groups.
    ///
    /// # Panics
    /// If the grouping is not supported.
    pub fn new(grouping: Arc<Grouping>, capacity: usize) -> Self {
        let capacity = capacity.min(GUESSED_GROUPS_MAX);
        Self {
            keys: grouping.keys.iter().map(|data_type| KeyColumn::new(data_type, capacity)).collect(),
            index: Index::new(grouping.keys.len() * LANES_PER_KEY, capacity),
            accumulators: grouping.calls.iter().map(|call| call.accumulator().expect("a supported call")).collect(),
            grouping,
        }
    }

    pub fn group_count(&self) -> usize {
        if self.keys.is_empty() { 1 } else { self.index.group_count() }
    }

    pub(super) fn is_hashed(&self) -> bool {
        self.index.is_hashed()
    }

    pub fn memory_bytes(&self) -> usize {
        let keys: usize = self.keys.iter().map(KeyColumn::memory_bytes).sum();
        let results: usize = self.accumulators.iter().map(|accumulator| accumulator.memory_bytes()).sum();
        keys + results + self.index.memory_bytes()
    }

    pub fn add(&mut self, rows: &Rows) {
        match rows.count {
            0 => {}
            1..=STEP_ROWS => self.step(rows),
            count => {
                let starts = (0..count).step_by(STEP_ROWS);
                starts.for_each(|start| self.step(&rows.slice(start, STEP_ROWS.min(count - start))));
            }
        }
    }

    fn step(&mut self, rows: &Rows) {
        let lanes: Vec<_> = self.keys.iter_mut().zip(&rows.columns).flat_map(|(key, array)| key.lanes(array)).collect();
        let ids = (!lanes.is_empty()).then(|| self.index.ids(&lanes, rows.count));
        let (ids, group_count) = (ids.as_deref(), self.group_count());
        let has_count = self.grouping.calls.iter().any(|call| call.function == Function::Count);
        let sizes = ids.filter(|_| has_count).and_then(|ids| few_sums(ids, group_count, ids, |_| 1));
        let groups = Groups { ids, row_count: rows.count, group_count, sizes: sizes.as_deref() };
        for (position, (accumulator, call)) in self.accumulators.iter_mut().zip(&self.grouping.calls).enumerate() {
            if rows.are_reduced {
                accumulator.update(call.function.combiner(), &[&*rows.columns[self.keys.len() + position]], groups);
            } else {
                let arguments: Vec<&dyn Array> = call.arguments.iter().map(|index| &*rows.columns[*index]).collect();
                accumulator.update(call.function, &arguments, groups);
            }
        }
    }

    /// The groups, in the order of their first rows.
    pub fn finish(self) -> Result<Rows, GroupError> {
        let count = self.group_count();
        let mut lanes = self.index.into_lanes().into_iter();
        let mut next_lanes = || std::array::from_fn(|_| lanes.next().unwrap_or_default());
        let mut columns: Vec<_> = self.keys.into_iter().map(|key| key.into_array(next_lanes(), count)).collect();
        for (call, accumulator) in self.accumulators.into_iter().enumerate() {
            columns.push(accumulator.finish(count).ok_or(GroupError::Overflow { call })?);
        }
        Ok(Rows { columns, count, are_reduced: true })
    }
}
