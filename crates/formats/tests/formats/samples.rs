//! Every type that a column can have, and awkward values of each.

use coppice_types::temporal::{DAYS, MICROS_PER_DAY, TIME_MICROS_MAX};
use coppice_types::{Decimal, IntSize, SqlType, Value, convert};
use rand::prelude::*;

pub fn types() -> Vec<SqlType> {
    use SqlType::*;
    let labels: std::sync::Arc<[String]> = ["2".to_owned(), "NA".to_owned(), "1".to_owned()].into();
    let decimals = [(38, 10), (15, 4), (6, 3), (20, 0)].map(|(precision, scale)| Decimal { precision, scale });
    let numbers = [Boolean, SqlType::BIGINT, SqlType::BIGINT_UNSIGNED, Bit(64), Year, Float, Double];
    let sizes = [IntSize::Tiny, IntSize::Small, IntSize::Medium, IntSize::Regular];
    let integers = sizes.map(|size| [false, true].map(|unsigned| Int { size, unsigned }));
    let others = [
        Date,
        Time(6),
        Time(2),
        DateTime(6),
        Time(2),
        DateTime(3),
        Timestamp(0),
        Char(40),
        VarChar(40),
        SqlType::LONGTEXT,
        Binary(9),
        VarBinary(9),
        SqlType::LONGBLOB,
    ];
    [&decimals[..], &numbers, integers.as_flattened(), &others, &[Enum(labels.clone()), Set(labels), Json]].concat()
}

pub fn random_value(ty: &SqlType, random: &mut StdRng) -> Value {
    let value = match ty {
        _ if random.random_ratio(1, 4) => Value::Null,
        SqlType::Year => Value::Int(*[0, 1901, 2155].choose(random).unwrap()),
        SqlType::Float => Value::Float(random.random::<f32>() * 10_f32.powi(random.random_range(-40..38))),
        SqlType::Double => {
            return Value::Double(*[f64::INFINITY, 1.099, 1e20, random.random(), -5e-324].choose(random).unwrap());
        }
        SqlType::Decimal { precision, scale } => {
            Decimal::new(random.random::<i128>() % 10_i128.pow((*precision).into()), *scale).into()
        }
        SqlType::Date => Value::Date(random.random_range(DAYS)),
        SqlType::Time(_) => Value::Time(random.random_range(-TIME_MICROS_MAX..=TIME_MICROS_MAX)),
        SqlType::DateTime(_) | SqlType::Timestamp(_) => Value::DateTime(
            i64::from(random.random_range(DAYS)) * MICROS_PER_DAY + random.random_range(0..MICROS_PER_DAY / 2),
        ),
        SqlType::Enum(_) | SqlType::Set(_) => Value::Int(random.random_range(1..=3)),
        SqlType::Json => (*["{\"a\": [1, \"x\"]}", "\"text\"", "1.5", "true"].choose(random).unwrap()).into(),
        _ if ty.is_binary() => (0..random.random_range(0..9)).map(|_| random.random()).collect::<Vec<u8>>().into(),
        _ if ty.is_text() => {
            let pieces = [
                "NA", "\\N", "\"", ",", ";", "\t", "\r", "\n", " ", "é", "0x41", "\0", "=1", "_x0041_", "<&", "1.0",
                "\u{feff}",
            ];
            (0..random.random_range(0..4)).map(|_| *pieces.choose(random).unwrap()).collect::<String>().into()
        }
        _ => Value::from_stored_integer(random.random_range(ty.integer_range().unwrap()), ty).unwrap(),
    };
    convert(value, ty).unwrap()
}
