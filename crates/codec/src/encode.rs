//! Chooses how to store a column, and writes its head and pages.

use std::hash::Hash;

use arrow_array::cast::AsArray;
use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_data::ByteView;
use arrow_schema::DataType;

use crate::dictionary::Dictionary;
use crate::fsst::Compressor;
use crate::input::put_count;
use crate::layout::{Class, HAS_DICTIONARY, HAS_LARGE_VALUES, HAS_NULLS, HAS_SYMBOLS};
use crate::numbers::{Decimals, Domain, fill_nulls};
use crate::packed::width_for;
use crate::page::{NumberPlan, WrittenPage, write_text_pages};
use crate::stream::Stream;
use crate::views::INLINE_BYTES;
use crate::{COLUMN_ROWS_MAX, LARGE_VALUE_BYTES};

/// Numbers that already take no more bits than this are not worth a dictionary lookup when read.
const NARROW_NUMBER_BITS: usize = 12;
/// About what a second stream adds to the head.
const DICTIONARY_OVERHEAD_BYTES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncodedColumn {
    pub head: Vec<u8>,
    pub pages: Vec<Vec<u8>>,
    pub large_values: Vec<Buffer>,
}

/// Encodes one column of a row group. Equal values give equal bytes, whatever the array's layout in memory.
///
/// # Panics
/// If the array has more than [`COLUMN_ROWS_MAX`] rows, or is not of integers, floats, `Utf8View` or `BinaryView`.
pub fn encode_column(array: &dyn Array) -> EncodedColumn {
    assert!(array.len() <= COLUMN_ROWS_MAX, "a column of {} rows is too long", array.len());
    let writer = Writer {
        row_count: array.len(),
        nulls: array.nulls().filter(|nulls| nulls.null_count() > 0),
        large_values: Vec::new(),
    };
    match array.data_type() {
        DataType::Utf8View => writer.views(array.as_string_view()),
        DataType::BinaryView => writer.views(array.as_binary_view()),
        DataType::Float32 => writer.natives(array, |writer, bits: &[u32]| writer.numbers(bits, Class::Float32)),
        DataType::Float64 => writer.natives(array, Writer::doubles),
        other => match integer_shape(other) {
            Some((1, true)) => writer.natives(array, Writer::integers::<i8>),
            Some((2, true)) => writer.natives(array, Writer::integers::<i16>),
            Some((4, true)) => writer.natives(array, Writer::integers::<i32>),
            Some((8, true)) => writer.natives(array, Writer::integers::<i64>),
            Some((16, true)) => writer.natives(array, Writer::integers::<i128>),
            Some((1, false)) => writer.natives(array, Writer::integers::<u8>),
            Some((2, false)) => writer.natives(array, Writer::integers::<u16>),
            Some((4, false)) => writer.natives(array, Writer::integers::<u32>),
            Some((8, false)) => writer.natives(array, Writer::integers::<u64>),
            _ => panic!("columns of {other} have no encoding"),
        },
    }
}

/// The size in bytes of an integer-like type, and whether it is signed.
pub(crate) fn integer_shape(data_type: &DataType) -> Option<(usize, bool)> {
    use DataType::{Date32, Decimal32, Decimal64, Decimal128, Duration, Timestamp};
    let is_like =
        matches!(data_type, Date32 | Decimal32(..) | Decimal64(..) | Decimal128(..) | Duration(_) | Timestamp(..));
    let bytes = data_type.primitive_width().filter(|_| is_like || data_type.is_integer())?;
    Some((bytes, !data_type.is_unsigned_integer()))
}

struct Writer<'a> {
    row_count: usize,
    nulls: Option<&'a NullBuffer>,
    large_values: Vec<(usize, Buffer)>,
}

impl Writer<'_> {
    fn natives<T: ArrowNativeType>(
        self,
        array: &dyn Array,
        encode: impl FnOnce(Self, &[T]) -> EncodedColumn,
    ) -> EncodedColumn {
        let data = array.to_data();
        let values = &data.buffer::<T>(0)[..self.row_count];
        match self.nulls {
            Some(nulls) => encode(self, &fill_nulls(values, nulls)),
            None => encode(self, values),
        }
    }

    fn doubles(self, values: &[f64]) -> EncodedColumn {
        match Decimals::fit(values) {
            Some((decimals, wholes)) => self.numbers(&wholes, |domain| Class::DecimalFloat64(domain, decimals)),
            None => self.numbers(&values.iter().map(|value| value.to_bits()).collect::<Vec<_>>(), Class::Float64),
        }
    }

    fn integers<T: Copy + Ord + Into<i128>>(self, values: &[T]) -> EncodedColumn {
        self.numbers(values, Class::Integer)
    }

    fn numbers<T: Copy + Ord + Into<i128>>(self, values: &[T], class: impl FnOnce(Domain) -> Class) -> EncodedColumn {
        match Domain::fit(values) {
            Some((domain, numbers)) => self.fitted(class(domain), &numbers, width_for(domain.span)),
            None => {
                let wide: Vec<_> = values.iter().map(|&value| value.into().to_le_bytes()).collect();
                self.strings(Class::WideInteger, &wide.iter().map(|bytes| &bytes[..]).collect::<Vec<_>>(), &wide)
            }
        }
    }

    fn fitted(self, class: Class, numbers: &[u64], width: usize) -> EncodedColumn {
        let plain = NumberPlan::new(numbers);
        let plain_bits = 8 * plain.size_bytes();
        if plain_bits > NARROW_NUMBER_BITS * self.row_count {
            // A dictionary must save a quarter. This is the most entries that can, over every width of code.
            let budget_bits = (plain_bits * 3 / 4).saturating_sub(8 * DICTIONARY_OVERHEAD_BYTES);
            let affordable = |bits: usize| (budget_bits.saturating_sub(bits * self.row_count) / width).min(1 << bits);
            let entries_max = (1..=16).map(affordable).max().unwrap_or(0);
            if let Some(dictionary) = Dictionary::build(numbers, None, entries_max) {
                let rows = NumberPlan::new(&dictionary.codes).write(self.nulls);
                return self.finish(class, None, rows, NumberPlan::new(&dictionary.entries(numbers)).write(None));
            }
        }
        let rows = plain.write(self.nulls);
        self.finish(class, None, rows, Vec::new())
    }

    fn views<T: ByteViewType>(mut self, array: &GenericByteViewArray<T>) -> EncodedColumn {
        let mut values: Vec<&[u8]> = array.bytes_iter().collect();
        for (row, value) in values.iter_mut().enumerate() {
            if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
                *value = &[];
            } else if value.len() >= LARGE_VALUE_BYTES {
                let view = ByteView::from(array.views()[row]);
                let buffer = &array.data_buffers()[view.buffer_index as usize];
                self.large_values.push((row, buffer.slice_with_length(view.offset as usize, value.len())));
                *value = &[];
            }
        }
        if array.lengths().all(|length| length as usize <= INLINE_BYTES) {
            // A short value is wholly in its view, which hashes and compares without a branch.
            self.strings(Class::Bytes, &values, array.views())
        } else {
            self.strings(Class::Bytes, &values, &values)
        }
    }

    /// `keys` are equal where `values` are.
    fn strings(self, class: Class, values: &[&[u8]], keys: &[impl Copy + Eq + Hash]) -> EncodedColumn {
        let size_bytes = |values: &[&[u8]]| values.iter().map(|value| value.len() + 1).sum::<usize>();
        if let Some(dictionary) = Dictionary::build(keys, self.nulls, self.row_count * 7 / 8) {
            let (entries, codes) = (dictionary.entries(values), NumberPlan::new(&dictionary.codes));
            if size_bytes(&entries) + codes.size_bytes() + DICTIONARY_OVERHEAD_BYTES < size_bytes(values) {
                let compressor = Compressor::train(&entries);
                let rows = codes.write(self.nulls);
                let dictionary = write_text_pages(&entries, None, compressor.as_ref());
                return self.finish(class, compressor, rows, dictionary);
            }
        }
        let compressor = Compressor::train(values);
        let rows = write_text_pages(values, self.nulls, compressor.as_ref());
        self.finish(class, compressor, rows, Vec::new())
    }

    fn finish(
        self,
        class: Class,
        compressor: Option<Compressor>,
        rows: Vec<WrittenPage>,
        dictionary: Vec<WrittenPage>,
    ) -> EncodedColumn {
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let flags = flag(self.nulls.is_some(), HAS_NULLS)
            | flag(!dictionary.is_empty(), HAS_DICTIONARY)
            | flag(compressor.is_some(), HAS_SYMBOLS)
            | flag(!self.large_values.is_empty(), HAS_LARGE_VALUES);
        let (mut head, mut pages) = (Vec::new(), Vec::new());
        class.write(flags, self.row_count, &mut head);
        if let Some(compressor) = compressor {
            compressor.write_symbols(&mut head);
        }
        if !self.large_values.is_empty() {
            put_count(&mut head, self.large_values.len());
            let mut next_row = 0;
            for (row, value) in &self.large_values {
                put_count(&mut head, row - next_row);
                put_count(&mut head, value.len());
                next_row = row + 1;
            }
        }
        Stream::write(rows, &mut head, &mut pages);
        if !dictionary.is_empty() {
            put_count(&mut head, dictionary.iter().map(|page| page.row_count).sum());
            Stream::write(dictionary, &mut head, &mut pages);
        }
        EncodedColumn { head, pages, large_values: self.large_values.into_iter().map(|(_, value)| value).collect() }
    }
}
