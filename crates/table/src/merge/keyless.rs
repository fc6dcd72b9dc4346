//! Merging multisets: a row's count follows the side that changed it, and conflicts if both did.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;

use super::{Conflict, Versions};
use crate::batch::{KeyedBatch, filter_columns};
use crate::keys::Keys;
use crate::multiset::find_copies;
use crate::storage::Tree;
use crate::write::Editor;
use crate::{Batch, Diff, Result};

pub(super) fn merge(
    versions: &Versions,
    next_row_number: &mut u64,
    writer: &ChunkWriter,
) -> Result<(Tree, Vec<Conflict>)> {
    let their_diff = Diff::of_trees(&versions.base, &versions.theirs)?;
    let (mut their_changes, our_changes) =
        (their_diff.count_changes()?, Diff::of_trees(&versions.base, &versions.ours)?.count_changes()?);
    let mut editor = Editor::new(&versions.ours, writer);

    let removed = their_changes.iter().filter(|(hash, change)| **change < 0 && !our_changes.contains_key(*hash));
    let copies = find_copies(&versions.ours, removed.map(|(hash, _)| *hash))?;
    let mut numbers: Vec<_> = copies
        .into_iter()
        .flat_map(|(hash, numbers)| numbers.into_iter().take(-their_changes[&hash] as usize))
        .collect();
    numbers.sort_unstable();
    let numbers: ArrayRef = Arc::new(Int64Array::from(numbers));
    let found = editor.locate(&Keys::of_columns([&numbers], numbers.len()))?;
    editor.kill(&found, &found.present);

    let mut conflicts = Vec::new();
    for batch in their_diff.by_key([true, true]) {
        let batch = batch?;
        let hashes = [their_diff.hash_side(&batch, 0)?, their_diff.hash_side(&batch, 1)?];
        for (side, present) in [&batch.in_from, &batch.in_to].into_iter().enumerate() {
            for row in present.set_indices().filter(|row| our_changes.contains_key(&hashes[side][*row])) {
                conflicts.extend(
                    their_changes.remove(&hashes[side][row]).map(|_| Conflict::of_copy(side == 1, batch.key(row))),
                );
            }
        }
        let added = BooleanBuffer::collect_bool(batch.row_count(), |row| {
            let change = their_changes.get_mut(&hashes[1][row]).filter(|change| batch.in_to.value(row) && **change > 0);
            change.map(|change| *change -= 1).is_some()
        });
        let (mut columns, row_count) =
            (filter_columns(&batch.to[..batch.to.len() - 1], &added)?, added.count_set_bits());
        columns.push(Arc::new(Int64Array::from_iter_values((*next_row_number as i64..).take(row_count))));
        *next_row_number += row_count as u64;
        editor.write(
            KeyedBatch::new(Batch { columns, row_count }, &versions.ours.shape.key),
            &BooleanBuffer::new_set(row_count),
        )?;
    }
    Ok((editor.finish()?, conflicts))
}
