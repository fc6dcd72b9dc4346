//! Cuts the power at every step of a working day.

use std::sync::Arc;

use coppice_repo::{GcOptions, LoadMode, MergeOptions, Repository, Result};
use coppice_table::{Batch, Column, Schema};
use coppice_types::{SqlType, Value};
use rand::prelude::*;

use crate::simulated_disk::SimulatedDisk;
use crate::support::*;

fn write(repository: &Repository, branch: &str, ids: [i64; 2], commits: bool) -> Result<()> {
    let mut transaction = repository.begin(branch, Arc::new(PlainHost))?;
    ids.into_iter().try_for_each(|id| add(&mut transaction, "t", id, 1))?;
    if commits { commit_all(&mut transaction) } else { transaction.commit() }
}

/// Large enough to go to a pack of its own.
fn import(repository: &Repository) -> Result<()> {
    let (mut transaction, mut random) = (begin(repository), StdRng::seed_from_u64(0));
    let row = |id: i64| {
        let mut contents = vec![0; 70_000];
        random.fill_bytes(&mut contents);
        vec![id.into(), id.into(), Value::from(contents)]
    };
    let rows: Vec<_> = (0..5).map(row).collect();
    let mut load = transaction.begin_load("files", LoadMode::Insert, &[0, 1, 2])?;
    load.push(Batch::from_rows([&SqlType::BIGINT, &SqlType::BIGINT, &SqlType::LONGBLOB], &rows), None)?;
    transaction.finish_load("files", load)?;
    transaction.commit()
}

const DAY: [fn(&Repository) -> Result<()>; 9] = [
    |repository| write(repository, "main", [1, 2], false),
    import,
    |repository| write(repository, "main", [2, 3], true),
    |repository| begin(repository).operate_and_commit(|draft| draft.create_branch("side", "HEAD", false)),
    |repository| write(repository, "side", [1, 4], true),
    |repository| write(repository, "main", [3, 5], true),
    |repository| {
        begin(repository).operate_and_commit(|draft| draft.merge("side", &author(), &MergeOptions::default())).map(drop)
    },
    |repository| write(repository, "side", [4, 6], false),
    |repository| repository.collect_garbage(&GcOptions::default()).map(drop),
];

type Rows = Vec<(i64, i64)>;

/// Each branch's number of commits, and its working rows.
fn observe(repository: &Repository) -> Vec<(usize, [Rows; 2])> {
    let main = repository.snapshot("main").unwrap();
    let snapshots = main.branches().unwrap().into_iter().map(|branch| main.on_branch(&branch.name).unwrap());
    snapshots
        .map(|snapshot| {
            (
                snapshot.log(&["HEAD"]).unwrap().count(),
                ["t", "files"].map(|table| pairs(snapshot.working_root().unwrap(), table)),
            )
        })
        .collect()
}

fn morning() -> (SimulatedDisk, Repository) {
    let disk = SimulatedDisk::new();
    let repository = Repository::init_on(Arc::new(disk.clone()), &author(), "main").unwrap();
    let mut files = pairs_schema();
    files.columns.push(Column::new("contents", SqlType::LONGBLOB));
    [("t", pairs_schema()), ("files", files)]
        .into_iter()
        .for_each(|(name, schema): (_, Schema)| create(&repository, name, schema).unwrap());
    (disk, repository)
}

/// How many crashes lost an acknowledged write, kept half of another, or left damage.
fn count_faults(ignores_syncs: bool) -> usize {
    let (mut disk, repository) = morning();
    let (mut random, mut fault_count) = (StdRng::seed_from_u64(1), 0);
    let mut before = observe(&repository);
    for (number, action) in DAY.iter().enumerate() {
        let start = disk.rebooted(&mut random);
        let step_count = disk.step_count();
        let whole = Repository::open_on(Arc::new(disk.clone())).unwrap();
        action(&whole).unwrap();
        let after = observe(&whole);
        for steps in 0..=disk.step_count() - step_count + 3 {
            let doomed = start.rebooted(&mut random);
            doomed.cut_power_after(steps);
            if ignores_syncs {
                doomed.ignore_syncs();
            }
            let is_acknowledged = action(&Repository::open_on(Arc::new(doomed.clone())).unwrap()).is_ok();
            for _ in 0..if ignores_syncs { 1 } else { 4 } {
                let is_sound = Repository::open_on(Arc::new(doomed.rebooted(&mut random))).is_ok_and(|found| {
                    found.verify().is_ok_and(|verified| verified.faults.is_empty())
                        && (observe(&found) == after || (!is_acknowledged && observe(&found) == before))
                        && write(&found, "main", [8, 9], false).is_ok()
                });
                if !is_sound {
                    println!("action {number}, cut after {steps} steps");
                    fault_count += 1;
                }
            }
        }
        (disk, before) = (disk.rebooted(&mut random), after);
    }
    fault_count
}

#[test]
fn no_power_cut_loses_an_acknowledged_write_or_keeps_half_of_another() {
    assert_eq!(count_faults(false), 0);
}

#[test]
fn the_simulation_notices_missing_syncs() {
    assert!(count_faults(true) > 0);
}
