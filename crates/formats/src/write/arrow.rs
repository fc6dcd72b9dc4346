//! Parquet and Arrow's IPC formats, whose libraries take record batches.

use std::error::Error;
use std::io;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{BatchEncoder, OutputColumn};
use crate::Format;

const GROUP_ROWS: usize = 128 << 10;

type Failure = Box<dyn Error + Send + Sync>;

pub(super) struct ArrowEncoder {
    library: Library,
    schema: SchemaRef,
}

enum Library {
    Parquet(Box<ArrowWriter<Vec<u8>>>),
    File(FileWriter<Vec<u8>>),
    Stream(StreamWriter<Vec<u8>>),
}

impl ArrowEncoder {
    pub(super) fn new(format: Format, columns: &[OutputColumn]) -> io::Result<Self> {
        // Many readers of Arrow files know no views, and a view would bring along every string of its page.
        let held_as = |data_type| match data_type {
            DataType::Utf8View => DataType::LargeUtf8,
            DataType::BinaryView => DataType::LargeBinary,
            other => other,
        };
        let field = |column: &OutputColumn| Field::new(&column.name, held_as(column.ty.arrow()), column.nullable);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        Ok(Self { library: Library::new(format, &schema).map_err(io::Error::other)?, schema })
    }
}

impl Library {
    fn new(format: Format, schema: &SchemaRef) -> Result<Self, Failure> {
        Ok(match format {
            Format::Arrow => Self::File(FileWriter::try_new(Vec::new(), schema)?),
            Format::ArrowStream => Self::Stream(StreamWriter::try_new(Vec::new(), schema)?),
            _ => {
                let properties = WriterProperties::builder()
                    .set_compression(Compression::SNAPPY)
                    .set_max_row_group_row_count(Some(GROUP_ROWS));
                Self::Parquet(ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?.into())
            }
        })
    }

    fn write(&mut self, schema: &SchemaRef, columns: &[ArrayRef]) -> Result<(), Failure> {
        let held = columns.iter().zip(schema.fields()).map(|(array, field)| arrow_cast::cast(array, field.data_type()));
        let batch = RecordBatch::try_new(schema.clone(), held.collect::<Result<_, _>>()?)?;
        match self {
            Self::Parquet(writer) => Ok(writer.write(&batch)?),
            Self::File(writer) => Ok(writer.write(&batch)?),
            Self::Stream(writer) => Ok(writer.write(&batch)?),
        }
    }

    fn finish(&mut self) -> Result<(), Failure> {
        match self {
            Self::Parquet(writer) => Ok(writer.finish().map(drop)?),
            Self::File(writer) => Ok(writer.finish()?),
            Self::Stream(writer) => Ok(writer.finish()?),
        }
    }

    fn written(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Parquet(writer) => writer.inner_mut(),
            Self::File(writer) => writer.get_mut(),
            Self::Stream(writer) => writer.get_mut(),
        }
    }
}

impl BatchEncoder for ArrowEncoder {
    fn batch(&mut self, columns: &[ArrayRef], _: usize, out: &mut Vec<u8>) -> io::Result<()> {
        self.library.write(&self.schema, columns).map(|()| out.append(self.library.written())).map_err(io::Error::other)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.library.finish().map(|()| out.append(self.library.written())).map_err(io::Error::other)
    }
}
