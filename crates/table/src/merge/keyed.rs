//! Merging rows that are matched by primary key, cell by cell.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;
use coppice_types::{ColumnBuilder, SqlType, value_at};

use super::{Conflict, Versions, json};
use crate::batch::{KeyedBatch, SortedBatches, choose, differences, union};
use crate::keys::Keys;
use crate::read::{Locator, read_slices};
use crate::storage::{GROUP_ROWS_MAX, Group, Kills, Run, Slice, Tree};
use crate::write::{Editor, windows};
use crate::{Diff, Result, Schema, Table};

/// The keys of the rows in which `side` changed one of `columns`, given by their positions in the two.
pub(super) fn edits_in_columns(base: &Table, side: &Table, columns: &[(usize, usize)]) -> Result<Vec<Vec<u8>>> {
    let mut keys = Vec::new();
    if columns.is_empty() {
        return Ok(keys);
    }
    let narrowed = |table: &Table, positions: Vec<usize>| {
        let rows = &table.state().rows;
        rows.viewed_as(rows.shape.narrowed(&[rows.shape.key.clone(), positions].concat()))
    };
    let (in_base, in_side) = columns.iter().copied().unzip();
    for batch in Diff::of_trees(&narrowed(base, in_base), &narrowed(side, in_side))?.by_key([true, true]) {
        let batch = batch?;
        keys.extend((&batch.in_from & &batch.in_to).set_indices().map(|row| batch.key(row).to_vec()));
    }
    Ok(keys)
}

/// `conflicts` starts with the keys that are known to conflict.
pub(super) fn merge(
    versions: &Versions,
    schema: &Schema,
    mut conflicts: BTreeSet<Vec<u8>>,
    writer: &ChunkWriter,
) -> Result<(Tree, Vec<Conflict>)> {
    let mut diff = Diff::of_trees(&versions.base, &versions.theirs)?;
    let adopted = take_new_groups(&mut diff, versions)?;
    let mut editor = Editor::new(&versions.ours, writer);
    // Base and theirs travel side by side, followed by the two presence flags, to be regrouped as one batch.
    let changes: SortedBatches = Box::new(diff.by_key([true, true]).map(|batch| {
        let batch = batch?;
        let flags =
            [batch.in_from, batch.in_to].map(|flags| Arc::new(arrow_array::BooleanArray::new(flags, None)) as ArrayRef);
        Ok(KeyedBatch { keys: batch.keys, columns: [batch.from, batch.to, flags.into()].concat() })
    }));
    for window in windows(changes, &versions.ours) {
        merge_window(window?, &versions.ours, schema, &mut editor, &mut conflicts)?;
    }
    let merged = editor.finish()?;
    let mut runs = merged.run_list();
    for slices in adopted.into_iter().filter(|slices| !slices.is_empty()) {
        let dead = |slice: &Slice| {
            Some((slice.group.id, (!slice.selection.as_ref()?).set_indices().map(|row| row as u32).collect()))
        };
        let kills: Kills = slices.iter().filter_map(dead).collect();
        runs.push((Run::write(slices.into_iter().map(|slice| slice.group).collect(), kills, writer)?, false));
    }
    Ok((Tree::new(merged.shape.clone(), runs), conflicts.into_iter().map(Conflict).collect()))
}

/// Takes out of the diff the large groups that hold only keys which they added and we lack, for each of their runs.
/// The merge refers to those groups and copies nothing.
fn take_new_groups(diff: &mut Diff, versions: &Versions) -> Result<Vec<Vec<Slice>>> {
    let Versions { base, ours, theirs } = versions;
    let mut adopted = vec![Vec::new(); theirs.runs.len()];
    if !ours
        .shape
        .fields
        .iter()
        .zip(&theirs.shape.fields)
        .all(|(ours, theirs)| ours.id == theirs.id && ours.fill == theirs.fill)
    {
        return Ok(adopted);
    }
    let is_known = |group: &Group| {
        [base, ours].iter().any(|tree| tree.parts().any(|part| part.group.id == group.id))
            || ours.runs.iter().any(|stored| stored.run.kills.contains_key(&group.id))
    };
    let key_shape = Arc::new(theirs.shape.narrowed(&theirs.shape.key));
    let mut locators = [base, ours].map(|tree| Locator::new(tree.clone()));
    diff.retain_added_groups(|slice| {
        if slice.row_count() < GROUP_ROWS_MAX / 16 || is_known(&slice.group) {
            return Ok(true);
        }
        for batch in read_slices(key_shape.clone(), vec![slice.clone()]) {
            let keys: Keys = batch?.keys;
            for locator in &mut locators {
                if !locator.locate(&keys)?.hits.is_empty() {
                    return Ok(true);
                }
            }
        }
        let run =
            theirs.runs.iter().position(|run| run.parts.iter().any(|part| Arc::ptr_eq(&part.group, &slice.group)));
        adopted[run.expect("the slice is theirs")].push(slice.clone());
        Ok(false)
    })?;
    Ok(adopted)
}

fn merge_window(
    window: KeyedBatch,
    tree: &Tree,
    schema: &Schema,
    editor: &mut Editor,
    conflicts: &mut BTreeSet<Vec<u8>>,
) -> Result<()> {
    use arrow_array::cast::AsArray;
    let (fields, row_count) = (&tree.shape.fields, window.len());
    let (base, theirs) = (&window.columns[..fields.len()], &window.columns[fields.len()..]);
    let (in_base, in_theirs) =
        (theirs[fields.len()].as_boolean().values(), theirs[fields.len() + 1].as_boolean().values());
    let found = editor.locate(&window.keys)?;
    let (ours, in_ours) = (found.gather_all(fields)?, &found.present);
    let in_all = &(in_base & in_theirs) & in_ours;

    let (mut we_changed, mut we_differ, mut clashing, mut cells) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut they_changed = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        let (base, ours, mut theirs) = (&base[position], &ours[position], theirs[position].clone());
        let (ours_changed, differs) = (differences(base, ours)?, differences(ours, &theirs)?);
        let theirs_changed = differences(base, &theirs)?;
        let taken = &(&theirs_changed & &differs) & &in_all;
        let mut clash = &taken & &ours_changed;
        if field.ty == SqlType::Json && clash.count_set_bits() > 0 {
            (theirs, clash) = merge_documents([base, ours, &theirs], &clash);
        }
        // A generated value is nobody's edit. The caller computes it again.
        if schema.columns[position].generated.is_none() {
            we_changed.push(ours_changed);
            they_changed.push(theirs_changed);
            we_differ.push(differs);
            clashing.push(clash);
        }
        cells.push((position, theirs, taken));
    }
    let (we_changed, we_differ) = (union(&we_changed, row_count), union(&we_differ, row_count));
    let (they_added, they_removed) = (&!in_base & in_theirs, in_base & &!in_theirs);
    let conflicted = [
        union(&clashing, row_count),
        &(&they_added & in_ours) & &we_differ,
        &(&they_removed & in_ours) & &we_changed,
        &(&(in_base & in_theirs) & &!in_ours) & &union(&they_changed, row_count),
        BooleanBuffer::collect_bool(row_count, |row| conflicts.contains(window.keys.get(row))),
    ];
    let clean = !&union(&conflicted, row_count);
    conflicts.extend((!&clean).set_indices().map(|row| window.keys.get(row).to_vec()));

    cells.iter_mut().for_each(|(.., taken)| *taken = &*taken & &clean);
    let modified = union(&cells.iter().map(|(.., taken)| taken.clone()).collect::<Vec<_>>(), row_count);
    let rewritten = &modified & &!&editor.patch(&found, &cells)?;
    let added = &(&they_added & &!in_ours) & &clean;
    editor.kill(&found, &(&rewritten | &(&they_removed & &clean)));
    let columns = cells.iter().map(|(position, theirs, taken)| choose(&(taken | &added), theirs, &ours[*position]));
    editor.write(
        KeyedBatch { columns: columns.collect::<Result<_>>()?, keys: window.keys.clone() },
        &(&rewritten | &added),
    )
}

/// Their column with the clashing documents merged where they can be, and the rows where they cannot.
fn merge_documents(versions: [&ArrayRef; 3], clash: &BooleanBuffer) -> (ArrayRef, BooleanBuffer) {
    let mut column = ColumnBuilder::new(&SqlType::Json, clash.len());
    let unmerged = BooleanBuffer::collect_bool(clash.len(), |row| {
        let [base, ours, theirs] = versions.map(|version| value_at(version, row));
        let merged = clash.value(row).then(|| json::merge_cells(&base, &ours, &theirs)).flatten();
        column.push(merged.as_ref().unwrap_or(&theirs));
        clash.value(row) && merged.is_none()
    });
    (column.finish(), unmerged)
}
