//! Changing a table's schema.

use std::sync::Arc;

use arrow_array::ArrayRef;
use coppice_store::ChunkWriter;
use coppice_types::{ConvertError, SqlType, convert, convert_array, repeat_value};

use crate::shape::Shape;
use crate::storage::Summary;
use crate::table::number_after;
use crate::{Batch, Error, Load, LoadMode, Result, Schema, Table};

/// Turns a column's values from one type into another, or gives `None` to leave that to `convert_array`.
pub type Conversion<'a> = dyn Fn(&ArrayRef, &SqlType, &SqlType) -> Option<Result<ArrayRef, ConvertError>> + 'a;

impl Table {
    /// Columns are matched by id, and new ones hold their fill. Adding, dropping, renaming and widening write no
    /// rows; any other change of type, or of the primary key, rewrites the table. Constraints are not checked.
    pub fn altered(&self, schema: Schema, writer: &ChunkWriter) -> Result<Self> {
        self.altered_by(schema, &|_, _, _| None, writer)
    }

    pub fn altered_by(&self, mut schema: Schema, conversion: &Conversion, writer: &ChunkWriter) -> Result<Self> {
        schema.validate()?;
        let table = self.flushed(writer)?;
        let old = table.schema();
        let mut keeps_rows = old.primary_key == schema.primary_key;
        for column in &mut schema.columns {
            let Some(before) = old.position(column.id).map(|position| &old.columns[position]) else { continue };
            keeps_rows &= before.ty.widens_to(&column.ty);
            // A fill that does not convert is of no use: the rows are rewritten, each with its own value.
            column.fill = convert(before.fill.clone(), &column.ty).unwrap_or_default();
        }
        let shape = Shape::of(&schema);
        let mut altered = if keeps_rows && shape.has_same_keys(&table.state().rows.shape) {
            table.with_rows(Arc::new(schema), table.state().rows.viewed_as(shape), writer)?
        } else {
            table.rewritten(schema, conversion, writer)?
        };
        let was_counted = |id| old.position(id).is_some_and(|position| old.columns[position].auto_increment);
        let mut next = self.next_auto_increment().max(altered.next_auto_increment());
        if altered.schema().columns.iter().any(|column| column.auto_increment && !was_counted(column.id)) {
            next = next.max(altered.number_after_auto_increments()?);
        }
        altered.change().next_auto_increment = next;
        Ok(altered)
    }

    /// One more than the highest value in the AUTO_INCREMENT column; 1 if there is none.
    pub fn number_after_auto_increments(&self) -> Result<u64> {
        let Some(position) = self.schema().columns.iter().position(|column| column.auto_increment) else {
            return Ok(1);
        };
        self.sorted_batches(&[position])?
            .try_fold(1, |next, batch| Ok(number_after(&Summary::highest(&batch?.columns[0])).max(next)))
    }

    fn rewritten(&self, schema: Schema, conversion: &Conversion, writer: &ChunkWriter) -> Result<Self> {
        let old = self.schema();
        let mut empty = Table::create(schema.clone())?;
        empty.change().id = self.id();
        let positions: Vec<_> = (0..schema.columns.len()).collect();
        let mut load = Load::new(&empty, LoadMode::Insert, &positions, writer)?;
        for batch in self.sorted_batches(&(0..old.columns.len()).collect::<Vec<_>>())? {
            let batch = batch?;
            let columns = schema.columns.iter().map(|column| match old.position(column.id) {
                Some(position) => {
                    let (values, ty) = (&batch.columns[position], &old.columns[position].ty);
                    let converted = conversion(values, ty, &column.ty)
                        .unwrap_or_else(|| convert_array(values, ty, &column.ty).map_err(|(_, cause)| cause));
                    converted.map_err(|cause| Error::Misfit { column: column.name.clone(), cause })
                }
                None => Ok(repeat_value(&column.fill, &column.ty, batch.row_count)),
            });
            load.push(Batch { columns: columns.collect::<Result<_>>()?, row_count: batch.row_count }, None)?;
        }
        Ok(load.finish()?.0)
    }
}
