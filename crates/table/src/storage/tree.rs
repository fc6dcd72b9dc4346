//! A tree: the rows of a table, or the entries of an index.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use coppice_store::ChunkWriter;
use coppice_types::Value;
use foldhash::HashMap;
use roaring::{MultiOps, RoaringBitmap};

use super::{Group, GroupId, Kills, Overlay, Row, Run};
use crate::shape::Shape;
use crate::{KeyRange, Result};

/// Reads look at `pending`, then `overlay`, then the runs.
#[derive(Clone)]
pub(crate) struct Tree {
    pub shape: Arc<Shape>,
    /// Oldest first.
    pub runs: Arc<[StoredRun]>,
    /// Committed writes that are in no run yet.
    pub overlay: Overlay,
    /// One transaction's writes.
    pub pending: Overlay,
}

#[derive(Clone)]
pub(crate) struct StoredRun {
    pub run: Arc<Run>,
    /// Whether a version commit holds it. Only the next version commit may compact such a run.
    pub is_settled: bool,
    pub parts: Vec<Part>,
}

/// A row group, less the rows that any run kills.
#[derive(Clone)]
pub(crate) struct Part {
    pub group: Arc<Group>,
    dead: Option<Arc<Dead>>,
}

/// The kill lists of one group. Most commands touch few groups, so the lists are joined only when asked for.
#[derive(Default)]
struct Dead {
    killers: Vec<Arc<Run>>,
    /// Only live rows are killed, so the lists' lengths add up to this.
    count: usize,
    rows: OnceLock<RoaringBitmap>,
    live: OnceLock<BooleanBuffer>,
}

/// Some rows of a group; all of them if there is no selection.
#[derive(Clone)]
pub(crate) struct Slice {
    pub group: Arc<Group>,
    pub selection: Option<BooleanBuffer>,
}

impl Slice {
    pub fn of_rows(group: &Arc<Group>, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { group: group.clone(), selection: Some(mask(group.row_count, rows, true)) }
    }

    pub fn row_count(&self) -> usize {
        self.selection.as_ref().map_or(self.group.row_count, BooleanBuffer::count_set_bits)
    }
}

/// `value` at `rows`, and its opposite elsewhere.
fn mask(row_count: usize, rows: impl IntoIterator<Item = usize>, value: bool) -> BooleanBuffer {
    let mut mask = BooleanBufferBuilder::new(row_count);
    mask.append_n(row_count, !value);
    rows.into_iter().filter(|row| *row < row_count).for_each(|row| mask.set_bit(row, value));
    mask.finish()
}

impl Part {
    fn kill_lists(&self) -> impl Iterator<Item = (&Run, &RoaringBitmap)> {
        self.dead.iter().flat_map(|dead| &dead.killers).map(|run| (&**run, &run.kills[&self.group.id]))
    }

    pub fn dead_rows(&self) -> Option<&RoaringBitmap> {
        Some(self.dead.as_ref()?.rows.get_or_init(|| self.kill_lists().map(|(_, rows)| rows).union()))
    }

    /// The rows that are live here and dead in another version of the group.
    pub fn rows_killed_in(&self, other: &Self) -> RoaringBitmap {
        let is_shared = |run: &Run| self.kill_lists().any(|(ours, _)| ours.chunk == run.chunk);
        let mut killed = other.kill_lists().filter(|(run, _)| !is_shared(run)).map(|(_, rows)| rows).union();
        if !killed.is_empty() {
            self.kill_lists().for_each(|(_, rows)| killed -= rows);
        }
        killed
    }

    pub fn is_live(&self, row: usize) -> bool {
        !self.dead_rows().is_some_and(|dead| dead.contains(row as u32))
    }

    pub fn live_count(&self) -> usize {
        self.group.row_count.saturating_sub(self.dead.as_ref().map_or(0, |dead| dead.count))
    }

    pub fn slice(&self) -> Slice {
        let live = |dead: &Arc<Dead>| {
            let rows = self.kill_lists().flat_map(|(_, rows)| rows).map(|row| row as usize);
            dead.live.get_or_init(|| mask(self.group.row_count, rows, false)).clone()
        };
        Slice { group: self.group.clone(), selection: self.dead.as_ref().map(live) }
    }
}

impl StoredRun {
    pub fn live_count(&self) -> usize {
        self.parts.iter().map(Part::live_count).sum()
    }

    /// The first part that can hold `key` or a later one.
    pub fn part_from(&self, key: &[u8]) -> usize {
        self.parts.partition_point(|part| &*part.group.last_key < key)
    }

    pub fn slices(&self) -> Vec<Slice> {
        self.parts.iter().map(Part::slice).collect()
    }
}

impl Tree {
    /// `runs` come with whether they are settled.
    pub fn new(shape: Arc<Shape>, runs: Vec<(Arc<Run>, bool)>) -> Self {
        let mut dead = HashMap::<GroupId, Dead>::default();
        for (run, _) in &runs {
            for (id, rows) in &run.kills {
                let dead = dead.entry(*id).or_default();
                dead.killers.push(run.clone());
                dead.count += rows.len() as usize;
            }
        }
        let mut part = |group: &Arc<Group>| Part { group: group.clone(), dead: dead.remove(&group.id).map(Arc::new) };
        let stored = |(run, is_settled): (Arc<Run>, bool)| StoredRun {
            parts: run.groups.iter().map(&mut part).collect(),
            run,
            is_settled,
        };
        Self { shape, runs: runs.into_iter().map(stored).collect(), overlay: Overlay::new(), pending: Overlay::new() }
    }

    pub fn empty(shape: Shape) -> Self {
        Self::new(Arc::new(shape), Vec::new())
    }

    /// The same stored rows, read through other fields. The overlay must be flushed.
    pub fn viewed_as(&self, shape: Shape) -> Self {
        assert!(self.is_flushed(), "overlay rows have the old shape");
        Self { shape: Arc::new(shape), ..self.clone() }
    }

    pub fn is_flushed(&self) -> bool {
        self.overlay.is_empty() && self.pending.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.runs.iter().flat_map(|run| &run.parts)
    }

    /// Not counting the overlay.
    pub fn stored_row_count(&self) -> u64 {
        self.parts().map(|part| part.live_count() as u64).sum()
    }

    pub fn run_list(&self) -> Vec<(Arc<Run>, bool)> {
        self.runs.iter().map(|stored| (stored.run.clone(), stored.is_settled)).collect()
    }

    /// The runs with `change` applied to each group, which may keep, replace or drop it. Groups with no live row
    /// are dropped, and so are runs that are left with no effect.
    pub fn with_groups(
        &self,
        writer: &ChunkWriter,
        mut change: impl FnMut(&Arc<Group>) -> Result<Option<Arc<Group>>>,
    ) -> Result<Self> {
        let mut group_lists = Vec::new();
        for stored in self.runs.iter() {
            let live = stored.parts.iter().filter(|part| part.live_count() > 0);
            group_lists.push(live.filter_map(|part| change(&part.group).transpose()).collect::<Result<Vec<_>>>()?);
        }
        let ids: foldhash::HashSet<_> = group_lists.iter().flatten().map(|group| group.id).collect();
        let mut runs = Vec::new();
        for (StoredRun { run, is_settled, .. }, groups) in self.runs.iter().zip(group_lists) {
            let useful_kills = run.kills.iter().filter(|(id, _)| ids.contains(id));
            if groups.is_empty() && useful_kills.clone().next().is_none() {
                continue;
            }
            let is_same = groups.len() == run.groups.len()
                && groups.iter().zip(&run.groups).all(|(new, old)| Arc::ptr_eq(new, old));
            let kills = || useful_kills.map(|(id, rows)| (*id, rows.clone())).collect::<Kills>();
            runs.push((if is_same { run.clone() } else { Run::write(groups, kills(), writer)? }, *is_settled));
        }
        Ok(Self::new(self.shape.clone(), runs))
    }

    /// `Some(None)` if the row was deleted, `None` if the runs decide.
    #[inline]
    pub fn recent(&self, key: &[u8]) -> Option<Option<&Row>> {
        self.pending.get(key).or_else(|| self.overlay.get(key)).map(Option::as_ref)
    }

    pub fn estimated_rows_in(&self, range: &KeyRange) -> Result<u64> {
        const RECENT_ROWS_COUNTED: usize = 4096;
        if range.start >= range.end {
            return Ok(0);
        }
        let bounds = (Bound::Included(range.start.as_slice()), Bound::Excluded(range.end.as_slice()));
        let recent =
            [&self.pending, &self.overlay].map(|rows| rows.range::<_, [u8]>(bounds).take(RECENT_ROWS_COUNTED).count());
        let (mut count, mut scratch) = (recent[0] + recent[1], Vec::new());
        for run in self.runs.iter() {
            for Part { group, .. } in
                run.parts[run.part_from(&range.start)..].iter().take_while(|part| *part.group.first_key < *range.end)
            {
                count += group.search(&self.shape, &range.end, &mut scratch)?.0
                    - group.search(&self.shape, &range.start, &mut scratch)?.0;
            }
        }
        Ok(count as u64)
    }

    pub fn get(&self, key: &[u8], positions: &[usize], row: &mut Vec<Value>) -> Result<bool> {
        row.clear();
        if let Some(recent) = self.recent(key) {
            row.extend(
                recent.into_iter().flat_map(|values| positions.iter().map(|position| values[*position].clone())),
            );
            return Ok(recent.is_some());
        }
        let mut scratch = Vec::new();
        for run in self.runs.iter().rev() {
            let Some(part) = run.parts.get(run.part_from(key)) else { continue };
            let (found, is_equal) = part.group.search(&self.shape, key, &mut scratch)?;
            if is_equal && part.is_live(found) {
                part.group.fetch(&self.shape, positions)?;
                for position in positions {
                    row.push(part.group.value(&self.shape.fields[*position], found)?);
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}
