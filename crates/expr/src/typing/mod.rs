//! MySQL's type rules: the constructors of `Expr` that choose result types and insert casts.

mod coerce;
mod common;
mod compare;
mod control;
mod literal;
mod logic;
mod narrow;

pub use common::common_type;
pub(crate) use common::{char_length_max, decimal_type, is_binary_string, string_type, whole_digits};
pub use narrow::{Narrowed, narrow};
