//! The scalar functions, by family, and their lookup by name.

pub(crate) mod arithmetic;
mod bits;
mod calendar;
pub(crate) mod choice;
mod clock;
mod date_format;
mod date_parse;
mod encoding;
mod experiments;
pub(crate) mod interval;
pub(crate) mod json;
mod math;
mod memo;
mod network;
mod regexp;
pub(crate) mod rounding;
mod search;
mod slices;
pub(crate) mod strings;

use std::sync::LazyLock;

pub use arithmetic::Arithmetic;
pub(crate) use arithmetic::average;
use foldhash::HashMap;
pub use interval::IntervalUnit;
pub use json::table::{JsonCell, JsonColumn, JsonFallback, JsonRows};
pub use slices::TrimSide;

use crate::{Error, Expr, Function, Result};

/// What a name stands for.
#[derive(Clone, Copy)]
enum Entry {
    Function(&'static Function),
    /// Another name for what this one stands for.
    Alias(&'static str),
    /// Builds the expression itself, from a number of arguments within the two bounds.
    Builder(usize, usize, fn(Vec<Expr>) -> Result<Expr>),
}

/// Names, separated by spaces, and what they stand for.
type Names = &'static [(&'static str, Entry)];

/// Each family lists its plain functions, which go by their own names, and then its other names.
static FAMILIES: [(&[Function], Names); 18] = [
    (&[], arithmetic::NAMES),
    (&[], bits::NAMES),
    (&calendar::FUNCTIONS, calendar::NAMES),
    (&[], choice::NAMES),
    (&clock::FUNCTIONS, clock::NAMES),
    (&date_format::FUNCTIONS, &[]),
    (&[], date_parse::NAMES),
    (&encoding::FUNCTIONS, encoding::NAMES),
    (&experiments::FUNCTIONS, &[]),
    (&json::edit::FUNCTIONS, &[]),
    (&json::inspect::FUNCTIONS, &[]),
    (&math::FUNCTIONS, math::NAMES),
    (&network::FUNCTIONS, &[]),
    (&regexp::FUNCTIONS, &[]),
    (&[], rounding::NAMES),
    (&search::FUNCTIONS, search::NAMES),
    (&slices::FUNCTIONS, slices::NAMES),
    (&strings::FUNCTIONS, strings::NAMES),
];

static ENTRIES: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| {
    let plain =
        FAMILIES.iter().flat_map(|family| family.0).map(|function| (function.name(), Entry::Function(function)));
    let named = FAMILIES.iter().flat_map(|family| family.1);
    plain.chain(named.flat_map(|(names, entry)| names.split(' ').map(|name| (name, *entry)))).collect()
});

impl Expr {
    /// A call of MySQL's scalar function `name`, in any letter case.
    pub fn call(name: &str, args: Vec<Self>) -> Result<Self> {
        match ENTRIES.get(name.to_ascii_lowercase().as_str()) {
            Some(Entry::Function(function)) => function.bind(args),
            Some(Entry::Alias(name)) => Self::call(name, args),
            Some(Entry::Builder(min, max, build)) if (*min..=*max).contains(&args.len()) => build(args),
            Some(Entry::Builder(..)) => Err(Error::argument_count(name)),
            None => Err(Error::new(1305, "42000", format!("FUNCTION {name} does not exist"))),
        }
    }
}

/// The arguments of a builder, whose number was checked.
fn exactly<const COUNT: usize>(args: Vec<Expr>) -> [Expr; COUNT] {
    args.try_into().expect("the entry states the number of arguments")
}
