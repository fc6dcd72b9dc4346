//! Hashes a column of keys at once, one key to each lane of a vector.

use std::hint::select_unpredictable;

use coppice_simd::{mapped, vectorised};

use crate::hash::{FNV_BASIS, finish_v1, finish_v2, step};

/// Every key of a column pays for the longest, so longer ones are hashed alone.
pub(super) const KEY_BYTES_MAX: usize = 64;

/// Keys turned on their side: all their first UTF-16 code units, then all their second ones, and so on.
pub(super) struct Keys {
    codes: Vec<u16>,
    /// 0 for a key that is missing or too long.
    pub lengths: Vec<u32>,
}

impl Keys {
    pub fn new(keys: &[&str]) -> Self {
        let fits = |key: &str| key.len() <= KEY_BYTES_MAX;
        let longest = keys.iter().filter(|key| fits(key)).map(|key| key.len()).max().unwrap_or(0);
        let (mut codes, mut lengths) = (vec![0; longest * keys.len()], vec![0; keys.len()]);
        for (row, key) in keys.iter().enumerate().filter(|(_, key)| fits(key)) {
            for (place, code) in key.encode_utf16().enumerate() {
                codes[place * keys.len() + row] = code;
                lengths[row] += 1;
            }
        }
        Self { codes, lengths }
    }

    pub fn buckets_v1(&self, seed: &str) -> Vec<u16> {
        let mut states = self.folded(vec![FNV_BASIS; self.lengths.len()]);
        for code in seed.encode_utf16() {
            states = mapped(&states, |state| step(state, code.into()));
        }
        mapped(&states, finish_v1)
    }

    /// Each key has its own seed.
    #[expect(clippy::redundant_closure, reason = "only a closure can be forced inline, and so compiled for AVX2")]
    pub fn buckets_v2(&self, seed_states: Vec<u32>) -> Vec<u16> {
        mapped(
            &self.folded(seed_states),
            #[inline(always)]
            |state| finish_v2(state),
        )
    }

    fn folded(&self, mut states: Vec<u32>) -> Vec<u32> {
        vectorised(
            #[inline(always)]
            || {
                for (place, codes) in (0..).zip(self.codes.chunks_exact(self.lengths.len())) {
                    for ((state, code), length) in states.iter_mut().zip(codes).zip(&self.lengths) {
                        *state = select_unpredictable(place < *length, step(*state, (*code).into()), *state);
                    }
                }
            },
        );
        states
    }
}
