//! A diff for people to read, with the changed cells in colour.

use std::io::Write;

use coppice_repo::TableDelta;
use coppice_table::Table;
use coppice_types::value_at;

use super::rows::DiffRows;
use super::{Options, ViewDelta};
use crate::error::Result;
use crate::output::{ADDED, Cell, Grid, HEADING, Out, PLAIN, REMOVED, counted, show_value, visible};

pub(super) fn write(deltas: &[TableDelta], views: &[ViewDelta], options: &Options, out: &mut Out) -> Result {
    for delta in deltas {
        let [from, to] = [&delta.from, &delta.to].map(|side| side.as_ref().map(|(name, _)| name.as_str()));
        write_heading(from, to, "table", out)?;
        if options.stat {
            write_stat(delta, out)?;
            continue;
        }
        if options.shows_schema() && delta.has_schema_change() {
            let statement =
                |side: &Option<(String, Table)>| side.as_ref().map(|(name, table)| table.create_statement(name) + ";");
            write_lines(statement(&delta.from).as_deref(), statement(&delta.to).as_deref(), out)?;
        }
        if options.shows_data() {
            write_rows(&DiffRows::new(delta, options)?, options.skinny, out)?;
        }
    }
    for (name, sides) in views {
        write_heading(sides[0].map(|_| *name), sides[1].map(|_| *name), "view", out)?;
        let [from, to] = sides.map(|view| view.map(|view| view.create_statement(name) + ";"));
        write_lines(from.as_deref(), to.as_deref(), out)?;
    }
    Ok(())
}

fn write_heading(from: Option<&str>, to: Option<&str>, noun: &str, out: &mut Out) -> Result {
    let [a, b] = [from.or(to), to.or(from)].map(|name| visible(name.unwrap_or_default()));
    let detail = match (from, to) {
        (None, _) => format!("added {noun}"),
        (_, None) => format!("deleted {noun}"),
        _ => format!("--- a/{a}\n+++ b/{b}"),
    };
    Ok(writeln!(out, "{HEADING}diff --coppice a/{a} b/{b}\n{detail}{HEADING:#}")?)
}

/// Lines that differ only in their closing comma count as the same.
fn write_lines(from: Option<&str>, to: Option<&str>, out: &mut Out) -> Result {
    let [from, to]: [Vec<_>; 2] = [from, to].map(|text| text.unwrap_or_default().lines().collect());
    let is_same = |left: &str, right: &str| left.trim_end_matches(',') == right.trim_end_matches(',');
    let mut old = from.iter().peekable();
    for (index, line) in to.iter().enumerate() {
        while let Some(removed) = old.next_if(|old| !to[index..].iter().any(|later| is_same(old, later))) {
            writeln!(out, "{REMOVED}-{}{REMOVED:#}", visible(removed))?;
        }
        let (mark, style) = if old.next_if(|old| is_same(old, line)).is_some() { (' ', PLAIN) } else { ('+', ADDED) };
        writeln!(out, "{style}{mark}{}{style:#}", visible(line))?;
    }
    Ok(old.try_for_each(|removed| writeln!(out, "{REMOVED}-{}{REMOVED:#}", visible(removed)))?)
}

fn write_rows(rows: &DiffRows, is_skinny: bool, out: &mut Out) -> Result {
    let (pairs, schemas) = (rows.diff.pairs(), &rows.schemas);
    let key = schemas[1].key_positions();
    let mut is_shown: Vec<_> =
        pairs.iter().map(|pair| !is_skinny || pair.to.is_some_and(|position| key.contains(&position))).collect();
    if is_skinny {
        rows.for_each(|batch| {
            let has_whole_rows = (&batch.in_from & &batch.in_to).count_set_bits() < batch.row_count();
            is_shown
                .iter_mut()
                .zip(&batch.changed)
                .for_each(|(is_shown, rows)| *is_shown |= has_whole_rows || rows.count_set_bits() > 0);
            Ok(())
        })?;
    }
    let shown: Vec<_> = pairs.iter().enumerate().filter(|(index, _)| is_shown[*index]).collect();
    let names = shown.iter().filter_map(|(_, pair)| {
        pair.to.map(|to| &schemas[1].columns[to]).or(pair.from.map(|from| &schemas[0].columns[from]))
    });
    let mut grid = Grid::new(out, [" "].into_iter().chain(names.map(|column| column.name.as_str())));
    rows.for_each(|batch| {
        for row in 0..batch.row_count() {
            let is_modified = batch.in_from.value(row) && batch.in_to.value(row);
            let sides =
                [(&batch.in_from, &batch.from, ["-", "<"], REMOVED), (&batch.in_to, &batch.to, ["+", ">"], ADDED)];
            for (side, (_, columns, marks, style)) in
                sides.into_iter().enumerate().filter(|(_, (present, ..))| present.value(row))
            {
                let cells = shown.iter().map(|(index, pair)| {
                    let text = |position: usize| {
                        show_value(&value_at(&columns[position], row), schemas[side].stored_type(position))
                    };
                    let style = if !is_modified {
                        style
                    } else if batch.changed[*index].value(row) {
                        style.bold()
                    } else {
                        PLAIN
                    };
                    Cell::styled(&[pair.from, pair.to][side].map(text).unwrap_or_default(), style)
                });
                grid.row([Cell::styled(marks[usize::from(is_modified)], style)].into_iter().chain(cells))?;
            }
        }
        Ok(())
    })?;
    Ok(grid.finish()?)
}

fn write_stat(delta: &TableDelta, out: &mut Out) -> Result {
    let stat = delta.stat()?;
    let rows = [
        (stat.rows_unmodified, "Unmodified"),
        (stat.counts.added, "Added"),
        (stat.counts.removed, "Deleted"),
        (stat.counts.modified, "Modified"),
    ];
    let cells =
        [(stat.cells_added, "Added"), (stat.cells_deleted, "Deleted"), (stat.counts.cells_modified, "Modified")];
    for (lines, noun, whole) in [(&rows[..], "Row", stat.old_rows), (&cells[..], "Cell", stat.old_cells)] {
        for (count, change) in lines {
            let share = if whole == 0 { f64::from(u8::from(*count > 0)) } else { *count as f64 / whole as f64 };
            writeln!(out, "{} {change} ({:.2}%)", counted(*count, noun), 100.0 * share)?;
        }
    }
    let [old, new] = [stat.old_rows, stat.new_rows]
        .map(|rows| format!("{} Row {}", indicatif::HumanCount(rows), if rows == 1 { "Entry" } else { "Entries" }));
    Ok(writeln!(out, "({old} vs {new})\n")?)
}

pub(super) fn write_summary(deltas: &[TableDelta], out: &mut Out) -> Result {
    let mut grid = Grid::new(out, ["Table name", "Diff type", "Data change", "Schema change"]);
    for delta in deltas {
        let name =
            if delta.is_renamed() { delta.names().collect::<Vec<_>>().join(" -> ") } else { delta.name().to_owned() };
        grid.row([
            name,
            delta.kind().to_owned(),
            delta.has_data_change()?.to_string(),
            delta.has_schema_change().to_string(),
        ])?;
    }
    Ok(grid.finish()?)
}
