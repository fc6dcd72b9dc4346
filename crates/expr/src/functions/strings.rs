//! Functions that build strings.

use coppice_types::{SqlType, Value};
use memchr::memmem;

use super::slices::Units;
use super::{Entry, Names};
use crate::function::Param::{Integer, String as Str, Text, Unsigned};
use crate::function::{Call, Function, RESULT_BYTES_MAX, Returns};
use crate::kernels::strings as kernels;
use crate::typing::{char_length_max, string_type};
use crate::{Error, Expr, Result, common_type};

macro_rules! case_mapping {
    ($name:literal, $write:expr) => {
        Function::new($name, &[Str], Returns::Substring, |call| {
            let mut mapped = Vec::with_capacity(call.bytes(0).len());
            $write(call.bytes(0), call.ty().is_text(), &mut mapped);
            string(call, &mapped)
        })
        .vectorised(|batch| kernels::rewrite(batch, |bytes, out| $write(bytes, batch.expr.ty().is_text(), out)))
    };
}

pub(super) static FUNCTIONS: [Function; 16] = [
    Function::new("concat", &[Str], Returns::Computed(joined_type), concat)
        .repeating(1)
        .tolerant()
        .vectorised(kernels::concat),
    Function::new("concat_ws", &[Str, Str], Returns::String, concat_with_separator)
        .repeating(1)
        .sees_nulls()
        .tolerant(),
    case_mapping!("upper", write_upper),
    case_mapping!("lower", write_lower),
    Function::new("reverse", &[Str], Returns::Substring, reverse),
    Function::new("repeat", &[Str, Integer], Returns::String, |call| repeat(call, call.bytes(0), call.int(1)))
        .tolerant(),
    Function::new("space", &[Integer], Returns::Text, |call| repeat(call, b" ", call.int(0))).tolerant(),
    Function::new("lpad", &[Str, Integer, Str], Returns::String, |call| pad(call, true)).tolerant(),
    Function::new("rpad", &[Str, Integer, Str], Returns::String, |call| pad(call, false)).tolerant(),
    Function::new("replace", &[Str, Str, Str], Returns::String, replace)
        .tolerant()
        .vectorised(|batch| batch.with_constants(0, |call| kernels::rewrite(batch, replacer(call)))),
    Function::new("insert", &[Str, Integer, Integer, Str], Returns::String, insert).tolerant(),
    Function::new(
        "elt",
        &[Integer, Str],
        Returns::Computed(|args| common_type(args[1..].iter().map(Expr::ty))),
        element,
    )
    .repeating(1)
    .sees_nulls()
    .nullable(),
    Function::new("make_set", &[Unsigned, Str], Returns::String, make_set).repeating(1).sees_nulls().tolerant(),
    Function::new("export_set", &[Unsigned, Str, Str, Str, Integer], Returns::String, export_set)
        .optional(2)
        .tolerant(),
    Function::new("quote", &[Str], Returns::String, quote).sees_nulls(),
    Function::new("soundex", &[Text], Returns::Text, soundex),
];

pub(super) const NAMES: Names = &[("ucase", Entry::Alias("upper")), ("lcase", Entry::Alias("lower"))];

/// A result of the call's type from bytes that, if that is text, are whole characters.
pub(super) fn string(call: &Call<'_>, bytes: &[u8]) -> Result<Value> {
    Ok(if call.ty().is_binary() { bytes.into() } else { str::from_utf8(bytes).ok().into() })
}

/// Builds a string of `length` bytes unless that is too long.
pub(super) fn bounded(call: &Call<'_>, length: usize, build: impl FnOnce() -> Vec<u8>) -> Result<Value> {
    if length <= RESULT_BYTES_MAX {
        return string(call, &build());
    }
    call.settings.tolerate(Value::Null, || call.too_long())
}

fn join(call: &Call<'_>, parts: &[&[u8]], separator: &[u8]) -> Result<Value> {
    let length = parts.iter().map(|part| part.len() + separator.len()).sum::<usize>().saturating_sub(separator.len());
    bounded(call, length, || parts.join(separator))
}

fn joined_type(args: &[Expr]) -> SqlType {
    string_type(args.iter().map(|arg| char_length_max(arg.ty())).sum(), args[0].ty().is_binary())
}

fn parts<'a>(call: &Call<'a>, from: usize) -> smallvec::SmallVec<[&'a [u8]; 8]> {
    call.values[from..].iter().filter_map(|part| part.as_bytes()).collect()
}

fn concat(call: &Call<'_>) -> Result<Value> {
    join(call, &parts(call, 0), b"")
}

fn concat_with_separator(call: &Call<'_>) -> Result<Value> {
    call.value(0).as_bytes().map_or(Ok(Value::Null), |separator| join(call, &parts(call, 1), separator))
}

fn write_upper(bytes: &[u8], is_text: bool, out: &mut Vec<u8>) {
    // One character maps to one, as in MySQL: ß stays.
    let upper =
        |letter: char| Some(letter.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
    write_mapped(bytes, is_text, out, u8::to_ascii_uppercase, upper);
}

fn write_lower(bytes: &[u8], is_text: bool, out: &mut Vec<u8>) {
    write_mapped(bytes, is_text, out, u8::to_ascii_lowercase, |letter| letter.to_lowercase().next());
}

fn write_mapped(
    bytes: &[u8],
    is_text: bool,
    out: &mut Vec<u8>,
    ascii: impl Fn(&u8) -> u8,
    other: impl Fn(char) -> Option<char>,
) {
    if !is_text {
        return out.extend_from_slice(bytes);
    }
    if bytes.is_ascii() {
        return out.extend(bytes.iter().map(ascii));
    }
    for letter in String::from_utf8_lossy(bytes).chars() {
        out.extend_from_slice(other(letter).unwrap_or(letter).encode_utf8(&mut [0; 4]).as_bytes());
    }
}

fn reverse(call: &Call<'_>) -> Result<Value> {
    Ok(match call.value(0) {
        Value::Text(text) => Value::Text(text.chars().rev().collect()),
        _ => Value::Bytes(call.bytes(0).iter().rev().copied().collect()),
    })
}

fn repeat(call: &Call<'_>, bytes: &[u8], count: i64) -> Result<Value> {
    let count = if bytes.is_empty() { 0 } else { count.max(0) as usize };
    bounded(call, bytes.len().saturating_mul(count), || bytes.repeat(count))
}

fn pad(call: &Call<'_>, on_left: bool) -> Result<Value> {
    let (units, bytes, padding) = (Units::of(call, 0), call.bytes(0), call.bytes(2));
    let Ok(length) = usize::try_from(call.int(1)) else { return Ok(Value::Null) };
    let missing = length.saturating_sub(units.count(bytes));
    if missing == 0 || padding.is_empty() {
        return string(call, &bytes[..units.head(bytes, length)]);
    }
    let (repeats, rest) =
        (missing / units.count(padding), &padding[..units.head(padding, missing % units.count(padding))]);
    bounded(call, padding.len().saturating_mul(repeats).saturating_add(rest.len() + bytes.len()), || {
        let repeated = padding.repeat(repeats);
        if on_left { [&repeated, rest, bytes] } else { [bytes, &repeated, rest] }.concat()
    })
}

fn replace(call: &Call<'_>) -> Result<Value> {
    let mut replaced = Vec::with_capacity(call.bytes(0).len());
    replacer(call)(call.bytes(0), &mut replaced);
    bounded(call, replaced.len(), || replaced)
}

/// Stops once the output is too long.
fn replacer<'a>(call: &Call<'a>) -> impl Fn(&[u8], &mut Vec<u8>) + use<'a> {
    let (from, to) = (memmem::Finder::new(call.bytes(1)), call.bytes(2));
    move |mut rest, out| {
        while let Some(at) = from.find(rest).filter(|_| !from.needle().is_empty() && out.len() <= RESULT_BYTES_MAX) {
            out.extend_from_slice(&rest[..at]);
            out.extend_from_slice(to);
            rest = &rest[at + from.needle().len()..];
        }
        out.extend_from_slice(rest);
    }
}

fn insert(call: &Call<'_>) -> Result<Value> {
    let (units, bytes, position) = (Units::of(call, 0), call.bytes(0), call.int(1));
    if !(1..=units.count(bytes) as i64).contains(&position) {
        return string(call, bytes);
    }
    let (before, rest) = bytes.split_at(units.head(bytes, position as usize - 1));
    let after = &rest[units.head(rest, call.int(2).try_into().unwrap_or(usize::MAX))..];
    join(call, &[before, after], call.bytes(3))
}

fn element(call: &Call<'_>) -> Result<Value> {
    let position = call.value(0).as_integer().filter(|position| (1..call.count() as i128).contains(position));
    Ok(position.map_or(Value::Null, |position| call.value(position as usize).clone()))
}

fn make_set(call: &Call<'_>) -> Result<Value> {
    let Some(bits) = call.value(0).as_integer() else { return Ok(Value::Null) };
    let chosen = call.values[1..].iter().zip(0..64).filter(|(_, bit)| bits >> bit & 1 == 1);
    join(call, &chosen.filter_map(|(member, _)| member.as_bytes()).collect::<Vec<_>>(), b",")
}

fn export_set(call: &Call<'_>) -> Result<Value> {
    let count = (call.int_or(4, 64) as u64).min(64);
    let marks: Vec<_> = (0..count).map(|bit| call.bytes(if call.wide(0) >> bit & 1 == 1 { 1 } else { 2 })).collect();
    join(call, &marks, if call.count() > 3 { call.bytes(3) } else { b"," })
}

fn quote(call: &Call<'_>) -> Result<Value> {
    let Some(bytes) = call.value(0).as_bytes() else { return string(call, b"NULL") };
    let mut quoted = vec![b'\''];
    for byte in bytes {
        match byte {
            b'\\' | b'\'' => quoted.extend([b'\\', *byte]),
            0 => quoted.extend(b"\\0"),
            0x1A => quoted.extend(b"\\Z"),
            _ => quoted.push(*byte),
        }
    }
    quoted.push(b'\'');
    string(call, &quoted)
}

/// MySQL's variant: vowels go before repeats do, and the code has no greatest length.
fn soundex(call: &Call<'_>) -> Result<Value> {
    const GROUPS: [&str; 6] = ["BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"];
    let group = |letter: char| GROUPS.iter().position(|group| group.contains(letter));
    let mut letters = call
        .text(0)
        .chars()
        .filter(|letter| letter.is_ascii_alphabetic() || *letter >= 'À')
        .map(|letter| letter.to_ascii_uppercase());
    let Some(first) = letters.next() else { return Ok("".into()) };
    let mut last = group(first);
    let changes = letters.filter_map(group).filter(|group| last.replace(*group) != Some(*group));
    let digits: String = changes.map(|group| char::from(b'1' + group as u8)).collect();
    Ok(format!("{first}{digits:0<3}").into())
}

/// `CAST(string AS CHAR(length))`, or `AS BINARY(length)`, which also pads with zeros.
pub(crate) fn cut(string: Expr, length: u32) -> Expr {
    static CUT: Function = Function::internal("cut", |call| {
        let (length, whole) = (call.int(1) as usize, call.value(0));
        let cut: Value = match whole {
            Value::Text(text) => text[..text.char_indices().nth(length).map_or(text.len(), |(end, _)| end)].into(),
            _ if length > RESULT_BYTES_MAX => Value::Null,
            _ => call.bytes(0).iter().copied().chain(std::iter::repeat(0)).take(length).collect::<Vec<_>>().into(),
        };
        if cut.as_bytes().map(<[u8]>::len) >= Some(call.bytes(0).len()) {
            return Ok(cut);
        }
        call.settings.tolerate(cut, || Error::truncated(&call.ty().to_string().to_uppercase(), whole))
    })
    .tolerant();
    let ty = if string.ty().is_binary() { SqlType::VarBinary(length) } else { SqlType::VarChar(length) };
    CUT.node(vec![string, Expr::literal(i64::from(length))], ty)
}
