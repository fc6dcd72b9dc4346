//! The forms that choose one of several results.

use coppice_types::SqlType;

use super::common::FLOAT_DIGITS;
use super::{char_length_max, common_type, decimal_type, string_type};
use crate::functions::choice;
use crate::{Comparison, Expr, Op, Result};

impl Expr {
    /// `CASE WHEN condition THEN result ... ELSE otherwise END`.
    pub fn case(branches: Vec<(Self, Self)>, otherwise: Option<Self>) -> Self {
        let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
        results.push(otherwise.unwrap_or_else(Self::null));
        Self::choose_among(results, |results, ty| {
            let mut conditions = conditions.into_iter().map(|when| {
                // Here alone MySQL reads JSON as a number, so that `false` is false.
                if *when.ty() == SqlType::Json { when.numeric() } else { when }.condition()
            });
            let mut args: Vec<_> =
                results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result])).collect();
            if args.len() == 1 { args.remove(0) } else { Self::node(Op::Case, args, ty) }
        })
    }

    /// `CASE operand WHEN value THEN result ... ELSE otherwise END`.
    pub fn case_of(operand: Self, branches: Vec<(Self, Self)>, otherwise: Option<Self>) -> Result<Self> {
        if operand.is_volatile() {
            return Ok(choice::case_evaluating_once(operand, branches, otherwise.unwrap_or_else(Self::null)));
        }
        operand.check_repeatable()?;
        let test = |(value, result)| Ok((Self::compare(Comparison::Eq, operand.clone(), value)?, result));
        Ok(Self::case(branches.into_iter().map(test).collect::<Result<_>>()?, otherwise))
    }

    /// `operands` is not empty.
    pub fn coalesce(operands: Vec<Self>) -> Self {
        Self::choose_among(operands, |operands, ty| Self::node(Op::Coalesce, operands, ty))
    }

    /// Casts `results` to their common type and hands both to `build`.
    pub(crate) fn choose_among(results: Vec<Self>, build: impl FnOnce(Vec<Self>, SqlType) -> Self) -> Self {
        let ty = Self::type_holding(&results);
        build(results.into_iter().map(|result| result.cast(&ty)).collect(), ty)
    }

    fn fits_float(&self) -> bool {
        matches!(self.ty(), SqlType::Float | SqlType::Null)
            || (self.ty().is_integer() && self.whole_digits() <= FLOAT_DIGITS)
    }

    /// As `common_type`, but knowing literals: an integer counts for its own digits, and bytes may yield to text.
    fn type_holding(results: &[Self]) -> SqlType {
        match common_type(results.iter().map(Self::ty)) {
            SqlType::Decimal { scale, .. } => {
                decimal_type(results.iter().map(Self::whole_digits).max().unwrap_or(0), scale)
            }
            SqlType::Double if results.iter().all(Self::fits_float) => SqlType::Float,
            ty if ty.is_binary() && !Self::meet_as_bytes(results.iter()) => string_type(char_length_max(&ty), false),
            ty => ty,
        }
    }
}
