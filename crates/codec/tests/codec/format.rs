//! Columns written out by hand from `docs/encodings.md`. Every later release must read these bytes.

use arrow_array::*;
use arrow_buffer::Buffer;
use coppice_codec::{EncodedColumn, encode_column};

use crate::samples::Stored;

fn assert_reads(column: EncodedColumn, expected: &dyn Array) {
    let stored = Stored::new(column);
    let found = stored.reader(expected.data_type()).unwrap().read(0..expected.len(), None).unwrap();
    assert_eq!(found.to_data(), expected.to_data());
}

/// A head whose only stream is inline.
fn inline(start: &[u8], page: &[u8]) -> EncodedColumn {
    EncodedColumn { head: [start, &[0, page.len() as u8], page].concat(), ..EncodedColumn::default() }
}

#[test]
fn the_documented_examples_are_what_is_written() {
    let integers = Int32Array::from(vec![Some(10), None, Some(40), Some(20)]);
    let strings = StringViewArray::from(vec!["ab", "", "c"]);
    for (array, column) in [
        (&integers as &dyn Array, inline(&[0x10, 4, 0x14, 3, 10], &[0x01, 0x0d, 2, 0, 0x70])),
        (&strings, inline(&[0x05, 3], b"\x0c\x02\x00\x12\x05abc")),
    ] {
        assert_eq!(encode_column(array), column);
        assert_reads(column, array);
    }
}

#[test]
fn runs_and_deltas() {
    let runs = inline(&[0, 5, 1, 1, 1], &[1 << 2, 2, 2, 2, 0b1100, 1, 0, 0b10]);
    assert_reads(runs, &Int8Array::from(vec![-1, -1, 0, 0, 0]));
    let deltas = inline(&[0, 3, 0xc8, 0x01, 9, 1], &[2 << 2, 1, 4, 0, 0x90, 1, 4, 0b10]);
    assert_reads(deltas, &Int64Array::from(vec![100, 104, 109]));
}

#[test]
fn floats_and_wide_integers() {
    let zeros = [0, 0, 0];
    assert_reads(inline(&[2, 1, 0x80, 0x80, 0x80, 0xf8, 0x07, 0], &zeros), &Float32Array::from(vec![1.0]));
    assert_reads(inline(&[3, 1, 2, 0], &zeros), &Float64Array::from(vec![f64::from_bits(1)]));
    assert_reads(inline(&[4, 1, 29, 0, 2], &zeros), &Float64Array::from(vec![-0.15]));
    let wide = [&[3 << 2, 0, 16, 16][..], &(-2_i128).to_le_bytes()].concat();
    assert_reads(inline(&[1, 1], &wide), &Decimal128Array::from(vec![-2]));
}

#[test]
fn a_paged_dictionary_with_symbols_and_a_large_value() {
    let large = "x".repeat(65_536);
    let head = [
        &[0xe5, 4][..],
        &[1, 0, 1, 0, 0, 0, 0, b'a', b'o', b'a', b'k'], // Symbols: "a" and "oak".
        &[1, 3, 0x80, 0x80, 0x04],                      // Row 3 is large.
        &[2, 1],                                        // Codes: a page of one row, and one of the rest.
        &[3, 1],                                        // Three entries in one page.
    ];
    let pages = vec![
        vec![0, 0, 1],
        vec![0, 2, 0, 0b10_01_00],
        // Lengths 4, 1 and 0; groups of one row, the second and third starting at bytes 3 and 4.
        vec![4 << 2, 3, 0, 0b001_100, 0, 0, 1, 3, 0b10, 1, 255, b's', 0],
    ];
    let column = EncodedColumn { head: head.concat(), pages, large_values: vec![Buffer::from(large.as_bytes())] };
    assert_reads(column, &StringViewArray::from(vec!["a", "oaks", "a", &large]));
}
