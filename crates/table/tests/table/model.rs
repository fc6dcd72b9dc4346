//! Random writes, compactions and diffs, against a plain map.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_store::Encoder;
use coppice_table::{BoxError, Diff, Error, KeyRange, LoadMode, ScanFilter, Statistics, Table, Verdict};
use coppice_types::{Value, key, value_at};
use rand::prelude::*;

use crate::support::{Shelf, all_rows, orders, rows_of};

type Row = Vec<Value>;
type Model = BTreeMap<Row, Row>;

struct Game {
    random: StdRng,
    key_count: i64,
    shelf: Shelf,
    table: Table,
    model: Model,
}

impl Game {
    fn random_row(&mut self) -> Row {
        let number = self.random.random_range(0..self.key_count);
        let amount = Some(self.random.random_range(-3..20_i64)).filter(|amount| *amount > -3);
        let note = ["", "short", "a note too long to fit in a view"].get(self.random.random_range(0..4)).copied();
        vec![["", "n", "north"][number as usize % 3].into(), (number / 3 - 5).into(), amount.into(), note.into()]
    }

    /// With distinct keys, in any order.
    fn random_rows(&mut self) -> Vec<Row> {
        let count = self.key_count >> self.random.random_range(0..7);
        let rows: Model = (0..=count).map(|_| self.random_row()).map(|row| (row[..2].to_vec(), row)).collect();
        let mut rows: Vec<_> = rows.into_values().collect();
        if self.random.random() {
            rows.shuffle(&mut self.random);
        }
        rows
    }

    fn write_rows(&mut self) {
        for _ in 0..self.random.random_range(1..20) {
            let row = self.random_row();
            let old = self.table.get_row(&self.table.key_of(&row)).unwrap();
            assert_eq!(old.as_deref(), self.model.get(&row[..2]).map(Vec::as_slice));
            if self.random.random_ratio(1, 3) {
                self.table.write_row(old.as_ref(), None);
                self.model.remove(&row[..2]);
            } else {
                self.table.write_row(old.as_ref(), Some(row.as_slice().into()));
                self.model.insert(row[..2].to_vec(), row);
            }
        }
        if self.random.random() {
            self.table.absorb_pending(&mut Encoder::default());
        }
    }

    fn load(&mut self) {
        use LoadMode::*;
        let mode = *[Insert, Upsert, Upsert, Update, Update, Replace, Delete].choose(&mut self.random).unwrap();
        let positions = if mode == Delete {
            vec![1, 0]
        } else {
            [vec![0, 1, 2, 3], vec![2, 1, 0]].choose(&mut self.random).unwrap().clone()
        };
        let mut rows = self.random_rows();
        rows.retain(|row| mode != Insert || !self.model.contains_key(&row[..2]));
        let mut expected = if mode == Replace { Model::new() } else { self.model.clone() };
        for row in &rows {
            match (mode, expected.remove(&row[..2])) {
                (Delete, _) | (Update, None) => {}
                (_, old) => {
                    let mut new = old.unwrap_or_else(|| vec![Value::Null; 4]);
                    positions.iter().for_each(|position| new[*position] = row[*position].clone());
                    expected.insert(row[..2].to_vec(), new);
                }
            }
        }
        let given: Vec<Row> =
            rows.iter().map(|row| positions.iter().map(|position| row[*position].clone()).collect()).collect();
        let (table, counts) = self.shelf.load(&self.table, mode, &positions, &given).unwrap();
        let changes = model_diff(&self.model, &expected);
        let count = |kind: [bool; 2]| {
            changes.iter().filter(|sides| sides.each_ref().map(Option::is_some) == kind).count() as u64
        };
        assert_eq!(
            (counts.added, counts.removed, counts.modified),
            (count([false, true]), count([true, false]), count([true, true]))
        );
        (self.table, self.model) = (table, expected);
    }

    fn check_reads(&mut self) {
        let rows: Vec<_> = self.model.values().cloned().collect();
        assert_eq!(all_rows(&self.table), rows);
        assert_eq!(self.table.row_count().unwrap(), rows.len() as u64);

        let floor = Value::Int(self.random.random_range(-2..22));
        let scan = self
            .table
            .scan(&[0, 1, 2, 3], vec![Arc::new(AtLeast([2], floor.clone())), Arc::new(AtLeast([3], "".into()))])
            .unwrap();
        let mut scanned = rows_of((0..scan.part_count()).flat_map(|part| scan.read_part(part).unwrap()));
        if !scan.is_in_key_order() {
            scanned.sort();
        }
        assert_eq!(
            scanned,
            rows.iter().filter(|row| row[2] >= floor && !row[3].is_null()).cloned().collect::<Vec<_>>()
        );

        for (index, order) in [(None, [0, 1, 2]), (Some(0), [2, 0, 1])] {
            let key_of = |row: &Row| {
                key::of_values(order[..2 + usize::from(index.is_some())].iter().map(|position| &row[*position]))
            };
            let mut bounds = [(); 2].map(|()| key_of(&self.random_row()));
            bounds.sort();
            let ([start, end], descending) = (bounds, self.random.random());
            let mut expected: Vec<_> =
                rows.iter().map(|row| (key_of(row), row)).filter(|(key, _)| start <= *key && *key < end).collect();
            expected.sort();
            if descending {
                expected.reverse();
            }
            let range = KeyRange { start, end };
            assert!(self.table.estimated_rows_in(index, &range).unwrap() >= expected.len() as u64);
            let (mut cursor, mut found) =
                (self.table.cursor(index, range, descending, &[0, 1, 2, 3]).unwrap(), Vec::new());
            for (_, row) in expected.iter().take(200) {
                assert!(cursor.next(&mut found).unwrap());
                assert_eq!(&found, *row);
            }
            assert_eq!(cursor.next(&mut found).unwrap(), expected.len() > 200);
        }
    }
}

struct AtLeast([usize; 1], Value);

impl ScanFilter for AtLeast {
    fn positions(&self) -> &[usize] {
        &self.0
    }

    fn verdict(&self, statistics: &[Statistics]) -> Verdict {
        match &statistics[0] {
            Statistics { max: Some(max), .. } if *max < self.1 => Verdict::NoRows,
            Statistics { min: Some(min), null_count: 0, .. } if *min >= self.1 => Verdict::AllRows,
            _ => Verdict::SomeRows,
        }
    }

    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError> {
        Ok(BooleanBuffer::collect_bool(row_count, |row| value_at(&columns[0], row) >= self.1))
    }
}

fn model_diff(from: &Model, to: &Model) -> Vec<[Option<Row>; 2]> {
    let keys: std::collections::BTreeSet<_> = from.keys().chain(to.keys()).collect();
    keys.into_iter().map(|key| [from.get(key).cloned(), to.get(key).cloned()]).filter(|[from, to]| from != to).collect()
}

fn table_diff(from: &Table, to: &Table) -> Vec<[Option<Row>; 2]> {
    let mut changes = Vec::new();
    for batch in Diff::new(Some(from), Some(to)).unwrap().batches().unwrap().map(Result::unwrap) {
        let side = |columns: &[ArrayRef], present: bool, row| {
            present.then(|| columns[..4].iter().map(|column| value_at(column, row)).collect())
        };
        changes.extend((0..batch.row_count()).map(|row| {
            [side(&batch.from, batch.in_from.value(row), row), side(&batch.to, batch.in_to.value(row), row)]
        }));
    }
    changes
}

fn play(seed: u64, key_count: i64, steps: usize) {
    println!("seed {seed}");
    let mut game = Game {
        random: StdRng::seed_from_u64(seed),
        key_count,
        shelf: Shelf::new(),
        table: orders(&[0, 1]),
        model: Model::new(),
    };
    let mut versions = vec![(game.table.clone(), Model::new())];
    for _ in 0..steps {
        if game.random.random_ratio(2, 5) {
            game.write_rows()
        } else {
            game.load()
        }
        if game.random.random() {
            game.table = game.shelf.store(&game.table);
            if game.random.random() {
                game.table
                    .settle(&mut game.random.random_range(0..2 * key_count as u64), &game.shelf.writer())
                    .unwrap();
            }
        }
        game.check_reads();
        let (earlier, its_model) = versions.choose(&mut game.random).unwrap();
        assert_eq!(table_diff(earlier, &game.table), model_diff(its_model, &game.model));
        versions.push((game.table.clone(), game.model.clone()));
    }
}

#[test]
fn small_tables_agree_with_the_model() {
    (0..12).for_each(|seed| play(seed, 90, 70));
}

#[test]
fn tables_with_patched_and_sparse_groups_agree_with_the_model() {
    play(1, 18_000, 14);
}

#[test]
fn keyless_tables_agree_with_a_multiset() {
    for seed in 0..10 {
        let mut game = Game {
            random: StdRng::seed_from_u64(seed),
            key_count: 2,
            shelf: Shelf::new(),
            table: orders(&[]),
            model: Model::new(),
        };
        let mut model: Vec<Row> = Vec::new();
        for _ in 0..20 {
            let mode = *[LoadMode::Insert, LoadMode::Replace].choose(&mut game.random).unwrap();
            let rows: Vec<_> = (0..game.random.random_range(0..150)).map(|_| game.random_row()).collect();
            let (table, counts) = game.shelf.load(&game.table, mode, &[0, 1, 2, 3], &rows).unwrap();
            let new_model = if mode == LoadMode::Replace { rows } else { [model.clone(), rows].concat() };
            let (mut found, mut expected) = (all_rows(&table), new_model.clone());
            if mode == LoadMode::Replace {
                [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort());
            }
            assert_eq!(found, expected, "seed {seed}");

            let mut surplus = BTreeMap::<&Row, i64>::new();
            model.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
            new_model.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
            let copies = |(row, count): (&&Row, &i64)| {
                vec![[*count < 0, *count > 0].map(|has| has.then(|| (*row).clone())); count.unsigned_abs() as usize]
            };
            let (mut expected, mut found): (Vec<_>, _) =
                (surplus.iter().flat_map(copies).collect(), table_diff(&game.table, &table));
            [&mut expected, &mut found].into_iter().for_each(|changes| changes.sort());
            assert_eq!(found, expected, "seed {seed}");
            assert_eq!(counts.added + counts.removed, expected.len() as u64, "only rows that differ are stored");
            game.table = game.shelf.store(&table);
            model = all_rows(&game.table);
        }
    }
}

#[test]
fn a_repeated_key_is_refused_with_its_origin_even_across_spills() {
    let row = |id: i64| vec![Value::from("n"), id.into(), Value::Null, Value::Null];
    let (shelf, mut rows): (_, Vec<_>) = (Shelf::new(), (0..500).rev().map(row).collect());
    rows.push(row(499));
    let error = shelf.load(&orders(&[0, 1]), LoadMode::Insert, &[0, 1, 2, 3], &rows).err().unwrap();
    assert!(
        matches!(&error, Error::DuplicateKey { origin: Some(500), values, .. } if *values == ["n", "499"]),
        "{error:?}"
    );
}
