//! Images in which every value is the image's own number, so that a reader can tell a mixed one.

use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use coppice_experiments::{Image, Reader, Value};
use rustix::process::{Pid, Signal, kill_process};

use super::{NOW, ParameterFor, fleet};

/// Each stamp has its own layout too.
pub fn stamped(stamp: i64, layer_count: i64) -> Image {
    let mut model = fleet(layer_count + stamp, 2, ParameterFor::EachExperiment);
    model.parameters.iter_mut().for_each(|parameter| parameter.default_value = stamp.to_string());
    model.values.iter_mut().for_each(|value| value.value = stamp.to_string());
    model.compile(&stamp.to_string()).unwrap()
}

pub struct Tally {
    pub evaluations_a_second: f64,
    pub generations: u64,
}

/// Evaluates until `is_done`, which is given the time so far and the stamp. Panics at a mixed or rejected image.
pub fn read_stamps(folder: &Path, is_done: impl Fn(Duration, i64) -> bool) -> Tally {
    const REQUESTS_A_ROUND: u64 = 256;
    let mut reader = Reader::open(folder).unwrap();
    let names: Vec<_> = (0..8).map(|number| format!("parameter_{number:05}")).collect();
    let users: Vec<_> = (0..REQUESTS_A_ROUND).map(|number| (7_000_000 + number).to_string()).collect();
    let (start, mut evaluations, mut generations, mut last) = (Instant::now(), 0, 0, 0);
    loop {
        let mut stamp = 0;
        for user in &users {
            let image = reader.current();
            stamp = image.revision().parse().unwrap();
            for name in &names {
                assert_eq!(image.evaluate(name, &[("user_id", user)], NOW).unwrap().value, Value::Integer(stamp));
            }
            assert!(reader.generation() >= last && reader.rejection().is_none());
            generations += u64::from(reader.generation() != last);
            last = reader.generation();
        }
        evaluations += users.len() * names.len();
        if is_done(start.elapsed(), stamp) {
            return Tally { evaluations_a_second: evaluations as f64 / start.elapsed().as_secs_f64(), generations };
        }
    }
}

pub fn set_paused(child: &Child, is_paused: bool) {
    kill_process(Pid::from_child(child), if is_paused { Signal::STOP } else { Signal::CONT }).unwrap();
}
