//! Answers the commands of a client that has logged in.

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::time::Duration;

use coppice_sql::{Error, LocalLoad, Outcome, Prepared, STATEMENT_BYTES_MAX, Session, Summary, split_statement};
use coppice_types::{Value, quote_identifier};
use coppice_wire::{Capabilities, Command, Completion, Hello, Parameters, RowFormat, Status};

use super::link::{Closed, Link};
use super::login::Gate;
use super::results::{describe, send_batches, send_rows};

/// A statement and its command byte.
const PACKET_BYTES_MAX: usize = STATEMENT_BYTES_MAX + 1;
/// MySQL's limit for a whole server, here for each connection.
const PREPARED_MAX: usize = 16_382;

pub(super) struct Connection<'a> {
    link: &'a mut Link,
    session: Session,
    gate: Gate<'a>,
    allows_multi_statements: bool,
    statements: HashMap<u32, Statement>,
    last_statement_id: u32,
    /// What all statements hold as long data.
    long_data_bytes: usize,
    parameter_values: Vec<Value>,
}

struct Statement {
    prepared: Prepared,
    parameters: Parameters,
}

/// Why a command failed: an error that the client is told, or the end of the connection.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Sql(#[from] Error),
    #[error(transparent)]
    Closed(#[from] Closed),
}

impl<'a> Connection<'a> {
    pub(super) fn new(link: &'a mut Link, session: Session, gate: Gate<'a>) -> Self {
        Self {
            allows_multi_statements: link.channel.capabilities().contains(Capabilities::CLIENT_MULTI_STATEMENTS),
            link,
            session,
            gate,
            statements: HashMap::new(),
            last_statement_id: 0,
            long_data_bytes: 0,
            parameter_values: Vec::new(),
        }
    }

    pub(super) async fn run(mut self) -> Result<(), Closed> {
        self.send_ok();
        self.link.flush().await?;
        self.link.channel.start_compression();
        let mut payload = Vec::new();
        loop {
            self.link.flush().await?;
            self.link.channel.expect_command();
            self.link.patience = self.wait_timeout();
            self.link.receive(&mut payload, PACKET_BYTES_MAX).await?;
            let answered = match Command::read(&payload, self.link.channel.capabilities())? {
                Command::Quit => return Ok(()),
                command => self.answer(command).await,
            };
            match answered {
                Ok(()) => {}
                Err(Failure::Sql(error)) => {
                    self.link.channel.send_error((error.code(), error.sql_state()), error.message())
                }
                Err(Failure::Closed(reason)) => return Err(reason),
            }
        }
    }

    fn wait_timeout(&self) -> Duration {
        const SECONDS_MAX: i128 = 365 * 86_400;
        let seconds = self.session.variable("wait_timeout").and_then(|seconds| seconds.as_integer());
        Duration::from_secs(seconds.unwrap_or(SECONDS_MAX).clamp(1, SECONDS_MAX) as u64)
    }

    async fn answer(&mut self, command: Command<'_>) -> Result<(), Failure> {
        match command {
            Command::Query(text) => self.query(text).await?,
            Command::Execute { statement, parameters } => self.execute(statement, parameters).await?,
            Command::Prepare(text) => self.prepare(text)?,
            Command::ListFields { table } => self.list_fields(table)?,
            Command::Statistics => self.send_statistics(),
            Command::LongData { statement, parameter, bytes } => self.keep_long_data(statement, parameter, bytes),
            Command::CloseStatement(id) => {
                self.long_data_bytes -=
                    self.statements.remove(&id).map_or(0, |closed| closed.parameters.long_data_bytes());
            }
            Command::AllowMultiStatements(allows) => {
                self.allows_multi_statements = allows;
                self.link.channel.send_end(status_of(&self.session), 0);
            }
            Command::ResetStatement(id) => {
                let parameters = &mut self.statements.get_mut(&id).ok_or_else(|| unknown_statement(id))?.parameters;
                self.long_data_bytes -= parameters.long_data_bytes();
                parameters.forget_long_data();
                self.send_ok();
            }
            Command::UseDatabase(name) => {
                self.session.use_database(&String::from_utf8_lossy(name))?;
                self.send_ok();
            }
            Command::Kill { connection_id } => self.query(format!("KILL {connection_id}").as_bytes()).await?,
            Command::ChangeUser(login) => {
                self.close_statements();
                Box::pin(self.gate.admit(Hello::Login(login), self.link, &mut self.session)).await?;
                self.send_ok();
            }
            Command::ResetConnection => {
                self.close_statements();
                self.session.reset();
                self.send_ok();
            }
            Command::Ping | Command::Refresh | Command::Quit => self.send_ok(),
            Command::Unknown => return Err(Error::new(1047, "08S01", "Unknown command").into()),
        }
        Ok(())
    }

    async fn query(&mut self, text: &[u8]) -> Result<(), Failure> {
        let mut rest = Some(text);
        while let Some(text) = rest {
            let statement;
            (statement, rest) = if self.allows_multi_statements { split_statement(text) } else { (text, None) };
            let outcome = self.session.execute(statement)?;
            let more = if rest.is_some() { Status::SERVER_MORE_RESULTS_EXISTS } else { Status::empty() };
            self.send_outcome(outcome, RowFormat::Text, more).await?;
            if self.link.is_full() {
                self.link.flush().await.map_err(Closed::from)?;
            }
        }
        Ok(())
    }

    fn prepare(&mut self, text: &[u8]) -> Result<(), Error> {
        if self.statements.len() >= PREPARED_MAX {
            return Err(Error::new(
                1461,
                "42000",
                format!("Can't create more than {PREPARED_MAX} prepared statements"),
            ));
        }
        let prepared = self.session.prepare(text)?;
        let too_many = |_| Error::new(1390, "HY000", "Prepared statement contains too many placeholders");
        let parameter_count = u16::try_from(prepared.parameter_count()).map_err(too_many)?;
        self.last_statement_id = self.last_statement_id.wrapping_add(1);
        let columns = prepared.columns().iter().map(describe);
        self.link.channel.send_prepared(self.last_statement_id, parameter_count, columns, status_of(&self.session));
        self.statements.insert(
            self.last_statement_id,
            Statement { prepared, parameters: Parameters::new(parameter_count.into()) },
        );
        Ok(())
    }

    async fn execute(&mut self, id: u32, packet: &[u8]) -> Result<(), Failure> {
        let Statement { prepared, parameters } = self.statements.get_mut(&id).ok_or_else(|| unknown_statement(id))?;
        self.long_data_bytes -= parameters.long_data_bytes();
        parameters
            .read(packet, &mut self.parameter_values)
            .map_err(|error| Error::new(error.code().0, error.code().1, error.to_string()))?;
        let outcome = self.session.execute_prepared(prepared, &self.parameter_values);
        self.parameter_values.clear();
        self.send_outcome(outcome?, RowFormat::Binary, Status::empty()).await
    }

    fn keep_long_data(&mut self, id: u32, parameter: usize, bytes: &[u8]) {
        if let Some(Statement { parameters, .. }) = self.statements.get_mut(&id) {
            let before = parameters.long_data_bytes();
            parameters.append_long_data(parameter, bytes, PACKET_BYTES_MAX - self.long_data_bytes);
            self.long_data_bytes += parameters.long_data_bytes() - before;
        }
    }

    fn close_statements(&mut self) {
        self.statements.clear();
        self.long_data_bytes = 0;
    }

    fn list_fields(&mut self, table: &[u8]) -> Result<(), Error> {
        let query = format!("SELECT * FROM {}", quote_identifier(&String::from_utf8_lossy(table)));
        let prepared = self.session.prepare(query.as_bytes())?;
        self.link.channel.send_field_list(prepared.columns().iter().map(describe), status_of(&self.session));
        Ok(())
    }

    fn send_statistics(&mut self) {
        let shared = self.gate.shared;
        let connection_count = shared.connections_max - shared.seats.available_permits();
        self.link
            .channel
            .send_text(&format!("Uptime: {}  Threads: {connection_count}", shared.started.elapsed().as_secs()));
    }

    /// `more` says whether another result follows.
    async fn send_outcome(&mut self, outcome: Outcome, format: RowFormat, more: Status) -> Result<(), Failure> {
        let status = status_of(&self.session) | more;
        match outcome {
            Outcome::Done(summary) => self.send_done(&summary, more),
            Outcome::LocalFile(load) => {
                let summary = Box::pin(self.load_local_file(&load)).await?;
                self.send_done(&summary, more);
            }
            Outcome::Rows(rows) => {
                send_rows(self.link, &rows, format, status).await?;
                self.link.channel.send_end(status, self.session.warning_count());
            }
            Outcome::Batches(batches) => {
                Box::pin(send_batches(self.link, batches, format, status)).await?;
                self.link.channel.send_end(status, self.session.warning_count());
            }
        }
        Ok(())
    }

    fn send_ok(&mut self) {
        self.link.channel.send_ok(&Completion { status: status_of(&self.session), ..Completion::default() });
    }

    fn send_done(&mut self, summary: &Summary, more: Status) {
        self.link.channel.send_ok(&Completion {
            affected_rows: summary.affected_rows,
            last_insert_id: summary.last_insert_id,
            status: status_of(&self.session) | more,
            warning_count: self.session.warning_count(),
            info: &summary.info,
        });
    }

    /// Takes the whole file first, so that a slow client holds no lock and a broken transfer loads nothing.
    async fn load_local_file(&mut self, load: &LocalLoad) -> Result<Summary, Failure> {
        if !self.link.channel.capabilities().contains(Capabilities::CLIENT_LOCAL_FILES) {
            return Err(Error::new(
                3948,
                "42000",
                "Loading local data is disabled; this must be enabled on the client side",
            )
            .into());
        }
        self.link.channel.send_local_file_request(load.path());
        let (mut spool, mut piece) = (tempfile::tempfile(), Vec::new());
        loop {
            self.link.receive(&mut piece, PACKET_BYTES_MAX).await?;
            if piece.is_empty() {
                break;
            }
            // The client cannot be told of a failure until it has sent everything.
            spool = spool.and_then(|mut file| file.write_all(&piece).map(|()| file));
        }
        let mut file = spool.and_then(|mut file| file.rewind().map(|()| file)).map_err(Error::other)?;
        Ok(self.session.load_local(load, &mut file)?)
    }
}

fn status_of(session: &Session) -> Status {
    let mut status = Status::empty();
    status.set(Status::SERVER_STATUS_IN_TRANS, session.in_transaction());
    status.set(Status::SERVER_STATUS_AUTOCOMMIT, session.autocommit());
    status
}

fn unknown_statement(id: u32) -> Error {
    Error::new(1243, "HY000", format!("Unknown prepared statement handler ({id})"))
}
