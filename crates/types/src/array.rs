//! Values in and out of Arrow arrays.

use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, BooleanBuilder, Float32Builder, Float64Builder, StringViewBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, NullArray, PrimitiveArray, new_null_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;

use crate::{ConvertError, Decimal, SqlType, Value, convert};

/// One value of an array whose type is some `SqlType::arrow`.
pub fn value_at(array: &dyn Array, row: usize) -> Value {
    if array.is_null(row) {
        return Value::Null;
    }
    match array.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int8 => Value::Int(array.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => Value::Int(array.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => Value::Int(array.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Value::Int(array.as_primitive::<Int64Type>().value(row)),
        DataType::UInt8 => Value::UInt(array.as_primitive::<UInt8Type>().value(row).into()),
        DataType::UInt16 => Value::UInt(array.as_primitive::<UInt16Type>().value(row).into()),
        DataType::UInt32 => Value::UInt(array.as_primitive::<UInt32Type>().value(row).into()),
        DataType::UInt64 => Value::UInt(array.as_primitive::<UInt64Type>().value(row)),
        DataType::Float32 => Value::Float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Value::Double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(_, scale) => {
            Decimal::new(array.as_primitive::<Decimal128Type>().value(row), *scale as u8).into()
        }
        DataType::Date32 => Value::Date(array.as_primitive::<Date32Type>().value(row)),
        DataType::Duration(_) => Value::Time(array.as_primitive::<DurationMicrosecondType>().value(row)),
        DataType::Timestamp(..) => Value::DateTime(array.as_primitive::<TimestampMicrosecondType>().value(row)),
        DataType::Utf8View => array.as_string_view().value(row).into(),
        DataType::BinaryView => array.as_binary_view().value(row).into(),
        other => panic!("{other} is the Arrow type of no SQL type"),
    }
}

/// Collects values of one type into an array.
pub struct ColumnBuilder {
    data_type: DataType,
    values: Values,
}

enum Values {
    Nulls(usize),
    Truths(BooleanBuilder),
    Integers(Vec<i64>, NullBufferBuilder),
    Decimals(Vec<i128>, NullBufferBuilder),
    Floats(Float32Builder),
    Doubles(Float64Builder),
    Texts(StringViewBuilder),
    Bytes(BinaryViewBuilder),
}

impl ColumnBuilder {
    pub fn new(ty: &SqlType, capacity: usize) -> Self {
        let data_type = ty.arrow();
        let values = match data_type {
            DataType::Null => Values::Nulls(0),
            DataType::Boolean => Values::Truths(BooleanBuilder::with_capacity(capacity)),
            DataType::Float32 => Values::Floats(Float32Builder::with_capacity(capacity)),
            DataType::Float64 => Values::Doubles(Float64Builder::with_capacity(capacity)),
            DataType::Decimal128(..) => {
                Values::Decimals(Vec::with_capacity(capacity), NullBufferBuilder::new(capacity))
            }
            DataType::Utf8View => Values::Texts(StringViewBuilder::with_capacity(capacity)),
            DataType::BinaryView => Values::Bytes(BinaryViewBuilder::with_capacity(capacity)),
            _ => Values::Integers(Vec::with_capacity(capacity), NullBufferBuilder::new(capacity)),
        };
        Self { data_type, values }
    }

    /// The array of `values`, which are all of type `ty`.
    pub fn collect<'a>(ty: &SqlType, values: impl IntoIterator<Item = &'a Value>) -> ArrayRef {
        let values = values.into_iter();
        let mut builder = Self::new(ty, values.size_hint().0);
        values.for_each(|value| builder.push(value));
        builder.finish()
    }

    /// # Panics
    /// If the value is not of the builder's type.
    #[inline]
    pub fn push(&mut self, value: &Value) {
        match (&mut self.values, value) {
            (Values::Integers(numbers, nulls), Value::Int(number) | Value::Time(number) | Value::DateTime(number)) => {
                numbers.push(*number);
                nulls.append_non_null();
            }
            (Values::Integers(numbers, nulls), Value::UInt(_) | Value::Date(_) | Value::Null) => {
                numbers.push(value.stored_integer().unwrap_or(0) as i64);
                nulls.append(!value.is_null());
            }
            (Values::Decimals(numbers, nulls), Value::Decimal(_) | Value::Null) => {
                numbers.push(value.stored_integer().unwrap_or(0));
                nulls.append(!value.is_null());
            }
            (Values::Nulls(count), Value::Null) => *count += 1,
            (Values::Truths(truths), Value::Int(number)) => truths.append_value(*number != 0),
            (Values::Floats(numbers), Value::Float(number)) => numbers.append_value(*number),
            (Values::Doubles(numbers), Value::Double(number)) => numbers.append_value(*number),
            (Values::Texts(texts), Value::Text(text)) => texts.append_value(text),
            (Values::Bytes(blobs), Value::Bytes(bytes)) => blobs.append_value(bytes),
            (Values::Truths(truths), Value::Null) => truths.append_null(),
            (Values::Floats(numbers), Value::Null) => numbers.append_null(),
            (Values::Doubles(numbers), Value::Null) => numbers.append_null(),
            (Values::Texts(texts), Value::Null) => texts.append_null(),
            (Values::Bytes(blobs), Value::Null) => blobs.append_null(),
            _ => panic!("{value:?} pushed to a column of {}", self.data_type),
        }
    }

    pub fn finish(self) -> ArrayRef {
        fn narrowed<T: ArrowPrimitiveType>(
            numbers: Vec<i64>,
            nulls: Option<NullBuffer>,
            narrow: impl Fn(i64) -> T::Native,
        ) -> ArrayRef {
            Arc::new(PrimitiveArray::<T>::new(numbers.into_iter().map(narrow).collect(), nulls))
        }
        match self.values {
            Values::Nulls(count) => Arc::new(NullArray::new(count)),
            Values::Truths(mut truths) => Arc::new(truths.finish()),
            Values::Floats(mut numbers) => Arc::new(numbers.finish()),
            Values::Doubles(mut numbers) => Arc::new(numbers.finish()),
            Values::Texts(mut texts) => Arc::new(texts.finish()),
            Values::Bytes(mut blobs) => Arc::new(blobs.finish()),
            Values::Decimals(numbers, mut nulls) => Arc::new(
                PrimitiveArray::<Decimal128Type>::new(numbers.into(), nulls.finish()).with_data_type(self.data_type),
            ),
            Values::Integers(numbers, mut nulls) => {
                let nulls = nulls.finish();
                match self.data_type {
                    DataType::Int8 => narrowed::<Int8Type>(numbers, nulls, |number| number as i8),
                    DataType::Int16 => narrowed::<Int16Type>(numbers, nulls, |number| number as i16),
                    DataType::Int32 => narrowed::<Int32Type>(numbers, nulls, |number| number as i32),
                    DataType::UInt8 => narrowed::<UInt8Type>(numbers, nulls, |number| number as u8),
                    DataType::UInt16 => narrowed::<UInt16Type>(numbers, nulls, |number| number as u16),
                    DataType::UInt32 => narrowed::<UInt32Type>(numbers, nulls, |number| number as u32),
                    DataType::UInt64 => narrowed::<UInt64Type>(numbers, nulls, |number| number as u64),
                    DataType::Date32 => narrowed::<Date32Type>(numbers, nulls, |number| number as i32),
                    DataType::Duration(_) => narrowed::<DurationMicrosecondType>(numbers, nulls, |number| number),
                    DataType::Timestamp(..) => narrowed::<TimestampMicrosecondType>(numbers, nulls, |number| number),
                    _ => narrowed::<Int64Type>(numbers, nulls, |number| number),
                }
            }
        }
    }
}

/// An array that holds `value` `count` times.
pub fn repeat_value(value: &Value, ty: &SqlType, count: usize) -> ArrayRef {
    if value.is_null() {
        return new_null_array(&ty.arrow(), count);
    }
    ColumnBuilder::collect(ty, std::iter::repeat_n(value, count))
}

/// `convert` for a whole array. The error comes with the first row that does not fit.
pub fn convert_array(array: &ArrayRef, from: &SqlType, to: &SqlType) -> Result<ArrayRef, (usize, ConvertError)> {
    if array.data_type() == &to.arrow() && (from.widens_to(to) || fits_unchanged(array.as_ref(), to)) {
        return Ok(array.clone());
    }
    let mut converted = ColumnBuilder::new(to, array.len());
    for row in 0..array.len() {
        converted.push(&convert(value_at(array.as_ref(), row), to).map_err(|error| (row, error))?);
    }
    Ok(converted.finish())
}

/// A quick proof for the common case of text well within its limit.
fn fits_unchanged(array: &dyn Array, to: &SqlType) -> bool {
    let bytes_max = match to {
        SqlType::VarChar(characters) => *characters as usize,
        SqlType::Text(size) => size.max_bytes(),
        _ => return false,
    };
    array.as_string_view().lengths().all(|length| length as usize <= bytes_max)
}
