//! A damaged head or page gives an error or a valid array, never a panic.

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use coppice_codec::{CodecError, ColumnLayout, encode_column};
use rand::prelude::*;

use crate::samples::{Stored, Value, random_bits, random_column};

pub fn damage(bytes: &mut Vec<u8>, rng: &mut SmallRng) {
    // Headers come first, and matter most.
    let reach = if rng.random_bool(0.6) { bytes.len().min(12) } else { bytes.len() };
    let at = rng.random_range(0..reach);
    match rng.random_range(0..8) {
        0 => bytes.truncate(at),
        1 => bytes.insert(at, rng.random()),
        2 => drop(bytes.splice(at..at, [0xff; 8])),
        3 => bytes[at] = *[0, 0xff].choose(rng).unwrap(),
        4 => bytes[at] = rng.random(),
        _ => bytes[at] ^= 1 << rng.random_range(0..8),
    }
}

/// Reads in every way, and returns how many failed.
fn read_every_way(stored: &Stored, data_type: &DataType, rng: &mut SmallRng) -> Result<usize, CodecError> {
    let layout = ColumnLayout::parse(&stored.column.head)?;
    let rows = layout.row_count();
    let mut failures = 0;
    for row in (0..rows).step_by(rows / 8 + 1) {
        failures += usize::from(layout.value(stored, row, Value::from_raw).is_err());
    }
    for selection in [None, Some(random_bits(rng, rows))] {
        match stored.reader(data_type)?.read(0..rows, selection.as_ref()) {
            Ok(array) => {
                array.to_data().validate_full().unwrap();
                assert_eq!(array.len(), selection.map_or(rows, |selection| selection.count_set_bits()));
            }
            Err(_) => failures += 1,
        }
    }
    let test = |array: &ArrayRef| Ok(BooleanBuffer::collect_bool(array.len(), |row| row % 3 == 0));
    assert!(stored.reader(data_type)?.filter_distinct(rows, &test)?.is_none_or(|passing| passing.len() == rows));
    Ok(failures)
}

#[test]
fn damaged_columns_fail_safely() {
    let mut noticed = 0;
    for seed in 0..200 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let rows = *[3, 40, 300, 1500].choose(rng).unwrap();
        let array = random_column(rng, rows);
        let sound = encode_column(&array);
        for _ in 0..20 {
            let mut column = sound.clone();
            let page = column.pages.choose_mut(rng).filter(|_| rng.random_bool(0.6));
            damage(page.unwrap_or(&mut column.head), rng);
            noticed += usize::from(!matches!(read_every_way(&Stored::new(column), array.data_type(), rng), Ok(0)));
        }
    }
    // The rest changed only a value, which is for the page's checksum to catch.
    assert!(noticed > 2000, "only {noticed} of 4000 were noticed");
}
