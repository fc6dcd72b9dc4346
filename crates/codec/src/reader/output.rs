//! Decodes a stream's values as the Arrow type that a reader was asked for.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray, StringViewArray, make_array};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use coppice_simd::{append_mapped, bounds};

use crate::encode::integer_shape;
use crate::error::{CodecError, Result, ensure};
use crate::lanes::{Lane, with_lane};
use crate::layout::{BAD_CODE, BAD_WIDE_INTEGER, Class, ColumnLayout};
use crate::numbers::Domain;
use crate::stream::StreamRead;
use crate::views::{Views, read_blanks, read_views, view_of_large};

/// An Arrow type that a column is known to be readable as.
pub(super) struct Output {
    data_type: DataType,
    lane_bytes: usize,
    pub blanks_strings: bool,
}

/// The parts of an array of an [`Output`]'s type. Invariant: views are valid for `buffers` and for the type.
#[derive(Clone)]
pub(super) struct Values {
    lanes: Buffer,
    buffers: Arc<[Buffer]>,
    nulls: Option<NullBuffer>,
}

impl Values {
    fn plain<T: Lane>((lanes, nulls): (Vec<T>, Option<NullBuffer>)) -> Self {
        Self { lanes: Buffer::from_vec(lanes), buffers: Arc::default(), nulls }
    }
}

impl Output {
    pub fn new(class: &Class, data_type: DataType) -> Result<Self> {
        let (is_readable, stored) = match class {
            Class::Integer(_) | Class::WideInteger => (integer_shape(&data_type).is_some(), "integers"),
            Class::Float32(_) => (matches!(data_type, DataType::Float32 | DataType::Float64), "floats"),
            Class::Float64(_) | Class::DecimalFloat64(..) => (data_type == DataType::Float64, "doubles"),
            Class::Bytes => (matches!(data_type, DataType::Utf8View | DataType::BinaryView), "strings"),
        };
        let lane_bytes = data_type.primitive_width().unwrap_or(size_of::<u128>());
        if !is_readable {
            return Err(CodecError::WrongType { stored, wanted: data_type });
        }
        if matches!(class, Class::WideInteger) && lane_bytes < size_of::<i128>() {
            return Err(CodecError::WrongType { stored: "integers wider than 64 bits", wanted: data_type });
        }
        if let (Class::Integer(domain), Some((bytes, is_signed))) = (class, integer_shape(&data_type)) {
            let max = i128::MAX >> (128 - 8 * bytes - usize::from(!is_signed));
            let fitting = if is_signed { !max..=max } else { 0..=max };
            if let Some(value) = [domain.min, domain.max()].into_iter().find(|value| !fitting.contains(value)) {
                return Err(CodecError::DoesNotFit { value, wanted: data_type });
            }
        }
        Ok(Self { data_type, lane_bytes, blanks_strings: false })
    }

    fn is_utf8(&self) -> bool {
        self.data_type == DataType::Utf8View
    }

    pub fn decode(&self, layout: &ColumnLayout, read: StreamRead) -> Result<Values> {
        fn numbers<T: Lane>(read: StreamRead, domain: &Domain) -> Result<Values> {
            read.numbers::<T>(domain.scale()).map(Values::plain)
        }
        match &layout.class {
            Class::Float32(domain) if self.data_type == DataType::Float64 => {
                let (floats, nulls) = read.numbers::<u32>(domain.scale())?;
                let mut doubles = Vec::new();
                append_mapped(&floats, &mut doubles, |bits| f64::from(f32::from_bits(bits)).to_bits());
                Ok(Values::plain((doubles, nulls)))
            }
            Class::Integer(domain) | Class::Float32(domain) | Class::Float64(domain) => {
                with_lane!(self.lane_bytes, numbers(read, domain))
            }
            Class::DecimalFloat64(domain, decimals) => {
                let (mut wholes, nulls) = read.numbers(domain.scale())?;
                decimals.restore(&mut wholes);
                Ok(Values::plain((wholes, nulls)))
            }
            Class::WideInteger => {
                let Views { views, buffers, nulls } = read_views(read, layout.symbols.as_deref(), false)?;
                // SAFETY: `read_views` returns valid views.
                let strings = unsafe { BinaryViewArray::new_unchecked(views.into(), buffers, None) };
                let mut integers = Vec::with_capacity(strings.len());
                for bytes in strings.bytes_iter() {
                    integers
                        .push(u128::from_le_bytes(bytes.try_into().or(Err(CodecError::Damaged(BAD_WIDE_INTEGER)))?));
                }
                Ok(Values::plain((integers, nulls)))
            }
            Class::Bytes => {
                let Views { views, buffers, nulls } = match self.blanks_strings {
                    true => read_blanks(read, layout.symbols.as_deref())?,
                    false => read_views(read, layout.symbols.as_deref(), self.is_utf8())?,
                };
                Ok(Values { lanes: Buffer::from_vec(views), buffers: buffers.into(), nulls })
            }
        }
    }

    /// The value of each number of an integer column's `domain`, in order.
    pub fn every_value(&self, domain: &Domain) -> Values {
        fn numbers<T: Lane>(domain: &Domain) -> Values {
            let mut values = Vec::new();
            domain.scale::<T>().append(&Vec::from_iter(0..=domain.span as u32), &mut values);
            Values::plain((values, None))
        }
        with_lane!(self.lane_bytes, numbers(domain))
    }

    /// The entries of `dictionary` at `codes`.
    pub fn gather(&self, dictionary: &Values, codes: &[u16], nulls: Option<NullBuffer>) -> Result<Values> {
        fn lanes<T: Lane>(entries: &Buffer, codes: &[u16]) -> Result<Buffer> {
            let entries = entries.typed_data::<T>();
            check_codes(codes, entries.len())?;
            let mut gathered = Vec::new();
            // SAFETY: every code was just checked.
            append_mapped(codes, &mut gathered, |code| unsafe { *entries.get_unchecked(usize::from(code)) });
            Ok(Buffer::from_vec(gathered))
        }
        let lanes = with_lane!(self.lane_bytes, lanes(&dictionary.lanes, codes))?;
        Ok(Values { lanes, buffers: dictionary.buffers.clone(), nulls })
    }

    /// Puts each large value at its position among strings.
    pub fn insert_large(&self, values: Values, large: Vec<(usize, Buffer)>) -> Result<Values> {
        let (mut views, mut buffers) = (values.lanes.typed_data::<u128>().to_vec(), values.buffers.to_vec());
        for (position, value) in large {
            views[position] = view_of_large(&value, buffers.len(), self.is_utf8())?;
            buffers.push(value);
        }
        Ok(Values { lanes: Buffer::from_vec(views), buffers: buffers.into(), nulls: values.nulls })
    }

    pub fn null(&self) -> ArrayRef {
        arrow_array::new_null_array(&self.data_type, 1)
    }

    pub fn array(&self, Values { lanes, buffers, nulls }: Values) -> ArrayRef {
        match self.data_type {
            DataType::Utf8View => {
                // SAFETY: by the invariant of `Values`; UTF-8 was checked because this is the type.
                Arc::new(unsafe { StringViewArray::new_unchecked(ScalarBuffer::from(lanes), buffers, nulls) })
            }
            DataType::BinaryView => {
                // SAFETY: by the invariant of `Values`.
                Arc::new(unsafe { BinaryViewArray::new_unchecked(ScalarBuffer::from(lanes), buffers, nulls) })
            }
            _ => {
                let data = ArrayData::builder(self.data_type.clone()).len(lanes.len() / self.lane_bytes);
                make_array(data.add_buffer(lanes).nulls(nulls).build().expect("one lane and one bit for each row"))
            }
        }
    }
}

pub(super) fn check_codes(codes: &[u16], entry_count: usize) -> Result<()> {
    ensure(bounds(codes).is_none_or(|(_, max)| usize::from(max) < entry_count), BAD_CODE)
}
