//! The ALTER TABLE statements between two schemas that have the same primary key.

use coppice_store::ChunkWriter;
use coppice_table::{Column, Schema, Table};
use coppice_types::{Value, quote_identifier, quote_string, sql_literal};

use super::{Named, SchemaStatements};
use crate::Result;

pub(super) fn alterations((old_name, from): &Named, (name, to): &Named) -> SchemaStatements {
    let (old, new) = (from.schema(), to.schema());
    let (mut before, mut after) = (Vec::new(), Vec::new());
    let (old_constraints, new_constraints) = (constraints(old, &renamed_as(old, new)), constraints(new, new));
    let lacks = |all: &[Constraint], one: &Constraint| all.iter().all(|other| other.definition != one.definition);
    before.extend(old_constraints.iter().rev().filter(|old| lacks(&new_constraints, old)).map(|old| old.drop.clone()));

    let (mut order, mut renames) = (Vec::new(), Vec::new());
    for column in &old.columns {
        let Some(position) = new.counterpart(column, old) else {
            before.push(format!("DROP {}", quote_identifier(&column.name)));
            continue;
        };
        order.push(position);
        if column.name != new.columns[position].name {
            let [from, to] = [&column.name, &new.columns[position].name].map(|name| quote_identifier(name));
            renames.push(format!("RENAME COLUMN {from} TO {to}"));
        }
    }
    // In one statement, two columns may trade names.
    before.extend((!renames.is_empty()).then(|| renames.join(", ")));

    for (position, column) in new.columns.iter().enumerate() {
        let original = old.counterpart(column, new).map(|position| &old.columns[position]);
        let is_in_place = order.get(position).map_or(original.is_none(), |found| *found == position);
        let place = match position.checked_sub(1) {
            _ if is_in_place => String::new(),
            Some(previous) => format!(" AFTER {}", quote_identifier(&new.columns[previous].name)),
            None => " FIRST".to_owned(),
        };
        order.retain(|other| *other != position);
        order.insert(position, position);
        let interim = original.map_or_else(|| with_fill_as_default(column), |original| holding_both(original, column));
        match original.map(|original| Column { name: column.name.clone(), ..original.clone() }.definition()) {
            None => before.push(format!("ADD {}{place}", interim.definition())),
            Some(original) if original == interim.definition() && is_in_place => {}
            Some(_) => before.push(format!("MODIFY COLUMN {}{place}", interim.definition())),
        }
        after.extend((interim != *column).then(|| format!("MODIFY COLUMN {}", column.definition())));
    }
    let added = new_constraints.iter().filter(|new| lacks(&old_constraints, new));
    after.extend(added.map(|new| format!("ADD {}", new.definition)));
    after.extend((old.comment != new.comment).then(|| format!("COMMENT={}", quote_string(&new.comment))));

    let [old_name, name] = [old_name, name].map(|name| quote_identifier(name));
    let alter = |clause: String| format!("ALTER TABLE {name} {clause};");
    let rename = (old_name != name).then(|| format!("RENAME TABLE {old_name} TO {name};"));
    SchemaStatements {
        before_rows: rename.into_iter().chain(before.into_iter().map(alter)).collect(),
        after_rows: after.into_iter().map(alter).collect(),
    }
}

/// `from` as the first statements leave it, but for its types.
pub(super) fn with_columns_of(from: &Table, new: &Schema) -> Result<Table> {
    let old = from.schema();
    let kept = |column: &Column| match old.counterpart(column, new) {
        Some(position) => Column { name: column.name.clone(), ..old.columns[position].clone() },
        // Under its own id it would show what the rows held before it was dropped.
        None => Column { fill: column.fill.clone(), ..Column::new(&column.name, column.ty.clone()) },
    };
    let columns = new.columns.iter().map(kept).collect();
    let schema = Schema { columns, primary_key: old.primary_key.clone(), ..Schema::default() };
    Ok(from.altered(schema, &ChunkWriter::in_memory())?)
}

struct Constraint {
    definition: String,
    drop: String,
}

/// In the order to add them in. `named` gives the columns their names.
fn constraints(schema: &Schema, named: &Schema) -> Vec<Constraint> {
    let constraint =
        |definition, kind, name| Constraint { definition, drop: format!("DROP {kind} {}", quote_identifier(name)) };
    let indexes = schema.indexes.iter().map(|index| constraint(index.definition(named), "INDEX", &index.name));
    let checks = schema.checks.iter().map(|check| constraint(check.definition(), "CHECK", &check.name));
    let keys = schema.foreign_keys.iter().map(|key| constraint(key.definition(named), "FOREIGN KEY", &key.name));
    indexes.chain(checks).chain(keys).collect()
}

/// The old columns under their new names. A dropped one has none, so nothing that uses it equals what is new.
fn renamed_as(old: &Schema, new: &Schema) -> Schema {
    let renamed = |column: &Column| Column {
        name: new.counterpart(column, old).map(|position| new.columns[position].name.clone()).unwrap_or_default(),
        ..column.clone()
    };
    Schema { columns: old.columns.iter().map(renamed).collect(), ..Schema::default() }
}

/// The new definition, loosened so that the old rows fit it too.
fn holding_both(original: &Column, column: &Column) -> Column {
    let is_narrowed = column.ty.widens_to(&original.ty);
    let ty = if is_narrowed { &original.ty } else { &column.ty }.clone();
    Column { ty, nullable: original.nullable || column.nullable, ..column.clone() }
}

/// Adding this gives the old rows the value that they were given, which the default may no longer be.
fn with_fill_as_default(column: &Column) -> Column {
    let (fill, literal) = (&column.fill, sql_literal(&column.fill, &column.ty));
    let gives_fill = match &column.default {
        Some(default) => *default == literal || *default == quote_string(&literal),
        None if column.nullable => fill.is_null(),
        None => column.ty.zero().as_ref() == Some(fill),
    };
    match fill {
        _ if gives_fill || column.generated.is_some() => column.clone(),
        Value::Null => Column { default: None, nullable: true, auto_increment: false, ..column.clone() },
        _ => Column { default: Some(format!("({literal})")), auto_increment: false, ..column.clone() },
    }
}
