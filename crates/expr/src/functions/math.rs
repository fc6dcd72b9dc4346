//! Mathematical functions.

use coppice_types::{SqlType, Value};

use super::{Entry, Names};
use crate::function::Param::Double;
use crate::function::{Call, Function, Returns};
use crate::kernels::arithmetic as kernels;
use crate::{Error, Expr, Result};

/// A function of one double that is NULL outside its domain, and an error where it overflows.
macro_rules! real {
    ($name:literal, $compute:expr) => {
        Function::new($name, &[Double], Returns::Double, |call| real(call, $compute(call.double(0))))
            .vectorised(|batch| kernels::map_doubles(batch, $compute))
    };
}

macro_rules! logarithm {
    ($name:literal, $compute:expr) => {
        Function::new($name, &[Double], Returns::Double, |call| logarithm(call, $compute(call.double(0))))
            .tolerant()
            .vectorised(|batch| kernels::map_doubles(batch, $compute))
    };
}

pub(super) static FUNCTIONS: [Function; 17] = [
    real!("sqrt", f64::sqrt).nullable(),
    real!("exp", f64::exp).fallible(),
    real!("sin", f64::sin),
    real!("cos", f64::cos),
    real!("tan", f64::tan),
    real!("cot", |angle: f64| 1.0 / angle.tan()).fallible(),
    real!("asin", f64::asin).nullable(),
    real!("acos", f64::acos).nullable(),
    real!("degrees", |radians: f64| radians * (180.0 / std::f64::consts::PI)).fallible(),
    real!("radians", f64::to_radians),
    logarithm!("ln", f64::ln),
    logarithm!("log2", f64::log2),
    logarithm!("log10", f64::log10),
    Function::new("log", &[Double, Double], Returns::Double, log).optional(1).tolerant(),
    Function::new("atan", &[Double, Double], Returns::Double, arctangent).optional(1),
    Function::new("pow", &[Double, Double], Returns::Double, |call| call.finite(call.double(0).powf(call.double(1))))
        .fallible()
        .vectorised(|batch| kernels::doubles(batch, f64::powf)),
    Function::new("sign", &[Double], Returns::Integer, |call| {
        Ok(Value::Int(i64::from(call.double(0) > 0.0) - i64::from(call.double(0) < 0.0)))
    }),
];

pub(super) const NAMES: Names = &[
    ("power", Entry::Alias("pow")),
    ("atan2", Entry::Alias("atan")),
    ("pi", Entry::Builder(0, 0, |_| Ok(Expr::literal(std::f64::consts::PI)))),
    ("abs", Entry::Builder(1, 1, absolute)),
    ("rand", Entry::Builder(0, 1, random)),
];

fn real(call: &Call<'_>, result: f64) -> Result<Value> {
    if result.is_nan() { Ok(Value::Null) } else { call.finite(result) }
}

fn logarithm(call: &Call<'_>, result: f64) -> Result<Value> {
    if result.is_finite() {
        return Ok(Value::Double(result));
    }
    call.settings.tolerate(Value::Null, || Error::new(3020, "2201E", "Invalid argument for logarithm"))
}

fn log(call: &Call<'_>) -> Result<Value> {
    let first = call.double(0).ln();
    logarithm(call, if call.count() == 1 || !first.is_finite() { first } else { call.double(1).ln() / first })
}

fn arctangent(call: &Call<'_>) -> Result<Value> {
    Ok(Value::Double(if call.count() == 1 { call.double(0).atan() } else { call.double(0).atan2(call.double(1)) }))
}

fn absolute(mut args: Vec<Expr>) -> Result<Expr> {
    static ABS: Function = Function::internal("abs", |call| match call.value(0) {
        Value::Double(number) => Ok(Value::Double(number.abs())),
        _ => call.exact(call.wide(0).checked_abs()),
    })
    .fallible()
    .vectorised(kernels::absolute);
    let number = args.remove(0).real_or_exact();
    let ty = number.ty().clone();
    Ok(ABS.node(vec![number], ty))
}

fn random(args: Vec<Expr>) -> Result<Expr> {
    static RAND: Function = Function::internal("rand", |_| Ok(Value::Double(rand::random()))).volatile();
    if !args.is_empty() {
        return Err(Error::unsupported("RAND with a seed"));
    }
    Ok(RAND.node(args, SqlType::Double))
}
