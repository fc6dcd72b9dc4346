//! Random changes to tables, made alike in a transaction and in the model.

use std::rc::Rc;

use coppice_repo::{LoadMode, Transaction};
use coppice_table::{Batch, Column, Index, KeyRange, Schema, Table};
use coppice_types::{LobSize, SqlType, Value, convert};
use rand::prelude::*;

use super::model::{self, Cell, Database, Row, by_key, fill};
use crate::support::key_of;

/// Columns that any branch may add under one name, so that two often do.
const SHARED_COLUMNS: std::ops::Range<u32> = 3..5;
pub const FIRST_FREE_ID: u32 = 5;

/// Each widens to the next.
fn types_of(column: u32) -> [SqlType; 3] {
    match column % 2 {
        0 => [SqlType::INT, SqlType::BIGINT, SqlType::Decimal { precision: 30, scale: 2 }],
        _ => [SqlType::VarChar(8), SqlType::VarChar(20), SqlType::Text(LobSize::Regular)],
    }
}

/// A column's name starts with its identity.
pub fn identity_of(column: &Column) -> u32 {
    column.name.split('_').next().unwrap().parse().unwrap()
}

fn value_of(cell: Cell, ty: &SqlType) -> Value {
    convert(cell.into(), ty).unwrap()
}

pub fn row_of(schema: &Schema, values: &[Value]) -> Row {
    let cell = |value: &Value| convert(value.clone(), &SqlType::BIGINT).unwrap().as_integer().map(|it| it as i64);
    schema.columns.iter().zip(values).map(|(column, value)| (identity_of(column), cell(value))).collect()
}

fn values_of(schema: &Schema, row: &Row) -> Vec<Value> {
    schema.columns.iter().map(|column| value_of(row[&identity_of(column)], &column.ty)).collect()
}

fn new_column(id: u32) -> Column {
    let [ty, ..] = types_of(id);
    Column { fill: value_of(fill(id), &ty), ..Column::new(id.to_string(), ty) }
}

pub fn columns_of(schema: &Schema) -> std::collections::BTreeMap<u32, model::Column> {
    let describe = |column: &Column| {
        let id = identity_of(column);
        let width = types_of(id).iter().position(|ty| *ty == column.ty).unwrap();
        let is_indexed = schema.indexes.iter().any(|index| index.columns == [column.id]);
        (id, model::Column { name: column.name.clone(), width, is_indexed })
    };
    schema.columns.iter().map(describe).collect()
}

pub struct Editor<'a> {
    pub transaction: &'a mut Transaction,
    pub database: &'a mut Database,
    pub random: &'a mut StdRng,
    pub next_id: &'a mut u32,
    /// Keys lie below a small multiple of this.
    pub scale: i64,
}

impl Editor<'_> {
    pub fn edit(&mut self) {
        let Some(id) = self.database.keys().copied().choose(self.random) else { return self.create_table() };
        let mut table = model::Table::clone(&self.database[&id]);
        match self.random.random_range(0..40) {
            0 if self.database.len() < 3 => return self.create_table(),
            1 if self.database.len() > 1 => {
                self.database.remove(&id);
                return self.transaction.drop_table(&table.name).unwrap();
            }
            2 => {
                let name = format!("t{}", self.fresh_id());
                self.transaction.rename_table(&std::mem::replace(&mut table.name, name), &table.name).unwrap();
            }
            3..10 => self.alter(&mut table),
            10..20 => self.load(&mut table),
            _ => (0..self.random.random_range(1..4)).for_each(|_| self.write_row(&mut table)),
        }
        self.database.insert(id, Rc::new(table));
    }

    pub fn create_table(&mut self) {
        let (id, is_keyless) = (self.fresh_id(), !self.database.is_empty() && self.random.random_bool(0.6));
        let schema = Schema::new((0..3).map(new_column).collect(), if is_keyless { &[] } else { &[0] });
        let mut table =
            model::Table { name: format!("t{id}"), is_keyless, columns: columns_of(&schema), ..Default::default() };
        self.transaction.create_table(&table.name, Table::create(schema).unwrap()).unwrap();
        self.load_rows(&mut table, LoadMode::Insert, 0..self.scale);
        self.database.insert(id, Rc::new(table));
    }

    fn fresh_id(&mut self) -> u32 {
        *self.next_id += 1;
        *self.next_id
    }

    fn stored(&mut self, table: &model::Table) -> Table {
        self.transaction.latest_root().unwrap().existing_table(&table.name).unwrap()
    }

    fn cell(&mut self) -> Cell {
        Some(self.random.random_range(0..4)).filter(|number| *number > 0)
    }

    fn row(&mut self, table: &model::Table, key: i64) -> Row {
        table.columns.keys().map(|id| (*id, if *id == 0 { Some(key) } else { self.cell() })).collect()
    }

    fn alter(&mut self, table: &mut model::Table) {
        let mut schema = Schema::clone(self.stored(table).schema());
        let position = self.random.random_range(0..schema.columns.len());
        let (id, identity) = (schema.columns[position].id, identity_of(&schema.columns[position]));
        let is_fixed = identity == 0 || SHARED_COLUMNS.contains(&identity);
        match self.random.random_range(0..6) {
            0 => schema.columns.insert(position, new_column(self.fresh_id())),
            1 => schema
                .columns
                .extend(SHARED_COLUMNS.filter(|id| !table.columns.contains_key(id)).take(1).map(new_column)),
            2 if identity != 0 => {
                schema.columns.remove(position);
                schema.indexes.retain(|index| index.columns != [id]);
            }
            3 if !is_fixed => schema.columns[position].name = format!("{identity}_{}", self.fresh_id()),
            // A key of another scale is another key.
            4 if identity == 0 => schema.columns[position].ty = SqlType::BIGINT,
            4 => schema.columns[position].ty = types_of(identity)[2.min(table.columns[&identity].width + 1)].clone(),
            _ if table.columns[&identity].is_indexed => schema.indexes.retain(|index| index.columns != [id]),
            _ => schema.indexes.push(Index { name: format!("by_{identity}"), columns: vec![id], unique: false }),
        }
        table.set_columns(columns_of(&schema));
        self.transaction.alter_table(&table.name, schema).unwrap();
    }

    fn write_row(&mut self, table: &mut model::Table) {
        // Most writes meet in a few keys, whatever the scale.
        let key = self.random.random_range(0..12) * (self.scale / 8).max(1);
        let stored = self.stored(table);
        let stored_key = if table.is_keyless { first_copy(&stored, key) } else { Some(key_of(key)) };
        let old = stored_key.and_then(|key| self.transaction.lock_row(&table.name, &key).unwrap());
        let Some(old) = old.filter(|_| !table.is_keyless || self.random.random_bool(0.7)) else {
            let row = self.row(table, key);
            self.transaction.insert_row(&table.name, values_of(stored.schema(), &row)).unwrap();
            *table.rows.entry(row).or_default() += 1;
            return;
        };
        let mut row = row_of(stored.schema(), &old);
        *table.rows.get_mut(&row).unwrap() -= 1;
        match row.keys().skip(1).copied().choose(self.random).filter(|_| self.random.random_bool(0.8)) {
            Some(column) => {
                row.insert(column, self.cell());
                let values = [&values_of(stored.schema(), &row), &old[row.len()..]].concat();
                self.transaction.update_row(&table.name, &old, values).unwrap();
                *table.rows.entry(row).or_default() += 1;
            }
            None => self.transaction.delete_row(&table.name, &old).unwrap(),
        }
        table.rows.retain(|_, count| *count > 0);
    }

    fn load(&mut self, table: &mut model::Table) {
        let start = self.random.random_range(0..4) * self.scale;
        let keys = start..start + if self.random.random() { self.scale } else { self.scale / 4 };
        let mode =
            *[LoadMode::Upsert, LoadMode::Update, LoadMode::Update, LoadMode::Delete].choose(self.random).unwrap();
        let keys = if mode == LoadMode::Update { 0..keys.end } else { keys };
        self.load_rows(table, if table.is_keyless { LoadMode::Insert } else { mode }, keys);
    }

    /// An update gives one column, as a statement that changes every row does.
    fn load_rows(&mut self, table: &mut model::Table, mode: LoadMode, keys: std::ops::Range<i64>) {
        let schema = self.stored(table).schema().clone();
        let updated = table.columns.keys().copied().choose(self.random);
        let is_given = |id: u32| match mode {
            LoadMode::Update => id == 0 || Some(id) == updated,
            LoadMode::Delete => id == 0,
            _ => true,
        };
        let positions: Vec<_> =
            (0..schema.columns.len()).filter(|at| is_given(identity_of(&schema.columns[*at]))).collect();
        let rows: Vec<_> = keys.map(|key| self.row(table, key)).collect();
        let given = |row: &Row| {
            positions.iter().map(|at| &schema.columns[*at]).map(|it| value_of(row[&identity_of(it)], &it.ty)).collect()
        };
        let values: Vec<Vec<_>> = rows.iter().map(given).collect();
        let mut load = self.transaction.begin_load(&table.name, mode, &positions).unwrap();
        load.push(Batch::from_rows(positions.iter().map(|at| &schema.columns[*at].ty), &values), None).unwrap();
        self.transaction.finish_load(&table.name, load).unwrap();
        if mode == LoadMode::Insert {
            return rows.into_iter().for_each(|row| *table.rows.entry(row).or_default() += 1);
        }
        let mut keyed = by_key(std::mem::take(&mut table.rows));
        for row in rows {
            match (mode, keyed.get_mut(&row[&0])) {
                (LoadMode::Update, old) => {
                    old.into_iter().for_each(|old| old.extend(row.iter().filter(|it| is_given(*it.0))))
                }
                (LoadMode::Delete, _) => drop(keyed.remove(&row[&0])),
                _ => drop(keyed.insert(row[&0], row)),
            }
        }
        table.rows = keyed.into_values().map(|row| (row, 1)).collect();
    }
}

/// The stored key of the first row of a keyless table that has this `id`.
fn first_copy(table: &Table, id: i64) -> Option<Vec<u8>> {
    let positions: Vec<_> = (0..table.schema().stored_width()).collect();
    let (mut cursor, mut values) = (table.cursor(None, KeyRange::all(), false, &positions).unwrap(), Vec::new());
    while cursor.next(&mut values).unwrap() {
        if row_of(table.schema(), &values)[&0] == Some(id) {
            return Some(table.key_of(&values));
        }
    }
    None
}
