//! Aggregates: their names, argument casts and result types.

mod accumulator;
mod sketch;
mod state_bytes;

use std::fmt;
use std::sync::Arc;

pub use accumulator::Accumulator;
use coppice_types::{SqlType, Value};

use crate::functions::average;
use crate::typing::{decimal_type, is_binary_string, string_type};
use crate::{Arithmetic, Error, Expr, Result};

/// One running computation over a group's rows. Rows with a NULL argument are skipped, unless a kind says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aggregate {
    pub kind: AggregateKind,
    pub args: Vec<Expr>,
    /// Whether rows with equal arguments count once.
    pub distinct: bool,
    pub ty: SqlType,
    pub nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AggregateKind {
    /// With no arguments, `COUNT(*)`.
    Count,
    /// Of integers of any width or decimals, giving a decimal of the same scale; or of doubles.
    Sum,
    Min,
    Max,
    AnyValue,
    /// Of doubles.
    Variance {
        is_sample: bool,
    },
    /// These three take and give BIGINT UNSIGNED, and are never NULL.
    BitAnd,
    BitOr,
    BitXor,
    /// The arguments are the string, and then a sort key, which may be NULL, for each of `descending`.
    GroupConcat {
        separator: Arc<str>,
        descending: Arc<[bool]>,
    },
    /// These two take JSON, after a text key for an object, and keep NULL as JSON's null.
    JsonArray,
    JsonObject,
    /// The value at a fraction, held in billionths, of the way through the sorted values. If it `interpolates`
    /// between neighbours it takes and gives doubles.
    Quantile {
        billionths: u32,
        interpolates: bool,
    },
    ApproximateCountDistinct,
}

const NAMES: &str = "any_value approx_count_distinct avg bit_and bit_or bit_xor count group_concat json_arrayagg \
    json_objectagg max median min quantile quantile_cont quantile_disc std stddev stddev_pop stddev_samp sum var_pop \
    var_samp variance";

impl Aggregate {
    pub fn is_name(name: &str) -> bool {
        NAMES.split(' ').any(|known| known.eq_ignore_ascii_case(name))
    }

    /// The call `name([DISTINCT] args)`, in which `COUNT(*)` has no arguments. A call may need several aggregates,
    /// as AVG needs a sum and a count: `place` is given each, and answers with the column that will hold its result.
    /// `is_window` says that they run over a window.
    pub fn call(
        name: &str,
        mut args: Vec<Expr>,
        distinct: bool,
        is_window: bool,
        place: &mut dyn FnMut(Self) -> Expr,
    ) -> Result<Expr> {
        use AggregateKind as Kind;
        let name = name.to_ascii_lowercase();
        let mut over = |kind, args| place(Self::new(kind, args, distinct));
        match (name.as_str(), args.len()) {
            ("group_concat", 1..) => return Ok(place(Self::group_concat(args, distinct, Vec::new(), ",")?)),
            ("count", count) if count <= 1 || distinct => {
                // Whether a value that is never NULL is there needs no look at it.
                args.retain(|arg| distinct || arg.nullable() || arg.can_fail(true));
                return Ok(over(Kind::Count, args));
            }
            ("json_objectagg", 2) => {
                return Ok(over(Kind::JsonObject, vec![args.remove(0).string(false), args.remove(0).json_value()]));
            }
            ("quantile" | "quantile_cont" | "quantile_disc", 2) => {
                let (billionths, interpolates) = (billionths(&name, args.remove(1))?, name == "quantile_cont");
                let arg = if interpolates { args.remove(0).cast(&SqlType::Double) } else { args.remove(0) };
                return Ok(over(Kind::Quantile { billionths, interpolates }, vec![arg]));
            }
            (_, 1) => {}
            _ => return Err(Error::argument_count(&name)),
        }
        let arg = args.remove(0);
        let (kind, arg) = match name.as_str() {
            "sum" => (Kind::Sum, summand(arg)),
            "avg" => {
                let arg = summand(arg);
                let (whole_digits, sum) = (arg.whole_digits(), over(Kind::Sum, vec![arg.clone()]));
                let count = over(Kind::Count, if distinct || arg.nullable() { vec![arg] } else { Vec::new() });
                return Ok(match sum.ty() {
                    SqlType::Double => Expr::arithmetic(Arithmetic::Divide, sum, count),
                    _ => average(sum, count, whole_digits, !is_window, distinct),
                });
            }
            "min" => (Kind::Min, arg),
            "max" => (Kind::Max, arg),
            "any_value" => (Kind::AnyValue, arg),
            "variance" | "var_pop" | "var_samp" => {
                (Kind::Variance { is_sample: name == "var_samp" }, arg.cast(&SqlType::Double))
            }
            "std" | "stddev" | "stddev_pop" | "stddev_samp" => {
                let kind = Kind::Variance { is_sample: name == "stddev_samp" };
                return Expr::call("sqrt", vec![over(kind, vec![arg.cast(&SqlType::Double)])]);
            }
            "bit_and" => (Kind::BitAnd, arg.cast(&SqlType::BIGINT_UNSIGNED)),
            "bit_or" => (Kind::BitOr, arg.cast(&SqlType::BIGINT_UNSIGNED)),
            "bit_xor" => (Kind::BitXor, arg.cast(&SqlType::BIGINT_UNSIGNED)),
            "json_arrayagg" => (Kind::JsonArray, arg.json_value()),
            "median" if arg.ty().is_numeric() => {
                (Kind::Quantile { billionths: 500_000_000, interpolates: true }, arg.cast(&SqlType::Double))
            }
            "median" => (Kind::Quantile { billionths: 500_000_000, interpolates: false }, arg),
            "approx_count_distinct" => (Kind::ApproximateCountDistinct, arg),
            _ => return Err(Error::argument_count(&name)),
        };
        Ok(over(kind, vec![arg]))
    }

    /// `GROUP_CONCAT([DISTINCT] args ORDER BY order SEPARATOR separator)`. Each key says whether it descends.
    pub fn group_concat(
        mut args: Vec<Expr>,
        distinct: bool,
        order: Vec<(Expr, bool)>,
        separator: &str,
    ) -> Result<Self> {
        let text = if args.len() == 1 { args.remove(0) } else { Expr::call("concat", args)? };
        // Without an order, MySQL lists distinct values in their own.
        let order = if order.is_empty() && distinct { vec![(text.clone(), false)] } else { order };
        let descending = order.iter().map(|key| key.1).collect();
        let is_binary = is_binary_string(text.ty());
        let args = std::iter::once(text.string(is_binary)).chain(order.into_iter().map(|key| key.0.sort_key()));
        Ok(Self::new(AggregateKind::GroupConcat { separator: separator.into(), descending }, args.collect(), distinct))
    }

    /// `args` are already as `kind` takes them.
    pub fn new(kind: AggregateKind, args: Vec<Expr>, distinct: bool) -> Self {
        use AggregateKind::*;
        let (ty, nullable) = match kind {
            Count | ApproximateCountDistinct => (SqlType::BIGINT, false),
            BitAnd | BitOr | BitXor => (SqlType::BIGINT_UNSIGNED, false),
            Sum if *args[0].ty() != SqlType::Double => {
                (decimal_type(args[0].whole_digits() + 22, args[0].ty().scale()), true)
            }
            Sum | Min | Max | AnyValue | Variance { .. } | Quantile { .. } => (args[0].ty().clone(), true),
            GroupConcat { .. } => (string_type(u64::MAX, args[0].ty().is_binary()), true),
            JsonArray | JsonObject => (SqlType::Json, true),
        };
        let distinct = distinct && !matches!(kind, Min | Max | AnyValue | ApproximateCountDistinct);
        Self { kind, args, distinct, ty, nullable }
    }

    /// The result for a group with no rows.
    pub fn empty_value(&self) -> Value {
        Accumulator::new(self).finish(self).unwrap_or_default()
    }
}

/// Integers keep their width, so that summing a narrow column needs no wider copy of it.
fn summand(arg: Expr) -> Expr {
    if matches!(arg.ty(), SqlType::Int { .. } | SqlType::Boolean) { arg } else { arg.numeric() }
}

fn billionths(function: &str, fraction: Expr) -> Result<u32> {
    match fraction.cast(&SqlType::Double).deciding_value(function)? {
        Some(Value::Double(fraction @ 0.0..=1.0)) => Ok((fraction * 1e9).round() as u32),
        _ => Err(Error::wrong_arguments(format_args!("{function}: the fraction is a constant from 0 to 1"))),
    }
}

impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<_> = self.args.iter().map(Expr::to_string).collect();
        write!(f, "{:?}({}{})", self.kind, if self.distinct { "distinct " } else { "" }, args.join(", "))
    }
}
