//! The rows at some keys, in many versions of one table.
//!
//! Versions share most of their runs. Each run is parsed and searched once, so a version costs about as much as
//! the runs that it adds.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use coppice_store::{Chunk, ChunkId, ChunkWriter};
use foldhash::HashMap;
use roaring::RoaringBitmap;

use crate::format::{kind, read_schema};
use crate::storage::{Group, Kills, Run, Tree};
use crate::table::Outline;
use crate::{KeyRange, Result, Schema, Table};

/// Remembering this many runs bounds the memory of a long history, and rereads few.
const KNOWN_RUNS_MAX: usize = 1024;

/// Cuts versions of a table down to the rows in some ranges of its primary key.
pub struct Excerpts {
    /// The schema whose key the ranges are of.
    schema: Arc<Schema>,
    ranges: Vec<KeyRange>,
    layout: Option<Layout>,
    known_runs: HashMap<ChunkId, Arc<KnownRun>>,
    last: Option<(Vec<Vec<Piece>>, Table)>,
}

/// What follows from a version's schema.
struct Layout {
    schema_chunk: ChunkId,
    /// With no rows and no indexes.
    empty: Table,
    ranges: Vec<KeyRange>,
    /// Set once each range has proved to be a single key.
    rows_max: Option<u64>,
}

struct KnownRun {
    run: Arc<Run>,
    /// The groups with rows in the ranges, and those rows, live or not. Unset until the run is searched.
    hits: OnceLock<Vec<Piece>>,
}

/// Some rows of a group.
struct Piece {
    group: Arc<Group>,
    rows: RoaringBitmap,
}

impl PartialEq for Piece {
    fn eq(&self, other: &Self) -> bool {
        self.group.chunk == other.group.chunk && self.group.id == other.group.id && self.rows == other.rows
    }
}

impl Excerpts {
    pub fn new(schema: Arc<Schema>, ranges: Vec<KeyRange>) -> Self {
        Self { schema, ranges, layout: None, known_runs: HashMap::default(), last: None }
    }

    /// The saved table `chunk` without its indexes and the rows outside the ranges. A version with another
    /// primary key, or none, keeps all of its rows. While the rows stay where they are on disk, each result is
    /// a clone of the last.
    pub fn of(&mut self, chunk: &Chunk) -> Result<Table> {
        let outline = Outline::read(chunk)?;
        let layout = match self.layout.take().filter(|layout| layout.schema_chunk == outline.schema.id()) {
            Some(layout) => layout,
            None => self.start_layout(&outline.schema)?,
        };
        let layout = self.layout.insert(layout);
        if self.known_runs.len() > KNOWN_RUNS_MAX {
            self.known_runs.clear();
        }
        let mut runs = Vec::new();
        for (chunk, _) in outline.trees.into_iter().take(1).flatten() {
            runs.push(match self.known_runs.entry(chunk.id()) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(slot) => {
                    slot.insert(KnownRun { run: Run::read(chunk)?, hits: OnceLock::new() }.into()).clone()
                }
            });
        }
        // A key is live in one place, so once all are found no new run can hold one.
        let mut pieces = live_pieces(&runs);
        if layout.rows_max != Some(pieces.iter().flatten().map(|piece| piece.rows.len()).sum()) {
            runs.iter().try_for_each(|known| layout.search(known))?;
            pieces = live_pieces(&runs);
        }
        if let Some((_, table)) = self.last.as_ref().filter(|(last, _)| *last == pieces) {
            return Ok(table.clone());
        }
        let table = layout.table_of(&pieces)?;
        let is_key = |range: &KeyRange| {
            *range == KeyRange::prefix(&range.start) && table.get(&range.start, &[], &mut Vec::new()).unwrap_or(false)
        };
        if layout.ranges.iter().all(is_key) {
            layout.rows_max = Some(table.row_count()?);
        }
        Ok(self.last.insert((pieces, table)).1.clone())
    }

    fn start_layout(&mut self, chunk: &Chunk) -> Result<Layout> {
        let schema = Schema { indexes: Vec::new(), ..chunk.decode(kind::SCHEMA, |input, _| read_schema(input))? };
        self.known_runs.clear();
        self.last = None;
        let ranges = if schema.has_key_of(&self.schema) { self.ranges.clone() } else { vec![KeyRange::all()] };
        Ok(Layout { schema_chunk: chunk.id(), empty: Table::create(schema)?, ranges, rows_max: None })
    }
}

fn live_pieces(runs: &[Arc<KnownRun>]) -> Vec<Vec<Piece>> {
    let live = |Piece { group, rows }: &Piece| {
        let mut rows = rows.clone();
        runs.iter().filter_map(|known| known.run.kills.get(&group.id)).for_each(|dead| rows -= dead);
        (!rows.is_empty()).then(|| Piece { group: group.clone(), rows })
    };
    let by_run = runs.iter().map(|known| known.hits.get().into_iter().flatten().filter_map(live).collect::<Vec<_>>());
    by_run.filter(|pieces| !pieces.is_empty()).collect()
}

impl Layout {
    fn search(&self, known: &KnownRun) -> Result<()> {
        if known.hits.get().is_none() {
            let mut hits = Vec::new();
            for group in &known.run.groups {
                let rows = group.rows_in(&self.empty.state().rows.shape, &self.ranges)?;
                hits.extend((!rows.is_empty()).then(|| Piece { group: group.clone(), rows }));
            }
            known.hits.get_or_init(|| hits);
        }
        Ok(())
    }

    fn table_of(&self, pieces: &[Vec<Piece>]) -> Result<Table> {
        let writer = ChunkWriter::in_memory();
        let run = |pieces: &Vec<Piece>| {
            let others = |Piece { group, rows }: &Piece| {
                let mut all = RoaringBitmap::new();
                all.insert_range(0..group.row_count as u32);
                Some((group.id, all - rows)).filter(|(_, others)| !others.is_empty())
            };
            let kills: Kills = pieces.iter().filter_map(others).collect();
            Ok((Run::write(pieces.iter().map(|piece| piece.group.clone()).collect(), kills, &writer)?, true))
        };
        let mut table = self.empty.clone();
        let rows = &mut table.change().rows;
        *rows = Tree::new(rows.shape.clone(), pieces.iter().map(run).collect::<Result<_>>()?);
        Ok(table)
    }
}
