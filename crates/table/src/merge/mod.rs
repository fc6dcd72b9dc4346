//! Three-way merge of one table: their change since the base, applied to ours.
//!
//! Invariant: conflicts are returned as data, and a conflicted row stays as ours. Constraints are not checked.

mod conflict;
mod json;
mod keyed;
mod keyless;
mod schema;

use std::sync::Arc;

pub use conflict::{Conflict, ConflictRow, Conflicts, Resolution};
use coppice_store::ChunkWriter;
pub use schema::SchemaConflict;

use crate::shape::{Field, Shape};
use crate::storage::Tree;
use crate::{ColumnId, Diff, Error, Result, Schema, Table};

pub struct MergedTable {
    pub table: Table,
    pub conflicts: Option<Conflicts>,
}

/// The three versions' rows, each read as the merged schema.
struct Versions {
    base: Tree,
    ours: Tree,
    theirs: Tree,
}

/// `base` is `None` if both sides added the table.
pub fn merge(
    base: Option<&Table>,
    ours: &Table,
    theirs: &Table,
    writer: &ChunkWriter,
) -> Result<Result<MergedTable, SchemaConflict>> {
    let (ours, theirs) = (ours.flushed(writer)?, theirs.flushed(writer)?);
    let no_schema = Schema::default();
    let base_schema = base.map_or(&no_schema, |base| base.schema());
    let merged = match schema::merge(base_schema, ours.schema(), theirs.schema()) {
        Ok(merged) => merged,
        Err(conflict) => return Ok(Err(conflict)),
    };
    let base = base.map(|base| base.flushed(writer)).transpose()?.unwrap_or_else(|| ours.emptied());
    for (side, other) in [(&ours, "their"), (&theirs, "our")] {
        if let Some(column) = merged.first_narrowed(side.schema())
            && !Diff::new(Some(&base), Some(side))?.is_empty()?
        {
            return Ok(Err(SchemaConflict(format!(
                "{other} side changed the type of column `{column}` while the other side changed rows"
            ))));
        }
    }
    let retyped = merged.retyped_base(base.schema(), [ours.schema(), theirs.schema()]);
    let base = match retyped.map(|schema| base.altered(schema, writer)) {
        Some(Err(misfit @ Error::Misfit { .. })) => {
            return Ok(Err(SchemaConflict(format!(
                "the rows that both sides began with do not fit their new type: {misfit}"
            ))));
        }
        retyped => retyped.unwrap_or(Ok(base))?,
    };
    let [base_view, our_view, their_view] = [&base, &ours, &theirs].map(|table| merged.view(table));
    // Ours may still hold, on disk, old values of a column that it dropped and that the merge brings back.
    let shape = Shape::of(&merged.schema);
    let absent = shape.fields.iter().zip(&our_view.shape.fields).filter(|(_, ours)| ours.id == ColumnId::ABSENT);
    let our_view = without_columns(&our_view, &absent.map(|(field, _)| field.id).collect::<Vec<_>>(), writer)?;
    let versions = Versions { base: base_view, ours: our_view.viewed_as(shape), theirs: their_view };

    let mut next_row_number = ours.next_row_number();
    let (rows, conflicts) = if merged.schema.is_keyless() {
        keyless::merge(&versions, &mut next_row_number, writer)?
    } else {
        let mut lost_edits = std::collections::BTreeSet::new();
        for side in [&ours, &theirs] {
            lost_edits.extend(keyed::edits_in_columns(&base, side, &merged.dropped_from(base_schema, side.schema()))?);
        }
        keyed::merge(&versions, &merged.schema, lost_edits, writer)?
    };
    let mut table = ours.with_rows(Arc::new(merged.schema), rows, writer)?;
    let state = table.change();
    state.next_row_number = next_row_number;
    state.next_auto_increment = ours.next_auto_increment().max(theirs.next_auto_increment());
    Ok(Ok(MergedTable {
        table,
        conflicts: (!conflicts.is_empty()).then_some(Conflicts { base, theirs, rows: conflicts }),
    }))
}

fn without_columns(tree: &Tree, ids: &[ColumnId], writer: &ChunkWriter) -> Result<Tree> {
    tree.with_groups(writer, |group| {
        for id in ids {
            if group.column(*id)?.is_some() {
                return Ok(Some(Arc::new(group.with_columns(ids, Vec::new(), writer)?)));
            }
        }
        Ok(Some(group.clone()))
    })
}

/// A version's rows, read as `schema`. `own_position` finds each column in the version, if it has it; a column
/// that it lacks, or that does not widen, reads as its fill.
fn view_as(table: &Table, schema: &Schema, own_position: impl Fn(usize) -> Option<usize>) -> Tree {
    let mut shape = Shape::of(schema);
    for (position, column) in schema.columns.iter().enumerate() {
        let own =
            own_position(position).map(|own| &table.schema().columns[own]).filter(|own| own.ty.widens_to(&column.ty));
        let field = &mut shape.fields[position];
        *field = match own {
            Some(own) => Field::new(
                own.id,
                column.ty.clone(),
                coppice_types::convert(own.fill.clone(), &column.ty).unwrap_or_default(),
            ),
            None => Field { id: ColumnId::ABSENT, ..field.clone() },
        };
    }
    table.state().rows.viewed_as(shape)
}
