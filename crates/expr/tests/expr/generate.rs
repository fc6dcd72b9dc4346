//! Seeded rows and expressions over them.

use coppice_expr::{Arithmetic, Comparison, Expr, IntervalUnit, Result, TrimSide};
use coppice_types::temporal::{DAYS, MICROS_PER_DAY, TIME_MICROS_MAX};
use coppice_types::{Decimal, IntSize, SqlType, Value, convert};
use rand::prelude::*;

pub const COMPARISONS: [Comparison; 7] = [
    Comparison::Eq,
    Comparison::NotEq,
    Comparison::Lt,
    Comparison::LtEq,
    Comparison::Gt,
    Comparison::GtEq,
    Comparison::NullSafeEq,
];

pub const TYPES: [SqlType; 17] = [
    SqlType::Boolean,
    SqlType::Int { size: IntSize::Small, unsigned: true },
    SqlType::INT,
    SqlType::BIGINT,
    SqlType::BIGINT_UNSIGNED,
    SqlType::Float,
    SqlType::Double,
    SqlType::Decimal { precision: 15, scale: 2 },
    SqlType::Decimal { precision: 38, scale: 5 },
    SqlType::Date,
    SqlType::DateTime(0),
    SqlType::DateTime(6),
    SqlType::Timestamp(3),
    SqlType::Time(2),
    SqlType::VarChar(2000),
    SqlType::LONGTEXT,
    SqlType::LONGBLOB,
];
const NUMBERS: std::ops::Range<usize> = 0..9;
const INTEGERS: std::ops::Range<usize> = 0..5;
const DECIMALS: std::ops::Range<usize> = 7..9;
const MOMENTS: std::ops::Range<usize> = 9..14;
const STRINGS: std::ops::Range<usize> = 14..17;

/// Unless `is_extreme`, numbers and dates stay far from their limits, where kernels would decline.
pub fn value(random: &mut StdRng, ty: &SqlType, is_extreme: bool) -> Value {
    if random.random_ratio(1, 10) {
        return Value::Null;
    }
    let is_extreme = is_extreme && random.random_ratio(1, 4);
    let small = random.random_range(-20..2000_i64) / 10_i64.pow(random.random_range(0..3));
    let large = random.random::<i128>() >> random.random_range(0..128);
    let days = if is_extreme { *[*DAYS.start(), *DAYS.end()].choose(random).unwrap() } else { small as i32 * 7 };
    let value = match ty {
        SqlType::Float | SqlType::Double if is_extreme => {
            Value::Double(*[-0.0, 1e30, -3e38, 0.1].choose(random).unwrap())
        }
        SqlType::Float | SqlType::Double => Value::Double(small as f64 / 4.0),
        SqlType::Decimal { precision, scale } => Decimal::new(
            if is_extreme { large % 10_i128.pow((*precision).into()) } else { (small * 25).into() },
            *scale,
        )
        .into(),
        SqlType::Date => Value::Date(days),
        SqlType::DateTime(_) | SqlType::Timestamp(_) => {
            Value::DateTime(i64::from(days) * MICROS_PER_DAY + random.random_range(0..MICROS_PER_DAY - 1_000_000))
        }
        SqlType::Time(_) => Value::Time(random.random_range(-TIME_MICROS_MAX..TIME_MICROS_MAX)),
        _ => match ty.integer_range() {
            Some(range) => Value::from_stored_integer(
                if is_extreme { large } else { small.into() }.clamp(*range.start(), *range.end()),
                ty,
            )
            .unwrap(),
            None => {
                let length = *[0, 1, 2, 5, 12, 30].choose(random).unwrap() * if is_extreme { 12 } else { 1 };
                text(random, length, &["a", "a", "b", "c", " ", "é", "木", "12", ".", "Xyz"]).into()
            }
        },
    };
    convert(value, ty).unwrap()
}

pub fn text(random: &mut StdRng, length: usize, pieces: &[&str]) -> String {
    (0..length).map(|_| *pieces.choose(random).unwrap()).collect()
}

/// Expressions over a row with a column of each of `TYPES`.
pub struct Generator<'a>(pub &'a mut StdRng);

impl Generator<'_> {
    pub fn any(&mut self, depth: u32) -> Result<Expr> {
        [Self::number, Self::moment, Self::string, Self::condition].choose(self.0).unwrap()(self, depth)
    }

    fn leaf(&mut self, columns: std::ops::Range<usize>) -> Result<Expr> {
        let index = self.0.random_range(columns);
        let ty = TYPES[index].clone();
        Ok(if self.0.random_ratio(1, 4) {
            Expr::typed_literal(value(self.0, &ty, false), ty)
        } else {
            Expr::column(index, ty, true)
        })
    }

    fn small(&mut self) -> Expr {
        Expr::literal(self.0.random_range(-4..16_i64))
    }

    fn call(&mut self, names: &str, args: Vec<Expr>) -> Result<Expr> {
        Expr::call(names.split(' ').choose(self.0).unwrap(), args)
    }

    fn unit(&mut self) -> Result<IntervalUnit> {
        IntervalUnit::parse(["year", "month", "week", "day", "hour", "second"].choose(self.0).unwrap())
    }

    fn choice(&mut self, depth: u32, result: fn(&mut Self, u32) -> Result<Expr>) -> Result<Expr> {
        if self.0.random() {
            return Ok(Expr::coalesce(vec![result(self, depth)?, result(self, depth)?]));
        }
        let branches =
            vec![(self.condition(depth)?, result(self, depth)?), (self.condition(depth)?, result(self, depth)?)];
        Ok(Expr::case(branches, Some(result(self, depth)?)))
    }

    fn number(&mut self, depth: u32) -> Result<Expr> {
        use Arithmetic::*;
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(NUMBERS) };
        let (number, moment, string, small) =
            (self.number(depth)?, self.moment(depth)?, self.string(depth)?, self.small());
        match self.0.random_range(0..17) {
            0..5 => {
                let operator = *[Add, Subtract, Multiply, Divide, IntegerDivide, Modulo, BitXor, ShiftLeft]
                    .choose(self.0)
                    .unwrap();
                Ok(Expr::arithmetic(operator, number, self.number(depth)?))
            }
            5 => self.call("abs floor ceil sqrt ln exp sign", vec![number.minus()]),
            6 => self.call("round truncate pow", vec![number, small]),
            7 => number.explicit_cast(&TYPES[self.0.random_range(NUMBERS)]),
            8 => self.call(
                "year quarter month day dayofyear dayofweek weekofyear to_days hour second unix_timestamp",
                vec![moment],
            ),
            9 => self.call("week yearweek", vec![moment, small]),
            10 => Expr::timestamp_diff(self.unit()?, moment, self.moment(depth)?),
            11 => self.call("length char_length", vec![string]),
            12 => Expr::call("locate", vec![Expr::literal("a"), string, small]),
            13 => self.choice(depth, Self::number),
            _ => self.polynomial(2),
        }
    }

    /// Sums and products of exact numbers alone.
    fn polynomial(&mut self, depth: u32) -> Result<Expr> {
        if depth == 0 {
            let columns = if self.0.random() { DECIMALS } else { INTEGERS };
            return self.leaf(columns);
        }
        let operator = *[Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply].choose(self.0).unwrap();
        Ok(Expr::arithmetic(operator, self.polynomial(depth - 1)?, self.polynomial(depth - 1)?))
    }

    fn moment(&mut self, depth: u32) -> Result<Expr> {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(MOMENTS) };
        let moment = self.moment(depth)?;
        match self.0.random_range(0..5) {
            0 | 1 => Ok(moment.add_interval(self.number(0)?, self.unit()?, self.0.random())),
            2 => moment.explicit_cast(&TYPES[self.0.random_range(MOMENTS)]),
            3 => Expr::call("last_day", vec![moment]),
            _ => self.choice(depth, Self::moment),
        }
    }

    fn string(&mut self, depth: u32) -> Result<Expr> {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(STRINGS) };
        let (string, small) = (self.string(depth)?, self.small());
        match self.0.random_range(0..9) {
            0 => self.call("left right substring", vec![string, small]),
            1 => Expr::call("substring", vec![string, small, self.small()]),
            2 => Expr::call("substring_index", vec![string, Expr::literal("a"), small]),
            3 => string.trim(TrimSide::Both, Some(Expr::literal("a"))),
            4 => self.call("upper lower", vec![string]),
            7 => Expr::call("replace", vec![string, Expr::literal("a"), Expr::literal("éé")]),
            5 => Expr::call("concat", vec![string, self.any(depth)?, Expr::literal("-")]),
            6 => Expr::call("date_format", vec![self.moment(depth)?, Expr::literal("%W %D %M %Y, week %v, %r")]),
            _ => self.choice(depth, Self::string),
        }
    }

    fn condition(&mut self, depth: u32) -> Result<Expr> {
        let depth = depth.saturating_sub(1);
        let operand = *[Self::number, Self::moment, Self::string].choose(self.0).unwrap();
        let left = operand(self, depth)?;
        match self.0.random_range(0..if depth > 0 { 9 } else { 7 }) {
            0 | 1 => Expr::compare(*COMPARISONS.choose(self.0).unwrap(), left, operand(self, depth)?),
            2 => Ok(left.is_null().negated()),
            3 => {
                let (ty, count) = (left.ty().clone(), *[2, 12].choose(self.0).unwrap());
                let ty = TYPES.iter().find(|known| **known == ty).unwrap_or(&SqlType::BIGINT);
                left.in_list((0..count).map(|_| Expr::typed_literal(value(self.0, ty, false), ty.clone())).collect())
            }
            4 | 5 => {
                let length = self.0.random_range(0..4);
                let pattern = text(self.0, length, &["%", "_", "a", "ab", "é", "Xyz木", "aa"]);
                self.string(depth)?
                    .like(Expr::literal(if self.0.random() { format!("%{pattern}%") } else { pattern }), None)
            }
            6 => Expr::call("regexp_like", vec![self.string(depth)?, Expr::literal("^a|c+ ")]),
            7 => Ok(Expr::and([left, self.condition(depth)?])),
            _ => Ok(Expr::or([self.condition(depth)?, left]).negated()),
        }
    }
}
