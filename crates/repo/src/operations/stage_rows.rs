//! Staging, unstaging and discarding the changes to single rows.

use std::collections::BTreeMap;

use coppice_table::{Column, DiffBatch, Row, Table};
use coppice_types::{Value, value_at};

use crate::constraints::Audit;
use crate::{Draft, Error, Result, Root, Snapshot, TableDelta};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowMove {
    Stage,
    Unstage,
    /// Undoes a change that is not staged.
    Discard,
}

/// A row as a table has it, and as it is to be.
type Edit = [Option<Row>; 2];

impl Draft {
    /// `moves` numbers the changes to the table as `seen` has them: from 0, the staged ones and then the others.
    /// Returns how many were not in their place already.
    pub fn move_rows(&mut self, seen: &Snapshot, name: &str, moves: &BTreeMap<u64, RowMove>) -> Result<u64> {
        self.check_unprotected(&self.branch)?;
        if self.working_set()?.unresolved_tables().iter().any(|table| table == name) {
            return Err(Error::Unresolved(vec![name.to_owned()]));
        }
        let [staged_edits, working_edits] = edits(seen, name, moves)?;
        let mut set = self.working_set()?.clone();
        let model = set.root.existing_table(name)?;
        if !staged_edits.is_empty() {
            set.change_index().staged = self.edited(self.staged_root()?, name, &model, &staged_edits)?;
        }
        if !working_edits.is_empty() {
            set.root = self.edited(&set.root, name, &model, &working_edits)?;
        }
        self.set_working_set(set);
        Ok((staged_edits.len() + working_edits.len()) as u64)
    }

    /// Some of a change may break a rule that all of it keeps.
    fn edited(&self, root: &Root, name: &str, model: &Table, edits: &[Edit]) -> Result<Root> {
        let mut table = root.table(name)?.unwrap_or_else(|| model.emptied());
        let (is_keyless, width) = (table.schema().is_keyless(), table.schema().columns.len());
        let moved = || Error::WriteConflict(format!("table '{name}'"));
        // Removals go first, so that a row whose key is taken was changed by someone else.
        for old in edits.iter().filter_map(|[old, _]| old.as_ref()) {
            let stored = table.get_row(&table.key_of(old))?.filter(|stored| stored == old).ok_or_else(moved)?;
            table.write_row(Some(&stored), None);
        }
        for new in edits.iter().filter_map(|[_, new]| new.as_ref()) {
            let number = is_keyless.then(|| Value::Int(table.next_row_number().max(model.next_row_number()) as i64));
            let new: Row = new[..width].iter().cloned().chain(number).collect();
            if table.get_row(&table.key_of(&new))?.is_some() {
                return Err(moved());
            }
            table.write_row(None, Some(new));
        }
        table.save(&self.writer)?;
        let mut after = root.clone();
        after.set_table(name, Some(table));
        let checks_foreign_keys = self.host.foreign_key_checks();
        let audit = Audit { before: root, after: &after, host: &*self.host, limit: 1, checks_foreign_keys };
        for table in after.children_of(name).chain([name]) {
            audit.table(table)?.pop().map_or(Ok(()), Err)?;
        }
        Ok(after)
    }
}

/// The edits to the staged table, and those to the working one.
fn edits(seen: &Snapshot, name: &str, moves: &BTreeMap<u64, RowMove>) -> Result<[Vec<Edit>; 2]> {
    let (mut edits, mut number) = ([Vec::new(), Vec::new()], 0);
    for (is_staged, [from, to]) in [(true, ["HEAD", "STAGED"]), (false, ["STAGED", "WORKING"])] {
        let delta = match TableDelta::of_table(&seen.revision(from)?, &seen.revision(to)?, name) {
            Err(Error::UnknownTable(_)) => continue,
            delta => delta?,
        };
        for batch in delta.diff()?.batches()? {
            let batch = batch?;
            for (id, wanted) in moves.range(number..number + batch.row_count() as u64) {
                let [old, new] = versions(&batch, (id - number) as usize);
                match (wanted, is_staged) {
                    (RowMove::Stage, true) | (RowMove::Unstage, false) => {}
                    (RowMove::Discard, true) => return Err(Error::RowIsStaged(name.to_owned())),
                    _ if !has_same_columns(&delta) => return Err(Error::ColumnsDiffer(name.to_owned())),
                    (RowMove::Stage, false) => edits[0].push([old, new]),
                    (RowMove::Unstage, true) => edits[0].push([new, old]),
                    (RowMove::Discard, false) => edits[1].push([new, old]),
                }
            }
            number += batch.row_count() as u64;
        }
    }
    Ok(edits)
}

fn versions(batch: &DiffBatch, row: usize) -> [Option<Row>; 2] {
    [(&batch.in_from, &batch.from), (&batch.in_to, &batch.to)]
        .map(|(present, columns)| present.value(row).then(|| columns.iter().map(|it| value_at(it, row)).collect()))
}

fn has_same_columns(delta: &TableDelta) -> bool {
    let layout = |table: &Table| {
        let schema = table.schema();
        (schema.columns.iter().map(Column::definition).collect::<Vec<_>>(), schema.key_positions())
    };
    let is_alike = |to: &Table| delta.from_table().is_none_or(|from| layout(from) == layout(to));
    !delta.is_renamed() && delta.to_table().is_some_and(is_alike)
}
