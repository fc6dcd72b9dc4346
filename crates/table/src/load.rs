//! Bulk writes: rows in any order go in, and only those that differ from the table's are stored.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{Array, ArrayRef, Int64Array, UInt64Array};
use arrow_buffer::BooleanBuffer;
use coppice_store::ChunkWriter;
use coppice_types::{SqlType, Value, repeat_value, value_at};
use foldhash::HashMap;

use crate::batch::{KeyedBatch, choose, differences, union};
use crate::multiset::{Claims, hash_rows};
use crate::read::Found;
use crate::shape::Field;
use crate::storage::{GroupId, Kills, Run, Summary, Tree};
use crate::table::number_after;
use crate::write::{Editor, Sorted, Sorter, windows};
use crate::{Batch, ColumnId, Error, Result, Schema, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    /// A key that exists is an error.
    Insert,
    /// Existing rows keep their values in the columns that are not given.
    Upsert,
    /// The rows given become the table's rows.
    Replace,
    /// Changes existing rows and ignores others. Of rows with one key, the first counts.
    Update,
    /// Only the key is needed.
    Delete,
}

#[derive(Clone, Debug, Default)]
pub struct LoadCounts {
    pub added: u64,
    pub modified: u64,
    pub removed: u64,
    pub unchanged: u64,
    /// See `Load::skip_faulty_rows`.
    pub skipped: Vec<Error>,
}

pub struct Load {
    target: Target,
    /// The positions that `push` is given.
    given: Vec<usize>,
    sorter: Sorter,
    claims: Option<Claims>,
    next_row_number: u64,
    next_auto_increment: u64,
}

struct Target {
    table: Table,
    writer: ChunkWriter,
    mode: LoadMode,
    /// The positions that sorted rows hold. Their origin follows.
    sorted: Vec<usize>,
    defaults: Vec<Value>,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    are_skipped: AtomicBool,
    skipped: Mutex<Vec<Error>>,
}

impl Faults {
    fn report(&self, fault: Error) -> Result<()> {
        if !self.are_skipped.load(Ordering::Relaxed) {
            return Err(fault);
        }
        self.skipped.lock().unwrap_or_else(PoisonError::into_inner).push(fault);
        Ok(())
    }
}

fn origin(origins: &ArrayRef, row: usize) -> Option<u64> {
    origins.is_valid(row).then(|| origins.as_primitive::<UInt64Type>().value(row))
}

fn duplicate_key(schema: &Schema, sorted: &[usize], rows: &KeyedBatch, row: usize) -> Error {
    let places =
        schema.key_positions().into_iter().filter_map(|key| sorted.iter().position(|position| *position == key));
    let values = places.map(|place| value_at(&rows.columns[place], row).to_string()).collect();
    Error::DuplicateKey {
        columns: schema.names(&schema.primary_key),
        values,
        origin: origin(&rows.columns[sorted.len()], row),
    }
}

impl Load {
    /// `positions` are the columns that the rows will have. They must include the key, but for the hidden row
    /// number of rows that are added to a keyless table.
    pub fn new(table: &Table, mode: LoadMode, positions: &[usize], writer: &ChunkWriter) -> Result<Self> {
        let table = table.flushed(writer)?;
        let (schema, rows) = (table.schema().clone(), &table.state().rows);
        let makes_row_numbers = schema.is_keyless() && !positions.contains(&schema.columns.len());
        let adds_rows = !matches!(mode, LoadMode::Update | LoadMode::Delete);
        if let Some(missing) =
            rows.shape.key.iter().find(|key| !positions.contains(key)).filter(|_| !(makes_row_numbers && adds_rows))
        {
            return Err(Error::MissingKeyColumn(
                schema.columns.get(*missing).map_or("#row", |column| &column.name).to_owned(),
            ));
        }
        let has_whole_rows = matches!(mode, LoadMode::Insert | LoadMode::Replace) || makes_row_numbers;
        let mut sorted = if has_whole_rows { rows.shape.all_positions() } else { positions.to_vec() };
        sorted.sort_unstable();
        let mut shape = rows.shape.narrowed(&sorted);
        shape.fields.push(Field::new(ColumnId::ORIGIN, SqlType::BIGINT_UNSIGNED, Value::Null));
        let faults = Arc::<Faults>::default();
        let on_duplicate = {
            let (faults, schema, sorted) = (faults.clone(), schema.clone(), sorted.clone());
            move |rows: &KeyedBatch, row| {
                if adds_rows { faults.report(duplicate_key(&schema, &sorted, rows, row)) } else { Ok(()) }
            }
        };
        Ok(Self {
            given: positions.to_vec(),
            sorter: Sorter::new(shape, writer, Arc::new(on_duplicate)),
            claims: (makes_row_numbers && mode == LoadMode::Replace).then(|| Claims::new(rows)).transpose()?,
            next_row_number: table.next_row_number(),
            next_auto_increment: table.next_auto_increment(),
            target: Target {
                defaults: vec![Value::Null; schema.stored_width()],
                table,
                writer: writer.clone(),
                mode,
                sorted,
                faults,
            },
        })
    }

    /// The table as it was when the load began.
    pub fn table(&self) -> &Table {
        &self.target.table
    }

    /// What new rows get in columns that are not given, instead of NULL. Call it before `push`.
    pub fn set_defaults(&mut self, defaults: Vec<(usize, Value)>) {
        defaults.into_iter().for_each(|(position, value)| self.target.defaults[position] = value);
    }

    /// How much unsorted input it holds before it spills to disk.
    pub fn set_buffer_bytes(&mut self, bytes: usize) {
        self.sorter.buffer_bytes_max = bytes;
    }

    /// Leaves out, and lists in the counts, rows with a NULL where none may be and rows whose key is taken.
    pub fn skip_faulty_rows(&mut self) {
        self.target.faults.are_skipped.store(true, Ordering::Relaxed);
    }

    /// `origins`, such as line numbers, come back in errors.
    pub fn push(&mut self, batch: Batch, origins: Option<UInt64Array>) -> Result<()> {
        let (schema, row_count) = (self.target.table.schema().clone(), batch.row_count);
        let mut columns = Vec::new();
        for position in self.target.sorted.clone() {
            let column = match self.given.iter().position(|given| *given == position) {
                Some(place) => batch.columns[place].clone(),
                None if position == schema.columns.len() => self.row_numbers(&columns, row_count),
                None => self.target.default_column(position, row_count),
            };
            assert_eq!(column.data_type(), &schema.stored_type(position).arrow(), "the type of column {position}");
            if schema.columns.get(position).is_some_and(|column| column.auto_increment) {
                self.next_auto_increment = self.next_auto_increment.max(number_after(&Summary::highest(&column)));
            }
            columns.push(column);
        }
        columns.push(Arc::new(origins.unwrap_or_else(|| UInt64Array::new_null(row_count))));
        let valid = self.target.without_nulls(&self.target.sorted, &columns, BooleanBuffer::new_set(row_count))?;
        let key = self.target.table.state().rows.shape.narrowed(&self.target.sorted).key;
        self.sorter.push(KeyedBatch::new(Batch { columns, row_count }, &key).filter(&valid)?)
    }

    /// A row that replaces its equal takes that row's number, so that it is found unchanged.
    fn row_numbers(&mut self, columns: &[ArrayRef], row_count: usize) -> ArrayRef {
        let hashes = self.claims.as_ref().map(|_| hash_rows(columns, row_count));
        Arc::new(Int64Array::from_iter_values((0..row_count).map(|row| {
            let claimed =
                self.claims.as_mut().zip(hashes.as_ref()).and_then(|(claims, hashes)| claims.claim(hashes[row]));
            claimed.unwrap_or_else(|| {
                self.next_row_number += 1;
                self.next_row_number as i64 - 1
            })
        })))
    }

    pub fn finish(self) -> Result<(Table, LoadCounts)> {
        let (target, mut counts) = (self.target, LoadCounts::default());
        drop(self.claims);
        let rows = target.apply(self.sorter.finish()?, &mut counts)?;
        counts.skipped = std::mem::take(&mut target.faults.skipped.lock().unwrap_or_else(PoisonError::into_inner));
        if counts.added + counts.modified + counts.removed == 0 {
            return Ok((target.table, counts));
        }
        let mut table = target.table.with_rows(target.table.schema().clone(), rows, &target.writer)?;
        let state = table.change();
        (state.next_row_number, state.next_auto_increment) = (self.next_row_number, self.next_auto_increment);
        Ok((table, counts))
    }
}

impl Target {
    fn default_column(&self, position: usize, row_count: usize) -> ArrayRef {
        repeat_value(&self.defaults[position], self.table.schema().stored_type(position), row_count)
    }

    /// Those of `rows` that break no NOT NULL rule. `columns` are those at `positions`, and then the origins.
    fn without_nulls(
        &self,
        positions: &[usize],
        columns: &[ArrayRef],
        mut rows: BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        for (position, values) in positions.iter().zip(columns) {
            let column = self.table.schema().columns.get(*position).filter(|column| !column.nullable);
            if let Some((column, nulls)) = column.zip(values.nulls()) {
                for row in (&rows & &!nulls.inner()).set_indices() {
                    self.faults.report(Error::Null {
                        column: column.name.clone(),
                        origin: origin(&columns[positions.len()], row),
                    })?;
                }
                rows = &rows & nulls.inner();
            }
        }
        Ok(rows)
    }

    fn apply(&self, sorted: Sorted, counts: &mut LoadCounts) -> Result<Tree> {
        let tree = &self.table.state().rows;
        let takes_all = tree.runs.is_empty()
            && self.sorted.len() == tree.shape.fields.len()
            && !matches!(self.mode, LoadMode::Update | LoadMode::Delete);
        if let (Sorted::Groups(_, groups), true) = (&sorted, takes_all) {
            counts.added = groups.iter().map(|group| group.row_count as u64).sum();
            let groups = groups
                .iter()
                .map(|group| group.with_columns(&[ColumnId::ORIGIN], Vec::new(), &self.writer).map(Arc::new));
            let run = Run::write(groups.collect::<Result<_>>()?, Kills::new(), &self.writer)?;
            return Ok(Tree::new(tree.shape.clone(), vec![(run, false)]));
        }
        let mut editor = Editor::new(tree, &self.writer);
        let mut kept = HashMap::<GroupId, roaring::RoaringBitmap>::default();
        for rows in windows(sorted.into_batches(), tree) {
            let rows = rows?;
            let found = editor.locate(&rows.keys)?;
            for hits in found.hits.iter().filter(|_| self.mode == LoadMode::Replace) {
                kept.entry(hits.slice.group.id).or_default().extend(hits.pairs.iter().map(|(_, row)| *row as u32));
            }
            if self.mode == LoadMode::Delete {
                counts.removed += found.present.count_set_bits() as u64;
                editor.kill(&found, &found.present);
            } else {
                self.write_window(&mut editor, rows, &found, counts)?;
            }
        }
        for part in tree.parts().filter(|_| self.mode == LoadMode::Replace) {
            let mut missing = roaring::RoaringBitmap::new();
            missing.insert_range(0..part.group.row_count as u32);
            [part.dead_rows(), kept.get(&part.group.id)].into_iter().flatten().for_each(|rows| missing -= rows);
            counts.removed += missing.len();
            editor.kill_rows(part.group.id, missing);
        }
        editor.finish()
    }

    fn write_window(
        &self,
        editor: &mut Editor,
        rows: KeyedBatch,
        found: &Found,
        counts: &mut LoadCounts,
    ) -> Result<()> {
        let (shape, row_count) = (&self.table.state().rows.shape, rows.len());
        let mut changes = Vec::new();
        if self.mode == LoadMode::Insert {
            let report = |row| self.faults.report(duplicate_key(self.table.schema(), &self.sorted, &rows, row));
            found.present.set_indices().try_for_each(report)?;
        } else if !found.hits.is_empty() {
            let (positions, values): (Vec<_>, Vec<_>) =
                self.sorted.iter().zip(&rows.columns).filter(|(position, _)| !shape.key.contains(position)).unzip();
            for ((position, new), old) in
                positions.iter().zip(values).zip(found.gather_all(&shape.fields_at(&positions))?)
            {
                changes.push((*position, new.clone(), &differences(&old, new)? & &found.present));
            }
        }
        let modified = union(&changes.iter().map(|(.., differs)| differs.clone()).collect::<Vec<_>>(), row_count);
        let rewritten = &modified & &!&editor.patch(found, &changes)?;
        let added = if self.mode == LoadMode::Update { BooleanBuffer::new_unset(row_count) } else { !&found.present };
        counts.modified += modified.count_set_bits() as u64;
        if self.mode != LoadMode::Insert {
            counts.unchanged += (found.present.count_set_bits() - modified.count_set_bits()) as u64;
        }
        if (&rewritten | &added).count_set_bits() == 0 {
            return Ok(());
        }
        let missing: Vec<_> =
            shape.all_positions().into_iter().filter(|position| !self.sorted.contains(position)).collect();
        let mut others = found.only(&rewritten).gather_all(&shape.fields_at(&missing))?;
        for (position, old) in missing.iter().zip(&mut others).filter(|_| added.count_set_bits() > 0) {
            *old = choose(&added, &self.default_column(*position, row_count), old)?;
        }
        others.push(rows.columns[self.sorted.len()].clone());
        let added = self.without_nulls(&missing, &others, added)?;
        counts.added += added.count_set_bits() as u64;
        let mut columns: Vec<_> = self.sorted.iter().zip(rows.columns).chain(missing.iter().zip(others)).collect();
        columns.sort_by_key(|(position, _)| **position);
        editor.kill(found, &rewritten);
        editor.write(
            KeyedBatch { keys: rows.keys, columns: columns.into_iter().map(|(_, column)| column).collect() },
            &(&rewritten | &added),
        )
    }
}
