//! A diff for programs to read: SQL, JSON, or one table in any format.

use std::io::{BufWriter, Write};

use coppice_formats::JsonObjects;
use coppice_repo::{Patch, PatchStatement, Revision, TableDelta};
use coppice_types::value_at;
use serde_json::json;

use super::rows::DiffRows;
use super::{Options, Style, ViewDelta};
use crate::error::{CliError, Result};
use crate::output::Destination;

pub(super) fn write(
    [from, to]: [&Revision; 2],
    deltas: &[TableDelta],
    views: &[ViewDelta],
    options: &Options,
) -> Result {
    let out = &mut BufWriter::new(std::io::stdout());
    check_flags(options)?;
    let patch = || Patch::new(from, to, deltas, |name| views.iter().any(|(view, _)| *view == name));
    match options.result_format {
        Style::Json if options.stat => write_json_stat(deltas, out)?,
        Style::Json => write_json(deltas, views, &patch()?, options, out)?,
        _ => write_sql(&patch()?, options, out)?,
    }
    Ok(out.flush()?)
}

fn check_flags(options: &Options) -> Result {
    let style = options.result_format;
    if (options.stat && style != Style::Json) || options.skinny || (style == Style::Sql && options.condition.is_some())
    {
        return Err(CliError::new("this format does not go with --stat, --skinny or --where").hint("Use `-r tabular`."));
    }
    Ok(())
}

fn write_sql(patch: &Patch, options: &Options, out: &mut dyn Write) -> Result {
    for statement in patch.statements(if options.shows_data() { options.limit.unwrap_or(usize::MAX) } else { 0 }) {
        let PatchStatement { name, changes_rows, sql } = statement?;
        if changes_rows || name.is_empty() || options.shows_schema() {
            writeln!(out, "{sql}")?;
        }
    }
    Ok(())
}

/// `unchanged` gives the columns if nothing differs.
pub(super) fn write_flat(
    deltas: &[TableDelta],
    unchanged: Option<&TableDelta>,
    destination: &Destination,
    options: &Options,
) -> Result {
    check_flags(options)?;
    let delta = match (deltas, unchanged) {
        ([], _) if !destination.is_file() => return Ok(()),
        ([], None) => return destination.write(vec![DiffRows::kind_column().into()], |_| Ok(())),
        ([delta], _) | ([], Some(delta)) => delta,
        ([first, ..], _) => {
            let hint = format!("Name one, as in `coppice diff ... -- {}`.", first.name());
            return Err(CliError::new("several tables differ, and this format holds one").hint(hint));
        }
    };
    let rows = DiffRows::new(delta, options)?;
    destination.write(rows.flat_columns().into_iter().map(Into::into).collect(), |writer| {
        rows.for_each(|batch| Ok(writer.write_batch(&rows.flatten(batch), batch.row_count())?))
    })
}

fn write_json_stat(deltas: &[TableDelta], out: &mut dyn Write) -> Result {
    let stats = deltas.iter().map(|delta| {
        let stat = delta.stat()?;
        Ok(json!({"name": delta.name(), "stats": {
            "rows_added": stat.counts.added,
            "rows_deleted": stat.counts.removed,
            "rows_modified": stat.counts.modified,
            "rows_unmodified": stat.rows_unmodified,
            "cells_added": stat.cells_added,
            "cells_deleted": stat.cells_deleted,
            "cells_modified": stat.counts.cells_modified,
        }}))
    });
    Ok(writeln!(out, "{}", json!({"tables": stats.collect::<Result<Vec<_>>>()?}))?)
}

fn write_json(
    deltas: &[TableDelta],
    views: &[ViewDelta],
    patch: &Patch,
    options: &Options,
    out: &mut dyn Write,
) -> Result {
    let schema = patch.statements(0).filter(|_| options.shows_schema()).collect::<Result<Vec<_>, _>>()?;
    write!(out, r#"{{"tables":["#)?;
    for (index, delta) in deltas.iter().enumerate() {
        let statements: Vec<_> = schema.iter().filter(|it| it.name == delta.name()).map(|it| &it.sql).collect();
        let comma = if index > 0 { "," } else { "" };
        write!(out, r#"{comma}{{"name":{},"schema_diff":{},"data_diff":["#, json!(delta.name()), json!(statements))?;
        if options.shows_data() {
            write_json_rows(&DiffRows::new(delta, options)?, out)?;
        }
        write!(out, "]}}")?;
    }
    let view = |(name, sides): &ViewDelta| {
        let [from, to] = sides.map(|view| view.map(|view| view.create_statement(name) + ";").unwrap_or_default());
        json!({"name": name, "from_definition": from, "to_definition": to})
    };
    let views = if views.is_empty() {
        String::new()
    } else {
        format!(r#","views":{}"#, json!(views.iter().map(view).collect::<Vec<_>>()))
    };
    Ok(writeln!(out, "]{views}}}")?)
}

fn write_json_rows(rows: &DiffRows, out: &mut dyn Write) -> Result {
    let objects = rows
        .schemas
        .each_ref()
        .map(|schema| JsonObjects::new(schema.columns.iter().map(|column| (column.name.clone(), column.ty.clone()))));
    let (mut text, mut comma) = (Vec::new(), "");
    rows.for_each(|batch| {
        for row in 0..batch.row_count() {
            text.clear();
            for (label, columns, objects) in
                [(r#"{"from_row":"#, &batch.from, &objects[0]), (r#","to_row":"#, &batch.to, &objects[1])]
            {
                text.extend_from_slice(label.as_bytes());
                objects.write(&columns.iter().map(|column| value_at(column, row)).collect::<Vec<_>>(), &mut text);
            }
            write!(out, "{}{}}}", std::mem::replace(&mut comma, ","), String::from_utf8_lossy(&text))?;
        }
        Ok(())
    })
}
