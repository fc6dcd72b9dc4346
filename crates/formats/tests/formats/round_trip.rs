//! Reading what was written gives the same values, for every type and format.

use coppice_formats::{Format, ReadOptions, Writer};
use coppice_types::temporal::{DAYS, MICROS_PER_DAY, TIME_MICROS_MAX};
use coppice_types::{ColumnBuilder, Decimal, SqlType, Value, convert};
use rand::prelude::*;

use crate::load;

fn types() -> Vec<SqlType> {
    use SqlType::*;
    let labels: std::sync::Arc<[String]> = ["2".to_owned(), "NA".to_owned(), "1".to_owned()].into();
    let decimals = [(38, 10), (6, 3)].map(|(precision, scale)| Decimal { precision, scale });
    let numbers = [Boolean, SqlType::BIGINT, SqlType::BIGINT_UNSIGNED, Bit(64), Year, Float, Double];
    let others = [Date, Time(6), DateTime(6), Timestamp(0), Char(40), SqlType::LONGTEXT, Binary(9), SqlType::LONGBLOB];
    [&decimals[..], &numbers, &others, &[Enum(labels.clone()), Set(labels), Json]].concat()
}

fn random_value(ty: &SqlType, random: &mut StdRng) -> Value {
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
            let pieces = ["NA", "\\N", "\"", ",", ";", "\t", "\r", "\n", " ", "é", "0x41", "\0"];
            (0..random.random_range(0..4)).map(|_| *pieces.choose(random).unwrap()).collect::<String>().into()
        }
        _ => Value::from_stored_integer(random.random_range(ty.integer_range().unwrap()), ty).unwrap(),
    };
    convert(value, ty).unwrap()
}

fn written(format: Format, types: &[SqlType], rows: &[Vec<Value>]) -> Vec<u8> {
    let columns = types.iter().enumerate().map(|(position, ty)| (format!("c{position}"), ty.clone()));
    let mut writer = Writer::new(format, columns, Vec::new()).unwrap();
    let (single, batch) = rows.split_at(rows.len() / 2);
    single.iter().for_each(|row| writer.write_row(row).unwrap());
    let column = |(position, ty)| ColumnBuilder::collect(ty, batch.iter().map(|row: &Vec<Value>| &row[position]));
    writer.write_batch(&types.iter().enumerate().map(column).collect::<Vec<_>>(), batch.len()).unwrap();
    writer.finish().unwrap()
}

#[test]
fn every_type_survives_every_format() {
    let mut random = StdRng::seed_from_u64(1);
    let alone = types().into_iter().map(|ty| vec![ty]);
    for types in alone.chain([types()]) {
        let mut rows: Vec<Vec<_>> =
            (0..200).map(|_| types.iter().map(|ty| random_value(ty, &mut random)).collect()).collect();
        // The keys of a JSON document come in the order of their first values.
        rows[0] = types
            .iter()
            .map(|ty| std::iter::repeat_with(|| random_value(ty, &mut random)).find(|value| !value.is_null()).unwrap())
            .collect();
        for format in [Format::CSV, Format::Delimited(b'\t'), Format::Json, Format::JsonLines, Format::Parquet] {
            let expected_names = (0..types.len()).map(|position| format!("c{position}")).collect();
            let options = ReadOptions { keep_empty_rows: true, expected_names, ..ReadOptions::default() };
            assert_eq!(load(written(format, &types, &rows), format, options, &types).unwrap().rows, rows, "{format:?}");
        }
    }
}

#[test]
fn damaged_files_are_refused_or_read_but_never_panic() {
    let mut random = StdRng::seed_from_u64(2);
    let rows: Vec<Vec<_>> = (0..6).map(|_| types().iter().map(|ty| random_value(ty, &mut random)).collect()).collect();
    for format in [Format::CSV, Format::Json, Format::JsonLines, Format::Parquet] {
        let (sound, mut refusal_count) = (written(format, &types(), &rows), 0);
        for attempt in 0..if format == Format::Parquet { 400 } else { 100 } {
            let mut file = sound.clone();
            for _ in 0..random.random_range(1..4) {
                let byte = if random.random() { random.random::<u8>() } else { *sound.choose(&mut random).unwrap() };
                *file.choose_mut(&mut random).unwrap() = byte;
            }
            let options = ReadOptions { skip_faulty_rows: random.random(), ..ReadOptions::default() };
            let width = load(&file, format, options.clone(), &[]).map_or(0, |loaded| loaded.names.len());
            refusal_count += usize::from(width == 0);
            if attempt % 2 == 0 && width > 0 {
                load(&file, format, options, &types()[..width.min(types().len())]).ok();
            }
        }
        assert!(refusal_count > 0, "{format:?}");
    }
}

#[test]
fn text_formats_have_these_shapes() {
    let types = [SqlType::BIGINT, SqlType::LONGTEXT, SqlType::LONGBLOB];
    let rows = [vec![Value::Int(1), "".into(), vec![0xff].into()], vec![Value::Null, "a,\"b\"".into(), Value::Null]];
    let text = |format| String::from_utf8(written(format, &types, &rows)).unwrap();
    assert_eq!(text(Format::CSV), "c0,c1,c2\n1,\"\",0xFF\n,\"a,\"\"b\"\"\",\n");
    assert_eq!(text(Format::Json), "{\"rows\": [{\"c0\":1,\"c1\":\"\",\"c2\":\"0xFF\"},{\"c1\":\"a,\\\"b\\\"\"}]}\n");
    assert!(text(Format::JsonLines).ends_with("}\n{\"c0\":null,\"c1\":\"a,\\\"b\\\"\",\"c2\":null}\n"));
}
