//! Evaluation on Arrow arrays: by a kernel where one serves, and otherwise by the row definition.

use std::borrow::Cow;

use arrow_array::ArrayRef;
use coppice_types::{ColumnBuilder, SqlType, Value, repeat_value, value_at};

use crate::function::Stability;
use crate::kernels::{Batch, narrow};
use crate::{Context, Expr, Op, Result};

/// The values of one column or expression over a batch of rows.
#[derive(Clone, Debug)]
pub enum Vector {
    /// The same in every row.
    Constant(Value),
    /// Of the Arrow type that `SqlType::arrow` names.
    Array(ArrayRef),
}

impl Vector {
    pub fn into_array(self, ty: &SqlType, rows: usize) -> ArrayRef {
        match self {
            Self::Constant(value) => repeat_value(&value, ty, rows),
            Self::Array(array) => array,
        }
    }

    fn value(&self, row: usize) -> Cow<'_, Value> {
        match self {
            Self::Constant(value) => Cow::Borrowed(value),
            Self::Array(array) => Cow::Owned(value_at(array.as_ref(), row)),
        }
    }
}

impl Expr {
    /// `eval_batch` from arrays to an array.
    pub fn eval_arrays(&self, columns: &[ArrayRef], rows: usize, context: &Context<'_>) -> Result<ArrayRef> {
        let columns: Vec<_> = columns.iter().cloned().map(Vector::Array).collect();
        Ok(self.eval_batch(&columns, rows, context)?.into_array(self.ty(), rows))
    }

    /// Gives what `eval` gives for each of `rows` rows, and fails only if `eval` fails on one of them.
    pub fn eval_batch(&self, columns: &[Vector], rows: usize, context: &Context<'_>) -> Result<Vector> {
        if let Some(array) = narrow::evaluate(self, columns, rows, &context.settings) {
            return Ok(Vector::Array(array));
        }
        match self.op() {
            Op::Column(index) => Ok(columns[*index].clone()),
            _ if rows == 0 => Ok(Vector::Array(ColumnBuilder::new(self.ty(), 0).finish())),
            Op::Literal(_) | Op::Parameter(_) => self.eval(&[], context).map(Vector::Constant),
            op => match self.args().iter().map(|arg| arg.eval_batch(columns, rows, context)).collect() {
                Ok(args) => self.apply(args, rows, context),
                // These skip arguments, so the error may be in a row that does not need it.
                Err(_) if matches!(op, Op::And | Op::Or | Op::Case | Op::Coalesce | Op::InList) => {
                    self.row_by_row(columns, rows, context)
                }
                Err(error) => Err(error),
            },
        }
    }

    /// Applies this node's own operator to its evaluated arguments.
    fn apply(&self, args: Vec<Vector>, rows: usize, context: &Context<'_>) -> Result<Vector> {
        let is_constant =
            self.stability() != Stability::Volatile && args.iter().all(|arg| matches!(arg, Vector::Constant(_)));
        if !is_constant
            && let Some(array) = (Batch { expr: self, args: &args, rows, settings: &context.settings }).run()
        {
            return Ok(Vector::Array(array));
        }
        if let Op::Call(function) = self.op() {
            let mut values = Vec::with_capacity(args.len());
            return self.collect(is_constant, rows, |row| {
                values.clear();
                values.extend(args.iter().map(|arg| arg.value(row)));
                function.apply(self, &values, &context.settings)
            });
        }
        let inputs = self.args().iter().zip(&args).enumerate().map(|(index, (arg, vector))| match vector {
            Vector::Constant(value) => Self::typed_literal(value.clone(), arg.ty().clone()),
            Vector::Array(_) => Self::column(index, arg.ty().clone(), true),
        });
        let shallow = self.with_args(inputs.collect());
        if is_constant {
            return shallow.eval(&[], context).map(Vector::Constant);
        }
        shallow.row_by_row(&args, rows, context)
    }

    fn row_by_row(&self, columns: &[Vector], rows: usize, context: &Context<'_>) -> Result<Vector> {
        let read = self.columns();
        let mut values = vec![Value::Null; columns.len()];
        self.collect(false, rows, |row| {
            for &index in &read {
                values[index] = columns[index].value(row).into_owned();
            }
            self.eval(&values, context)
        })
    }

    fn collect(&self, is_constant: bool, rows: usize, mut value: impl FnMut(usize) -> Result<Value>) -> Result<Vector> {
        if is_constant {
            return value(0).map(Vector::Constant);
        }
        let mut results = ColumnBuilder::new(self.ty(), rows);
        for row in 0..rows {
            results.push(&value(row)?);
        }
        Ok(Vector::Array(results.finish()))
    }
}
