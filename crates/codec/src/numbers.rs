//! Maps integers and floats to small unsigned numbers, and back: `value = min + step * number`.

use arrow_buffer::NullBuffer;
use coppice_simd::{append_mapped, bounds, vectorised};

use crate::error::{CodecError, Result, ensure};
use crate::input::{Input, put_signed, put_varint};
use crate::lanes::{Lane, Scale};

/// The values that a column's numbers can stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Domain {
    pub min: i128,
    /// The greatest number.
    pub span: u64,
    step: u64,
}

impl Domain {
    /// The domain of `values` and their numbers, unless they span more than 64 bits.
    pub fn fit<T: Copy + Ord + Into<i128>>(values: &[T]) -> Option<(Self, Vec<u64>)> {
        let (min, max) = bounds(values).map_or((0, 0), |(min, max)| (min.into(), max.into()));
        let span = u64::try_from(max.checked_sub(min)?).ok()?;
        let mut numbers = Vec::new();
        append_mapped(values, &mut numbers, |value| (value.into() as u64).wrapping_sub(min as u64));
        let step = if span == 0 { 1 } else { divide_by_common_factor(&mut numbers, span) };
        Some((Self { min, span: span / step, step }, numbers))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_signed(out, self.min);
        put_varint(out, self.span);
        if self.span > 0 {
            put_varint(out, self.step);
        }
    }

    pub fn parse(input: &mut Input) -> Result<Self> {
        let (min, span) = (input.signed()?, input.varint()?);
        let step = if span > 0 { input.varint()? } else { 1 };
        let max = span.checked_mul(step).and_then(|range| min.checked_add(range.into()));
        ensure(max.is_some(), "a column's range overflows")?;
        Ok(Self { min, span, step })
    }

    pub fn max(&self) -> i128 {
        self.min + i128::from(self.span * self.step)
    }

    #[inline]
    pub fn value(&self, number: u64) -> Result<i128> {
        if number > self.span {
            return Err(CodecError::Damaged("a number is outside its column's range"));
        }
        Ok(self.min + i128::from(number * self.step))
    }

    pub fn scale<T: Lane>(&self) -> Scale<T> {
        Scale { base: T::truncate(self.min), step: T::truncate(self.step.into()) }
    }
}

/// Divides `numbers`, one of which is `nonzero`, by their greatest common divisor, and returns it.
fn divide_by_common_factor(numbers: &mut [u64], nonzero: u64) -> u64 {
    let mut divisor = Divisor::new(nonzero);
    for &number in numbers.iter() {
        if divisor.value == 1 {
            return 1;
        }
        if !divisor.divides(number) {
            let (mut a, mut b) = (divisor.value, number);
            while b != 0 {
                (a, b) = (b, a % b);
            }
            divisor = Divisor::new(a);
        }
    }
    numbers.iter_mut().for_each(|number| *number = divisor.quotient(*number));
    divisor.value
}

/// Exact division by multiplying with the inverse modulo 2^64 (Granlund and Montgomery).
struct Divisor {
    value: u64,
    twos: u32,
    odd_inverse: u64,
    quotient_max: u64,
}

impl Divisor {
    fn new(value: u64) -> Self {
        let twos = value.trailing_zeros();
        let odd = value >> twos;
        // An odd number is its own inverse to 3 bits, and each of Newton's steps doubles that.
        let odd_inverse =
            (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(inverse))));
        Self { value, twos, odd_inverse, quotient_max: u64::MAX / value }
    }

    fn quotient(&self, multiple: u64) -> u64 {
        multiple.wrapping_mul(self.odd_inverse).rotate_right(self.twos)
    }

    fn divides(&self, number: u64) -> bool {
        self.quotient(number) <= self.quotient_max
    }
}

/// Copies `values` with each NULL replaced by the value before it, so that NULLs widen no range and break no run.
pub(crate) fn fill_nulls<T: Copy + Default>(values: &[T], nulls: &NullBuffer) -> Vec<T> {
    let mut filled = Vec::with_capacity(values.len());
    for (start, end) in nulls.valid_slices() {
        filled.resize(start, filled.last().copied().unwrap_or(values[start]));
        filled.extend_from_slice(&values[start..end]);
    }
    filled.resize(values.len(), filled.last().copied().unwrap_or_default());
    filled
}

/// Doubles that are all a whole number divided by the same power of ten, as most measurements and prices are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Decimals {
    pub digits: u8,
}

/// Adding this to a double of magnitude below 2^51 rounds it, and leaves it as an integer in the low bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;

impl Decimals {
    pub const DIGITS_MAX: u8 = 15;

    /// The whole numbers that give back exactly `values`, if there are such.
    pub fn fit(values: &[f64]) -> Option<(Self, Vec<i64>)> {
        let mut decimals = Self { digits: 0 };
        let mut wholes = Vec::with_capacity(values.len());
        while decimals.digits <= Self::DIGITS_MAX {
            let power = decimals.power();
            wholes.clear();
            wholes.extend(values.iter().map_while(|&value| {
                let whole = (value * power + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64;
                (whole.unsigned_abs() < 1 << 50 && Self::divide(whole, power).to_bits() == value.to_bits())
                    .then_some(whole)
            }));
            if wholes.len() == values.len() {
                return Some((decimals, wholes));
            }
            decimals.digits += 1;
        }
        None
    }

    fn power(self) -> f64 {
        10_u64.pow(self.digits.into()) as f64
    }

    /// `whole as f64 / power`, in a form that AVX2 can vectorise.
    #[inline(always)]
    fn divide(whole: i64, power: f64) -> f64 {
        (f64::from_bits(ROUNDER.to_bits().wrapping_add(whole as u64)) - ROUNDER) / power
    }

    pub fn value(self, whole: i64) -> f64 {
        Self::divide(whole, self.power())
    }

    /// Replaces whole numbers by the bits of their doubles.
    pub fn restore(self, wholes: &mut [u64]) {
        let power = self.power();
        vectorised(
            #[inline(always)]
            move || {
                for whole in wholes {
                    *whole = Self::divide(*whole as i64, power).to_bits();
                }
            },
        );
    }
}
