//! Makes whole rows of the columns that a file gives.

use arrow_array::{Array, ArrayRef};
use coppice_dialect::bind::bind_stored_expr;
use coppice_expr::{Context, Expr, Settings, TimeZone};
use coppice_repo::{LoadMode, Transaction};
use coppice_table::{Batch, Table};
use coppice_types::{ColumnBuilder, Value, convert, repeat_value, value_at};

use crate::mapping::Mapping;
use crate::{Error, Result};

pub(crate) struct Completer<'a> {
    table: &'a Table,
    name: &'a str,
    mapping: &'a Mapping,
    /// Whether absent columns keep their values in rows that the table has.
    keeps_old_values: bool,
    defaults: Vec<(usize, Expr)>,
    generated: Vec<(usize, Expr)>,
    /// Each CHECK's name, and the test that a row breaks it.
    checks: Vec<(String, Expr)>,
    context: Context<'static>,
    highest_id: u64,
}

impl<'a> Completer<'a> {
    pub fn new(table: &'a Table, name: &'a str, mapping: &'a Mapping, mode: LoadMode) -> Result<Self> {
        let schema = table.schema();
        let (mut defaults, mut generated, mut checks) = (Vec::new(), Vec::new(), Vec::new());
        for (position, column) in schema.columns.iter().enumerate() {
            let stored = |sql| {
                bind_stored_expr(name, schema, sql).map(|expr| (position, expr.assigned_to(&column.name, &column.ty)))
            };
            defaults.extend(
                column.default.as_deref().filter(|_| mapping.absent.contains(&position)).map(stored).transpose()?,
            );
            generated.extend(column.generated.as_ref().map(|generated| stored(&generated.sql)).transpose()?);
        }
        for check in schema.checks.iter().filter(|check| check.enforced) {
            checks.push((check.name.clone(), bind_stored_expr(name, schema, &check.sql)?.is_truth(false)));
        }
        let keeps_old_values = mode == LoadMode::Upsert && !mapping.absent.is_empty() && !schema.is_keyless();
        let context = Context::new(Settings::starting_now(TimeZone::default(), true), &[]);
        Ok(Self { table, name, mapping, keeps_old_values, defaults, generated, checks, context, highest_id: 0 })
    }

    /// If every new row gets the same values and no rule reads the old ones, a load can fill in the absent columns by
    /// itself, and need not look up each row. Gives those values.
    pub fn leave_to_load(&mut self) -> Result<Option<Vec<(usize, Value)>>> {
        let is_special = |position: &usize| {
            self.table.schema().columns[*position].auto_increment
                || self.table.schema().key_positions().contains(position)
        };
        let is_plain =
            self.generated.is_empty() && self.checks.is_empty() && !self.mapping.absent.iter().any(is_special);
        if !(self.keeps_old_values && is_plain && self.defaults.iter().all(|(_, default)| default.is_constant())) {
            return Ok(None);
        }
        self.keeps_old_values = false;
        let values =
            self.defaults.drain(..).map(|(position, default)| Ok((position, default.eval(&[], &self.context)?)));
        values.collect::<Result<_>>().map(Some)
    }

    /// Gives every column of the table, and for each row that breaks a rule, its index and the error.
    pub fn complete(
        &mut self,
        given: Vec<ArrayRef>,
        row_count: usize,
        transaction: &mut Transaction,
    ) -> Result<(Batch, Vec<(usize, Error)>)> {
        let schema = self.table.schema();
        let mut columns = vec![None; schema.columns.len()];
        self.mapping.positions.iter().zip(given).for_each(|(position, array)| columns[*position] = Some(array));
        let filled = columns.into_iter().zip(&schema.columns);
        let columns =
            filled.map(|(array, column)| array.unwrap_or_else(|| repeat_value(&Value::Null, &column.ty, row_count)));
        let (mut batch, mut faults) = (Batch { columns: columns.collect(), row_count }, Vec::new());
        for (position, default) in &self.defaults {
            batch.columns[*position] = self.evaluate(default, &batch, &mut faults);
        }
        let auto_increment = schema.columns.iter().position(|column| column.auto_increment);
        if self.keeps_old_values {
            self.keep_old_values(&mut batch)?;
        }
        if let Some(position) = auto_increment {
            batch.columns[position] = self.with_ids(position, &batch.columns[position], transaction)?;
        }
        for (position, expr) in &self.generated {
            batch.columns[*position] = self.evaluate(expr, &batch, &mut faults);
        }
        for (name, is_broken) in &self.checks {
            let broken = self.evaluate(is_broken, &batch, &mut faults);
            let rows = (0..row_count).filter(|row| value_at(&broken, *row) == Value::Int(1));
            faults.extend(rows.map(|row| (row, Error::Check(name.clone()))));
        }
        faults.sort_by_key(|(row, _)| *row);
        faults.dedup_by_key(|(row, _)| *row);
        Ok((batch, faults))
    }

    /// Goes row by row only after a failure, to find the rows at fault.
    fn evaluate(&self, expr: &Expr, batch: &Batch, faults: &mut Vec<(usize, Error)>) -> ArrayRef {
        expr.eval_arrays(&batch.columns, batch.row_count, &self.context).unwrap_or_else(|_| {
            let value = |row| {
                expr.eval(&batch.row(row), &self.context)
                    .map_err(|error| faults.push((row, error.into())))
                    .unwrap_or_default()
            };
            ColumnBuilder::collect(expr.ty(), &(0..batch.row_count).map(value).collect::<Vec<_>>())
        })
    }

    fn keep_old_values(&self, batch: &mut Batch) -> Result<()> {
        let (schema, absent) = (self.table.schema(), &self.mapping.absent);
        let mut builders: Vec<_> =
            absent.iter().map(|position| ColumnBuilder::new(schema.stored_type(*position), batch.row_count)).collect();
        let mut old = Vec::new();
        for row in (0..batch.row_count).map(|row| batch.row(row)) {
            let exists = self.table.get(&self.table.key_of(&row), absent, &mut old)?;
            for (index, builder) in builders.iter_mut().enumerate() {
                builder.push(if exists { &old[index] } else { &row[absent[index]] });
            }
        }
        absent.iter().zip(builders).for_each(|(position, builder)| batch.columns[*position] = builder.finish());
        Ok(())
    }

    /// Numbers the NULLs, from above every value so far.
    fn with_ids(&mut self, position: usize, given: &ArrayRef, transaction: &mut Transaction) -> Result<ArrayRef> {
        let ids = (0..given.len()).map(|row| value_at(given, row));
        let highest = ids.clone().filter_map(|id| u64::try_from(id.as_integer()?).ok()).max();
        self.highest_id = self.highest_id.max(highest.unwrap_or(0));
        if given.null_count() == 0 {
            return Ok(given.clone());
        }
        let first = transaction.reserve_auto_increment(self.name, given.null_count() as u64)?;
        self.highest_id = self.highest_id.max(first.saturating_sub(1));
        let column = &self.table.schema().columns[position];
        let mut builder = ColumnBuilder::new(&column.ty, given.len());
        for mut id in ids {
            if id.is_null() {
                let next = self.highest_id.checked_add(1).inspect(|next| self.highest_id = *next);
                id = next
                    .and_then(|next| convert(next.into(), &column.ty).ok())
                    .ok_or_else(|| Error::IdsUsedUp(column.name.clone()))?;
            }
            builder.push(&id);
        }
        Ok(builder.finish())
    }
}
