//! Values as text: for results, and as SQL that reads back unchanged.

use crate::temporal::{split_datetime, write_date, write_time};
use crate::{SqlType, Value};

/// Appends a value of type `ty` as text that converts back to the same value. Bytes are written as they are.
pub fn write_text(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"NULL"),
        Value::Int(0) if *ty == SqlType::Year => out.extend_from_slice(b"0000"),
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::UInt(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Float(number) => write_float(ryu::Buffer::new().format(*number), out),
        Value::Double(number) => write_float(ryu::Buffer::new().format(*number), out),
        Value::Decimal(decimal) => decimal.write(out),
        Value::Date(days) => write_date(*days, out),
        Value::Time(micros) => write_time(*micros, ty.scale(), out),
        Value::DateTime(micros) => {
            let (days, time) = split_datetime(*micros);
            write_date(days, out);
            out.push(b' ');
            write_time(time, ty.scale(), out);
        }
        Value::Text(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
    }
}

/// As `write_text`, but as MySQL sends it: a FLOAT is cut to six digits, and a BIT is its bytes.
pub fn write_mysql_text(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    match (value, ty) {
        (Value::Float(number), _) => write_float(&format!("{number:.5e}"), out),
        (Value::UInt(number), SqlType::Bit(bits)) => {
            out.extend_from_slice(&number.to_be_bytes()[8 - usize::from(bits.div_ceil(8))..]);
        }
        _ => write_text(value, ty, out),
    }
}

/// Lays out a float's digits as MySQL does: no trailing `.0`, and an exponent only beyond 15 places.
fn write_float(spelled: &str, out: &mut Vec<u8>) {
    let (mantissa, exponent) = spelled.split_once('e').unwrap_or((spelled, "0"));
    let Some((whole, fraction)) = mantissa.trim_start_matches('-').split_once('.').or_else(|| {
        mantissa.ends_with(|last: char| last.is_ascii_digit()).then(|| (mantissa.trim_start_matches('-'), ""))
    }) else {
        return out.extend_from_slice(spelled.as_bytes()); // NaN or an infinity, which only a file can bring.
    };
    if spelled.starts_with('-') {
        out.push(b'-');
    }
    let padded: crate::Text = [whole, fraction].into_iter().collect();
    let significant = padded.trim_start_matches('0');
    let point = exponent.parse::<i32>().unwrap_or(0) + whole.len() as i32 - (padded.len() - significant.len()) as i32;
    let digits = significant.trim_end_matches('0').as_bytes();
    let count = digits.len() as i32;
    if digits.is_empty() {
        out.push(b'0');
    } else if point <= -15 || (point > 15 && point >= count) {
        out.push(digits[0]);
        if count > 1 {
            out.push(b'.');
            out.extend_from_slice(&digits[1..]);
        }
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(point - 1).as_bytes());
    } else if point <= 0 {
        out.extend_from_slice(b"0.");
        out.resize(out.len() + point.unsigned_abs() as usize, b'0');
        out.extend_from_slice(digits);
    } else if point >= count {
        out.extend_from_slice(digits);
        out.resize(out.len() + (point - count) as usize, b'0');
    } else {
        let (whole, fraction) = digits.split_at(point as usize);
        out.extend_from_slice(whole);
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}

pub fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_string(text: &str) -> String {
    let mut quoted = String::from("'");
    for character in text.chars() {
        match character {
            '\'' => quoted.push_str("''"),
            '\\' => quoted.push_str("\\\\"),
            '\0' => quoted.push_str("\\0"),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\x1a' => quoted.push_str("\\Z"),
            _ => quoted.push(character),
        }
    }
    quoted + "'"
}

/// A literal that, stored in a column of type `ty`, gives this value.
pub fn sql_literal(value: &Value, ty: &SqlType) -> String {
    if let Value::Bytes(bytes) = value {
        return format!("X'{}'", bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>());
    }
    let mut text = Vec::new();
    write_text(value, ty, &mut text);
    let text = String::from_utf8_lossy(&text);
    match value {
        Value::Text(_) | Value::Date(_) | Value::Time(_) | Value::DateTime(_) => quote_string(&text),
        _ => text.into_owned(),
    }
}
