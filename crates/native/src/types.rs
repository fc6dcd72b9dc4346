//! ClickHouse's types, and their names.

use std::fmt;

/// Bounds the recursion that a type's name can ask for.
const DEPTH_MAX: usize = 32;

/// A type, with only the details that decide its bytes and their meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Nothing,
    Bool,
    Int {
        bits: u16,
        is_signed: bool,
    },
    BFloat16,
    Float32,
    Float64,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Date32,
    /// Instants. Their time zone only says how ClickHouse shows them.
    DateTime,
    DateTime64(u8),
    Time,
    Time64(u8),
    String,
    FixedString(u32),
    Enum {
        bits: u16,
        labels: Vec<(i16, String)>,
    },
    Uuid,
    Ipv4,
    Ipv6,
    Nullable(Box<Self>),
    LowCardinality(Box<Self>),
    /// A map too, as an array of pairs.
    Array(Box<Self>),
    Tuple(Vec<Self>),
}

impl Type {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        Self::parse_within(name, DEPTH_MAX)
    }

    fn parse_within(text: &str, depth: usize) -> Option<Self> {
        let inner = |text: &str| Self::parse_within(text, depth.checked_sub(1)?);
        let (name, arguments) = match text.split_once('(') {
            Some((name, rest)) => (name, split_arguments(rest.strip_suffix(')')?)),
            None => (text, Vec::new()),
        };
        let digits = |text: &str| text.parse().ok().filter(|digits| *digits <= 9);
        Some(match (name, &arguments[..]) {
            ("Nothing", []) => Self::Nothing,
            ("Bool", []) => Self::Bool,
            ("BFloat16", []) => Self::BFloat16,
            ("Float32", []) => Self::Float32,
            ("Float64", []) => Self::Float64,
            ("Decimal", [precision, scale]) => {
                let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
                ((1..=76).contains(&precision) && scale <= precision).then_some(Self::Decimal { precision, scale })?
            }
            ("Date", []) => Self::Date,
            ("Date32", []) => Self::Date32,
            ("DateTime", [] | [_]) => Self::DateTime,
            ("DateTime64", [precision] | [precision, _]) => Self::DateTime64(digits(precision)?),
            ("Time", []) => Self::Time,
            ("Time64", [precision]) => Self::Time64(digits(precision)?),
            ("String", []) => Self::String,
            ("FixedString", [length]) => Self::FixedString(length.parse().ok().filter(|length| *length > 0)?),
            ("Enum8" | "Enum16", items) => {
                let mut labels = items.iter().map(|item| enum_item(item)).collect::<Option<Vec<_>>>()?;
                labels.sort();
                Self::Enum { bits: name["Enum".len()..].parse().ok()?, labels }
            }
            ("UUID", []) => Self::Uuid,
            ("IPv4", []) => Self::Ipv4,
            ("IPv6", []) => Self::Ipv6,
            ("Nullable", [values]) => Self::Nullable(inner(values)?.into()),
            ("LowCardinality", [values]) => Self::LowCardinality(inner(values)?.into()),
            ("SimpleAggregateFunction", [_, values]) => inner(values)?,
            ("Array", [items]) => Self::Array(inner(items)?.into()),
            ("Tuple" | "Map" | "Nested", [_, ..]) => {
                let field = |text: &&str| inner(without_field_name(text));
                let tuple = Self::Tuple(arguments.iter().map(field).collect::<Option<_>>()?);
                if name == "Tuple" { tuple } else { Self::Array(tuple.into()) }
            }
            (_, []) => {
                let signed_name = name.strip_prefix('U').unwrap_or(name);
                let bits = signed_name.strip_prefix("Int")?.parse().ok()?;
                matches!(bits, 8 | 16 | 32 | 64 | 128 | 256)
                    .then_some(Self::Int { bits, is_signed: signed_name == name })?
            }
            _ => return None,
        })
    }

    /// The bytes of each value, if all have the same.
    pub(crate) fn width(&self) -> Option<usize> {
        Some(match self {
            Self::Nothing | Self::Bool => 1,
            Self::Int { bits, .. } | Self::Enum { bits, .. } => usize::from(bits / 8),
            Self::BFloat16 | Self::Date => 2,
            Self::Float32 | Self::Date32 | Self::DateTime | Self::Time | Self::Ipv4 => 4,
            Self::Float64 | Self::DateTime64(_) | Self::Time64(_) => 8,
            Self::Uuid | Self::Ipv6 => 16,
            Self::Decimal { precision, .. } => match precision {
                ..=9 => 4,
                10..=18 => 8,
                19..=38 => 16,
                _ => 32,
            },
            Self::FixedString(length) => *length as usize,
            Self::String | Self::Nullable(_) | Self::LowCardinality(_) | Self::Array(_) | Self::Tuple(_) => {
                return None;
            }
        })
    }

    /// The types directly inside it.
    pub(crate) fn children(&self) -> &[Self] {
        match self {
            Self::Nullable(inner) | Self::LowCardinality(inner) | Self::Array(inner) => std::slice::from_ref(inner),
            Self::Tuple(fields) => fields,
            _ => &[],
        }
    }

    pub(crate) fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Tuple(_)) || self.children().iter().any(Self::is_nested)
    }
}

/// Splits at the commas outside quotes and parentheses.
fn split_arguments(text: &str) -> Vec<&str> {
    let (mut depth, mut quote, mut is_escaped) = (0_i32, None, false);
    let is_separator = |character: char| {
        match (character, quote) {
            _ if is_escaped => is_escaped = false,
            ('\\', _) => is_escaped = true,
            ('\'' | '`', None) => quote = Some(character),
            (_, Some(open)) => quote = (character != open).then_some(open),
            ('(', None) => depth += 1,
            (')', None) => depth -= 1,
            _ => return character == ',' && depth == 0,
        }
        false
    };
    text.split(is_separator).map(str::trim).collect()
}

/// `UInt8` of `id UInt8`.
fn without_field_name(field: &str) -> &str {
    let start = match field.strip_prefix('`') {
        Some(quoted) => quoted.find("` ").map(|end| end + 3),
        None => field.find([' ', '(']).filter(|at| field[*at..].starts_with(' ')).map(|space| space + 1),
    };
    &field[start.unwrap_or(0)..]
}

/// Reads `'label' = 1`.
fn enum_item(item: &str) -> Option<(i16, String)> {
    let (quoted, number) = item.rsplit_once('=')?;
    let mut characters = quoted.trim_end().strip_prefix('\'')?.strip_suffix('\'')?.chars();
    let mut label = String::new();
    while let Some(character) = characters.next() {
        label.push(match (character == '\\').then(|| characters.next()).flatten() {
            None => character,
            Some('0') => '\0',
            Some('b') => '\x08',
            Some('f') => '\x0c',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            Some(escaped) => escaped,
        });
    }
    Some((number.trim().parse().ok()?, label))
}

/// The name of a type that `write_block` takes.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int { bits, is_signed } => write!(f, "{}Int{bits}", if *is_signed { "" } else { "U" }),
            Self::Decimal { precision, scale } => write!(f, "Decimal({precision}, {scale})"),
            Self::DateTime64(digits) => write!(f, "DateTime64({digits}, 'UTC')"),
            Self::Nullable(values) => write!(f, "Nullable({values})"),
            Self::LowCardinality(values) => write!(f, "LowCardinality({values})"),
            named_as_here => write!(f, "{named_as_here:?}"),
        }
    }
}
