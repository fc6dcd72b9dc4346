//! DATE_FORMAT, TIME_FORMAT and GET_FORMAT.

use coppice_types::Value;
use coppice_types::temporal::{MICROS_PER_SECOND, civil_from_days, split_datetime};

use super::calendar::{MONTH_NAMES, WEEKDAY_NAMES, WeekMode, day_of_year, weekday};
use super::strings::string;
use crate::Result;
use crate::function::Param::{DateTime, Text, Time};
use crate::function::{Call, Function, Returns};
use crate::kernels::temporal as kernels;

pub(super) static FUNCTIONS: [Function; 3] = [
    Function::new("date_format", &[DateTime, Text], Returns::Text, |call| formatted(call, write_datetime))
        .nullable()
        .vectorised(|batch| kernels::format(batch, write_datetime)),
    Function::new("time_format", &[Time, Text], Returns::Text, |call| formatted(call, write_time)).nullable(),
    Function::new("get_format", &[Text, Text], Returns::VarChar(17), standard_format).nullable(),
];

fn formatted(call: &Call<'_>, write: impl Fn(i64, &[u8], &mut Vec<u8>) -> Option<()>) -> Result<Value> {
    let mut text = Vec::with_capacity(32);
    write(call.int(0), call.bytes(1), &mut text).map_or(Ok(Value::Null), |()| string(call, &text))
}

fn write_datetime(micros: i64, format: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (days, clock) = split_datetime(micros);
    write(Some(days), clock, format, out)
}

fn write_time(micros: i64, format: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.extend((micros < 0).then_some(b'-'));
    write(None, micros.abs(), format, out)
}

/// `None` if the format is empty, or names a month, week or weekday and there is no date.
fn write(days: Option<i32>, clock: i64, format: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (year, month, day) = days.map_or((0, 0, 0), civil_from_days);
    let seconds = clock / MICROS_PER_SECOND;
    let hour = seconds / 3600;
    let mut format = Some(format).filter(|format| !format.is_empty())?.iter();
    while let Some(&byte) = format.next() {
        let Some(&specifier) = (byte == b'%').then(|| format.next()).flatten() else {
            out.push(byte);
            continue;
        };
        let week = |mode| days.map(|days| WeekMode(mode).week(days));
        let name = |name: &str, is_short: bool, out: &mut Vec<u8>| {
            out.extend_from_slice(&name.as_bytes()[..if is_short { 3 } else { name.len() }])
        };
        match specifier {
            b'Y' => write_number(year, 4, out),
            b'y' => write_number(year % 100, 2, out),
            b'm' | b'c' => write_number(month, 1 + u32::from(specifier == b'm'), out),
            b'd' | b'e' => write_number(day, 1 + u32::from(specifier == b'd'), out),
            b'H' | b'k' => write_number(hour, 1 + u32::from(specifier == b'H'), out),
            b'h' | b'I' | b'l' => write_number((hour + 11) % 12 + 1, 1 + u32::from(specifier != b'l'), out),
            b'i' => write_number(seconds / 60 % 60, 2, out),
            b'S' | b's' => write_number(seconds % 60, 2, out),
            b'f' => write_number(clock % MICROS_PER_SECOND, 6, out),
            b'p' => out.extend_from_slice(if hour % 24 < 12 { b"AM" } else { b"PM" }),
            b'r' => write(None, clock, b"%h:%i:%s %p", out)?,
            b'T' => write(None, clock, b"%H:%i:%s", out)?,
            b'M' | b'b' => name(MONTH_NAMES[month.checked_sub(1)? as usize], specifier == b'b', out),
            b'W' | b'a' => name(WEEKDAY_NAMES[weekday(days?) as usize], specifier == b'a', out),
            b'w' => write_number((weekday(days?) + 1) % 7, 1, out),
            b'j' => write_number(day_of_year(days?), 3, out),
            b'U' | b'u' => write_number(week((specifier == b'u').into())?.1, 2, out),
            b'V' | b'v' => write_number(week(2 + i64::from(specifier == b'v'))?.1, 2, out),
            b'X' | b'x' => write_number(week(2 + i64::from(specifier == b'x'))?.0, 4, out),
            b'D' => {
                write_number(days.and(Some(day))?, 1, out);
                out.extend_from_slice(match day {
                    1 | 21 | 31 => b"st",
                    2 | 22 => b"nd",
                    3 | 23 => b"rd",
                    _ => b"th",
                });
            }
            other => out.push(other),
        }
    }
    Some(())
}

fn write_number(number: impl Into<i64>, width: u32, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(number.into());
    out.resize(out.len() + (width as usize).saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn standard_format(call: &Call<'_>) -> Result<Value> {
    let [date, time, datetime] = match call.text(1).to_ascii_uppercase().as_str() {
        "USA" => ["%m.%d.%Y", "%h:%i:%s %p", "%Y-%m-%d %H.%i.%s"],
        "JIS" | "ISO" => ["%Y-%m-%d", "%H:%i:%s", "%Y-%m-%d %H:%i:%s"],
        "EUR" => ["%d.%m.%Y", "%H.%i.%s", "%Y-%m-%d %H.%i.%s"],
        "INTERNAL" => ["%Y%m%d", "%H%i%s", "%Y%m%d%H%i%s"],
        _ => return Ok(Value::Null),
    };
    Ok(match call.text(0).to_ascii_uppercase().as_str() {
        "DATE" => date.into(),
        "TIME" => time.into(),
        "DATETIME" | "TIMESTAMP" => datetime.into(),
        _ => Value::Null,
    })
}
