//! Secondary indexes in bulk: derived from the change to a table's rows, and searched for clashes.

use std::sync::Arc;

use arrow_array::Array;
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;
use coppice_types::key;

use crate::batch::{KeyedBatch, filter_columns};
use crate::keys::Keys;
use crate::read::read_sorted;
use crate::shape::{Shape, stored_alike};
use crate::storage::Tree;
use crate::write::{Editor, Sorter, windows};
use crate::{Batch, Diff, KeyRange, Result, Schema, Table};

impl Table {
    /// This flushed table with another schema and rows, and indexes to match.
    pub(crate) fn with_rows(&self, schema: Arc<Schema>, rows: Tree, writer: &ChunkWriter) -> Result<Self> {
        let indexes = (0..schema.indexes.len()).map(|index| {
            let positions = schema.index_positions(index);
            let (shape, new_rows) = (rows.shape.of_index(&positions), rows.viewed_as(rows.shape.narrowed(&positions)));
            let (entries, old_rows) = match self.reusable_index(&shape, &rows.shape) {
                Some((entries, old_rows)) => (entries.viewed_as(shape), old_rows),
                None => (Tree::empty(shape), Tree::empty(Shape::clone(&new_rows.shape))),
            };
            update_index(&entries, &old_rows, &new_rows, writer)
        });
        let indexes = indexes.collect::<Result<_>>()?;
        let mut table = self.clone();
        let state = table.change();
        (state.schema, state.rows, state.indexes) = (schema, rows, indexes);
        Ok(table)
    }

    /// An index of ours whose entries read as `shape`, and the rows that it is an index of.
    fn reusable_index(&self, shape: &Shape, new_rows: &Shape) -> Option<(&Tree, Tree)> {
        let (rows, indexes) = (&self.state().rows, &self.state().indexes);
        let reads_as = |old: &Tree| {
            let mut pairs = old.shape.fields.iter().zip(&shape.fields);
            old.shape.fields.len() == shape.fields.len()
                && pairs
                    .all(|(old, new)| old.id == new.id && old.ty.widens_to(&new.ty) && stored_alike(&old.ty, &new.ty))
        };
        let key_ids = |shape: &Shape| shape.key.iter().map(|position| shape.fields[*position].id).collect::<Vec<_>>();
        let index = indexes.iter().position(reads_as).filter(|_| key_ids(&rows.shape) == key_ids(new_rows))?;
        Some((&indexes[index], rows.viewed_as(rows.shape.narrowed(&self.schema().index_positions(index)))))
    }

    /// The keys of the rows that share their values in a unique index with another row, up to about `limit`.
    /// `clean` is an earlier version with no such rows, which spares reading the whole index.
    pub fn unique_clashes(&self, index: usize, clean: Option<&Table>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let table = self.flushed(&ChunkWriter::in_memory())?;
        let (schema, entries) = (table.schema(), &table.state().indexes[index]);
        let definition = &schema.indexes[index];
        let (width, held) = (definition.columns.len(), schema.index_positions(index));
        let row_key =
            entries.shape.all_positions().into_iter().filter(|place| schema.key_positions().contains(&held[*place]));
        let mut row_key: Vec<_> = row_key.collect();
        row_key.sort_by_key(|place| schema.key_positions().iter().position(|position| *position == held[*place]));
        let earlier = clean.and_then(|clean| {
            let index =
                clean.schema().indexes.iter().position(|old| old.unique && old.columns == definition.columns)?;
            Some((clean, index))
        });
        if let Some((clean, old_index)) = earlier {
            let diff = Diff::of_trees(&clean.flushed(&ChunkWriter::in_memory())?.state().indexes[old_index], entries)?;
            if diff.matches_rows() && diff.cost_rows() * 32 < entries.stored_row_count() {
                return table.clashes_near(index, &diff, limit);
            }
        }
        let (mut clashes, mut previous) = (Vec::new(), (Vec::new(), None));
        for batch in read_sorted(entries) {
            let batch = batch?;
            let values = Keys::of_columns(&batch.columns[..width], batch.len());
            let row_keys = Keys::of_columns(row_key.iter().map(|place| &batch.columns[*place]), batch.len());
            let mut before: (&[u8], Option<&[u8]>) = (&previous.0, previous.1.as_deref());
            for row in 0..batch.len() {
                let is_clash =
                    before.0 == values.get(row) && batch.columns[..width].iter().all(|column| column.is_valid(row));
                if is_clash {
                    clashes.extend(before.1.into_iter().chain([row_keys.get(row)]).map(<[u8]>::to_vec));
                }
                before = (values.get(row), (!is_clash).then(|| row_keys.get(row)));
            }
            previous = (before.0.to_vec(), before.1.map(<[u8]>::to_vec));
            if clashes.len() >= limit {
                break;
            }
        }
        Ok(clashes)
    }

    fn clashes_near(&self, index: usize, new_entries: &Diff, limit: usize) -> Result<Vec<Vec<u8>>> {
        let width = self.schema().indexes[index].columns.len();
        let (mut clashes, mut key_values) = (std::collections::BTreeSet::new(), Vec::new());
        for batch in new_entries.by_key([true, true]) {
            let batch = batch?;
            let values = Keys::of_columns(&batch.to[..width], batch.row_count());
            for row in
                batch.in_to.set_indices().filter(|row| batch.to[..width].iter().all(|column| column.is_valid(*row)))
            {
                let mut holders = Vec::new();
                let mut cursor =
                    self.cursor(Some(index), KeyRange::prefix(values.get(row)), false, &self.schema().key_positions())?;
                while cursor.next(&mut key_values)? {
                    holders.push(key::of_values(&key_values));
                }
                clashes.extend(Some(holders).filter(|holders| holders.len() > 1).into_iter().flatten());
                if clashes.len() >= limit {
                    return Ok(clashes.into_iter().collect());
                }
            }
        }
        Ok(clashes.into_iter().collect())
    }
}

/// The rows are narrowed to the index's fields.
fn update_index(entries: &Tree, old_rows: &Tree, new_rows: &Tree, writer: &ChunkWriter) -> Result<Tree> {
    let sorter = || {
        Sorter::new(Shape::clone(&entries.shape), writer, Arc::new(|_, _| unreachable!("an entry holds its row's key")))
    };
    let (mut removed, mut added) = (sorter(), sorter());
    for batch in Diff::of_trees(old_rows, new_rows)?.by_key([true, true]) {
        let batch = batch?;
        for (sorter, columns, present) in
            [(&mut removed, &batch.from, &batch.in_from), (&mut added, &batch.to, &batch.in_to)]
        {
            let rows = Batch { columns: filter_columns(columns, present)?, row_count: present.count_set_bits() };
            sorter.push(KeyedBatch::new(rows, &entries.shape.key))?;
        }
    }
    let mut editor = Editor::new(entries, writer);
    for batch in windows(removed.finish()?.into_batches(), entries) {
        let found = editor.locate(&batch?.keys)?;
        editor.kill(&found, &found.present);
    }
    for batch in added.finish()?.into_batches() {
        let batch = batch?;
        let all = BooleanBuffer::new_set(batch.len());
        editor.write(batch, &all)?;
    }
    editor.finish()
}
