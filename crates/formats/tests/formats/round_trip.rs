//! Reading what was written gives the same values, for every type and format.

use coppice_formats::{FileType, Format, FrameCompression, ReadOptions, WriteOptions, Writer};
use coppice_types::{ColumnBuilder, SqlType, Value};
use rand::prelude::*;

use crate::load;
use crate::samples::{random_value, types};

const FORMATS: [Format; 9] = {
    use Format::*;
    [Format::CSV, Delimited(b'\t'), Json, JsonLines, Parquet, Arrow, ArrowStream, Xlsx, Native]
};

fn written(format: Format, types: &[SqlType], rows: &[Vec<Value>]) -> Vec<u8> {
    written_with(format.into(), WriteOptions::default(), types, rows)
}

fn written_with(file_type: FileType, options: WriteOptions, types: &[SqlType], rows: &[Vec<Value>]) -> Vec<u8> {
    let columns = types.iter().enumerate().map(|(position, ty)| (format!("c{position}"), ty.clone()).into());
    let mut writer = Writer::with_options(file_type, options, columns.collect(), Vec::new()).unwrap();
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
        let row_count = if types.len() > 1 { 200 } else { 30 };
        let rows: Vec<Vec<_>> =
            (0..row_count).map(|_| types.iter().map(|ty| random_value(ty, &mut random)).collect()).collect();
        for format in FORMATS {
            let frames =
                [None, Some(FrameCompression::Lz4), Some(FrameCompression::Zstd), Some(FrameCompression::None)];
            let options = WriteOptions {
                keeps_nulls: true,
                frames: *frames.choose(&mut random).unwrap(),
                ..WriteOptions::default()
            };
            let compression = ["csv", "csv.gz", "csv.zst", "csv.lz4"]
                .choose(&mut random)
                .unwrap()
                .parse::<FileType>()
                .unwrap()
                .compression;
            let file = written_with(FileType { format, compression }, options, &types, &rows);
            let expected_names = (0..types.len()).map(|position| format!("c{position}")).collect();
            let options = ReadOptions { keep_empty_rows: true, expected_names, ..ReadOptions::default() };
            let loaded = load(file, format, options, &types).unwrap_or_else(|error| panic!("{format:?}: {error}"));
            assert_eq!(loaded.rows.len(), rows.len(), "{format:?} {types:?}");
            loaded.rows.iter().zip(&rows).for_each(|(read, row)| assert_eq!(read, row, "{format:?}"));
        }
    }
}

#[test]
fn a_file_with_no_rows_keeps_its_columns() {
    for format in FORMATS.into_iter().filter(|format| !matches!(format, Format::Json | Format::JsonLines)) {
        let loaded = load(written(format, &types(), &[]), format, ReadOptions::default(), &[]).unwrap();
        assert_eq!((loaded.names.len(), loaded.rows.len()), (types().len(), 0), "{format:?}");
    }
}

#[test]
fn safe_csv_keeps_text_from_being_a_formula() {
    let rows = ["=1+1", " @x", "-", "a;=b", "\tx"].map(|text| vec![Value::from(text), Value::Int(-1)]);
    let options = WriteOptions { is_spreadsheet_safe: true, ..WriteOptions::default() };
    let file = written_with(Format::CSV.into(), options, &[SqlType::LONGTEXT, SqlType::INT], &rows);
    let lines = [r#""c0","c1""#, r#""'=1+1",-1"#, r#""' @x",-1"#, r#""'-",-1"#, r#""a;=b",-1"#, "\"'\tx\",-1"];
    assert_eq!(String::from_utf8(file).unwrap(), lines.join("\n") + "\n");
}

#[test]
fn damaged_files_are_refused_or_read_but_never_panic() {
    let mut random = StdRng::seed_from_u64(2);
    let rows: Vec<Vec<_>> = (0..6).map(|_| types().iter().map(|ty| random_value(ty, &mut random)).collect()).collect();
    for format in FORMATS {
        let (sound, mut refusal_count) = (written(format, &types(), &rows), 0);
        for attempt in 0..100 {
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
