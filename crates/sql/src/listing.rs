//! A small table that is made in memory: the result of SHOW or CALL, or a system table.

use std::sync::Arc;

use coppice_dialect::bind::{Batches, TableData, VirtualTable};
use coppice_expr::Expr;
use coppice_table::{Batch, Column, Schema};
use coppice_types::{ColumnBuilder, SqlType, Value};

use crate::{Outcome, Result, ResultColumn, Rows};

pub(crate) struct Listing {
    pub schema: Arc<Schema>,
    /// Each value has its column's type.
    pub rows: Vec<Vec<Value>>,
}

/// A row of values of any types that convert to `Value`.
macro_rules! row {
    ($($value:expr),* $(,)?) => {
        vec![$(coppice_types::Value::from($value)),*]
    };
}
pub(crate) use row;

/// `header` has the columns' names between commas. A last character gives a type other than VARCHAR: `#` BIGINT,
/// `?` BOOLEAN, `@` DATETIME, `~` TIMESTAMP(6) and `*` LONGTEXT.
pub(crate) fn columns(header: &str) -> Vec<Column> {
    let column = |name: &str| {
        let ty = match name.chars().last() {
            Some('#') => SqlType::BIGINT,
            Some('?') => SqlType::Boolean,
            Some('@') => SqlType::DateTime(0),
            Some('~') => SqlType::Timestamp(6),
            Some('*') => SqlType::LONGTEXT,
            _ => return Column::new(name, SqlType::VarChar(16_383)),
        };
        Column::new(&name[..name.len() - 1], ty)
    };
    header.split(',').map(str::trim).map(column).collect()
}

impl Listing {
    /// `header` is as for `columns`.
    pub fn new(header: &str, rows: Vec<Vec<Value>>) -> Self {
        Self { schema: Arc::new(Schema::new(columns(header), &[])), rows }
    }

    /// Renames the first column.
    pub fn titled(mut self, name: String) -> Self {
        Arc::make_mut(&mut self.schema).columns[0].name = name;
        self
    }

    pub fn into_outcome(self) -> Outcome {
        let describe = |column: &Column| ResultColumn {
            name: column.name.clone(),
            ty: column.ty.clone(),
            nullable: column.nullable,
            origin: None,
        };
        Outcome::Rows(Rows {
            columns: self.schema.columns.iter().map(describe).collect(),
            rows: self.rows.into_iter().collect(),
        })
    }

    pub fn into_table(self) -> TableData {
        TableData::Virtual(Arc::new(self))
    }
}

impl VirtualTable for Listing {
    fn schema(&self) -> Arc<Schema> {
        self.schema.clone()
    }

    fn read(&self, positions: &[usize], _: &[Expr]) -> Result<Batches> {
        let column =
            |at: &usize| ColumnBuilder::collect(&self.schema.columns[*at].ty, self.rows.iter().map(|row| &row[*at]));
        let batch = Batch { columns: positions.iter().map(column).collect(), row_count: self.rows.len() };
        Ok(Box::new(std::iter::once(Ok(batch))))
    }
}
