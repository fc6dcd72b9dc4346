//! Arithmetic and bit operators. Integers are computed in 64 bits and never wrap.

use arrow_buffer::i256;
use coppice_types::{Decimal, SqlType, Value};

use super::{Entry, Names, exactly};
use crate::function::{Call, Function};
use crate::kernels::arithmetic as kernels;
use crate::typing::decimal_type;
use crate::{Error, Expr, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// DIV
    IntegerDivide,
    Modulo,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

/// The digits that division adds to its dividend's scale: MySQL's `div_precision_increment`.
const DIVISION_DIGITS: u8 = 4;
const SCALE_MAX: u8 = 30;
/// Hidden digits must leave room for the whole ones.
const HIDDEN_SCALE_MAX: u8 = 18;

pub(super) const NAMES: Names = &[(
    "mod",
    Entry::Builder(2, 2, |args| {
        let [dividend, divisor] = exactly(args);
        Ok(Expr::arithmetic(Arithmetic::Modulo, dividend, divisor))
    }),
)];

/// In the order of `Arithmetic`.
static OPERATORS: [Function; 6] = [
    Function::internal("+", |call| sum(call, false)).infix().fallible().vectorised(kernels::sum::<false>),
    Function::internal("-", |call| sum(call, true)).infix().fallible().vectorised(kernels::sum::<true>),
    Function::internal("*", multiply).infix().fallible().vectorised(kernels::multiply),
    Function::internal("/", divide).infix().nullable().fallible().vectorised(kernels::divide),
    Function::internal("div", integer_divide).infix().nullable().fallible().vectorised(kernels::integer_divide),
    Function::internal("%", modulo).infix().tolerant().vectorised(kernels::modulo),
];

impl Expr {
    pub fn arithmetic(operator: Arithmetic, left: Self, right: Self) -> Self {
        use Arithmetic::{Divide, IntegerDivide, Modulo};
        if let Some(operation) = super::bits::operation(operator, &left, &right) {
            return operation;
        }
        let function = &OPERATORS[operator as usize];
        let (left, right) = (left.numeric(), right.numeric());
        let unsigned = left.ty().is_unsigned() || (operator != Modulo && right.ty().is_unsigned());
        let integer = if unsigned { SqlType::BIGINT_UNSIGNED } else { SqlType::BIGINT };
        if left.ty().is_integer() && right.ty().is_integer() && operator != Divide {
            return function.node(vec![left, right], integer);
        }
        if operator == IntegerDivide {
            return function.node(vec![left.decimal().unrounded(), right.decimal().unrounded()], integer);
        }
        if *left.ty() == SqlType::Double || *right.ty() == SqlType::Double {
            return function.node(vec![left.cast(&SqlType::Double), right.cast(&SqlType::Double)], SqlType::Double);
        }
        let (left, right) = (left.decimal(), right.decimal());
        let ty = decimal_result(operator, &left, &right);
        function.node(vec![left.unrounded(), right.unrounded()], ty)
    }

    /// Unary minus.
    pub fn minus(self) -> Self {
        static MINUS: Function = Function::internal("minus", minus).fallible().vectorised(kernels::minus);
        let number = self.numeric();
        let is_too_wide =
            number.as_literal().and_then(Value::as_integer).is_some_and(|whole| i64::try_from(-whole).is_err());
        let number = if is_too_wide { number.decimal() } else { number };
        let ty = if number.ty().is_integer() { SqlType::BIGINT } else { number.ty().clone() };
        MINUS.node(vec![number], ty)
    }
}

fn decimal_result(operator: Arithmetic, left: &Expr, right: &Expr) -> SqlType {
    let (left_scale, right_scale) = (left.ty().scale(), right.ty().scale());
    let (left_digits, right_digits) = (left.whole_digits(), right.whole_digits());
    let (whole_digits, scale) = match operator {
        Arithmetic::Multiply => (left_digits + right_digits, (left_scale + right_scale).min(SCALE_MAX)),
        Arithmetic::Divide => (left_digits + right_scale, (left_scale + DIVISION_DIGITS).min(SCALE_MAX)),
        Arithmetic::Modulo => (left_digits.max(right_digits), left_scale.max(right_scale)),
        _ => (left_digits.max(right_digits) + 1, left_scale.max(right_scale)),
    };
    decimal_type(whole_digits, scale)
}

/// The mean of exact numbers with `whole_digits`, from their sum and count. MySQL carries it to a multiple of
/// nine digits and cuts off the rest, and rounds only what is shown.
pub(crate) fn average(sum: Expr, count: Expr, whole_digits: u8, hides_digits: bool, distinct: bool) -> Expr {
    static MEAN: Function = Function::internal("mean", |call| call.exact(quotient(call, false)))
        .fallible()
        .vectorised(|batch| kernels::quotient(batch, false));
    let shown = decimal_type(whole_digits, (sum.ty().scale() + DIVISION_DIGITS).min(SCALE_MAX));
    // MySQL divides in words of nine digits, and a sum of distinct values fills its last word.
    let filled = (sum.ty().scale().next_multiple_of(9) + DIVISION_DIGITS).next_multiple_of(9);
    let has_room = whole_digits + filled <= Decimal::DIGITS_MAX && filled <= HIDDEN_SCALE_MAX;
    let carried = if distinct && has_room { filled } else { shown.scale().next_multiple_of(9) };
    let args = vec![sum, count.decimal()];
    if !hides_digits || carried > HIDDEN_SCALE_MAX {
        return OPERATORS[Arithmetic::Divide as usize].node(args, shown);
    }
    MEAN.node(args, decimal_type(whole_digits, carried)).shown_as(shown)
}

fn is_double(call: &Call<'_>) -> bool {
    matches!(call.value(0), Value::Double(_))
}

/// An exact argument as a whole number of units of `10^-scale`.
fn units(call: &Call<'_>, index: usize, scale: u8) -> Option<i256> {
    let own_scale = call.arg_type(index).scale();
    i256::from_i128(call.wide(index)).checked_mul(power_of_ten(scale - own_scale)?)
}

fn power_of_ten(exponent: u8) -> Option<i256> {
    Decimal::power_of_ten(exponent.into())
        .map(i256::from_i128)
        .or_else(|| i256::from_i128(10).checked_pow(exponent.into()))
}

fn common_scale(call: &Call<'_>) -> u8 {
    call.arg_type(0).scale().max(call.arg_type(1).scale())
}

/// Halves go away from zero.
fn divide_rounding(dividend: i256, divisor: i256) -> Option<i128> {
    let half = divisor.wrapping_abs() >> 1_u8;
    dividend.checked_add(if dividend.is_negative() { -half } else { half })?.checked_div(divisor)?.to_i128()
}

/// A number of units of `10^-scale` at the result's scale, which is no larger.
fn to_result_scale(call: &Call<'_>, units: i256, scale: u8) -> Option<i128> {
    match scale - call.ty().scale() {
        0 => units.to_i128(),
        dropped => divide_rounding(units, power_of_ten(dropped)?),
    }
}

fn sum(call: &Call<'_>, subtracts: bool) -> Result<Value> {
    if is_double(call) {
        return call.finite(if subtracts { call.double(0) - call.double(1) } else { call.double(0) + call.double(1) });
    }
    let scale = common_scale(call);
    if scale == 0 {
        let (left, right) = (call.wide(0), call.wide(1));
        return call.exact(if subtracts { left.checked_sub(right) } else { left.checked_add(right) });
    }
    let operands = units(call, 0, scale).zip(units(call, 1, scale));
    let total = operands.and_then(|(left, right)| left.checked_add(if subtracts { -right } else { right }));
    call.exact(total.and_then(|total| to_result_scale(call, total, scale)))
}

fn multiply(call: &Call<'_>) -> Result<Value> {
    if is_double(call) {
        return call.finite(call.double(0) * call.double(1));
    }
    let (left, right, scale) = (call.wide(0), call.wide(1), call.arg_type(0).scale() + call.arg_type(1).scale());
    if scale == call.ty().scale() {
        return call.exact(left.checked_mul(right));
    }
    call.exact(to_result_scale(call, i256::from_i128(left).wrapping_mul(i256::from_i128(right)), scale))
}

/// NULL, or in strict mode an error, if the divisor is zero.
fn unless_by_zero(call: &Call<'_>, compute: impl FnOnce() -> Result<Value>) -> Result<Value> {
    if *call.value(1) == Value::Double(0.0) || call.value(1).stored_integer() == Some(0) {
        return call.settings.tolerate(Value::Null, || Error::new(1365, "22012", "Division by 0"));
    }
    compute()
}

fn quotient(call: &Call<'_>, rounds: bool) -> Option<i128> {
    let scale = call.ty().scale() + call.arg_type(1).scale();
    let excess = call.arg_type(0).scale().saturating_sub(scale);
    let dividend = units(call, 0, scale + excess)?;
    let divisor = i256::from_i128(call.wide(1)).checked_mul(power_of_ten(excess)?)?;
    if rounds { divide_rounding(dividend, divisor) } else { dividend.checked_div(divisor)?.to_i128() }
}

/// MySQL divides in words of nine digits. If the result ends with the last of them, no digit is left to round by.
pub(crate) fn division_rounds(division: &Expr) -> bool {
    division.args()[1].ty().scale() > 0 || !division.ty().scale().is_multiple_of(9)
}

fn divide(call: &Call<'_>) -> Result<Value> {
    unless_by_zero(call, || {
        if is_double(call) {
            call.finite(call.double(0) / call.double(1))
        } else {
            call.exact(quotient(call, division_rounds(call.expr)))
        }
    })
}

/// MySQL divides the decimals that doubles are written as, so 0.3e0 DIV 0.1e0 is 3.
fn integer_divide(call: &Call<'_>) -> Result<Value> {
    let operand = |index: usize| match call.value(index) {
        Value::Double(number) => (Decimal::parse(&format!("{number:e}")), *number),
        _ => (Some(call.decimal(index)), call.decimal(index).to_f64()),
    };
    unless_by_zero(call, || {
        let ((dividend, near_dividend), (divisor, near_divisor)) = (operand(0), operand(1));
        let Some((dividend, divisor)) = dividend.zip(divisor) else {
            return call.exact(Some((near_dividend / near_divisor) as i128));
        };
        let scaled =
            |number: Decimal, by: Decimal| i256::from_i128(number.unscaled()).checked_mul(power_of_ten(by.scale())?);
        call.exact(scaled(dividend, divisor).and_then(|top| top.checked_div(scaled(divisor, dividend)?)?.to_i128()))
    })
}

fn modulo(call: &Call<'_>) -> Result<Value> {
    unless_by_zero(call, || {
        if is_double(call) {
            return Ok(Value::Double(call.double(0) % call.double(1)));
        }
        let scale = common_scale(call);
        if scale == 0 {
            return call.exact(call.wide(0).checked_rem(call.wide(1)));
        }
        let operands = units(call, 0, scale).zip(units(call, 1, scale));
        call.exact(operands.and_then(|(left, right)| to_result_scale(call, left.checked_rem(right)?, scale)))
    })
}

fn minus(call: &Call<'_>) -> Result<Value> {
    if is_double(call) { Ok(Value::Double(-call.double(0))) } else { call.exact(call.wide(0).checked_neg()) }
}
