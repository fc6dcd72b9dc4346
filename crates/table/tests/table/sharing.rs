//! Versions share what they do not change: these tests count bytes and rows, not seconds.

use coppice_table::{Column, Diff, LoadMode, Schema, Table, merge};
use coppice_types::{Decimal, SqlType, Value};

use crate::support::{Shelf, all_rows};

const ROWS: i64 = 80_000;

fn row(id: i64) -> Vec<Value> {
    let noise = |salt: i64| Value::Int((id * salt).wrapping_mul(0x2545_F491_4F6C_DD1D) >> 8);
    vec![id.into(), (id % 7).into(), noise(3), noise(5)]
}

fn loaded() -> (Shelf, Table, u64) {
    let types = [("id", SqlType::INT), ("small", SqlType::INT), ("a", SqlType::BIGINT), ("b", SqlType::BIGINT)];
    let empty =
        Table::create(Schema::new(types.into_iter().map(|(name, ty)| Column::new(name, ty)).collect(), &[0])).unwrap();
    let mut shelf = Shelf::new();
    let (mut table, _) =
        shelf.load(&empty, LoadMode::Insert, &[0, 1, 2, 3], &(0..ROWS).map(row).collect::<Vec<_>>()).unwrap();
    table.settle(&mut 0, &shelf.writer()).unwrap();
    let table = shelf.store(&table);
    let size = shelf.size_bytes();
    (shelf, table, size)
}

fn with_cell(table: &Table, id: i64, position: usize, value: i64) -> Table {
    let mut changed = table.clone();
    let old = table.get_row(&table.key_of(&row(id))).unwrap().unwrap();
    let mut new = old.to_vec();
    new[position] = value.into();
    changed.write_row(Some(&old), Some(new.into()));
    changed
}

#[test]
fn one_cell_costs_one_row_to_store_and_two_to_diff() {
    let (mut shelf, table, size) = loaded();
    let changed = shelf.store(&with_cell(&table, 70_000, 1, -1));
    assert!(shelf.size_bytes() - size < 1_000);
    let diff = Diff::new(Some(&table), Some(&changed)).unwrap();
    assert_eq!((diff.cost_rows(), diff.counts().unwrap().cells_modified), (2, 1));
}

#[test]
fn rewriting_one_column_stores_about_that_column() {
    let (mut shelf, table, size) = loaded();
    let updates: Vec<_> = (0..ROWS).map(|id| vec![id.into(), (id % 5 + 10).into()]).collect();
    let (changed, counts) = shelf.load(&table, LoadMode::Update, &[0, 1], &updates).unwrap();
    let changed = shelf.store(&changed);
    assert!(shelf.size_bytes() - size < size / 20);
    assert_eq!(
        (counts.modified, &all_rows(&changed)[77_777][..3]),
        (ROWS as u64, &[77_777_i64.into(), 12_i64.into(), row(77_777)[2].clone()][..])
    );
}

#[test]
fn adding_dropping_renaming_and_widening_write_no_rows() {
    let (mut shelf, table, size) = loaded();
    let mut schema = Schema::clone(table.schema());
    schema.columns[0].ty = SqlType::BIGINT;
    schema.columns[1].ty = SqlType::Decimal { precision: 14, scale: 2 };
    schema.columns[2].name = "renamed".to_owned();
    schema.columns[3] = Column { fill: "new".into(), ..Column::new("b", SqlType::VarChar(5)) };
    let altered = shelf.store(&table.altered(schema, &shelf.writer()).unwrap());
    assert!(shelf.size_bytes() - size < 1_000);
    let expected = [9_i64.into(), Decimal::new(200, 2).into(), row(9)[2].clone(), "new".into()];
    assert_eq!(all_rows(&altered)[9], expected);
    assert_eq!(*altered.get_row(&altered.key_of(&expected)).unwrap().unwrap(), expected);
}

#[test]
fn merging_appended_rows_copies_none() {
    let (mut shelf, base, _) = loaded();
    let appended: Vec<_> = (ROWS..ROWS + 20_000).map(row).collect();
    let theirs = shelf.load(&base, LoadMode::Insert, &[0, 1, 2, 3], &appended).unwrap().0;
    let (ours, theirs) = (shelf.store(&with_cell(&base, 5, 1, -1)), shelf.store(&with_cell(&theirs, 5, 2, -2)));
    let size = shelf.size_bytes();
    let merged = merge(Some(&base), &ours, &theirs, &shelf.writer()).unwrap().unwrap();
    let rows = all_rows(&shelf.store(&merged.table));
    assert!(merged.conflicts.is_none() && shelf.size_bytes() - size < 2_000);
    assert_eq!((&rows[5][1..3], &rows[ROWS as usize..]), (&[Value::Int(-1), Value::Int(-2)][..], &appended[..]));
}

#[test]
fn many_commits_leave_few_runs() {
    let (mut shelf, mut table, _) = loaded();
    let mut budget_rows = 0;
    for id in 0..300 {
        table = with_cell(&table, id * 251, 1, -1);
        budget_rows += 8;
        table.settle(&mut budget_rows, &shelf.writer()).unwrap();
    }
    let table = shelf.store(&table);
    assert!(table.scan(&[], vec![]).unwrap().part_count() < 20);
    assert_eq!(all_rows(&table).iter().filter(|row| row[1] == Value::Int(-1)).count(), 300);
}
