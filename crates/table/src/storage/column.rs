//! One column of one row group: writing it, and reading it as the type that the column has now.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_schema::DataType;
use coppice_codec::{CodecError, ColumnLayout, ColumnReader, Page, PageSource, RawValue, Tuner, encode_column};
use coppice_store::{Children, Chunk, ChunkWriter, Decoder, Encoder, Malformed, Node};
use coppice_types::{ConvertError, SqlType, Value, convert, convert_array, key, repeat_value};

use super::Summary;
use crate::format::{kind, put_type, read_type};
use crate::shape::{Field, storage_type, stored_alike};
use crate::{ColumnId, Error, Result};

/// A column this small lives in its group's chunk, where it costs no id, index entry or read of its own.
const INLINE_BYTES_MAX: usize = 1024;
/// A smaller column's summary would outweigh it, and is computed when wanted.
const SUMMARY_ROWS_MIN: usize = 256;
/// A lazy clone fetches this many large values at a time.
const LARGE_VALUES_AHEAD: usize = 16;

#[derive(Clone)]
pub(crate) struct StoredColumn {
    pub id: ColumnId,
    pub encoded_bytes: u64,
    ty: SqlType,
    summary: Option<Summary>,
    data: Data,
    layout: OnceLock<Arc<ColumnLayout>>,
}

#[derive(Clone, PartialEq)]
enum Data {
    Inline { head: Buffer, pages: Arc<[Page]> },
    Chunk(Chunk),
}

/// A column's pages as the codec wants them.
struct Pages<'a> {
    data: std::borrow::Cow<'a, Data>,
    tuner: Option<Arc<Tuner>>,
    is_cached: bool,
}

fn from_store(error: coppice_store::Error) -> CodecError {
    CodecError::Source(Arc::new(Error::Store(error)))
}

fn missing_page() -> CodecError {
    CodecError::Source(Arc::new(Malformed("a page is missing")))
}

impl PageSource for Pages<'_> {
    fn pages(&self, range: Range<usize>) -> Result<Vec<Page>, CodecError> {
        match self.data.as_ref() {
            Data::Inline { pages, .. } => pages.get(range).map(<[Page]>::to_vec).ok_or_else(missing_page),
            Data::Chunk(chunk) if self.is_cached => {
                chunk.cached_pages(range, self.tuner.as_deref()).map_err(from_store)
            }
            Data::Chunk(chunk) => chunk.pages(range, self.tuner.as_deref()).map_err(from_store),
        }
    }

    fn page(&self, index: usize) -> Result<Page, CodecError> {
        match self.data.as_ref() {
            Data::Inline { pages, .. } => pages.get(index).cloned().ok_or_else(missing_page),
            Data::Chunk(chunk) if self.is_cached => chunk.cached_page(index).map_err(from_store),
            Data::Chunk(_) => Ok(self.pages(index..index + 1)?.remove(0)),
        }
    }

    fn large_value(&self, index: usize) -> Result<Buffer, CodecError> {
        let Data::Chunk(chunk) = self.data.as_ref() else { return Err(missing_page()) };
        let children = chunk.children().map_err(from_store)?;
        let value = children.get(index).ok_or_else(missing_page)?;
        if value.may_be_borrowed() && !value.is_at_hand().map_err(from_store)? {
            // If this fails, reading the value tells whether that matters.
            let _ = Chunk::fetch_all(children[index..].iter().take(LARGE_VALUES_AHEAD));
        }
        Ok(value.pages(0..1, None).map_err(from_store)?.remove(0))
    }
}

impl StoredColumn {
    pub fn write(field: &Field, array: &dyn Array, writer: &ChunkWriter) -> Result<Self> {
        let encoded = encode_column(array);
        let page_bytes = encoded.head.len() + encoded.pages.iter().map(Vec::len).sum::<usize>();
        let data = if page_bytes <= INLINE_BYTES_MAX && encoded.large_values.is_empty() {
            Data::Inline { head: encoded.head.into(), pages: encoded.pages.into_iter().map(Page::from).collect() }
        } else {
            let large = encoded
                .large_values
                .iter()
                .map(|value| writer.put(vec![kind::LARGE_VALUE], Vec::new(), &[value.as_slice()]));
            let head = [&[kind::COLUMN], encoded.head.as_slice()].concat();
            Data::Chunk(writer.put(head, large.collect::<Result<_, _>>()?, &encoded.pages)?)
        };
        Ok(Self {
            id: field.id,
            encoded_bytes: (page_bytes + encoded.large_values.iter().map(Buffer::len).sum::<usize>()) as u64,
            ty: storage_type(&field.ty),
            summary: (array.len() >= SUMMARY_ROWS_MIN).then(|| Summary::of(array)),
            data,
            layout: OnceLock::new(),
        })
    }

    pub fn put(&self, node: &mut Node) {
        put_type(node.head.word(self.id.0), &self.ty).number(self.encoded_bytes);
        node.head.optional(self.summary.as_ref(), |out, summary| summary.put(out));
        match &self.data {
            Data::Inline { head, pages } => {
                node.head.flag(false).bytes(head).list(pages.iter().map(Page::as_slice), Encoder::bytes)
            }
            Data::Chunk(chunk) => node.child(chunk).flag(true),
        };
    }

    pub fn read(input: &mut Decoder, children: &mut Children, row_count: usize) -> Result<Self, Malformed> {
        let (id, ty, encoded_bytes) = (ColumnId(input.word()?), read_type(input)?, input.number()?);
        let summary = input.optional(|input| Summary::read(input, row_count))?;
        let buffer = |input: &mut Decoder| input.bytes().map(Buffer::from);
        let data = match input.flag()? {
            false => Data::Inline { head: buffer(input)?, pages: input.list(buffer)?.into() },
            true => Data::Chunk(children.one()?),
        };
        Ok(Self { id, encoded_bytes, ty, summary, data, layout: OnceLock::new() })
    }

    /// `None` if it is certainly in this store.
    pub fn borrowable_chunk(&self) -> Option<&Chunk> {
        if let Data::Chunk(chunk) = &self.data { chunk.may_be_borrowed().then_some(chunk) } else { None }
    }

    /// Whether this process has read it before.
    pub fn is_open(&self) -> bool {
        self.layout.get().is_some()
    }

    pub fn holds_same_values(&self, other: &Self) -> bool {
        self.data == other.data && self.ty == other.ty
    }

    /// `None` if it must be computed from the values.
    pub fn summary(&self, ty: &SqlType) -> Option<Summary> {
        self.summary.as_ref().filter(|_| stored_alike(&self.ty, ty)).map(|summary| summary.converted(ty))
    }

    fn layout(&self) -> Result<&Arc<ColumnLayout>, CodecError> {
        if let Some(layout) = self.layout.get() {
            return Ok(layout);
        }
        let layout = match &self.data {
            Data::Inline { head, .. } => ColumnLayout::parse(head)?,
            Data::Chunk(chunk) => ColumnLayout::parse(chunk.head().map_err(from_store)?.get(1..).unwrap_or_default())?,
        };
        Ok(self.layout.get_or_init(|| Arc::new(layout)))
    }

    /// The chunk to blame for bad contents; `group` if the column is inline.
    fn home<'a>(&'a self, group: &'a Chunk) -> &'a Chunk {
        if let Data::Chunk(chunk) = &self.data { chunk } else { group }
    }

    #[inline]
    fn with_raw<R>(&self, row: usize, group: &Chunk, take: impl FnOnce(RawValue) -> R) -> Result<R> {
        let pages = Pages { data: std::borrow::Cow::Borrowed(&self.data), tuner: None, is_cached: true };
        self.layout().and_then(|layout| layout.value(&pages, row, take)).map_err(|error| blame(error, self.home(group)))
    }

    /// One value, through the page cache.
    pub fn value(&self, row: usize, field: &Field, group: &Chunk) -> Result<Value> {
        let is_direct = stored_alike(&self.ty, &field.ty);
        let ty = if is_direct { &field.ty } else { &self.ty };
        let value = self.with_raw(row, group, |raw| match raw {
            RawValue::Null => Some(Value::Null),
            RawValue::Int(number) => Value::from_stored_integer(number, ty),
            RawValue::Float(number) if *ty == SqlType::Float => Some(Value::Float(number as f32)),
            RawValue::Float(number) => Some(Value::Double(number)),
            RawValue::Bytes(bytes) if ty.is_text() => str::from_utf8(bytes).ok().map(Value::from),
            RawValue::Bytes(bytes) => Some(bytes.into()),
        })?;
        let value = value.ok_or_else(|| self.home(group).damaged("a value is not of its column's type"))?;
        if is_direct { Ok(value) } else { convert(value, &field.ty).map_err(|error| misfit(error, self.home(group))) }
    }

    /// Appends one value to a key. A key column is always stored as its type is now.
    pub fn push_key(&self, row: usize, group: &Chunk, out: &mut Vec<u8>) -> Result<()> {
        self.with_raw(row, group, |raw| match raw {
            RawValue::Null => key::push_null(out),
            RawValue::Int(number) => key::push_integer(number, out),
            RawValue::Float(number) => key::push_float(number, out),
            RawValue::Bytes(bytes) => key::push_bytes(bytes, out),
        })
    }

    pub fn reader(&self, field: &Field, group: &Chunk) -> Result<FieldReader> {
        let conversion = (!stored_alike(&self.ty, &field.ty)).then(|| (self.ty.clone(), field.clone()));
        let data_type = match &conversion {
            Some((stored, _)) => stored.arrow(),
            None if field.is_unscaled => DataType::Int64,
            None => field.ty.arrow(),
        };
        // A process that scans only once would pay for filling the cache and gain nothing.
        let is_cached = field.is_cached && self.layout.get().is_some();
        let pages =
            Pages { data: std::borrow::Cow::Owned(self.data.clone()), tuner: Some(field.tuner.clone()), is_cached };
        let home = self.home(group).clone();
        let reader = self.layout().and_then(|layout| ColumnReader::new(layout.clone(), pages, data_type));
        let reader = Box::new(reader.map_err(|error| blame(error, &home))?);
        Ok(FieldReader(Source::Stored { reader, conversion, home }))
    }
}

fn blame(error: CodecError, home: &Chunk) -> Error {
    let ours = if let CodecError::Source(source) = &error { source.downcast_ref::<Error>().cloned() } else { None };
    ours.unwrap_or_else(|| home.damaged(error).into())
}

/// Only a widening leaves stored values as they are, so one that does not convert is damage.
fn misfit(error: ConvertError, home: &Chunk) -> Error {
    home.damaged(error).into()
}

fn as_wanted(values: ArrayRef, field: &Field) -> ArrayRef {
    if !field.is_unscaled {
        return values;
    }
    Arc::new(values.as_primitive::<Decimal128Type>().unary::<_, Int64Type>(|digits| digits as i64))
}

/// Reads one field of one row group.
pub(crate) struct FieldReader(Source);

enum Source {
    Fill(Field),
    Stored { reader: Box<ColumnReader<Pages<'static>>>, conversion: Option<(SqlType, Field)>, home: Chunk },
}

impl FieldReader {
    pub fn of_fill(field: &Field) -> Self {
        Self(Source::Fill(field.clone()))
    }

    pub fn read(&mut self, rows: Range<usize>, selection: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        match &mut self.0 {
            Source::Fill(field) => {
                let row_count = selection.map_or(rows.len(), BooleanBuffer::count_set_bits);
                Ok(as_wanted(repeat_value(&field.fill, &field.ty, row_count), field))
            }
            Source::Stored { reader, conversion, home } => {
                let array = reader.read(rows, selection).map_err(|error| blame(error, home))?;
                let Some((from, to)) = conversion else { return Ok(array) };
                Ok(as_wanted(convert_array(&array, from, &to.ty).map_err(|(_, error)| misfit(error, home))?, to))
            }
        }
    }

    /// Its strings may then have any bytes, so long as they have the right lengths.
    pub fn want_only_lengths(&mut self) {
        if let Source::Stored { reader, conversion: None, .. } = &mut self.0 {
            reader.want_only_lengths();
        }
    }

    /// For a field that will be read more than once.
    pub fn keep_pages(&mut self) {
        if let Source::Stored { reader, .. } = &mut self.0 {
            reader.keep_pages();
        }
    }

    /// Which of all the rows pass `test`, if running it on the distinct values beats running it on `wanted_rows`.
    pub fn filter_distinct(
        &mut self,
        wanted_rows: usize,
        test: &dyn Fn(&ArrayRef) -> Result<BooleanBuffer>,
    ) -> Result<Option<BooleanBuffer>> {
        let Source::Stored { reader, conversion: None, home } = &mut self.0 else { return Ok(None) };
        reader
            .filter_distinct(wanted_rows, &|array| test(array).map_err(|error| CodecError::Source(Arc::new(error))))
            .map_err(|error| blame(error, home))
    }
}
