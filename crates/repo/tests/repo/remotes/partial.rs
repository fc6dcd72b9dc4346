//! Shallow and lazy clones.

use coppice_repo::{Address, Error};

use super::*;

#[track_caller]
fn assert_needs_remote<T>(result: Result<T>) {
    let message = result.err().expect("it worked offline").to_string();
    assert!(message.contains("left at its remote") && message.contains(URL), "{message}");
}

fn history_of(commit_count: i64) -> (Wire, Repository) {
    let wire = Wire::new();
    let founder = wire.founder();
    (0..commit_count).for_each(|number| _ = commit_noise(&founder, number * 1000..number * 1000 + 300));
    push(&founder).unwrap();
    (wire, founder)
}

#[test]
fn a_lazy_scan_reads_its_columns_in_few_requests() {
    const GROUPS: i64 = 6;
    let wire = Wire::new();
    let founder = wire.founder();
    let columns = ["id", "narrow", "wide"].map(|name| Column::new(name, SqlType::BIGINT));
    create(&founder, "big", Schema::new(columns.into(), &[0])).unwrap();
    let mut random = SmallRng::seed_from_u64(0);
    let row = |id: i64| {
        vec![Value::Int(id), random.random_range(0..4_i64).into(), random.random_range(0..1_i64 << 40).into()]
    };
    commit_rows(&founder, "big", &[const { SqlType::BIGINT }; 3], &(0..GROUPS << 16).map(row).collect::<Vec<_>>());
    push(&founder).unwrap();
    let table_of = |repository: &Repository| {
        repository.snapshot("main").unwrap().working_root().unwrap().existing_table("big").unwrap()
    };
    let scanned = |repository: &Repository, parts: Vec<usize>| {
        let scan = table_of(repository).scan(&[1], Vec::new()).unwrap();
        let batches = parts.into_iter().flat_map(|part| scan.read_part(part).unwrap());
        batches.map(|batch| batch.unwrap().columns).collect::<Vec<_>>()
    };
    for parts in [(0..GROUPS as usize).collect::<Vec<_>>(), (0..GROUPS as usize).rev().collect()] {
        let (clone, cloning) = wire.measure(|| wire.clone_with(&lazy()));
        let (found, reading) = wire.measure(|| scanned(&clone, parts.clone()));
        assert!(found == scanned(&founder, parts.clone()));
        assert!(
            reading.requests <= 3 && (cloning.read_bytes + reading.read_bytes) * 10 < wire.stored_bytes(),
            "{reading:?}"
        );
        assert_eq!(wire.measure(|| scanned(&clone, parts)).1.requests, 0);
    }
    let clone = wire.clone_with(&lazy());
    let (row, lookup) = wire.measure(|| table_of(&clone).get_row(&key_of(100_000)).unwrap());
    assert_eq!(row, table_of(&founder).get_row(&key_of(100_000)).unwrap());
    assert!(lookup.requests <= 3 && lookup.read_bytes * 5 < wire.stored_bytes(), "{lookup:?}");
}

#[test]
fn a_lazy_clone_works_offline_with_what_it_has_prefetched() {
    let (wire, founder) = history_of(2);
    commit_files(&founder, 3);
    push(&founder).unwrap();
    let disk = SimulatedDisk::new();
    wire.clone_on(&disk, &lazy()).unwrap().prefetch("main", "HEAD", &["files".to_owned()], UNWATCHED).unwrap();
    wire.set_offline(true);
    let clone = wire.open(&disk).unwrap();
    collect(&clone);
    assert!(assert_sound(&clone) > 0);
    assert_eq!(log_length(&clone), log_length(&founder));
    assert_eq!(rows_at(&clone, "HEAD", "files").unwrap(), rows_at(&founder, "HEAD", "files").unwrap());
    assert_needs_remote(rows_at(&clone, "HEAD", "t"));
    assert!(matches!(clone.remove_remote("origin"), Err(Error::RemoteNeeded(_))));

    wire.set_offline(false);
    clone.prefetch_all(UNWATCHED).unwrap();
    clone.remove_remote("origin").unwrap();
    wire.set_offline(true);
    collect(&clone);
    assert_eq!(assert_sound(&clone), 0);
    assert_eq!(rows_at(&clone, "HEAD~2", "t").unwrap(), rows_at(&founder, "HEAD~2", "t").unwrap());
}

#[test]
fn a_shallow_clone_ends_its_log_and_still_finds_the_right_merge_base() {
    let (wire, founder) = history_of(5);
    begin(&founder).operate_and_commit(|draft| draft.create_branch("side", "HEAD~4", false)).unwrap();
    let mut side = founder.begin("side", Arc::new(PlainHost)).unwrap();
    add(&mut side, "t", -1, 1).and_then(|()| commit_all(&mut side)).unwrap();
    push_refs(&founder, &["side"]).unwrap();
    let disk = SimulatedDisk::new();
    let options = FetchOptions { branches: vec!["side".to_owned()], ..FetchOptions::default() };
    wire.clone_on(&disk, &shallow(2)).unwrap().fetch("origin", &options, UNWATCHED).unwrap();

    wire.set_offline(true);
    let clone = wire.open(&disk).unwrap();
    let merge = |revision: &str| {
        begin(&clone).operate_and_commit(|draft| draft.merge(revision, &author(), &MergeOptions::default()))
    };
    commit_row(&clone, -2, 1);
    collect(&clone);
    assert!(matches!(merge("HEAD~2"), Ok(MergeOutcome::UpToDate)));
    assert_eq!((log_length(&clone), assert_sound(&clone) > 0), (3, true));
    assert_needs_remote(rows_at(&clone, "HEAD~3", "t"));
    assert_needs_remote(merge("origin/side"));

    wire.set_offline(false);
    assert!(matches!(merge("origin/side"), Ok(MergeOutcome::Committed(_))));
    assert_eq!(rows_at(&clone, "HEAD", "t").unwrap().len(), 5 * 300 + 2);
    push(&clone).unwrap();
    pull(&founder).unwrap();
    clone.fetch("origin", &FetchOptions { depth: Some(u64::MAX), ..FetchOptions::default() }, UNWATCHED).unwrap();
    assert_eq!((log_length(&clone), assert_sound(&clone)), (log_length(&founder), 0));
}

#[test]
fn a_partial_clone_can_found_a_fork_that_has_everything() {
    let (origin, founder) = history_of(3);
    commit_files(&founder, 2);
    push(&founder).unwrap();
    let fork = Wire::new();
    let wires = [origin.clone(), fork.clone()];
    let connector = move |address: &Address| -> Answer<Arc<dyn Transport>> {
        Ok(Arc::new(wires[usize::from(address.to_string() != URL)].clone()))
    };
    let (network, options) =
        (Network { connector: Arc::new(connector), cache: None }, CloneOptions { is_lazy: true, ..shallow(1) });
    let clone = Repository::clone_on(Arc::new(SimulatedDisk::new()), network, URL, &options, UNWATCHED).unwrap();
    commit_row(&clone, -1, 1);
    clone.add_remote("fork", "file:///fork").unwrap();
    clone.push("main", &PushOptions { remote: Some("fork".to_owned()), ..PushOptions::default() }, UNWATCHED).unwrap();
    origin.set_offline(true);
    clone.remove_remote("origin").unwrap();
    let copy = fork.clone_with(&CloneOptions::default());
    assert_eq!((assert_sound(&copy), log_length(&copy)), (0, log_length(&founder) + 1));
    assert_eq!(rows_at(&clone, "HEAD~3", "t").unwrap(), rows_at(&founder, "HEAD~2", "t").unwrap());
}

#[test]
fn a_remote_can_be_read_in_place_at_any_commit() {
    let (remote, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (founder, url) = (Repository::init(folder.path(), &author(), "main").unwrap(), remote.path().to_str().unwrap());
    create(&founder, "t", pairs_schema()).unwrap();
    (0..3).for_each(|number| _ = commit_noise(&founder, number * 1000..number * 1000 + 300));
    founder.add_remote("origin", url).and_then(|()| push(&founder)).unwrap();
    let view = Repository::open_remote(url, None).unwrap();
    let pinned = founder.snapshot("main").unwrap().commit_at("HEAD~1").unwrap().id().to_string();
    assert_eq!(rows_at(&view, &pinned, "t").unwrap(), rows_at(&founder, &pinned, "t").unwrap());
    assert_eq!(log_length(&view), 4);
    let parts = view.remote_parts("main", &[]).unwrap();
    assert!(
        parts
            .iter()
            .all(|(name, range)| remote.path().join(name).exists() && range.is_some() == name.ends_with(".pack"))
    );
    assert_eq!(parts.len(), 4, "the refs, an index, a bundle and one range");
}
