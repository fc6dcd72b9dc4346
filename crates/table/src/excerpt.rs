//! The rows at some keys, in many versions of one table.
//!
//! Versions share most of their runs. Each run is parsed and searched once, so a version costs about as much as
//! the runs that it adds.

use std::collections::hash_map::Entry;
use std::sync::Arc;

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
}

struct KnownRun {
    run: Arc<Run>,
    /// The groups with rows in the ranges, and those rows, live or not.
    hits: Vec<(Arc<Group>, RoaringBitmap)>,
}

/// The live rows that a group has in the ranges.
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
                Entry::Vacant(slot) => slot.insert(layout.search(chunk)?.into()).clone(),
            });
        }
        let pieces = live_pieces(&runs);
        if let Some((_, table)) = self.last.as_ref().filter(|(last, _)| *last == pieces) {
            return Ok(table.clone());
        }
        let table = layout.table_of(&pieces)?;
        Ok(self.last.insert((pieces, table)).1.clone())
    }

    fn start_layout(&mut self, chunk: &Chunk) -> Result<Layout> {
        let schema = Schema { indexes: Vec::new(), ..chunk.decode(kind::SCHEMA, |input, _| read_schema(input))? };
        self.known_runs.clear();
        self.last = None;
        let ranges = if schema.has_key_of(&self.schema) { self.ranges.clone() } else { vec![KeyRange::all()] };
        Ok(Layout { schema_chunk: chunk.id(), empty: Table::create(schema)?, ranges })
    }
}

fn live_pieces(runs: &[Arc<KnownRun>]) -> Vec<Vec<Piece>> {
    let live = |(group, rows): &(Arc<Group>, RoaringBitmap)| {
        let mut rows = rows.clone();
        runs.iter().filter_map(|known| known.run.kills.get(&group.id)).for_each(|dead| rows -= dead);
        (!rows.is_empty()).then(|| Piece { group: group.clone(), rows })
    };
    let by_run = runs.iter().map(|known| known.hits.iter().filter_map(live).collect::<Vec<_>>());
    by_run.filter(|pieces| !pieces.is_empty()).collect()
}

impl Layout {
    fn search(&self, chunk: Chunk) -> Result<KnownRun> {
        let (run, shape) = (Run::read(chunk)?, &self.empty.state().rows.shape);
        let mut hits = Vec::new();
        for group in &run.groups {
            let rows = group.rows_in(shape, &self.ranges)?;
            hits.extend((!rows.is_empty()).then(|| (group.clone(), rows)));
        }
        Ok(KnownRun { run, hits })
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
