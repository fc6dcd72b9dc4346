//! Fixed-width output values, and the map from stored numbers to them.

use arrow_buffer::ArrowNativeType;
use coppice_simd::append_mapped;

/// An output value of some width. Arithmetic wraps, so one type serves signed and unsigned values alike.
pub(crate) trait Lane: ArrowNativeType {
    fn truncate(value: i128) -> Self;
    /// `None` unless it has 128 bits.
    fn as_wide(self) -> Option<i128>;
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
            fn as_wide(self) -> Option<i128> {
                (Self::BITS == i128::BITS).then_some(self as i128)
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

    /// For 128-bit values, the base and step if no 32-bit number takes them past 64 bits.
    fn in_64_bits(self) -> Option<(i64, u32)> {
        let (base, step) = (self.base.as_wide()?, self.step.as_wide()?);
        (base.unsigned_abs() < 1 << 62 && (0..1 << 30).contains(&step)).then_some((base as i64, step as u32))
    }

    #[inline]
    pub fn append<N: Copy + Into<u64>>(self, numbers: &[N], out: &mut Vec<T>) {
        if let Some(narrow) = self.in_64_bits().filter(|_| size_of::<N>() <= size_of::<u32>()) {
            append_mapped(numbers, out, move |number| {
                T::truncate((narrow.0 + (u64::from(narrow.1) * number.into()) as i64).into())
            });
        } else if self.step == T::truncate(1) {
            append_mapped(numbers, out, move |number| self.base.plus(T::truncate(number.into().into())));
        } else {
            append_mapped(numbers, out, move |number| self.apply(number.into()));
        }
    }
}
