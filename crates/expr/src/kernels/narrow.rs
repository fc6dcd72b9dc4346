//! Whole trees of decimal sums and products in 64 bits. The largest magnitude in each input bounds every
//! intermediate value, so the loops need no checks, and only the final result is widened.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use coppice_simd::{mapped, vectorised};
use coppice_types::SqlType;

use super::{Batch, cast};
use crate::typing::whole_digits;
use crate::{Expr, Op, Settings, Vector};

/// Unscaled values, none of which is further from zero than `bound`.
struct Narrow {
    /// A constant is a single value.
    values: Vec<i64>,
    bound: i64,
    nulls: Option<NullBuffer>,
}

/// `None` unless `expr` is such a tree over columns and literals, and all its values fit.
pub(crate) fn evaluate(expr: &Expr, columns: &[Vector], rows: usize, settings: &Settings) -> Option<ArrayRef> {
    let is_tree = matches!(expr.op(), Op::Call(_)) && matches!(expr.ty(), SqlType::Decimal { .. });
    let batch = Batch { expr, args: columns, rows, settings };
    let result = (is_tree && expr.is_exact_arithmetic())
        .then(|| compute(expr, &batch))?
        .filter(|result| result.values.len() == rows)?;
    batch.finish(mapped(&result.values, i128::from), result.nulls)
}

impl Expr {
    /// Whether it is only sums, products and widenings of exact columns and literals, none of which rounds or could
    /// pass its type's limit.
    pub fn is_exact_arithmetic(&self) -> bool {
        let (scale, is_decimal) = (self.ty().scale(), matches!(self.ty(), SqlType::Decimal { .. }));
        let is_exact = match (self.op(), self.args()) {
            (Op::Column(_) | Op::Literal(_), _) => {
                is_decimal || (self.ty().is_integer() && whole_digits(self.ty()) < 20)
            }
            (Op::Cast, [source]) => {
                is_decimal && source.ty().scale() <= scale && whole_digits(source.ty()) <= whole_digits(self.ty())
            }
            (Op::Call(function), [left, right]) if is_decimal => match function.name() {
                "+" | "-" => left.ty().scale().max(right.ty().scale()) == scale,
                "*" => left.ty().scale() + right.ty().scale() == scale,
                _ => false,
            },
            _ => false,
        };
        is_exact && self.args().iter().all(Self::is_exact_arithmetic)
    }
}

/// The arguments of `batch` are the columns.
fn compute(expr: &Expr, batch: &Batch<'_>) -> Option<Narrow> {
    let scaled =
        |arg: &Expr| compute(arg, batch)?.times(10_i64.checked_pow((expr.ty().scale() - arg.ty().scale()).into())?);
    match (expr.op(), expr.args()) {
        (Op::Literal(value), _) => Narrow::constant(value.stored_integer()?),
        (Op::Column(index), _) => match &batch.args[*index] {
            Vector::Constant(value) => Narrow::constant(value.stored_integer()?),
            Vector::Array(array) => Narrow::read(batch, *index, array.logical_nulls()),
        },
        (Op::Call(function), [left, right]) if function.name() == "*" => {
            compute(left, batch)?.combine(compute(right, batch)?, i64::checked_mul, i64::wrapping_mul)
        }
        (Op::Call(function), [left, right]) if function.name() == "+" => {
            scaled(left)?.combine(scaled(right)?, i64::checked_add, i64::wrapping_add)
        }
        (_, [left, right]) => scaled(left)?.combine(scaled(right)?, i64::checked_add, i64::wrapping_sub),
        (_, args) => scaled(args.first()?),
    }
}

/// One less than the magnitude for a negative number. The OR of these is at least their greatest.
#[inline(always)]
fn magnitude(number: i64) -> i64 {
    number ^ (number >> 63)
}

/// The OR of the magnitudes, unless some high half is more than a sign. Halves vectorise where 128 bits do not.
fn decimal_bits(decimals: &[[i64; 2]]) -> Option<i64> {
    let low = usize::from(cfg!(target_endian = "big"));
    let add = |(bits, excess), halves: &[i64; 2]| {
        (bits | magnitude(halves[low]), excess | (halves[1 - low] ^ (halves[low] >> 63)))
    };
    let (bits, excess) = vectorised(
        #[inline(always)]
        || decimals.iter().fold((0, 0), add),
    );
    (excess == 0).then_some(bits)
}

impl Narrow {
    fn constant(number: i128) -> Option<Self> {
        let number = i64::try_from(number).ok()?;
        Some(Self { values: vec![number], bound: number.checked_abs()?, nulls: None })
    }

    fn read(batch: &Batch<'_>, index: usize, nulls: Option<NullBuffer>) -> Option<Self> {
        let (values, bits) = match batch.values::<i128>(index) {
            Some(wide) => {
                let halves = ScalarBuffer::<i64>::from(wide.clone().into_inner());
                (mapped(&wide, |number| number as i64), decimal_bits(halves.as_chunks().0)?)
            }
            None => {
                let values = cast::widened(batch, index)?.to_vec();
                let bits = vectorised(
                    #[inline(always)]
                    || values.iter().fold(0, |bits, number| bits | magnitude(*number)),
                );
                (values, bits)
            }
        };
        Some(Self { values, bound: bits.checked_add(1)?, nulls })
    }

    fn times(self, factor: i64) -> Option<Self> {
        if factor == 1 {
            Some(self)
        } else {
            self.combine(Self::constant(factor.into())?, i64::checked_mul, i64::wrapping_mul)
        }
    }

    /// Works in place, in whichever operand is not a constant.
    fn combine(self, other: Self, bound: fn(i64, i64) -> Option<i64>, apply: impl Fn(i64, i64) -> i64) -> Option<Self> {
        let (bound, nulls) =
            (bound(self.bound, other.bound)?, NullBuffer::union(self.nulls.as_ref(), other.nulls.as_ref()));
        let values = match (&self.values[..], &other.values[..]) {
            (_, &[right]) => self.values.into_iter().map(|left| apply(left, right)).collect(),
            (&[left], _) => other.values.into_iter().map(|right| apply(left, right)).collect(),
            _ => self.values.into_iter().zip(other.values).map(|(left, right)| apply(left, right)).collect(),
        };
        Some(Self { values, bound, nulls })
    }
}
