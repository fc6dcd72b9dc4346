//! Types, values and schemas as bytes. Every number here is on users' disks: see docs/format.md.

use coppice_store::{Decoder, Encoder, Malformed};
use coppice_types::{Decimal, IntSize, LobSize, SqlType, Value};

use crate::{Check, Column, ColumnId, ForeignKey, Generated, Index, ReferentialAction, Schema};

/// The first byte of a chunk's head.
pub(crate) mod kind {
    pub const COLUMN: u8 = 1;
    pub const LARGE_VALUE: u8 = 2;
    pub const GROUP: u8 = 3;
    pub const RUN: u8 = 4;
    pub const SCHEMA: u8 = 5;
    pub const TABLE: u8 = 6;
    pub const CONFLICTS: u8 = 7;
}

const INT_SIZES: [IntSize; 5] = [IntSize::Tiny, IntSize::Small, IntSize::Medium, IntSize::Regular, IntSize::Big];
const LOB_SIZES: [LobSize; 4] = [LobSize::Tiny, LobSize::Regular, LobSize::Medium, LobSize::Long];
const ACTIONS: [ReferentialAction; 4] =
    [ReferentialAction::NoAction, ReferentialAction::Restrict, ReferentialAction::Cascade, ReferentialAction::SetNull];

fn put_choice<'a, T: PartialEq>(out: &'a mut Encoder, choices: &[T], chosen: &T) -> &'a mut Encoder {
    out.size(choices.iter().position(|choice| choice == chosen).expect("the list has every choice"))
}

fn choice<T: Copy>(input: &mut Decoder, choices: &[T]) -> Result<T, Malformed> {
    choices.get(input.number::<usize>()?).copied().ok_or(Malformed("a choice is unknown"))
}

fn at_most(input: &mut Decoder, limit: u8) -> Result<u8, Malformed> {
    Some(input.byte()?).filter(|number| *number <= limit).ok_or(Malformed("a type's size is out of range"))
}

pub(crate) fn put_type<'a>(out: &'a mut Encoder, ty: &SqlType) -> &'a mut Encoder {
    match ty {
        SqlType::Null | SqlType::Truth => unreachable!("schemas refuse {ty:?}"),
        SqlType::Boolean => out.byte(1),
        SqlType::Int { size, unsigned } => put_choice(out.byte(2 + u8::from(*unsigned)), &INT_SIZES, size),
        SqlType::Bit(bits) => out.byte(4).byte(*bits),
        SqlType::Year => out.byte(5),
        SqlType::Float => out.byte(6),
        SqlType::Double => out.byte(7),
        SqlType::Decimal { precision, scale } => out.byte(8).byte(*precision).byte(*scale),
        SqlType::Date => out.byte(9),
        SqlType::Time(digits) => out.byte(10).byte(*digits),
        SqlType::DateTime(digits) => out.byte(11).byte(*digits),
        SqlType::Timestamp(digits) => out.byte(12).byte(*digits),
        SqlType::Char(length) => out.byte(13).number(*length),
        SqlType::VarChar(length) => out.byte(14).number(*length),
        SqlType::Text(size) => put_choice(out.byte(15), &LOB_SIZES, size),
        SqlType::Binary(length) => out.byte(16).number(*length),
        SqlType::VarBinary(length) => out.byte(17).number(*length),
        SqlType::Blob(size) => put_choice(out.byte(18), &LOB_SIZES, size),
        SqlType::Enum(labels) => put_texts(out.byte(19), labels),
        SqlType::Set(labels) => put_texts(out.byte(20), labels),
        SqlType::Json => out.byte(21),
    }
}

pub(crate) fn read_type(input: &mut Decoder) -> Result<SqlType, Malformed> {
    Ok(match input.byte()? {
        1 => SqlType::Boolean,
        tag @ (2 | 3) => SqlType::Int { size: choice(input, &INT_SIZES)?, unsigned: tag == 3 },
        4 => SqlType::Bit(at_most(input, 64)?),
        5 => SqlType::Year,
        6 => SqlType::Float,
        7 => SqlType::Double,
        8 => SqlType::Decimal { precision: at_most(input, 65)?, scale: at_most(input, Decimal::DIGITS_MAX)? },
        9 => SqlType::Date,
        10 => SqlType::Time(at_most(input, 6)?),
        11 => SqlType::DateTime(at_most(input, 6)?),
        12 => SqlType::Timestamp(at_most(input, 6)?),
        13 => SqlType::Char(input.number()?),
        14 => SqlType::VarChar(input.number()?),
        15 => SqlType::Text(choice(input, &LOB_SIZES)?),
        16 => SqlType::Binary(input.number()?),
        17 => SqlType::VarBinary(input.number()?),
        18 => SqlType::Blob(choice(input, &LOB_SIZES)?),
        19 => SqlType::Enum(input.list(Decoder::text)?.into()),
        20 => SqlType::Set(input.list(Decoder::text)?.into()),
        21 => SqlType::Json,
        _ => return Err(Malformed("a type is unknown")),
    })
}

pub(crate) fn put_value<'a>(out: &'a mut Encoder, value: &Value) -> &'a mut Encoder {
    match value {
        Value::Null => out.byte(0),
        Value::Int(number) => out.byte(1).signed(*number),
        Value::UInt(number) => out.byte(2).number(*number),
        Value::Float(number) => out.byte(3).fixed(&number.to_le_bytes()),
        Value::Double(number) => out.byte(4).fixed(&number.to_le_bytes()),
        Value::Decimal(decimal) => out.byte(5).signed(decimal.unscaled()).byte(decimal.scale()),
        Value::Date(days) => out.byte(6).signed(*days),
        Value::Time(micros) => out.byte(7).signed(*micros),
        Value::DateTime(micros) => out.byte(8).signed(*micros),
        Value::Text(text) => out.byte(9).text(text),
        Value::Bytes(bytes) => out.byte(10).bytes(bytes),
    }
}

pub(crate) fn read_value(input: &mut Decoder) -> Result<Value, Malformed> {
    Ok(match input.byte()? {
        0 => Value::Null,
        1 => Value::Int(input.signed()?),
        2 => Value::UInt(input.number()?),
        3 => Value::Float(f32::from_le_bytes(input.fixed()?)),
        4 => Value::Double(f64::from_le_bytes(input.fixed()?)),
        5 => Decimal::new(input.signed()?, input.byte()?).into(),
        6 => Value::Date(input.signed()?),
        7 => Value::Time(input.signed()?),
        8 => Value::DateTime(input.signed()?),
        9 => input.text()?.into(),
        10 => input.bytes()?.into(),
        _ => return Err(Malformed("a value is of an unknown kind")),
    })
}

fn put_texts<'a>(out: &'a mut Encoder, texts: &[String]) -> &'a mut Encoder {
    out.list(texts, |out, text| out.text(text))
}

fn put_ids<'a>(out: &'a mut Encoder, ids: &[ColumnId]) -> &'a mut Encoder {
    out.list(ids, |out, id| out.word(id.0))
}

fn read_ids(input: &mut Decoder) -> Result<Vec<ColumnId>, Malformed> {
    input.list(|input| input.word().map(ColumnId))
}

pub(crate) fn put_schema(out: &mut Encoder, schema: &Schema) {
    out.list(&schema.columns, |out, column| {
        put_type(out.word(column.id.0).text(&column.name), &column.ty)
            .flag(column.nullable)
            .flag(column.auto_increment);
        out.optional(column.default.as_deref(), Encoder::text).optional(column.on_update.as_deref(), Encoder::text);
        out.optional(column.generated.as_ref(), |out, generated| {
            out.text(&generated.sql).flag(generated.declared_stored)
        });
        put_value(out.text(&column.comment), &column.fill)
    });
    put_ids(out, &schema.primary_key);
    put_ids(out, &[]); // The sort key, which this version leaves to the primary key.
    out.list(&schema.indexes, |out, index| put_ids(out.text(&index.name), &index.columns).flag(index.unique));
    out.list(&schema.checks, |out, check| out.text(&check.name).text(&check.sql).flag(check.enforced));
    out.list(&schema.foreign_keys, |out, key| {
        put_texts(put_ids(out.text(&key.name), &key.columns).text(&key.parent_table), &key.parent_columns);
        put_choice(put_choice(out, &ACTIONS, &key.on_delete), &ACTIONS, &key.on_update)
    });
    out.text(&schema.comment);
}

pub(crate) fn read_schema(input: &mut Decoder) -> Result<Schema, Malformed> {
    let columns = input.list(|input| {
        Ok(Column {
            id: ColumnId(input.word()?),
            name: input.text()?,
            ty: read_type(input)?,
            nullable: input.flag()?,
            auto_increment: input.flag()?,
            default: input.optional(Decoder::text)?,
            on_update: input.optional(Decoder::text)?,
            generated: input.optional(|input| Ok(Generated { sql: input.text()?, declared_stored: input.flag()? }))?,
            comment: input.text()?,
            fill: read_value(input)?,
        })
    })?;
    let primary_key = read_ids(input)?;
    if !read_ids(input)?.is_empty() {
        return Err(Malformed("a table has a sort key"));
    }
    let indexes =
        input.list(|input| Ok(Index { name: input.text()?, columns: read_ids(input)?, unique: input.flag()? }))?;
    let checks = input.list(|input| Ok(Check { name: input.text()?, sql: input.text()?, enforced: input.flag()? }))?;
    let foreign_keys = input.list(|input| {
        Ok(ForeignKey {
            name: input.text()?,
            columns: read_ids(input)?,
            parent_table: input.text()?,
            parent_columns: input.list(Decoder::text)?,
            on_delete: choice(input, &ACTIONS)?,
            on_update: choice(input, &ACTIONS)?,
        })
    })?;
    let schema = Schema { columns, primary_key, indexes, checks, foreign_keys, comment: input.text()? };
    schema.validate().map(|()| schema).map_err(|_| Malformed("a schema contradicts itself"))
}
