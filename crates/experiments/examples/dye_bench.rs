//! Dyes 10 million users over 20 layers on one core, and compares every group with single evaluation's.

#[path = "../tests/experiments/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coppice_experiments::{Dye, Dyed};
use support::{NOW, ParameterFor, fleet};

const USERS: usize = 10_000_000;

fn main() {
    let image = Arc::new(fleet(20, 5, ParameterFor::EachLayer).compile("bench").unwrap());
    let dye = Dye::new(image.clone(), |_| true, NOW);
    // One for each layer, looked up beforehand.
    let parameters: Vec<_> = image.parameters().collect();
    let (mut dyed, mut answers) = (Dyed::default(), Vec::new());
    let (mut dyeing, mut answering, mut compared) = (Duration::ZERO, Duration::ZERO, 0);
    for first in (0..USERS).step_by(dye.block_rows()) {
        let users: Vec<_> = (first..USERS).take(dye.block_rows()).map(|id| id.to_string()).collect();
        let users: Vec<_> = users.iter().map(String::as_str).collect();
        let start = Instant::now();
        dye.run(&[&users], &mut dyed);
        dyeing += start.elapsed();

        let start = Instant::now();
        answers.clear();
        for parameter in &parameters {
            answers.extend(users.iter().map(|user| parameter.evaluate(black_box(&[("user_id", user)]), NOW)));
        }
        answering += start.elapsed();

        let mut entries = dyed.rows.iter().zip(&dyed.labels).zip(&dyed.buckets);
        for (row, answer) in (0..users.len() as u32).cycle().zip(&answers) {
            let Some(single) = answer.assignment else { continue };
            let ((dyed_row, label), bucket) = entries.next().expect("dyeing left a user out");
            let label = &dye.labels()[*label as usize];
            assert_eq!(
                (*dyed_row, label.experiment.as_str(), label.group.as_str(), Some(*bucket)),
                (row, single.experiment(), single.group(), single.bucket)
            );
            compared += 1;
        }
        assert!(entries.next().is_none(), "dyeing gave too much");
    }
    println!("{compared} assignments agree");
    println!("dyeing {:.2} s, full answers {:.2} s", dyeing.as_secs_f64(), answering.as_secs_f64());
    println!("dye/full {:.2}", answering.as_secs_f64() / dyeing.as_secs_f64());
}
