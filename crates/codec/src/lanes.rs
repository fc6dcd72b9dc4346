//! Fixed-width output values, and loops over them that the compiler vectorises for the running CPU.

use arrow_buffer::ArrowNativeType;

/// An output value of some width. Arithmetic wraps, so one type serves signed and unsigned values alike.
pub(crate) trait Lane: ArrowNativeType {
    fn truncate(value: i128) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! lanes {
    ($($lane:ty),*) => {$(
        impl Lane for $lane {
            #[inline(always)]
            fn truncate(value: i128) -> Self {
                value as Self
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}
lanes!(u8, u16, u32, u64, u128);

/// Calls a function that is generic over [`Lane`] with the lane type of the given size in bytes.
macro_rules! with_lane {
    ($bytes:expr, $function:ident($($argument:expr),*)) => {
        match $bytes {
            1 => $function::<u8>($($argument),*),
            2 => $function::<u16>($($argument),*),
            4 => $function::<u32>($($argument),*),
            8 => $function::<u64>($($argument),*),
            16 => $function::<u128>($($argument),*),
            other => unreachable!("no column type has values of {other} bytes"),
        }
    };
}
pub(crate) use with_lane;

/// The map from a stored number to its value: `base + step * number`.
#[derive(Clone, Copy)]
pub(crate) struct Scale<T> {
    pub base: T,
    pub step: T,
}

impl<T: Lane> Scale<T> {
    pub fn identity() -> Self {
        Self { base: T::truncate(0), step: T::truncate(1) }
    }

    #[inline(always)]
    pub fn apply(self, number: u64) -> T {
        self.base.plus(self.step.times(T::truncate(number.into())))
    }

    /// The scale for numbers that were stored less `offset`.
    pub fn shifted(self, offset: u64) -> Self {
        Self { base: self.apply(offset), step: self.step }
    }

    #[inline]
    pub fn append<N: Copy + Into<u64>>(self, numbers: &[N], out: &mut Vec<T>) {
        if self.step == T::truncate(1) {
            append_mapped(numbers, out, move |number| self.base.plus(T::truncate(number.into().into())));
        } else {
            append_mapped(numbers, out, move |number| self.apply(number.into()));
        }
    }
}

/// Appends `map` of every input.
#[inline]
pub(crate) fn append_mapped<A: Copy, T>(inputs: &[A], out: &mut Vec<T>, mut map: impl FnMut(A) -> T) {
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
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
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
pub(crate) fn bounds<T: Copy + Ord>(values: &[T]) -> Option<(T, T)> {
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
