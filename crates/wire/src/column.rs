//! How a result's columns are described to a client.

use coppice_types::{IntSize, SqlType};
use mysql_common::constants::ColumnFlags;
use mysql_common::constants::ColumnType::{self, *};

use crate::encoding::put_counted_bytes;

/// utf8mb4_0900_ai_ci: the collation that clients know best. It tells them only how to decode.
pub(crate) const UTF8MB4: u16 = 255;
const BINARY: u16 = 63;
/// The digits after the point of a float.
const NOT_FIXED: u8 = 31;

#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub name: &'a str,
    pub ty: &'a SqlType,
    pub nullable: bool,
    /// Empty for a computed column, as are the three below.
    pub database: &'a str,
    /// As the query calls it.
    pub table: &'a str,
    pub original_table: &'a str,
    pub original_name: &'a str,
    pub is_primary_key: bool,
    pub is_auto_increment: bool,
}

impl<'a> Column<'a> {
    pub fn computed(name: &'a str, ty: &'a SqlType) -> Self {
        Self {
            name,
            ty,
            nullable: true,
            database: "",
            table: "",
            original_table: "",
            original_name: "",
            is_primary_key: false,
            is_auto_increment: false,
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        const FIXED_FIELDS_BYTES: u8 = 12;
        for name in ["def", self.database, self.table, self.original_table, self.name, self.original_name] {
            put_counted_bytes(name.as_bytes(), out);
        }
        let is_text = self.ty.is_text() && *self.ty != SqlType::Json;
        let (column_type, length, mut flags) = describe(self.ty);
        flags.set(ColumnFlags::NOT_NULL_FLAG, !self.nullable);
        flags.set(ColumnFlags::PRI_KEY_FLAG | ColumnFlags::PART_KEY_FLAG, self.is_primary_key);
        flags.set(ColumnFlags::AUTO_INCREMENT_FLAG, self.is_auto_increment);
        flags.set(ColumnFlags::UNSIGNED_FLAG, self.ty.is_unsigned() || *self.ty == SqlType::Year);
        flags.set(ColumnFlags::BINARY_FLAG, !is_text && !self.ty.is_numeric());
        out.push(FIXED_FIELDS_BYTES);
        out.extend_from_slice(&if is_text { UTF8MB4 } else { BINARY }.to_le_bytes());
        out.extend_from_slice(&length.saturating_mul(if is_text { 4 } else { 1 }).to_le_bytes());
        out.push(column_type as u8);
        out.extend_from_slice(&flags.bits().to_le_bytes());
        out.push(if matches!(self.ty, SqlType::Float | SqlType::Double) { NOT_FIXED } else { self.ty.scale() });
        out.extend_from_slice(&[0, 0]);
    }
}

/// The protocol's type, the characters in the longest value, and the flags that are part of the type.
pub(crate) fn describe(ty: &SqlType) -> (ColumnType, u32, ColumnFlags) {
    let point_and_fraction = if ty.scale() > 0 { u32::from(ty.scale()) + 1 } else { 0 };
    let length_of = |label: &String| label.chars().count() as u32;
    let lob_length = |bytes: usize| if bytes > 0xff_ffff { u32::MAX } else { bytes as u32 };
    let plain = |column_type, length| (column_type, length, ColumnFlags::empty());
    match ty {
        SqlType::Null => plain(MYSQL_TYPE_NULL, 0),
        SqlType::Truth => plain(MYSQL_TYPE_LONGLONG, 1),
        SqlType::Boolean => plain(MYSQL_TYPE_TINY, 1),
        SqlType::Int { size: IntSize::Tiny, unsigned } => plain(MYSQL_TYPE_TINY, 4 - u32::from(*unsigned)),
        SqlType::Int { size: IntSize::Small, unsigned } => plain(MYSQL_TYPE_SHORT, 6 - u32::from(*unsigned)),
        SqlType::Int { size: IntSize::Medium, unsigned } => plain(MYSQL_TYPE_INT24, 9 - u32::from(*unsigned)),
        SqlType::Int { size: IntSize::Regular, unsigned } => plain(MYSQL_TYPE_LONG, 11 - u32::from(*unsigned)),
        SqlType::Int { size: IntSize::Big, .. } => plain(MYSQL_TYPE_LONGLONG, 20),
        SqlType::Bit(bits) => plain(MYSQL_TYPE_BIT, (*bits).into()),
        SqlType::Year => (MYSQL_TYPE_YEAR, 4, ColumnFlags::ZEROFILL_FLAG),
        SqlType::Float => plain(MYSQL_TYPE_FLOAT, 12),
        SqlType::Double => plain(MYSQL_TYPE_DOUBLE, 22),
        SqlType::Decimal { precision, scale } => {
            plain(MYSQL_TYPE_NEWDECIMAL, u32::from(*precision) + 1 + u32::from(*scale > 0))
        }
        SqlType::Date => plain(MYSQL_TYPE_DATE, 10),
        SqlType::Time(_) => plain(MYSQL_TYPE_TIME, 10 + point_and_fraction),
        SqlType::DateTime(_) => plain(MYSQL_TYPE_DATETIME, 19 + point_and_fraction),
        SqlType::Timestamp(_) => plain(MYSQL_TYPE_TIMESTAMP, 19 + point_and_fraction),
        SqlType::Char(length) | SqlType::Binary(length) => plain(MYSQL_TYPE_STRING, *length),
        SqlType::VarChar(length) | SqlType::VarBinary(length) => plain(MYSQL_TYPE_VAR_STRING, *length),
        SqlType::Text(size) | SqlType::Blob(size) => {
            (MYSQL_TYPE_BLOB, lob_length(size.max_bytes()), ColumnFlags::BLOB_FLAG)
        }
        SqlType::Enum(labels) => {
            (MYSQL_TYPE_STRING, labels.iter().map(length_of).max().unwrap_or(0), ColumnFlags::ENUM_FLAG)
        }
        SqlType::Set(labels) => {
            let length = labels.iter().map(|label| length_of(label) + 1).sum::<u32>().saturating_sub(1);
            (MYSQL_TYPE_STRING, length, ColumnFlags::SET_FLAG)
        }
        SqlType::Json => (MYSQL_TYPE_JSON, u32::MAX, ColumnFlags::BLOB_FLAG),
    }
}
