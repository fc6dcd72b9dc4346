//! Fixed-width output values, and the map from stored numbers to them.

use arrow_buffer::ArrowNativeType;
use coppice_simd::append_mapped;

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
