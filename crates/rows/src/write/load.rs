//! INSERT from a query or a file: by rows if there are few, and otherwise by columns through the repository's load.

use arrow_array::ArrayRef;
use coppice_expr::{Expr, Result, Vector};
use coppice_table::{Batch, Column, Load, LoadMode};
use coppice_types::{ColumnBuilder, SqlType, Value, value_at};

use super::insert::{Ids, InsertPlan};
use super::writer::Writer;
use super::{Batches, Lookahead};
use crate::{RowBuffer, sql_error};

impl InsertPlan {
    pub fn insert_rows(&self, rows: &RowBuffer, types: &[SqlType], writer: &mut Writer) -> Result<()> {
        writer.claim(&self.rules)?;
        let mut ids = Ids::for_rows(rows.len());
        rows.iter()
            .try_for_each(|values| self.write_row(self.fit_row(values, types, writer)?, values, &mut ids, writer))
    }

    pub fn insert_batches(&self, batches: &mut Batches, types: &[SqlType], writer: &mut Writer) -> Result<()> {
        let mut batches = Lookahead::new(batches)?;
        let mut load = (batches.is_long && self.allows_bulk(writer)).then(|| self.begin_load(writer)).transpose()?;
        writer.claim(&self.rules)?;
        let mut ids = Ids::default();
        while let Some(batch) = batches.next()? {
            ids.wanted = batch.row_count as u64;
            if batches.is_long && load.is_none() {
                writer.transaction.store_written_rows(&self.rules.name).map_err(sql_error)?;
            }
            match &mut load {
                Some(load) => self.load_batch(load, &batch, types, &mut ids, writer)?,
                None => (0..batch.row_count).try_for_each(|row| {
                    let values = batch.row(row);
                    self.write_row(self.fit_row(&values, types, writer)?, &values, &mut ids, writer)
                })?,
            }
        }
        load.map_or(Ok(()), |load| self.finish_load(load, writer))
    }

    pub(super) fn begin_load(&self, writer: &mut Writer) -> Result<Load> {
        let positions: Vec<_> = (0..self.rules.schema.columns.len()).collect();
        writer.transaction.lock_table(&self.rules.name).map_err(sql_error)?;
        writer.claim(&self.rules)?;
        let mut load =
            writer.transaction.begin_load(&self.rules.name, LoadMode::Insert, &positions).map_err(sql_error)?;
        if writer.ignores_faults {
            load.skip_faulty_rows();
        }
        Ok(load)
    }

    pub(super) fn finish_load(&self, load: Load, writer: &mut Writer) -> Result<()> {
        let counts = writer.transaction.finish_load(&self.rules.name, load).map_err(sql_error)?;
        writer.tally.affected += counts.added;
        writer.tally.duplicates += counts.skipped.len() as u64;
        counts.skipped.into_iter().try_for_each(|fault| writer.tolerate(sql_error(fault)))
    }

    /// Completes the rows that `start_row` begins, and gathers them into columns.
    pub(super) fn load_rows(
        &self,
        load: &mut Load,
        row_count: usize,
        ids: &mut Ids,
        writer: &mut Writer,
        mut start_row: impl FnMut(usize, &mut Writer) -> Result<Vec<Value>>,
    ) -> Result<()> {
        let columns = &self.rules.schema.columns;
        let mut builders: Vec<_> = columns.iter().map(|column| ColumnBuilder::new(&column.ty, row_count)).collect();
        for index in 0..row_count {
            let mut row = start_row(index, writer)?;
            let generated_id = self.complete(&mut row, ids, writer)?;
            writer.tally.insert_id = writer.tally.insert_id.or(generated_id);
            writer.tally.last_id = self.id_of(&row);
            builders.iter_mut().zip(&row).for_each(|(builder, value)| builder.push(value));
        }
        let columns = builders.into_iter().map(ColumnBuilder::finish).collect();
        load.push(Batch { columns, row_count }, None).map_err(sql_error)
    }

    fn load_batch(
        &self,
        load: &mut Load,
        batch: &Batch,
        types: &[SqlType],
        ids: &mut Ids,
        writer: &mut Writer,
    ) -> Result<()> {
        let row_count = batch.row_count;
        // Rows take over where values are missing or must be adjusted, or to say which row is at fault.
        if let Ok(Some(columns)) = self.complete_columns(batch, types, ids, writer) {
            writer.tally.records += row_count as u64;
            return load.push(Batch { columns, row_count }, None).map_err(sql_error);
        }
        self.load_rows(load, row_count, ids, writer, |row, writer| self.fit_row(&batch.row(row), types, writer))
    }

    fn complete_columns(
        &self,
        batch: &Batch,
        types: &[SqlType],
        ids: &mut Ids,
        writer: &mut Writer,
    ) -> Result<Option<Vec<ArrayRef>>> {
        let (rules, row_count, context) = (&self.rules, batch.row_count, writer.context);
        let source: Vec<_> = batch.columns.iter().cloned().map(Vector::Array).collect();
        let mut vectors = vec![Vector::Constant(Value::Null); rules.schema.columns.len()];
        for (index, (position, ty)) in self.given.iter().zip(types).enumerate() {
            let stored = rules.assignable(*position, Expr::column(index, ty.clone(), true), false)?;
            vectors[*position] = stored.eval_batch(&source, row_count, &context)?;
        }
        for position in &self.omitted {
            vectors[*position] = rules.default(*position)?.eval_batch(&vectors, row_count, &context)?;
        }
        if let Some(position) = rules.auto_increment {
            let given = vectors[position].clone().into_array(&rules.schema.columns[position].ty, row_count);
            let Some(complete) = self.complete_ids(position, given, ids, writer)? else { return Ok(None) };
            vectors[position] = Vector::Array(complete);
        }
        for (position, expr) in &rules.generated {
            vectors[*position] = expr.eval_batch(&vectors, row_count, &context)?;
        }
        let typed = vectors.into_iter().zip(&rules.schema.columns);
        let arrays: Vec<_> = typed.map(|(vector, column)| vector.into_array(&column.ty, row_count)).collect();
        let is_complete = |(array, column): (&ArrayRef, &Column)| column.nullable || array.null_count() == 0;
        Ok(arrays.iter().zip(&rules.schema.columns).all(is_complete).then_some(arrays))
    }

    /// The AUTO_INCREMENT column, if all of its values are given or none is.
    fn complete_ids(
        &self,
        position: usize,
        given: ArrayRef,
        ids: &mut Ids,
        writer: &mut Writer,
    ) -> Result<Option<ArrayRef>> {
        if given.null_count() == given.len() {
            let mut builder = ColumnBuilder::new(&self.rules.schema.columns[position].ty, given.len());
            for id in ids.take(given.len() as u64, &self.rules.name, writer)? {
                builder.push(&self.id_value(position, id)?);
                writer.tally.insert_id.get_or_insert(id);
            }
            return Ok(Some(builder.finish()));
        }
        let id_at = |row| value_at(&given, row).as_integer().filter(|id| *id != 0);
        let Some(highest) = (0..given.len()).try_fold(0, |highest, row| Some(id_at(row)?.max(highest))) else {
            return Ok(None);
        };
        ids.pass(highest as u64);
        writer.tally.last_id = id_at(given.len() - 1).unwrap_or(0) as u64;
        Ok(Some(given))
    }
}
