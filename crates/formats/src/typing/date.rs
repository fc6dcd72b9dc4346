//! Dates and times as files spell them. Stricter than SQL's reading, which takes `1.2.3` for a date.

use chrono::Datelike;
use chrono::format::{Parsed, parse_and_remainder};
use coppice_types::temporal::{MICROS_PER_DAY, MICROS_PER_SECOND, datetime_in_range, days_from_civil};

use crate::DateFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DayOrder {
    DayFirst,
    MonthFirst,
}

/// A date with or without a time.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// The day under each `DayOrder`, where there is such a day.
    days: [Option<i32>; 2],
    pub(super) clock: Option<Clock>,
}

#[derive(Clone, Copy)]
pub(super) struct Clock {
    micros: i64,
    pub(super) fraction_digits: u8,
    pub(super) offset_seconds: Option<i32>,
    /// Whether it has digits other than zeros beyond microseconds.
    pub(super) is_too_fine: bool,
}

impl Moment {
    /// A `format` takes the place of every spelling but the one with the year first.
    #[inline]
    pub(super) fn read(text: &str, format: Option<&DateFormat>) -> Option<Self> {
        match format {
            Some(format) => formatted(text, format).or_else(|| year_first(text)),
            None => year_first(text).or_else(|| year_last(text)),
        }
    }

    /// Whether the order of day and month makes no difference.
    pub(super) fn has_one_reading(self) -> bool {
        self.days[0] == self.days[1]
    }

    /// Microseconds since 1970, in UTC if it has an offset.
    pub(super) fn micros(self, order: DayOrder) -> Option<i64> {
        let time = self
            .clock
            .map_or(0, |clock| clock.micros - i64::from(clock.offset_seconds.unwrap_or(0)) * MICROS_PER_SECOND);
        Some(i64::from(self.days[order as usize]?) * MICROS_PER_DAY + time).filter(|micros| datetime_in_range(*micros))
    }
}

/// The quick way for `2024-12-25`: its days since 1970.
#[inline]
pub(super) fn plain_date(text: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text else { return None };
    let [century, year, month, day] = digit_pairs([y0, y1, y2, y3, m0, m1, d0, d1])?;
    days_from_civil((100 * century + year) as i32, month, day)
}

/// The quick way for `2024-12-25 13:05:00`, with a space or a `T`: its microseconds since 1970.
#[inline]
pub(super) fn plain_datetime(text: &[u8]) -> Option<i64> {
    let (date, &[b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1]) = text.split_at_checked(10)? else { return None };
    let [hour, minute, second, _] = digit_pairs([h0, h1, m0, m1, s0, s1, b'0', b'0'])?;
    let seconds = (hour < 24 && minute < 60 && second < 60).then_some(hour * 3600 + minute * 60 + second)?;
    Some(i64::from(plain_date(date)?) * MICROS_PER_DAY + i64::from(seconds) * MICROS_PER_SECOND)
}

#[inline]
fn digit_pairs(text: [u8; 8]) -> Option<[u32; 4]> {
    let digits = text.map(|byte| byte.wrapping_sub(b'0'));
    let pair = |at: usize| 10 * u32::from(digits[2 * at]) + u32::from(digits[2 * at + 1]);
    digits.iter().fold(true, |all, digit| all & (*digit <= 9)).then(|| std::array::from_fn(pair))
}

#[inline]
fn year_first(text: &str) -> Option<Moment> {
    let mut cursor = Cursor(text.as_bytes());
    let year = cursor.number(4, 4)?;
    let separator = cursor.one_of(b"-/.")?;
    let month = cursor.number(1, 2)?;
    cursor.one_of(&[separator])?;
    let day = days_from_civil(year as i32, month, cursor.number(1, 2)?)?;
    cursor.finish([Some(day); 2])
}

fn year_last(text: &str) -> Option<Moment> {
    let mut cursor = Cursor(text.as_bytes());
    let named_first = cursor.month_name();
    let first = named_first.or_else(|| cursor.number(1, 2))?;
    let separator = cursor.one_of(b"-/. ")?;
    let named_second = if named_first.is_none() { cursor.month_name() } else { None };
    let second = named_second.or_else(|| cursor.number(1, 2))?;
    if named_first.or(named_second).is_some() {
        cursor.one_of(b",");
    } else if separator == b' ' {
        return None;
    }
    cursor.one_of(&[separator])?;
    let year = cursor.number(4, 4)? as i32;
    let (day_first, month_first) = (days_from_civil(year, second, first), days_from_civil(year, first, second));
    let days = match (named_first, named_second) {
        (Some(_), _) => [month_first; 2],
        (_, Some(_)) => [day_first; 2],
        _ => [day_first, month_first],
    };
    days[0].or(days[1])?;
    cursor.finish(days)
}

fn formatted(text: &str, format: &DateFormat) -> Option<Moment> {
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, text, format.0.iter()).ok()?;
    // `%Y` would read the 24 of 25/12/24 as the year 24.
    let date = parsed.to_naive_date().ok().filter(|date| date.year() >= 1000)?;
    let days = [Some(days_from_civil(date.year(), date.month(), date.day())?); 2];
    if parsed.hour_mod_12().is_none() {
        return Cursor(rest.as_bytes()).finish(days);
    }
    let nanos = (parsed.to_naive_time().ok()? - chrono::NaiveTime::MIN).num_nanoseconds()?;
    let clock = Clock {
        micros: nanos / 1000,
        fraction_digits: if parsed.nanosecond().is_some() { 6 } else { 0 },
        offset_seconds: parsed.offset(),
        is_too_fine: nanos % 1000 != 0,
    };
    rest.is_empty().then_some(Moment { days, clock: Some(clock) })
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn number(&mut self, digits_min: usize, digits_max: usize) -> Option<u32> {
        let count = self.0.iter().take(digits_max).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.0.split_at(count);
        (count >= digits_min).then(|| {
            self.0 = rest;
            digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0'))
        })
    }

    #[inline]
    fn one_of(&mut self, choices: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| choices.iter().any(|choice| choice == *first))?;
        self.0 = rest;
        Some(*first)
    }

    /// In any letter case, and after a space or not.
    fn word(&mut self, word: &str) -> bool {
        let split = self.0.strip_prefix(b" ").unwrap_or(self.0).split_at_checked(word.len());
        split.filter(|(start, _)| start.eq_ignore_ascii_case(word.as_bytes())).map(|(_, rest)| self.0 = rest).is_some()
    }

    fn month_name(&mut self) -> Option<u32> {
        let (name, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let month: chrono::Month = str::from_utf8(name).ok()?.parse().ok()?;
        self.0 = rest;
        Some(month.number_from_month())
    }

    /// Reads what follows the date: a time, or nothing.
    #[inline]
    fn finish(mut self, days: [Option<i32>; 2]) -> Option<Moment> {
        let clock = if self.0.is_empty() { None } else { Some(self.clock()?) };
        self.0.is_empty().then_some(Moment { days, clock })
    }

    fn clock(&mut self) -> Option<Clock> {
        self.one_of(b"T ")?;
        let mut hour = self.number(1, 2)?;
        self.one_of(b":")?;
        let minute = self.number(2, 2)?;
        let (mut second, mut micros, mut fraction_digits, mut is_too_fine) = (0, 0, 0, false);
        if self.one_of(b":").is_some() {
            second = self.number(2, 2)?;
            if self.one_of(b".,").is_some() {
                let before = self.0.len();
                micros = self.number(1, 6)?;
                fraction_digits = (before - self.0.len()) as u8;
                micros *= 10_u32.pow(6 - u32::from(fraction_digits));
                is_too_fine = self.number(0, 9)? != 0;
            }
        }
        if let Some(half) = ["AM", "PM"].iter().position(|half| !self.0.is_empty() && self.word(half)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as u32)?;
        }
        let offset_seconds = if self.0.is_empty() { None } else { Some(self.offset_seconds()?) };
        let micros = i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + i64::from(micros);
        (hour < 24 && minute < 60 && second < 60).then_some(Clock {
            micros,
            fraction_digits,
            offset_seconds,
            is_too_fine,
        })
    }

    fn offset_seconds(&mut self) -> Option<i32> {
        if self.word("Z") || self.word("UTC") {
            return Some(0);
        }
        self.one_of(b" ");
        let sign = if self.one_of(b"+-")? == b'+' { 1 } else { -1 };
        let hours = self.number(2, 2)?;
        let minutes = if self.one_of(b":").is_some() { self.number(2, 2)? } else { self.number(2, 2).unwrap_or(0) };
        (hours <= 14 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
    }
}
