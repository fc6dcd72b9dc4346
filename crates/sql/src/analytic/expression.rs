//! Our expressions as DataFusion evaluates them.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Schema};
use coppice_expr::{Context, Expr, Settings};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;

use super::carried;

/// A whole tree as one node, so that DataFusion neither rewrites it nor draws conclusions from it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SqlExpression {
    /// Names columns by their place in `columns`.
    expr: Expr,
    columns: Vec<Arc<dyn PhysicalExpr>>,
    /// The plan's id of each of `columns`.
    ids: Vec<usize>,
    settings: Settings,
}

/// What the Arrow field of column `id` is called.
pub(super) fn column_name(id: usize) -> String {
    format!("#{id}")
}

pub(super) fn position_of(id: usize, layout: &[usize]) -> usize {
    layout.iter().position(|column| *column == id).expect("an operator's input has the columns that it reads")
}

/// `expr` over batches whose columns have the ids in `layout`.
pub(super) fn physical(expr: &Expr, layout: &[usize], settings: Settings) -> Arc<dyn PhysicalExpr> {
    let column = |id: usize| Arc::new(Column::new(&column_name(id), position_of(id, layout))) as Arc<dyn PhysicalExpr>;
    if let Some(id) = expr.as_column() {
        return column(id);
    }
    let ids = expr.columns();
    let columns = ids.iter().copied().map(column).collect();
    Arc::new(SqlExpression { expr: expr.map_columns(|id| position_of(id, &ids)), columns, ids, settings })
}

impl fmt::Display for SqlExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expr.map_columns(|position| self.ids[position]).fmt(f)
    }
}

impl PhysicalExpr for SqlExpression {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(self.expr.ty().arrow())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let rows = batch.num_rows();
        let columns = self.columns.iter().map(|column| column.evaluate(batch)?.into_array(rows));
        let values =
            self.expr.eval_arrays(&columns.collect::<Result<Vec<_>>>()?, rows, &Context::new(self.settings, &[]));
        values.map(ColumnarValue::Array).map_err(carried)
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.columns.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, columns: Vec<Arc<dyn PhysicalExpr>>) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self { expr: self.expr.clone(), columns, ids: self.ids.clone(), settings: self.settings }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }

    fn is_volatile_node(&self) -> bool {
        self.expr.is_volatile()
    }
}
