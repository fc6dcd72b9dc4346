//! Row-at-a-time reading of a range of keys, in either direction, through the page cache.

use std::collections::VecDeque;
use std::ops::Bound;

use coppice_types::{Value, key};

use crate::storage::{Key, Overlay, Row, StoredRun, Tree};
use crate::{KeyRange, Result};

pub struct Cursor {
    tree: Tree,
    range: KeyRange,
    descending: bool,
    /// In `tree`.
    positions: Vec<usize>,
    /// Set if `tree` is an index that lacks some of the wanted columns; `positions` then give the row's key.
    fetch: Option<(Tree, Vec<usize>)>,
    /// Where keys tie, the first source is the newest.
    sources: Vec<Source>,
    key: Vec<u8>,
}

enum Source {
    /// The next few entries of the pending writes or the overlay.
    Recent {
        is_pending: bool,
        entries: VecDeque<(Key, Option<Row>)>,
    },
    Run(RunCursor),
}

struct RunCursor {
    run: usize,
    part: usize,
    /// Ascending, the current row. Descending, the one after it.
    row: usize,
    key: Vec<u8>,
}

impl Cursor {
    pub(crate) fn new(
        tree: Tree,
        range: KeyRange,
        descending: bool,
        positions: Vec<usize>,
        fetch: Option<(Tree, Vec<usize>)>,
    ) -> Result<Self> {
        let mut sources = Vec::new();
        if range.start < range.end {
            for (is_pending, overlay) in [(true, &tree.pending), (false, &tree.overlay)] {
                let entries = next_entries(overlay, &range, descending, None);
                sources.extend((!entries.is_empty()).then_some(Source::Recent { is_pending, entries }));
            }
            let bound = if descending { &range.end } else { &range.start };
            for (number, run) in tree.runs.iter().enumerate() {
                let mut cursor = RunCursor { run: number, part: run.part_from(bound), row: 0, key: Vec::new() };
                if let Some(part) = run.parts.get(cursor.part) {
                    cursor.row = part.group.search(&tree.shape, bound, &mut cursor.key)?.0;
                }
                if cursor.settle(&tree, &range, descending)? {
                    sources.push(Source::Run(cursor));
                }
            }
        }
        Ok(Self { tree, range, descending, positions, fetch, sources, key: Vec::new() })
    }

    /// Replaces `row` with the next row's values. False at the end.
    pub fn next(&mut self, row: &mut Vec<Value>) -> Result<bool> {
        loop {
            let precedes = |left: &Source, right: &Source| {
                if self.descending { right.key().cmp(left.key()) } else { left.key().cmp(right.key()) }
            };
            let Some(source) = self.sources.iter().min_by(|left, right| precedes(left, right)) else {
                return Ok(false);
            };
            self.key.clear();
            self.key.extend_from_slice(source.key());
            let is_live = source.read(&self.tree, &self.positions, self.descending, row)?;
            self.pass_key()?;
            if is_live {
                return self.fetch_rest(row);
            }
        }
    }

    fn pass_key(&mut self) -> Result<()> {
        for index in (0..self.sources.len()).rev() {
            if self.sources[index].key() != self.key {
                continue;
            }
            let has_more = match &mut self.sources[index] {
                Source::Recent { is_pending, entries } => {
                    entries.pop_front();
                    if entries.is_empty() {
                        let overlay = if *is_pending { &self.tree.pending } else { &self.tree.overlay };
                        *entries = next_entries(overlay, &self.range, self.descending, Some(&self.key));
                    }
                    !entries.is_empty()
                }
                Source::Run(cursor) => {
                    cursor.row = if self.descending { cursor.row - 1 } else { cursor.row + 1 };
                    cursor.settle(&self.tree, &self.range, self.descending)?
                }
            };
            if !has_more {
                self.sources.remove(index);
            }
        }
        Ok(())
    }

    fn fetch_rest(&mut self, row: &mut Vec<Value>) -> Result<bool> {
        let Some((rows, positions)) = &self.fetch else { return Ok(true) };
        self.key.clear();
        row.iter().for_each(|value| key::push_value(value, &mut self.key));
        assert!(rows.get(&self.key, positions, row)?, "an index names a row that its table lacks");
        Ok(true)
    }
}

/// Copied a few at a time, since an iterator would borrow the map.
fn next_entries(
    overlay: &Overlay,
    range: &KeyRange,
    descending: bool,
    after: Option<&[u8]>,
) -> VecDeque<(Key, Option<Row>)> {
    const ENTRIES: usize = 16;
    if overlay.is_empty() {
        return VecDeque::new();
    }
    let (start, end) = (Bound::Included(range.start.as_slice()), Bound::Excluded(range.end.as_slice()));
    let after = after.map(Bound::Excluded);
    let copy = |(key, row): (&Key, &Option<Row>)| (key.clone(), row.clone());
    if descending {
        overlay.range::<_, [u8]>((start, after.unwrap_or(end))).rev().take(ENTRIES).map(copy).collect()
    } else {
        overlay.range::<_, [u8]>((after.unwrap_or(start), end)).take(ENTRIES).map(copy).collect()
    }
}

impl Source {
    fn key(&self) -> &[u8] {
        match self {
            Self::Recent { entries, .. } => &entries[0].0,
            Self::Run(cursor) => &cursor.key,
        }
    }

    /// False if the entry is a deletion.
    fn read(&self, tree: &Tree, positions: &[usize], descending: bool, row: &mut Vec<Value>) -> Result<bool> {
        row.clear();
        match self {
            Self::Recent { entries, .. } => {
                let Some(values) = &entries[0].1 else { return Ok(false) };
                row.extend(positions.iter().map(|position| values[*position].clone()));
            }
            Self::Run(cursor) => {
                let group = &tree.runs[cursor.run].parts[cursor.part].group;
                group.fetch(&tree.shape, positions)?;
                for position in positions {
                    row.push(group.value(&tree.shape.fields[*position], cursor.row - usize::from(descending))?);
                }
            }
        }
        Ok(true)
    }
}

impl RunCursor {
    /// Moves on to a live row and loads its key. False if none is left in the range.
    fn settle(&mut self, tree: &Tree, range: &KeyRange, descending: bool) -> Result<bool> {
        let run = &tree.runs[self.run];
        let Some(row) = (if descending { self.live_row_before(run) } else { self.live_row_from(run) }) else {
            return Ok(false);
        };
        run.parts[self.part].group.key_at(&tree.shape, row, &mut self.key)?;
        Ok(if descending { self.key >= range.start } else { self.key < range.end })
    }

    fn live_row_from(&mut self, run: &StoredRun) -> Option<usize> {
        loop {
            let part = run.parts.get(self.part)?;
            if let Some(row) = (self.row..part.group.row_count).find(|row| part.is_live(*row)) {
                self.row = row;
                return Some(row);
            }
            (self.part, self.row) = (self.part + 1, 0);
        }
    }

    fn live_row_before(&mut self, run: &StoredRun) -> Option<usize> {
        loop {
            if let Some(row) = (0..self.row).rfind(|row| run.parts[self.part].is_live(*row)) {
                self.row = row + 1;
                return Some(row);
            }
            self.part = self.part.checked_sub(1)?;
            self.row = run.parts[self.part].group.row_count;
        }
    }
}
