//! Runs the sqllogictest files under `tests/cases`, on each path through the engine.
//!
//! A record is `statement ok`, `statement error [CODE]` or `query TYPES [nosort|rowsort]`, then the SQL; a query's
//! rows follow a line of `----`. `CASE=part cargo test` runs the files whose names contain `part`.

use std::fs;
use std::path::Path;

use coppice_sql::Session;

use crate::support::{TestEngine, try_run};

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What is wrong with the answer to one record, if anything.
fn fault_in(session: &mut Session, record: &[&str]) -> Option<String> {
    let header: Vec<_> = record[0].split_whitespace().collect();
    let divider = record.iter().position(|line| *line == "----").unwrap_or(record.len());
    let sql = record[1..divider].join("\n");
    let fault = match (&header[..], try_run(session, &sql)) {
        (["statement", "ok"], Ok(_)) | (["statement", "error"], Err(_)) => return None,
        (["statement", "error", code], Err(error)) if error.code().to_string() == *code => return None,
        (["query", _, order @ ..], Ok(rows)) => {
            let mut found: Vec<_> = rows.iter().map(|row| words(row)).collect();
            let mut expected: Vec<_> = record.iter().skip(divider + 1).map(|row| words(row)).collect();
            if order == ["rowsort"] {
                found.sort();
                expected.sort();
            }
            (found != expected).then(|| format!("expected {expected:?}\n  found {found:?}"))?
        }
        (_, Err(error)) => format!("error {}: {error}", error.code()),
        (_, Ok(_)) => format!("succeeded, against `{}`", record[0]),
    };
    Some(format!("{sql}\n  {fault}"))
}

fn faults_in(file: &Path, path: &str) -> Vec<String> {
    let engine = TestEngine::new();
    let mut session = engine.session();
    try_run(&mut session, &format!("SET coppice_query_path = '{path}'")).unwrap();
    let text = fs::read_to_string(file).unwrap();
    let lines: Vec<_> = (1..).zip(text.lines()).collect();
    let records = lines.split(|(_, line)| line.is_empty()).filter_map(|record| {
        let record = &record[record.iter().position(|(_, line)| !line.starts_with('#'))?..];
        let fault = fault_in(&mut session, &record.iter().map(|(_, line)| *line).collect::<Vec<_>>())?;
        Some(format!("{}:{}: {fault}", file.file_name()?.display(), record[0].0))
    });
    records.collect()
}

pub fn check_folder(folder: &str, path: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases").join(folder);
    let wanted = std::env::var("CASE").unwrap_or_default();
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "slt"));
    assert!(!files.is_empty());
    files.retain(|file| file.to_string_lossy().contains(&wanted));
    files.sort();
    let faults: Vec<_> = files.iter().flat_map(|file| faults_in(file, path)).collect();
    assert!(faults.is_empty(), "{} records failed:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn sql_cases_pass() {
    check_folder("sql", "AUTO");
}

#[test]
fn sql_cases_pass_on_the_analytic_path() {
    check_folder("sql", "ANALYTIC");
}

#[test]
fn versioning_cases_pass() {
    check_folder("versioning", "AUTO");
}
