//! Times the same assignments here and in the growthbook-rust crate, after checking that the two agree.
//!
//! Each request names a parameter and a user, both drawn at random. The first comparison holds the parameters that are
//! asked for to ten, so that only the image's size changes. The others read a large image all over, and so add the
//! time of a miss in the CPU's cache.

#[path = "../tests/experiments/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::time::Instant;

use coppice_experiments::{Image, Model};
use growthbook_rust::growthbook::GrowthBook;
use rand::prelude::*;
use support::{NOW, ParameterFor, fleet, growthbook};

const USER_DIGITS: usize = 8;
const REQUESTS: usize = 50_000;
/// The best round counts, since other work on the machine empties the caches.
const ROUNDS: usize = 20;

struct Case {
    image: Image,
    peer: GrowthBook,
    /// Parameters and users, end to end. As strings of their own they would take more cache than the image.
    requests: String,
    /// How many of them the peer is given: it tries a parameter's experiments one by one.
    peer_requests: usize,
}

impl Case {
    fn new(model: &Model, asked_max: usize) -> Self {
        let mut random = StdRng::seed_from_u64(1);
        let asked: Vec<_> = model.parameters.choose_multiple(&mut random, asked_max).collect();
        let mut request = || {
            let parameter = &asked.choose(&mut random).unwrap().name;
            format!("{parameter}{}", random.random_range(10_000_000..100_000_000))
        };
        Self {
            image: model.compile("bench").unwrap(),
            peer: growthbook::translate(model),
            requests: (0..REQUESTS).map(|_| request()).collect(),
            peer_requests: REQUESTS * model.parameters.len() / model.experiments.len(),
        }
    }

    fn requests(&self) -> impl Iterator<Item = (&str, &str)> {
        let length = self.requests.len() / REQUESTS;
        (0..REQUESTS).map(move |at| self.requests[at * length..][..length].split_at(length - USER_DIGITS))
    }

    fn check(&self) {
        for (parameter, user) in self.requests().take(self.peer_requests) {
            let ours = self.image.evaluate(parameter, &[("user_id", user)], NOW).unwrap();
            growthbook::assert_same(&ours, &self.peer.check(parameter, &growthbook::user(user)));
        }
    }

    /// Nanoseconds for one evaluation.
    fn time_ours(&self) -> f64 {
        let start = Instant::now();
        for (parameter, user) in self.requests() {
            black_box(self.image.evaluate(parameter, black_box(&[("user_id", user)]), NOW));
        }
        start.elapsed().as_nanos() as f64 / REQUESTS as f64
    }

    /// Building its attributes is not timed.
    fn time_peer(&self) -> f64 {
        let requests = self.requests().take(self.peer_requests);
        let requests: Vec<_> = requests.map(|(parameter, user)| (parameter, growthbook::user(user))).collect();
        let start = Instant::now();
        for (parameter, user) in &requests {
            black_box(self.peer.check(parameter, user));
        }
        start.elapsed().as_nanos() as f64 / requests.len() as f64
    }
}

/// Takes the cases in turns.
fn best_times(cases: &[Case; 2], time: fn(&Case) -> f64) -> [f64; 2] {
    (0..ROUNDS).fold([f64::MAX; 2], |best, _| [0, 1].map(|at| best[at].min(time(&cases[at]))))
}

/// Compares 10 experiments with 10,000, and gives the lesser of our two leads over the peer.
fn compare(title: &str, models: &[Model; 2], asked_max: usize) -> f64 {
    let cases = models.each_ref().map(|model| Case::new(model, asked_max));
    cases.iter().for_each(Case::check);
    let (ours, theirs) = (best_times(&cases, Case::time_ours), best_times(&cases, Case::time_peer));
    println!("{title}");
    for (at, (count, case)) in ["10", "10,000"].into_iter().zip(&cases).enumerate() {
        let (ours, theirs, checked) = (ours[at], theirs[at], case.peer_requests);
        println!("  {count:>6} experiments: ours {ours:.1} ns, growthbook {theirs:.1} ns; {checked} answers agree");
    }
    println!("  our cost at 10,000 over that at 10: {:.2}", ours[1] / ours[0]);
    f64::min(theirs[0] / ours[0], theirs[1] / ours[1])
}

fn main() {
    let own = [5, 5000].map(|layers| fleet(layers, 2, ParameterFor::EachExperiment));
    let shared = [10, 10_000].map(|experiments| fleet(1, experiments, ParameterFor::EachLayer));
    let leads = [
        compare("A parameter for each experiment, of which ten are asked for", &own, 10),
        compare("A parameter for each experiment, all asked for", &own, usize::MAX),
        compare("One parameter, and all experiments in one layer", &shared, 1),
    ];
    println!("ours/growthbook {:.2}", leads.into_iter().fold(f64::MAX, f64::min));
}
