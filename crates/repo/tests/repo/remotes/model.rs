//! Clones of every kind commit, push, pull and collect garbage at random, beside a plain model.

use std::collections::BTreeMap;

use coppice_repo::Error;

use super::*;

/// Each clone writes rows of its own, so a history is told by how many edits of each clone it has.
type Version = [usize; CLONES];
const CLONES: usize = 4;

fn rows_of(edits: &[Vec<Vec<(i64, i64)>>], version: Version) -> Vec<(i64, i64)> {
    let mut rows = BTreeMap::new();
    for (id, amount) in edits.iter().zip(version).flat_map(|(own, count)| own[..count].concat()) {
        *rows.entry(id).or_default() += amount;
    }
    rows.into_iter().collect()
}

fn run(seed: u64) {
    let (wire, mut random) = (Wire::new(), StdRng::seed_from_u64(seed));
    let mut disks = [(); CLONES].map(|()| SimulatedDisk::new());
    let mut clones = vec![wire.founder_on(&disks[0])];
    push(&clones[0]).unwrap();
    let kinds = [lazy(), shallow(1), CloneOptions { is_lazy: true, ..shallow(2) }];
    clones.extend(kinds.iter().zip(&disks[1..]).map(|(kind, disk)| wire.clone_on(disk, kind).unwrap()));
    let (mut edits, mut versions, mut remote) =
        (vec![Vec::new(); CLONES], [Version::default(); CLONES], Version::default());
    // Counts the pushes that moved the remote, and how many of them each clone has merged.
    let (mut push_count, mut merged) = (0, [0; CLONES]);
    let mut remote_head = clones[0].snapshot("main").unwrap().head().unwrap().id();
    for step in 0..110 {
        let own = random.random_range(0..CLONES);
        let (clone, first_id) = (clones[own].clone(), own as i64 * 1_000_000);
        match random.random_range(0..10) {
            0..=2 => {
                let id = first_id + random.random_range(0..5) * 1000;
                commit_row(&clone, id, 1);
                edits[own].push(vec![(id, 1)]);
            }
            3 => edits[own].push(commit_noise(&clone, first_id + step * 1000 + 1..first_id + step * 1000 + 300)),
            4 | 5 => {
                assert!(!matches!(pull(&clone).unwrap(), MergeOutcome::Stopped(_)));
                (versions[own], merged[own]) = (std::array::from_fn(|n| versions[own][n].max(remote[n])), push_count);
                if random.random() {
                    continue;
                }
            }
            6 => collect(&clone),
            7 => {
                disks[own] = disks[own].rebooted(&mut random);
                clones[own] = wire.open(&disks[own]).unwrap();
            }
            8 => clone.prefetch("main", "HEAD", &[], UNWATCHED).unwrap(),
            _ => drop(fetch(&clone).unwrap()),
        }
        versions[own][own] = edits[own].len();
        let snapshot = clones[own].snapshot("main").unwrap();
        if random.random() {
            match push(&clones[own]) {
                Ok(updates) => {
                    let head = snapshot.head().unwrap().id();
                    assert_eq!((merged[own], updates.is_empty()), (push_count, head == remote_head), "seed {seed}");
                    push_count += updates.len();
                    (remote, remote_head, merged[own]) = (versions[own], head, push_count);
                }
                Err(error) => assert!(matches!(error, Error::RemoteIsAhead(_)) && merged[own] < push_count, "{error}"),
            }
        }
        assert_eq!(
            pairs(snapshot.working_root().unwrap(), "t"),
            rows_of(&edits, versions[own]),
            "seed {seed}, step {step}"
        );
    }
    assert!(push_count > 8, "too few pushes to merge any indexes");
    let fresh = wire.clone_with(&CloneOptions::default());
    assert_eq!(pairs(fresh.snapshot("main").unwrap().working_root().unwrap(), "t"), rows_of(&edits, remote));
    assert_eq!([assert_sound(&fresh), assert_sound(&clones[0])], [0, 0]);
    clones.iter().for_each(|clone| _ = assert_sound(clone));
}

#[test]
fn clones_that_push_and_pull_at_random_agree_with_the_model() {
    (0..2).for_each(run);
}
