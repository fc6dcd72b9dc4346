//! Arrow's IPC files and streams, a record batch to a thread.
//!
//! The library's own readers allocate whatever a message claims. So we find the messages and weigh them, and the library
//! decodes each.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{convert, root_as_footer, root_as_message};
use arrow_schema::{ArrowError, SchemaRef};

use super::{Batch, Heading, TypedFile};
use crate::ReadError;
use crate::read::guard::guarded;
use crate::read::input::{Cursor, Input};
use crate::read::{Parts, ROW_BYTES_MAX, pipeline};

const FORMAT: &str = "Arrow";
const FILE_MARK: &[u8; 6] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xff; 4];
const BATCH_BYTES_MAX: u64 = 4 << 30;
const BATCH_ROWS_MAX: u64 = 1 << 31;

type Dictionaries = HashMap<i64, ArrayRef>;

pub(super) struct IpcFile {
    input: Input,
    schema: SchemaRef,
    headings: Vec<Heading>,
    /// Dictionaries and batches, in the order that they apply.
    messages: Vec<Arc<Message>>,
}

struct Message {
    metadata: Vec<u8>,
    body_offset: u64,
    body_bytes: usize,
    /// `None` unless it is a batch of the table's rows.
    row_count: Option<u64>,
}

fn damaged(problem: &str) -> ReadError {
    ReadError::damaged(FORMAT, problem)
}

impl Message {
    /// `None` at the end of a stream.
    fn at(file: &Cursor, mut offset: u64) -> Result<Option<Self>, ReadError> {
        let read = |offset, count| guarded(FORMAT, || file.bytes_at(offset, count));
        if offset == file.length {
            return Ok(None);
        }
        if read(offset, 4)? == CONTINUATION {
            offset += 4;
        }
        let length = u32::from_le_bytes(read(offset, 4)?.try_into().expect("four bytes were read"));
        if length == 0 {
            return Ok(None);
        }
        let metadata = read(offset + 4, length as usize)?;
        let message = root_as_message(&metadata).map_err(|_| damaged("a message is malformed"))?;
        let (body_offset, body_bytes) = (offset + 4 + u64::from(length), message.bodyLength() as u64);
        let row_count = message.header_as_record_batch().map(|batch| batch.length() as u64);
        if body_offset.saturating_add(body_bytes) > file.length {
            return Err(damaged("it is cut short"));
        } else if row_count > Some(BATCH_ROWS_MAX) {
            return Err(ReadError::TooLarge(format!("a batch has more than {BATCH_ROWS_MAX} rows")));
        }
        Ok(Some(Self { metadata, body_offset, body_bytes: body_bytes as usize, row_count }))
    }

    fn header(&self) -> arrow_ipc::Message<'_> {
        root_as_message(&self.metadata).expect("it was verified when it was found")
    }

    /// Refuses a body that says it expands beyond our limits.
    fn body(&self, file: &Cursor, batch: arrow_ipc::RecordBatch<'_>) -> Result<Buffer, ReadError> {
        let body = file.bytes_at(self.body_offset, self.body_bytes)?;
        let claim = |buffer: &arrow_ipc::Buffer| {
            let prefix = body.get(buffer.offset() as usize..)?.first_chunk().filter(|_| buffer.length() > 0)?;
            u64::try_from(i64::from_le_bytes(*prefix)).ok()
        };
        let buffers = batch.buffers().filter(|_| batch.compression().is_some());
        let expanded = buffers.into_iter().flatten().filter_map(claim).fold(0, u64::saturating_add);
        if expanded > BATCH_BYTES_MAX.min((batch.length().max(1) as u64).saturating_mul(ROW_BYTES_MAX as u64)) {
            let (batch, row) = (BATCH_BYTES_MAX >> 30, ROW_BYTES_MAX >> 20);
            return Err(ReadError::TooLarge(format!("a batch expands to more than {batch} GiB, or {row} MiB a row")));
        }
        Ok(Buffer::from_vec(body))
    }
}

impl IpcFile {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        let file = input.cursor()?;
        let (schema, messages) = match file.bytes_at(0, FILE_MARK.len()) {
            Ok(start) if start == FILE_MARK => from_footer(&file)?,
            _ => from_stream(&file)?,
        };
        let headings = schema.fields().iter().map(|field| Heading::of(field)).collect();
        Ok(Self { input, schema, headings, messages: messages.into_iter().map(Arc::new).collect() })
    }

    fn add_dictionary(&self, file: &Cursor, message: &Message, to: &mut Arc<Dictionaries>) -> Result<(), ReadError> {
        let header = message.header();
        let dictionary = header.header_as_dictionary_batch().and_then(|found| Some((found, found.data()?)));
        let (dictionary, values) = dictionary.ok_or_else(|| damaged("a message is neither rows nor a dictionary"))?;
        let body = message.body(file, values)?;
        guarded(FORMAT, || read_dictionary(&body, dictionary, &self.schema, Arc::make_mut(to), &header.version()))
    }

    fn columns(
        &self,
        file: &Cursor,
        message: &Message,
        dictionaries: &Dictionaries,
        positions: &[usize],
    ) -> Result<Vec<ArrayRef>, ReadError> {
        let header = message.header();
        let batch = header.header_as_record_batch().expect("it has a count of rows");
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let body = message.body(file, batch)?;
        let decode =
            || read_record_batch(&body, batch, self.schema.clone(), dictionaries, Some(positions), &header.version());
        Ok(guarded(FORMAT, decode)?.into_parts().1)
    }
}

fn schema_of(found: Option<arrow_ipc::Schema<'_>>) -> Result<SchemaRef, ReadError> {
    let found = found.filter(|schema| schema.endianness().equals_to_target_endianness());
    let found = found.ok_or_else(|| damaged("it has no schema, or is big-endian"))?;
    guarded(FORMAT, || Ok::<_, ArrowError>(convert::fb_to_schema(found).into()))
}

fn from_stream(file: &Cursor) -> Result<(SchemaRef, Vec<Message>), ReadError> {
    let (mut messages, mut offset) = (Vec::new(), 0);
    while let Some(message) = Message::at(file, offset)? {
        offset = message.body_offset + message.body_bytes as u64;
        messages.push(message);
    }
    let schema = schema_of(messages.first().ok_or(ReadError::Empty)?.header().header_as_schema())?;
    Ok((schema, messages.split_off(1)))
}

fn from_footer(file: &Cursor) -> Result<(SchemaRef, Vec<Message>), ReadError> {
    let footer = guarded(FORMAT, || {
        let end = file.length.saturating_sub(10);
        let length = arrow_ipc::reader::read_footer_length(file.bytes_at(end, 10)?.try_into().expect("ten were read"))?;
        Ok::<_, ArrowError>(file.bytes_at(end.saturating_sub(length as u64), length)?)
    })?;
    let footer = root_as_footer(&footer).map_err(|_| damaged("its footer is malformed"))?;
    let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
    let message = |block: &arrow_ipc::Block| {
        Message::at(file, block.offset() as u64)?.ok_or_else(|| damaged("its footer lists a batch that is not there"))
    };
    Ok((schema_of(footer.schema())?, blocks.map(message).collect::<Result<_, _>>()?))
}

impl TypedFile for IpcFile {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn estimated_rows(&self) -> u64 {
        self.messages.iter().filter_map(|message| message.row_count).sum()
    }

    fn parts(self: Arc<Self>, positions: Vec<usize>) -> Result<Parts<Batch>, ReadError> {
        let (file, mut dictionaries, mut total) = (self.input.cursor()?, Arc::<Dictionaries>::default(), 0);
        Ok(Box::new(self.messages.clone().into_iter().filter_map(move |message| {
            let Some(row_count) = message.row_count else {
                return self.add_dictionary(&file, &message, &mut dictionaries).err().map(pipeline::failed);
            };
            self.input.report_progress(message.body_offset, file.length);
            let (ipc, file, dictionaries, positions) =
                (self.clone(), file.clone(), dictionaries.clone(), positions.clone());
            let rows_before = total;
            total += row_count;
            Some(pipeline::deferred(move || {
                let columns = ipc.columns(&file, &message, &dictionaries, &positions)?;
                Ok(Batch::slices(columns, rows_before, row_count as usize))
            }))
        })))
    }
}
