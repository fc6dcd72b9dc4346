//! The rule that tells statements apart, and those for SET, SHOW and transactions.

use sqlparser::ast::{Expr, Value};
use sqlparser::tokenizer::Token;

use super::grammar::{Grammar, Result, unsupported};
use super::statement::*;

#[rustfmt::skip]
const UNSUPPORTED_STATEMENTS: &[&str] = &[
    "BINLOG", "CHANGE", "CHECKSUM TABLE", "CLONE", "GET DIAGNOSTICS", "HANDLER", "HELP", "IMPORT TABLE", "INSTALL",
    "LOAD XML", "LOCK INSTANCE", "PURGE", "RENAME USER", "RESET", "RESIGNAL", "RESTART", "SET DEFAULT ROLE", "SET ROLE",
    "SHUTDOWN", "SIGNAL", "START REPLICA", "STOP REPLICA", "UNINSTALL", "XA",
];

fn text(value: impl Into<String>) -> Option<Expr> {
    Some(Expr::value(Value::SingleQuotedString(value.into())))
}

impl Grammar<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        if self.sees_end() {
            return Ok(Statement::Empty);
        }
        if self.sees_any(&["SELECT", "WITH", "(", "VALUES"]) {
            return self.select();
        }
        if let Some(verb) = self.eat_any(&["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD DATA"]) {
            return match verb {
                "UPDATE" => self.update(None),
                "DELETE" => self.delete(None),
                "LOAD DATA" => self.load_data(),
                _ => self.insert(verb == "REPLACE"),
            };
        }
        if let Some(control) = self.transaction_control()? {
            return Ok(Statement::Transaction(control));
        }
        if let Some(name) = self.eat_any(UNSUPPORTED_STATEMENTS) {
            return unsupported(name);
        }
        if let Some(account) = self.account_statement()? {
            return Ok(Statement::Account(account));
        }
        if self.eat_any(&["DEALLOCATE PREPARE", "DROP PREPARE"]).is_some() {
            return Ok(Statement::Deallocate(self.name()?.to_lowercase()));
        }
        match self.definition()? {
            Some(definition) => Ok(Statement::Define(Box::new(definition))),
            None => self.command(),
        }
    }

    fn command(&mut self) -> Result<Statement> {
        #[rustfmt::skip]
        let verbs = [
            "SET", "SHOW", "USE", "CALL", "DO", "EXPLAIN", "DESCRIBE", "DESC", "PREPARE", "EXECUTE", "KILL", "FLUSH",
            "ANALYZE", "CHECK", "OPTIMIZE", "REPAIR",
        ];
        let Some(verb) = self.eat_any(&verbs) else { return self.expected("a statement") };
        Ok(match verb {
            "SET" => Statement::Set(self.list(Self::set_item)?.concat()),
            "SHOW" => self.show()?,
            "USE" => Statement::Use(self.database_with_revision()?),
            "CALL" => Statement::Call {
                procedure: self.table_name()?.name.to_lowercase(),
                arguments: if self.sees("(") { self.group(Self::expr)? } else { Vec::new() },
            },
            "DO" => Statement::Do(self.list(Self::expr)?),
            "EXPLAIN" | "DESCRIBE" | "DESC" => self.explain()?,
            "PREPARE" => {
                let name = self.name()?.to_lowercase();
                self.expect("FROM")?;
                Statement::Prepare { name, text: self.expr()? }
            }
            "EXECUTE" => Statement::Execute {
                name: self.name()?.to_lowercase(),
                arguments: self.after("USING", |grammar| grammar.list(Self::expr))?.unwrap_or_default(),
            },
            "KILL" => {
                let query_only = self.eat_any(&["QUERY", "CONNECTION"]) == Some("QUERY");
                Statement::Kill { id: self.expr()?, query_only }
            }
            "FLUSH" => {
                self.skip_to_end();
                Statement::Flush
            }
            _ => {
                self.eat_any(&["LOCAL", "NO_WRITE_TO_BINLOG"]);
                self.eat("TABLES").then_some(()).map_or_else(|| self.expect("TABLE"), Ok)?;
                let tables = self.list(Self::table_name)?;
                self.skip_to_end();
                Statement::Maintain { operation: verb.to_lowercase(), tables }
            }
        })
    }

    /// `USE db/branch` needs no backticks.
    fn database_with_revision(&mut self) -> Result<String> {
        let mut name = self.name()?;
        while let Some(part) = self.after("/", Self::word)? {
            name = format!("{name}/{part}");
        }
        Ok(name)
    }

    fn explain(&mut self) -> Result<Statement> {
        let analyze = self.eat("ANALYZE");
        if let Some(format) = self.after("FORMAT =", Self::word)?
            && format.eq_ignore_ascii_case("JSON")
        {
            return unsupported("EXPLAIN FORMAT=JSON");
        }
        if self.sees_any(&["SELECT", "WITH", "(", "INSERT", "REPLACE", "UPDATE", "DELETE"]) {
            return Ok(Statement::Explain { analyze, statement: Box::new(self.statement()?) });
        }
        let show = Show::Columns { table: self.table_name()?, full: false, revision: self.revision()? };
        let pattern = (!self.sees_end()).then(|| self.word()).transpose()?;
        Ok(Statement::Show(Box::new(show), pattern.map(ShowFilter::Like)))
    }

    fn transaction_control(&mut self) -> Result<Option<TransactionControl>> {
        #[rustfmt::skip]
        let verbs = [
            "BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE SAVEPOINT", "LOCK TABLES",
            "LOCK TABLE", "UNLOCK TABLES", "UNLOCK TABLE",
        ];
        let Some(verb) = self.eat_any(&verbs) else { return Ok(None) };
        Ok(Some(match verb {
            "BEGIN" | "START TRANSACTION" => {
                let (mut read_only, mut takes_snapshot) = (None, false);
                let options = ["WORK", ",", "READ ONLY", "READ WRITE", "WITH CONSISTENT SNAPSHOT"];
                while let Some(option) = self.eat_any(&options) {
                    takes_snapshot |= option.starts_with("WITH");
                    read_only = option.strip_prefix("READ ").map(|access| access == "ONLY").or(read_only);
                }
                TransactionControl::Begin { read_only, takes_snapshot }
            }
            "COMMIT" | "ROLLBACK" => {
                self.eat("WORK");
                if verb == "ROLLBACK" && self.eat("TO") {
                    self.eat("SAVEPOINT");
                    return Ok(Some(TransactionControl::RollbackTo(self.name()?.to_lowercase())));
                }
                let chain = self.eat_any(&["AND CHAIN", "AND NO CHAIN"]) == Some("AND CHAIN");
                self.eat("NO RELEASE");
                if verb == "COMMIT" {
                    TransactionControl::Commit { chain }
                } else {
                    TransactionControl::Rollback { chain }
                }
            }
            "SAVEPOINT" => TransactionControl::Savepoint(self.name()?.to_lowercase()),
            "RELEASE SAVEPOINT" => TransactionControl::Release(self.name()?.to_lowercase()),
            "LOCK TABLES" | "LOCK TABLE" => TransactionControl::LockTables(self.list(Self::table_lock)?),
            _ => TransactionControl::UnlockTables,
        }))
    }

    fn table_lock(&mut self) -> Result<(TableName, bool)> {
        const MODES: &[&str] = &["READ LOCAL", "READ", "LOW_PRIORITY WRITE", "WRITE"];
        let table = self.table_name()?;
        if !self.sees_any(MODES) {
            self.eat("AS");
            self.name()?;
        }
        self.eat_any(MODES).map_or_else(|| self.expected("READ or WRITE"), |mode| Ok((table, mode.ends_with("WRITE"))))
    }

    fn set_item(&mut self) -> Result<Vec<SetVariable>> {
        let session = |name: &str, value| SetVariable { scope: VariableScope::Session, name: name.into(), value };
        if self.eat_any(&["NAMES", "CHARACTER SET", "CHARSET"]).is_some() {
            let value = if self.eat("DEFAULT") { None } else { text(self.word()?) };
            let names = ["character_set_client", "character_set_connection", "character_set_results"];
            let mut settings: Vec<_> = names.iter().map(|name| session(name, value.clone())).collect();
            settings.extend(self.after("COLLATE", Self::word)?.map(|name| session("collation_connection", text(name))));
            return Ok(settings);
        }
        if self.sees_any(&["PERSIST", "PERSIST_ONLY"]) {
            return unsupported("SET PERSIST");
        }
        let written_scope = self.eat_any(&["GLOBAL", "SESSION", "LOCAL"]);
        let scope = if written_scope == Some("GLOBAL") { VariableScope::Global } else { VariableScope::Session };
        if self.eat("TRANSACTION") {
            let prefix = if written_scope.is_some() { "transaction" } else { "next_transaction" };
            return self.list(|grammar| {
                let (name, value) = grammar.transaction_characteristic()?;
                Ok(SetVariable { scope, name: format!("{prefix}_{name}"), value: text(value) })
            });
        }
        let written = self.name()?.to_lowercase();
        let (scope, name) = match written.strip_prefix("@@") {
            Some(name) => match name.split_once('.') {
                Some(("global", name)) => (VariableScope::Global, name),
                Some(("session" | "local", name)) => (VariableScope::Session, name),
                _ => (VariableScope::Session, name),
            },
            None => written.strip_prefix('@').map_or((scope, &*written), |name| (VariableScope::User, name)),
        };
        self.equals_sign()?;
        let is_last = matches!(self.token(1), Token::Comma | Token::SemiColon | Token::EOF);
        let value = match self.token(0) {
            _ if scope == VariableScope::User => Some(self.expr()?),
            _ if self.sees_default() => self.expect("DEFAULT").map(|()| None)?,
            // As in `SET autocommit = ON` and `SET sql_mode = ANSI`.
            Token::Word(word)
                if is_last && !word.value.starts_with('@') && !self.sees_any(&["NULL", "TRUE", "FALSE"]) =>
            {
                text(self.word()?)
            }
            _ => Some(self.expr()?),
        };
        Ok(vec![SetVariable { scope, name: name.into(), value }])
    }

    fn transaction_characteristic(&mut self) -> Result<(&'static str, String)> {
        if let Some(access) = self.eat_any(&["READ ONLY", "READ WRITE"]) {
            return Ok(("read_only", if access == "READ ONLY" { "ON" } else { "OFF" }.into()));
        }
        self.expect("ISOLATION LEVEL")?;
        let level = self.eat_any(&["REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED", "SERIALIZABLE"]);
        level.map_or_else(|| self.expected("an isolation level"), |level| Ok(("isolation", level.replace(' ', "-"))))
    }

    fn revision(&mut self) -> Result<Option<Expr>> {
        self.after("FOR SYSTEM_TIME AS OF", Self::expr)
    }

    fn source_database(&mut self) -> Result<Option<String>> {
        self.eat_any(&["FROM", "IN"]).map(|_| self.name()).transpose()
    }

    fn source_table(&mut self) -> Result<TableName> {
        if self.eat_any(&["FROM", "IN"]).is_none() {
            return self.expected("FROM");
        }
        let table = self.table_name()?;
        Ok(TableName { database: self.source_database()?.or(table.database), name: table.name })
    }

    fn show(&mut self) -> Result<Statement> {
        self.eat("EXTENDED");
        let full = self.eat("FULL");
        let global = self.eat_any(&["GLOBAL", "SESSION", "LOCAL"]) == Some("GLOBAL");
        #[rustfmt::skip]
        let subjects = [
            "DATABASES", "SCHEMAS", "TABLES", "TABLE STATUS", "COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS",
            "CREATE TABLE", "CREATE VIEW", "CREATE DATABASE", "CREATE SCHEMA", "VARIABLES", "STATUS", "WARNINGS",
            "ERRORS", "PROCESSLIST", "CHARACTER SET", "CHARSET", "COLLATION", "ENGINES", "STORAGE ENGINES", "TRIGGERS",
            "EVENTS", "FUNCTION STATUS", "PROCEDURE STATUS", "PLUGINS", "MASTER STATUS", "BINARY LOG STATUS",
            "REPLICA STATUS", "SLAVE STATUS",
        ];
        let Some(subject) = self.eat_any(&subjects) else {
            return unsupported(format!("SHOW {}", self.word()?.to_uppercase()));
        };
        let show = match subject {
            "DATABASES" | "SCHEMAS" => Show::Databases,
            "TABLES" => Show::Tables { database: self.source_database()?, full, revision: self.revision()? },
            "TABLE STATUS" => Show::TableStatus { database: self.source_database()? },
            "COLUMNS" | "FIELDS" => Show::Columns { table: self.source_table()?, full, revision: self.revision()? },
            "INDEX" | "INDEXES" | "KEYS" => Show::Indexes(self.source_table()?),
            "CREATE TABLE" | "CREATE VIEW" => {
                Show::CreateTable { table: self.table_name()?, revision: self.revision()? }
            }
            "CREATE DATABASE" | "CREATE SCHEMA" => {
                Show::CreateDatabase { if_not_exists: self.eat("IF NOT EXISTS"), name: self.name()? }
            }
            "VARIABLES" => Show::Variables { global },
            "STATUS" => Show::Status,
            "WARNINGS" | "ERRORS" => Show::Warnings { errors_only: subject == "ERRORS" },
            "PROCESSLIST" => Show::ProcessList { full },
            "CHARACTER SET" | "CHARSET" => Show::CharacterSets,
            "COLLATION" => Show::Collations,
            "ENGINES" | "STORAGE ENGINES" => Show::Engines,
            "TRIGGERS" => self.source_database().map(|_| Show::Triggers)?,
            "EVENTS" => self.source_database().map(|_| Show::Events)?,
            "FUNCTION STATUS" | "PROCEDURE STATUS" => Show::Routines,
            "PLUGINS" => Show::Plugins,
            _ => Show::ReplicationStatus,
        };
        let filter = match self.after("LIKE", Self::string)? {
            Some(pattern) => Some(ShowFilter::Like(pattern)),
            None => {
                self.after("WHERE", |grammar| grammar.with_text(Self::expr))?.map(|(_, sql)| ShowFilter::Where(sql))
            }
        };
        Ok(Statement::Show(Box::new(show), filter))
    }
}
