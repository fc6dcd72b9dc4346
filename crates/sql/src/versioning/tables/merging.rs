//! What a merge has left unresolved, or would.

use std::sync::Arc;

use coppice_repo::{Commit, MergedRoot, Operation, Unresolved};
use coppice_table::{Column, Conflict, ConflictRow, Conflicts, Schema, Table};
use coppice_types::{SqlType, Value};

use super::prefixed;
use crate::listing::{Listing, columns, row};
use crate::versioning::Source;
use crate::versioning::computed::{SharedTable, flatten, of_list, of_rows, stream};
use crate::versioning::fault::{Result, refuse};

pub(in crate::versioning) const CONFLICT_ID: &str = "dolt_conflict_id";
const OUR_PREFIX: &str = "our_";
/// How many conflicts are looked up at a time. A keyless table is read whole for each lookup, so it has just one.
const CONFLICTS_PER_LOOKUP: usize = 1024;

pub(in crate::versioning) fn conflict_id(conflict: &Conflict) -> String {
    data_encoding::BASE64_NOPAD.encode(&conflict.0)
}

/// The table's column that a column of its conflicts shows our version of.
pub(in crate::versioning) fn our_column<'a>(name: &str, schema: &'a Schema) -> Option<&'a Column> {
    let position = schema.position_named(crate::versioning::strip_any_case(name, OUR_PREFIX)?)?;
    Some(&schema.columns[position])
}

/// A list of what is open.
fn of_unresolved(source: Source, header: &str, list: fn(&Unresolved) -> Result<Vec<Vec<Value>>>) -> SharedTable {
    of_list(header, move || list(&source.snapshot.unresolved()?))
}

pub(super) fn status(Source { snapshot, .. }: Source) -> SharedTable {
    of_list("is_merging?, source, source_commit, target, unmerged_tables*", move || {
        let Some(Operation { source, source_name, unresolved, .. }) = snapshot.operation()? else {
            return Ok(vec![[row![false], vec![Value::Null; 4]].concat()]);
        };
        let (target, tables) = (format!("refs/heads/{}", snapshot.branch()), unresolved.table_names().join(", "));
        Ok(vec![row![true, source_name.as_str(), source.id().to_string(), target, tables]])
    })
}

pub(super) fn conflict_counts(source: Source) -> SharedTable {
    of_unresolved(source, "table, num_conflicts#", |open| {
        let counts = open.conflicts.iter().map(|(name, conflicts)| (name, conflicts.rows.len() as i64));
        let clashes = open.schema_clashes.keys().map(|name| (name, 0));
        Ok(counts.chain(clashes).map(|(name, count)| row![name.as_str(), count]).collect())
    })
}

pub(super) fn violation_counts(source: Source) -> SharedTable {
    of_unresolved(source, "table, num_violations#", |open| {
        open.violations.iter().map(|(name, rows)| Ok(row![name.as_str(), rows.row_count()? as i64])).collect()
    })
}

pub(super) fn schema_conflicts(source: Source) -> SharedTable {
    of_unresolved(source, "table_name, base_schema*, our_schema*, their_schema*, description*", |open| {
        let rows = open.schema_clashes.iter().map(|(name, clash)| {
            let texts = [name].into_iter().chain(&clash.statements).chain([&clash.description]);
            texts.map(|text| text.as_str().into()).collect()
        });
        Ok(rows.collect())
    })
}

pub(super) fn violations(source: &Source, name: &str, table: &Table) -> Result<SharedTable> {
    let commit = source.snapshot.operation()?.map_or_else(|| source.snapshot.head(), |it| Ok(it.source.clone()))?;
    let found = source.snapshot.unresolved()?.violations.remove(name).map(|records| (commit.id().to_string(), records));
    let own = match &found {
        Some((_, records)) => &records.schema().columns[1..records.schema().columns.len() - 1],
        None => &table.schema().columns[..],
    };
    let info = Column::new("violation_info", SqlType::Json);
    Ok(of_rows([&columns("from_root_ish, violation_type"), own, &[info]].concat(), move |_| {
        let Some((hash, records)) = found.clone() else { return Ok(stream(Vec::new())) };
        let batches = records.sorted_batches(&(0..records.schema().columns.len()).collect::<Vec<_>>())?;
        Ok(flatten(batches.map(|batch| Ok(batch?)), move |batch| {
            Ok(stream((0..batch.row_count).map(|row| [row![hash.as_str()], batch.row(row)].concat()).collect()))
        }))
    }))
}

pub(super) fn conflicts(source: &Source, name: &str, ours: Table) -> Result<SharedTable> {
    let operation = source.snapshot.operation()?;
    Ok(conflict_rows(ours, operation.and_then(|it| Some((&it.source, it.unresolved.conflicts.get(name)?)))))
}

/// Each version has its own columns. The commit is theirs.
fn conflict_rows(ours: Table, found: Option<(&Commit, &Conflicts)>) -> SharedTable {
    let schemas = found.map_or([&ours; 3], |(_, it)| [&it.base, &ours, &it.theirs]).map(|table| table.schema().clone());
    let is_keyless = ours.schema().is_keyless();
    let mut shown = [
        columns("from_root_ish"),
        prefixed("base_", &schemas[0]),
        prefixed(OUR_PREFIX, &schemas[1]),
        columns("our_diff_type"),
        prefixed("their_", &schemas[2]),
        columns(&format!("their_diff_type, {CONFLICT_ID}*")),
    ]
    .concat();
    if is_keyless {
        shown.extend(columns("base_cardinality#, our_cardinality#, their_cardinality#"));
    }
    let Some((source, conflicts)) = found else { return of_rows(shown, |_| Ok(stream(Vec::new()))) };
    let (hash, conflicts) = (source.id().to_string(), conflicts.clone());
    let row = Arc::new(move |conflict: &Conflict, ConflictRow { rows, counts }: ConflictRow| {
        let cells = |version: usize| {
            let width = schemas[version].columns.len();
            rows[version].as_ref().map_or(vec![Value::Null; width], |row| row[..width].to_vec())
        };
        let kind = |version: usize| row![coppice_table::change_kind(counts[0] > 0, counts[version] > 0)];
        let mut row = [row![hash.as_str()], cells(0), cells(1), kind(1), cells(2), kind(2)].concat();
        row.push(conflict_id(conflict).into());
        row.extend(counts.iter().filter(|_| is_keyless).map(|count| Value::Int(*count as i64)));
        row
    });
    of_rows(shown, move |_| {
        let Conflicts { base, theirs, rows } = &conflicts;
        let parts = rows.chunks(if is_keyless { usize::MAX } else { CONFLICTS_PER_LOOKUP });
        let parts = parts.map(|rows| Conflicts { base: base.clone(), theirs: theirs.clone(), rows: rows.to_vec() });
        let (ours, row) = (ours.clone(), row.clone());
        Ok(flatten(stream(parts.collect()), move |part: Conflicts| {
            Ok(stream(part.rows.iter().zip(part.describe(&ours)?).map(|(id, rows)| row(id, rows)).collect()))
        }))
    })
}

pub(super) fn preview_summary(source: Source, args: &[String]) -> Result<SharedTable> {
    let [ours, theirs] = args else { return refuse("give the branch to merge into, and the one to merge") };
    let open = source.snapshot.preview_merge(ours, theirs, &*source.process)?.unresolved;
    let data = open.conflicts.iter().map(|(name, it)| row![name.as_str(), it.rows.len() as i64, 0_i64]);
    let schema = open.schema_clashes.keys().map(|name| row![name.as_str(), Value::Null, 1_i64]);
    Ok(Arc::new(Listing::new("table, num_data_conflicts#, num_schema_conflicts#", data.chain(schema).collect())))
}

pub(super) fn preview(source: Source, args: &[String]) -> Result<SharedTable> {
    let [ours, theirs, name] = args else {
        return refuse("give the branch to merge into, the one to merge, and a table");
    };
    let MergedRoot { root, unresolved } = source.snapshot.preview_merge(ours, theirs, &*source.process)?;
    if let Some(clash) = unresolved.schema_clashes.get(name) {
        return refuse(format_args!("table '{name}' would have a schema conflict: {}", clash.description));
    }
    let theirs = source.snapshot.commit_at(theirs)?;
    Ok(conflict_rows(root.existing_table(name)?, unresolved.conflicts.get(name).map(|conflicts| (&theirs, conflicts))))
}
