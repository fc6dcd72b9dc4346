use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use coppice_codec::Compression;
use coppice_store::{Chunk, Error, OsDisk, RefEdit, Result, Store};
use rand::prelude::*;
use tempfile::TempDir;

fn open(folder: &TempDir) -> Result<Store> {
    Store::open(Arc::new(OsDisk(folder.path().to_owned())))
}

fn create() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::create(Arc::new(OsDisk(folder.path().to_owned()))).unwrap();
    (folder, store)
}

/// Compresses to about half.
fn page(seed: u64, bytes: usize) -> Vec<u8> {
    let mut half = vec![0; bytes / 2];
    StdRng::seed_from_u64(seed).fill_bytes(&mut half);
    half.repeat(2)
}

/// A parent of `count` chunks that each hold one page.
fn tree(store: &Store, seed: u64, count: u64, page_bytes: usize) -> Chunk {
    let writer = store.chunks().writer(Compression::Lz4);
    let leaves = (0..count).map(|leaf| writer.put(vec![1], vec![], &[page(seed * 1000 + leaf, page_bytes)]).unwrap());
    writer.put(seed.to_le_bytes().into(), leaves.collect(), &Vec::<Vec<u8>>::new()).unwrap()
}

fn contents(root: &Chunk) -> Result<Vec<Vec<u8>>> {
    root.children()?.iter().map(|leaf| Ok(leaf.pages(0..1, None)?[0].to_vec())).collect()
}

fn commit(store: &mut Store, edit: RefEdit) {
    let lock = store.lock_file().acquire().unwrap();
    store.refresh().unwrap();
    store.commit(&lock, &[edit]).unwrap();
}

fn set(store: &mut Store, name: &str, chunk: &Chunk) {
    commit(store, RefEdit::Set(name.to_owned(), chunk.clone()));
}

fn collect(store: &mut Store, recompress: Option<Compression>) -> u64 {
    let lock = store.lock_file().acquire().unwrap();
    store.refresh().unwrap();
    store.collect_garbage(&lock, recompress).unwrap().bytes_after
}

fn files(folder: &TempDir, part: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().contains(part)).collect()
}

#[test]
fn another_opening_follows_commits_notes_and_checkpoints() {
    let (folder, mut writer) = create();
    let mut reader = open(&folder).unwrap();
    let first = tree(&writer, 0, 1, 100);
    set(&mut writer, "noted", &first);
    reader.refresh().unwrap();
    for step in 1..40 {
        let root = tree(&writer, step, if step % 3 == 0 { 40 } else { 8 }, 32_000);
        assert!(!reader.probe().has_news());
        set(&mut writer, "main", &root);
        commit(&mut writer, RefEdit::Note("noted".to_owned(), vec![step as u8]));
        assert!(reader.probe().has_news());
        reader.refresh().unwrap();
        assert_eq!(contents(&reader.refs()["main"].chunk).unwrap(), contents(&root).unwrap());
        let notes: Vec<_> = reader.refs()["noted"].notes.iter().map(|note| note[0]).collect();
        assert_eq!(notes, (1..=step as u8).collect::<Vec<_>>());
    }
    assert!(files(&folder, "journal-0").is_empty(), "the journal never moved to a pack");
    assert!(files(&folder, ".pack").len() < 12);
    set(&mut writer, "noted", &first);
    assert!(open(&folder).unwrap().refs()["noted"].notes.is_empty());
}

#[test]
fn collection_frees_garbage_and_spares_open_handles() {
    let (folder, mut store) = create();
    let (kept, dropped) = (tree(&store, 1, 30, 32_000), tree(&store, 2, 30, 32_000));
    set(&mut store, "kept", &kept);
    set(&mut store, "dropped", &dropped);
    let unread_handle = open(&folder).unwrap().refs()["dropped"].chunk.clone();
    let unfinished = tree(&store, 3, 60, 32_000);
    let both = collect(&mut store, None);
    commit(&mut store, RefEdit::Remove("dropped".to_owned()));
    assert!(collect(&mut store, None) < both * 6 / 10);
    assert_eq!(contents(&unread_handle).unwrap(), contents(&dropped).unwrap());

    // A commit copies back what the collection took from under it.
    set(&mut store, "revived", &unread_handle);
    set(&mut store, "finished", &unfinished);
    let reopened = open(&folder).unwrap();
    assert_eq!(contents(&reopened.refs()["revived"].chunk).unwrap(), contents(&dropped).unwrap());
    let verified = reopened.verify().unwrap();
    assert_eq!((verified.chunk_count, verified.faults.len()), (123, 0));
}

#[test]
fn abandoned_work_leaves_no_file() {
    let (folder, store) = create();
    let root = tree(&store, 1, 60, 32_000);
    assert_eq!(files(&folder, ".tmp").len(), 1);
    drop(root);
    assert!(files(&folder, ".tmp").is_empty());
}

#[test]
fn recompressing_changes_sizes_and_no_id() {
    let (folder, mut store) = create();
    let root = tree(&store, 1, 10, 16_000);
    set(&mut store, "main", &root);
    let (raw, zstd) = (collect(&mut store, Some(Compression::None)), collect(&mut store, Some(Compression::Zstd)));
    assert!(raw > 160_000 && zstd < 90_000, "{raw} and {zstd} bytes");
    let reopened = open(&folder).unwrap();
    assert_eq!(reopened.refs()["main"].chunk, root);
    assert_eq!(contents(&reopened.refs()["main"].chunk).unwrap(), contents(&root).unwrap());
    assert_eq!(reopened.chunks().with_prefix(&root.id().to_string()[..6]).unwrap(), [root]);
}

#[test]
fn damage_gives_the_right_answer_or_names_the_file() {
    let (folder, mut store) = create();
    let (packed, journaled) = (tree(&store, 1, 4, 600), tree(&store, 2, 4, 600));
    set(&mut store, "packed", &packed);
    collect(&mut store, None);
    set(&mut store, "journaled", &journaled);
    let expected = [contents(&packed).unwrap(), contents(&journaled).unwrap()];
    let read_all = || -> Result<_> {
        let store = open(&folder)?;
        Ok([contents(&store.refs()["packed"].chunk)?, contents(&store.refs()["journaled"].chunk)?])
    };
    for path in [".pack", "journal", "manifest"].into_iter().flat_map(|part| files(&folder, part)) {
        let whole = fs::read(&path).unwrap();
        let used = whole.iter().rposition(|byte| *byte != 0).unwrap() + 1;
        let mut error_count = 0;
        for place in (0..used).step_by(used.div_ceil(300)) {
            let mut flipped = whole[..whole.len().min(used + 64)].to_vec();
            flipped[place] ^= 0x10;
            for damaged in [&flipped, &whole[..place]] {
                fs::write(&path, damaged).unwrap();
                match read_all() {
                    Ok(found) => assert_eq!(found, expected),
                    Err(error) => {
                        assert!(
                            error.to_string().contains(path.to_str().unwrap()),
                            "{error} for byte {place} of {path:?}"
                        );
                        error_count += 1;
                    }
                }
            }
        }
        assert!(error_count > 100, "{error_count} errors for {path:?}");
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (folder, _store) = create();
    let path = folder.path().join("manifest");
    let mut bytes = fs::read(&path).unwrap();
    bytes[8] = 2;
    fs::write(&path, bytes).unwrap();
    assert!(matches!(open(&folder), Err(Error::NewerFormat { version: 2, file }) if file.ends_with("manifest")));
}
