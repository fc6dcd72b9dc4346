//! GrowthBook's two hashes, bit for bit. Both rest on 32-bit FNV-1a over UTF-16 code units.

use std::hint::select_unpredictable;

/// A hash is a bucket below this. Version 1 reaches only every tenth.
pub const BUCKETS: u16 = 10_000;

pub(crate) const FNV_BASIS: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum HashVersion {
    /// For compatibility only: two seeds give correlated buckets.
    V1 = 1,
    #[default]
    V2 = 2,
}

impl HashVersion {
    pub fn numbered(number: i64) -> Option<Self> {
        [Self::V1, Self::V2].into_iter().find(|version| *version as i64 == number)
    }
}

/// A number from 0 up to, and not including, 1.
pub fn hash(seed: &str, value: &str, version: HashVersion) -> f64 {
    fraction(match version {
        HashVersion::V1 => finish_v1(fold(fold(FNV_BASIS, value), seed)),
        HashVersion::V2 => finish_v2(fold(fold(FNV_BASIS, seed), value)),
    })
}

pub(crate) fn fraction(bucket: u16) -> f64 {
    f64::from(bucket) / f64::from(BUCKETS)
}

#[inline(always)]
pub(crate) fn step(state: u32, code: u32) -> u32 {
    (state ^ code).wrapping_mul(FNV_PRIME)
}

#[inline]
pub(crate) fn fold(state: u32, text: &str) -> u32 {
    let (folded, bits) = text.bytes().fold((state, 0), |(state, bits), byte| (step(state, byte.into()), bits | byte));
    if bits.is_ascii() { folded } else { text.encode_utf16().fold(state, |state, code| step(state, code.into())) }
}

#[inline(always)]
pub(crate) fn finish_v1(state: u32) -> u16 {
    (state % 1000 * 10) as u16
}

/// Hashes the decimal digits of `state`. It has no branch or table, so that a loop over it is vectorised.
#[inline(always)]
pub(crate) fn finish_v2(state: u32) -> u16 {
    // These products divide exactly for numbers below 10,000 and 100, and stay within 32 bits.
    let hundreds = |number: u32| (number * 5243) >> 19;
    let tens = |number: u32| (number * 103) >> 10;
    let (upper, low) = (state / 10_000, state % 10_000);
    let (high, middle) = (upper / 10_000, upper % 10_000);
    let pairs = [high, hundreds(middle), middle - hundreds(middle) * 100, hundreds(low), low - hundreds(low) * 100];
    let (mut hash, mut place) = (FNV_BASIS, 1_000_000_000);
    for pair in pairs {
        for digit in [tens(pair), pair - tens(pair) * 10] {
            let is_leading_zero = state < place && place > 1;
            hash = select_unpredictable(is_leading_zero, FNV_BASIS, step(hash, digit | u32::from(b'0')));
            place /= 10;
        }
    }
    (hash % u32::from(BUCKETS)) as u16
}
