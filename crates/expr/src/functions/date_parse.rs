//! STR_TO_DATE.

use coppice_types::temporal::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use coppice_types::{SqlType, Value};

use super::calendar::{MONTH_NAMES, WEEKDAY_NAMES, WeekMode, full_year, new_year};
use super::{Entry, Names, exactly};
use crate::function::{Call, Function};
use crate::{Error, Expr, Result};

pub(super) const NAMES: Names = &[("str_to_date", Entry::Builder(2, 2, bind))];

fn bind(args: Vec<Expr>) -> Result<Expr> {
    static STR_TO_DATE: Function = Function::internal("str_to_date", parse).tolerant();
    let [text, format] = exactly(args).map(|arg| arg.string(false));
    let ty = format
        .deciding_value("str_to_date")?
        .as_ref()
        .and_then(Value::as_str)
        .map_or(SqlType::DateTime(6), result_type);
    Ok(STR_TO_DATE.node(vec![text, format], ty))
}

fn result_type(format: &str) -> SqlType {
    let has =
        |specifiers: &str| format.split('%').skip(1).any(|rest| rest.starts_with(|first| specifiers.contains(first)));
    let digits = if has("f") { 6 } else { 0 };
    match (has("MVUXYWabcjmvuxyw"), has("HISThiklrsf")) {
        (_, false) => SqlType::Date,
        (false, true) => SqlType::Time(digits),
        (true, true) => SqlType::DateTime(digits),
    }
}

fn parse(call: &Call<'_>) -> Result<Value> {
    let mut reader = Reader { rest: call.bytes(0), ..Reader::default() };
    match reader.read(call.bytes(1)).and_then(|()| reader.value(call.ty())) {
        Some(value) if reader.rest.trim_ascii().is_empty() => Ok(value),
        Some(value) => call.settings.tolerate(value, || Error::truncated("datetime", call.value(0))),
        None => call.settings.tolerate(Value::Null, || call.wrong_value()),
    }
}

/// The unread text, and the fields found so far.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    minute: i64,
    second: i64,
    micros: i64,
    has_twelve_hours: bool,
    is_afternoon: bool,
    day_of_year: i64,
    /// From 0 for Monday.
    weekday: Option<i64>,
    week: Option<(WeekMode, i64)>,
    week_year: Option<i64>,
}

impl Reader<'_> {
    /// Stops without complaint where the text ends.
    fn read(&mut self, format: &[u8]) -> Option<()> {
        let mut format = format.iter().filter(|byte| !byte.is_ascii_whitespace());
        while let Some(byte) = format.next() {
            self.rest = self.rest.trim_ascii_start();
            if self.rest.is_empty() {
                break;
            }
            match (*byte == b'%').then(|| format.next()).flatten() {
                Some(specifier) => self.read_field(*specifier)?,
                None => self.rest = self.rest.strip_prefix(&[*byte])?,
            }
        }
        Some(())
    }

    fn read_field(&mut self, specifier: u8) -> Option<()> {
        match specifier {
            b'Y' => self.year = self.digits(4).map(|(year, count)| if count <= 2 { full_year(year) } else { year })?,
            b'y' => self.year = full_year(self.digits(2)?.0),
            b'm' | b'c' => self.month = self.digits(2)?.0,
            b'M' | b'b' => self.month = self.name(&MONTH_NAMES, specifier == b'b')? + 1,
            b'd' | b'e' => self.day = self.digits(2)?.0,
            b'D' => (self.day, self.rest) = (self.digits(2)?.0, self.rest.get(2..).unwrap_or_default()),
            b'H' | b'k' => self.hour = self.digits(2)?.0,
            b'h' | b'I' | b'l' => (self.hour, self.has_twelve_hours) = (self.digits(2)?.0, true),
            b'i' => self.minute = self.digits(2)?.0,
            b'S' | b's' => self.second = self.digits(2)?.0,
            b'f' => self.micros = self.digits(6).map(|(number, count)| number * 10_i64.pow(6 - count))?,
            b'p' if self.has_twelve_hours => {
                let half;
                (half, self.rest) = self.rest.split_at_checked(2)?;
                self.is_afternoon = [b"AM", b"PM"].iter().position(|name| name.eq_ignore_ascii_case(half))? == 1;
            }
            b'r' => self.read(b"%I:%i:%S%p")?,
            b'T' => self.read(b"%H:%i:%S")?,
            b'j' => self.day_of_year = self.digits(3)?.0,
            b'W' | b'a' => self.weekday = Some(self.name(&WEEKDAY_NAMES, specifier == b'a')?),
            b'w' => self.weekday = Some((Some(self.digits(1)?.0).filter(|day| *day < 7)? + 6) % 7),
            b'U' | b'u' | b'V' | b'v' => {
                let mode = WeekMode(b"UuVv".iter().position(|known| *known == specifier)? as i64);
                self.week = Some((mode, Some(self.digits(2)?.0).filter(|week| *week <= 53)?));
            }
            b'X' | b'x' => self.week_year = Some(self.digits(4)?.0),
            b'.' => _ = self.take(usize::MAX, u8::is_ascii_punctuation),
            b'@' => _ = self.take(usize::MAX, u8::is_ascii_alphabetic),
            b'#' => _ = self.take(usize::MAX, u8::is_ascii_digit),
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, count_max: usize, test: fn(&u8) -> bool) -> &[u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.iter().take(count_max).take_while(|byte| test(byte)).count());
        taken
    }

    /// A number, and how many digits it has.
    fn digits(&mut self, count_max: usize) -> Option<(i64, u32)> {
        let digits = self.take(count_max, u8::is_ascii_digit);
        Some((str::from_utf8(digits).ok()?.parse().ok()?, digits.len() as u32))
    }

    /// The position of the only name that starts with the next word.
    fn name(&mut self, names: &[&str], is_short: bool) -> Option<i64> {
        let word = self.take(usize::MAX, u8::is_ascii_alphabetic);
        let starts =
            |name: &str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        let mut positions = (0..).zip(names).filter(|(_, name)| starts(if is_short { &name[..3] } else { name }));
        positions.next().filter(|_| positions.next().is_none()).map(|(position, _)| position)
    }

    fn value(&self, ty: &SqlType) -> Option<Value> {
        let hour = match self.hour {
            hour @ 1..=12 if self.has_twelve_hours => hour % 12 + 12 * i64::from(self.is_afternoon),
            hour @ 0..24 if !self.has_twelve_hours => hour,
            _ => return None,
        };
        let seconds = (self.minute < 60 && self.second < 60).then(|| hour * 3600 + self.minute * 60 + self.second)?;
        let clock = seconds * MICROS_PER_SECOND + self.micros;
        match ty {
            SqlType::Time(_) => (self.day == 0).then_some(Value::Time(clock)),
            SqlType::Date => self.days().map(Value::Date),
            _ => Some(Value::DateTime(i64::from(self.days()?) * MICROS_PER_DAY + clock)),
        }
    }

    fn days(&self) -> Option<i32> {
        let days = match (self.week, self.weekday) {
            (Some((mode, week)), Some(weekday)) => {
                let year = if mode.0 >= 2 { self.week_year? } else { self.week_year.is_none().then_some(self.year)? };
                let days_into_week = (weekday + i64::from(!mode.starts_on_monday())) % 7;
                mode.first_week(year as i32) + ((week - 1) * 7 + days_into_week) as i32
            }
            _ if self.day_of_year > 0 => new_year(self.year as i32) + self.day_of_year as i32 - 1,
            _ => temporal::days_from_civil(self.year as i32, self.month as u32, self.day as u32)?,
        };
        temporal::DAYS.contains(&days).then_some(days)
    }
}
