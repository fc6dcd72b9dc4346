//! Operators, literals and casts.

use coppice_expr::{Arithmetic, Comparison, Error, Expr, IntervalUnit, Op, Result, TrimSide};
use coppice_types::SqlType;
use sqlparser::ast::{self, BinaryOperator, DataType, ExactNumberInfo, Expr as Syntax, UnaryOperator};

use super::subqueries::{Deferred, Usage};
use super::{Binder, faults};

impl Binder<'_> {
    pub(super) fn expr(&mut self, syntax: &Syntax) -> Result<Expr> {
        let expr = self.term(syntax)?;
        Ok(self.without_aliases(&expr))
    }

    pub(super) fn exprs(&mut self, list: &[Syntax]) -> Result<Vec<Expr>> {
        list.iter().map(|syntax| self.expr(syntax)).collect()
    }

    fn without_aliases(&self, expr: &Expr) -> Expr {
        let is_alias =
            |node: &Expr| matches!(node.op(), Op::Subquery(id) if matches!(self.deferred[*id], Deferred::Alias));
        if !expr.any(&mut |node| is_alias(node)) {
            return expr.clone();
        }
        expr.rewrite(&mut |node| is_alias(node).then(|| node.args()[0].clone()))
    }

    /// Part of an expression, in which select items may still be wrapped as aliases.
    pub(super) fn term(&mut self, syntax: &Syntax) -> Result<Expr> {
        let not_if = |negated: &bool, expr: Expr| if *negated { expr.negated() } else { expr };
        Ok(match syntax {
            Syntax::Identifier(name) if name.value.starts_with('@') && name.quote_style.is_none() => {
                self.is_cacheable = false;
                self.catalog.variable(&name.value)?
            }
            Syntax::Identifier(name) => self.column(std::slice::from_ref(name))?,
            Syntax::CompoundIdentifier(parts) => self.column(parts)?,
            Syntax::Value(value) => self.literal(&value.value)?,
            Syntax::Nested(inner) => self.term(inner)?,
            Syntax::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Syntax::UnaryOp { op: UnaryOperator::Plus, expr } => self.term(expr)?,
            Syntax::UnaryOp { op: UnaryOperator::Minus, expr } => self.term(expr)?.minus(),
            Syntax::UnaryOp { op: UnaryOperator::Not, expr } => self.term(expr)?.negated(),
            Syntax::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => self.term(expr)?.bit_not(),
            Syntax::IsNull(tested) | Syntax::IsUnknown(tested) => self.term(tested)?.is_null(),
            Syntax::IsNotNull(tested) | Syntax::IsNotUnknown(tested) => self.term(tested)?.is_null().negated(),
            Syntax::IsTrue(tested) => self.term(tested)?.is_truth(true),
            Syntax::IsFalse(tested) => self.term(tested)?.is_truth(false),
            Syntax::IsNotTrue(tested) => self.term(tested)?.is_truth(true).negated(),
            Syntax::IsNotFalse(tested) => self.term(tested)?.is_truth(false).negated(),
            Syntax::IsDistinctFrom(left, right) => self.compare(left, Comparison::NullSafeEq, right)?.negated(),
            Syntax::IsNotDistinctFrom(left, right) => self.compare(left, Comparison::NullSafeEq, right)?,
            Syntax::InList { expr, list, negated } => not_if(negated, self.in_list(expr, list)?),
            Syntax::Between { expr, negated, low, high } => {
                not_if(negated, self.term(expr)?.between(self.term(low)?, self.term(high)?)?)
            }
            Syntax::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.text_literal(&escape.value)).transpose()?;
                not_if(negated, self.term(expr)?.like(self.term(pattern)?, escape.as_deref())?)
            }
            Syntax::RLike { negated, expr, pattern, regexp: _ } => {
                not_if(negated, self.call_on("regexp_like", expr, pattern)?)
            }
            Syntax::MemberOf(ast::MemberOf { value, array }) => self.call_on("member_of", value, array)?,
            Syntax::Function(call) => self.call(call)?,
            Syntax::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())?
            }
            Syntax::Subquery(query) => match &self.subquery_row(query)?[..] {
                [value] => value.clone(),
                _ => return Err(Error::operand_columns(1)),
            },
            Syntax::Exists { subquery, negated } => {
                not_if(negated, self.subquery(subquery, Usage::Exists, Vec::new())?)
            }
            Syntax::InSubquery { expr, subquery, negated } => {
                not_if(negated, self.any(expr, Comparison::Eq, subquery)?)
            }
            Syntax::AnyOp { left, compare_op, right, is_some: _ } => self.quantified(left, compare_op, right, false)?,
            Syntax::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true)?,
            Syntax::Tuple(values) if values.len() > 1 => return Err(Error::operand_columns(1)),
            _ => self.worded(syntax)?,
        })
    }

    /// The forms that have words of their own. Apart from `term`, whose stack frame deep expressions repeat.
    fn worded(&mut self, syntax: &Syntax) -> Result<Expr> {
        match syntax {
            Syntax::Cast { kind: ast::CastKind::Cast, expr, data_type, array: false, format: None } => {
                self.term(expr)?.explicit_cast(&cast_type(data_type)?)
            }
            Syntax::TypedString(typed) => {
                Expr::temporal(&cast_type(&typed.data_type)?, &self.text_literal(&typed.value.value)?)
            }
            Syntax::Extract { field, expr, syntax: _ } => {
                self.term(expr)?.extract(IntervalUnit::parse(&field.to_string())?)
            }
            Syntax::Trim { trim_where, trim_what, expr, trim_characters: None } => {
                let side = match trim_where {
                    Some(ast::TrimWhereField::Leading) => TrimSide::Leading,
                    Some(ast::TrimWhereField::Trailing) => TrimSide::Trailing,
                    Some(ast::TrimWhereField::Both) | None => TrimSide::Both,
                };
                let removed = trim_what.as_ref().map(|removed| self.term(removed)).transpose()?;
                self.term(expr)?.trim(side, removed)
            }
            Syntax::Collate { expr, collation } => {
                let name = super::names::parts_of(collation)?.join(".").to_ascii_lowercase();
                if name != "binary" && !name.ends_with("_bin") {
                    return Err(Error::unsupported(format_args!(
                        "the collation {name}: text is compared by its bytes"
                    )));
                }
                self.term(expr)
            }
            _ => Err(faults::unsupported("expression", syntax)),
        }
    }

    pub(super) fn literal(&mut self, value: &ast::Value) -> Result<Expr> {
        match value {
            ast::Value::Number(digits, _) => Expr::number(digits),
            ast::Value::SingleQuotedString(text) => Ok(Expr::literal(text.as_str())),
            ast::Value::HexStringLiteral(digits) => Expr::hexadecimal(digits),
            ast::Value::Boolean(truth) => Ok(Expr::boolean(*truth)),
            ast::Value::Null => Ok(Expr::null()),
            ast::Value::Placeholder(name) => {
                let index = name.strip_prefix('?').and_then(|index| index.parse::<usize>().ok());
                let parameter = index.and_then(|index| self.parameters.get(index));
                parameter.cloned().ok_or_else(|| Error::syntax("a placeholder has no value"))
            }
            _ => Err(faults::unsupported("literal", value)),
        }
    }

    pub(super) fn text_literal(&mut self, value: &ast::Value) -> Result<String> {
        let literal = self.literal(value)?;
        let text = literal.as_literal().and_then(|text| text.as_str());
        text.map(str::to_owned).ok_or_else(|| Error::syntax(format_args!("expected a string, not {value}")))
    }

    fn call_on(&mut self, function: &str, first: &Syntax, second: &Syntax) -> Result<Expr> {
        Expr::call(function, vec![self.term(first)?, self.term(second)?])
    }

    fn binary(&mut self, left: &Syntax, operator: &BinaryOperator, right: &Syntax) -> Result<Expr> {
        use BinaryOperator::*;
        if let Some(comparison) = comparison(operator) {
            return self.compare(left, comparison, right);
        }
        let arithmetic = match (operator, left, right) {
            (Plus | Minus, start, Syntax::Interval(interval)) | (Plus, Syntax::Interval(interval), start) => {
                return self.add_interval(start, interval, *operator == Minus);
            }
            (And, ..) => return Ok(Expr::and([self.term(left)?, self.term(right)?])),
            (Or, ..) => return Ok(Expr::or([self.term(left)?, self.term(right)?])),
            (Xor, ..) => return Ok(Expr::xor(self.term(left)?, self.term(right)?)),
            (Arrow, ..) => return self.call_on("json_extract", left, right),
            (LongArrow, ..) => return Expr::call("json_unquote", vec![self.call_on("json_extract", left, right)?]),
            (Assignment, ..) => return Err(Error::unsupported("assigning a variable within an expression")),
            (Plus, ..) => Arithmetic::Add,
            (Minus, ..) => Arithmetic::Subtract,
            (Multiply, ..) => Arithmetic::Multiply,
            (Divide, ..) => Arithmetic::Divide,
            (MyIntegerDivide, ..) => Arithmetic::IntegerDivide,
            (Modulo, ..) => Arithmetic::Modulo,
            (BitwiseAnd, ..) => Arithmetic::BitAnd,
            (BitwiseOr, ..) => Arithmetic::BitOr,
            (BitwiseXor, ..) => Arithmetic::BitXor,
            (PGBitwiseShiftLeft, ..) => Arithmetic::ShiftLeft,
            (PGBitwiseShiftRight, ..) => Arithmetic::ShiftRight,
            _ => return Err(faults::unsupported("operator", operator)),
        };
        Ok(Expr::arithmetic(arithmetic, self.term(left)?, self.term(right)?))
    }

    pub(super) fn add_interval(&mut self, start: &Syntax, interval: &ast::Interval, subtracts: bool) -> Result<Expr> {
        Ok(self.term(start)?.add_interval(self.term(&interval.value)?, unit_of(interval)?, subtracts))
    }

    /// The values of `(a, b)` or of a subquery's row, or the one value of anything else.
    fn row(&mut self, syntax: &Syntax) -> Result<Vec<Expr>> {
        match without_parentheses(syntax) {
            Syntax::Tuple(values) => {
                Ok(values.iter().map(|value| self.row(value)).collect::<Result<Vec<_>>>()?.concat())
            }
            Syntax::Subquery(query) => self.subquery_row(query),
            value => Ok(vec![self.term(value)?]),
        }
    }

    fn compare(&mut self, left: &Syntax, comparison: Comparison, right: &Syntax) -> Result<Expr> {
        let (mut left, mut right) = (self.row(left)?, self.row(right)?);
        match (left.len(), right.len()) {
            (1, 1) => Expr::compare(comparison, left.remove(0), right.remove(0)),
            _ => Expr::compare_rows(comparison, left, right),
        }
    }

    fn in_list(&mut self, sought: &Syntax, list: &[Syntax]) -> Result<Expr> {
        if let [only] = list
            && let Syntax::Subquery(query) = without_parentheses(only)
        {
            return self.any(sought, Comparison::Eq, query);
        }
        let mut sought = self.row(sought)?;
        if sought.len() == 1 {
            return sought.remove(0).in_list(list.iter().map(|item| self.term(item)).collect::<Result<_>>()?);
        }
        let equal = list.iter().map(|item| Expr::compare_rows(Comparison::Eq, sought.clone(), self.row(item)?));
        Ok(Expr::or(equal.collect::<Result<Vec<_>>>()?))
    }

    fn any(&mut self, left: &Syntax, comparison: Comparison, query: &ast::Query) -> Result<Expr> {
        let row = self.row(left)?;
        if row.len() > 1 && comparison != Comparison::Eq {
            return Err(Error::operand_columns(1));
        }
        self.subquery(query, Usage::Any(comparison), row)
    }

    fn quantified(&mut self, left: &Syntax, operator: &BinaryOperator, right: &Syntax, is_all: bool) -> Result<Expr> {
        let comparisons = comparison(operator).and_then(|comparison| Some((comparison, comparison.negated()?)));
        match (comparisons, without_parentheses(right)) {
            // It holds for all rows if its opposite holds for none.
            (Some((_, opposite)), Syntax::Subquery(query)) if is_all => Ok(self.any(left, opposite, query)?.negated()),
            (Some((comparison, _)), Syntax::Subquery(query)) => self.any(left, comparison, query),
            _ => Err(Error::syntax("ANY and ALL stand between a comparison and a subquery")),
        }
    }

    fn case(
        &mut self,
        operand: Option<&Syntax>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Syntax>,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.term(operand)).transpose()?;
        let branches = branches.iter().map(|branch| Ok((self.term(&branch.condition)?, self.term(&branch.result)?)));
        let branches = branches.collect::<Result<_>>()?;
        let otherwise = otherwise.map(|otherwise| self.term(otherwise)).transpose()?;
        match operand {
            Some(operand) => Expr::case_of(operand, branches, otherwise),
            None => Ok(Expr::case(branches, otherwise)),
        }
    }
}

pub(super) fn without_parentheses(mut syntax: &Syntax) -> &Syntax {
    while let Syntax::Nested(inner) = syntax {
        syntax = inner;
    }
    syntax
}

pub(super) fn unit_of(interval: &ast::Interval) -> Result<IntervalUnit> {
    let unit = interval.leading_field.as_ref().ok_or_else(|| Error::syntax("an INTERVAL needs a unit"))?;
    IntervalUnit::parse(&unit.to_string())
}

fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Eq,
        BinaryOperator::NotEq => Comparison::NotEq,
        BinaryOperator::Lt => Comparison::Lt,
        BinaryOperator::LtEq => Comparison::LtEq,
        BinaryOperator::Gt => Comparison::Gt,
        BinaryOperator::GtEq => Comparison::GtEq,
        BinaryOperator::Spaceship => Comparison::NullSafeEq,
        _ => return None,
    })
}

/// The type that `Expr::explicit_cast` takes for a CAST's target.
fn cast_type(target: &DataType) -> Result<SqlType> {
    use DataType::*;
    let small = |size: u64| u8::try_from(size).unwrap_or(u8::MAX);
    let length = |length: u64| u32::try_from(length).unwrap_or(u32::MAX);
    Ok(match target {
        Signed | SignedInteger | Int(None) | Integer(None) | BigInt(None) => SqlType::BIGINT,
        Unsigned | UnsignedInteger => SqlType::BIGINT_UNSIGNED,
        Char(None) | Character(None) | Varchar(None) | Text => SqlType::LONGTEXT,
        Char(Some(size)) | Character(Some(size)) | Varchar(Some(size)) => match size {
            ast::CharacterLength::IntegerLength { length: size, unit: None } => SqlType::Char(length(*size)),
            _ => return Err(faults::unsupported("type", target)),
        },
        Binary(size) => size.map_or(SqlType::LONGBLOB, |size| SqlType::Binary(length(size))),
        Decimal(size) | Dec(size) | Numeric(size) => match *size {
            ExactNumberInfo::None | ExactNumberInfo::Precision(0) => SqlType::Decimal { precision: 10, scale: 0 },
            ExactNumberInfo::Precision(precision) => SqlType::Decimal { precision: small(precision), scale: 0 },
            ExactNumberInfo::PrecisionAndScale(precision, scale) => {
                SqlType::Decimal { precision: small(precision).max(1), scale: small(scale as u64) }
            }
        },
        Float(ExactNumberInfo::None | ExactNumberInfo::Precision(..=24)) => SqlType::Float,
        Float(ExactNumberInfo::Precision(..=53)) | Double(ExactNumberInfo::None) | DoublePrecision | Real => {
            SqlType::Double
        }
        Date => SqlType::Date,
        Time(digits, ast::TimezoneInfo::None) => SqlType::Time(small(digits.unwrap_or(0))),
        Datetime(digits) | Timestamp(digits, ast::TimezoneInfo::None) => SqlType::DateTime(small(digits.unwrap_or(0))),
        JSON => SqlType::Json,
        Custom(name, sizes) => match (name.to_string().to_ascii_uppercase().as_str(), &sizes[..]) {
            ("YEAR", []) => SqlType::Year,
            ("NCHAR", []) => SqlType::LONGTEXT,
            ("NCHAR", [size]) => SqlType::Char(size.parse().map_err(Error::syntax)?),
            _ => return Err(faults::unsupported("type", target)),
        },
        _ => return Err(faults::unsupported("cast to", target)),
    })
}
