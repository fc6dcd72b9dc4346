use std::sync::Arc;

use coppice_types::temporal::{DAYS, civil_from_days, days_from_civil};
use coppice_types::*;
use rand::prelude::*;

fn stored(value: impl Into<Value>, ty: &SqlType) -> Result<String, Misfit> {
    let value = convert(value.into(), ty).map_err(|error| error.misfit)?;
    let mut text = Vec::new();
    write_text(&value, ty, &mut text);
    Ok(String::from_utf8(text).unwrap())
}

#[test]
fn text_is_stored_as_strict_mysql_stores_it() {
    let tiny = SqlType::Int { size: IntSize::Tiny, unsigned: false };
    let money = SqlType::Decimal { precision: 4, scale: 2 };
    let labels: Arc<[String]> = ["low".to_owned(), "high".to_owned()].into();
    for (text, ty, want) in [
        (" 127 ", &tiny, Ok("127")),
        ("128", &tiny, Err(Misfit::OutOfRange)),
        ("2.5", &tiny, Ok("3")),
        ("1e2", &tiny, Ok("100")),
        ("", &tiny, Err(Misfit::Malformed)),
        ("12abc", &tiny, Err(Misfit::Malformed)),
        ("18446744073709551615", &SqlType::BIGINT_UNSIGNED, Ok("18446744073709551615")),
        ("-1", &SqlType::BIGINT_UNSIGNED, Err(Misfit::OutOfRange)),
        ("-2.345", &money, Ok("-2.35")),
        (".005", &money, Ok("0.01")),
        ("5e-9", &money, Ok("0.00")),
        ("99.995", &money, Err(Misfit::OutOfRange)),
        ("1e999999999", &money, Err(Misfit::OutOfRange)),
        ("nan", &SqlType::Double, Err(Misfit::Malformed)),
        ("1e39", &SqlType::Float, Err(Misfit::OutOfRange)),
        ("2024-2-9", &SqlType::Date, Ok("2024-02-09")),
        ("20240229", &SqlType::Date, Ok("2024-02-29")),
        ("2023-02-29", &SqlType::Date, Err(Misfit::Malformed)),
        ("0000-00-00", &SqlType::Date, Err(Misfit::Malformed)),
        ("2024-05-01 10:00:00.6", &SqlType::DateTime(0), Ok("2024-05-01 10:00:01")),
        ("2024-05-01T10:00:00+02:00", &SqlType::DateTime(0), Ok("2024-05-01 08:00:00")),
        ("2013-01-01T10:00:00Z", &SqlType::DateTime(0), Ok("2013-01-01 10:00:00")),
        ("1500-06-15 12:00:00.25", &SqlType::DateTime(3), Ok("1500-06-15 12:00:00.250")),
        ("9999-12-31 23:59:59.999999", &SqlType::Timestamp(6), Ok("9999-12-31 23:59:59.999999")),
        ("9999-12-31 23:59:59.5", &SqlType::DateTime(0), Err(Misfit::OutOfRange)),
        ("-30:15:00", &SqlType::Time(0), Ok("-30:15:00")),
        ("1 02:03", &SqlType::Time(0), Ok("26:03:00")),
        ("1112", &SqlType::Time(0), Ok("00:11:12")),
        ("839:00:00", &SqlType::Time(0), Err(Misfit::OutOfRange)),
        ("69", &SqlType::Year, Ok("2069")),
        ("äöü  ", &SqlType::VarChar(3), Ok("äöü")),
        ("abcd", &SqlType::VarChar(3), Err(Misfit::TooLong)),
        ("ab ", &SqlType::Char(5), Ok("ab")),
        ("2", &SqlType::Enum(labels.clone()), Ok("high")),
        ("medium", &SqlType::Enum(labels.clone()), Err(Misfit::Malformed)),
        ("high,low,high", &SqlType::Set(labels.clone()), Ok("low,high")),
        (r#"{"bb":[1,2.0],"c":null}"#, &SqlType::Json, Ok(r#"{"c": null, "bb": [1, 2.0]}"#)),
        ("{broken", &SqlType::Json, Err(Misfit::Malformed)),
    ] {
        assert_eq!(stored(text, ty), want.map(String::from), "{text:?} as {ty}");
    }
}

#[test]
fn doubles_are_written_as_mysql_writes_them() {
    for (number, want) in [
        (0.0, "0"),
        (-1.5, "-1.5"),
        (1e14, "100000000000000"),
        (1e15, "1e15"),
        (1e-15, "0.000000000000001"),
        (1.25e-16, "1.25e-16"),
        (1234567890123456.5, "1234567890123456.5"),
    ] {
        assert_eq!(Value::Double(number).to_string(), want);
    }
}

#[test]
fn the_calendar_counts_every_day_once() {
    let mut next = *DAYS.start();
    for year in 0..=9999 {
        for month in 1..=12 {
            assert_eq!((days_from_civil(year, month, 1), civil_from_days(next)), (Some(next), (year, month, 1)));
            next += temporal::days_in_month(year, month) as i32;
            assert_eq!(civil_from_days(next - 1), (year, month, temporal::days_in_month(year, month)));
        }
    }
    assert_eq!((next - 1, days_from_civil(1970, 1, 1)), (*DAYS.end(), Some(0)));
}

fn random_value(ty: &SqlType, random: &mut StdRng) -> Value {
    let number = random.random::<i64>() >> random.random_range(0..64);
    let length = random.random_range(0..4);
    match ty {
        _ if random.random_ratio(1, 10) => Value::Null,
        SqlType::Double => Value::Double(number as f64 / 7.0),
        SqlType::Float => Value::Float(number as f32 / 7.0),
        SqlType::Decimal { scale, .. } => Decimal::new(i128::from(number) << 40, *scale).into(),
        SqlType::Text(_) => {
            (0..length).map(|_| ['\0', '\x01', 'a', 'é'][random.random_range(0..4)]).collect::<String>().into()
        }
        SqlType::Blob(_) => (0..length).map(|_| [0, 1, 2, 255][random.random_range(0..4)]).collect::<Vec<u8>>().into(),
        SqlType::Date => Value::Date(random.random_range(DAYS)),
        _ => Value::from_stored_integer(number.into(), ty).unwrap(),
    }
}

#[test]
fn keys_sort_as_values_and_values_survive_arrays_and_text() {
    let mut random = StdRng::seed_from_u64(1);
    let wide = SqlType::Decimal { precision: 38, scale: 3 };
    let types = [
        SqlType::BIGINT,
        SqlType::BIGINT_UNSIGNED,
        SqlType::Double,
        SqlType::Float,
        wide,
        SqlType::LONGTEXT,
        SqlType::LONGBLOB,
        SqlType::Date,
    ];
    for ty in &types {
        let values: Vec<_> = (0..400).map(|_| random_value(ty, &mut random)).collect();
        let array = ColumnBuilder::collect(ty, &values);
        let encoder = key::column_encoder(array.as_ref());
        for (row, value) in values.iter().enumerate() {
            assert_eq!(&value_at(array.as_ref(), row), value);
            let mut encoded = Vec::new();
            encoder(row, &mut encoded);
            assert_eq!(encoded, key::of_values([value]));
            if !value.is_null() && !ty.is_binary() {
                assert_eq!(&convert(value.to_string().into(), ty).unwrap(), value);
            }
        }
        for window in values.windows(4) {
            let (left, right) = window.split_at(2);
            assert_eq!(key::of_values(left).cmp(&key::of_values(right)), left.cmp(right), "{window:?}");
        }
    }
}
