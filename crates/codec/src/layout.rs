//! A column's head: what its values are and which pages hold them. Also direct access to one value.

use std::cell::Cell;

use arrow_buffer::Buffer;

use crate::error::{CodecError, Result, ensure};
use crate::fsst::SymbolTable;
use crate::input::{Input, put_count};
use crate::numbers::{Decimals, Domain};
use crate::page::{NumberPage, OpenPage, TextPage};
use crate::stream::{PageSource, Stream};
use crate::{COLUMN_ROWS_MAX, LARGE_VALUE_BYTES};

/// The flags of a head's first byte, above the class in its low four bits.
pub(crate) const HAS_NULLS: u8 = 1 << 4;
pub(crate) const HAS_DICTIONARY: u8 = 1 << 5;
pub(crate) const HAS_SYMBOLS: u8 = 1 << 6;
pub(crate) const HAS_LARGE_VALUES: u8 = 1 << 7;

pub(crate) const BAD_CODE: &str = "a code is outside its dictionary";
pub(crate) const BAD_WIDE_INTEGER: &str = "a wide integer is not 16 bytes long";

/// What the stored numbers or strings stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Integer(Domain),
    /// Integers that span more than 64 bits, as strings of 16 bytes.
    WideInteger,
    Float32(Domain),
    Float64(Domain),
    DecimalFloat64(Domain, Decimals),
    Bytes,
}

impl Class {
    /// Writes the start of a head.
    pub fn write(&self, flags: u8, row_count: usize, head: &mut Vec<u8>) {
        let code = match self {
            Self::Integer(_) => 0,
            Self::WideInteger => 1,
            Self::Float32(_) => 2,
            Self::Float64(_) => 3,
            Self::DecimalFloat64(..) => 4,
            Self::Bytes => 5,
        };
        head.push(flags | code);
        put_count(head, row_count);
        if let Some(domain) = self.domain() {
            domain.write(head);
        }
        if let Self::DecimalFloat64(_, decimals) = self {
            put_count(head, decimals.digits.into());
        }
    }

    fn parse(code: u8, input: &mut Input) -> Result<Self> {
        Ok(match code {
            0 => Self::Integer(Domain::parse(input)?),
            1 => Self::WideInteger,
            2 => Self::Float32(Domain::parse(input)?),
            3 => Self::Float64(Domain::parse(input)?),
            4 => Self::DecimalFloat64(
                Domain::parse(input)?,
                Decimals { digits: input.count(Decimals::DIGITS_MAX.into())? as u8 },
            ),
            5 => Self::Bytes,
            code => return Err(CodecError::UnknownCode { what: "column class", code }),
        })
    }

    pub fn domain(&self) -> Option<&Domain> {
        match self {
            Self::Integer(domain) | Self::Float32(domain) | Self::Float64(domain) => Some(domain),
            Self::DecimalFloat64(domain, _) => Some(domain),
            Self::WideInteger | Self::Bytes => None,
        }
    }
}

/// One stored value, borrowed from its page.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RawValue<'a> {
    Null,
    Int(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

#[derive(Debug)]
pub(crate) struct LargeValue {
    pub row: usize,
    size_bytes: usize,
}

/// The parsed head of a column.
#[derive(Debug)]
pub struct ColumnLayout {
    pub(crate) class: Class,
    pub(crate) has_nulls: bool,
    pub(crate) symbols: Option<Box<SymbolTable>>,
    /// In row order. The pages hold an empty string for each.
    pub(crate) large_values: Vec<LargeValue>,
    /// One entry for each row: its value, or with a dictionary its code.
    pub(crate) rows: Stream,
    pub(crate) dictionary: Option<Stream>,
}

impl ColumnLayout {
    pub fn parse(head: &[u8]) -> Result<Self> {
        let mut input = Input(head);
        let tag = input.byte()?;
        let row_count = input.count(COLUMN_ROWS_MAX)?;
        let class = Class::parse(tag & 15, &mut input)?;
        let symbols = if tag & HAS_SYMBOLS != 0 { Some(SymbolTable::parse(&mut input)?) } else { None };
        let mut large_values = Vec::new();
        if tag & HAS_LARGE_VALUES != 0 {
            ensure(matches!(class, Class::Bytes), "a column of numbers has large values")?;
            let mut next_row = 0;
            for _ in 0..input.count(row_count)? {
                let row = next_row + input.count(row_count)?;
                let size_bytes = input.count(u32::MAX as usize)?;
                ensure(row < row_count && size_bytes >= LARGE_VALUE_BYTES, "a large value is out of range")?;
                large_values.push(LargeValue { row, size_bytes });
                next_row = row + 1;
            }
        }
        let rows = Stream::parse(&mut input, row_count, 0)?;
        let mut dictionary = None;
        if tag & HAS_DICTIONARY != 0 {
            let entries = input.count(row_count)?;
            ensure(entries > 0, "a dictionary is empty")?;
            dictionary = Some(Stream::parse(&mut input, entries, rows.end_page())?);
        }
        input.finish()?;
        Ok(Self { class, has_nulls: tag & HAS_NULLS != 0, symbols, large_values, rows, dictionary })
    }

    pub fn row_count(&self) -> usize {
        self.rows.row_count()
    }

    /// How many pages the column has outside its head.
    pub fn page_count(&self) -> usize {
        self.dictionary.as_ref().unwrap_or(&self.rows).end_page()
    }

    pub fn large_value_count(&self) -> usize {
        self.large_values.len()
    }

    /// What this layout weighs in a cache.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>()
            + self.symbols.as_deref().map_or(0, size_of_val)
            + size_of_val(&self.large_values[..])
            + self.rows.memory_bytes()
            + self.dictionary.as_ref().map_or(0, Stream::memory_bytes)
    }

    /// Hands one value to `take`, without decoding its page and without allocating. Strings are not checked for UTF-8.
    pub fn value<R>(&self, source: &dyn PageSource, row: usize, take: impl FnOnce(RawValue<'_>) -> R) -> Result<R> {
        if row >= self.row_count() {
            return Err(CodecError::RowOutOfRange { row, row_count: self.row_count() });
        }
        if let Ok(index) = self.large_values.binary_search_by_key(&row, |large| large.row) {
            return Ok(take(RawValue::Bytes(&self.large_value(source, index)?)));
        }
        let (stream, position) = match &self.dictionary {
            None => (&self.rows, row),
            Some(dictionary) => {
                let Some(code) = self.rows.with_row(source, row, number_in)? else { return Ok(take(RawValue::Null)) };
                ensure(code < dictionary.row_count() as u64, BAD_CODE)?;
                (dictionary, code as usize)
            }
        };
        let Some(domain) = self.class.domain() else {
            return stream.with_row(source, position, |page, row| self.string_in(page, row, take));
        };
        let Some(number) = stream.with_row(source, position, number_in)? else { return Ok(take(RawValue::Null)) };
        let integer = domain.value(number)?;
        Ok(take(match self.class {
            Class::Float32(_) => RawValue::Float(f32::from_bits(integer as u32).into()),
            Class::Float64(_) => RawValue::Float(f64::from_bits(integer as u64)),
            Class::DecimalFloat64(_, decimals) => RawValue::Float(decimals.value(integer as i64)),
            _ => RawValue::Int(integer),
        }))
    }

    fn string_in<R>(&self, page: &OpenPage, row: usize, take: impl FnOnce(RawValue<'_>) -> R) -> Result<R> {
        thread_local! {
            /// Room to expand FSST codes. It is taken out while in use, since `take` may read another value.
            static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
        }
        if !page.validity.is_valid(row) {
            return Ok(take(RawValue::Null));
        }
        let mut scratch = SCRATCH.take();
        let bytes = TextPage::parse(page, self.symbols.as_deref())?.value(row, &mut scratch)?;
        let taken = take(match self.class {
            Class::WideInteger => {
                RawValue::Int(i128::from_le_bytes(bytes.try_into().map_err(|_| CodecError::Damaged(BAD_WIDE_INTEGER))?))
            }
            _ => RawValue::Bytes(bytes),
        });
        SCRATCH.set(scratch);
        Ok(taken)
    }

    pub(crate) fn large_value(&self, source: &dyn PageSource, index: usize) -> Result<Buffer> {
        let value = source.large_value(index)?;
        ensure(value.len() == self.large_values[index].size_bytes, "a large value has the wrong size")?;
        Ok(value)
    }
}

#[inline]
fn number_in(page: &OpenPage, row: usize) -> Result<Option<u64>> {
    Ok(if page.validity.is_valid(row) { Some(NumberPage::parse(page)?.get(row)) } else { None })
}
