//! Repeats each row for the lines of a text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StringViewArray, UInt32Array};
use arrow_schema::Schema;
use arrow_select::take::take;
use coppice_dialect::plan::Plan;
use coppice_expr::Expr;
use datafusion::error::Result;
use futures::StreamExt;

use super::lower::{Lowered, Lowering, Wanted, layout_of, narrowed, schema_of};
use super::operator::{operator, partition_count, record_batch};

impl Lowering {
    pub fn lines(&self, plan: &Plan, text: &Expr, wanted: Wanted) -> Result<Lowered> {
        let input = self.lower(&plan.inputs[0], wanted.and(plan.node.reads()))?;
        let (text, (kept, mut layout)) = (self.physical(text, &input), narrowed(&input.layout, &wanted.columns));
        layout.extend(layout_of(plan.defined()));
        let schema = Arc::new(Schema::try_merge([
            input.operators.schema().project(&kept)?,
            Schema::clone(&schema_of(plan.defined())),
        ])?);
        let output = schema.clone();
        let repeat = Arc::new(move |batch: RecordBatch| {
            let texts = text.evaluate(&batch)?.into_array(batch.num_rows())?;
            let lines = (0_u32..)
                .zip(texts.as_string_view())
                .flat_map(|(row, text)| text.unwrap_or_default().lines().map(move |line| (row, line)));
            let (rows, lines): (Vec<_>, Vec<_>) = lines.unzip();
            let rows = UInt32Array::from(rows);
            let mut columns =
                kept.iter().map(|at| take(batch.column(*at), &rows, None)).collect::<Result<Vec<_>, _>>()?;
            columns.push(Arc::new(StringViewArray::from(lines)));
            record_batch(&output, columns, rows.len())
        });
        let partitions = partition_count(&input.operators);
        let operators = operator(
            ("Lines", "of a JSON table".to_owned()),
            vec![input.operators],
            schema,
            partitions,
            move |inputs, partition, context| {
                let repeat = repeat.clone();
                Ok(inputs[0].execute(partition, context)?.map(move |batch| repeat(batch?)).boxed())
            },
        );
        Ok(Lowered { operators, layout })
    }
}
