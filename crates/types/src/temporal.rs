//! The calendar, and MySQL's spellings of dates and times. Years run from 0 to 9999.

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// 0000-01-01 and 9999-12-31, in days since 1970.
pub const DAYS: std::ops::RangeInclusive<i32> = -719_528..=2_932_896;
/// 838:59:59. TIME runs as far below zero.
pub const TIME_MICROS_MAX: i64 = (838 * 3600 + 59 * 60 + 59) * MICROS_PER_SECOND;

pub const fn days_in_month(year: i32, month: u32) -> u32 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Days since 1970, or `None` if there is no such date.
pub fn days_from_civil(year: i32, month: u32, day: u32) -> Option<i32> {
    if !(0..=9999).contains(&year) || !(1..=12).contains(&month) || day == 0 || day > days_in_month(year, month) {
        return None;
    }
    // Years that start in March put the leap day last; 400 more of them keep the sum positive.
    let (year, month) = if month <= 2 { (year + 399, month + 9) } else { (year + 400, month - 3) };
    let day_of_year = ((153 * month + 2) / 5 + day - 1) as i32;
    Some(year * 365 + year / 4 - year / 100 + year / 400 + day_of_year - 146_097 - 719_468)
}

/// The year, month and day.
#[inline]
pub fn civil_from_days(days: i32) -> (i32, u32, u32) {
    // Counted in quarter days from a first of March, each step is one division by a constant.
    let quarters = (days.wrapping_add(719_468 + 146_097) as u32).wrapping_mul(4) | 3;
    let (century, quarters) = (quarters / 146_097, (quarters % 146_097) | 3);
    let (year_of_century, day_of_year) = (quarters / 1461, quarters % 1461 / 4);
    // The high half is the month from 3 to 14, and the low half the part of it that has passed.
    let months = 2141 * day_of_year + 197_913;
    let is_next_year = day_of_year >= 306;
    let year = (century * 100 + year_of_century) as i32 - 400 + i32::from(is_next_year);
    (year, (months >> 16) - 12 * u32::from(is_next_year), (months & 0xFFFF) / 2141 + 1)
}

/// The day of a datetime, and the microseconds since its midnight.
#[inline]
pub fn split_datetime(micros: i64) -> (i32, i64) {
    (micros.div_euclid(MICROS_PER_DAY) as i32, micros.rem_euclid(MICROS_PER_DAY))
}

pub fn datetime_in_range(micros: i64) -> bool {
    i32::try_from(micros.div_euclid(MICROS_PER_DAY)).is_ok_and(|days| DAYS.contains(&days))
}

/// Rounds a datetime to `digits` of fractional seconds, halves upwards.
pub fn round_datetime(micros: i64, digits: u8) -> i64 {
    let unit = 10_i64.pow(6 - u32::from(digits.min(6)));
    micros.saturating_add(unit / 2).div_euclid(unit) * unit
}

/// Rounds a time to `digits` of fractional seconds, halves away from zero.
pub fn round_time(micros: i64, digits: u8) -> i64 {
    round_datetime(micros.saturating_abs(), digits) * micros.signum()
}

/// A date or datetime read from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParsedDateTime {
    /// In UTC if the text gave an offset.
    pub micros: i64,
    pub has_time: bool,
    /// Whether it ended with one such as `+02:00`.
    pub has_offset: bool,
    pub fraction_digits: u8,
}

/// Reads the year-first forms that MySQL does: any punctuation between the parts, or none; a space or `T`
/// before the time; a two-digit year; a `Z` or an offset at the end.
pub fn parse_datetime(text: &str) -> Option<ParsedDateTime> {
    parse_leading_datetime(text).and_then(|(parsed, is_all)| is_all.then_some(parsed))
}

/// As `parse_datetime`, but other text may follow. Also says whether none did.
pub fn parse_leading_datetime(text: &str) -> Option<(ParsedDateTime, bool)> {
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    let mut parts = [0; 6];
    let leading = cursor.digit_count();
    let (year_digits, mut count) =
        if leading > 4 { (if matches!(leading, 8 | 14) { 4 } else { 2 }, 0) } else { (leading, 0) };
    if leading > 4 {
        while count < 6 && cursor.digit_count() > 0 {
            parts[count] = cursor.number(if count == 0 { year_digits } else { 2 })?;
            count += 1;
        }
    } else {
        while count < 6 && cursor.digit_count() > 0 {
            parts[count] = cursor.number(9)?;
            count += 1;
            let is_separator = |byte: &u8| match count {
                3 => matches!(byte, b' ' | b'T') || byte.is_ascii_punctuation(),
                5 => byte.is_ascii_punctuation() && !matches!(byte, b'+' | b'-'),
                _ => byte.is_ascii_punctuation(),
            };
            if count == 6 || !cursor.skip_while(is_separator) {
                break;
            }
        }
    }
    let (fraction, fraction_digits) = if count == 6 { cursor.fraction() } else { (0, 0) };
    let has_offset = count >= 5 && matches!(cursor.0, [b'+' | b'-', ..]);
    let offset = if count >= 5 { cursor.offset()? } else { 0 };
    let [year, month, day, hour, minute, second] = parts;
    if count < 3 || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    let year = year
        + if year_digits != 2 {
            0
        } else if year < 70 {
            2000
        } else {
            1900
        };
    let days = days_from_civil(year as i32, month, day)?;
    let micros = i64::from(days) * MICROS_PER_DAY + clock_micros(hour, minute, second) + fraction - offset;
    datetime_in_range(micros)
        .then_some((ParsedDateTime { micros, has_time: count > 3, has_offset, fraction_digits }, cursor.0.is_empty()))
}

/// Reads the digits of a number as `[YY]YYMMDD[HHMMSS][.f]`, whose leading zeros it has lost.
pub fn parse_numeric_datetime(digits: &str) -> Option<ParsedDateTime> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let width = [6, 8, 12, 14].into_iter().find(|width| whole.len() <= *width).filter(|_| !whole.starts_with('-'))?;
    parse_datetime(&if width > 8 { format!("{whole:0>width$}.{fraction}") } else { format!("{whole:0>width$}") })
}

/// Reads `[-][D ]H:M[:S][.f]`, `[-]HHMMSS[.f]` or the time of a datetime, to microseconds and the count of
/// fraction digits. The result may lie beyond `TIME_MICROS_MAX`.
pub fn parse_time(text: &str) -> Option<(i64, u8)> {
    parse_leading_time(text).and_then(|(time, is_all)| is_all.then_some(time))
}

/// As `parse_time`, but other text may follow. Also says whether none did.
pub fn parse_leading_time(text: &str) -> Option<((i64, u8), bool)> {
    let text = text.trim_ascii();
    let is_datetime = text.contains([' ', 'T']) || Cursor(text.as_bytes()).digit_count() >= 12;
    if text.len() >= 12
        && is_datetime
        && let Some((parsed, is_all)) = parse_leading_datetime(text).filter(|(parsed, _)| parsed.has_time)
    {
        return Some(((split_datetime(parsed.micros).1, parsed.fraction_digits), is_all));
    }
    let mut cursor = Cursor(text.as_bytes());
    let sign = if cursor.skip(b'-') { -1 } else { 1 };
    let mut hour = if matches!(cursor.0, [b'.' | b':', b'0'..=b'9', ..]) { 0 } else { cursor.number(9)? };
    let has_days = matches!(cursor.0, [b' ', b'0'..=b'9', _, ..]) && cursor.skip(b' ');
    if has_days {
        hour = hour.checked_mul(24)?.checked_add(cursor.number(9)?)?;
    }
    let (hour, minute, second) = match cursor.after_colon() {
        Some(minute) => (hour, minute, cursor.after_colon().unwrap_or(0)),
        None if has_days => (hour, 0, 0),
        None => (hour / 10_000, hour / 100 % 100, hour % 100),
    };
    let (fraction, digits) = cursor.fraction();
    let time = || (sign * (clock_micros(hour.min(1_000_000), minute, second) + fraction), digits);
    (minute < 60 && second < 60 && cursor.digit_count() == 0).then(|| (time(), cursor.0.is_empty()))
}

fn clock_micros(hour: u32, minute: u32, second: u32) -> i64 {
    (i64::from(hour) * 3600 + i64::from(minute * 60 + second)) * MICROS_PER_SECOND
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn digit_count(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn number(&mut self, digits_max: usize) -> Option<u32> {
        let digits;
        (digits, self.0) = self.0.split_at(self.digit_count().min(digits_max));
        (!digits.is_empty()).then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    fn after_colon(&mut self) -> Option<u32> {
        (matches!(self.0, [b':', b'0'..=b'9', ..]) && self.skip(b':')).then(|| self.number(9))?
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    fn skip_while(&mut self, test: impl Fn(&u8) -> bool) -> bool {
        let count = self.0.iter().take_while(|byte| test(byte)).count();
        self.0 = &self.0[count..];
        count > 0
    }

    fn fraction(&mut self) -> (i64, u8) {
        if !self.skip(b'.') {
            return (0, 0);
        }
        let digits = self.digit_count().min(6);
        let micros = self.number(6).unwrap_or(0) * 10_u32.pow(6 - digits as u32);
        let rounds_up = self.number(1).is_some_and(|seventh| seventh >= 5);
        self.skip_while(u8::is_ascii_digit);
        (i64::from(micros) + i64::from(rounds_up), digits as u8)
    }

    fn offset(&mut self) -> Option<i64> {
        let sign = if self.skip(b'+') {
            1
        } else if self.skip(b'-') {
            -1
        } else {
            self.skip(b'Z');
            return Some(0);
        };
        let hour = self.number(2)?;
        let minute = if self.skip(b':') { self.number(2)? } else { self.number(2).unwrap_or(0) };
        (hour <= 14 && minute < 60).then(|| sign * clock_micros(hour, minute, 0))
    }
}

fn write_padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

pub(crate) fn write_date(days: i32, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    write_padded(year.unsigned_abs().into(), 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part.into(), 2, out);
    }
}

pub(crate) fn write_time(micros: i64, digits: u8, out: &mut Vec<u8>) {
    if micros < 0 {
        out.push(b'-');
    }
    let (seconds, fraction) = (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        write_padded(part, 2, out);
    }
    if digits > 0 {
        out.push(b'.');
        write_padded(fraction / 10_u64.pow(6 - u32::from(digits.min(6))), digits.min(6).into(), out);
    }
}
