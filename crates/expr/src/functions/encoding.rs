//! Number bases, encodings of bytes, and hashes.

use base64::prelude::{BASE64_STANDARD, Engine};
use coppice_types::Value;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::strings::bounded;
use super::{Entry, Names};
use crate::function::Param::{Bytes, Integer, Unsigned};
use crate::function::{Call, Function, Returns};
use crate::tree::Note;
use crate::{Expr, Result};

pub(super) static FUNCTIONS: [Function; 10] = [
    Function::new("conv", &[Bytes, Integer, Integer], Returns::VarChar(65), convert_base).tolerant(),
    Function::new("unhex", &[Bytes], Returns::Bytes, from_hex).nullable(),
    Function::new("to_base64", &[Bytes], Returns::Text, to_base64).tolerant(),
    Function::new("from_base64", &[Bytes], Returns::Bytes, from_base64).nullable(),
    Function::new("char", &[Integer], Returns::Bytes, from_codes).repeating(1).sees_nulls(),
    Function::new("random_bytes", &[Integer], Returns::Bytes, random_bytes).volatile().fallible(),
    Function::new("crc32", &[Bytes], Returns::Unsigned, |call| Ok(Value::UInt(crc32fast::hash(call.bytes(0)).into()))),
    Function::new("md5", &[Bytes], Returns::VarChar(32), |call| Ok(digest::<Md5>(call))),
    Function::new("sha1", &[Bytes], Returns::VarChar(40), |call| Ok(digest::<Sha1>(call))),
    Function::new("sha2", &[Bytes, Integer], Returns::VarChar(128), sha2).nullable(),
];

pub(super) const NAMES: Names = &[
    ("sha", Entry::Alias("sha1")),
    ("hex", Entry::Builder(1, 1, to_hex)),
    ("bin", Entry::Builder(1, 1, |mut args| in_base(args.remove(0), 2))),
    ("oct", Entry::Builder(1, 1, |mut args| in_base(args.remove(0), 8))),
];

fn to_hex(args: Vec<Expr>) -> Result<Expr> {
    static NUMBER: Function =
        Function::new("hex_number", &[Unsigned], Returns::VarChar(16), |call| Ok(format!("{:X}", call.wide(0)).into()));
    static STRING: Function = Function::new("hex", &[Bytes], Returns::Text, |call| {
        bounded(call, call.bytes(0).len() * 2, || hex::encode_upper(call.bytes(0)).into_bytes())
    })
    .tolerant();
    if args[0].ty().is_numeric() { &NUMBER } else { &STRING }.bind(args)
}

fn in_base(number: Expr, base: i64) -> Result<Expr> {
    let is_bits = number.note == Note::NumericBytes || number.ty().is_integer();
    Expr::call(
        "conv",
        vec![if is_bits { number.numeric() } else { number }, Expr::literal(10_i64), Expr::literal(base)],
    )
}

/// A negative base marks its number as signed.
fn convert_base(call: &Call<'_>) -> Result<Value> {
    let (text, from, to) = (call.bytes(0), call.int(1), call.int(2));
    if text.is_empty() || [from, to].iter().any(|base| !(2..=36).contains(&base.unsigned_abs())) {
        return Ok(Value::Null);
    }
    let (is_negative, digits) = match text.trim_ascii_start() {
        [b'-', digits @ ..] => (true, digits),
        [b'+', digits @ ..] | digits => (false, digits),
    };
    let digits = digits.iter().map_while(|digit| char::from(*digit).to_digit(from.unsigned_abs() as u32));
    let has_digits = digits.clone().next().is_some();
    let magnitude =
        digits.fold(0_i128, |number, digit| number.saturating_mul(from.abs().into()).saturating_add(digit.into()));
    if !has_digits || magnitude > u64::MAX.into() {
        let message = || format!("Truncated incorrect DECIMAL value: '{:.128}'", String::from_utf8_lossy(text));
        call.settings.tolerate((), || crate::Error::new(1292, "22007", message()))?;
    }
    let number = if is_negative { -magnitude } else { magnitude };
    let bits = match from {
        ..0 => number.clamp(i64::MIN.into(), i64::MAX.into()) as u64,
        _ if magnitude > u64::MAX.into() => u64::MAX,
        _ => number as u64,
    };
    let (sign, magnitude) = if to < 0 && (bits as i64) < 0 { ("-", bits.wrapping_neg()) } else { ("", bits) };
    let base = to.unsigned_abs();
    let shifted: Vec<_> =
        std::iter::successors(Some(magnitude), |rest| Some(rest / base).filter(|rest| *rest > 0)).collect();
    let digits: String =
        shifted.iter().rev().filter_map(|rest| char::from_digit((rest % base) as u32, base as u32)).collect();
    Ok(format!("{sign}{}", digits.to_ascii_uppercase()).into())
}

fn from_hex(call: &Call<'_>) -> Result<Value> {
    Ok(hex::decode([&b"0"[..call.bytes(0).len() % 2], call.bytes(0)].concat()).ok().into())
}

fn to_base64(call: &Call<'_>) -> Result<Value> {
    const LINE_LENGTH: usize = 76;
    let lines =
        || BASE64_STANDARD.encode(call.bytes(0)).as_bytes().chunks(LINE_LENGTH).collect::<Vec<_>>().join(&b'\n');
    bounded(call, call.bytes(0).len() / 3 * 4, lines)
}

fn from_base64(call: &Call<'_>) -> Result<Value> {
    use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let digits: Vec<_> = call.bytes(0).iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Ok(LENIENT.decode(digits).ok().into())
}

fn from_codes(call: &Call<'_>) -> Result<Value> {
    let codes = call.values.iter().filter_map(|code| code.as_integer()).map(|code| code as u32);
    Ok(Value::Bytes(
        codes.flat_map(|code| code.to_be_bytes().into_iter().skip((code | 1).leading_zeros() as usize / 8)).collect(),
    ))
}

fn random_bytes(call: &Call<'_>) -> Result<Value> {
    match call.int(0) {
        length @ 1..=1024 => Ok(Value::Bytes(rand::random_iter::<u8>().take(length as usize).collect())),
        _ => Err(call.out_of_range()),
    }
}

fn digest<Hash: Digest>(call: &Call<'_>) -> Value {
    hex::encode(Hash::digest(call.bytes(0))).into()
}

fn sha2(call: &Call<'_>) -> Result<Value> {
    Ok(match call.int(1) {
        224 => digest::<Sha224>(call),
        0 | 256 => digest::<Sha256>(call),
        384 => digest::<Sha384>(call),
        512 => digest::<Sha512>(call),
        _ => Value::Null,
    })
}
