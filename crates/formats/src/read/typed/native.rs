//! ClickHouse's Native files. One thread at a time decodes a block, since only that finds the next one.

use std::sync::Arc;

use coppice_native::{Block, Column, Error, Reader};
use coppice_types::SqlType;

use super::{Batch, Doubt, Heading, TypedFile};
use crate::read::input::Input;
use crate::read::{Parts, ROW_BYTES_MAX, pipeline};
use crate::{Place, ReadError};

const FORMAT: &str = "Native";
/// For a guess at how many rows a file has.
const BYTES_PER_VALUE: u64 = 8;

pub(super) struct NativeFile {
    input: Input,
    headings: Vec<Heading>,
    type_names: Vec<String>,
    estimated_rows: u64,
}

impl NativeFile {
    pub fn open(input: Input) -> Result<Self, ReadError> {
        let first = reader(&input)?.next_block(|_| true).map_err(|error| refusal(error, 0))?;
        let Block { columns, row_count } = first.ok_or(ReadError::Empty)?;
        let guessed_rows = input.cursor()?.length / BYTES_PER_VALUE / columns.len().max(1) as u64;
        Ok(Self {
            headings: columns.iter().map(heading).collect(),
            type_names: columns.into_iter().map(|column| column.type_name).collect(),
            estimated_rows: guessed_rows.max(row_count as u64),
            input,
        })
    }

    fn is_like_first(&self, block: &Block) -> bool {
        let expected = self.headings.iter().map(|heading| &heading.name).zip(&self.type_names);
        block.columns.iter().map(|column| (&column.name, &column.type_name)).eq(expected)
    }
}

fn reader(input: &Input) -> Result<Reader, ReadError> {
    Reader::new(input.bytes()?, ROW_BYTES_MAX).map_err(|error| refusal(error, 0))
}

fn heading(Column { name, type_name, values }: &Column) -> Heading {
    let field = values.as_ref().map(|values| arrow_schema::Field::new(name, values.data_type().clone(), true));
    match field.as_ref().map(Heading::of) {
        Some(own) if own.ty == Ok(SqlType::LONGTEXT) => Heading { doubt: Some(Doubt::Encoding), ..own },
        Some(own) if own.ty.is_ok() => own,
        _ => Heading { name: name.clone(), ty: Err(type_name.clone()), doubt: None },
    }
}

fn refusal(error: Error, rows_before: u64) -> ReadError {
    match error {
        Error::StringTooLong { column, row } => {
            let place = Place { file: None, number: rows_before + row as u64 + 1, noun: "row" };
            ReadError::ValueTooLong { place, column }
        }
        Error::UnknownType { column, found } => ReadError::UnstorableType { column, found },
        Error::BlockTooLarge => ReadError::TooLarge(error.to_string()),
        Error::Io(_) | Error::Damaged(_) => ReadError::damaged(FORMAT, error),
    }
}

impl TypedFile for NativeFile {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn estimated_rows(&self) -> u64 {
        self.estimated_rows
    }

    fn parts(self: Arc<Self>, positions: Vec<usize>) -> Result<Parts<Batch>, ReadError> {
        let (mut reader, mut total) = (Some(reader(&self.input)?), 0);
        Ok(Box::new(std::iter::from_fn(move || {
            let error = match reader.as_mut()?.next_block(|position| positions.contains(&position)).transpose()? {
                Ok(block) if self.is_like_first(&block) => {
                    let values = |position: &usize| block.columns[*position].values.clone().expect("it was wanted");
                    total += block.row_count as u64;
                    let rows_before = total - block.row_count as u64;
                    return Some(Batch::slices(positions.iter().map(values).collect(), rows_before, block.row_count));
                }
                Ok(_) => ReadError::damaged(FORMAT, "its blocks have different columns"),
                Err(error) => refusal(error, total),
            };
            reader = None;
            Some(pipeline::failed(error))
        })))
    }
}
