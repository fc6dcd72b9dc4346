//! Column types, values, their text, the conversions that storing a value applies, and key order.
//!
//! Invariant: each type has one Arrow type, one `Value` variant and one key encoding, all defined here.
#![forbid(unsafe_code)]

mod array;
mod convert;
mod decimal;
pub mod json;
pub mod key;
mod sql_type;
pub mod temporal;
mod text;
mod value;

pub use array::{ColumnBuilder, convert_array, repeat_value, value_at};
pub use convert::{ConvertError, Misfit, convert};
pub use decimal::Decimal;
pub use sql_type::{IntSize, LobSize, SqlType};
pub use text::{quote_identifier, quote_string, sql_literal, write_mysql_text, write_text};
pub use value::{Text, Value};
