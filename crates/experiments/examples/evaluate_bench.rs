//! Times the same assignments here and in the growthbook-rust crate, after checking that the two agree.
//!
//! Each request names a parameter and a user, both drawn at random, so a large image is read all over.

#[path = "../tests/experiments/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::time::Instant;

use coppice_experiments::{Image, Model};
use growthbook_rust::growthbook::GrowthBook;
use rand::prelude::*;
use support::{NOW, ParameterFor, fleet, growthbook};

const REQUESTS: usize = 200_000;
const ROUNDS: usize = 7;

struct Case {
    image: Image,
    peer: GrowthBook,
    /// A parameter and a user.
    requests: Vec<(String, String)>,
    /// How many of them the peer is given: it tries a parameter's experiments one by one.
    peer_requests: usize,
}

impl Case {
    fn new(model: Model) -> Self {
        let mut random = StdRng::seed_from_u64(1);
        let mut request = || {
            let parameter = model.parameters.choose(&mut random).unwrap().name.clone();
            (parameter, random.random_range(1..100_000_000).to_string())
        };
        Self {
            image: model.compile("bench").unwrap(),
            peer: growthbook::translate(&model),
            requests: (0..REQUESTS).map(|_| request()).collect(),
            peer_requests: REQUESTS * model.parameters.len() / model.experiments.len(),
        }
    }

    fn check(&self) {
        for (parameter, user) in &self.requests[..self.peer_requests] {
            let ours = self.image.evaluate(parameter, &[("user_id", user)], NOW).unwrap();
            growthbook::assert_same(&ours, &self.peer.check(parameter, &growthbook::user(user)));
        }
    }

    /// Nanoseconds for one evaluation, here and in the peer. Building the peer's attributes is not timed.
    fn time(&self) -> [f64; 2] {
        let start = Instant::now();
        for (parameter, user) in &self.requests {
            black_box(self.image.evaluate(parameter, black_box(&[("user_id", user)]), NOW));
        }
        let ours = start.elapsed().as_nanos() as f64 / REQUESTS as f64;
        let users: Vec<_> =
            self.requests[..self.peer_requests].iter().map(|(_, user)| growthbook::user(user)).collect();
        let start = Instant::now();
        for ((parameter, _), user) in self.requests.iter().zip(&users) {
            black_box(self.peer.check(parameter, user));
        }
        [ours, start.elapsed().as_nanos() as f64 / users.len() as f64]
    }
}

/// Compares 10 experiments with 10,000, and gives the lesser of our two leads over the peer.
fn compare(title: &str, models: [Model; 2]) -> f64 {
    let cases = models.map(Case::new);
    cases.iter().for_each(Case::check);
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.each_ref().map(Case::time)).collect();
    let best = |case: usize, side: usize| rounds.iter().map(|round| round[case][side]).fold(f64::MAX, f64::min);
    println!("{title}");
    for (at, (count, case)) in ["10", "10,000"].into_iter().zip(&cases).enumerate() {
        let (ours, theirs, checked) = (best(at, 0), best(at, 1), case.peer_requests);
        println!("  {count:>6} experiments: ours {ours:.1} ns, growthbook {theirs:.1} ns; {checked} answers agree");
    }
    println!("  our cost at 10,000 over that at 10: {:.2}", best(1, 0) / best(0, 0));
    f64::min(best(0, 1) / best(0, 0), best(1, 1) / best(1, 0))
}

fn main() {
    let own = [5, 5000].map(|layers| fleet(layers, 2, ParameterFor::EachExperiment));
    let shared = [10, 10_000].map(|experiments| fleet(1, experiments, ParameterFor::EachLayer));
    let lead = f64::min(
        compare("A parameter for each experiment, two experiments in each layer", own),
        compare("One parameter, and all experiments in one layer", shared),
    );
    println!("ours/growthbook {lead:.2}");
}
