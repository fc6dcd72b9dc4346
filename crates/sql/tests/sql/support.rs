//! An engine in a temporary folder, and results as text.

use coppice_repo::Identity;
use coppice_sql::{Engine, Outcome, Result, Session, User};
use coppice_types::{Value, write_mysql_text};
use tempfile::TempDir;

pub struct TestEngine {
    pub engine: Engine,
    _folder: TempDir,
}

impl TestEngine {
    /// Has one empty database, `test`.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let author = Identity { name: "Ann".to_owned(), email: "ann@example.com".to_owned() };
        let engine = Engine::open(folder.path(), author).unwrap();
        engine.session(User::operator()).execute(b"CREATE DATABASE test").unwrap();
        Self { engine, _folder: folder }
    }

    pub fn session(&self) -> Session {
        let mut session = self.engine.session(User::operator());
        session.use_database("test").unwrap();
        session
    }
}

/// Each row as its values between spaces.
pub fn lines_of(outcome: Outcome) -> Result<Vec<String>> {
    let columns = outcome.columns().cloned().unwrap_or_default();
    let mut lines = Vec::new();
    outcome.for_each_row(|row| -> Result<()> {
        let cells = row.iter().zip(columns.iter()).map(|(value, column)| {
            let mut text = Vec::new();
            write_mysql_text(value, &column.ty, &mut text);
            match value {
                Value::Null => "NULL".to_owned(),
                _ if text.is_empty() => "(empty)".to_owned(),
                _ => String::from_utf8_lossy(&text).into_owned(),
            }
        });
        lines.push(cells.collect::<Vec<_>>().join(" "));
        Ok(())
    })?;
    Ok(lines)
}

pub fn try_run(session: &mut Session, sql: &str) -> Result<Vec<String>> {
    session.execute(sql.as_bytes()).and_then(lines_of)
}

pub fn run(session: &mut Session, sql: &str) -> Vec<String> {
    try_run(session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"))
}

pub fn error_code(session: &mut Session, sql: &str) -> u16 {
    try_run(session, sql).expect_err(sql).code()
}

/// The rows of the last statement.
pub fn run_all(session: &mut Session, script: &str) -> Vec<String> {
    script.split("; ").map(|sql| run(session, sql)).last().unwrap()
}
