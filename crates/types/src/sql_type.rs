//! The SQL types, as MySQL names them, and the Arrow type that holds each.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};

use crate::{Decimal, Value, quote_string};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum IntSize {
    Tiny,
    Small,
    Medium,
    Regular,
    Big,
}

impl IntSize {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Tiny => 8,
            Self::Small => 16,
            Self::Medium => 24,
            Self::Regular => 32,
            Self::Big => 64,
        }
    }
}

/// The four sizes of TEXT and BLOB.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LobSize {
    Tiny,
    Regular,
    Medium,
    Long,
}

impl LobSize {
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Tiny => 255,
            Self::Regular => 65_535,
            Self::Medium => 16_777_215,
            Self::Long => SqlType::CELL_BYTES_MAX,
        }
    }

    const fn prefix(self) -> &'static str {
        match self {
            Self::Tiny => "tiny",
            Self::Regular => "",
            Self::Medium => "medium",
            Self::Long => "long",
        }
    }
}

/// The type of a column or expression. Time types carry their digits of fractional seconds, 0 to 6.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SqlType {
    /// The type of a bare NULL. Never stored.
    Null,
    /// The result of a comparison: 1, 0 or NULL, held as an Arrow boolean. Never stored.
    Truth,
    /// A BOOLEAN column, which as in MySQL is a TINYINT(1) and may hold 2.
    Boolean,
    Int {
        size: IntSize,
        unsigned: bool,
    },
    Bit(u8),
    Year,
    Float,
    Double,
    /// Up to 65 digits may be declared, but a value has at most `Decimal::DIGITS_MAX`.
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Time(u8),
    DateTime(u8),
    /// Stored in UTC.
    Timestamp(u8),
    Char(u32),
    VarChar(u32),
    Text(LobSize),
    Binary(u32),
    VarBinary(u32),
    Blob(LobSize),
    /// Held as the label, so that changing the list rewrites no rows.
    Enum(Arc<[String]>),
    /// Held as the labels joined by commas, in the order of definition.
    Set(Arc<[String]>),
    /// Held as normalised text.
    Json,
}

impl SqlType {
    pub const INT: Self = Self::Int { size: IntSize::Regular, unsigned: false };
    pub const BIGINT: Self = Self::Int { size: IntSize::Big, unsigned: false };
    pub const BIGINT_UNSIGNED: Self = Self::Int { size: IntSize::Big, unsigned: true };
    pub const LONGTEXT: Self = Self::Text(LobSize::Long);
    pub const LONGBLOB: Self = Self::Blob(LobSize::Long);
    /// The largest value of any type. Bounds what one page can make a reader allocate.
    pub const CELL_BYTES_MAX: usize = 1 << 30;

    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Truth => DataType::Boolean,
            Self::Boolean => DataType::Int8,
            Self::Int { size, unsigned } => match (size, unsigned) {
                (IntSize::Tiny, false) => DataType::Int8,
                (IntSize::Small, false) => DataType::Int16,
                (IntSize::Medium | IntSize::Regular, false) => DataType::Int32,
                (IntSize::Big, false) => DataType::Int64,
                (IntSize::Tiny, true) => DataType::UInt8,
                (IntSize::Small, true) => DataType::UInt16,
                (IntSize::Medium | IntSize::Regular, true) => DataType::UInt32,
                (IntSize::Big, true) => DataType::UInt64,
            },
            Self::Bit(_) => DataType::UInt64,
            Self::Year => DataType::Int16,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => {
                DataType::Decimal128((*precision).min(Decimal::DIGITS_MAX), *scale as i8)
            }
            Self::Date => DataType::Date32,
            // Arrow's time types stop at 24 hours and at zero; MySQL's TIME does not.
            Self::Time(_) => DataType::Duration(TimeUnit::Microsecond),
            Self::DateTime(_) | Self::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Char(_) | Self::VarChar(_) | Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::Json => {
                DataType::Utf8View
            }
            Self::Binary(_) | Self::VarBinary(_) | Self::Blob(_) => DataType::BinaryView,
        }
    }

    /// The values of a type that holds whole numbers.
    pub fn integer_range(&self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Truth => Some(0..=1),
            Self::Boolean => Some(-128..=127),
            Self::Int { size, unsigned: true } => Some(0..=(1 << size.bits()) - 1),
            Self::Int { size, unsigned: false } => Some(-(1 << (size.bits() - 1))..=(1 << (size.bits() - 1)) - 1),
            Self::Bit(bits) => Some(0..=(1 << bits) - 1),
            Self::Year => Some(0..=2155),
            _ => None,
        }
    }

    pub fn is_integer(&self) -> bool {
        self.integer_range().is_some()
    }

    pub fn is_unsigned(&self) -> bool {
        matches!(self, Self::Int { unsigned: true, .. } | Self::Bit(_))
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float | Self::Double | Self::Decimal { .. })
    }

    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Date | Self::Time(_) | Self::DateTime(_) | Self::Timestamp(_))
    }

    /// Whether values are `Value::Text`.
    pub fn is_text(&self) -> bool {
        matches!(self, Self::Char(_) | Self::VarChar(_) | Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::Json)
    }

    /// Whether values are `Value::Bytes`.
    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::VarBinary(_) | Self::Blob(_))
    }

    /// Digits after the point: of a decimal, or of a time's seconds.
    pub fn scale(&self) -> u8 {
        match self {
            Self::Decimal { scale, .. } | Self::Time(scale) | Self::DateTime(scale) | Self::Timestamp(scale) => *scale,
            _ => 0,
        }
    }

    /// What existing rows get when a NOT NULL column with no default is added. MySQL would give dates
    /// a zero that no calendar has, so they get none.
    pub fn zero(&self) -> Option<Value> {
        match self {
            Self::Null | Self::Date | Self::DateTime(_) | Self::Timestamp(_) => None,
            Self::Enum(labels) => labels.first().map(|label| Value::from(label.as_str())),
            Self::Json => Some(Value::from("null")),
            _ if self.is_text() || self.is_binary() => crate::convert(Value::from(""), self).ok(),
            _ => crate::convert(Value::Int(0), self).ok(),
        }
    }

    /// Whether every value of this type is a value of `wider` too, so that a change of type needs no check.
    pub fn widens_to(&self, wider: &Self) -> bool {
        use SqlType::*;
        if self == wider {
            return true;
        }
        match (self, wider) {
            (Boolean | Int { .. }, Boolean | Int { .. }) | (Bit(_), Bit(_)) => self
                .integer_range()
                .zip(wider.integer_range())
                .is_some_and(|(narrow, wide)| wide.contains(narrow.start()) && wide.contains(narrow.end())),
            (Boolean | Int { .. }, Decimal { .. }) => {
                self.integer_range().is_some_and(|range| wider.whole_digits() > range.end().ilog10() as u8)
            }
            (Decimal { .. }, Decimal { .. }) => {
                self.scale() <= wider.scale() && self.whole_digits() <= wider.whole_digits()
            }
            (Float, Double) | (Date, DateTime(_)) => true,
            (Time(narrow), Time(wide)) | (DateTime(narrow), DateTime(wide)) | (Timestamp(narrow), Timestamp(wide)) => {
                narrow <= wide
            }
            (Char(narrow), Char(wide) | VarChar(wide))
            | (VarChar(narrow), VarChar(wide))
            | (Binary(narrow) | VarBinary(narrow), VarBinary(wide)) => narrow <= wide,
            (Char(characters) | VarChar(characters), Text(size)) => *characters as usize * 4 <= size.max_bytes(),
            (Binary(bytes) | VarBinary(bytes), Blob(size)) => *bytes as usize <= size.max_bytes(),
            (Text(narrow), Text(wide)) | (Blob(narrow), Blob(wide)) => narrow <= wide,
            (Enum(few), Enum(more)) => few.iter().all(|label| more.contains(label)),
            (Set(few), Set(more)) => more.starts_with(few),
            _ => false,
        }
    }

    fn whole_digits(&self) -> u8 {
        match self {
            Self::Decimal { precision, scale } => (*precision).min(Decimal::DIGITS_MAX).saturating_sub(*scale),
            _ => 0,
        }
    }
}

/// As `SHOW CREATE TABLE` writes it.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with_digits = |f: &mut fmt::Formatter<'_>, name: &str, digits: u8| match digits {
            0 => f.write_str(name),
            _ => write!(f, "{name}({digits})"),
        };
        let list = |labels: &[String]| labels.iter().map(|label| quote_string(label)).collect::<Vec<_>>().join(",");
        match self {
            Self::Null => f.write_str("null"),
            Self::Truth => f.write_str("int"),
            Self::Boolean => f.write_str("tinyint(1)"),
            Self::Int { size, unsigned } => {
                let prefix = ["tiny", "small", "medium", "", "big"][*size as usize];
                write!(f, "{prefix}int{}", if *unsigned { " unsigned" } else { "" })
            }
            Self::Bit(bits) => write!(f, "bit({bits})"),
            Self::Year => f.write_str("year"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Date => f.write_str("date"),
            Self::Time(digits) => with_digits(f, "time", *digits),
            Self::DateTime(digits) => with_digits(f, "datetime", *digits),
            Self::Timestamp(digits) => with_digits(f, "timestamp", *digits),
            Self::Char(length) => write!(f, "char({length})"),
            Self::VarChar(length) => write!(f, "varchar({length})"),
            Self::Text(size) => write!(f, "{}text", size.prefix()),
            Self::Binary(length) => write!(f, "binary({length})"),
            Self::VarBinary(length) => write!(f, "varbinary({length})"),
            Self::Blob(size) => write!(f, "{}blob", size.prefix()),
            Self::Enum(labels) => write!(f, "enum({})", list(labels)),
            Self::Set(labels) => write!(f, "set({})", list(labels)),
            Self::Json => f.write_str("json"),
        }
    }
}
