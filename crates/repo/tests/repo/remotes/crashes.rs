//! Cuts the power at every step of a push, a fetch and a clone.

use super::*;

fn rows_of_clone(wire: &Wire) -> Result<Vec<Vec<Value>>> {
    rows_at(&wire.clone_on(&SimulatedDisk::new(), &CloneOptions::default())?, "HEAD", "t")
}

/// Calls `attempt` with ever more steps until it is acknowledged, and counts the outcomes that are not sound.
fn count_faults(mut attempt: impl FnMut(usize) -> (bool, bool)) -> usize {
    let mut fault_count = 0;
    for steps in 0.. {
        let (is_acknowledged, is_sound) = attempt(steps);
        fault_count += usize::from(!is_sound);
        if is_acknowledged {
            assert!(steps > 5, "there was nothing to interrupt");
            break;
        }
    }
    fault_count
}

fn faults_of_a_push(ignores_syncs: bool) -> usize {
    let (wire, disk, mut random) = (Wire::new(), SimulatedDisk::new(), StdRng::seed_from_u64(1));
    let pusher = wire.founder_on(&disk);
    // The push under test is the one that merges the indexes.
    for id in 0..7 {
        commit_row(&pusher, id, 1);
        push(&pusher).unwrap();
    }
    let before = rows_at(&pusher, "HEAD", "t").unwrap();
    commit_noise(&pusher, 100..400);
    let after = rows_at(&pusher, "HEAD", "t").unwrap();
    count_faults(|steps| {
        let doomed = Wire::to(wire.disk.rebooted(&mut random));
        doomed.disk.cut_power_after(steps);
        if ignores_syncs {
            doomed.disk.ignore_syncs();
        }
        let local = disk.rebooted(&mut random);
        let is_acknowledged = push(&doomed.open(&local).unwrap()).is_ok();
        let found = Wire::to(doomed.disk.rebooted(&mut random));
        let is_whole = rows_of_clone(&found).is_ok_and(|rows| rows == after || (!is_acknowledged && rows == before));
        let recovers =
            push(&found.open(&local).unwrap()).is_ok() && rows_of_clone(&found).is_ok_and(|rows| rows == after);
        (is_acknowledged, is_whole && recovers)
    })
}

#[test]
fn a_power_cut_at_the_remote_leaves_it_before_or_after_the_push() {
    assert_eq!(faults_of_a_push(false), 0);
    assert!(faults_of_a_push(true) > 0, "the simulation missed the lost syncs");
}

#[test]
fn a_power_cut_during_a_fetch_or_a_clone_leaves_a_sound_repository_that_can_try_again() {
    for kind in [CloneOptions::default(), CloneOptions { is_lazy: true, ..shallow(1) }] {
        let (wire, disk, mut random) = (Wire::new(), SimulatedDisk::new(), StdRng::seed_from_u64(2));
        let founder = wire.founder();
        commit_noise(&founder, 0..300);
        push(&founder).unwrap();
        let before = rows_at(&wire.clone_on(&disk, &kind).unwrap(), "HEAD", "t").unwrap();
        commit_noise(&founder, 1000..1300);
        push(&founder).unwrap();
        let after = rows_at(&founder, "HEAD", "t").unwrap();
        let is_done = |repository: &Repository| {
            collect(repository);
            rows_at(repository, "origin/main", "t").unwrap() == after && repository.verify().unwrap().faults.is_empty()
        };
        let fetching = count_faults(|steps| {
            let doomed = disk.rebooted(&mut random);
            doomed.cut_power_after(steps);
            let is_acknowledged = fetch(&wire.open(&doomed).unwrap()).is_ok();
            let found = wire.open(&doomed.rebooted(&mut random)).unwrap();
            assert_sound(&found);
            let rows = rows_at(&found, "origin/main", "t").unwrap();
            let is_whole = rows == after || (!is_acknowledged && rows == before);
            (is_acknowledged, is_whole && fetch(&found).is_ok() && is_done(&found))
        });
        let cloning = count_faults(|steps| {
            let doomed = SimulatedDisk::new();
            doomed.cut_power_after(steps);
            let is_acknowledged = wire.clone_on(&doomed, &kind).is_ok();
            let found = doomed.rebooted(&mut random);
            (
                is_acknowledged,
                is_done(&if is_acknowledged { wire.open(&found) } else { wire.clone_on(&found, &kind) }.unwrap()),
            )
        });
        assert_eq!([fetching, cloning], [0, 0]);
    }
}
