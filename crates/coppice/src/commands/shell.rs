//! `coppice sql` at a terminal: line editing, history and completion.

use std::collections::BTreeSet;
use std::io::{self, Write};

use coppice_sql::{Engine, Interrupter, Script, Session, User};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Editor};
use tokio::signal::unix::{SignalKind, signal};

use super::sql::{Presentation, run_statement};
use crate::error::{CliError, Result};
use crate::output::{Out, visible};

const HISTORY_FILE: &str = ".coppice_history";
const HISTORY_ENTRIES_MAX: usize = 2000;
const KEYWORDS: &str = "ALTER BEGIN BETWEEN CALL CASE COLUMN COMMIT COUNT CREATE DATABASE DATABASES DEFAULT DELETE \
    DESCRIBE DISTINCT DROP EXISTS EXPLAIN FROM GROUP HAVING INDEX INSERT INTO JOIN LEFT LIKE LIMIT NULL ORDER OVER \
    PARTITION PRIMARY QUALIFY REPLACE ROLLBACK SELECT SHOW TABLE TABLES UNION UPDATE USING VALUES VIEW WHERE WITH";
const NAMES_QUERY: &str =
    "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = DATABASE()";

pub fn run(engine: &Engine, presentation: &Presentation, out: &mut Out) -> Result {
    let session = &mut engine.session(User::operator());
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_ENTRIES_MAX);
    let mut editor =
        Editor::<Assistant, FileHistory>::with_config(config.map_err(CliError::new)?.build()).map_err(CliError::new)?;
    // The shell works as well without a history.
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    history.iter().for_each(|path| _ = editor.load_history(path));
    interrupt_on_ctrl_c(session.interrupter())?;
    writeln!(out, "End a statement with `;`. Tab completes, Ctrl-C cancels and Ctrl-D leaves.")?;
    loop {
        out.flush()?;
        editor.set_helper(Some(Assistant { engine: engine.clone(), database: session.database().map(str::to_owned) }));
        let entry = match editor.readline(&format!("{}> ", visible(session.database().unwrap_or("coppice")))) {
            Ok(entry) if is_farewell(&entry) => break,
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(CliError::new(error)),
        };
        let folded = entry.to_lowercase();
        if !["identified", "password"].iter().any(|word| folded.contains(word)) {
            editor.add_history_entry(&entry).map_err(CliError::new)?;
            history.iter().for_each(|path| _ = editor.append_history(path));
        }
        if let Err(error) = run_entry(session, &entry, presentation, out) {
            out.flush()?;
            error.report();
        }
    }
    if session.has_uncommitted_writes() {
        writeln!(out, "The open transaction is rolled back.")?;
    }
    Ok(())
}

fn run_entry(session: &mut Session, entry: &str, presentation: &Presentation, out: &mut Out) -> Result {
    let mut script = Script::default();
    script.push(entry.as_bytes()).map_err(CliError::new)?;
    script.finish();
    while let Some(statement) = script.next_statement() {
        run_statement(session, statement.text, presentation, true, out)?;
        out.flush()?;
    }
    Ok(())
}

fn is_farewell(entry: &str) -> bool {
    ["exit", "quit", r"\q"].iter().any(|word| entry.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

/// While a line is being edited, Ctrl-C is a key and no signal.
fn interrupt_on_ctrl_c(interrupter: Interrupter) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut presses = runtime.block_on(async { signal(SignalKind::interrupt()) })?;
    std::thread::spawn(move || {
        while runtime.block_on(presses.recv()).is_some() {
            interrupter.interrupt();
        }
    });
    Ok(())
}

struct Assistant {
    engine: Engine,
    database: Option<String>,
}

impl Assistant {
    /// The database's tables and columns. A session of its own leaves the user's warnings and transaction alone.
    fn names(&self) -> coppice_sql::Result<BTreeSet<String>> {
        let (mut names, mut session) = (BTreeSet::new(), self.engine.session(User::operator()));
        self.database.iter().try_for_each(|database| session.use_database(database))?;
        let listed = session.execute(NAMES_QUERY.as_bytes())?.for_each_row(|row| {
            names.extend(row.iter().map(ToString::to_string));
            Ok(())
        });
        listed.map(|()| names)
    }
}

impl Completer for Assistant {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let is_word_part = |character: char| character.is_alphanumeric() || character == '_';
        let start = line[..cursor].trim_end_matches(is_word_part).len();
        let typed = line[start..cursor].to_lowercase();
        let keywords = KEYWORDS
            .split(' ')
            .map(|word| if line[start..cursor] == typed { word.to_lowercase() } else { word.to_owned() });
        let names = self.names().unwrap_or_default().into_iter().filter(|name| name.chars().all(is_word_part));
        Ok((start, names.chain(keywords).filter(|word| word.to_lowercase().starts_with(&typed)).collect()))
    }
}

impl Validator for Assistant {
    /// Enter starts a new line until the last statement has ended.
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let mut script = Script::default();
        script.push(context.input().as_bytes()).map_err(io::Error::other)?;
        while script.next_statement().is_some() {}
        let is_open = script.is_inside_statement() && !is_farewell(context.input());
        Ok(if is_open { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::hint::Hinter for Assistant {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Assistant {}

impl rustyline::Helper for Assistant {}
