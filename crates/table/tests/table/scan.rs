//! Scans with several filters, over many row groups with dead rows, against a plain model.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_table::{BoxError, Column, LoadMode, ScanFilter, Schema, Statistics, Table, Verdict};
use coppice_types::{SqlType, Value, value_at};
use rand::prelude::*;

use crate::support::{Shelf, rows_of};

/// Keeps about `percent` of the distinct values.
struct Lottery {
    positions: Vec<usize>,
    percent: u64,
}

impl Lottery {
    fn keeps(&self, values: impl Iterator<Item = Value>) -> bool {
        let number = |value: Value| {
            value.as_bytes().map_or(value.stored_integer().unwrap_or(7) as u64, |bytes| bytes.len() as u64)
        };
        values.map(number).fold(self.percent, |sum, number| (sum + number) * 37) % 100 < self.percent
    }
}

impl ScanFilter for Lottery {
    fn positions(&self) -> &[usize] {
        &self.positions
    }

    fn verdict(&self, _: &[Statistics]) -> Verdict {
        Verdict::SomeRows
    }

    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError> {
        Ok(BooleanBuffer::collect_bool(row_count, |row| self.keeps(columns.iter().map(|column| value_at(column, row)))))
    }
}

#[test]
fn filters_in_any_order_keep_the_same_rows() {
    let mut random = StdRng::seed_from_u64(0);
    let text = SqlType::LONGTEXT;
    let types = [SqlType::INT, SqlType::INT, SqlType::BIGINT, text.clone(), text];
    let columns = types.into_iter().enumerate().map(|(index, ty)| Column::new(format!("c{index}"), ty));
    let mut table = Table::create(Schema::new(columns.collect(), &[0])).unwrap();
    let mut row = |id: i64| {
        let small = random.random_bool(0.9).then(|| random.random_range(0..90_i64));
        let (repeated, unique) =
            ("x".repeat(random.random_range(0..40)), format!("{id:0width$}", width = id as usize % 30));
        vec![
            id.into(),
            small.into(),
            random.random_range(0..1_i64 << 40).into(),
            repeated.as_str().into(),
            unique.as_str().into(),
        ]
    };
    let mut model: Vec<Vec<Value>> = (0..30_000).map(&mut row).collect();
    let mut shelf = Shelf::new();
    // Each settled load stays a row group of its own. The first is longer than a batch, and the last kills rows in all.
    for rows in std::iter::once(&model[..20_000]).chain(model[20_000..].chunks(1000)) {
        table = shelf.load(&table, LoadMode::Insert, &[0, 1, 2, 3, 4], rows).unwrap().0;
        table.settle(&mut 0, &shelf.writer()).unwrap();
    }
    let replaced: Vec<_> = (0..30_000).step_by(13).map(row).collect();
    table = shelf.load(&table, LoadMode::Upsert, &[0, 1, 2, 3, 4], &replaced).unwrap().0;
    model.iter_mut().step_by(13).zip(replaced).for_each(|(old, new)| *old = new);
    let table = shelf.store(&table);

    for round in 0..16 {
        let filters = (0..random.random_range(1..=3)).map(|_| {
            let (count, percent) = (random.random_range(1..=2), *[2, 20, 60, 98].choose(&mut random).unwrap());
            Arc::new(Lottery { positions: (0..5).choose_multiple(&mut random, count), percent })
        });
        let filters: Vec<_> = filters.collect();
        let scan = table.scan(&[0, 4, 3, 1, 4], filters.iter().map(|filter| filter.clone() as _).collect()).unwrap();
        assert!(scan.part_count() >= 8);
        let mut found = rows_of((0..scan.part_count()).flat_map(|part| scan.read_part(part).unwrap()));
        found.sort();
        let pick = |row: &[Value], positions: &[usize]| positions.iter().map(|at| row[*at].clone()).collect::<Vec<_>>();
        let passes =
            |row: &&Vec<Value>| filters.iter().all(|filter| filter.keeps(pick(row, &filter.positions).into_iter()));
        assert!(model.iter().filter(passes).map(|row| pick(row, &[0, 4, 3, 1, 4])).eq(found), "round {round}");
    }
}
