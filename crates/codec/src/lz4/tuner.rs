//! Chooses a decoder variant for a stream of blocks by Thompson sampling on measured time per byte.
//!
//! Times move with the data and with whatever else the machine is doing, often by more than the arms differ. So a time
//! is taken as the arm's own cost times a pace that all arms share, and both are learned. All are kept as logarithms.

use std::time::Instant;

use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, StandardNormal};

use super::{Block, Variant};
use crate::error::Result;

/// How far one run is expected to stray from its arm's cost.
const SPREAD: f32 = 0.1;
/// A run counts as straying no further than this: beyond it, the thread was probably interrupted.
const SURPRISE_MAX: f32 = 0.3;
/// The share of a surprise that the pace takes up, once the arm's cost is well known.
const PACE_GAIN: f32 = 0.3;
/// An arm's cost rests on at most this many runs.
const RUNS_MAX: f32 = 64.0;
/// Evidence fades by this factor with every choice, so each arm is tried again in the end.
const FADING: f32 = 0.999;

/// What is known about the decoders' speed on one stream of pages, such as a column. Scan threads share it.
#[derive(Debug, Default)]
pub struct Tuner {
    /// A block on its own cannot be interleaved, so its times say nothing about those of a batch.
    alone: Mutex<Option<Bandit>>,
    batched: Mutex<Option<Bandit>>,
}

impl Tuner {
    /// Decodes `blocks` with the variant that may be fastest, and learns from how long it took.
    pub fn decode(&self, blocks: &mut [Block]) -> Result<()> {
        let (bandit, interleaved_max) = match blocks.len() {
            0 => return Ok(()),
            1 => (&self.alone, 1),
            _ => (&self.batched, usize::MAX),
        };
        let variants = || Variant::all().iter().filter(|variant| variant.interleaved() <= interleaved_max);
        let arm = bandit.lock().get_or_insert_with(|| Bandit::new(variants().count())).choose();
        let start = Instant::now();
        variants().nth(arm).expect("one arm for each variant").decode(blocks)?;
        let nanoseconds = start.elapsed().as_nanos().max(1) as f32;
        let bytes: usize = blocks.iter().map(Block::output_len).sum();
        if let Some(bandit) = &mut *bandit.lock() {
            bandit.record(arm, nanoseconds / bytes.max(1) as f32);
        }
        Ok(())
    }
}

/// Finds the cheapest of some arms by trying them.
#[derive(Debug)]
pub struct Bandit {
    arms: Vec<Arm>,
    pace: f32,
    rng: SmallRng,
}

#[derive(Clone, Copy, Debug)]
enum Arm {
    Untried,
    /// The first run meets cold code and branch predictors, so it is only an upper bound.
    Warmed {
        cost_max: f32,
    },
    Measured {
        cost: f32,
        runs: f32,
    },
}

impl Bandit {
    pub fn new(arm_count: usize) -> Self {
        Self { arms: vec![Arm::Untried; arm_count], pace: 0.0, rng: SmallRng::seed_from_u64(0) }
    }

    /// Draws a plausible cost for each arm, and takes the lowest.
    pub fn choose(&mut self) -> usize {
        let (mut chosen, mut lowest) = (0, f32::INFINITY);
        for (index, arm) in self.arms.iter_mut().enumerate() {
            let Arm::Measured { cost, runs } = arm else { return index };
            *runs *= FADING;
            let deviation: f32 = StandardNormal.sample(&mut self.rng);
            let draw = *cost + deviation * SPREAD / runs.sqrt();
            if draw < lowest {
                (chosen, lowest) = (index, draw);
            }
        }
        chosen
    }

    /// Learns that a run of `arm` took `time`, which is positive and in any one unit.
    pub fn record(&mut self, arm: usize, time: f32) {
        let seen = time.ln() - self.pace;
        self.arms[arm] = match self.arms[arm] {
            Arm::Untried => Arm::Warmed { cost_max: seen },
            Arm::Warmed { cost_max } => Arm::Measured { cost: seen.min(cost_max), runs: 1.0 },
            Arm::Measured { cost, runs } => {
                let (surprise, runs) = ((seen - cost).clamp(-SURPRISE_MAX, SURPRISE_MAX), RUNS_MAX.min(runs + 1.0));
                self.pace += surprise * PACE_GAIN * (1.0 - 1.0 / runs);
                Arm::Measured { cost: cost + surprise / runs, runs }
            }
        };
    }
}
