use std::sync::Arc;

use coppice_store::{ChunkWriter, OsDisk, RefEdit, Store};
use coppice_table::{Batch, Column, Index, Load, LoadCounts, LoadMode, Result, Schema, Table};
use coppice_types::{SqlType, Value};
use tempfile::TempDir;

pub struct Shelf {
    store: Store,
    _folder: TempDir,
}

impl Shelf {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::create(Arc::new(OsDisk(folder.path().to_owned()))).unwrap(), _folder: folder }
    }

    pub fn writer(&self) -> ChunkWriter {
        self.store.chunks().writer(Default::default())
    }

    /// The table as read back from disk. Earlier versions stay.
    pub fn store(&mut self, table: &Table) -> Table {
        let chunk = table.clone().save(&self.writer()).unwrap();
        let (name, lock) = (chunk.id().to_string(), self.store.lock_file().acquire().unwrap());
        self.store.commit(&lock, &[RefEdit::Set(name.clone(), chunk)]).unwrap();
        Table::load(&self.store.refs()[&name].chunk).unwrap()
    }

    pub fn size_bytes(&mut self) -> u64 {
        let lock = self.store.lock_file().acquire().unwrap();
        self.store.collect_garbage(&lock, None).unwrap().bytes_after
    }

    pub fn load(
        &self,
        table: &Table,
        mode: LoadMode,
        positions: &[usize],
        rows: &[Vec<Value>],
    ) -> Result<(Table, LoadCounts)> {
        let mut load = Load::new(table, mode, positions, &self.writer())?;
        load.set_buffer_bytes(rows.len().max(20) * 40);
        let types: Vec<_> = positions.iter().map(|position| table.schema().stored_type(*position)).collect();
        let step = rows.len() / 7 + 1;
        for (index, rows) in rows.chunks(step).enumerate() {
            let origins = (0..rows.len()).map(|row| (index * step + row) as u64).collect();
            load.push(Batch::from_rows(types.iter().copied(), rows), Some(origins))?;
        }
        load.finish()
    }
}

/// (region, id, amount, note), with an index on the amount.
pub fn orders(key: &[usize]) -> Table {
    let types =
        [("region", SqlType::VarChar(8)), ("id", SqlType::INT), ("amount", SqlType::INT), ("note", SqlType::LONGTEXT)];
    let mut schema = Schema::new(types.into_iter().map(|(name, ty)| Column::new(name, ty)).collect(), key);
    schema.indexes.push(Index { name: "by_amount".to_owned(), columns: vec![schema.columns[2].id], unique: false });
    Table::create(schema).unwrap()
}

pub fn rows_of(batches: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<Value>> {
    batches.map(Result::unwrap).flat_map(|batch| (0..batch.row_count).map(move |row| batch.row(row))).collect()
}

pub fn all_rows(table: &Table) -> Vec<Vec<Value>> {
    rows_of(table.sorted_batches(&(0..table.schema().columns.len()).collect::<Vec<_>>()).unwrap())
}
