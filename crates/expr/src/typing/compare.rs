//! Comparisons: the type in which two operands meet, and the forms built on that.

use coppice_types::{Decimal, SqlType, Value, convert};

use super::narrow::{Narrowed, narrow};
use super::{common_type, decimal_type, is_binary_string};
use crate::cast::{date_of, reads_settings, to_datetime};
use crate::function::Function;
use crate::functions::{choice, json};
use crate::tree::Note;
use crate::{Comparison, Error, Expr, Op, Result};

impl Expr {
    /// Where it is exact, a literal takes the other side's type, so that the result is `column op literal`.
    pub fn compare(comparison: Comparison, left: Self, right: Self) -> Result<Self> {
        let (left, right) = Self::comparable(left, right)?;
        Ok(Self::compare_alike(comparison, left, right))
    }

    /// Both operands in the Arrow type in which MySQL compares them: keys for a join or for `IN (subquery)`.
    pub fn comparable(left: Self, right: Self) -> Result<(Self, Self)> {
        let (left, right) = (left.adapted_to(&right)?, right);
        let right = right.adapted_to(&left)?;
        let (left_type, right_type) = (left.ty(), right.ty());
        let is_string = |ty: &SqlType| ty.is_text() || ty.is_binary();
        let is_time = |ty: &SqlType| matches!(ty, SqlType::Time(_));
        let either = |test: fn(&SqlType) -> bool| test(left_type) || test(right_type);
        let ty = match (left_type, right_type) {
            (SqlType::Null, SqlType::Null) => SqlType::Truth,
            (SqlType::Null, ty) | (ty, SqlType::Null) => ty.clone(),
            (SqlType::Json, _) | (_, SqlType::Json) => {
                return Ok((json::order_key(left.json_value()), json::order_key(right.json_value())));
            }
            _ if [left_type, right_type].iter().all(|ty| is_string(ty) || (is_time(ty) && either(is_string))) => {
                let is_binary = either(is_binary_string);
                return Ok((left.string(is_binary), right.string(is_binary)));
            }
            _ if left_type.is_temporal() && right_type.is_temporal() => common_type([left_type, right_type]),
            _ if either(SqlType::is_temporal) && either(is_string) => {
                // A DATE that varies by row makes the text a date too, without its time.
                let is_by_day = [&left, &right].iter().any(|side| *side.ty() == SqlType::Date && !side.is_constant());
                let ty = if is_by_day { SqlType::Date } else { SqlType::DateTime(6) };
                let datetime =
                    |operand: Self| if is_string(operand.ty()) { operand.ordered_as(&ty) } else { operand.cast(&ty) };
                return Ok((datetime(left), datetime(right)));
            }
            _ if left_type.is_integer() && right_type.is_integer() => common_type([left_type, right_type]),
            (SqlType::Float, SqlType::Float) => SqlType::Float,
            _ => return Ok(Self::comparable_numbers(left, right)),
        };
        let convert = |operand: Self| {
            let is_alike = operand.ty().arrow() == ty.arrow() && !reads_settings(operand.ty(), &ty);
            if is_alike { operand } else { operand.cast(&ty) }
        };
        Ok((convert(left), convert(right)))
    }

    fn comparable_numbers(left: Self, right: Self) -> (Self, Self) {
        let number = |operand: Self| if operand.ty().is_numeric() { operand.unrounded() } else { operand.numeric() };
        let (left, right) = (number(left), number(right));
        let ty = match common_type([left.ty(), right.ty()]) {
            SqlType::Float => SqlType::Double,
            // A number too large for the scale becomes the type's limit, which still compares as it should.
            SqlType::Decimal { scale, .. } => {
                decimal_type(left.whole_digits().max(right.whole_digits()).min(Decimal::DIGITS_MAX - scale), scale)
            }
            ty => ty,
        };
        (left.cast(&ty), right.cast(&ty))
    }

    /// A constant read as the kind of value that it is compared with, where MySQL does so.
    fn adapted_to(self, other: &Self) -> Result<Self> {
        let ty = other.ty();
        if self.ty() == ty || *self.ty() == SqlType::Null || *self.ty() == SqlType::Json || !self.is_constant() {
            return Ok(self);
        }
        if self.note == Note::NumericBytes && ty.is_numeric() {
            return Ok(self.numeric());
        }
        let is_text = self.ty().is_text() || self.ty().is_binary();
        let converted =
            |ty: &SqlType| Some(Self::typed_literal(convert(self.as_literal()?.clone(), ty).ok()?, ty.clone()));
        Ok(match ty {
            SqlType::Date | SqlType::DateTime(_) | SqlType::Timestamp(_) => {
                let local = match converted(&SqlType::DateTime(6)) {
                    _ if self.ty().is_temporal() => self,
                    _ if self.spells_offset() => self.cast(&SqlType::DateTime(6)),
                    Some(literal) => literal,
                    None if !is_text => return Ok(self),
                    None => self.checked_datetime(ty)?,
                };
                // The constant moves to UTC, so that a TIMESTAMP column is compared as it is stored.
                if matches!(ty, SqlType::Timestamp(_)) && !other.is_constant() {
                    local.cast(&SqlType::Timestamp(6))
                } else {
                    local
                }
            }
            _ if other.is_constant() => self,
            // Beside any other time than a column, a string is compared as a string.
            SqlType::Time(_) if !self.ty().is_temporal() && other.as_column().is_some() => match self.as_literal() {
                None if is_text => self.cast(&SqlType::Time(6)),
                _ => converted(&SqlType::Time(6)).unwrap_or(self),
            },
            SqlType::Year if is_text || self.ty().is_integer() => converted(ty).unwrap_or(self),
            // Doubles would hold neighbouring BIGINTs equal.
            _ if is_text && (ty.is_integer() || matches!(ty, SqlType::Decimal { .. })) => {
                let scale = Decimal::DIGITS_MAX.saturating_sub(other.whole_digits() + 1).max(ty.scale());
                self.cast(&SqlType::Decimal { precision: Decimal::DIGITS_MAX, scale })
            }
            _ => self,
        })
    }

    /// Text as a date or datetime to compare. What is none comes before all that are, as MySQL's zero date does.
    fn ordered_as(self, ty: &SqlType) -> Self {
        static ORDERED: Function = Function::internal("ordered_date", |call| {
            let micros = to_datetime(call.value(0), call.settings)?.unwrap_or(i64::MIN);
            Ok(if *call.ty() == SqlType::Date { date_of(micros) } else { Value::DateTime(micros) })
        })
        .tolerant();
        ORDERED.node(vec![self], ty.clone())
    }

    /// BETWEEN and IN keep the time of a text that they compare with a DATE.
    fn timed_for(self, other: &Self) -> Self {
        if *self.ty() == SqlType::Date && other.ty().is_text() && !other.is_constant() {
            self.cast(&SqlType::DateTime(0))
        } else {
            self
        }
    }

    /// Text as a datetime. A literal that is none is refused, since it could match no row.
    fn checked_datetime(self, compared_with: &SqlType) -> Result<Self> {
        let text = self.as_literal().filter(|text| !text.is_null()).cloned();
        let datetime = self.cast(&SqlType::DateTime(6));
        match (text, datetime.fixed_value()) {
            (Some(text), Some(Value::Null)) => {
                let kind = compared_with.to_string().to_uppercase();
                Err(Error::new(
                    1525,
                    "HY000",
                    format!("Incorrect {} value: '{text}'", kind.split('(').next().unwrap_or(&kind)),
                ))
            }
            (_, Some(value)) => Ok(Self::typed_literal(value, SqlType::DateTime(6))),
            _ => Ok(datetime),
        }
    }

    /// Compares operands of one Arrow type.
    pub(crate) fn compare_alike(comparison: Comparison, left: Self, right: Self) -> Self {
        if left.as_literal().is_some() && right.as_literal().is_none() {
            return Self::compare_alike(comparison.swapped(), right, left);
        }
        if let (Some(source), Some(value)) = (left.before_exact_cast(), right.as_literal())
            && let Some(Narrowed::Compare(comparison, value)) = narrow(comparison, value, source.ty())
        {
            return Self::compare_alike(comparison, source.clone(), Self::typed_literal(value, source.ty().clone()));
        }
        Self::node(Op::Compare(comparison), vec![left, right], SqlType::Truth)
    }

    /// Compares `(a, b)` with `(c, d)`.
    pub fn compare_rows(comparison: Comparison, left: Vec<Self>, right: Vec<Self>) -> Result<Self> {
        use Comparison::{Eq, Gt, GtEq, Lt, LtEq, NotEq, NullSafeEq};
        if left.len() != right.len() {
            return Err(Error::operand_columns(left.len()));
        }
        let pairs = left.into_iter().zip(right);
        let unequal = match comparison {
            Eq | NullSafeEq | NotEq => {
                let tests = pairs.map(|(left, right)| Self::compare(comparison, left, right));
                let tests = tests.collect::<Result<Vec<_>>>()?;
                return Ok(if comparison == NotEq { Self::or(tests) } else { Self::and(tests) });
            }
            Lt | LtEq => Lt,
            Gt | GtEq => Gt,
        };
        let (mut equal_so_far, mut alternatives) = (Vec::new(), Vec::new());
        let last = pairs.len().saturating_sub(1);
        for (position, (left, right)) in pairs.enumerate() {
            let decides =
                Self::compare(if position == last { comparison } else { unequal }, left.clone(), right.clone())?;
            alternatives.push(Self::and(equal_so_far.iter().cloned().chain([decides])));
            equal_so_far.push(Self::compare(Eq, left, right)?);
        }
        let ordered = Self::or(alternatives);
        ordered.check_repeatable()?;
        Ok(ordered)
    }

    pub fn between(self, low: Self, high: Self) -> Result<Self> {
        if self.is_volatile() {
            return Ok(choice::between_evaluating_once([self, low, high]));
        }
        self.check_repeatable()?;
        // One number among strings makes all three numbers.
        let operands = [self, low, high];
        let has = |test: fn(&SqlType) -> bool| operands.iter().any(|operand| test(operand.ty()));
        let is_numeric = operands[0].ty().is_text() && has(SqlType::is_numeric) && !has(SqlType::is_temporal);
        let [tested, low, high] = operands;
        // A YEAR gives a century to the bounds that it is tested against, but not to a value that it bounds.
        let [low, high] = [low, high].map(|bound| if *bound.ty() == SqlType::Year { bound.integer() } else { bound });
        let tested = if is_numeric { tested.numeric() } else { tested };
        let at_least = Self::compare(Comparison::GtEq, tested.clone().timed_for(&low), low)?;
        Ok(Self::and([at_least, Self::compare(Comparison::LtEq, tested.timed_for(&high), high)?]))
    }

    /// Each item is compared as `=` would compare it, so items of several kinds give an OR of lists.
    pub fn in_list(self, items: Vec<Self>) -> Result<Self> {
        let mut lists: Vec<Vec<Self>> = Vec::new();
        for item in items {
            let (mut sought, mut item) = Self::comparable(self.clone().timed_for(&item), item)?;
            if let Some(source) = sought.before_exact_cast()
                && let Some(narrowed) = item.narrowed_item(source.ty())
            {
                (sought, item) = (source.clone(), narrowed);
            }
            match lists.iter_mut().find(|list| list[0] == sought) {
                Some(list) => list.push(item),
                None => lists.push(vec![sought, item]),
            }
        }
        if lists.len() > 1 {
            self.check_repeatable()?;
        }
        Ok(Self::or(lists.into_iter().map(Self::in_list_alike)))
    }

    /// The literal of type `ty` that equals this one.
    fn narrowed_item(&self, ty: &SqlType) -> Option<Self> {
        let Narrowed::Compare(_, value) = narrow(Comparison::Eq, self.as_literal()?, ty)? else { return None };
        Some(Self::typed_literal(value, ty.clone()))
    }

    /// `args` are the value sought and the items, of one Arrow type.
    pub(crate) fn in_list_alike(mut args: Vec<Self>) -> Self {
        if let [_, _] = args[..] {
            let item = args.remove(1);
            return Self::compare_alike(Comparison::Eq, args.remove(0), item);
        }
        if let Some(source) = args[0].before_exact_cast() {
            let narrowed = args[1..].iter().map(|item| item.narrowed_item(source.ty()));
            if let Some(narrowed) = std::iter::once(Some(source.clone())).chain(narrowed).collect() {
                args = narrowed;
            }
        }
        Self::node(Op::InList, args, SqlType::Truth)
    }
}
