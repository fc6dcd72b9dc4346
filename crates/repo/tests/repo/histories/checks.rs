//! What the repository gives, against what the model says.

use std::collections::{BTreeMap, BTreeSet};

use coppice_repo::{Commit, Revision, Root, TableDelta, TableHistory};
use coppice_table::{Diff, KeyRange, Table};
use coppice_types::value_at;

use super::edits::{columns_of, row_of};
use super::model::{self, Cell, Database, Row};
use super::{Node, World};
use crate::support::key_of;

fn counted(rows: impl IntoIterator<Item = Row>) -> BTreeMap<Row, usize> {
    let mut counts = BTreeMap::new();
    rows.into_iter().for_each(|row| *counts.entry(row).or_default() += 1);
    counts
}

fn rows_of(table: &Table) -> BTreeMap<Row, usize> {
    let batches = table.sorted_batches(&(0..table.schema().columns.len()).collect::<Vec<_>>()).unwrap();
    let rows = batches.map(Result::unwrap).flat_map(|batch| (0..batch.row_count).map(move |row| batch.row(row)));
    counted(rows.map(|values| row_of(table.schema(), &values)))
}

/// Shows only where they differ.
fn assert_same_rows(found: &BTreeMap<Row, usize>, expected: &BTreeMap<Row, usize>, what: &str) {
    let only = |rows: &BTreeMap<Row, usize>, other: &BTreeMap<Row, usize>| -> Vec<(Row, usize)> {
        rows.clone().into_iter().filter(|(row, count)| other.get(row) != Some(count)).take(5).collect()
    };
    assert!(found == expected, "{what}: found {:?}, expected {:?}", only(found, expected), only(expected, found));
}

pub fn check_root(root: &Root, expected: &Database) {
    let names: BTreeSet<_> = expected.values().map(|table| table.name.as_str()).collect();
    assert_eq!(root.table_names().collect::<BTreeSet<_>>(), names);
    for expected in expected.values() {
        let table = root.existing_table(&expected.name).unwrap();
        assert_eq!(columns_of(table.schema()), expected.columns);
        assert_same_rows(&rows_of(&table), &expected.rows, &expected.name);
        for (index, definition) in table.schema().indexes.iter().enumerate() {
            let positions: Vec<_> = (0..expected.columns.len()).collect();
            let mut cursor = table.cursor(Some(index), KeyRange::all(), false, &positions).unwrap();
            let (mut values, mut rows) = (Vec::new(), Vec::new());
            while cursor.next(&mut values).unwrap() {
                rows.push(values.clone());
            }
            assert!(rows.is_sorted_by_key(|values| &values[table.schema().positions(&definition.columns)[0]]));
            let rows = counted(rows.iter().map(|values| row_of(table.schema(), values)));
            assert_same_rows(&rows, &expected.rows, &definition.name);
        }
    }
}

/// `keys` limits what is expected.
fn check_diff(
    diff: &Diff,
    tables: [Option<&Table>; 2],
    expected: [Option<&model::Table>; 2],
    keys: &dyn Fn(Cell) -> bool,
) {
    let nothing = model::Table::default();
    let expected = expected[0].unwrap_or(&nothing).diff(expected[1].unwrap_or(&nothing));
    let batches: Vec<_> = diff.batches().unwrap().map(Result::unwrap).collect();
    let without_nulls = |row: Row| row.into_iter().filter(|(_, cell)| cell.is_some()).collect();
    for (side, expected) in expected.into_iter().enumerate() {
        let found = batches.iter().flat_map(|batch| {
            let (columns, present) = [(&batch.from, &batch.in_from), (&batch.to, &batch.in_to)][side];
            let values = |row| columns.iter().map(|column| value_at(column, row)).collect::<Vec<_>>();
            present.set_indices().map(move |row| row_of(tables[side].unwrap().schema(), &values(row)))
        });
        let expected = expected.into_iter().filter(|row| keys(row[&0]));
        assert_same_rows(&counted(found.map(without_nulls)), &counted(expected.map(without_nulls)), "diff");
    }
}

pub fn check_deltas(from: &Node, to: &Node) {
    let [old, new] = [from, to].map(|node| Revision::of(node.commit.clone()).unwrap());
    let listed = TableDelta::between(&old, &new).unwrap();
    for id in from.database.keys().chain(to.database.keys()).collect::<BTreeSet<_>>() {
        let expected = [from, to].map(|node| node.database.get(id).map(|table| &**table));
        let name = &expected[1].or(expected[0]).unwrap().name;
        let delta = TableDelta::of_table(&old, &new, name).unwrap();
        check_diff(delta.diff().unwrap(), [delta.from_table(), delta.to_table()], expected, &|_| true);
        assert!(expected[0] == expected[1] || listed.iter().any(|delta| delta.name() == name));
    }
}

impl World {
    /// Of the rows of a keyed table whose keys lie in a range, down the first parents of `head`.
    pub fn check_history(&self, head: &Node, id: u32, keys: std::ops::Range<i64>) {
        let (root, name) = (head.commit.root().unwrap(), &head.database[&id].name);
        let span = KeyRange { start: key_of(keys.start), end: key_of(keys.end) };
        let ranges = vec![if keys.end == keys.start + 1 { KeyRange::prefix(&span.start) } else { span }];
        let mut history = TableHistory::new(&root, name, ranges.clone()).unwrap();
        let is_wanted = |key: Cell| keys.contains(&key.unwrap());
        let mut node = head;
        while let Some(parent) = node.commit.parent(0).unwrap() {
            let parent = self.node(&parent);
            let expected = [parent, node].map(|node| node.database.get(&id).map(|table| &**table));
            let mut rows = expected[1].map(|table| table.rows.clone());
            rows.iter_mut().for_each(|rows| rows.retain(|row, _| is_wanted(row[&0])));
            assert_eq!(history.rows_at(&node.commit).unwrap().as_ref().map(rows_of), rows);
            let same = || [(); 2].map(|()| Some(root.existing_table(name).unwrap()));
            let [from, to] = history.change_by(&node.commit).unwrap().unwrap_or_else(same);
            let tables = [from.as_ref(), to.as_ref()];
            check_diff(&Diff::new(tables[0], tables[1]).unwrap(), tables, expected, &is_wanted);
            node = parent;
        }
        let blame = TableHistory::new(&root, name, ranges).unwrap().blame(head.commit.clone()).unwrap();
        let found = blame.into_batches().unwrap().flat_map(|batch| batch.unwrap().1);
        let present = head.database[&id].rows.keys().map(|row| row[&0]).filter(|key| is_wanted(*key));
        assert_eq!(found.collect::<Vec<_>>(), present.map(|key| self.last_change(head, id, key)).collect::<Vec<_>>());
    }

    /// Follows the first parent that has the same row.
    fn last_change(&self, node: &Node, id: u32, key: Cell) -> Commit {
        let cells = |node: &Node| -> Option<Row> {
            let (row, _) = node.database.get(&id)?.rows.range(Row::from([(0, key)])..).next()?;
            (row[&0] == key).then(|| row.clone().into_iter().filter(|(_, cell)| cell.is_some()).collect())
        };
        let mut parents = node.commit.parents().unwrap().into_iter().map(|parent| self.node(&parent));
        let same = parents.find(|parent| cells(parent) == cells(node));
        same.map_or(node.commit.clone(), |parent| self.last_change(parent, id, key))
    }
}
