//! Truth values and the operators on them.

use coppice_types::{SqlType, Value};

use super::is_binary_string;
use crate::{Comparison, Error, Expr, Op, Result};

impl Expr {
    /// As a truth value: any number but zero is true.
    pub fn condition(self) -> Self {
        match self.ty() {
            SqlType::Truth => self,
            SqlType::Null => Self::typed_literal(Value::Null, SqlType::Truth),
            SqlType::Json => {
                let [document, zero] = [self, Self::literal(0_i64)].map(|value| value.json_value().sort_key());
                Self::compare_alike(Comparison::NotEq, document, zero)
            }
            ty => {
                let number = if ty.is_numeric() { self.unrounded() } else { self.numeric() };
                let zero = Self::literal(0_i64).cast(number.ty());
                Self::compare_alike(Comparison::NotEq, number, zero)
            }
        }
    }

    /// True for no operands.
    pub fn and(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Op::And, operands)
    }

    /// False for no operands.
    pub fn or(operands: impl IntoIterator<Item = Self>) -> Self {
        Self::connect(Op::Or, operands)
    }

    fn connect(op: Op, operands: impl IntoIterator<Item = Self>) -> Self {
        let decisive = op == Op::Or;
        let mut args = Vec::new();
        for operand in operands.into_iter().map(Self::condition) {
            match operand.as_literal().and_then(Value::as_integer) {
                Some(truth) if (truth != 0) == decisive => return Self::boolean(decisive),
                Some(_) => {}
                None if *operand.op() == op => args.extend_from_slice(operand.args()),
                None => args.push(operand),
            }
        }
        if args.len() > 1 {
            Self::node(op, args, SqlType::Truth)
        } else {
            args.pop().unwrap_or(Self::boolean(!decisive))
        }
    }

    pub fn xor(left: Self, right: Self) -> Self {
        Self::compare_alike(Comparison::NotEq, left.condition(), right.condition())
    }

    /// NOT.
    pub fn negated(self) -> Self {
        let condition = self.condition();
        if let Op::Compare(comparison) = condition.op()
            && let Some(negated) = comparison.negated()
        {
            return Self::node(Op::Compare(negated), condition.args().to_vec(), SqlType::Truth);
        }
        match (condition.op(), condition.args()) {
            (Op::Not, [inner]) => inner.clone(),
            _ => Self::node(Op::Not, vec![condition], SqlType::Truth),
        }
    }

    pub fn is_null(self) -> Self {
        Self::node(Op::IsNull, vec![self], SqlType::Truth)
    }

    /// `IS TRUE` or `IS FALSE`.
    pub fn is_truth(self, truth: bool) -> Self {
        Self::compare_alike(Comparison::NullSafeEq, self.condition(), Self::boolean(truth))
    }

    /// `escape` is the text of an ESCAPE clause, without which it is a backslash.
    pub fn like(self, pattern: Self, escape: Option<&str>) -> Result<Self> {
        let mut characters = escape.unwrap_or("\\").chars();
        let (escape, None) = (characters.next(), characters.next()) else {
            return Err(Error::wrong_arguments("ESCAPE"));
        };
        let is_binary = is_binary_string(self.ty()) || is_binary_string(pattern.ty());
        Ok(Self::node(Op::Like { escape }, vec![self.string(is_binary), pattern.string(is_binary)], SqlType::Truth))
    }
}
