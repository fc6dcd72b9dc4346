//! The rows of a result: as text for a query, in binary for a prepared statement.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use coppice_types::temporal::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_from_days, split_datetime};
use coppice_types::{SqlType, Value, value_at, write_mysql_text};
use mysql_common::constants::ColumnType::*;

use crate::Channel;
use crate::column::describe;
use crate::encoding::{put_counted, put_counted_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFormat {
    Text,
    Binary,
}

impl Channel {
    pub fn send_row<'a>(
        &mut self,
        format: RowFormat,
        types: impl ExactSizeIterator<Item = &'a SqlType>,
        row: &[Value],
    ) {
        self.send_cells(format, types, |column, ty, out| put_value(format, &row[column], ty, out));
    }

    /// Sends one row of a batch.
    pub fn send_batch_row<'a>(
        &mut self,
        format: RowFormat,
        types: impl ExactSizeIterator<Item = &'a SqlType>,
        columns: &[ArrayRef],
        row: usize,
    ) {
        self.send_cells(format, types, |column, ty, out| match columns[column].as_string_view_opt() {
            Some(strings) if strings.is_valid(row) => {
                put_counted_bytes(strings.value(row).as_bytes(), out);
                true
            }
            _ => put_value(format, &value_at(columns[column].as_ref(), row), ty, out),
        });
    }

    /// `put` appends a column's value, or gives false for NULL.
    #[inline]
    fn send_cells<'a>(
        &mut self,
        format: RowFormat,
        types: impl ExactSizeIterator<Item = &'a SqlType>,
        put: impl Fn(usize, &SqlType, &mut Vec<u8>) -> bool,
    ) {
        const TEXT_NULL: u8 = 0xfb;
        /// A binary row starts with a zero byte, two unused bits, and a bit for each NULL.
        const FIRST_NULL_BIT: usize = 10;
        self.send(|out| {
            let start = out.len();
            if format == RowFormat::Binary {
                out.resize(start + (FIRST_NULL_BIT + types.len()).div_ceil(8), 0);
            }
            for (column, ty) in types.enumerate() {
                match (put(column, ty, out), format) {
                    (true, _) => {}
                    (false, RowFormat::Text) => out.push(TEXT_NULL),
                    (false, RowFormat::Binary) => {
                        out[start + (FIRST_NULL_BIT + column) / 8] |= 1 << ((FIRST_NULL_BIT + column) % 8)
                    }
                }
            }
        });
    }
}

fn put_value(format: RowFormat, value: &Value, ty: &SqlType, out: &mut Vec<u8>) -> bool {
    match (value.as_bytes(), format) {
        _ if value.is_null() => return false,
        (Some(bytes), _) => put_counted_bytes(bytes, out),
        (None, RowFormat::Text) => put_counted(out, |out| write_mysql_text(value, ty, out)),
        (None, RowFormat::Binary) => put_binary(value, ty, out),
    }
    true
}

fn put_binary(value: &Value, ty: &SqlType, out: &mut Vec<u8>) {
    let integer_width = match describe(ty).0 {
        MYSQL_TYPE_TINY => Some(1),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => Some(2),
        MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => Some(4),
        MYSQL_TYPE_LONGLONG => Some(8),
        _ => None,
    };
    match (value, integer_width) {
        (Value::Int(number), Some(width)) => out.extend_from_slice(&number.to_le_bytes()[..width]),
        (Value::UInt(number), Some(width)) => out.extend_from_slice(&number.to_le_bytes()[..width]),
        (Value::Float(number), _) => out.extend_from_slice(&number.to_le_bytes()),
        (Value::Double(number), _) => out.extend_from_slice(&number.to_le_bytes()),
        (Value::Date(days), _) => put_counted(out, |out| put_date(*days, out)),
        (Value::DateTime(micros), _) => put_counted(out, |out| {
            let (days, time) = split_datetime(*micros);
            put_date(days, out);
            put_clock(time, out);
        }),
        (Value::Time(micros), _) => put_counted(out, |out| {
            out.push((*micros < 0).into());
            out.extend_from_slice(&((micros.abs() / MICROS_PER_DAY) as u32).to_le_bytes());
            put_clock(micros.abs() % MICROS_PER_DAY, out);
        }),
        _ => put_counted(out, |out| write_mysql_text(value, ty, out)),
    }
}

fn put_date(days: i32, out: &mut Vec<u8>) {
    let (year, month, day) = civil_from_days(days);
    out.extend_from_slice(&(year as u16).to_le_bytes());
    out.extend_from_slice(&[month as u8, day as u8]);
}

fn put_clock(micros: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / MICROS_PER_SECOND, (micros % MICROS_PER_SECOND) as u32);
    out.extend_from_slice(&[seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| part as u8));
    if fraction > 0 {
        out.extend_from_slice(&fraction.to_le_bytes());
    }
}
