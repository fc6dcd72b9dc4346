//! One client's state, and the frame around each of its statements: warnings, atomicity, autocommit and panics.

mod catalog;
mod system_variables;
mod temporary;
mod transactions;
mod variables;
mod workspaces;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use coppice_dialect::parse::TableName;
use coppice_expr::{Settings, TimeZone};
use foldhash::HashMap;

use crate::access::Access;
use crate::engine::{INFORMATION_SCHEMA, is_information_schema};
use crate::process::Process;
use crate::run::{Prepared, Shapes};
use crate::versioning::RebasePlan;
use crate::{Engine, Error, Interrupter, Outcome, Result, User};
pub(crate) use catalog::{SessionCatalog, unknown_table};
use transactions::TransactionState;
pub(crate) use variables::{QueryPath, Variables};
use workspaces::Workspaces;
pub(crate) use workspaces::{Sight, split_revision};

pub(crate) const DEADLOCK: u16 = 1213;
pub(crate) const LOCK_TIMEOUT: u16 = 1205;

pub struct Session {
    pub(crate) engine: Engine,
    pub(crate) user: User,
    pub(crate) process: Arc<Process>,
    database: Option<String>,
    workspaces: Workspaces,
    temporary_tables: Vec<temporary::TemporaryTable>,
    transaction: TransactionState,
    pub(crate) variables: Variables,
    /// Those of the running statement.
    pub(crate) settings: Settings,
    /// Whether it reads or writes rows, as opposed to describing or defining tables.
    pub(crate) runs_on_rows: bool,
    pub(crate) history: History,
    pub(crate) counts_found_rows: bool,
    /// Changes with whatever a cached plan may depend on, apart from its tables.
    pub(crate) plan_epoch: u64,
    pub(crate) shapes: Shapes,
    pub(crate) named_statements: HashMap<String, Prepared>,
    pub(crate) rebase_plan: Option<RebasePlan>,
}

/// What earlier statements left for later ones to ask about.
#[derive(Default)]
pub(crate) struct History {
    pub last_insert_id: u64,
    /// -1 after a statement that gave rows or failed.
    pub affected_rows: i64,
    pub diagnostics: Diagnostics,
    pub previous_diagnostics: Diagnostics,
}

#[derive(Default)]
pub(crate) struct Diagnostics {
    /// Each with its level: `Note`, `Warning` or `Error`.
    pub kept: Vec<(&'static str, Error)>,
    pub count: u64,
}

impl Session {
    pub(crate) fn new(engine: Engine, user: User) -> Self {
        let mut session = Self {
            process: engine.processes().register(),
            engine,
            user: user.clone(),
            database: None,
            workspaces: Workspaces::default(),
            temporary_tables: Vec::new(),
            transaction: TransactionState::default(),
            variables: Variables::default(),
            settings: Settings::default(),
            runs_on_rows: false,
            history: History::default(),
            counts_found_rows: false,
            plan_epoch: 0,
            shapes: Shapes::default(),
            named_statements: HashMap::default(),
            rebase_plan: None,
        };
        session.change_user(user);
        session
    }

    pub fn id(&self) -> u32 {
        self.process.id
    }

    pub fn interrupter(&self) -> Interrupter {
        Interrupter(self.process.clone())
    }

    /// Makes it as a new session of `user`, in the engine's own database if they may read it.
    pub fn change_user(&mut self, user: User) {
        let mut activity = self.process.activity.lock();
        (activity.user, activity.host) = (user.name.clone(), user.host.clone());
        activity.is_operator = user.is_operator();
        drop(activity);
        self.user = user;
        self.reset();
        let home = self.engine.home_database().filter(|home| self.require(home, Access::Use).is_ok());
        self.set_database(home.map(str::to_owned));
    }

    /// Rolls back, and lets go of variables, prepared statements, temporary tables, named locks and checked-out
    /// branches. The database stays.
    pub fn reset(&mut self) {
        self.transaction = TransactionState::default();
        self.workspaces = Workspaces::default();
        self.temporary_tables.clear();
        self.rebase_plan = None;
        self.engine.named_locks().release_all(self.id());
        self.variables = self.engine.globals().lock().clone();
        self.publish_variables();
        self.history = History::default();
        self.named_statements.clear();
        self.plan_epoch += 1;
    }

    pub fn database(&self) -> Option<&str> {
        self.database.as_deref()
    }

    pub fn time_zone(&self) -> TimeZone {
        self.variables.time_zone
    }

    pub fn use_database(&mut self, name: &str) -> Result<()> {
        if is_information_schema(name) {
            self.set_database(Some(INFORMATION_SCHEMA.to_owned()));
            return Ok(());
        }
        self.require(name, Access::Use)?;
        self.open_database(name)?;
        self.set_database(Some(name.to_owned()));
        Ok(())
    }

    pub(crate) fn set_database(&mut self, name: Option<String>) {
        self.process.activity.lock().database.clone_from(&name);
        self.database = name;
        self.plan_epoch += 1;
    }

    /// The database that `written` names, or else the current one.
    pub(crate) fn database_or_current(&self, written: Option<&str>) -> Result<String> {
        written.or(self.database()).map(str::to_owned).ok_or_else(|| Error::new(1046, "3D000", "No database selected"))
    }

    pub(crate) fn database_of(&self, table: &TableName) -> Result<String> {
        let database = self.database_or_current(table.database.as_deref())?;
        Ok(self.temporary_home(&database, &table.name).map_or(database, str::to_owned))
    }

    /// Whether an UPDATE reports the rows that it matched, not those that it changed.
    pub fn count_found_rows(&mut self, counts: bool) {
        self.counts_found_rows = counts;
    }

    pub fn warning_count(&self) -> u16 {
        self.history.diagnostics.count.try_into().unwrap_or(u16::MAX)
    }

    /// The last statement's warnings.
    pub fn warnings(&self) -> impl Iterator<Item = &Error> {
        self.history.diagnostics.kept.iter().filter(|(level, _)| *level == "Warning").map(|(_, warning)| warning)
    }

    pub(crate) fn report(&mut self, level: &'static str, condition: Error) {
        self.history.diagnostics.kept.push((level, condition));
        self.history.diagnostics.count += 1;
    }

    /// As `IF EXISTS` does: with `is_excused`, the error becomes a note.
    pub(crate) fn fail_unless(&mut self, is_excused: bool, error: Error) -> Result<()> {
        if !is_excused {
            return Err(error);
        }
        self.report("Note", error);
        Ok(())
    }

    /// Runs `work` as one statement. If `may_repeat`, one that is its own transaction and loses a conflict runs again.
    pub(crate) fn statement(
        &mut self,
        text: &[u8],
        may_repeat: bool,
        mut work: impl FnMut(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        const ATTEMPTS_MAX: usize = 100;
        self.process.start_statement(text);
        self.history.previous_diagnostics = std::mem::take(&mut self.history.diagnostics);
        let attempts = if may_repeat && self.autocommit() && !self.in_transaction() { ATTEMPTS_MAX } else { 1 };
        let mut outcome = self.attempt(&mut work);
        for _ in 1..attempts {
            if !outcome.as_ref().is_err_and(|error| error.code() == DEADLOCK) {
                break;
            }
            self.history.diagnostics = Diagnostics::default();
            outcome = self.attempt(&mut work);
        }
        self.history.affected_rows = -1;
        match &mut outcome {
            Ok(Outcome::Batches(batches)) => batches.ends_statement = true,
            Ok(Outcome::Done(summary)) => self.history.affected_rows = summary.affected_rows as i64,
            Ok(_) => {}
            Err(error) => {
                if let (LOCK_TIMEOUT, Err(interrupted)) = (error.code(), self.process.check_interrupt()) {
                    *error = interrupted;
                }
                self.report("Error", error.clone());
            }
        }
        if !matches!(outcome, Ok(Outcome::Batches(_))) {
            self.process.end_statement();
        }
        outcome
    }

    fn attempt(&mut self, work: &mut impl FnMut(&mut Self) -> Result<Outcome>) -> Result<Outcome> {
        self.settings = Settings::starting_now(self.variables.time_zone, false);
        self.runs_on_rows = false;
        let run = AssertUnwindSafe(|| {
            self.forget_dropped_databases()?;
            let outcome = work(self)?;
            self.keep_statement().map(|()| outcome)
        });
        let outcome = catch_unwind(run).unwrap_or_else(|payload| Err(panicked(payload)));
        outcome.inspect_err(|error| if error.code() == DEADLOCK { self.roll_back() } else { self.undo_statement() })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.engine.named_locks().release_all(self.id());
        self.engine.processes().remove(self.id());
    }
}

fn panicked(payload: Box<dyn std::any::Any + Send>) -> Error {
    let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    Error::new(1815, "HY000", format!("Internal error: {}", message.unwrap_or("the statement stopped")))
}
