//! Parquet files as other programs write them.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use coppice_formats::{Format, ReadOptions};
use coppice_types::SqlType;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use crate::{Loaded, load};

fn file_of(array: impl Array + 'static, group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("c", Arc::new(array) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn read(array: impl Array + 'static, types: &[SqlType]) -> Result<String, String> {
    load(file_of(array, 1), Format::Parquet, ReadOptions::default(), types).map(summary)
}

fn summary(loaded: Loaded) -> String {
    format!("{}: {}", loaded.type_names(), loaded.lines().join(", "))
}

#[test]
fn values_arrive_exactly() {
    let zoned = TimestampMillisecondArray::from(vec![-500]).with_timezone("Europe/Paris");
    assert_eq!(read(zoned, &[]).unwrap(), "datetime(3): 1969-12-31 23:59:59.500000");
    assert_eq!(
        read(TimestampNanosecondArray::from(vec![1000]), &[]).unwrap(),
        "datetime(6): 1970-01-01 00:00:00.000001"
    );
    let fine = "longtext: 1970-01-01 00:00:00.000000000, 1969-12-31 23:59:59.999999999";
    assert_eq!(read(TimestampNanosecondArray::from(vec![0, -1]), &[]).unwrap(), fine);
    assert_eq!(read(Time32MillisecondArray::from(vec![61_000]), &[]).unwrap(), "time(3): 00:01:01");
    assert_eq!(read(BooleanArray::from(vec![Some(true), None]), &[]).unwrap(), "tinyint(1): 1, NULL");
    assert_eq!(read(DictionaryArray::<Int32Type>::from_iter(["a", "a"]), &[]).unwrap(), "longtext: a, a");
    assert_eq!(read(FixedSizeBinaryArray::try_from_iter([b"ab"].into_iter()).unwrap(), &[]).unwrap(), "longblob: ab");
    assert_eq!(read(NullArray::new(1), &[]).unwrap(), "longtext: NULL");
    assert_eq!(
        read(Float64Array::from(vec![1.099, 3.0]), &[SqlType::Decimal { precision: 5, scale: 3 }]).unwrap(),
        "decimal(5,3): 1.099, 3.000"
    );
}

#[test]
fn what_cannot_be_stored_is_refused() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    assert_eq!(read(list, &[]).unwrap_err(), "column 'c' has the type List(Int32), which cannot be stored");
    assert_eq!(
        read(Date32Array::from(vec![0, 3_000_000]), &[]).unwrap_err(),
        "row 2, column 'c': '3000000' is out of range for date"
    );
    assert_eq!(
        read(Float64Array::from(vec![2.5]), &[SqlType::INT]).unwrap_err(),
        "row 1, column 'c': '2.5' would lose digits as int"
    );
    let damaged = load(&file_of(Int32Array::from(vec![1]), 1)[..40], Format::Parquet, ReadOptions::default(), &[]);
    assert!(damaged.unwrap_err().starts_with("not a readable Parquet file"));
}

#[test]
fn a_refusal_stops_threads_that_are_ahead() {
    let file =
        file_of(Int64Array::from_iter_values((0..400_000).map(|row| if row == 5 { i64::MAX } else { 0 })), 100_000);
    let refusal = load(file, Format::Parquet, ReadOptions::default(), &[SqlType::INT]).unwrap_err();
    assert_eq!(refusal, "row 6, column 'c': '9223372036854775807' is out of range for int");
}

#[test]
fn far_int96_timestamps_do_not_wrap() {
    const LAST_JULIAN_DAY: u32 = 5_373_484;
    for (nanoseconds, expected) in
        [(1000, "datetime(6): 9999-12-31 00:00:00.000001"), (1001, "longtext: 9999-12-31 00:00:00.000001001")]
    {
        let schema = parquet::schema::parser::parse_message_type("message m { required int96 c; }").unwrap();
        let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Default::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        column
            .typed::<Int96Type>()
            .write_batch(&[Int96::from(vec![nanoseconds, 0, LAST_JULIAN_DAY])], None, None)
            .unwrap();
        column.close().unwrap();
        group.close().unwrap();
        let loaded = load(writer.into_inner().unwrap(), Format::Parquet, ReadOptions::default(), &[]);
        assert_eq!(summary(loaded.unwrap()), expected);
    }
}
