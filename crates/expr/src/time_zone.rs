//! Time zones: fixed offsets, and the named zones of the tz database.

use chrono::{DateTime, Offset, TimeDelta, TimeZone as _};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use coppice_types::temporal::MICROS_PER_SECOND;

use crate::{Error, Result};

/// UTC by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeZone(Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Fixed { east_seconds: i32 },
    Named(Tz),
}

impl Default for TimeZone {
    fn default() -> Self {
        Self::UTC
    }
}

impl TimeZone {
    pub const UTC: Self = Self(Rule::Fixed { east_seconds: 0 });

    /// Reads `+05:30`, `Europe/Oslo` or `SYSTEM`, which is UTC so that answers do not depend on the machine.
    pub fn parse(name: &str) -> Result<Self> {
        if name.eq_ignore_ascii_case("SYSTEM") || name.eq_ignore_ascii_case("UTC") {
            return Ok(Self::UTC);
        }
        let any_case = || TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        let rule = fixed_offset(name).or_else(|| name.parse().ok().or_else(any_case).map(Rule::Named));
        rule.map(Self).ok_or_else(|| Error::new(1298, "HY000", format!("Unknown or incorrect time zone: '{name}'")))
    }

    /// What a clock in this zone shows at an instant.
    pub fn to_local(self, utc_micros: i64) -> i64 {
        let east_seconds = match self.0 {
            Rule::Fixed { east_seconds } => east_seconds,
            Rule::Named(zone) => DateTime::from_timestamp_micros(utc_micros)
                .map_or(0, |instant| zone.offset_from_utc_datetime(&instant.naive_utc()).fix().local_minus_utc()),
        };
        utc_micros + i64::from(east_seconds) * MICROS_PER_SECOND
    }

    /// The first instant at which a clock in this zone shows `local_micros`. A skipped time is the end of its gap.
    pub fn to_utc(self, local_micros: i64) -> i64 {
        let zone = match self.0 {
            Rule::Fixed { east_seconds } => return local_micros - i64::from(east_seconds) * MICROS_PER_SECOND,
            Rule::Named(zone) => zone,
        };
        let instant = DateTime::from_timestamp_micros(local_micros).and_then(|local| {
            let fraction = TimeDelta::microseconds(local_micros.rem_euclid(MICROS_PER_SECOND));
            let gap_end = || Some(GapInfo::new(&local.naive_utc(), &zone)?.end? + fraction);
            zone.from_local_datetime(&local.naive_utc()).earliest().or_else(gap_end)
        });
        instant.map_or(local_micros, |instant| instant.timestamp_micros())
    }
}

fn fixed_offset(text: &str) -> Option<Rule> {
    let (hours, minutes) = text.strip_prefix(['+', '-'])?.split_once(':')?;
    let (hours, minutes) = (i32::from(hours.parse::<u8>().ok()?), i32::from(minutes.parse::<u8>().ok()?));
    let east_minutes = (hours * 60 + minutes) * if text.starts_with('-') { -1 } else { 1 };
    (minutes < 60 && (-839..=840).contains(&east_minutes)).then_some(Rule::Fixed { east_seconds: east_minutes * 60 })
}
