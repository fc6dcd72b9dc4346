//! Exact decimal numbers of up to 38 digits.

use std::cmp::Ordering;
use std::fmt;

/// `unscaled / 10^scale`. Equality is of the representation; `compare` is by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(8))] // Keeps `Value` at 32 bytes.
pub struct Decimal {
    unscaled: i128,
    scale: u8,
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Decimal {
    pub const DIGITS_MAX: u8 = 38;

    pub const fn new(unscaled: i128, scale: u8) -> Self {
        Self { unscaled, scale }
    }

    pub const fn unscaled(self) -> i128 {
        self.unscaled
    }

    pub const fn scale(self) -> u8 {
        self.scale
    }

    /// `None` past 10^38.
    pub fn power_of_ten(exponent: u32) -> Option<i128> {
        POWERS_OF_TEN.get(exponent as usize).copied()
    }

    /// Rounds halves away from zero. `None` if the digits overflow.
    pub fn rescale(self, scale: u8) -> Option<Self> {
        let unscaled = self.unscaled;
        let unscaled = match scale.cmp(&self.scale) {
            Ordering::Equal => unscaled,
            Ordering::Greater => unscaled.checked_mul(Self::power_of_ten(u32::from(scale - self.scale))?)?,
            Ordering::Less => Self::power_of_ten(u32::from(self.scale - scale)).map_or(0, |divisor| {
                let rounds_away = (unscaled % divisor).abs() >= divisor / 2;
                unscaled / divisor + unscaled.signum() * i128::from(rounds_away)
            }),
        };
        Some(Self { unscaled, scale })
    }

    /// Whether it has at most `precision` digits in all.
    pub fn fits(self, precision: u8) -> bool {
        self.unscaled.unsigned_abs() < POWERS_OF_TEN[usize::from(precision.min(Self::DIGITS_MAX))] as u128
    }

    pub fn compare(self, other: Self) -> Ordering {
        let scale = self.scale.max(other.scale);
        match (self.rescale(scale), other.rescale(scale)) {
            (Some(left), Some(right)) => left.unscaled().cmp(&right.unscaled()),
            // The side that overflowed is the one further from zero.
            (None, _) => self.unscaled().cmp(&0),
            (_, None) => 0.cmp(&other.unscaled()),
        }
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        // Both operands are exact here, so one division rounds correctly.
        if self.unscaled.unsigned_abs() < 1 << 53 && self.scale <= 22 {
            return self.unscaled as f64 / POWERS_OF_TEN[usize::from(self.scale)] as f64;
        }
        self.to_string().parse().expect("digits with a point are a float")
    }

    /// Reads `[+-]digits[.digits][e[+-]digits]`, rounded to `scale`. `None` if it is no number, `Some(None)` if
    /// it has too many digits.
    pub fn parse_rounded(text: &str, scale: u8) -> Option<Option<Self>> {
        Spelling::read(text).map(|spelling| spelling.at_scale(scale))
    }

    /// Reads a number at the scale that it is written with. `None` if it is none, or has too many digits.
    pub fn parse(text: &str) -> Option<Self> {
        let spelling = Spelling::read(text)?;
        let scale = (spelling.fraction.len() as i64 - spelling.exponent).max(0);
        spelling.at_scale(u8::try_from(scale).ok().filter(|scale| *scale <= Self::DIGITS_MAX)?)
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.unscaled.unsigned_abs()).as_bytes();
        let scale = usize::from(self.scale);
        if self.unscaled < 0 {
            out.push(b'-');
        }
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

struct Spelling<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Spelling<'a> {
    fn read(text: &'a str) -> Option<Self> {
        let digits = |bytes: &'a [u8]| bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (negative, rest) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent: i32 = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent: exponent.into() })
    }

    fn at_scale(&self, scale: u8) -> Option<Decimal> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut digits = self.whole.iter().chain(self.fraction).map(|digit| i128::from(digit - b'0'));
        let mut unscaled: i128 = 0;
        for digit in digits.by_ref().take(kept.max(0) as usize) {
            unscaled = unscaled.checked_mul(10)?.checked_add(digit)?;
        }
        let missing = kept - (self.whole.len() + self.fraction.len()) as i64;
        if missing > 0 && unscaled != 0 {
            unscaled = unscaled.checked_mul(Decimal::power_of_ten(missing.try_into().ok()?)?)?;
        } else if kept >= 0 && digits.next().is_some_and(|digit| digit >= 5) {
            unscaled = unscaled.checked_add(1)?;
        }
        Some(Decimal::new(if self.negative { -unscaled } else { unscaled }, scale))
            .filter(|decimal| decimal.fits(Decimal::DIGITS_MAX))
    }
}
