//! What an evaluation is given, and what it gives back.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::image::Bytes;
use crate::image::records::Text;
use crate::model::ValueType;

/// What is known of one unit, such as a user. Numbers are given in decimal, and truth as `true` or `false`.
pub trait Attributes {
    /// `name` is UTF-8. Empty text stands for an attribute that the unit lacks.
    fn get(&self, name: &[u8]) -> &str;
}

impl<Name: AsRef<str>, Text: AsRef<str>> Attributes for [(Name, Text)] {
    #[inline]
    fn get(&self, name: &[u8]) -> &str {
        self.iter().find(|(own, _)| own.as_ref().as_bytes() == name).map_or("", |(_, text)| text.as_ref())
    }
}

impl<Name: AsRef<str>, Text: AsRef<str>, const COUNT: usize> Attributes for [(Name, Text); COUNT] {
    #[inline]
    fn get(&self, name: &[u8]) -> &str {
        Attributes::get(self.as_slice(), name)
    }
}

/// When a question is asked. The caller reads the clock, so that evaluation need not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    earliest: i64,
    latest: i64,
}

impl Moment {
    /// Every experiment has started, and none has ended.
    pub const ANY: Self = Self { earliest: i64::MIN, latest: i64::MAX };

    pub const fn at(unix_seconds: i64) -> Self {
        Self { earliest: unix_seconds, latest: unix_seconds }
    }

    pub fn now() -> Self {
        Self::at(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64))
    }

    pub(crate) fn has_reached(self, start: i64) -> bool {
        start <= self.latest
    }

    pub(crate) fn is_before(self, end: i64) -> bool {
        self.earliest < end
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Boolean(bool),
    Integer(i64),
    Double(f64),
    String(&'a str),
    /// The text of an object or an array.
    Json(&'a str),
}

impl<'a> Value<'a> {
    /// Fails with what was expected.
    pub(crate) fn parse(text: &'a str, ty: ValueType) -> Result<Self, &'static str> {
        let word = text.trim();
        match ty {
            // SQL's TRUE and FALSE reach a text column as 1 and 0.
            ValueType::Boolean => match word.to_ascii_lowercase().as_str() {
                "true" | "1" => Ok(Self::Boolean(true)),
                "false" | "0" => Ok(Self::Boolean(false)),
                _ => Err("true or false"),
            },
            ValueType::Integer => word.parse().map(Self::Integer).map_err(|_| "a 64-bit integer"),
            ValueType::Double => crate::targeting::number(word).map(Self::Double).ok_or("a number"),
            ValueType::String => Ok(Self::String(text)),
            ValueType::Json => match serde_json::from_str(word) {
                Ok(serde_json::Value::Object(_) | serde_json::Value::Array(_)) => Ok(Self::Json(word)),
                _ => Err("a JSON object or array"),
            },
        }
    }

    pub fn to_json(self) -> serde_json::Value {
        match self {
            Self::Boolean(truth) => truth.into(),
            Self::Integer(number) => number.into(),
            Self::Double(number) => number.into(),
            Self::String(text) => text.into(),
            Self::Json(text) => serde_json::from_str(text).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(truth) => truth.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Double(number) => number.fmt(f),
            Self::String(text) | Self::Json(text) => text.fmt(f),
        }
    }
}

/// What decided a value. The first that applies wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Whitelist,
    Experiment,
    Launch,
    Default,
}

impl Source {
    pub fn word(self) -> &'static str {
        ["whitelist", "experiment", "launch", "default"][self as usize]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub value: Value<'a>,
    pub source: Source,
    /// `None` for a default.
    pub assignment: Option<Assignment<'a>>,
}

/// A unit's place in an experiment.
#[derive(Clone, Copy)]
pub struct Assignment<'a> {
    pub(crate) bytes: Bytes<'a>,
    pub(crate) layer: &'a Text,
    pub(crate) experiment: &'a Text,
    pub(crate) group: &'a Text,
    /// Counts from 0, the control.
    pub group_index: u16,
    /// The experiment's hash of the unit, which chose the group. `None` if the whitelist chose.
    pub bucket: Option<u16>,
}

impl<'a> Assignment<'a> {
    pub fn layer(&self) -> &'a str {
        self.bytes.text(*self.layer)
    }

    pub fn experiment(&self) -> &'a str {
        self.bytes.text(*self.experiment)
    }

    pub fn group(&self) -> &'a str {
        self.bytes.text(*self.group)
    }
}

impl fmt::Debug for Assignment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{} at {:?}", self.layer(), self.experiment(), self.group(), self.bucket)
    }
}

/// Why a unit is in none of a layer's experiments. `Name` is that of a domain or an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion<Name> {
    OutsideDomain(Name),
    MissingHashKey(Name),
    NoExperiment,
    NotStarted,
    Ended,
    NotTargeted(Name),
    OutsideTraffic,
}

impl<Name> Exclusion<Name> {
    pub(crate) fn map<Other>(self, convert: impl FnOnce(Name) -> Other) -> Exclusion<Other> {
        match self {
            Self::OutsideDomain(name) => Exclusion::OutsideDomain(convert(name)),
            Self::MissingHashKey(name) => Exclusion::MissingHashKey(convert(name)),
            Self::NoExperiment => Exclusion::NoExperiment,
            Self::NotStarted => Exclusion::NotStarted,
            Self::Ended => Exclusion::Ended,
            Self::NotTargeted(name) => Exclusion::NotTargeted(convert(name)),
            Self::OutsideTraffic => Exclusion::OutsideTraffic,
        }
    }
}

impl<Name: fmt::Display> fmt::Display for Exclusion<Name> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutsideDomain(domain) => write!(f, "outside domain {domain}"),
            Self::MissingHashKey(attribute) => write!(f, "no {attribute} to hash"),
            Self::NoExperiment => f.write_str("no experiment has this bucket"),
            Self::NotStarted => f.write_str("not started"),
            Self::Ended => f.write_str("ended"),
            Self::NotTargeted(attribute) => write!(f, "not targeted, by {attribute}"),
            Self::OutsideTraffic => f.write_str("outside the traffic share"),
        }
    }
}
