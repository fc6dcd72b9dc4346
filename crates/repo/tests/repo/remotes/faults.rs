//! Damaged remotes, failing wires and races.

use coppice_remote::{Address, Link};
use coppice_repo::Error;

use super::*;

#[test]
fn an_altered_truncated_or_missing_file_is_named_and_leaves_the_repository_whole() {
    let (wire, disk, mut random) = (Wire::new(), SimulatedDisk::new(), StdRng::seed_from_u64(0));
    let founder = wire.founder();
    push(&founder).unwrap();
    wire.clone_on(&disk, &CloneOptions::default()).unwrap();
    let old_files = wire.disk.list().unwrap();
    commit_noise(&founder, 0..500);
    push(&founder).unwrap();
    let names: Vec<_> =
        wire.disk.list().unwrap().into_iter().filter(|name| name == "refs" || !old_files.contains(name)).collect();
    assert_eq!(names.len(), 4, "a pack, a bundle, an index and the refs");
    for name in names {
        let whole = wire.get(&name, 0..u64::MAX).unwrap();
        let flipped = |place: usize| {
            let mut bytes = whole.to_vec();
            bytes[place] ^= 4;
            Some(Bytes::from(bytes))
        };
        let mut damages: Vec<_> = (12..whole.len()).step_by(whole.len() / 12).map(flipped).collect();
        damages.extend([0, whole.len() / 2, whole.len() - 1].map(|length| Some(whole.slice(..length))));
        damages.extend((name != "refs").then_some(None));
        for damage in damages {
            let damaged = Wire::to(wire.disk.rebooted(&mut random));
            damage.map_or_else(|| damaged.disk.remove(&name).unwrap(), |bytes| damaged.put(&name, bytes).unwrap());
            let lazy_read =
                damaged.clone_on(&SimulatedDisk::new(), &lazy()).and_then(|clone| rows_at(&clone, "HEAD", "t"));
            let clone = damaged.open(&disk.rebooted(&mut random)).unwrap();
            for error in [fetch(&clone).unwrap_err(), lazy_read.unwrap_err()] {
                assert!(error.to_string().contains(&name), "{error} for {name}");
            }
            assert_eq!((assert_sound(&clone), rows_at(&clone, "origin/main", "t").unwrap().len()), (0, 0));
            damaged.put(&name, whole.clone()).unwrap();
            fetch(&clone).unwrap();
            assert_eq!(rows_at(&clone, "origin/main", "t").unwrap().len(), 500);
        }
    }
}

#[test]
fn a_record_with_right_checksums_and_other_contents_is_refused() {
    let chunk = coppice_store::Parcel::of_pages(vec![1], &[b"true".to_vec()], Default::default()).unwrap();
    let forged = coppice_store::Parcel::of_pages(vec![1], &[b"fake".to_vec()], Default::default()).unwrap();
    // The true identity, with the frames and the page of the forgery, sealed again.
    let (directory_bytes, identity_bytes) = (chunk.outline().directory_bytes, 1 + 2 + 1 + 32);
    let (directory, page) = forged.bytes().split_at(directory_bytes as usize);
    let fields = [&chunk.bytes()[..identity_bytes], &directory[identity_bytes..directory.len() - 8]].concat();
    let seed = u64::from_be_bytes(*chunk.id().as_bytes().first_chunk().unwrap());
    let bytes = [coppice_store::Encoder(fields).sealed(seed), page.to_vec()].concat();
    let error = coppice_store::Parcel::verified(chunk.id(), bytes.into(), directory_bytes, "x.pack").err().unwrap();
    assert_eq!(error.to_string(), format!("x.pack is damaged: chunk {} does not match its hash", chunk.id()));
}

#[test]
fn a_remote_cannot_give_a_branch_an_invalid_name() {
    let wire = Wire::new();
    let founder = wire.founder();
    push(&founder).unwrap();
    let link = Link::new(Address::parse(URL).unwrap(), wire.network().connector);
    let (sound, _) = link.listing().unwrap().unwrap();
    for name in ["refs/heads/../../outside", "refs/tags/a\nb", "refs/heads/HEAD", "refs/heads/"] {
        let mut listing = sound.clone();
        listing.refs.insert(name.to_owned(), sound.refs["refs/heads/main"]);
        assert!(link.swap_listing(Some(&link.listing().unwrap().unwrap().1), &listing).unwrap());
        assert!(fetch(&founder).unwrap_err().to_string().contains("invalid name"), "{name}");
    }
}

#[test]
fn of_two_racing_pushes_one_wins_and_the_other_must_pull_unless_their_branches_differ() {
    let wire = Wire::new();
    push(&wire.founder()).unwrap();
    let (ours, theirs) = (wire.clone_with(&lazy()), Wire::to(wire.disk.clone()).clone_with(&lazy()));
    let overtake = |id: i64| {
        let mut rival = Some(theirs.clone());
        wire.before_each_request(move |request| {
            if let Some(rival) = rival.take_if(|_| request == "swap refs") {
                commit_row(&rival, id, 1);
                push(&rival).unwrap();
            }
            Ok(())
        });
    };
    commit_row(&ours, 1, 1);
    overtake(2);
    assert!(matches!(push(&ours), Err(Error::RemoteIsAhead(_))));
    overtake(3);
    push_refs(&ours, &["main:side"]).unwrap();
    pull(&ours).unwrap();
    push(&ours).unwrap();
    let fresh = wire.clone_with(&CloneOptions::default());
    assert_eq!(["main", "origin/side"].map(|branch| rows_at(&fresh, branch, "t").unwrap().len()), [3, 1]);
}

#[test]
fn failed_requests_are_tried_again_and_interrupted_transfers_resume() {
    let wire = Wire::new();
    let founder = wire.founder();
    commit_files(&founder, 70);
    wire.before_each_request(|request| if request == "swap refs" { Err(cut()) } else { Ok(()) });
    let (failed, first) = wire.measure(|| push(&founder));
    let mut tried = std::collections::HashSet::new();
    wire.before_each_request(move |request| match tried.insert(request.to_owned()) {
        true => Err(RemoteError::Unreachable { url: URL.to_owned(), reason: "reset".to_owned() }),
        false => Ok(()),
    });
    let (_, second) = wire.measure(|| push(&founder).unwrap());
    assert!(failed.is_err() && second.sent_bytes * 100 < first.sent_bytes, "{first:?}, then {second:?}");

    // The values take three requests.
    let mut pack_reads = 0;
    wire.before_each_request(move |request| {
        pack_reads += usize::from(request.ends_with(".pack"));
        if pack_reads == 3 { Err(cut()) } else { Ok(()) }
    });
    let disk = SimulatedDisk::new();
    assert!(wire.clone_on(&disk, &CloneOptions::default()).is_err());
    wire.set_offline(false);
    let (clone, resumed) = wire.measure(|| wire.clone_on(&disk, &CloneOptions::default()).unwrap());
    assert!(resumed.read_bytes * 2 < first.sent_bytes, "{resumed:?}");
    assert_eq!(rows_at(&clone, "HEAD", "files").unwrap(), rows_at(&founder, "HEAD", "files").unwrap());
}

#[test]
fn a_collection_in_the_middle_of_a_fetch_loses_nothing() {
    let wire = Wire::new();
    let founder = wire.founder();
    commit_noise(&founder, 0..300);
    push(&founder).unwrap();
    let clone = wire.clone_with(&CloneOptions::default());
    // The clone is left with rows that only garbage holds, which the fetch finds and takes for granted.
    push_refs(&founder, &["+HEAD~1:main"]).unwrap();
    fetch(&clone).unwrap();
    begin(&clone).operate_and_commit(|draft| draft.reset(coppice_repo::ResetMode::Hard, "origin/main")).unwrap();
    commit_noise(&founder, 1000..1300);
    push(&founder).unwrap();
    let mut collector = Some(clone.clone());
    wire.before_each_request(move |request| {
        collector.take_if(|_| request.ends_with(".pack")).iter().for_each(collect);
        Ok(())
    });
    fetch(&clone).unwrap();
    assert_eq!((assert_sound(&clone), rows_at(&clone, "origin/main", "t").unwrap().len()), (0, 600));
}
