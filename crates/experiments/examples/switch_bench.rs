//! Reader processes under a publisher, with images of 10,000 experiments.
//!
//! First three readers check every answer during 100 switches a second, while one of them is paused and resumed.
//! Then one reader's rate is taken with no switch and with one a second, in turns.

#[path = "../tests/experiments/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use coppice_experiments::{Image, publish};
use support::stamps::{Tally, read_stamps, set_paused, stamped};

const TURNS: usize = 9;

fn start_reader(folder: &Path, seconds: u64) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(folder).arg(seconds.to_string()).stdout(Stdio::piped()).spawn().unwrap()
}

fn finish(reader: Child) -> Tally {
    let output = reader.wait_with_output().unwrap();
    assert!(output.status.success(), "a reader saw a mixed image");
    let (evaluations_a_second, generations) = serde_json::from_slice(&output.stdout).unwrap();
    Tally { evaluations_a_second, generations }
}

fn switch_quickly(folder: &Path, images: &[Image]) {
    let (readers, start) = ([(); 3].map(|()| start_reader(folder, 5)), Instant::now());
    for (switch, image) in (1..=500).zip(images.iter().cycle()) {
        if switch % 50 == 0 {
            set_paused(&readers[0], switch % 100 != 0);
        }
        publish(folder, image).unwrap();
        sleep((Duration::from_millis(10) * switch).saturating_sub(start.elapsed()));
    }
    println!("500 switches in {:.2} s, with reader 0 paused five times", start.elapsed().as_secs_f64());
    for (number, tally) in readers.map(finish).iter().enumerate() {
        println!("  reader {number}: {} generations, none mixed", tally.generations);
    }
}

fn median_rates(folder: &Path, images: &[Image]) -> [f64; 2] {
    let mut rates = [Vec::new(), Vec::new()];
    for image in images.iter().cycle().take(TURNS) {
        rates[0].push(finish(start_reader(folder, 1)).evaluations_a_second);
        let reader = start_reader(folder, 1);
        sleep(Duration::from_millis(500));
        publish(folder, image).unwrap();
        let tally = finish(reader);
        assert_eq!(tally.generations, 2);
        rates[1].push(tally.evaluations_a_second);
    }
    rates.map(|mut rates| *rates.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1)
}

fn main() {
    if let [_, folder, seconds] = &std::env::args().collect::<Vec<_>>()[..] {
        let duration = Duration::from_secs(seconds.parse().unwrap());
        let tally = read_stamps(Path::new(folder), |elapsed, _| elapsed >= duration);
        return println!("[{}, {}]", tally.evaluations_a_second, tally.generations);
    }
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let images: Vec<_> = (0..7).map(|stamp| stamped(stamp, 5000)).collect();
    println!("An image has {} bytes", images[0].as_bytes().len());
    publish(&folder, &images[0]).unwrap();
    switch_quickly(folder.path(), &images);
    let [calm, switching] = median_rates(folder.path(), &images);
    println!(
        "Million evaluations a second: {:.2} with no switch, {:.2} with one a second",
        calm / 1e6,
        switching / 1e6
    );
    println!("lost {:.2}%", 100.0 * (1.0 - switching / calm));
}
