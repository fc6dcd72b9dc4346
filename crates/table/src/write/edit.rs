//! Applies sorted changes to a tree: new rows go to a new run, which also kills the rows that they replace.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;
use foldhash::HashMap;

use super::GroupWriter;
use crate::batch::{BATCH_ROWS, KeyedBatch, SortedBatches, map_on_all_cores};
use crate::keys::Keys;
use crate::read::{Found, Locator};
use crate::storage::{GROUP_ROWS_MAX, Group, GroupId, Kills, Run, StoredColumn, Tree};
use crate::{Batch, Result};

const WINDOW_BYTES_MAX: usize = 64 << 20;
/// Fewer changed rows are always written anew, which keeps their diff small.
const PATCH_ROWS_MIN: usize = 512;

/// Keys must rise from call to call.
pub(crate) struct Editor {
    locator: Locator,
    writer: ChunkWriter,
    groups: GroupWriter,
    kills: Kills,
    patched: HashMap<GroupId, Arc<Group>>,
}

impl Editor {
    /// Ignores the overlay.
    pub fn new(tree: &Tree, writer: &ChunkWriter) -> Self {
        Self {
            locator: Locator::new(tree.clone()),
            writer: writer.clone(),
            groups: GroupWriter::new(tree.shape.clone(), writer),
            kills: Kills::new(),
            patched: HashMap::default(),
        }
    }

    pub fn locate(&mut self, keys: &Keys) -> Result<Found> {
        self.locator.locate(keys)
    }

    /// Kills the found rows at the places that `places` selects.
    pub fn kill(&mut self, found: &Found, places: &BooleanBuffer) {
        for hits in &found.hits {
            let mut rows =
                hits.pairs.iter().filter(|(place, _)| places.value(*place)).map(|(_, row)| *row as u32).peekable();
            if rows.peek().is_some() {
                self.kills.entry(hits.slice.group.id).or_default().extend(rows);
            }
        }
    }

    pub fn kill_rows(&mut self, group: GroupId, rows: roaring::RoaringBitmap) {
        if !rows.is_empty() {
            *self.kills.entry(group).or_default() |= rows;
        }
    }

    /// Adds the selected rows. Stored rows with their keys must be killed.
    pub fn write(&mut self, rows: KeyedBatch, places: &BooleanBuffer) -> Result<()> {
        self.groups.push(&rows.filter(places)?)
    }

    /// Where much of a group changes in few columns, replaces those columns and leaves the rest. Each change is a
    /// position, its new values and where they differ. Returns the places that are dealt with.
    pub fn patch(&mut self, found: &Found, changes: &[(usize, ArrayRef, BooleanBuffer)]) -> Result<BooleanBuffer> {
        let fields = &self.locator.tree.shape.fields;
        let mut done = vec![false; found.present.len()];
        for hits in found.hits.iter().filter(|hits| hits.pairs.len() >= PATCH_ROWS_MIN) {
            let group = self.patched.get(&hits.slice.group.id).unwrap_or(&hits.slice.group).clone();
            let changes: Vec<_> = changes
                .iter()
                .filter(|(.., differs)| hits.pairs.iter().any(|(place, _)| differs.value(*place)))
                .collect();
            let changed: Vec<_> = hits
                .pairs
                .iter()
                .filter(|(place, _)| changes.iter().any(|(.., differs)| differs.value(*place)))
                .collect();
            let mut patch_bytes = 0;
            for (position, ..) in &changes {
                patch_bytes += group.column(fields[*position].id)?.map_or(0, |column| column.encoded_bytes);
            }
            let group_bytes: u64 = group.columns()?.iter().map(|column| column.encoded_bytes).sum();
            let is_cheaper = patch_bytes * group.row_count as u64 <= group_bytes * changed.len() as u64;
            if changed.len() < PATCH_ROWS_MIN.max(group.row_count / 8) || !is_cheaper {
                continue;
            }
            let columns = map_on_all_cores(0..changes.len(), group.row_count, |change| {
                let (position, values, differs) = changes[change];
                let mut picks: Vec<_> = (0..group.row_count).map(|row| (0, row)).collect();
                changed
                    .iter()
                    .filter(|(place, _)| differs.value(*place))
                    .for_each(|(place, row)| picks[*row] = (1, *place));
                let old = group.read(&fields[*position], None)?;
                let new = arrow_select::interleave::interleave(&[old.as_ref(), values.as_ref()], &picks)?;
                StoredColumn::write(&fields[*position], &new, &self.writer)
            })?;
            self.patched.insert(group.id, Arc::new(group.with_columns(&[], columns, &self.writer)?));
            changed.iter().for_each(|(place, _)| done[*place] = true);
        }
        Ok(done.into())
    }

    pub fn finish(self) -> Result<Tree> {
        let (tree, groups) = (self.locator.tree, self.groups.finish()?);
        let mut runs = tree.run_list();
        if !groups.is_empty() || !self.kills.is_empty() {
            runs.push((Run::write(groups, self.kills, &self.writer)?, false));
        }
        Tree::new(tree.shape, runs)
            .with_groups(&self.writer, |group| Ok(Some(self.patched.get(&group.id).unwrap_or(group).clone())))
    }
}

/// Regroups sorted changes to end where the groups of the tree's largest run do, so that each of those groups is
/// decoded, and perhaps patched, once.
pub(crate) fn windows(mut batches: SortedBatches, tree: &Tree) -> SortedBatches {
    let Some(run) = tree.runs.iter().max_by_key(|run| run.live_count()).cloned() else { return batches };
    let mut carried: Option<KeyedBatch> = None;
    let mut next = move || {
        let (mut window, mut row_count, mut bytes) = (Vec::new(), 0, 0);
        let mut end_key = None;
        while row_count < 2 * GROUP_ROWS_MAX && bytes < WINDOW_BYTES_MAX {
            let Some(batch) = carried.take().map(Ok).or_else(|| batches.next()).transpose()? else { break };
            let end_key = end_key.get_or_insert_with(|| {
                run.parts.get(run.part_from(batch.keys.get(0))).map(|part| &*part.group.last_key)
            });
            let count = end_key.map_or(batch.len(), |end_key| batch.keys.count_while(|key| key <= end_key));
            if count < batch.len() {
                carried = Some(batch.slice(count..batch.len()));
                window.extend((count > 0).then(|| batch.slice(0..count)));
                break;
            }
            (row_count, bytes) = (row_count + count, bytes + batch.value_bytes());
            window.push(batch);
        }
        (!window.is_empty()).then(|| KeyedBatch::concat(window)).transpose()
    };
    Box::new(std::iter::from_fn(move || next().transpose()).fuse())
}

/// Turns the overlay and the pending writes into a run.
pub(crate) fn flush(tree: &Tree, writer: &ChunkWriter) -> Result<Tree> {
    if tree.is_flushed() {
        return Ok(tree.clone());
    }
    let mut entries = tree.overlay.clone();
    entries.extend(tree.pending.iter().map(|(key, row)| (key.clone(), row.clone())));
    let entries: Vec<_> = entries.iter().collect();
    let mut editor = Editor::new(tree, writer);
    for entries in entries.chunks(8 * BATCH_ROWS) {
        let found = editor.locate(&entries.iter().map(|(key, _)| key.as_slice()).collect())?;
        editor.kill(&found, &found.present);
        let (keys, rows): (Vec<_>, Vec<_>) =
            entries.iter().filter_map(|(key, row)| Some((key.as_slice(), row.as_deref()?))).unzip();
        let columns = Batch::from_rows(tree.shape.fields.iter().map(|field| &field.ty), &rows).columns;
        editor.groups.push(&KeyedBatch { keys: keys.into_iter().collect(), columns })?;
    }
    editor.finish()
}
