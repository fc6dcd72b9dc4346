//! `coppice status`

use std::io::Write;

use coppice_repo::StatusEntry;

use crate::context::Context;
use crate::error::Result;
use crate::output::{ADDED, Out, REMOVED, visible};

const SECTIONS: [(&str, &str); 4] = [
    ("Changes to be committed", "use \"coppice reset <table>...\" to unstage"),
    (
        "Unmerged tables",
        "use \"coppice conflicts cat <table>\" to see why, and \"coppice conflicts resolve\" to settle",
    ),
    (
        "Changes not staged for commit",
        "use \"coppice add <table>\" to stage, or \"coppice checkout <table>\" to discard",
    ),
    ("Untracked tables", "use \"coppice add <table>\" to include in what will be committed"),
];

fn section_of(entry: &StatusEntry) -> usize {
    match entry.status {
        _ if entry.is_staged => 0,
        "modified" | "deleted" | "renamed" => 2,
        "new table" => 3,
        _ => 1,
    }
}

pub fn run(out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    writeln!(out, "On branch {}", snapshot.branch())?;
    if let Some(operation) = snapshot.operation()? {
        let (kind, source) = (operation.kind, visible(&operation.source_name));
        let state =
            if operation.unresolved.is_empty() { "All conflicts are resolved" } else { "You have unmerged tables" };
        writeln!(out, "{state} in the {kind} of {source}.")?;
        writeln!(out, "  (use \"coppice {kind} --continue\" to finish it, or \"coppice {kind} --abort\" to undo it)")?;
    }
    let entries = snapshot.status()?;
    for (section, (title, advice)) in SECTIONS.iter().enumerate() {
        let style = if section == 0 { ADDED } else { REMOVED };
        for (index, entry) in entries.iter().filter(|entry| section_of(entry) == section).enumerate() {
            if index == 0 {
                writeln!(out, "\n{title}:\n  ({advice})")?;
            }
            let from = entry.renamed_from.as_ref().map(|name| format!("{name} -> ")).unwrap_or_default();
            writeln!(out, "\t{style}{:17} {}{style:#}", format!("{}:", entry.status), visible(&(from + &entry.name)))?;
        }
    }
    if entries.is_empty() {
        writeln!(out, "nothing to commit, working tree clean")?;
    }
    Ok(())
}
