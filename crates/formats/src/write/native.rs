//! ClickHouse's Native format, a block for each batch.

use std::io;

use arrow_array::{ArrayRef, new_empty_array};
use arrow_schema::DataType;
use coppice_native::{Heading, Type, write_block, write_frames};
use coppice_types::{Decimal, SqlType};

use super::{BatchEncoder, FrameCompression, OutputColumn};

pub(super) struct NativeEncoder {
    headings: Vec<Heading>,
    frames: Option<FrameCompression>,
    has_block: bool,
}

impl NativeEncoder {
    pub(super) fn new(columns: &[OutputColumn], frames: Option<FrameCompression>) -> Self {
        let heading = |column: &OutputColumn| Heading { name: column.name.clone(), ty: native_type(column) };
        Self { headings: columns.iter().map(heading).collect(), frames, has_block: false }
    }
}

fn native_type(OutputColumn { ty, nullable, .. }: &OutputColumn) -> Type {
    let values = match *ty {
        SqlType::Null => return Type::Nullable(Type::Nothing.into()),
        SqlType::Truth => Type::Bool,
        SqlType::Float => Type::Float32,
        SqlType::Double => Type::Float64,
        SqlType::Decimal { precision, scale } => Type::Decimal { precision: precision.min(Decimal::DIGITS_MAX), scale },
        SqlType::Date => Type::Date32,
        SqlType::Time(digits) => Type::Time64(digits),
        SqlType::DateTime(digits) | SqlType::Timestamp(digits) => Type::DateTime64(digits),
        _ => match ty.arrow().primitive_width() {
            Some(bytes) => Type::Int { bits: 8 * bytes as u16, is_signed: !ty.is_unsigned() },
            None => Type::String,
        },
    };
    let values = if *nullable { Type::Nullable(values.into()) } else { values };
    if matches!(ty, SqlType::Enum(_) | SqlType::Set(_)) { Type::LowCardinality(values.into()) } else { values }
}

impl BatchEncoder for NativeEncoder {
    fn batch(&mut self, columns: &[ArrayRef], row_count: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        write_block(&self.headings, columns, row_count, out);
        if let Some(compression) = self.frames {
            write_frames(&out.split_off(start), compression, out);
        }
        self.has_block = true;
        Ok(())
    }

    /// Only a block names the columns, so a file with no rows has an empty one.
    fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if self.has_block {
            Ok(())
        } else {
            self.batch(&vec![new_empty_array(&DataType::Null); self.headings.len()], 0, out)
        }
    }
}
