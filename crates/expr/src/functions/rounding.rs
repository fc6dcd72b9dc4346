//! ROUND, TRUNCATE, FLOOR, CEILING and FORMAT. Exact halves round away from zero, and doubles to the even neighbour.

use coppice_types::{Decimal, SqlType, Value};

use super::{Entry, Names};
use crate::function::{Call, Function};
use crate::kernels::arithmetic as kernels;
use crate::typing::decimal_type;
use crate::{Error, Expr, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Nearest,
    TowardsZero,
    Down,
    Up,
}

macro_rules! rounding {
    ($name:literal, $direction:expr) => {
        Function::internal($name, |call| round(call, $direction))
            .fallible()
            .vectorised(|batch| kernels::round(batch, $direction))
    };
}

static ROUND: Function = rounding!("round", Direction::Nearest);
static TRUNCATE: Function = rounding!("truncate", Direction::TowardsZero);
static FLOOR: Function = rounding!("floor", Direction::Down);
static CEILING: Function = rounding!("ceiling", Direction::Up);

pub(super) const NAMES: Names = &[
    ("round", Entry::Builder(1, 2, |args| to_digits(&ROUND, args))),
    ("truncate", Entry::Builder(2, 2, |args| to_digits(&TRUNCATE, args))),
    ("floor", Entry::Builder(1, 1, |mut args| Ok(to_whole(&FLOOR, args.remove(0))))),
    ("ceiling ceil", Entry::Builder(1, 1, |mut args| Ok(to_whole(&CEILING, args.remove(0))))),
    ("format", Entry::Builder(2, 3, format)),
];

fn to_digits(function: &'static Function, mut args: Vec<Expr>) -> Result<Expr> {
    let number = args.remove(0).real_or_exact();
    let digits = args.pop().unwrap_or(Expr::literal(0_i64)).integer();
    let ty = match *number.ty() {
        SqlType::Decimal { scale, .. } => {
            let wanted = digits.deciding_value(function.name())?.map(|digits| digits.as_integer().unwrap_or(0));
            decimal_type(number.whole_digits() + 1, wanted.map_or(scale, |wanted| wanted.clamp(0, scale.into()) as u8))
        }
        _ => number.ty().clone(),
    };
    Ok(function.node(vec![number.unrounded(), digits], ty))
}

fn to_whole(function: &'static Function, number: Expr) -> Expr {
    let number = number.real_or_exact();
    let ty = match number.ty() {
        SqlType::Double => SqlType::Double,
        SqlType::Decimal { .. } if number.whole_digits() < 18 => SqlType::BIGINT,
        SqlType::Decimal { .. } => decimal_type(number.whole_digits() + 1, 0),
        _ => return number,
    };
    function.node(vec![number.unrounded(), Expr::literal(0_i64)], ty)
}

impl Direction {
    /// The function that rounds a double to `digits` after the point.
    pub(crate) fn doubles(self, digits: i64) -> impl Fn(f64) -> f64 {
        let whole = move |number: f64| match self {
            Self::Nearest => number.round_ties_even(),
            Self::TowardsZero => number.trunc(),
            Self::Down => number.floor(),
            Self::Up => number.ceil(),
        };
        let power = match digits.unsigned_abs() {
            small @ ..=38 => Decimal::power_of_ten(small as u32).map_or(1.0, |power| power as f64),
            large => 10_f64.powf(large as f64),
        };
        move |number| match digits {
            ..0 if power.is_infinite() => 0.0,
            ..0 => whole(number / power) * power,
            _ if !(number * power).is_finite() => number,
            _ => whole(number * power) / power,
        }
    }

    /// `number / unit`, for a positive `unit`.
    #[inline]
    pub(crate) fn units(self, number: i128, unit: i128) -> i128 {
        let (quotient, rest) = match (i64::try_from(number), i64::try_from(unit)) {
            (Ok(number), Ok(unit)) => ((number / unit).into(), (number % unit).into()),
            _ => (number / unit, number % unit),
        };
        let goes_outwards = match self {
            Self::Nearest => i128::abs(rest) >= unit - i128::abs(rest),
            Self::TowardsZero => false,
            Self::Down => rest < 0,
            Self::Up => rest > 0,
        };
        quotient + number.signum() * i128::from(goes_outwards)
    }
}

fn round(call: &Call<'_>, direction: Direction) -> Result<Value> {
    if let Value::Double(number) = call.value(0) {
        return call.finite(direction.doubles(call.int(1))(*number));
    }
    let result_scale = i64::from(call.ty().scale());
    let digits = call.int(1).clamp(-100, result_scale);
    let power = |from: i64| Decimal::power_of_ten((from - digits) as u32);
    match power(call.arg_type(0).scale().into()).map_or(0, |unit| direction.units(call.wide(0), unit)) {
        0 => call.exact(Some(0)),
        units => call.exact(power(result_scale).and_then(|unit| units.checked_mul(unit))),
    }
}

fn format(mut args: Vec<Expr>) -> Result<Expr> {
    static FORMAT: Function = Function::internal("format", grouped_digits);
    if args.len() == 3 && args.remove(2).deciding_value("format")?.is_none_or(|locale| locale != "en_US".into()) {
        return Err(Error::unsupported("FORMAT in a locale other than en_US"));
    }
    let number = args.remove(0).real_or_exact().unrounded();
    Ok(FORMAT.node(vec![number, args.remove(0).integer()], SqlType::VarChar(512)))
}

fn grouped_digits(call: &Call<'_>) -> Result<Value> {
    let digits = call.int(1).clamp(0, 30) as usize;
    let plain = match call.value(0) {
        Value::Double(number) => Direction::Nearest.doubles(digits as i64)(*number).to_string(),
        _ => call.decimal(0).rescale(call.decimal(0).scale().min(digits as u8)).unwrap_or(call.decimal(0)).to_string(),
    };
    let (sign, unsigned) = plain.split_at(usize::from(plain.starts_with('-')));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let point = if digits > 0 { "." } else { "" };
    Ok(format!("{sign}{}{point}{fraction:0<digits$.digits$}", groups.join(",")).into())
}
