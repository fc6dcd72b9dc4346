//! Unpacks bit-packed numbers, eight at a time.
//!
//! Eight numbers of `width` bits fill exactly `width` bytes, so one plan per width serves every such group: load 16
//! bytes, shuffle the bytes of each number into its lane, shift each lane right, and mask.

use crate::input::load_padded;

/// The widest number that fits a 32-bit lane at any bit offset.
pub(crate) const NARROW_WIDTH_MAX: usize = 25;
/// The widest number that fits a 64-bit lane at any bit offset, in whole bytes.
pub(crate) const WIDE_WIDTH_MAX: usize = 56;

/// A lane that numbers unpack into: `u32` up to [`NARROW_WIDTH_MAX`] bits, `u64` above.
pub(crate) trait Word: Copy + Default + Into<u64> {
    fn from_number(number: u64) -> Self;
}

impl Word for u32 {
    fn from_number(number: u64) -> Self {
        number as u32
    }
}

impl Word for u64 {
    fn from_number(number: u64) -> Self {
        number
    }
}

/// The number at `index`. Bits past the end read as zero.
#[inline(always)]
pub(crate) fn number_at(bits: &[u8], width: usize, index: usize) -> u64 {
    if width == 0 {
        return 0;
    }
    let bit = index * width;
    (u64::from_le_bytes(load_padded(bits, bit / 8)) >> (bit % 8)) & (u64::MAX >> (64 - width))
}

/// Fills `out` with the first numbers of `bits`.
pub(crate) fn unpack<W: Word>(bits: &[u8], width: usize, out: &mut [W]) {
    assert_eq!(size_of::<W>(), lane_bytes(width));
    let done = if width == 64 {
        let (words, _) = bits.as_chunks();
        out.iter_mut().zip(words).for_each(|(slot, word)| *slot = W::from_number(u64::from_le_bytes(*word)));
        words.len()
    } else {
        unpack_groups(bits, width, out)
    };
    for (index, slot) in out.iter_mut().enumerate().skip(done) {
        *slot = W::from_number(number_at(bits, width, index));
    }
}

const fn lane_bytes(width: usize) -> usize {
    if width <= NARROW_WIDTH_MAX { 4 } else { 8 }
}

#[cfg(not(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little"))))]
fn unpack_groups<W: Word>(_: &[u8], _: usize, _: &mut [W]) -> usize {
    0
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")))]
use simd::unpack_groups;

#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", target_endian = "little")))]
mod simd {
    use super::{WIDE_WIDTH_MAX, Word, lane_bytes};

    /// How to unpack one group into two (32-bit lanes) or four (64-bit lanes) vectors of 16 bytes.
    #[derive(Clone, Copy)]
    struct Plan {
        /// Where in the group each vector is loaded from.
        starts: [usize; 4],
        shuffles: [u8; 64],
        /// The shift of each lane, in its first byte.
        shifts: [u8; 64],
    }

    static PLANS: [Plan; WIDE_WIDTH_MAX + 1] = {
        let mut plans = [Plan { starts: [0; 4], shuffles: [0; 64], shifts: [0; 64] }; WIDE_WIDTH_MAX + 1];
        let mut width = 1;
        while width <= WIDE_WIDTH_MAX {
            let (plan, lane) = (&mut plans[width], lane_bytes(width));
            let mut byte = 0;
            while byte < 8 * lane {
                let bit = byte / lane * width;
                if byte % 16 == 0 {
                    plan.starts[byte / 16] = bit / 8;
                }
                if byte % lane == 0 {
                    plan.shifts[byte] = (bit % 8) as u8;
                }
                plan.shuffles[byte] = (bit / 8 - plan.starts[byte / 16] + byte % lane) as u8;
                byte += 1;
            }
            width += 1;
        }
        plans
    };

    /// Unpacks the leading groups whose loads stay inside `bits`, and returns how many numbers that was.
    pub fn unpack_groups<W: Word>(bits: &[u8], width: usize, out: &mut [W]) -> usize {
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("avx2") {
            return 0;
        }
        // Every load starts inside its group, so it ends within 16 bytes of the group's end.
        let groups = (bits.len().saturating_sub(16) / width).min(out.len() / 8);
        // SAFETY: the CPU has the instructions, and `groups` was cut to fit both slices.
        unsafe { run::<W>(&PLANS[width], width, bits.as_ptr(), out.as_mut_ptr().cast(), groups) };
        groups * 8
    }

    /// # Safety
    /// The CPU has AVX2; `from` has `groups * width + 16` readable bytes, and `to` room for `groups * 8` words.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn run<W: Word>(plan: &Plan, width: usize, from: *const u8, to: *mut u8, groups: usize) {
        use std::arch::x86_64::*;
        let narrow = size_of::<W>() == 4;
        let mask = (1_i64 << width) - 1;
        let mask = if narrow { _mm256_set1_epi32(mask as i32) } else { _mm256_set1_epi64x(mask) };
        for pair in 0..size_of::<W>() / 4 {
            // SAFETY: the plan's tables hold two pairs of vectors, and the caller vouches for the rest.
            unsafe {
                let shuffle = _mm256_loadu_si256(plan.shuffles.as_ptr().add(32 * pair).cast());
                let shifts = _mm256_loadu_si256(plan.shifts.as_ptr().add(32 * pair).cast());
                let (low, high) = (plan.starts[2 * pair], plan.starts[2 * pair + 1]);
                for group in 0..groups {
                    let from = from.add(group * width);
                    let bytes = _mm256_loadu2_m128i(from.add(high).cast(), from.add(low).cast());
                    let lanes = _mm256_shuffle_epi8(bytes, shuffle);
                    let lanes =
                        if narrow { _mm256_srlv_epi32(lanes, shifts) } else { _mm256_srlv_epi64(lanes, shifts) };
                    let to = to.add(group * 8 * size_of::<W>() + 32 * pair);
                    _mm256_storeu_si256(to.cast(), _mm256_and_si256(lanes, mask));
                }
            }
        }
    }

    /// # Safety
    /// `from` has `groups * width + 16` readable bytes, and `to` room for `groups * 8` words.
    #[cfg(target_arch = "aarch64")]
    unsafe fn run<W: Word>(plan: &Plan, width: usize, from: *const u8, to: *mut u8, groups: usize) {
        use std::arch::aarch64::*;
        let mask = (1_u64 << width) - 1;
        for vector in 0..size_of::<W>() / 2 {
            // SAFETY: NEON is always present, the plan's tables hold four vectors, and the caller vouches for the rest.
            unsafe {
                let shuffle = vld1q_u8(plan.shuffles.as_ptr().add(16 * vector));
                // NEON shifts left by each lane's first byte, taken as signed.
                let shifts = vnegq_s8(vld1q_s8(plan.shifts.as_ptr().add(16 * vector).cast()));
                let start = plan.starts[vector];
                for group in 0..groups {
                    let bytes = vqtbl1q_u8(vld1q_u8(from.add(group * width + start)), shuffle);
                    let numbers = if size_of::<W>() == 4 {
                        let lanes = vshlq_u32(vreinterpretq_u32_u8(bytes), vreinterpretq_s32_s8(shifts));
                        vreinterpretq_u8_u32(vandq_u32(lanes, vdupq_n_u32(mask as u32)))
                    } else {
                        let lanes = vshlq_u64(vreinterpretq_u64_u8(bytes), vreinterpretq_s64_s8(shifts));
                        vreinterpretq_u8_u64(vandq_u64(lanes, vdupq_n_u64(mask)))
                    };
                    vst1q_u8(to.add(group * 8 * size_of::<W>() + 16 * vector), numbers);
                }
            }
        }
    }
}
