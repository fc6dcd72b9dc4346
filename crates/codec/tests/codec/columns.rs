//! Every way of reading a column agrees with the values that went in.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::*;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use coppice_codec::{COLUMN_ROWS_MAX, CodecError, ColumnLayout, encode_column};
use rand::prelude::*;

use crate::samples::{Stored, Value, phrase, random_bits, random_column, values_of};

fn check(array: &dyn Array, rng: &mut SmallRng, label: &str) {
    let (stored, model, rows) = (Stored::of(array), values_of(array), array.len());
    let layout = ColumnLayout::parse(&stored.column.head).unwrap();
    assert_eq!((layout.row_count(), layout.page_count()), (rows, stored.column.pages.len()), "{label}");

    let whole = stored.reader(array.data_type()).unwrap().read(0..rows, None).unwrap();
    whole.to_data().validate_full().unwrap();
    assert_eq!(whole.data_type(), array.data_type());
    assert!(values_of(&whole) == model, "{label}: whole column");
    assert!(encode_column(&whole) == stored.column, "{label}: equal values must give equal bytes");

    for row in (0..rows).step_by(rows / 100 + 1).chain(rows.checked_sub(1)) {
        assert_eq!(layout.value(&stored, row, Value::from_raw).unwrap(), model[row], "{label}: row {row}");
    }

    let (odd_one, kind) = (model.choose(rng).cloned(), rng.random_range(0..4));
    let passes = |value: &Value| match kind {
        0 => Some(value) == odd_one.as_ref(),
        1 => Some(value) != odd_one.as_ref(),
        2 => *value == Value::Null,
        _ => {
            let mut hasher = DefaultHasher::new();
            value.hash(&mut hasher);
            hasher.finish().is_multiple_of(2)
        }
    };
    let test = |array: &ArrayRef| Ok(values_of(array).iter().map(passes).collect());
    let mut reader = stored.reader(array.data_type()).unwrap();
    if let Some(passing) = reader.filter_distinct(rows, &test).unwrap() {
        assert!(passing.iter().eq(model.iter().map(passes)), "{label}: filter");
    }
    if array.data_type().primitive_width().is_none() {
        let (mut reader, selection) = (stored.reader(&DataType::BinaryView).unwrap(), random_bits(rng, rows));
        reader.want_only_lengths();
        let blanks = reader.read(0..rows, Some(&selection)).unwrap();
        blanks.to_data().validate_full().unwrap();
        let length = |value: &Value| if let Value::Bytes(bytes) = value { Some(bytes.len()) } else { None };
        let expected = selection.set_indices().map(|row| length(&model[row]));
        assert!(values_of(&blanks).iter().map(length).eq(expected), "{label}: lengths");
    }
    let mut reader = stored.reader(array.data_type()).unwrap();
    for _ in 0..4 {
        let start = rng.random_range(0..=rows);
        let range = start..rng.random_range(start..=rows);
        let selection = random_bits(rng, range.len());
        let found = reader.read(range.clone(), Some(&selection)).unwrap();
        found.to_data().validate_full().unwrap();
        let expected = selection.set_indices().map(|index| &model[start + index]);
        assert!(values_of(&found).iter().eq(expected), "{label}: selection in {range:?}");
    }
}

#[test]
fn random_columns_read_back() {
    for seed in 0..400 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let rows = match seed % 40 {
            0 => COLUMN_ROWS_MAX,
            1..=15 => rng.random_range(1000..9000),
            16..=25 => rng.random_range(0..12),
            _ => rng.random_range(0..600),
        };
        let skipped = rng.random_range(0..10);
        check(&random_column(rng, rows + skipped).slice(skipped, rows), rng, &format!("seed {seed}"));
    }
}

#[test]
fn numbers_of_every_width_read_back() {
    let rng = &mut SmallRng::seed_from_u64(0);
    for width in 1..=64 {
        let array = UInt64Array::from_iter_values((0..700).map(|_| rng.random::<u64>() >> (64 - width)));
        check(&array, rng, &format!("width {width}"));
    }
}

#[test]
fn extreme_values_read_back() {
    let rng = &mut SmallRng::seed_from_u64(0);
    check(&Int64Array::from(vec![i64::MIN, i64::MAX, 0, -1]), rng, "i64");
    check(&UInt64Array::from(vec![u64::MAX, 0]), rng, "u64");
    check(&Decimal128Array::from(vec![i128::MIN, i128::MAX, 0]), rng, "i128");
    check(&Decimal128Array::from(vec![i128::MAX - 1, i128::MAX]), rng, "narrow i128");
    for odd in [-0.0, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE, f64::MAX, 0.1 + 0.2, 2e15, -4.6e15] {
        check(&Float64Array::from(vec![1.5, odd, -2.25]), rng, &format!("double {odd}"));
    }
    check(
        &BinaryViewArray::from_iter_values((0..4000_u32).map(|n| [&[255; 20][..], &n.to_le_bytes()].concat())),
        rng,
        "255",
    );
}

#[test]
fn a_scan_in_batches_reads_each_page_once() {
    let array = StringViewArray::from_iter_values((0..30_000).map(|seed| phrase(seed, 20)));
    let stored = Stored::of(&array);
    let mut reader = stored.reader(&DataType::Utf8View).unwrap();
    for start in (0..30_000).step_by(1000) {
        assert_eq!(reader.read(start..start + 1000, None).unwrap().to_data(), array.slice(start, 1000).to_data());
    }
    assert!(stored.reads.take().into_iter().flatten().eq(0..stored.column.pages.len()));
    assert!(stored.column.pages.iter().all(|page| page.len() < 20 << 10));
}

#[test]
fn one_selected_row_reads_one_page_and_one_of_its_dictionary() {
    for (distinct, pages) in [(30_000, 1), (3000, 2)] {
        let array = StringViewArray::from_iter_values(
            (0..30_000).map(|row| phrase(row % distinct, 20) + &(row % distinct).to_string()),
        );
        let stored = Stored::of(&array);
        let selection = BooleanBuffer::collect_bool(30_000, |row| row == 20_500);
        let found = stored.reader(&DataType::Utf8View).unwrap().read(0..30_000, Some(&selection)).unwrap();
        assert_eq!(found.to_data(), array.slice(20_500, 1).to_data());
        assert!(stored.column.pages.len() > 4);
        assert_eq!(stored.reads.take().into_iter().flatten().count(), pages);
    }
}

#[test]
fn a_filter_sees_each_distinct_value_once() {
    let modes = StringViewArray::from_iter((0..9000).map(|row| [Some("AIR"), Some("RAIL"), None][row % 3]));
    let constant = Int32Array::from_iter((0..9000).map(|row| (row % 3 == 2).then_some(7)));
    let tens = Int32Array::from_iter_values((0..9000).map(|row| row * 7 % 50 * 10));
    for (array, distinct, passing) in [(&modes as &dyn Array, 3, 3000), (&constant, 2, 6000), (&tens, 50, 0)] {
        let (stored, seen) = (Stored::of(array), Cell::new(0));
        let is_null = |array: &ArrayRef| {
            seen.set(seen.get() + array.len());
            Ok(BooleanBuffer::collect_bool(array.len(), |row| array.is_null(row)))
        };
        let mut reader = stored.reader(array.data_type()).unwrap();
        assert_eq!(reader.filter_distinct(9000, &is_null).unwrap().unwrap().count_set_bits(), passing);
        assert_eq!(seen.get(), distinct);
    }
}

#[test]
fn values_read_as_any_type_that_holds_them() {
    let array = Int16Array::from(vec![Some(-200), None, Some(100)]);
    let stored = Stored::of(&array);
    for wider in [DataType::Int32, DataType::Int64, DataType::Decimal128(20, 0)] {
        assert_eq!(values_of(&stored.reader(&wider).unwrap().read(0..3, None).unwrap()), values_of(&array));
    }
    for narrower in [DataType::Int8, DataType::UInt64] {
        assert!(matches!(stored.reader(&narrower), Err(CodecError::DoesNotFit { value: -200, .. })));
    }
    assert!(matches!(stored.reader(&DataType::Utf8View), Err(CodecError::WrongType { .. })));
    assert!(matches!(stored.reader(&DataType::Int16).unwrap().read(2..4, None), Err(CodecError::RowOutOfRange { .. })));

    let floats = Float32Array::from(vec![0.1, -3.0]);
    let doubles = Stored::of(&floats).reader(&DataType::Float64).unwrap().read(0..2, None).unwrap();
    assert_eq!(values_of(&doubles), values_of(&floats));
}

#[test]
fn bytes_that_are_not_utf8_do_not_become_text() {
    let large = vec![0xff; 70_000];
    // The first pair is UTF-8 only when joined.
    for values in [vec![&b"a\xc3"[..], b"\xa9b"], vec![b"a\xc3", b"", b"\xa9"], vec![b"\xff"], vec![&large]] {
        let stored = Stored::of(&BinaryViewArray::from_iter_values(&values));
        let error = stored.reader(&DataType::Utf8View).unwrap().read(0..values.len(), None).unwrap_err();
        assert_eq!(error.to_string(), "damaged data: text is not UTF-8");
    }
}

#[test]
fn regular_columns_are_small() {
    let rows = 0..COLUMN_ROWS_MAX as i64;
    let size = |array: &dyn Array| Stored::of(array).size_bytes();
    assert!(size(&Int64Array::from(vec![1_000_000])) <= 12);
    assert!(size(&StringViewArray::from(vec!["coppice"])) <= 7 + 8);
    assert!(size(&Int64Array::from_iter_values((0..10).map(|row| row * row))) <= 10 + 10);
    assert!(size(&Int64Array::from_iter_values(rows.clone())) < 32);
    assert!(size(&Int64Array::new(rows.clone().collect(), Some(NullBuffer::new_null(COLUMN_ROWS_MAX)))) < 16);
    assert!(size(&StringViewArray::from_iter_values(rows.clone().map(|_| "same"))) < 32);
    assert!(size(&Int64Array::from_iter_values(rows.clone().map(|row| row / 1000 * 7919 % 1000))) < 300);

    let cents = || rows.clone().map(|row| row * row % 1021);
    let as_integers = size(&Int64Array::from_iter_values(cents()));
    assert!(as_integers < COLUMN_ROWS_MAX * 10 / 8 + 100);
    assert_eq!(size(&Decimal128Array::from_iter_values(cents().map(i128::from))), as_integers);
    assert!(size(&Float64Array::from_iter_values(cents().map(|cents| cents as f64 / 100.0))) <= as_integers + 1);
    assert!(size(&Int64Array::from_iter_values(cents().map(|seconds| seconds * 1_000_000))) <= as_integers + 2);
}
