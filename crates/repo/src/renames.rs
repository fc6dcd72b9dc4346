//! Expressions, foreign keys and views refer to columns and tables by name. In a merge, those that one side wrote
//! follow what the other side renamed, and conflict with what it dropped.
//!
//! Invariant: a definition that both sides have is left alone, since each has kept it through its own changes.

use coppice_store::ChunkWriter;
use coppice_table::{Column, ForeignKey, Schema, SchemaConflict, Table};
use coppice_types::quote_identifier;
use itertools::Itertools;

use crate::{Host, Mention, Names, Namespace, Result, Root, View};

/// Why a definition cannot be kept, and what to do.
pub(crate) type Clash = String;

fn dropped(user: &str, used: &str) -> Clash {
    SchemaConflict::over_dropped(user, used).0
}

/// The side that has a definition, if only one does.
fn author<T>(sides: impl IntoIterator<Item = T>, has_it: impl Fn(&T) -> bool) -> Option<T> {
    sides.into_iter().filter(has_it).exactly_one().ok()
}

/// `sql` with the names that `rename` gives its mentions: the old one and the new.
fn reworded<'a>(
    sql: &str,
    mentions: &'a [Mention],
    mut rename: impl FnMut(&'a Mention) -> Result<[String; 2], Clash>,
) -> Result<String, Clash> {
    let mut text = sql.to_owned();
    for mention in mentions.iter().rev() {
        let [old, new] = rename(mention)?.map(|name| quote_identifier(&name));
        if old != new {
            let alias = if mention.is_label { format!(" AS {}", &sql[mention.place.clone()]) } else { String::new() };
            text.replace_range(mention.place.clone(), &(new + &alias));
        }
    }
    Ok(text)
}

/// The old name and the new of the column at `position` in `old`, which `user` needs.
fn column_names(position: usize, old: &Schema, new: &Schema, user: &str) -> Result<[String; 2], Clash> {
    let column = &old.columns[position];
    let found = new.counterpart(column, old).ok_or_else(|| dropped(user, &format!("column `{}`", column.name)))?;
    Ok([column.name.clone(), new.columns[found].name.clone()])
}

/// The merged schema with its CHECKs, defaults and generated columns in its own names.
pub(crate) fn follow_columns(merged: &Schema, sides: [&Schema; 2], host: &dyn Host) -> Result<Schema, Clash> {
    let follow = |sql: &mut String, side: Option<&Schema>, user: String| {
        let Some((side, Ok(Names { mentions, .. }))) =
            side.map(|side| (side, host.read_names(sql, Namespace::Table(side))))
        else {
            return Ok(());
        };
        let rename = |mention: &Mention| column_names(mention.column.unwrap_or_default(), side, merged, &user);
        reworded(sql, &mentions, rename).map(|text| *sql = text)
    };
    let mut schema = merged.clone();
    for check in &mut schema.checks {
        let side = author(sides, |side| side.checks.iter().any(|own| own.name == check.name && own.sql == check.sql));
        follow(&mut check.sql, side, format!("check constraint `{}`", check.name))?;
    }
    for (column, written) in schema.columns.iter_mut().zip(&merged.columns) {
        let side = author(sides, |side| {
            side.counterpart(written, merged).is_some_and(|own| formula(&side.columns[own]) == formula(written))
        });
        for sql in column.generated.iter_mut().map(|generated| &mut generated.sql).chain(&mut column.default) {
            follow(sql, side, format!("the value of column `{}`", written.name))?;
        }
    }
    Ok(schema)
}

fn formula(column: &Column) -> Option<&String> {
    column.generated.as_ref().map(|generated| &generated.sql).or(column.default.as_ref())
}

/// The merged table `name` with its foreign keys in the merged names, if that changes it.
pub(crate) fn follow_parents(
    name: &str,
    merged: &Root,
    sides: [&Root; 2],
    writer: &ChunkWriter,
) -> Result<Result<Option<Table>, Clash>> {
    let table = merged.existing_table(name)?;
    let mut versions = Vec::new();
    for side in sides {
        versions
            .extend(side.counterpart(name, merged).map(|own| side.existing_table(own)).transpose()?.zip(Some(side)));
    }
    let mut schema = Schema::clone(table.schema());
    for key in &mut schema.foreign_keys {
        // Column ids may differ, where both sides added the column.
        let is_same = |own: &ForeignKey| ForeignKey { columns: key.columns.clone(), ..own.clone() } == *key;
        let side = author(&versions, |(version, _)| version.schema().foreign_keys.iter().any(is_same));
        let Some((_, side)) = side.filter(|(_, side)| side.tables.contains_key(&key.parent_table)) else { continue };
        let user = format!("foreign key `{}`", key.name);
        let Some(parent) = merged.counterpart(&key.parent_table, side) else {
            return Ok(Err(dropped(&user, &format!("table `{}`", key.parent_table))));
        };
        let (old, new) = (side.existing_table(&key.parent_table)?, merged.existing_table(parent)?);
        for column in &mut key.parent_columns {
            match old.schema().position_named(column).map(|at| column_names(at, old.schema(), new.schema(), &user)) {
                Some(Ok([old, new])) if old != new => *column = new,
                Some(Err(clash)) => return Ok(Err(clash)),
                _ => {}
            }
        }
        parent.clone_into(&mut key.parent_table);
    }
    Ok(Ok((schema != **table.schema()).then(|| table.altered(schema, writer)).transpose()?))
}

/// Puts the views of `merged` in its own names, and returns those that cannot be. One that did not work on its own
/// side stays as it is.
pub(crate) fn follow_tables(merged: &mut Root, sides: [&Root; 2], host: &dyn Host) -> Vec<(String, Clash)> {
    let (mut followed, mut clashes) = (Vec::new(), Vec::new());
    for (name, view) in merged.views.clone() {
        let Some(side) = author(sides, |side| side.view(&name) == Some(&view)) else { continue };
        let Ok(Names { mentions, columns }) = host.read_names(&view.sql, Namespace::Database(side)) else { continue };
        let mut meant = Vec::new();
        let rename = |mention| {
            let (names, target) = table_or_column_names(mention, side, merged, &format!("view `{name}`"))?;
            meant.insert(0, target);
            Ok(names)
        };
        match reworded(&view.sql, &mentions, rename) {
            Ok(sql) => {
                // A select item with no alias is named after its text.
                let columns = if view.columns.is_empty() && sql != view.sql { columns } else { view.columns };
                merged.set_view(&name, Some(View { sql: sql.clone(), columns }));
                followed.push((name, sql, meant));
            }
            Err(clash) => clashes.push((name, clash)),
        }
    }
    // A new name may be ambiguous or hide another, and USING names two columns at once.
    for (name, sql, meant) in followed {
        let fault = match host.read_names(&sql, Namespace::Database(merged)) {
            Ok(found) if found.mentions.iter().map(|it| (it.table.clone(), it.column)).eq(meant) => continue,
            Ok(_) => "a name in it would mean another column".to_owned(),
            Err(error) => error.to_string(),
        };
        let clash = format!(
            "view `{name}` does not fit the other side's tables ({fault}): drop it, and make it again after the merge"
        );
        clashes.push((name, clash));
    }
    clashes
}

/// A table's name, and the position of one of its columns.
type Target = (String, Option<usize>);

/// The old name and the new of what a view mentions, and where that is in `merged`.
fn table_or_column_names(
    mention: &Mention,
    side: &Root,
    merged: &Root,
    user: &str,
) -> Result<([String; 2], Target), Clash> {
    let Mention { table: old, column, .. } = mention;
    let new = merged.counterpart(old, side).or(merged.view(old).map(|_| old.as_str()));
    let new = new.ok_or_else(|| dropped(user, &format!("`{old}`")))?;
    let Some(position) = column else { return Ok(([old.clone(), new.to_owned()], (new.to_owned(), None))) };
    let table = |root: &Root, name| root.existing_table(name).map_err(|error| error.to_string());
    let (old_table, new_table) = (table(side, old.as_str())?, table(merged, new)?);
    let names = column_names(*position, old_table.schema(), new_table.schema(), user)?;
    let position = new_table.schema().position_named(&names[1]);
    Ok((names, (new.to_owned(), position)))
}
