//! A table: a schema, its rows and its indexes.

use std::sync::{Arc, OnceLock};

use coppice_store::{Chunk, ChunkWriter, Decoder, Encoder, Malformed, Node};
use coppice_types::{Value, key};

use crate::format::{kind, put_schema, read_schema};
use crate::read::read_sorted;
use crate::shape::Shape;
use crate::storage::{Key, Run, Summary, Tree, put_overlay, read_overlay};
use crate::write::{compact_settled, compact_working, flush};
use crate::{Batch, Cursor, KeyRange, Result, Row, Scan, ScanFilter, Schema, Statistics};

/// Stays with a table through renames. Random, so that two branches never pick the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableId(pub u64);

/// Cheap to clone.
#[derive(Clone)]
pub struct Table(Arc<State>);

#[derive(Clone)]
pub(crate) struct State {
    pub id: TableId,
    pub schema: Arc<Schema>,
    pub rows: Tree,
    /// In the order of `schema.indexes`.
    pub indexes: Vec<Tree>,
    pub next_auto_increment: u64,
    pub next_row_number: u64,
    derived: Derived,
}

/// What is computed from the rest of the state, and so must not outlive a change.
#[derive(Default)]
struct Derived {
    chunk: OnceLock<Chunk>,
    flushed_rows: OnceLock<Tree>,
}

impl Clone for Derived {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl State {
    fn empty(id: TableId, schema: Schema) -> Self {
        let shape = Shape::of(&schema);
        let indexes = (0..schema.indexes.len())
            .map(|index| Tree::empty(shape.of_index(&schema.index_positions(index))))
            .collect();
        let (schema, rows) = (Arc::new(schema), Tree::empty(shape));
        Self { id, schema, rows, indexes, next_auto_increment: 1, next_row_number: 0, derived: Derived::default() }
    }

    pub fn trees(&self) -> impl Iterator<Item = &Tree> {
        std::iter::once(&self.rows).chain(&self.indexes)
    }

    pub fn trees_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        std::iter::once(&mut self.rows).chain(&mut self.indexes)
    }
}

/// What a table's own chunk holds.
pub(crate) struct Outline {
    id: TableId,
    counters: (u64, u64),
    pub schema: Chunk,
    /// For the rows and then each index: the runs, and whether they are settled.
    pub trees: Vec<Vec<(Chunk, bool)>>,
}

impl Outline {
    pub fn read(chunk: &Chunk) -> Result<Self> {
        Ok(chunk.decode(kind::TABLE, |input, children| {
            let (id, counters, schema) = (TableId(input.word()?), (input.number()?, input.number()?), children.one()?);
            let trees = input.list(|input| input.list(|input| Ok((children.one()?, input.flag()?))))?;
            Ok(Self { id, counters, schema, trees })
        })?)
    }
}

/// Identity and storage.
impl Table {
    pub fn create(schema: Schema) -> Result<Self> {
        schema.validate()?;
        Ok(Self(Arc::new(State::empty(TableId(rand::random()), schema))))
    }

    /// The same table with no rows, and its counters back at the start.
    pub fn emptied(&self) -> Self {
        Self(Arc::new(State::empty(self.id(), Schema::clone(self.schema()))))
    }

    pub fn id(&self) -> TableId {
        self.0.id
    }

    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The same `Arc` until the schema changes.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.0.schema
    }

    pub fn next_auto_increment(&self) -> u64 {
        self.0.next_auto_increment
    }

    /// The hidden key that the next row of a keyless table should get.
    pub fn next_row_number(&self) -> u64 {
        self.0.next_row_number
    }

    pub fn with_next_auto_increment(&self, next: u64) -> Self {
        let mut table = self.clone();
        table.change().next_auto_increment = next;
        table
    }

    pub(crate) fn state(&self) -> &State {
        &self.0
    }

    pub(crate) fn change(&mut self) -> &mut State {
        let state = Arc::make_mut(&mut self.0);
        state.derived = Derived::default();
        state
    }

    pub fn load(chunk: &Chunk) -> Result<Self> {
        let Outline { id, counters, schema, trees } = Outline::read(chunk)?;
        let mut state = State::empty(id, schema.decode(kind::SCHEMA, |input, _| read_schema(input))?);
        if trees.len() != state.trees().count() {
            return Err(chunk.damaged("its indexes are not those of its schema").into());
        }
        for (tree, runs) in state.trees_mut().zip(trees) {
            let runs = runs.into_iter().map(|(chunk, is_settled)| Ok((Run::read(chunk)?, is_settled)));
            *tree = Tree::new(tree.shape.clone(), runs.collect::<Result<_>>()?);
        }
        (state.next_auto_increment, state.next_row_number) = counters;
        state.derived.chunk = chunk.clone().into();
        Ok(Self(Arc::new(state)))
    }

    /// The table as a chunk. Any overlay becomes a run first, and runs that no version commit holds are compacted.
    pub fn save(&mut self, writer: &ChunkWriter) -> Result<Chunk> {
        if let Some(chunk) = self.0.derived.chunk.get() {
            return Ok(chunk.clone());
        }
        self.map_trees(|tree| compact_working(&flush(tree, writer)?, writer))?;
        let state = &self.0;
        let mut schema = Node::new(kind::SCHEMA);
        put_schema(&mut schema.head, &state.schema);
        let mut node = Node::new(kind::TABLE);
        node.child(&schema.put(writer)?)
            .word(state.id.0)
            .number(state.next_auto_increment)
            .number(state.next_row_number);
        node.head.size(state.trees().count());
        for tree in state.trees() {
            node.head.size(tree.runs.len());
            tree.runs.iter().for_each(|stored| _ = node.child(&stored.run.chunk).flag(stored.is_settled));
        }
        let chunk = node.put(writer)?;
        Ok(state.derived.chunk.get_or_init(|| chunk).clone())
    }

    /// The chunk that it was loaded from or saved as, if it has not changed since.
    pub fn chunk(&self) -> Option<&Chunk> {
        self.0.derived.chunk.get()
    }

    /// The rows written since the last version commit, in the table and its indexes.
    pub fn unsettled_rows(&self) -> u64 {
        self.0
            .trees()
            .flat_map(|tree| tree.runs.iter())
            .filter(|run| !run.is_settled)
            .map(|run| run.live_count() as u64)
            .sum()
    }

    /// Readies a saved table for a version commit, rewriting at most about `budget_rows` to keep its runs few, and
    /// lowers the budget by as much. Returns whether it compacted.
    pub fn settle(&mut self, budget_rows: &mut u64, writer: &ChunkWriter) -> Result<bool> {
        let mut has_compacted = false;
        self.map_trees(|tree| {
            let (settled, is_compacted) = compact_settled(&flush(tree, writer)?, budget_rows, writer)?;
            has_compacted |= is_compacted;
            Ok(settled)
        })?;
        Ok(has_compacted)
    }

    pub(crate) fn flushed(&self, writer: &ChunkWriter) -> Result<Self> {
        let mut table = self.clone();
        if !self.0.trees().all(Tree::is_flushed) {
            table.map_trees(|tree| flush(tree, writer))?;
        }
        Ok(table)
    }

    fn map_trees(&mut self, map: impl FnMut(&Tree) -> Result<Tree>) -> Result<()> {
        let trees = self.0.trees().map(map).collect::<Result<Vec<_>>>()?;
        self.change().trees_mut().zip(trees).for_each(|(tree, mapped)| *tree = mapped);
        Ok(())
    }

    /// The rows with the overlay as one more run, in memory, so that column readers need know only runs.
    pub(crate) fn flushed_rows(&self) -> Result<&Tree> {
        let State { rows, derived, .. } = self.state();
        if !rows.is_flushed() && derived.flushed_rows.get().is_none() {
            let flushed = flush(rows, &ChunkWriter::in_memory())?;
            derived.flushed_rows.get_or_init(|| flushed);
        }
        Ok(derived.flushed_rows.get().unwrap_or(rows))
    }
}

/// Reading. A position is a column's place in a stored row.
impl Table {
    pub fn row_count(&self) -> Result<u64> {
        Ok(self.flushed_rows()?.stored_row_count())
    }

    /// Quick, and never too low.
    pub fn estimated_rows(&self) -> Result<u64> {
        let rows = &self.0.rows;
        Ok(rows.stored_row_count() + (rows.overlay.len() + rows.pending.len()) as u64)
    }

    /// Replaces `row` with the values at `positions`, if there is a row with this key.
    pub fn get(&self, key: &[u8], positions: &[usize], row: &mut Vec<Value>) -> Result<bool> {
        self.0.rows.get(key, positions, row)
    }

    pub fn get_row(&self, key: &[u8]) -> Result<Option<Row>> {
        if let Some(recent) = self.0.rows.recent(key) {
            return Ok(recent.cloned());
        }
        let mut row = Vec::with_capacity(self.schema().stored_width());
        Ok(self.get(key, &self.0.rows.shape.all_positions(), &mut row)?.then(|| row.into()))
    }

    pub fn key_of(&self, row: &[Value]) -> Vec<u8> {
        key::of_values(self.0.rows.shape.key.iter().map(|position| &row[*position]))
    }

    /// Reads a range of the primary key, or of an index, whose key is `Schema::index_positions`.
    pub fn cursor(
        &self,
        index: Option<usize>,
        range: KeyRange,
        descending: bool,
        positions: &[usize],
    ) -> Result<Cursor> {
        let Some(index) = index else {
            return Cursor::new(self.0.rows.clone(), range, descending, positions.to_vec(), None);
        };
        let held = self.schema().index_positions(index);
        let in_index = |positions: &[usize]| -> Option<Vec<_>> {
            positions.iter().map(|position| held.iter().position(|held| held == position)).collect()
        };
        let fetch = in_index(positions).is_none().then(|| (self.0.rows.clone(), positions.to_vec()));
        let wanted = in_index(if fetch.is_some() { &self.0.rows.shape.key } else { positions });
        Cursor::new(
            self.0.indexes[index].clone(),
            range,
            descending,
            wanted.expect("an index holds the row's key"),
            fetch,
        )
    }

    /// Counts dead rows too, and stops counting recent writes at a few thousand.
    pub fn estimated_rows_in(&self, index: Option<usize>, range: &KeyRange) -> Result<u64> {
        index.map_or(&self.0.rows, |index| &self.0.indexes[index]).estimated_rows_in(range)
    }

    pub fn scan(&self, positions: &[usize], filters: Vec<Arc<dyn ScanFilter>>) -> Result<Scan> {
        Scan::new(self.flushed_rows()?.clone(), positions, filters)
    }

    pub fn statistics(&self, position: usize) -> Result<Statistics> {
        let rows = self.flushed_rows()?;
        let mut summary = Summary::EMPTY;
        for part in rows.parts() {
            summary.absorb(&part.group.summary(&rows.shape.fields[position])?);
        }
        let statistics = summary.statistics();
        Ok(if rows.shape.key == [position] {
            Statistics { distinct: rows.stored_row_count(), ..statistics }
        } else {
            statistics
        })
    }

    /// The whole table in key order; a keyless one in the order of arrival.
    pub fn sorted_batches(&self, positions: &[usize]) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        let (rows, width) = (self.flushed_rows()?, positions.len());
        let missing_key = rows.shape.key.iter().filter(|position| !positions.contains(position));
        let with_key: Vec<_> = positions.iter().chain(missing_key).copied().collect();
        Ok(read_sorted(&rows.viewed_as(rows.shape.narrowed(&with_key))).map(move |batch| {
            let mut batch = batch?.into_batch();
            batch.columns.truncate(width);
            Ok(batch)
        }))
    }
}

/// Row writes. They stay pending, apart from the overlay, so that a transaction can move them to a later version.
impl Table {
    /// Replaces `old`, which must be the table's row, with `new`, whose key must be free or be `old`'s.
    pub fn write_row(&mut self, old: Option<&Row>, new: Option<Row>) {
        let State { schema, rows, indexes, next_auto_increment, next_row_number, .. } = self.change();
        for (index, tree) in indexes.iter_mut().enumerate() {
            let positions = schema.index_positions(index);
            let entry = |row: &Row| positions.iter().map(|position| row[*position].clone()).collect::<Row>();
            let (old, new) = (old.map(entry), new.as_ref().map(entry));
            if old != new {
                write_entry(tree, old.as_ref(), new);
            }
        }
        if let Some(new) = &new {
            let following = |position: usize| number_after(&new[position]);
            let auto_increment = schema.columns.iter().position(|column| column.auto_increment);
            *next_auto_increment = auto_increment.map_or(0, following).max(*next_auto_increment);
            *next_row_number =
                schema.is_keyless().then_some(schema.columns.len()).map_or(0, following).max(*next_row_number);
        }
        write_entry(rows, old, new);
    }

    pub fn pending_rows(&self) -> usize {
        self.0.rows.pending.len()
    }

    /// This version with the pending rows of another that has the same schema, whatever those rows were here.
    pub fn with_pending_rows_of(&self, other: &Self) -> Result<Self> {
        if self.0.indexes.is_empty() {
            return Ok(self.with_pending_of(other));
        }
        let mut table = self.clone();
        for (key, row) in &other.0.rows.pending {
            table.write_row(self.get_row(key)?.as_ref(), row.clone());
        }
        Ok(table)
    }

    /// As `with_pending_rows_of`, in constant time. The rows that were overwritten must be the same in both.
    pub fn with_pending_of(&self, other: &Self) -> Self {
        let mut table = self.clone();
        let state = table.change();
        state.trees_mut().zip(other.0.trees()).for_each(|(tree, other)| tree.pending = other.pending.clone());
        state.next_auto_increment = state.next_auto_increment.max(other.next_auto_increment());
        state.next_row_number = state.next_row_number.max(other.next_row_number());
        table
    }

    /// Moves the pending writes to the overlay, and appends them to `note` for `replay`.
    pub fn absorb_pending(&mut self, note: &mut Encoder) {
        let state = self.change();
        note.number(state.next_auto_increment).number(state.next_row_number);
        for tree in state.trees_mut() {
            put_overlay(note, &tree.pending);
            tree.overlay.extend(std::mem::take(&mut tree.pending));
        }
    }

    pub fn replay(&mut self, note: &mut Decoder) -> Result<(), Malformed> {
        let state = self.change();
        (state.next_auto_increment, state.next_row_number) = (note.number()?, note.number()?);
        state.trees_mut().try_for_each(|tree| read_overlay(note, tree.shape.fields.len(), &mut tree.overlay))
    }
}

/// Where a counter stands once `used` is taken.
pub(crate) fn number_after(used: &Value) -> u64 {
    used.as_integer().map_or(0, |number| (number + 1).clamp(0, u64::MAX.into()) as u64)
}

fn write_entry(tree: &mut Tree, old: Option<&Row>, new: Option<Row>) {
    let key_of = |row: &Row| Key::from_slice(&key::of_values(tree.shape.key.iter().map(|position| &row[*position])));
    let (old_key, new_key) = (old.map(key_of), new.as_ref().map(key_of));
    if let Some(old_key) = old_key.filter(|old_key| Some(old_key) != new_key.as_ref()) {
        tree.pending.insert(old_key, None);
    }
    if let Some(new_key) = new_key {
        tree.pending.insert(new_key, new);
    }
}
