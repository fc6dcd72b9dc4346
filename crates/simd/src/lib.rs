//! Loops that the compiler vectorises for the running CPU, in a binary that runs on any CPU of its architecture.

/// Appends `map` of every input.
#[inline]
pub fn append_mapped<A: Copy, T>(inputs: &[A], out: &mut Vec<T>, mut map: impl FnMut(A) -> T) {
    out.reserve(inputs.len());
    let slots = out.spare_capacity_mut();
    vectorised(
        #[inline(always)]
        move || {
            for (slot, &input) in slots.iter_mut().zip(inputs) {
                slot.write(map(input));
            }
        },
    );
    // SAFETY: the loop initialised one reserved slot for each input.
    unsafe { out.set_len(out.len() + inputs.len()) };
}

/// Runs `work` compiled for AVX2 where the CPU has it. Mark the closure `#[inline(always)]`, or it is compiled only
/// once, for the baseline. NEON is part of the aarch64 baseline.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi1,bmi2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: the CPU has the three features.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The least and greatest of `values`, unless there are none.
pub fn bounds<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
    let first = *values.first()?;
    Some(vectorised(
        #[inline(always)]
        || {
            let (mut min, mut max) = (first, first);
            for &value in values {
                (min, max) = (min.min(value), max.max(value));
            }
            (min, max)
        },
    ))
}

/// `map` of every input.
#[inline]
pub fn mapped<A: Copy, T>(inputs: &[A], map: impl FnMut(A) -> T) -> Vec<T> {
    let mut out = Vec::new();
    append_mapped(inputs, &mut out, map);
    out
}

/// A bit for each value, set if it passes, in the order of an Arrow bitmap.
#[inline]
pub fn collect_bits<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> Vec<u64> {
    collect_pair_bits(values, values, |value, _| passes(value))
}

/// As [`collect_bits`], for the values at the same place in two slices of one length.
#[inline]
pub fn collect_pair_bits<A: Copy, B: Copy>(left: &[A], right: &[B], passes: impl Fn(A, B) -> bool) -> Vec<u64> {
    let mut words = vec![0; left.len().div_ceil(64)];
    let slots = &mut words[..];
    vectorised(
        #[inline(always)]
        move || {
            let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<64>(), right.as_chunks::<64>());
            for ((word, left), right) in slots.iter_mut().zip(left).zip(right) {
                let mut flags = [0; 64];
                for index in 0..64 {
                    flags[index] = u8::from(passes(left[index], right[index])) << 7;
                }
                *word = top_bits(&flags).to_le();
            }
            for (index, (left, right)) in left_rest.iter().zip(right_rest).enumerate() {
                slots[slots.len() - 1] |= (u64::from(passes(*left, *right)) << index).to_le();
            }
        },
    );
    words
}

/// The top bit of each byte, whose other bits are zero.
#[inline(always)]
fn top_bits(flags: &[u8; 64]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    let (parts, gather) = (flags.as_chunks::<16>().0, |part: &[u8; 16]| {
        use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
        // SAFETY: every x86-64 CPU has SSE2, and the load reads the 16 bytes of `part`.
        u64::from(unsafe { _mm_movemask_epi8(_mm_loadu_si128(part.as_ptr().cast())) } as u16)
    });
    #[cfg(not(target_arch = "x86_64"))]
    let (parts, gather) = (flags.as_chunks::<8>().0, |part: &[u8; 8]| {
        u64::from_le_bytes(*part).wrapping_mul(0x0002_0408_1020_4081) >> 56
    });
    parts.iter().rev().fold(0, |word, part| word << part.len() | gather(part))
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which never faults and has no effect that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Keeps the values whose bits are set in `words`, which hold 64 each.
pub fn retain_by_bits(values: &mut Vec<u32>, words: impl Iterator<Item = u64>) {
    /// For each byte, the places of its set bits.
    static PLACES: [[u8; 8]; 256] = {
        let mut places = [[0; 8]; 256];
        let mut index = 0;
        while index < 256 * 8 {
            let (byte, bit) = (index / 8, index % 8);
            if byte >> bit & 1 == 1 {
                places[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
            }
            index += 1;
        }
        places
    };
    #[inline(always)]
    fn run(
        values: &mut [u32],
        words: impl Iterator<Item = u64>,
        pick: impl Fn([u32; 8], &[u8; 8]) -> [u32; 8],
    ) -> usize {
        let (mut kept, start) = (0, values.as_mut_ptr());
        for (first, word) in (0..values.len() / 64).map(|index| index * 64).zip(words) {
            for (index, byte) in word.to_le_bytes().into_iter().enumerate() {
                // SAFETY: the eight that are read are among 64 whole values, and `kept` counts only those before them.
                unsafe {
                    let eight = start.add(first + 8 * index).cast::<[u32; 8]>().read();
                    start.add(kept).cast::<[u32; 8]>().write(pick(eight, &PLACES[usize::from(byte)]));
                }
                kept += byte.count_ones() as usize;
            }
        }
        kept
    }
    let count = values.len();
    values.resize(count.next_multiple_of(64), 0);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2(values: &mut [u32], words: impl Iterator<Item = u64>) -> usize {
            use std::arch::x86_64::*;
            run(values, words, |eight, places| {
                let places = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(*places)));
                // SAFETY: both types are 32 bytes with no invalid value.
                let eight = unsafe { std::mem::transmute::<[u32; 8], __m256i>(eight) };
                // SAFETY: as above.
                unsafe { std::mem::transmute::<__m256i, [u32; 8]>(_mm256_permutevar8x32_epi32(eight, places)) }
            })
        }
        // SAFETY: the CPU has both features.
        let kept = unsafe { with_avx2(values, words) };
        return values.truncate(kept.min(count));
    }
    let kept = run(values, words, |eight, places| places.map(|place| eight[usize::from(place % 8)]));
    values.truncate(kept.min(count));
}
