//! Blocks to Arrow arrays.

use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer, ScalarBuffer, i256};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use arrow_select::take::{TakeOptions, take};

use crate::frames::unframed;
use crate::input::Input;
use crate::write::{DICTIONARY_VERSION, HAS_OWN_DICTIONARY};
use crate::{Error, Result, Type, ensure, strings};

/// Of a column's name or its type's. An enum's type lists its labels.
const NAME_BYTES_MAX: usize = 4 << 20;
const COLUMNS_MAX: usize = 1 << 16;
const NEEDS_SHARED_DICTIONARY: usize = 1 << 8;

pub struct Reader {
    input: Input,
    string_bytes_max: usize,
}

pub struct Block {
    pub row_count: usize,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub type_name: String,
    /// `None` if they were not wanted, or are arrays, maps or tuples. Strings are text in the blocks where all are UTF-8.
    pub values: Option<ArrayRef>,
}

impl Reader {
    pub fn new(source: impl Read + Send + 'static, string_bytes_max: usize) -> Result<Self> {
        Ok(Self { input: unframed(Input::new(source))?, string_bytes_max })
    }

    /// `is_wanted` is asked about each column's position.
    pub fn next_block(&mut self, is_wanted: impl Fn(usize) -> bool) -> Result<Option<Block>> {
        if self.input.peek(1)?.is_empty() {
            return Ok(None);
        }
        self.input.start_block();
        let (column_count, row_count) = (self.input.varint()?, self.input.varint()?);
        ensure(column_count <= COLUMNS_MAX && (column_count > 0 || row_count == 0), "it does not start with a block")?;
        let columns = (0..column_count).map(|position| self.column(row_count, is_wanted(position)));
        Ok(Some(Block { row_count, columns: columns.collect::<Result<_>>()? }))
    }

    fn column(&mut self, row_count: usize, is_wanted: bool) -> Result<Column> {
        let (name, type_name) = (self.name()?, self.name()?);
        let Some(ty) = Type::parse(&type_name) else {
            ensure(type_name.starts_with(|first: char| first.is_ascii_uppercase()), "a column has no type")?;
            return Err(Error::UnknownType { column: name, found: type_name });
        };
        if row_count > 0 {
            self.prefix(&ty)?;
        }
        let values = match is_wanted && !ty.is_nested() {
            true => self.values(&ty, row_count, None).map(Some),
            false => self.skip(&ty, row_count).map(|()| None),
        };
        match values {
            Err(Error::StringTooLong { row, .. }) => Err(Error::StringTooLong { column: name, row }),
            values => Ok(Column { name, type_name, values: values? }),
        }
    }

    fn name(&mut self) -> Result<String> {
        const PROBLEM: &str = "a column's name or type is not text";
        let length = self.input.varint()?;
        ensure(length <= NAME_BYTES_MAX, PROBLEM)?;
        self.input.charge(length, 1)?;
        str::from_utf8(self.input.take(length)?).map(str::to_owned).map_err(|_| Error::Damaged(PROBLEM))
    }

    /// The version of each dictionary in a column comes before all its values.
    fn prefix(&mut self, ty: &Type) -> Result<()> {
        match ty {
            Type::LowCardinality(_) => {
                ensure(self.input.word()? == DICTIONARY_VERSION, "a dictionary is of a new kind")
            }
            _ => ty.children().iter().try_for_each(|child| self.prefix(child)),
        }
    }

    fn skip(&mut self, ty: &Type, count: usize) -> Result<()> {
        match (ty, ty.width()) {
            _ if count == 0 => Ok(()),
            (_, Some(width)) => self.input.pass(count.saturating_mul(width), |_| ()),
            (Type::String, _) => strings::skip(&mut self.input, count),
            (Type::Nullable(values), _) => self.skip(&Type::Bool, count).and_then(|()| self.skip(values, count)),
            (Type::LowCardinality(values), _) => self.dictionary_coded(values, count).map(drop),
            (Type::Array(items), _) => {
                self.input.pass((count - 1).saturating_mul(8), |_| ())?;
                let last_end = self.input.word()?;
                self.skip(items, last_end)
            }
            _ => ty.children().iter().try_for_each(|field| self.skip(field, count)),
        }
    }

    fn values(&mut self, ty: &Type, count: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match (ty, ty.width(), &nulls) {
            (_, Some(width), _) => {
                if width > self.string_bytes_max {
                    return Err(Error::StringTooLong { column: String::new(), row: 0 });
                }
                // No value takes more than a wide decimal does, beside its own bytes.
                self.input.charge(count, size_of::<i256>())?;
                fixed_width(ty, self.input.values(count, width)?, nulls)
            }
            (Type::String, ..) => strings::read(&mut self.input, count, nulls, self.string_bytes_max),
            (Type::Nullable(values), _, None) => {
                let flags = self.input.values(count, 1)?;
                let valid = NullBuffer::new(BooleanBuffer::collect_bool(count, |row| flags[row] == 0));
                self.values(values, count, Some(valid))
            }
            (Type::LowCardinality(values), _, None) => self.dictionary_coded(values, count),
            _ => Err(Error::Damaged("a type is nested in a way that ClickHouse forbids")),
        }
    }

    fn dictionary_coded(&mut self, ty: &Type, count: usize) -> Result<ArrayRef> {
        if count == 0 {
            return self.values(ty, 0, None);
        }
        let (flags, entry_count) = (self.input.word()?, self.input.word()?);
        let is_plain = flags & (HAS_OWN_DICTIONARY | NEEDS_SHARED_DICTIONARY) == HAS_OWN_DICTIONARY;
        ensure(is_plain && flags & 0xff < 4, "a dictionary is of a new kind")?;
        self.input.charge(entry_count.saturating_add(count), size_of::<i256>())?;
        let entries = match ty {
            // The first entry stands for NULL.
            Type::Nullable(values) => {
                let valid = BooleanBuffer::collect_bool(entry_count, |entry| entry > 0);
                self.values(values, entry_count, Some(valid.into()))?
            }
            _ => self.values(ty, entry_count, None)?,
        };
        ensure(self.input.word()? == count, "a dictionary's codes are not as many as the rows")?;
        let codes = self.values(&Type::Int { bits: 8 << (flags & 0xff), is_signed: false }, count, None)?;
        let highest = cast(&codes, &DataType::UInt64)?.as_primitive::<UInt64Type>().values().iter().copied().max();
        ensure(highest < Some(entry_count as u64), "a code is not in its dictionary")?;
        Ok(take(&entries, &codes, Some(TakeOptions { check_bounds: false }))?)
    }
}

fn fixed_width(ty: &Type, bytes: Buffer, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let column = Fixed { bytes, nulls };
    Ok(match *ty {
        Type::Nothing => Arc::new(NullArray::new(column.bytes.len())),
        Type::Bool => {
            let truths = BooleanBuffer::collect_bool(column.bytes.len(), |row| column.bytes[row] != 0);
            Arc::new(BooleanArray::new(truths, column.nulls))
        }
        Type::Int { bits: 8, is_signed: true } => column.same::<Int8Type>(),
        Type::Int { bits: 16, is_signed: true } => column.same::<Int16Type>(),
        Type::Int { bits: 32, is_signed: true } => column.same::<Int32Type>(),
        Type::Int { bits: 64, is_signed: true } => column.same::<Int64Type>(),
        Type::Int { bits: 8, .. } => column.same::<UInt8Type>(),
        Type::Int { bits: 16, .. } => column.same::<UInt16Type>(),
        Type::Int { bits: 32, .. } => column.same::<UInt32Type>(),
        Type::Int { bits: 64, .. } => column.same::<UInt64Type>(),
        Type::Int { bits, is_signed } => {
            let numbers = match (bits, is_signed) {
                (128, true) => column.mapped::<_, Decimal256Type>(i256::from_i128),
                (128, false) => column.mapped(|number: u128| i256::from_parts(number, 0)),
                // Half of the unsigned range is beyond every Arrow type, and must not pass for negative.
                _ => column.mapped(|number: i256| if number.is_negative() && !is_signed { i256::MAX } else { number }),
            };
            Arc::new(numbers.with_precision_and_scale(76, 0)?)
        }
        Type::BFloat16 => Arc::new(column.mapped::<_, Float32Type>(|high: u16| f32::from_bits(u32::from(high) << 16))),
        Type::Float32 => column.same::<Float32Type>(),
        Type::Float64 => column.same::<Float64Type>(),
        Type::Decimal { precision, scale } => {
            let unscaled = match ty.width() {
                Some(4) => column.mapped::<i32, Decimal128Type>(i128::from),
                Some(8) => column.mapped::<i64, _>(i128::from),
                Some(16) => column.typed(),
                _ => {
                    let unscaled = column.typed::<Decimal256Type>();
                    return Ok(Arc::new(unscaled.with_precision_and_scale(precision, scale as i8)?));
                }
            };
            Arc::new(unscaled.with_precision_and_scale(precision, scale as i8)?)
        }
        Type::Date => Arc::new(column.mapped::<u16, Date32Type>(i32::from)),
        Type::Date32 => column.same::<Date32Type>(),
        Type::DateTime => Arc::new(column.mapped::<u32, TimestampSecondType>(i64::from)),
        Type::Time => Arc::new(column.mapped::<i32, DurationSecondType>(i64::from)),
        Type::DateTime64(digits) => column.ticks(digits, |unit| DataType::Timestamp(unit, None))?,
        Type::Time64(digits) => column.ticks(digits, DataType::Duration)?,
        Type::FixedString(length) => {
            let bytes = FixedSizeBinaryArray::try_new(length as i32, column.bytes, column.nulls)?;
            let bytes = BinaryViewArray::from_iter(bytes.iter());
            bytes.clone().to_string_view().map_or_else(|_| Arc::new(bytes) as ArrayRef, |text| Arc::new(text))
        }
        Type::Enum { bits, ref labels } => {
            let numbers = if bits == 8 { column.mapped::<i8, Int16Type>(i16::from) } else { column.typed() };
            let position = |number| labels.binary_search_by_key(&number, |(number, _)| *number).ok();
            let positions = numbers.unary_opt::<_, UInt32Type>(|number| position(number).map(|at| at as u32));
            ensure(positions.null_count() == numbers.null_count(), "a number is not in its enum")?;
            take(&StringViewArray::from_iter_values(labels.iter().map(|(_, label)| label)), &positions, None)?
        }
        Type::Uuid => column.shown(|halves: u128| uuid::Uuid::from_u128(halves.rotate_left(64))),
        Type::Ipv4 => column.shown(Ipv4Addr::from_bits),
        Type::Ipv6 => column.shown(|bits: u128| Ipv6Addr::from(bits.to_le_bytes())),
        _ => unreachable!("{ty:?} has no fixed width"),
    })
}

/// Values of one width, which are little-endian as Arrow's are.
struct Fixed {
    bytes: Buffer,
    nulls: Option<NullBuffer>,
}

impl Fixed {
    fn typed<T: ArrowPrimitiveType>(self) -> PrimitiveArray<T> {
        PrimitiveArray::new(self.bytes.into(), self.nulls)
    }

    fn same<T: ArrowPrimitiveType>(self) -> ArrayRef {
        Arc::new(self.typed::<T>())
    }

    fn mapped<N: ArrowNativeType, T: ArrowPrimitiveType>(self, map: impl Fn(N) -> T::Native) -> PrimitiveArray<T> {
        PrimitiveArray::new(ScalarBuffer::<N>::from(self.bytes).iter().copied().map(map).collect(), self.nulls)
    }

    /// Counts of a tenth to the power of `digits` of a second, in the coarsest unit that holds them.
    fn ticks(self, digits: u8, data_type: impl Fn(TimeUnit) -> DataType) -> Result<ArrayRef> {
        use TimeUnit::*;
        let unit = [Second, Millisecond, Microsecond, Nanosecond][usize::from(digits.div_ceil(3))];
        let (factor, ticks) = (10_i64.pow((digits.next_multiple_of(3) - digits).into()), self.typed::<Int64Type>());
        let ticks = ticks.try_unary::<_, Int64Type, _>(|ticks| ticks.mul_checked(factor));
        Ok(cast(&ticks.map_err(|_| Error::Damaged("a time is too far off for its digits"))?, &data_type(unit))?)
    }

    fn shown<N: ArrowNativeType, S: ToString>(self, show: impl Fn(N) -> S) -> ArrayRef {
        let is_valid = |row| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let values = self.bytes.typed_data::<N>().iter().enumerate();
        Arc::new(StringViewArray::from_iter(values.map(|(row, bits)| is_valid(row).then(|| show(*bits).to_string()))))
    }
}
