use std::sync::{Arc, Barrier};

use coppice_repo::{Error, GcOptions, Repository, ResetMode};
use coppice_table::{ForeignKey, Index, KeyRange, ReferentialAction};
use coppice_types::Value;
use tempfile::TempDir;

use crate::support::*;

fn with_counters() -> (TempDir, Repository) {
    let folder = TempDir::new().unwrap();
    let repository = Repository::init(folder.path(), &author(), "main").unwrap();
    let mut schema = pairs_schema();
    schema.indexes.push(Index { name: "by_value".to_owned(), columns: vec![schema.columns[1].id], unique: false });
    create(&repository, "t", schema).unwrap();
    let mut transaction = begin(&repository);
    (1..=2).for_each(|id| add(&mut transaction, "t", id, 0).unwrap());
    commit_all(&mut transaction).unwrap();
    (folder, repository)
}

fn committed(repository: &Repository, table: &str) -> Vec<(i64, i64)> {
    pairs(&begin(repository).root().unwrap(), table)
}

#[test]
fn increments_from_threads_and_processes_all_count_through_commits_and_gc() {
    let (folder, repository) = with_counters();
    let other_process = Repository::open(folder.path()).unwrap();
    std::thread::scope(|scope| {
        for repository in [&repository, &repository, &repository, &other_process] {
            scope.spawn(move || {
                for _ in 0..40 {
                    let mut transaction = begin(repository);
                    while let Err(error) = add(&mut transaction, "t", 1, 1).and_then(|()| transaction.commit()) {
                        assert!(matches!(error, Error::WriteConflict(_)), "{error}");
                        transaction.roll_back();
                    }
                }
            });
        }
        for _ in 0..5 {
            commit_all(&mut begin(&repository)).unwrap();
            other_process.collect_garbage(&GcOptions::default()).unwrap();
        }
    });
    assert_eq!(committed(&Repository::open(folder.path()).unwrap(), "t"), [(1, 160), (2, 0)]);
    assert!(repository.verify().unwrap().faults.is_empty());
}

#[test]
fn reads_keep_their_snapshot_and_writes_see_the_latest_row() {
    let (_folder, repository) = with_counters();
    let (mut reader, mut writer) = (begin(&repository), begin(&repository));
    reader.root().unwrap();
    (1..=2).for_each(|id| add(&mut writer, "t", id, 10).unwrap());
    writer.commit().unwrap();
    add(&mut reader, "t", 1, 1).unwrap();
    assert_eq!(pairs(&reader.root().unwrap(), "t"), [(1, 11), (2, 0)]);

    let table = reader.root().unwrap().existing_table("t").unwrap();
    let (mut by_value, mut row, mut found) =
        (table.cursor(Some(0), KeyRange::all(), false, &[0, 1]).unwrap(), Vec::new(), Vec::new());
    while by_value.next(&mut row).unwrap() {
        found.push(row.clone());
    }
    assert_eq!(found, [[2_i64, 0], [1, 11]].map(|row| row.map(Value::from)));
    reader.commit().unwrap();
    assert_eq!(committed(&repository, "t"), [(1, 11), (2, 10)]);
}

#[test]
fn a_deadlock_fails_exactly_one_side() {
    let (_folder, repository) = with_counters();
    let barrier = Barrier::new(2);
    let cross = |first, second| {
        let mut transaction = begin(&repository);
        add(&mut transaction, "t", first, 1)?;
        barrier.wait();
        add(&mut transaction, "t", second, 1).and_then(|()| transaction.commit())
    };
    let results = std::thread::scope(|scope| {
        [scope.spawn(|| cross(1, 2)), scope.spawn(|| cross(2, 1))].map(|thread| thread.join().unwrap())
    });
    assert!(matches!(results, [Ok(()), Err(Error::Deadlock)] | [Err(Error::Deadlock), Ok(())]), "{results:?}");
    assert_eq!(committed(&repository, "t"), [(1, 1), (2, 1)]);
}

#[test]
fn a_commit_or_gc_spares_open_transactions_and_a_reset_fails_them() {
    let (_folder, repository) = with_counters();
    let (mut open, mut other) = (begin(&repository), begin(&repository));
    add(&mut open, "t", 1, 5).unwrap();
    add(&mut other, "t", 2, 7).unwrap();
    commit_all(&mut other).unwrap();
    repository.collect_garbage(&GcOptions::default()).unwrap();
    open.commit().unwrap();
    assert_eq!(committed(&repository, "t"), [(1, 5), (2, 7)]);

    add(&mut open, "t", 1, 5).unwrap();
    other.operate_and_commit(|draft| draft.reset(ResetMode::Hard, "HEAD")).unwrap();
    assert!(matches!(open.commit(), Err(Error::WriteConflict(_))));
    assert_eq!(committed(&repository, "t"), [(1, 0), (2, 7)]);
}

#[test]
fn foreign_keys_lock_the_parent_and_cascade() {
    let (_folder, repository) = with_counters();
    let mut schema = pairs_schema();
    schema.foreign_keys.push(ForeignKey {
        name: "parent".to_owned(),
        columns: vec![schema.columns[1].id],
        parent_table: "t".to_owned(),
        parent_columns: vec!["id".to_owned()],
        on_delete: ReferentialAction::Cascade,
        on_update: ReferentialAction::Restrict,
    });
    create(&repository, "child", schema).unwrap();
    let (mut inserter, mut deleter) = (begin(&repository), repository.begin("main", Arc::new(Impatient)).unwrap());
    assert!(matches!(add(&mut inserter, "child", 10, 3), Err(Error::Violation(_))));
    [(10, 1), (11, 1), (12, 2)].into_iter().for_each(|(id, parent)| add(&mut inserter, "child", id, parent).unwrap());
    assert!(matches!(deleter.lock_row("t", &key_of(1)), Err(Error::LockTimeout)));
    inserter.commit().unwrap();

    let parent = deleter.lock_row("t", &key_of(1)).unwrap().unwrap();
    assert!(matches!(
        deleter.update_row("t", &parent, vec![9_i64.into(), 0_i64.into()]),
        Err(Error::RowIsReferenced { .. })
    ));
    deleter.delete_row("t", &parent).unwrap();
    deleter.commit().unwrap();
    assert_eq!((committed(&repository, "t"), committed(&repository, "child")), (vec![(2, 0)], vec![(12, 2)]));
}

#[test]
fn a_closed_repository_takes_no_write() {
    let (folder, repository) = with_counters();
    let mut in_flight = begin(&repository);
    add(&mut in_flight, "t", 1, 5).unwrap();
    repository.close();
    assert!(matches!(in_flight.commit(), Err(Error::Closed)));
    assert_eq!(committed(&Repository::open(folder.path()).unwrap(), "t"), [(1, 0), (2, 0)]);
}
