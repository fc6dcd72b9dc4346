//! Functions that measure and search strings.

use coppice_types::Value;
use memchr::memmem;

use super::slices::Units;
use super::{Entry, Names, exactly};
use crate::function::Param::{Bytes, Integer, String as Str};
use crate::function::{Call, Function, Returns};
use crate::kernels::strings as kernels;
use crate::{Expr, Result};

/// `$measurer` reads a call's other arguments, and gives the function that measures the string at `$index`.
macro_rules! measuring {
    ($name:literal, $params:expr, $index:literal, $measurer:expr) => {
        Function::new($name, $params, Returns::Integer, |call| Ok(Value::Int($measurer(call)(call.bytes($index)))))
            .vectorised(|batch| batch.with_constants($index, |call| kernels::measure(batch, $index, $measurer(call))))
    };
}

pub(super) static FUNCTIONS: [Function; 8] = [
    Function::new("length", &[Bytes], Returns::Integer, |call| Ok(Value::Int(call.bytes(0).len() as i64)))
        .vectorised(kernels::length),
    Function::new("bit_length", &[Bytes], Returns::Integer, |call| Ok(Value::Int(call.bytes(0).len() as i64 * 8))),
    measuring!("char_length", &[Bytes], 0, character_count),
    measuring!("locate", &[Str, Str, Integer], 1, locate).optional(1),
    Function::new("ascii", &[Bytes], Returns::Integer, |call| {
        Ok(Value::Int(call.bytes(0).first().map_or(0, |byte| (*byte).into())))
    }),
    Function::new("ord", &[Bytes], Returns::Integer, first_character_code),
    Function::new("strcmp", &[Str, Str], Returns::Integer, |call| {
        Ok(Value::Int(call.bytes(0).cmp(call.bytes(1)) as i64))
    }),
    Function::new("find_in_set", &[Str, Str], Returns::Integer, find_in_set),
];

pub(super) const NAMES: Names = &[
    ("octet_length", Entry::Alias("length")),
    ("character_length", Entry::Alias("char_length")),
    ("position", Entry::Alias("locate")),
    (
        "charset",
        Entry::Builder(1, 1, |args| Ok(Expr::literal(if args[0].ty().is_text() { "utf8mb4" } else { "binary" }))),
    ),
    (
        "collation",
        Entry::Builder(1, 1, |args| {
            Ok(Expr::literal(if args[0].ty().is_text() { "utf8mb4_0900_bin" } else { "binary" }))
        }),
    ),
    (
        "instr",
        Entry::Builder(2, 2, |args| {
            let [haystack, needle] = exactly(args);
            Expr::call("locate", vec![needle, haystack])
        }),
    ),
];

fn character_count(call: &Call<'_>) -> impl Fn(&[u8]) -> i64 + use<> {
    let units = Units::of(call, 0);
    move |bytes| units.count(bytes) as i64
}

fn locate<'a>(call: &Call<'a>) -> impl Fn(&[u8]) -> i64 + use<'a> {
    let (units, needle, from) = (Units::of(call, 1), memmem::Finder::new(call.bytes(0)), call.int_or(2, 1));
    move |haystack| {
        if from < 1 || (from > 1 && from - 1 > units.count(haystack) as i64) {
            return 0;
        }
        let rest = &haystack[units.head(haystack, from as usize - 1)..];
        needle.find(rest).map_or(0, |at| from + units.count(&rest[..at]) as i64)
    }
}

fn first_character_code(call: &Call<'_>) -> Result<Value> {
    let first = &call.bytes(0)[..Units::of(call, 0).head(call.bytes(0), 1)];
    Ok(Value::Int(first.iter().fold(0, |code, byte| code << 8 | i64::from(*byte))))
}

fn find_in_set(call: &Call<'_>) -> Result<Value> {
    let position = call.bytes(1).split(|byte| *byte == b',').position(|member| member == call.bytes(0));
    Ok(Value::Int(position.filter(|_| !call.bytes(1).is_empty()).map_or(0, |position| position as i64 + 1)))
}
