//! Publishing and reading, across threads and processes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{scope, sleep};
use std::time::Duration;

use coppice_experiments::{Image, ImageError, Reader, SharedError, Value, publish};

use crate::support::NOW;
use crate::support::stamps::{read_stamps, set_paused, stamped};

const FOLDER_VARIABLE: &str = "COPPICE_TEST_FOLDER";
const LAST_STAMP: i64 = 9;

fn files_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Runs one of the ignored tests below in a process of its own, and waits until that has begun.
fn start(role: &str, folder: &Path) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", role]).env(FOLDER_VARIABLE, folder).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    assert!(BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap().ends_with("begun")));
    child
}

#[test]
#[ignore = "a process that other tests start"]
fn reading_process() {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return };
    println!("begun");
    read_stamps(Path::new(&folder), |elapsed, stamp| {
        assert!(elapsed.as_secs() < 600, "the last image never came");
        stamp == LAST_STAMP
    });
}

#[test]
#[ignore = "a process that other tests start"]
fn publishing_process() {
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE) else { return };
    let images = [1, 2].map(|stamp| stamped(stamp, 4));
    println!("begun");
    for image in images.iter().cycle().take(1_000_000) {
        publish(&folder, image).unwrap();
    }
}

#[test]
fn readers_never_see_a_mixed_image_though_one_is_paused_and_one_killed() {
    let (folder, images) = (tempfile::tempdir().unwrap(), [0, 1, 2].map(|stamp| stamped(stamp, 4)));
    publish(&folder, &images[0]).unwrap();
    let [paused, steady, mut killed] = [(); 3].map(|()| start("reading_process", folder.path()));
    for (switch, image) in (1..=100).zip(images.iter().cycle()) {
        match switch {
            55 => killed.kill().unwrap(),
            _ if switch % 10 == 0 => set_paused(&paused, switch % 20 != 0),
            _ => {}
        }
        publish(&folder, image).unwrap();
        sleep(Duration::from_millis(10));
    }
    publish(&folder, &stamped(LAST_STAMP, 4)).unwrap();
    assert_eq!([paused, steady, killed].map(|mut child| child.wait().unwrap().code()), [Some(0), Some(0), None]);
    assert_eq!(files_in(folder.path()), ["101.image", "102.image", "control"]);
}

#[test]
fn a_publisher_that_is_paused_or_killed_blocks_nobody() {
    let (folder, image) = (tempfile::tempdir().unwrap(), stamped(LAST_STAMP, 4));
    publish(&folder, &image).unwrap();
    let mut reader = Reader::open(&folder).unwrap();
    for _ in 0..10 {
        let mut publisher = start("publishing_process", folder.path());
        sleep(Duration::from_millis(3));
        set_paused(&publisher, true);
        publish(&folder, &image).unwrap();
        publisher.kill().unwrap();
        publisher.wait().unwrap();
        reader.current();
        assert!(reader.rejection().is_none());
        publish(&folder, &image).unwrap();
        assert_eq!(reader.current().revision(), "9");
        assert_eq!(files_in(folder.path()).len(), 3);
    }
}

#[test]
fn racing_publishers_leave_the_last_generation_live() {
    let (folder, image) = (tempfile::tempdir().unwrap(), stamped(1, 4));
    let publish_and_read = || {
        for _ in 0..100 {
            let generation = publish(&folder, &image).unwrap();
            let reader = Reader::open(&folder).unwrap();
            assert!(reader.generation() >= generation && reader.rejection().is_none());
        }
    };
    scope(|scope| drop([(); 4].map(|()| scope.spawn(publish_and_read))));
    assert_eq!(Reader::open(&folder).unwrap().generation(), 400);
}

#[test]
fn a_held_image_outlives_switches_and_is_then_freed() {
    let folder = tempfile::tempdir().unwrap();
    let first = folder.path().join("1.image");
    let is_mapped = || fs::read_to_string("/proc/self/maps").unwrap().contains(first.to_str().unwrap());
    publish(&folder, &stamped(1, 4)).unwrap();
    let mut reader = Reader::open(&folder).unwrap();
    let held = reader.current().clone();
    for stamp in 2..6 {
        publish(&folder, &stamped(stamp, 4)).unwrap();
        assert_eq!(reader.current().revision(), stamp.to_string());
    }
    assert!(!first.exists() && is_mapped());
    assert_eq!(held.evaluate("parameter_00003", &[("user_id", "1")], NOW).unwrap().value, Value::Integer(1));
    drop(held);
    assert!(!is_mapped());
}

#[test]
fn any_damage_is_noticed() {
    let whole = stamped(0, 1).as_bytes().to_vec();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(Image::from_bytes(flipped).is_err() && Image::from_bytes(whole[..at].to_vec()).is_err());
    }
    let mut newer = whole;
    newer[8] = 2;
    assert_eq!(Image::from_bytes(newer).err(), Some(ImageError::OtherVersion(2)));
}

#[test]
fn readers_keep_the_last_good_image() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(Reader::open(&folder), Err(SharedError::NothingPublished(_))));
    let damages: [fn(&mut Vec<u8>); 3] = [|bytes| bytes[200] ^= 1, |bytes| bytes.truncate(100), Vec::clear];
    for damage in damages {
        publish(&folder, &stamped(1, 4)).unwrap();
        let mut old = Reader::open(&folder).unwrap();
        let path = folder.path().join(format!("{}.image", publish(&folder, &stamped(2, 4)).unwrap()));
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::remove_file(&path).and_then(|()| fs::write(&path, bytes)).unwrap();
        for reader in [&mut old, &mut Reader::open(&folder).unwrap()] {
            assert_eq!(reader.current().revision(), "1");
            assert!(matches!(reader.rejection(), Some(SharedError::BadImage { .. })));
        }
        publish(&folder, &stamped(3, 4)).unwrap();
        assert_eq!(old.current().revision(), "3");
        assert!(old.rejection().is_none());
    }
}

#[test]
fn a_foreign_control_file_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for contents in [&[][..], &[7; 32]] {
        fs::write(folder.path().join("control"), contents).unwrap();
        assert!(matches!(Reader::open(&folder), Err(SharedError::BadControl(_))));
        assert!(matches!(publish(&folder, &stamped(1, 1)), Err(SharedError::BadControl(_))));
    }
}
