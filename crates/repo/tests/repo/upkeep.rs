use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use coppice_repo::{GcOptions, Repository, ResetMode};
use coppice_table::{Index, KeyRange};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::support::*;

const IDS: i64 = 1500;

struct World {
    folder: TempDir,
    repository: Repository,
    random: StdRng,
    rows: BTreeMap<i64, i64>,
    committed: BTreeMap<i64, i64>,
}

impl World {
    fn new(seed: u64) -> Self {
        let folder = TempDir::new().unwrap();
        let repository = Repository::init(folder.path(), &author(), "main").unwrap();
        let mut schema = pairs_schema();
        schema.indexes.push(Index { name: "by_value".to_owned(), columns: vec![schema.columns[1].id], unique: false });
        create(&repository, "t", schema).unwrap();
        commit_all(&mut begin(&repository)).unwrap();
        Self { folder, repository, random: StdRng::seed_from_u64(seed), rows: [].into(), committed: [].into() }
    }

    fn write(&mut self, row_count: usize) {
        let mut transaction = begin(&self.repository);
        for _ in 0..row_count {
            let (id, amount) = (self.random.random_range(0..IDS), self.random.random_range(1..9));
            if amount == 1 && self.rows.remove(&id).is_some() {
                let row = transaction.lock_row("t", &key_of(id)).unwrap().unwrap();
                transaction.delete_row("t", &row).unwrap();
            } else {
                add(&mut transaction, "t", id, amount).unwrap();
                *self.rows.entry(id).or_default() += amount;
            }
        }
        transaction.commit().unwrap();
    }

    /// Any saving of the working set turns the overlay into a run.
    fn flush(&mut self) {
        create(&self.repository, &format!("other_{}", self.random.random::<u64>()), pairs_schema()).unwrap();
    }

    fn disturb(&mut self) {
        match self.random.random_range(0..20) {
            0 => {
                commit_all(&mut begin(&self.repository)).unwrap();
                self.committed = self.rows.clone();
            }
            1 => {
                begin(&self.repository).operate_and_commit(|draft| draft.reset(ResetMode::Hard, "HEAD")).unwrap();
                self.rows = self.committed.clone();
            }
            2 => drop(self.repository.collect_garbage(&GcOptions::default()).unwrap()),
            3..=5 => self.write(20),
            _ => {
                self.write(60);
                self.flush();
            }
        }
    }

    fn check(&self, repository: &Repository, context: &str) {
        let (root, mut expected) = (begin(repository).root().unwrap(), Vec::from_iter(self.rows.clone()));
        assert_eq!(pairs(&root, "t"), expected, "{context}");
        let mut by_value = root.existing_table("t").unwrap().cursor(Some(0), KeyRange::all(), false, &[0, 1]).unwrap();
        let (mut row, mut found) = (Vec::new(), Vec::new());
        while by_value.next(&mut row).unwrap() {
            found.push((row[0].as_integer().unwrap() as i64, row[1].as_integer().unwrap() as i64));
        }
        expected.sort_by_key(|&(id, value)| (value, id));
        assert_eq!(found, expected, "{context}");
    }

    fn part_count(&self) -> usize {
        begin(&self.repository).root().unwrap().existing_table("t").unwrap().scan(&[], vec![]).unwrap().part_count()
    }
}

#[test]
fn whatever_happens_during_a_compaction_is_kept() {
    for seed in 0..4 {
        let world = RefCell::new(World::new(seed));
        let (repository, disturbances) = (world.borrow().repository.clone(), Cell::new(0));
        for round in 0..8 {
            world.borrow_mut().write(300);
            // It is asked in the middle of each rewrite.
            let is_stopping = || {
                world.borrow_mut().disturb();
                disturbances.set(disturbances.get() + 1);
                false
            };
            repository.keep_up(Duration::ZERO, &is_stopping).unwrap();
            world.borrow().check(&repository, &format!("seed {seed}, round {round}"));
        }
        let world = world.into_inner();
        assert!(disturbances.get() > 0);
        world.check(&Repository::open(world.folder.path()).unwrap(), &format!("seed {seed}, opened again"));
        assert!(repository.verify().unwrap().faults.is_empty());
    }
}

#[test]
fn a_table_at_rest_becomes_one_run_and_a_transaction_in_flight_goes_on() {
    let mut world = World::new(0);
    for row_count in [2000, 100] {
        world.write(row_count);
        world.flush();
    }
    let mut in_flight = begin(&world.repository);
    add(&mut in_flight, "t", IDS, 7).unwrap();
    world.repository.keep_up(Duration::MAX, &|| false).unwrap();
    assert_eq!(world.part_count(), 2);
    world.repository.keep_up(Duration::ZERO, &|| false).unwrap();
    assert_eq!(world.part_count(), 1);
    in_flight.commit().unwrap();
    world.rows.insert(IDS, 7);
    world.check(&world.repository, "after upkeep");
}
