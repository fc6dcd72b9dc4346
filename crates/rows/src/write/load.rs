//! INSERT from a query or a file: by rows if there are few, and otherwise by columns through the repository's load.

use arrow_array::ArrayRef;
use coppice_expr::{Expr, Result, Vector};
use coppice_table::{Batch, Load, LoadMode};
use coppice_types::{ColumnBuilder, SqlType, Value};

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
        writer.transaction.begin_load(&self.rules.name, LoadMode::Insert, &positions).map_err(sql_error)
    }

    pub(super) fn finish_load(&self, load: Load, writer: &mut Writer) -> Result<()> {
        writer.tally.affected += writer.transaction.finish_load(&self.rules.name, load).map_err(sql_error)?.added;
        Ok(())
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
        let gives_ids = self.rules.auto_increment.is_some_and(|position| self.given.contains(&position));
        // Rows take over where ids may be missing here and there, or to say which row is at fault.
        if !gives_ids && let Ok(columns) = self.complete_columns(batch, types, ids, writer) {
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
    ) -> Result<Vec<ArrayRef>> {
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
            let mut builder = ColumnBuilder::new(&rules.schema.columns[position].ty, row_count);
            for id in ids.take(row_count as u64, &rules.name, writer)? {
                builder.push(&self.id_value(position, id)?);
                writer.tally.insert_id.get_or_insert(id);
            }
            vectors[position] = Vector::Array(builder.finish());
        }
        for (position, expr) in &rules.generated {
            vectors[*position] = expr.eval_batch(&vectors, row_count, &context)?;
        }
        let typed = vectors.into_iter().zip(&rules.schema.columns);
        Ok(typed.map(|(vector, column)| vector.into_array(&column.ty, row_count)).collect())
    }
}
