//! A table's open conflicts: showing the three versions of each row, and settling them.

use coppice_store::{Chunk, ChunkWriter, Decoder, Encoder};
use coppice_types::{SqlType, Value, key};

use super::{json, view_as};
use crate::format::kind;
use crate::multiset::{find_copies, hash_rows};
use crate::storage::Tree;
use crate::{Batch, Result, Row, Schema, Table};

/// Names a conflicted row: by its key, or in a keyless table by a byte for the version (0 base, 1 theirs) and
/// the key of one copy there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Conflict(pub Vec<u8>);

impl Conflict {
    pub(super) fn of_copy(is_theirs: bool, key: &[u8]) -> Self {
        Self([&[u8::from(is_theirs)], key].concat())
    }
}

/// Our version of each row is whatever the table holds now.
#[derive(Clone)]
pub struct Conflicts {
    pub base: Table,
    pub theirs: Table,
    pub rows: Vec<Conflict>,
}

/// The base, our and their version of a row, in that order.
pub struct ConflictRow {
    /// Each in its own version's schema.
    pub rows: [Option<Row>; 3],
    /// How many copies each version has: 0 or 1, unless the table is keyless.
    pub counts: [usize; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Ours,
    Theirs,
    /// Our value in the cells that both sides changed, and the other cells merged.
    OurCells,
    TheirCells,
}

impl Resolution {
    pub fn new(takes_ours: bool, merges_cells: bool) -> Self {
        match (takes_ours, merges_cells) {
            (true, false) => Self::Ours,
            (false, false) => Self::Theirs,
            (true, true) => Self::OurCells,
            (false, true) => Self::TheirCells,
        }
    }
}

impl Conflicts {
    pub fn save(&self, writer: &ChunkWriter) -> Result<Chunk> {
        let mut list = Encoder::default();
        list.list(&self.rows, |out, conflict| out.bytes(&conflict.0));
        let children = vec![self.base.clone().save(writer)?, self.theirs.clone().save(writer)?];
        Ok(writer.put(vec![kind::CONFLICTS], children, &[list.0])?)
    }

    pub fn load(chunk: &Chunk) -> Result<Self> {
        let (base, theirs) = chunk.decode(kind::CONFLICTS, |_, children| Ok((children.one()?, children.one()?)))?;
        let rows = Decoder(&chunk.pages(0..1, None)?[0]).list(|input| Ok(Conflict(input.bytes()?.to_vec())));
        Ok(Self {
            base: Table::load(&base)?,
            theirs: Table::load(&theirs)?,
            rows: rows.map_err(|reason| chunk.damaged(reason))?,
        })
    }

    pub fn describe(&self, ours: &Table) -> Result<Vec<ConflictRow>> {
        let tables = [&self.base, ours, &self.theirs];
        let describe = |keys: [Vec<Vec<u8>>; 3]| {
            let row = |version: usize| keys[version].first().map_or(Ok(None), |key| tables[version].get_row(key));
            let rows = [row(0)?, row(1)?, row(2)?];
            Ok(ConflictRow {
                counts: [0, 1, 2].map(|version: usize| rows[version].as_ref().map_or(0, |_| keys[version].len())),
                rows,
            })
        };
        self.keys(ours)?.into_iter().map(describe).collect()
    }

    /// `ours` with every conflict settled.
    pub fn resolve(&self, ours: &Table, resolution: Resolution, writer: &ChunkWriter) -> Result<Table> {
        let mut table = ours.clone();
        if resolution == Resolution::Ours || (resolution == Resolution::OurCells && ours.schema().is_keyless()) {
            return Ok(table);
        }
        let [base, _, theirs] = self.views(ours)?;
        let read = |tree: &Tree, key: &[u8]| {
            let mut row = Vec::new();
            Ok::<_, crate::Error>(tree.get(key, &tree.shape.all_positions(), &mut row)?.then_some(row))
        };
        for [_, our_keys, their_keys] in self.keys(ours)? {
            if ours.schema().is_keyless() {
                for key in our_keys.iter().skip(their_keys.len()) {
                    table.write_row(ours.get_row(key)?.as_ref(), None);
                }
                for mut row in their_keys
                    .iter()
                    .skip(our_keys.len())
                    .filter_map(|key| read(&theirs, key).transpose())
                    .collect::<Result<Vec<_>>>()?
                {
                    row[ours.schema().columns.len()] = Value::Int(table.next_row_number() as i64);
                    table.write_row(None, Some(row.into()));
                }
                continue;
            }
            let key = &our_keys[0];
            let our_row = ours.get_row(key)?;
            let their_row = read(&theirs, key)?.map(|row| with_our_own_columns(row, our_row.as_ref(), &theirs));
            let settled = match (resolution, &our_row, their_row) {
                (Resolution::OurCells | Resolution::TheirCells, Some(our_row), Some(their_row)) => {
                    Some(merge_cells(read(&base, key)?, our_row, their_row, ours.schema(), resolution))
                }
                (Resolution::OurCells, ..) => continue,
                (_, _, their_row) => their_row,
            };
            table.write_row(our_row.as_ref(), settled.map(Row::from));
        }
        table.flushed(writer)
    }

    /// The three versions, read as our schema.
    fn views(&self, ours: &Table) -> Result<[Tree; 3]> {
        let schema = ours.schema();
        let view = |table: &Table| {
            view_as(table, schema, |position| table.schema().counterpart(&schema.columns[position], schema))
        };
        Ok([view(&self.base), ours.flushed_rows()?.clone(), view(&self.theirs)])
    }

    /// For each conflict and version, the keys that its copies have or, in a keyed table, would have.
    fn keys(&self, ours: &Table) -> Result<Vec<[Vec<Vec<u8>>; 3]>> {
        if !ours.schema().is_keyless() {
            return Ok(self.rows.iter().map(|conflict| [(); 3].map(|()| vec![conflict.0.clone()])).collect());
        }
        let (views, schema) = (self.views(ours)?, ours.schema());
        let positions: Vec<_> = (0..schema.columns.len()).collect();
        let mut examples = Vec::new();
        for (version, key) in self.rows.iter().filter_map(|conflict| conflict.0.split_first()) {
            let mut row = Vec::new();
            views[if *version == 0 { 0 } else { 2 }].get(key, &positions, &mut row)?;
            row.resize(positions.len(), Value::Null);
            examples.push(row);
        }
        let hashes = hash_rows(
            &Batch::from_rows(schema.columns.iter().map(|column| &column.ty), &examples).columns,
            examples.len(),
        );
        let copies = views.iter().map(|view| find_copies(view, hashes.iter().copied())).collect::<Result<Vec<_>>>()?;
        let keys = |hash, version: usize| {
            copies[version][hash].iter().map(|number| key::of_values([&Value::Int(*number)])).collect()
        };
        Ok(hashes.iter().map(|hash| [0, 1, 2].map(|version| keys(hash, version))).collect())
    }
}

/// Their row has nothing to say about the columns that only we have.
fn with_our_own_columns(mut their_row: Vec<Value>, our_row: Option<&Row>, theirs: &Tree) -> Vec<Value> {
    let cells = their_row.iter_mut().zip(our_row.into_iter().flat_map(|row| row.iter())).zip(&theirs.shape.fields);
    cells.filter(|(_, field)| field.id == crate::ColumnId::ABSENT).for_each(|((cell, ours), _)| *cell = ours.clone());
    their_row
}

fn merge_cells(
    base: Option<Vec<Value>>,
    ours: &Row,
    theirs: Vec<Value>,
    schema: &Schema,
    resolution: Resolution,
) -> Vec<Value> {
    let cell = |(position, theirs): (usize, Value)| {
        let (base, ours) = (base.as_ref().map(|base| &base[position]), &ours[position]);
        let document = base.filter(|_| schema.columns[position].ty == SqlType::Json);
        if let Some(merged) = document.and_then(|base| json::merge_cells(base, ours, &theirs)) {
            return merged;
        }
        let takes_theirs = base == Some(ours) || (base != Some(&theirs) && resolution == Resolution::TheirCells);
        if takes_theirs { theirs } else { ours.clone() }
    };
    theirs.into_iter().enumerate().map(cell).collect()
}
