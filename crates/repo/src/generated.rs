//! Generated columns of merged rows. Neither side computed a row whose cells come from both.

use coppice_store::ChunkWriter;
use coppice_table::{Batch, Diff, Load, LoadMode, Schema, Table};

use crate::{Error, Host, Result};

/// `table` with its generated columns right, taking for granted that they are right in `earlier`.
pub(crate) fn regenerate(table: Table, earlier: &Table, host: &dyn Host, writer: &ChunkWriter) -> Result<Table> {
    let schema = table.schema();
    let generated: Vec<_> = (0..schema.columns.len()).filter(|at| schema.columns[*at].generated.is_some()).collect();
    if generated.is_empty() {
        return Ok(table);
    }
    let mut positions = schema.key_positions();
    positions.extend(generated.iter().filter(|at| !schema.primary_key.contains(&schema.columns[**at].id)));
    let mut load = Load::new(&table, LoadMode::Update, &positions, writer)?;
    let earlier = Some(earlier).filter(|earlier| generates_alike(earlier.schema(), schema));
    for batch in Diff::new(earlier, Some(&table))?.batches()? {
        let batch = batch?;
        let mut rows = Batch { row_count: batch.row_count(), columns: batch.to }.filter(&batch.in_to)?;
        host.generate(schema, &mut rows).map_err(|error| Error::Check(error.into()))?;
        load.push(Batch { columns: positions.iter().map(|at| rows.columns[*at].clone()).collect(), ..rows }, None)?;
    }
    Ok(load.finish()?.0)
}

/// A changed type can change what an expression gives.
fn generates_alike(old: &Schema, new: &Schema) -> bool {
    new.columns.iter().all(|column| match old.position(column.id).map(|position| &old.columns[position]) {
        Some(before) => before.generated == column.generated && before.ty == column.ty,
        None => column.generated.is_none(),
    })
}
