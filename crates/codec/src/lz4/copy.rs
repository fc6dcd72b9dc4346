//! The ways to copy a match. All of them write past its end, which later sequences or the padding absorb.
//!
//! A match nearer than the copy width overlaps itself: it repeats its first `offset` bytes. One register of that
//! pattern is built and then stored again and again, so no load waits for the store before it.

use std::marker::PhantomData;

/// A long match is copied in rounds of this many bytes, so its loop ends after few, better predicted, turns.
const ROUND_BYTES: usize = 64;
/// From this length on, it pays to align the stores of a pattern.
const ALIGNED_BYTES_MIN: usize = 256;

/// # Safety
/// For both methods: the CPU has the implementation's instructions, and the memory from `to - offset` to
/// [`PADDING_BYTES`](super::PADDING_BYTES) past the match's end is one initialised buffer.
pub(super) trait Copier {
    const WIDTH: usize;

    /// Writes a match of at most `WIDTH` bytes.
    unsafe fn short(to: *mut u8, offset: usize, length: usize);

    /// Writes a match of any length.
    unsafe fn long(to: *mut u8, offset: usize, length: usize);
}

/// A register that can be filled with the start of any match, without a branch.
pub(super) trait Pattern: Copy {
    /// # Safety
    /// The CPU has the instructions, and `from` has a register's worth of readable bytes.
    unsafe fn load(from: *const u8, offset: usize) -> Self;
}

impl<P: Pattern> Copier for P {
    const WIDTH: usize = size_of::<P>();

    #[inline(always)]
    unsafe fn short(to: *mut u8, offset: usize, _: usize) {
        // SAFETY: by the trait's contract.
        unsafe { to.cast::<P>().write_unaligned(P::load(to.sub(offset), offset)) }
    }

    #[inline(always)]
    unsafe fn long(to: *mut u8, offset: usize, length: usize) {
        // SAFETY: by the trait's contract; a round starts inside the match and is no longer than the padding.
        unsafe {
            if offset > Self::WIDTH {
                return copy_rounds::<P>(to, to.sub(offset), length);
            }
            let stride = usize::from(const { &strides(size_of::<P>()) }[offset]);
            let round = |pattern: P, at: usize| {
                for turn in 0..ROUND_BYTES / Self::WIDTH {
                    to.add(at + turn * stride).cast::<P>().write_unaligned(pattern);
                }
                at + ROUND_BYTES / Self::WIDTH * stride
            };
            let mut pattern = P::load(to.sub(offset), offset);
            let mut at = round(pattern, 0);
            if length >= ALIGNED_BYTES_MIN && stride == Self::WIDTH {
                at = to.addr().wrapping_neg() % Self::WIDTH;
                pattern = to.add(at).cast::<P>().read_unaligned();
            }
            while at < length {
                at = round(pattern, at);
            }
        }
    }
}

/// For each offset, the most whole repeats that fit `width`, in bytes.
const fn strides(width: usize) -> [u8; 33] {
    let (mut strides, mut offset) = ([width as u8; 33], 1);
    while offset <= width {
        strides[offset] = (width - width % offset) as u8;
        offset += 1;
    }
    strides
}

/// Copies at least `length` bytes forwards, a `V` at a time.
///
/// # Safety
/// Both sides have room for `length` plus one round, and `to` is not less than a `V` ahead of `from`.
#[inline(always)]
pub(super) unsafe fn copy_rounds<V: Copy>(to: *mut u8, from: *const u8, length: usize) {
    let mut at = 0;
    loop {
        for _ in 0..ROUND_BYTES / size_of::<V>() {
            // SAFETY: the caller vouches for the room.
            unsafe { to.add(at).cast::<V>().write_unaligned(from.add(at).cast::<V>().read_unaligned()) };
            at += size_of::<V>();
        }
        if at >= length {
            break;
        }
    }
}

/// The portable 8-byte pattern: keep the first `offset` bytes, and repeat them by a multiplication.
impl Pattern for u64 {
    #[inline(always)]
    unsafe fn load(from: *const u8, offset: usize) -> Self {
        const REPEATS: [(u64, u64); 9] = {
            let (mut repeats, mut offset) = ([(0, 0); 9], 1);
            while offset <= 8 {
                repeats[offset].0 = u64::MAX >> (64 - 8 * offset);
                let mut at = 0;
                while at < 8 {
                    repeats[offset].1 |= 1 << (8 * at);
                    at += offset;
                }
                offset += 1;
            }
            repeats
        };
        let (mask, multiplier) = REPEATS[offset.min(8)];
        // SAFETY: the caller vouches for 8 bytes.
        (u64::from_le(unsafe { from.cast::<u64>().read_unaligned() }) & mask).wrapping_mul(multiplier).to_le()
    }
}

/// Plain copies of `N` bytes, which branch to the pattern `P` only for a match that overlaps itself.
pub(super) struct Plain<const N: usize, P>(PhantomData<P>);

impl<const N: usize, P: Pattern> Copier for Plain<N, P> {
    const WIDTH: usize = N;

    #[inline(always)]
    unsafe fn short(to: *mut u8, offset: usize, length: usize) {
        // SAFETY: by the trait's contract.
        unsafe {
            if offset >= length {
                return to.copy_from(to.sub(offset), N);
            }
            rarely();
            if length <= P::WIDTH { P::short(to, offset, length) } else { P::long(to, offset, length) }
        }
    }

    #[inline(always)]
    unsafe fn long(to: *mut u8, offset: usize, length: usize) {
        // SAFETY: by the trait's contract.
        unsafe {
            if offset > N { copy_rounds::<[u8; N]>(to, to.sub(offset), length) } else { P::long(to, offset, length) }
        }
    }
}

/// Tells the compiler to lay the calling branch out of the way.
#[cold]
pub(super) fn rarely() {}

/// For each offset up to 32, which byte of the source each byte of the pattern is, counted from `first`. Bytes that
/// are not among the `count` from there have the top bit set, which a shuffle turns to zero.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const fn shuffles(first: usize, count: usize) -> Shuffles {
    let (mut rows, mut offset) = ([[0x80; 32]; 33], 1);
    while offset <= 32 {
        let mut at = 0;
        while at < 32 {
            if at % offset >= first && at % offset < first + count {
                rows[offset][at] = (at % offset - first) as u8;
            }
            at += 1;
        }
        offset += 1;
    }
    Shuffles(rows)
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[repr(align(32))]
struct Shuffles([[u8; 32]; 33]);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
impl Shuffles {
    #[inline(always)]
    fn row(&self, offset: usize) -> *const u8 {
        self.0[offset.min(32)].as_ptr()
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) mod shuffled {
    use std::arch::x86_64::*;

    use super::{Pattern, Shuffles, shuffles};

    const LOW: &Shuffles = &shuffles(0, 16);
    const HIGH: &Shuffles = &shuffles(16, 16);

    /// Held as a double, so that it stays in a vector register.
    #[derive(Clone, Copy)]
    #[repr(transparent)]
    pub struct Shuffle8(f64);
    pub type Shuffle16 = __m128i;
    pub type Shuffle32 = __m256i;

    impl Pattern for Shuffle8 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for SSSE3 and for `from`; a row has 32 bytes.
            unsafe {
                let pattern = _mm_shuffle_epi8(_mm_loadl_epi64(from.cast()), _mm_load_si128(LOW.row(offset).cast()));
                Self(_mm_cvtsd_f64(_mm_castsi128_pd(pattern)))
            }
        }
    }

    impl Pattern for Shuffle16 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for SSSE3 and for `from`; a row has 32 bytes.
            unsafe { _mm_shuffle_epi8(_mm_loadu_si128(from.cast()), _mm_load_si128(LOW.row(offset).cast())) }
        }
    }

    impl Pattern for Shuffle32 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for AVX2 and for `from`; a row has 32 bytes.
            unsafe {
                // An AVX2 shuffle cannot cross halves, so each half of the source is shuffled into both.
                let low = _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast()));
                let high = _mm256_broadcastsi128_si256(_mm_loadu_si128(from.add(16).cast()));
                _mm256_or_si256(
                    _mm256_shuffle_epi8(low, _mm256_load_si256(LOW.row(offset).cast())),
                    _mm256_shuffle_epi8(high, _mm256_load_si256(HIGH.row(offset).cast())),
                )
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
pub(super) mod shuffled {
    use std::arch::aarch64::*;

    use super::{Pattern, Shuffles, shuffles};

    const TABLE: &Shuffles = &shuffles(0, 32);

    pub type Shuffle8 = uint8x8_t;
    pub type Shuffle16 = uint8x16_t;
    pub type Shuffle32 = uint8x16x2_t;

    impl Pattern for Shuffle8 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for NEON and for `from`; a row has 32 bytes.
            unsafe { vtbl1_u8(vld1_u8(from), vld1_u8(TABLE.row(offset))) }
        }
    }

    impl Pattern for Shuffle16 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for NEON and for `from`; a row has 32 bytes.
            unsafe { vqtbl1q_u8(vld1q_u8(from), vld1q_u8(TABLE.row(offset))) }
        }
    }

    impl Pattern for Shuffle32 {
        #[inline(always)]
        unsafe fn load(from: *const u8, offset: usize) -> Self {
            // SAFETY: the caller vouches for NEON and for `from`; a row has 32 bytes.
            unsafe {
                let (source, shuffle) = (vld1q_u8_x2(from), vld1q_u8_x2(TABLE.row(offset)));
                uint8x16x2_t(vqtbl2q_u8(source, shuffle.0), vqtbl2q_u8(source, shuffle.1))
            }
        }
    }
}
