//! Counting distinct values in bounded memory: exactly while they are few, and then by HyperLogLog.

use std::hash::{Hash, Hasher};

use coppice_types::Value;
use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

/// Gives a standard error of 0.8%.
const INDEX_BITS: u32 = 14;
const REGISTER_COUNT: usize = 1 << INDEX_BITS;
/// As many hashes as take the room of the registers.
const HASHES_MAX: usize = REGISTER_COUNT / 8;

#[derive(Clone, Debug, Default)]
pub(super) struct Sketch {
    hashes: HashSet<u64>,
    /// Empty until there are too many hashes.
    registers: Vec<u8>,
}

impl Sketch {
    pub fn add(&mut self, value: &Value) {
        self.add_hash(match (value.as_bytes(), value.stored_integer()) {
            (Some(bytes), _) => xxh3_64(bytes),
            (_, Some(number)) => xxh3_64(&number.to_le_bytes()),
            _ => {
                let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
                value.hash(&mut hasher);
                hasher.finish()
            }
        });
    }

    fn add_hash(&mut self, hash: u64) {
        if self.registers.is_empty() {
            if self.hashes.insert(hash) && self.hashes.len() > HASHES_MAX {
                self.use_registers();
            }
            return;
        }
        let register = &mut self.registers[(hash >> (64 - INDEX_BITS)) as usize];
        *register = (*register).max((hash | 1 << (64 - INDEX_BITS)).trailing_zeros() as u8 + 1);
    }

    fn use_registers(&mut self) {
        self.registers.resize(REGISTER_COUNT, 0);
        std::mem::take(&mut self.hashes).into_iter().for_each(|hash| self.add_hash(hash));
    }

    pub fn to_values(&self) -> Vec<Value> {
        let registers = (!self.registers.is_empty()).then(|| self.registers.clone().into());
        self.hashes.iter().map(|hash| Value::UInt(*hash)).chain(registers).collect()
    }

    pub fn merge_values(&mut self, values: &[Value]) {
        for value in values {
            if let Value::UInt(hash) = value {
                self.add_hash(*hash);
            } else if let Value::Bytes(registers) = value {
                self.use_registers();
                self.registers.iter_mut().zip(registers).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.hashes.capacity() * size_of::<u64>() + self.registers.len()
    }

    /// Ertl's improved estimator, which needs no table of corrections.
    pub fn estimate(&self) -> i64 {
        if self.registers.is_empty() {
            return self.hashes.len() as i64;
        }
        let count = REGISTER_COUNT as f64;
        let filled: f64 =
            self.registers.iter().filter(|rank| **rank > 0).map(|rank| 0.5_f64.powi((*rank).into())).sum();
        let mut power = self.registers.iter().filter(|rank| **rank == 0).count() as f64 / count;
        let mut empty = power;
        for step in 0..32 {
            power *= power;
            empty += power * 2_f64.powi(step);
        }
        (count * count / (2.0 * std::f64::consts::LN_2) / (filled + count * empty)).round() as i64
    }
}
