//! The merge rules, stated over plain maps.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub type Cell = Option<i64>;
/// By column identity, which for `id` is 0.
pub type Row = BTreeMap<u32, Cell>;
/// By table identity.
pub type Database = BTreeMap<u32, Rc<Table>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// A higher one holds every value of a lower.
    pub width: usize,
    pub is_indexed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub name: String,
    pub is_keyless: bool,
    pub columns: BTreeMap<u32, Column>,
    /// With how many copies there are.
    pub rows: BTreeMap<Row, usize>,
}

/// What a column holds in the rows that were there before it.
pub fn fill(column: u32) -> Cell {
    column.is_multiple_of(3).then_some(1)
}

impl Table {
    /// Its rows in these columns. A column that it lacks holds `absent`.
    pub fn rows_in(&self, columns: &BTreeMap<u32, Column>, absent: fn(u32) -> Cell) -> BTreeMap<Row, usize> {
        let mut rows = BTreeMap::new();
        for (row, count) in &self.rows {
            let cells = columns.keys().map(|column| (*column, row.get(column).map_or(absent(*column), |cell| *cell)));
            *rows.entry(cells.collect()).or_default() += count;
        }
        rows
    }

    pub fn set_columns(&mut self, columns: BTreeMap<u32, Column>) {
        (self.rows, self.columns) = (self.rows_in(&columns, fill), columns);
    }

    /// The rows that only `self` has and those that only `to` has, in the columns of both.
    pub fn diff(&self, to: &Self) -> [Vec<Row>; 2] {
        let columns = self.columns.clone().into_iter().chain(to.columns.clone()).collect();
        let sides = [self, to].map(|table| table.rows_in(&columns, |_| None));
        [0, 1].map(|side: usize| {
            let surplus = |(row, count): (&Row, &usize)| {
                vec![row.clone(); count.saturating_sub(sides[1 - side].get(row).copied().unwrap_or(0))]
            };
            sides[side].iter().flat_map(surplus).collect()
        })
    }

    fn has_contents_of(&self, other: &Self) -> bool {
        self.columns == other.columns && self.rows == other.rows
    }
}

pub fn by_key(rows: BTreeMap<Row, usize>) -> BTreeMap<Cell, Row> {
    rows.into_keys().map(|row| (row[&0], row)).collect()
}

/// The side that changed, if the other did not or changed alike.
fn pick<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == theirs || base == theirs { Some(ours) } else { (base == ours).then_some(theirs) }
}

#[derive(Clone, Copy, Debug)]
pub struct Settlement {
    pub takes_ours: bool,
    pub merges_cells: bool,
}

pub struct Merged {
    /// With its conflicts settled.
    pub database: Database,
    /// By table name.
    pub conflict_counts: BTreeMap<String, usize>,
}

/// `None` if there is a schema conflict.
pub fn merge(versions: [&Database; 3], settlement: Settlement) -> Option<Merged> {
    let mut merged = Merged { database: Database::new(), conflict_counts: BTreeMap::new() };
    for id in versions.iter().flat_map(|database| database.keys()).collect::<BTreeSet<_>>() {
        let table = match versions.map(|database| database.get(id)) {
            [base, Some(ours), Some(theirs)] => {
                let (table, count) = merge_tables(base.map(Rc::as_ref), ours, theirs, settlement)?;
                merged.conflict_counts.extend((count > 0).then(|| (table.name.clone(), count)));
                Some(Rc::new(table))
            }
            tables => pick(tables)?.cloned(),
        };
        merged.database.extend(table.map(|table| (*id, table)));
    }
    Some(merged)
}

fn merge_tables(base: Option<&Table>, ours: &Table, theirs: &Table, settlement: Settlement) -> Option<(Table, usize)> {
    let nothing = Table::default();
    let base = base.unwrap_or(&nothing);
    let versions = [base, ours, theirs];
    let name = pick(versions.map(|table| &table.name))?.clone();
    if let Some(changed) = [(theirs, ours), (ours, theirs)].iter().find(|(same, _)| same.has_contents_of(base)) {
        return Some((Table { name, ..changed.1.clone() }, 0));
    }
    let columns = merge_columns(versions)?;
    for side in [ours, theirs] {
        let is_narrowed = |(id, own): (&u32, &Column)| columns.get(id).is_some_and(|merged| merged.width < own.width);
        if side.columns.iter().any(is_narrowed) && base.diff(side).iter().any(|rows| !rows.is_empty()) {
            return None;
        }
    }
    let mut table = Table { name, is_keyless: ours.is_keyless, columns, rows: BTreeMap::new() };
    let merge_rows = if table.is_keyless { merge_counts } else { merge_keyed };
    let conflict_count = merge_rows(&mut table, versions, settlement);
    Some((table, conflict_count))
}

fn merge_columns(versions: [&Table; 3]) -> Option<BTreeMap<u32, Column>> {
    let mut columns = BTreeMap::new();
    for id in versions.iter().flat_map(|table| table.columns.keys()) {
        let all = versions.map(|table| table.columns.get(id));
        let is_indexed = pick(all.map(|column| column.is_some_and(|column| column.is_indexed)))?;
        let definitions = all.map(|column| column.map(|column| (&column.name, column.width)));
        let merged = match definitions {
            [_, Some(_), Some(_)] => {
                pick(definitions.map(|it| it.map(|it| it.0)))?.zip(pick(definitions.map(|it| it.map(|it| it.1)))?)
            }
            _ => pick(definitions)?,
        };
        match merged {
            Some((name, width)) => drop(columns.insert(*id, Column { name: name.clone(), width, is_indexed })),
            None if is_indexed => return None,
            None => {}
        }
    }
    Some(columns)
}

fn merge_counts(table: &mut Table, versions: [&Table; 3], settlement: Settlement) -> usize {
    let (sides, mut conflict_count) = (versions.map(|version| version.rows_in(&table.columns, fill)), 0);
    for row in sides.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
        let [base, ours, theirs] = sides.each_ref().map(|rows| rows.get(row).copied().unwrap_or(0));
        let is_conflict = base != ours && base != theirs;
        conflict_count += usize::from(is_conflict);
        let count = if base == theirs || (is_conflict && settlement.takes_ours) { ours } else { theirs };
        table.rows.extend((count > 0).then(|| (row.clone(), count)));
    }
    conflict_count
}

fn merge_keyed(table: &mut Table, versions: [&Table; 3], settlement: Settlement) -> usize {
    let sides = versions.map(|version| by_key(version.rows_in(&table.columns, fill)));
    let whole = versions.map(|version| by_key(version.rows.clone()));
    let mut conflict_count = 0;
    for key in sides.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
        let loses_edit = |side: usize| {
            whole[0].get(key).zip(whole[side].get(key)).is_some_and(|(old, new)| {
                let is_lost = |(column, cell)| {
                    !table.columns.contains_key(column) && old.get(column).is_some_and(|old| old != cell)
                };
                new.iter().any(is_lost)
            })
        };
        let rows = sides.each_ref().map(|rows| rows.get(key));
        let clean = match rows {
            [Some(base), Some(ours), Some(theirs)] => {
                let cells = base.keys().map(|id| Some((*id, pick([base[id], ours[id], theirs[id]])?)));
                cells.collect::<Option<Row>>().map(Some)
            }
            _ => pick(rows).map(Option::<&Row>::cloned),
        };
        let row = clean.filter(|_| !loses_edit(1) && !loses_edit(2)).unwrap_or_else(|| {
            conflict_count += 1;
            settle(rows, versions[2], settlement)
        });
        table.rows.extend(row.map(|row| (row, 1)));
    }
    conflict_count
}

fn settle([base, ours, theirs]: [Option<&Row>; 3], their_table: &Table, settlement: Settlement) -> Option<Row> {
    let (Some(ours), Some(theirs)) = (ours, theirs) else {
        return if settlement.takes_ours { ours } else { theirs }.cloned();
    };
    let cell = |id: &u32| {
        let chosen = if settlement.takes_ours { ours[id] } else { theirs[id] };
        match base.filter(|_| settlement.merges_cells) {
            _ if !their_table.columns.contains_key(id) => ours[id],
            Some(base) => pick([base[id], ours[id], theirs[id]]).unwrap_or(chosen),
            None => chosen,
        }
    };
    Some(ours.keys().map(|id| (*id, cell(id))).collect())
}
