//! Compression, patterns, and files whose names do not tell their format.

use std::io::Write;
use std::path::Path;

use coppice_formats::{Format, ReadOptions, Source, Writer};
use coppice_types::{SqlType, Value};

use crate::{Loaded, csv, load_from};

fn open(files: &[(&str, &[u8])], pattern: &str) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let loaded = load_from(Source::open(&folder.path().join(Path::new(pattern)), ReadOptions::default()), &[]);
    loaded.map_err(|error| error.replace(&format!("{}/", folder.path().display()), ""))
}

fn one_value(format: Format, ty: SqlType, value: Value) -> Vec<u8> {
    let mut writer = Writer::new(format, [("n".to_owned(), ty)], Vec::new()).unwrap();
    writer.write_row(&[value]).unwrap();
    writer.finish().unwrap()
}

#[test]
fn every_member_of_a_compressed_file_is_read_and_a_cut_one_is_refused() {
    let gzip = |text: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text).and_then(|()| encoder.finish()).unwrap()
    };
    let lz4 = |text: &[u8]| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    };
    type Compressor = fn(&[u8]) -> Vec<u8>;
    let compressors: [Compressor; 3] = [gzip, lz4, |text| zstd::encode_all(text, 1).unwrap()];
    for compress in compressors {
        let (first, second) = (compress(b"a,b\n1,x\n"), compress(b"2,y\n"));
        let file = [&first[..], &second].concat();
        assert_eq!(csv(&file).unwrap().lines(), ["1|x", "2|y"]);
        (4..file.len()).filter(|end| *end != first.len()).for_each(|end| assert!(csv(&file[..end]).is_err(), "{end}"));
    }
}

#[test]
fn a_nameless_file_is_known_by_its_start() {
    for format in [
        Format::CSV,
        Format::Json,
        Format::JsonLines,
        Format::Parquet,
        Format::Arrow,
        Format::ArrowStream,
        Format::Xlsx,
    ] {
        assert_eq!(open(&[("data", &one_value(format, SqlType::INT, Value::Int(7)))], "data").unwrap().lines(), ["7"]);
    }
    let refusal = open(&[("old.xlsx", b"\xd0\xcf\x11\xe0....")], "old.xlsx").unwrap_err();
    assert_eq!(refusal, "the file is an .xls workbook, or one with a password, which cannot be read");
}

#[test]
fn a_pattern_reads_its_files_as_one_table() {
    let loaded =
        open(&[("2.csv", b"DAY;id\n25/12/2024;2.5\n"), ("1.csv", b"id,day\n1,03/04/2024\n")], "*.csv").unwrap();
    assert_eq!(loaded.lines(), ["1.0|2024-04-03", "2.5|2024-12-25"]);
    let loaded = open(&[("1.jsonl", b"{\"a\": 1}"), ("2.jsonl", b"{\"b\": 2}")], "?.jsonl").unwrap();
    assert_eq!(loaded.lines(), ["1|NULL", "NULL|2"]);
    let (narrow, wide) = (SqlType::INT, SqlType::BIGINT_UNSIGNED);
    let files = [one_value(Format::Parquet, narrow, Value::Int(-1)), one_value(Format::Parquet, wide, u64::MAX.into())];
    let loaded = open(&[("1.parquet", &files[0]), ("2.parquet", &files[1])], "*").unwrap();
    assert_eq!((loaded.type_names(), loaded.lines().join(" ")), ("decimal(38,0)".into(), format!("-1 {}", u64::MAX)));
    assert_eq!(open(&[("[1].csv", b"a\n1\n"), ("1.csv", b"a\n2\n")], "[1].csv").unwrap().lines(), ["1"]);
}

#[test]
fn a_fault_among_several_files_names_its_file() {
    let cases: [(&str, &[u8], &str); 5] = [
        ("2.csv", b"a,b\n1,2\n3\n", "line 3 of 2.csv: the row has 1 field, but the header has 2"),
        ("2.csv", b"a,b\n1,\"2\n", "in 2.csv: line 2: a quote opens and never closes"),
        ("2.csv", b"a,c\n1,2\n", "in 2.csv: column 'b' is not in every file"),
        ("2.csv", b"a,b,c\n1,2,3\n", "in 2.csv: column 'c' is not in every file"),
        ("2.json", b"[]", "in 2.json: its format is not that of the first file"),
    ];
    for (name, bytes, message) in cases {
        assert_eq!(open(&[("1.csv", b"a,b\n1,2\n"), (name, bytes)], "*").unwrap_err(), message);
    }
    assert_eq!(open(&[], "*.csv").unwrap_err(), "no file matches the pattern");
}

#[test]
fn a_small_file_that_expands_to_a_huge_row_is_refused() {
    let zeros = zstd::encode_all(&vec![b'x'; 1 << 20][..], 1).unwrap().repeat(130);
    let file = [zstd::encode_all(&b"a\n1\n"[..], 1).unwrap(), zeros].concat();
    assert_eq!(csv(file).unwrap_err(), "line 3: the row is longer than 128 MiB, or has a quote that never closes");
    let claim = open(&[("t.native", b"\x01\x02\x01s\x06String\x01a\xff\xff\xff\xff\x7f")], "t.native");
    assert_eq!(claim.unwrap_err(), "row 2, column 's': the row is longer than 128 MiB");
}
