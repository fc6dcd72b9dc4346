//! `coppice status`

use std::io::Write;

use coppice_repo::{Snapshot, StatusEntry, Upstream};

use crate::context::Context;
use crate::error::Result;
use crate::output::{ADDED, Out, REMOVED, counted, visible};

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

/// How the branch compares with the one that it tracks, as that was last fetched.
fn standing(snapshot: &Snapshot, upstream: &Upstream) -> String {
    let lead = snapshot.lead_over(upstream).map(|lead| lead.map(|counts| counts.map(|count| count as u64)));
    match lead {
        Ok(Some([0, 0])) => format!("Your branch is up to date with '{upstream}'."),
        Ok(Some([ahead, 0])) => format!("Your branch is ahead of '{upstream}' by {}.", counted(ahead, "commit")),
        Ok(Some([0, behind])) => format!("Your branch is behind '{upstream}' by {}.", counted(behind, "commit")),
        Ok(Some([ahead, behind])) => {
            format!("Your branch and '{upstream}' have diverged, and have {ahead} and {behind} different commits each.")
        }
        Ok(None) => format!("Your branch tracks '{upstream}', which is gone."),
        Err(error) => format!("Your branch cannot be compared with '{upstream}': {error}"),
    }
}

pub fn run(out: &mut Out) -> Result {
    let snapshot = Context::open()?.snapshot()?;
    writeln!(out, "On branch {}", snapshot.branch())?;
    if let Some(upstream) = snapshot.upstream(snapshot.branch())? {
        writeln!(out, "{}", standing(&snapshot, &upstream))?;
    }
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
