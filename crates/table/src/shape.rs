//! What storage needs to know of a schema: each stored field, and which of them make the key.

use std::sync::Arc;

use coppice_codec::Tuner;
use coppice_types::{Decimal, SqlType, Value};

use crate::{Column, ColumnId, Schema};

#[derive(Clone)]
pub(crate) struct Field {
    pub id: ColumnId,
    pub ty: SqlType,
    /// The value in row groups that lack the field.
    pub fill: Value,
    pub tuner: Arc<Tuner>,
    /// Whether a column that has been read before is now read through the page cache.
    pub is_cached: bool,
    /// Whether its decimals are read as 64-bit integers.
    pub is_unscaled: bool,
}

impl Field {
    pub fn new(id: ColumnId, ty: SqlType, fill: Value) -> Self {
        Self { id, ty, fill, tuner: Arc::default(), is_cached: false, is_unscaled: false }
    }

    pub fn of(column: &Column) -> Self {
        Self::new(column.id, column.ty.clone(), column.fill.clone())
    }
}

#[derive(Clone)]
pub(crate) struct Shape {
    pub fields: Vec<Field>,
    pub key: Vec<usize>,
}

impl Shape {
    pub fn of(schema: &Schema) -> Self {
        let mut fields: Vec<_> = schema.columns.iter().map(Field::of).collect();
        fields.extend(schema.is_keyless().then(|| Field::new(ColumnId::ROW_NUMBER, SqlType::BIGINT, Value::Null)));
        Self { fields, key: schema.key_positions() }
    }

    /// An index is all key.
    pub fn of_index(&self, positions: &[usize]) -> Self {
        Self { fields: self.fields_at(positions), key: (0..positions.len()).collect() }
    }

    /// Only the fields at `positions`, which include the key.
    pub fn narrowed(&self, positions: &[usize]) -> Self {
        let key = self.key.iter().filter_map(|key| positions.iter().position(|position| position == key));
        Self { fields: self.fields_at(positions), key: key.collect() }
    }

    pub fn fields_at(&self, positions: &[usize]) -> Vec<Field> {
        positions.iter().map(|position| self.fields[*position].clone()).collect()
    }

    pub fn all_positions(&self) -> Vec<usize> {
        (0..self.fields.len()).collect()
    }

    /// Whether equal keys mean the same row in both.
    pub fn has_same_keys(&self, other: &Self) -> bool {
        let same = |(ours, theirs): (&usize, &usize)| {
            let (ours, theirs) = (&self.fields[*ours], &other.fields[*theirs]);
            (ours.id == ColumnId::ROW_NUMBER) == (theirs.id == ColumnId::ROW_NUMBER)
                && stored_alike(&ours.ty, &theirs.ty)
        };
        self.key.len() == other.key.len() && self.key.iter().zip(&other.key).all(same)
    }
}

/// What a row group records of a column's type: only what its stored values mean.
pub(crate) fn storage_type(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Decimal { scale, .. } => SqlType::Decimal { precision: Decimal::DIGITS_MAX, scale: *scale },
        SqlType::Time(_) => SqlType::Time(6),
        SqlType::DateTime(_) | SqlType::Timestamp(_) => SqlType::DateTime(6),
        _ if ty.is_unsigned() => SqlType::BIGINT_UNSIGNED,
        _ if ty.is_integer() => SqlType::BIGINT,
        _ if ty.is_text() => SqlType::LONGTEXT,
        _ if ty.is_binary() => SqlType::LONGBLOB,
        _ => ty.clone(),
    }
}

/// Whether a value that both types hold has the same bytes in both, on disk and in keys.
#[inline]
pub(crate) fn stored_alike(left: &SqlType, right: &SqlType) -> bool {
    (left.is_integer() && right.is_integer()) || storage_type(left) == storage_type(right)
}
