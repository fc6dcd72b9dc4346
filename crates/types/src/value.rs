//! One SQL value.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Decimal, SqlType};

/// A string that holds up to 24 bytes without allocating.
pub type Text = compact_str::CompactString;

/// A value of some `SqlType`, which fixes the variant: `UInt` for unsigned types and BIT, `Int` for the other
/// integer types and truth values, and a `Decimal` at exactly the type's scale.
///
/// `Eq`, `Ord` and `Hash` are those of GROUP BY and ORDER BY, for values of one type: NULL equals NULL and sorts
/// first. They apply none of SQL's coercions between types.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(Decimal),
    /// Days since 1970-01-01.
    Date(i32),
    /// Microseconds, which may be negative or exceed a day.
    Time(i64),
    /// Microseconds since 1970-01-01 00:00:00.
    DateTime(i64),
    Text(Text),
    Bytes(Box<[u8]>),
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) => Some((*number).into()),
            Self::UInt(number) => Some((*number).into()),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The contents of text or bytes.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The whole number that stands for an integer, decimal, date or time on disk and in Arrow.
    pub fn stored_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Time(number) | Self::DateTime(number) => Some((*number).into()),
            Self::UInt(number) => Some((*number).into()),
            Self::Date(days) => Some((*days).into()),
            Self::Decimal(decimal) => Some(decimal.unscaled()),
            _ => None,
        }
    }

    /// The inverse of `stored_integer`. `None` if the type is not stored as an integer.
    #[inline]
    pub fn from_stored_integer(number: i128, ty: &SqlType) -> Option<Self> {
        Some(match ty {
            SqlType::Int { unsigned: true, .. } | SqlType::Bit(_) => Self::UInt(number as u64),
            SqlType::Int { .. } | SqlType::Boolean | SqlType::Truth | SqlType::Year => Self::Int(number as i64),
            SqlType::Decimal { scale, .. } => Self::Decimal(Decimal::new(number, *scale)),
            SqlType::Date => Self::Date(number as i32),
            SqlType::Time(_) => Self::Time(number as i64),
            SqlType::DateTime(_) | SqlType::Timestamp(_) => Self::DateTime(number as i64),
            _ => return None,
        })
    }

    /// The widest type of this variant, for a value that comes without one.
    pub fn natural_type(&self) -> SqlType {
        let digits = |micros: i64| if micros % 1_000_000 == 0 { 0 } else { 6 };
        match self {
            Self::Null => SqlType::Null,
            Self::Int(_) => SqlType::BIGINT,
            Self::UInt(_) => SqlType::BIGINT_UNSIGNED,
            Self::Float(_) => SqlType::Float,
            Self::Double(_) => SqlType::Double,
            Self::Decimal(decimal) => SqlType::Decimal { precision: Decimal::DIGITS_MAX, scale: decimal.scale() },
            Self::Date(_) => SqlType::Date,
            Self::Time(micros) => SqlType::Time(digits(*micros)),
            Self::DateTime(micros) => SqlType::DateTime(digits(*micros)),
            Self::Text(_) => SqlType::LONGTEXT,
            Self::Bytes(_) => SqlType::LONGBLOB,
        }
    }

    /// Adding zero turns -0 into 0, which SQL holds equal.
    pub(crate) fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(f64::from(*number) + 0.0),
            Self::Double(number) => Some(number + 0.0),
            _ => None,
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Int(_) | Self::UInt(_) => 1,
            Self::Float(_) | Self::Double(_) => 2,
            Self::Decimal(_) => 3,
            Self::Date(_) => 4,
            Self::Time(_) => 5,
            Self::DateTime(_) => 6,
            Self::Text(_) | Self::Bytes(_) => 7,
        }
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => left.cmp(right),
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Decimal(left), Self::Decimal(right)) => left.compare(*right),
            _ => self.rank().cmp(&other.rank()).then_with(|| match (self.as_float(), other.as_float()) {
                (Some(left), Some(right)) => left.total_cmp(&right),
                _ => (self.stored_integer(), self.as_bytes()).cmp(&(other.stored_integer(), other.as_bytes())),
            }),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null => state.write_u8(0),
            Self::Float(_) | Self::Double(_) => self.as_float().map(f64::to_bits).hash(state),
            Self::Text(_) | Self::Bytes(_) => self.as_bytes().hash(state),
            // 1.5 equals 1.50, so the scale must not show.
            Self::Decimal(decimal) => decimal.to_f64().to_bits().hash(state),
            _ => self.stored_integer().hash(state),
        }
    }
}

/// For messages. Results are written by `write_text`, which knows the column's type.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        crate::write_text(self, &self.natural_type(), &mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}
value_from!(bool => Int, i64 => Int, u64 => UInt, f64 => Double, Decimal => Decimal);
value_from!(&str => Text, String => Text, &[u8] => Bytes, Vec<u8> => Bytes);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(source: Option<T>) -> Self {
        source.map_or(Self::Null, Into::into)
    }
}
