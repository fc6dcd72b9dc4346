//! The rows that differ between two versions of a table.
//!
//! Only the rows that the versions do not share on disk are read; of those, equal ones cancel.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use arrow_buffer::BooleanBuffer;
use coppice_types::{SqlType, Value, convert_array};
use foldhash::HashMap;

use crate::batch::{SortedBatches, differences, filter_columns, union};
use crate::keys::Keys;
use crate::multiset::{RowHash, hash_rows};
use crate::read::{Aligned, Locator, align, merge_sorted, read_slices};
use crate::shape::{Field, stored_alike};
use crate::storage::{Group, Part, Slice, Tree};
use crate::{ColumnId, KeyRange, Result, Table};

/// One column's positions in the two versions. A version that lacks it counts as holding NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnPair {
    pub from: Option<usize>,
    pub to: Option<usize>,
}

/// Differing rows in key order, with each version's own stored columns. Where a version lacks the row, they
/// are NULL.
pub struct DiffBatch {
    pub from: Vec<ArrayRef>,
    pub to: Vec<ArrayRef>,
    pub in_from: BooleanBuffer,
    pub in_to: BooleanBuffer,
    /// For each `ColumnPair`, the rows that both versions have and that differ in it.
    pub changed: Vec<BooleanBuffer>,
    pub(crate) keys: Keys,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiffCounts {
    pub added: u64,
    pub removed: u64,
    pub modified: u64,
    pub cells_modified: u64,
}

pub(crate) type DiffBatches = Box<dyn Iterator<Item = Result<DiffBatch>> + Send>;

#[derive(Clone)]
pub struct Diff {
    trees: [Tree; 2],
    pairs: Vec<ColumnPair>,
    /// For each version and each of its runs, the rows that may differ.
    candidates: [Vec<Vec<Slice>>; 2],
}

impl Diff {
    /// A missing version has no rows.
    ///
    /// # Panics
    /// If both are missing.
    pub fn new(from: Option<&Table>, to: Option<&Table>) -> Result<Self> {
        let or_empty = |table: Option<&Table>| {
            table.cloned().or_else(|| from.or(to).map(Table::emptied)).expect("one version exists")
        };
        let (from, to) = (or_empty(from), or_empty(to));
        let (old, new) = (from.schema(), to.schema());
        let paired = |(position, column)| ColumnPair { from: old.counterpart(column, new), to: Some(position) };
        let mut pairs: Vec<_> = new.columns.iter().enumerate().map(paired).collect();
        let dropped: Vec<_> =
            (0..old.columns.len()).filter(|position| pairs.iter().all(|pair| pair.from != Some(*position))).collect();
        pairs.extend(dropped.into_iter().map(|position| ColumnPair { from: Some(position), to: None }));
        Self::with_pairs([from.flushed_rows()?.clone(), to.flushed_rows()?.clone()], pairs)
    }

    /// Of two flushed trees whose fields correspond one to one.
    pub(crate) fn of_trees(from: &Tree, to: &Tree) -> Result<Self> {
        let compared = to.shape.fields.iter().enumerate().filter(|(_, field)| field.id != ColumnId::ROW_NUMBER);
        let pairs = compared.map(|(position, _)| ColumnPair { from: Some(position), to: Some(position) }).collect();
        Self::with_pairs([from.clone(), to.clone()], pairs)
    }

    fn with_pairs(trees: [Tree; 2], pairs: Vec<ColumnPair>) -> Result<Self> {
        let mut diff = Self { trees, pairs, candidates: Default::default() };
        diff.candidates = [diff.find_candidates(0)?, diff.find_candidates(1)?];
        Ok(diff)
    }

    pub fn pairs(&self) -> &[ColumnPair] {
        &self.pairs
    }

    /// How many rows it will read.
    pub fn cost_rows(&self) -> u64 {
        self.candidates.iter().flatten().flatten().map(|slice| slice.row_count() as u64).sum()
    }

    /// False if the primary key changed, so that every row counts as removed and added.
    pub fn matches_rows(&self) -> bool {
        let [from, to] = &self.trees;
        let is_paired =
            |(from, to): (&usize, &usize)| self.pairs.contains(&ColumnPair { from: Some(*from), to: Some(*to) });
        from.shape.has_same_keys(&to.shape)
            && (self.is_keyless() || from.shape.key.iter().zip(&to.shape.key).all(is_paired))
    }

    /// Whether no row of the later version has a counterpart in the earlier one to be compared with.
    pub fn adds_every_row(&self) -> bool {
        self.trees[0].stored_row_count() == 0 || !self.matches_rows()
    }

    fn is_keyless(&self) -> bool {
        let shape = &self.trees[1].shape;
        matches!(shape.key.as_slice(), [position] if shape.fields[*position].id == ColumnId::ROW_NUMBER)
    }

    fn fields(&self, pair: &ColumnPair) -> [Option<&Field>; 2] {
        [
            pair.from.map(|position| &self.trees[0].shape.fields[position]),
            pair.to.map(|position| &self.trees[1].shape.fields[position]),
        ]
    }

    fn find_candidates(&self, side: usize) -> Result<Vec<Vec<Slice>>> {
        let others: HashMap<_, _> = self.trees[1 - side].parts().map(|part| (part.group.id, part)).collect();
        let reads_alike = self.pairs.iter().all(
            |pair| matches!(self.fields(pair), [Some(from), Some(to)] if from.id == to.id && from.fill == to.fill),
        );
        let matches_rows = self.matches_rows();
        let candidate = |part: &Part| -> Result<Option<Slice>> {
            let Some(other) = others.get(&part.group.id).filter(|_| matches_rows) else {
                return Ok(Some(part.slice()));
            };
            let mut groups = [&*part.group, &*other.group];
            groups.rotate_left(side);
            if !(reads_alike && part.group.chunk == other.group.chunk || self.hold_same_values(groups)?) {
                return Ok(Some(part.slice()));
            }
            let killed = part.rows_killed_in(other);
            Ok((!killed.is_empty()).then(|| Slice::of_rows(&part.group, killed.iter().map(|row| row as usize))))
        };
        self.trees[side]
            .runs
            .iter()
            .map(|run| run.parts.iter().filter_map(|part| candidate(part).transpose()).collect())
            .collect()
    }

    fn hold_same_values(&self, groups: [&Group; 2]) -> Result<bool> {
        for fields in self.pairs.iter().map(|pair| self.fields(pair)) {
            let stored = |side: usize| fields[side].map_or(Ok(None), |field| groups[side].column(field.id));
            let fill = |side: usize| fields[side].map_or(&Value::Null, |field| &field.fill);
            let is_same = match (stored(0)?, stored(1)?) {
                (Some(from), Some(to)) => from.holds_same_values(to),
                (None, None) => fill(0) == fill(1),
                _ => false,
            };
            if !is_same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The same diff, read only at the keys that `steps` touch. They must lead from one version's contents to the
    /// other's. This is the way across a compaction, after which the versions share little on disk.
    pub fn along(self, steps: &[Diff]) -> Result<Self> {
        let keeps_layout = |step: &Diff| {
            let same_fields = |tree: &Tree| {
                tree.shape.fields.iter().map(|field| (field.id, &field.ty)).eq(self.trees[1]
                    .shape
                    .fields
                    .iter()
                    .map(|field| (field.id, &field.ty)))
            };
            step.trees.iter().all(same_fields) && step.matches_rows()
        };
        if !(keeps_layout(&self) && steps.iter().all(keeps_layout)) {
            return Ok(self);
        }
        let key_streams = steps.iter().flat_map(|step| {
            step.trees.iter().zip(&step.candidates).flat_map(|(tree, runs)| {
                let shape = Arc::new(tree.shape.narrowed(&tree.shape.key));
                runs.iter().map(move |slices| read_slices(shape.clone(), slices.clone()))
            })
        });
        let mut touched = Vec::new();
        for batch in key_streams.flatten() {
            touched.push(batch?.keys);
        }
        let mut keys: Vec<_> = touched.iter().flat_map(Keys::iter).collect();
        keys.sort();
        keys.dedup();
        let keys: Keys = keys.into_iter().collect();
        let at_keys = |tree: &Tree| -> Result<Vec<Vec<Slice>>> {
            let mut runs = vec![Vec::new(); tree.runs.len()];
            Locator::new(tree.clone()).locate(&keys)?.hits.into_iter().for_each(|hits| runs[hits.run].push(hits.slice));
            Ok(runs)
        };
        Ok(Self { candidates: [at_keys(&self.trees[0])?, at_keys(&self.trees[1])?], ..self })
    }

    /// The diff of the rows in these ranges of the key, which both versions must have.
    pub fn within(mut self, ranges: &[KeyRange]) -> Result<Self> {
        if ranges == [KeyRange::all()] {
            return Ok(self);
        }
        for (tree, runs) in self.trees.iter().zip(&mut self.candidates) {
            for slices in runs {
                for slice in slices.iter_mut() {
                    let rows = slice.group.rows_in(&tree.shape, ranges)?.into_iter().map(|row| row as usize);
                    let is_selected = |row: &usize| slice.selection.as_ref().is_none_or(|rows| rows.value(*row));
                    *slice = Slice::of_rows(&slice.group, rows.filter(is_selected));
                }
                slices.retain(|slice| slice.row_count() > 0);
            }
        }
        Ok(self)
    }

    /// Leaves out whole groups of the later version, which the caller deals with.
    pub(crate) fn retain_added_groups(&mut self, mut keep: impl FnMut(&Slice) -> Result<bool>) -> Result<()> {
        for slices in &mut self.candidates[1] {
            let kept = std::mem::take(slices)
                .into_iter()
                .filter_map(|slice| keep(&slice).map(|is_kept| is_kept.then_some(slice)).transpose());
            *slices = kept.collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// In a keyless table a row is never modified, and each copy counts.
    pub fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<DiffBatch>> + Send>> {
        if !self.matches_rows() {
            return Ok(Box::new(self.by_key([true, false]).chain(self.by_key([false, true]))));
        }
        if !self.is_keyless() || self.candidates.iter().any(|runs| runs.iter().all(Vec::is_empty)) {
            return Ok(self.by_key([true, true]));
        }
        let (diff, mut surplus) = (self.clone(), self.count_changes()?);
        let sides = self.by_key([true, true]).flat_map(move |batch| {
            [0, 1].map(|side| {
                let batch = batch.as_ref().map_err(Clone::clone)?;
                let (hashes, sign) = (diff.hash_side(batch, side)?, if side == 0 { -1 } else { 1 });
                let present = [&batch.in_from, &batch.in_to][side];
                let keep = BooleanBuffer::collect_bool(hashes.len(), |row| {
                    let count =
                        surplus.get_mut(&hashes[row]).filter(|count| present.value(row) && count.signum() == sign);
                    count.map(|count| *count -= sign).is_some()
                });
                batch.one_side(side, &keep)
            })
        });
        Ok(without_empty(sides))
    }

    /// For a keyless table: how many more copies of each row the later version has.
    pub(crate) fn count_changes(&self) -> Result<HashMap<RowHash, i64>> {
        let mut surplus = HashMap::default();
        for batch in self.by_key([true, true]) {
            let batch = batch?;
            for (side, present, sign) in [(0, &batch.in_from, -1), (1, &batch.in_to, 1)] {
                let hashes = self.hash_side(&batch, side)?;
                present.set_indices().for_each(|row| *surplus.entry(hashes[row]).or_insert(0) += sign);
            }
        }
        surplus.retain(|_, count| *count != 0);
        Ok(surplus)
    }

    pub(crate) fn hash_side(&self, batch: &DiffBatch, side: usize) -> Result<Vec<RowHash>> {
        let columns = self
            .pairs
            .iter()
            .map(|pair| self.comparable(pair, side, [&batch.from, &batch.to][side], batch.row_count()));
        Ok(hash_rows(&columns.collect::<Result<Vec<_>>>()?, batch.row_count()))
    }

    pub fn counts(&self) -> Result<DiffCounts> {
        let mut counts = DiffCounts::default();
        if self.trees.iter().any(|tree| tree.runs.is_empty()) {
            return Ok(DiffCounts {
                removed: self.trees[0].stored_row_count(),
                added: self.trees[1].stored_row_count(),
                ..counts
            });
        }
        for batch in self.batches()? {
            let batch = batch?;
            let both = (&batch.in_from & &batch.in_to).count_set_bits() as u64;
            counts.modified += both;
            counts.added += batch.in_to.count_set_bits() as u64 - both;
            counts.removed += batch.in_from.count_set_bits() as u64 - both;
            counts.cells_modified += batch.changed.iter().map(|rows| rows.count_set_bits() as u64).sum::<u64>();
        }
        Ok(counts)
    }

    pub fn is_empty(&self) -> Result<bool> {
        let same_count = self.trees[0].stored_row_count() == self.trees[1].stored_row_count();
        Ok(same_count && self.batches()?.next().transpose()?.is_none())
    }

    /// Matches rows by key; a keyless table's by row number.
    pub(crate) fn by_key(&self, sides: [bool; 2]) -> DiffBatches {
        let stream = |side: usize| -> SortedBatches {
            let runs = self.candidates[side].iter().filter(|slices| sides[side] && !slices.is_empty());
            merge_sorted(runs.map(|slices| read_slices(self.trees[side].shape.clone(), slices.clone())).collect())
        };
        let aligned = align([stream(0), stream(1)], [0, 1].map(|side: usize| self.trees[side].shape.clone()));
        let diff = Self { trees: self.trees.clone(), pairs: self.pairs.clone(), candidates: Default::default() };
        without_empty(aligned.map(move |aligned| diff.compare(aligned?)))
    }

    fn compare(&self, Aligned { keys, columns: [from, to], present: [in_from, in_to] }: Aligned) -> Result<DiffBatch> {
        let (both, row_count) = (&in_from & &in_to, keys.len());
        let changed = self.pairs.iter().map(|pair| {
            if both.count_set_bits() == 0 {
                return Ok(both.clone());
            }
            Ok(&differences(&self.comparable(pair, 0, &from, row_count)?, &self.comparable(pair, 1, &to, row_count)?)?
                & &both)
        });
        let changed = changed.collect::<Result<Vec<_>>>()?;
        let keep = &union(&changed, row_count) | &!&both;
        DiffBatch { from, to, in_from, in_to, changed, keys }.filter(&keep)
    }

    /// One side of a pair, as a type that holds the values of both.
    fn comparable(&self, pair: &ColumnPair, side: usize, columns: &[ArrayRef], row_count: usize) -> Result<ArrayRef> {
        let fields = self.fields(pair);
        let common = match fields.map(|field| field.map(|field| &field.ty)) {
            [Some(from), Some(to)] if from.widens_to(to) => to,
            [Some(from), Some(to)] if to.widens_to(from) => from,
            [Some(from), Some(to)] if from.is_text() && stored_alike(from, to) => &SqlType::LONGTEXT,
            [Some(_), Some(_)] | [None, None] => &SqlType::LONGBLOB,
            [Some(only), None] | [None, Some(only)] => only,
        };
        let Some((position, field)) = [pair.from, pair.to][side].zip(fields[side]) else {
            return Ok(new_null_array(&common.arrow(), row_count));
        };
        convert_array(&columns[position], &field.ty, common)
            .map_err(|(_, cause)| crate::Error::Misfit { column: position.to_string(), cause })
    }
}

/// `added`, `removed` or `modified`, for a row that differs between two versions.
pub fn change_kind(was_present: bool, is_present: bool) -> &'static str {
    match (was_present, is_present) {
        (false, _) => "added",
        (_, false) => "removed",
        _ => "modified",
    }
}

fn without_empty(batches: impl Iterator<Item = Result<DiffBatch>> + Send + 'static) -> DiffBatches {
    Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.row_count() == 0)))
}

impl DiffBatch {
    pub fn row_count(&self) -> usize {
        self.keys.len()
    }

    /// `added`, `removed` or `modified`.
    pub fn kind(&self, row: usize) -> &'static str {
        change_kind(self.in_from.value(row), self.in_to.value(row))
    }

    pub fn key(&self, row: usize) -> &[u8] {
        self.keys.get(row)
    }

    pub fn filter(&self, keep: &BooleanBuffer) -> Result<Self> {
        let mask = |mask: &BooleanBuffer| keep.set_indices().map(|row| mask.value(row)).collect::<BooleanBuffer>();
        let sparse_mask = |rows: &BooleanBuffer| {
            if rows.count_set_bits() == 0 { BooleanBuffer::new_unset(keep.count_set_bits()) } else { mask(rows) }
        };
        Ok(Self {
            from: filter_columns(&self.from, keep)?,
            to: filter_columns(&self.to, keep)?,
            in_from: mask(&self.in_from),
            in_to: mask(&self.in_to),
            changed: self.changed.iter().map(sparse_mask).collect(),
            keys: keep.set_indices().map(|row| self.keys.get(row)).collect(),
        })
    }

    /// The selected rows as removals (side 0) or additions (side 1).
    fn one_side(&self, side: usize, keep: &BooleanBuffer) -> Result<Self> {
        let mut batch = self.filter(keep)?;
        let none = BooleanBuffer::new_unset(batch.row_count());
        batch.changed.fill(none.clone());
        let (columns, present) =
            if side == 0 { (&mut batch.to, &mut batch.in_to) } else { (&mut batch.from, &mut batch.in_from) };
        columns.iter_mut().for_each(|column| *column = new_null_array(column.data_type(), none.len()));
        *present = none;
        Ok(batch)
    }
}
