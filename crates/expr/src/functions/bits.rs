//! Bit operators: on BIGINT UNSIGNED, or on binary strings of any length.

use std::ops::{BitAnd, BitOr, BitXor};

use coppice_types::{SqlType, Value};

use super::{Entry, Names};
use crate::function::{Call, Function};
use crate::kernels::arithmetic as kernels;
use crate::tree::Note;
use crate::{Arithmetic, Error, Expr, Result};

pub(super) const NAMES: Names = &[("bit_count", Entry::Builder(1, 1, count))];

macro_rules! operator {
    ($symbol:literal, $on_numbers:expr, $on_bytes:expr) => {
        Function::internal($symbol, |call| match call.value(0) {
            Value::Bytes(_) => $on_bytes(call),
            _ => Ok(Value::UInt($on_numbers(call.wide(0) as u64, call.wide(1) as u64))),
        })
        .infix()
        .vectorised(|batch| kernels::bitwise(batch, $on_numbers))
    };
}

static AND: Function = operator!("&", u64::bitand, |call| combine(call, u8::bitand)).fallible();
static OR: Function = operator!("|", u64::bitor, |call| combine(call, u8::bitor)).fallible();
static XOR: Function = operator!("^", u64::bitxor, |call| combine(call, u8::bitxor)).fallible();
static LEFT: Function =
    operator!("<<", |bits, by| u64::unbounded_shl(bits, u64::min(by, 64) as u32), |call| shift(call, 1));
static RIGHT: Function =
    operator!(">>", |bits, by| u64::unbounded_shr(bits, u64::min(by, 64) as u32), |call| shift(call, -1));

/// A literal such as `0xFF` is a number unless it meets a real binary string.
fn is_bytes(operand: &Expr) -> bool {
    operand.ty().is_binary() && operand.note != Note::NumericBytes
}

/// `None` if it is no bit operator.
pub(super) fn operation(operator: Arithmetic, left: &Expr, right: &Expr) -> Option<Expr> {
    let (function, is_shift) = match operator {
        Arithmetic::BitAnd => (&AND, false),
        Arithmetic::BitOr => (&OR, false),
        Arithmetic::BitXor => (&XOR, false),
        Arithmetic::ShiftLeft => (&LEFT, true),
        Arithmetic::ShiftRight => (&RIGHT, true),
        _ => return None,
    };
    let number = |operand: &Expr| operand.clone().cast(&SqlType::BIGINT_UNSIGNED);
    let are_bytes = left.ty().is_binary() && right.ty().is_binary() && (is_bytes(left) || is_bytes(right));
    Some(match is_shift {
        true if is_bytes(left) => function.node(vec![left.clone(), number(right)], left.ty().clone()),
        false if are_bytes => function.node(vec![left.clone(), right.clone()], left.ty().clone()),
        _ => function.node(vec![number(left), number(right)], SqlType::BIGINT_UNSIGNED),
    })
}

impl Expr {
    /// `~`
    pub fn bit_not(self) -> Self {
        static NOT: Function =
            Function::internal("bit_not", |call| Ok(Value::Bytes(call.bytes(0).iter().map(|byte| !byte).collect())));
        if !is_bytes(&self) {
            return Self::arithmetic(Arithmetic::BitXor, self, Self::literal(u64::MAX));
        }
        let ty = self.ty().clone();
        NOT.node(vec![self], ty)
    }
}

fn combine(call: &Call<'_>, combine: fn(u8, u8) -> u8) -> Result<Value> {
    if call.bytes(0).len() != call.bytes(1).len() {
        return Err(Error::new(3513, "HY000", "Binary operands of bitwise operators must be of equal length"));
    }
    Ok(Value::Bytes(call.bytes(0).iter().zip(call.bytes(1)).map(|(left, right)| combine(*left, *right)).collect()))
}

/// `direction` is 1 for left and -1 for right.
fn shift(call: &Call<'_>, direction: i64) -> Result<Value> {
    let (bytes, bits) = (call.bytes(0), call.int(1) * direction);
    let byte =
        |at: i64| usize::try_from(at + bits.div_euclid(8)).ok().and_then(|at| bytes.get(at)).copied().unwrap_or(0);
    let shifted = |at: i64| (u16::from_be_bytes([byte(at), byte(at + 1)]) << bits.rem_euclid(8)).to_be_bytes()[0];
    Ok(Value::Bytes((0..bytes.len() as i64).map(shifted).collect()))
}

fn count(mut args: Vec<Expr>) -> Result<Expr> {
    static BIT_COUNT: Function = Function::internal("bit_count", |call| {
        Ok(Value::Int(match call.value(0) {
            Value::Bytes(bytes) => bytes.iter().map(|byte| i64::from(byte.count_ones())).sum(),
            _ => call.wide(0).count_ones().into(),
        }))
    });
    let operand = args.remove(0);
    Ok(BIT_COUNT.node(
        vec![if is_bytes(&operand) { operand } else { operand.cast(&SqlType::BIGINT_UNSIGNED) }],
        SqlType::BIGINT,
    ))
}
