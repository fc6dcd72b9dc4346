//! Numbers as files spell them.

use std::borrow::Cow;

use crate::DecimalMark;

/// Most numbers: up to 18 digits, with or without a point and a minus.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub(super) unscaled: i64,
    pub(super) whole_digits: u8,
    pub(super) scale: u8,
}

impl Short {
    #[inline]
    pub(super) fn read(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        if !(1..=18).contains(&digits.len()) {
            return None;
        }
        let (mut unscaled, mut point) = (0_i64, None);
        for (at, byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => unscaled = unscaled * 10 + i64::from(byte - b'0'),
                b'.' if point.is_none() && at > 0 && at + 1 < digits.len() => point = Some(at),
                _ => return None,
            }
        }
        let whole_digits = point.unwrap_or(digits.len());
        let has_leading_zero = digits[0] == b'0' && whole_digits > 1;
        (!has_leading_zero).then(|| Self {
            unscaled: if digits.len() < text.len() { -unscaled } else { unscaled },
            whole_digits: whole_digits as u8,
            scale: point.map_or(0, |point| digits.len() - point - 1) as u8,
        })
    }

    /// Whether it has one reading, which every type of number that is wide enough holds.
    #[inline]
    pub(super) fn is_beyond_doubt(self) -> bool {
        self.whole_digits + self.scale <= 15 && !self.could_be_grouped()
    }

    /// Whether its point could also stand between thousands, as in `1.099`.
    #[inline]
    pub(super) fn could_be_grouped(self) -> bool {
        self.scale == 3 && self.whole_digits <= 3 && self.unscaled.abs() >= 1000
    }
}

/// Any number, read with one decimal mark.
pub(super) struct Numeral<'a> {
    sign: &'a str,
    whole: Cow<'a, str>,
    fraction: &'a str,
    exponent: Option<i32>,
    /// A spelling that codes have too: `12E3`, `555 123 456`, `192.168.100.200`.
    pub(super) resembles_code: bool,
}

impl<'a> Numeral<'a> {
    pub(super) fn read(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let (point, separator) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
        let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
        let sign = match &text[..text.len() - unsigned.len()] {
            "−" => "-",
            sign => sign,
        };
        let (mantissa, exponent) =
            unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(left, right)| (left, Some(right)));
        let (grouped, fraction) = mantissa.split_once(point).unwrap_or((mantissa, ""));
        if !is_digits(fraction) || mantissa.is_empty() || mantissa.ends_with(point) {
            return None;
        }
        let mut resembles_code = exponent.is_some_and(is_digits);
        let whole = match grouped.chars().find(|character| !character.is_ascii_digit()) {
            None => grouped.into(),
            Some(found) if found == separator || matches!(found, ' ' | '\u{a0}' | '\u{202f}' | '\'' | '’') => {
                let groups: Vec<_> = grouped.split(found).collect();
                let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
                if !leads || !groups[1..].iter().all(|group| group.len() == 3 && is_digits(group)) {
                    return None;
                }
                resembles_code |= found == ' ' || (found == '.' && groups.len() == 4);
                groups.concat().into()
            }
            Some(_) => return None,
        };
        let exponent = exponent.map(|digits| digits.parse::<i16>().map(i32::from)).transpose().ok()?;
        Some(Self { sign, whole, fraction, exponent, resembles_code })
    }

    /// Whether storing it as a number would drop a leading zero or plus.
    pub(super) fn has_prefix(&self) -> bool {
        self.sign == "+" || (self.whole.len() > 1 && self.whole.starts_with('0'))
    }

    pub(super) fn has_exponent(&self) -> bool {
        self.exponent.is_some()
    }

    /// Whether it has a fraction or a signed exponent, which no code has.
    pub(super) fn is_measurement(&self) -> bool {
        !self.fraction.is_empty() || (self.has_exponent() && !self.resembles_code)
    }

    pub(super) fn whole_digits(&self) -> usize {
        self.whole.len().saturating_add_signed(self.exponent.unwrap_or(0) as isize)
    }

    /// Digits after the point, as written.
    pub(super) fn scale(&self) -> usize {
        self.fraction.len().saturating_add_signed(-self.exponent.unwrap_or(0) as isize)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// Whether rounding to `scale` drops only zeros.
    pub(super) fn is_exact_at(&self, scale: u8) -> bool {
        self.digits().rev().take(self.scale().saturating_sub(scale.into())).all(|digit| digit == b'0')
    }

    /// Whether the nearest double prints with the same digits.
    pub(super) fn survives_double(&self) -> bool {
        let significant = |numeral: &Numeral<'_>| {
            let digits: String = numeral.digits().map(char::from).collect();
            digits.trim_matches('0').to_owned()
        };
        let Some(double) = self.plain().parse::<f64>().ok().filter(|double| double.is_finite()) else { return false };
        Numeral::read(ryu::Buffer::new().format(double), DecimalMark::Point)
            .is_some_and(|printed| significant(&printed) == significant(self))
    }

    /// In SQL's spelling.
    pub(super) fn plain(&self) -> String {
        let mut plain =
            [self.sign, &self.whole, if self.fraction.is_empty() { "" } else { "." }, self.fraction].concat();
        plain.extend(self.exponent.map(|exponent| format!("e{exponent}")));
        plain
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
