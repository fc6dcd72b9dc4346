//! Takes a statement from its text to the code that runs it, by way of cached shapes and plans.

mod cache;
mod changes;
mod effects;
mod found_rows;
mod inserts;
mod locking;
mod queries;

use std::sync::Arc;

use coppice_dialect::parse::{Parsed, SelectInto, Shape, Statement, parse_statement, with_stack_for};
use coppice_types::Value;
use foldhash::HashMap;
use sqlparser::ast;

use crate::process::blocking;
use crate::session::Sight;
use crate::{Error, Outcome, Result, ResultColumn, Session, Summary};
pub(crate) use cache::{PlanCache, literals};
pub(crate) use effects::is_effect;
pub(crate) use inserts::InsertTarget;

/// A session forgets all its shapes when it has this many.
const SHAPES_MAX: usize = 256;
/// A longer statement takes more than about a millisecond to parse.
const INLINE_BYTES_MAX: usize = 16 << 10;

/// A parsed statement, and what running it has taught.
pub struct Prepared {
    text: Box<[u8]>,
    parsed: Parsed,
    columns: Arc<[ResultColumn]>,
    cache: PlanCache,
}

impl Prepared {
    /// Unlike `Session::prepare`, this leaves names unchecked and columns unknown until the statement runs.
    pub fn parse(text: &[u8]) -> Result<Self> {
        Ok(Self {
            parsed: parse_statement(text)?,
            text: text.into(),
            columns: Arc::default(),
            cache: PlanCache::default(),
        })
    }

    pub fn parameter_count(&self) -> usize {
        self.parsed.parameter_count
    }

    /// The columns of a query, as far as they are known without its parameters.
    pub fn columns(&self) -> &[ResultColumn] {
        &self.columns
    }
}

/// The statements that came as text, by what is left of them without their literals.
#[derive(Default)]
pub(crate) struct Shapes {
    scratch: Shape,
    known: HashMap<Box<[u8]>, Box<Prepared>>,
}

impl Shapes {
    fn find(&mut self, text: &[u8]) -> Option<(&mut Prepared, &[Value])> {
        let Self { scratch, known } = self;
        if !scratch.lift(text) {
            return None;
        }
        if !known.contains_key(scratch.template.as_slice()) {
            // An error is left for the statement's own text to give.
            let prepared = Prepared::parse(&scratch.template).ok()?;
            if known.len() >= SHAPES_MAX {
                known.clear();
            }
            known.insert(scratch.template.as_slice().into(), Box::new(prepared));
        }
        Some((known.get_mut(scratch.template.as_slice())?, &scratch.values))
    }
}

impl Session {
    /// Runs one statement.
    pub fn execute(&mut self, text: &[u8]) -> Result<Outcome> {
        let mut shapes = std::mem::take(&mut self.shapes);
        let outcome = match shapes.find(text) {
            Some((prepared, values)) => self.run_parsed(text, &prepared.parsed, values, &mut prepared.cache),
            None if text.len() > INLINE_BYTES_MAX => blocking(|| self.execute_once(text)),
            None => self.execute_once(text),
        };
        self.shapes = shapes;
        outcome
    }

    fn execute_once(&mut self, text: &[u8]) -> Result<Outcome> {
        let error = match parse_statement(text) {
            Ok(parsed) if parsed.parameter_count == 0 => {
                return self.run_parsed(text, &parsed, &[], &mut PlanCache::default());
            }
            Ok(_) => Error::syntax("a placeholder belongs in a prepared statement"),
            Err(error) => error.into(),
        };
        self.statement(text, false, |_| Err(error.clone()))
    }

    pub fn prepare(&mut self, text: &[u8]) -> Result<Prepared> {
        let mut prepared = Prepared::parse(text)?;
        let affected_rows = self.history.affected_rows;
        self.statement(text, false, |session| session.describe(&mut prepared).map(|()| Outcome::done()))?;
        self.history.affected_rows = affected_rows;
        Ok(prepared)
    }

    /// Finds a query's columns, and any name in it that does not exist.
    fn describe(&mut self, prepared: &mut Prepared) -> Result<()> {
        let Statement::Select { query, into: None } = &prepared.parsed.statement else { return Ok(()) };
        let stand_ins = vec![Value::Int(1); prepared.parsed.parameter_count];
        match with_stack_for(prepared.parsed.depth, || self.bind(query, &literals(&stand_ins), Sight::Latest)) {
            Ok((bound, _)) => prepared.columns = ResultColumn::all_of(&bound),
            // Other faults may lie in the stand-ins.
            Err(error)
                if (stand_ins.is_empty() && !effects::has_effects(query))
                    || matches!(error.code(), 1046 | 1049 | 1052 | 1054 | 1146) =>
            {
                return Err(error);
            }
            Err(_) => {}
        }
        Ok(())
    }

    pub fn execute_prepared(&mut self, prepared: &mut Prepared, parameters: &[Value]) -> Result<Outcome> {
        check_count(prepared, parameters)?;
        self.run_parsed(&prepared.text, &prepared.parsed, parameters, &mut prepared.cache)
    }

    fn run_parsed(
        &mut self,
        text: &[u8],
        parsed: &Parsed,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Outcome> {
        let may_repeat = matches!(parsed.statement, Statement::Insert(_) | Statement::Update(_) | Statement::Delete(_));
        self.statement(text, may_repeat, |session| session.run(parsed, parameters, cache))
    }

    /// Runs a statement as a part of the running one.
    pub(crate) fn run_text(&mut self, text: &str) -> Result<Outcome> {
        self.run(&parse_statement(text.as_bytes())?, &[], &mut PlanCache::default())
    }

    fn run(&mut self, parsed: &Parsed, parameters: &[Value], cache: &mut PlanCache) -> Result<Outcome> {
        parsed.warnings.iter().for_each(|warning| self.report("Warning", Error::other(warning)));
        cache.admit(self.plan_epoch, parameters);
        with_stack_for(parsed.depth, || self.dispatch(&parsed.statement, parameters, cache))
    }

    fn dispatch(&mut self, statement: &Statement, parameters: &[Value], cache: &mut PlanCache) -> Result<Outcome> {
        self.runs_on_rows |= matches!(
            statement,
            Statement::Select { .. }
                | Statement::Insert(_)
                | Statement::Update(_)
                | Statement::Delete(_)
                | Statement::Set(_)
        );
        match statement {
            Statement::Select { query, into } => {
                let outcome = self.select(query, into.as_ref(), parameters, cache)?;
                return self.counted(query, parameters, outcome);
            }
            Statement::Insert(insert) => return self.insert(insert, parameters, cache).map(Outcome::Done),
            Statement::Update(update) => return self.update(update, parameters, cache).map(Outcome::Done),
            Statement::Delete(delete) => return self.delete(delete, parameters, cache).map(Outcome::Done),
            Statement::LoadData(load) => return blocking(|| self.load_data(load)),
            Statement::Explain { analyze, statement } => return self.explain(statement, *analyze, parameters),
            Statement::Show(show, filter) => return self.show(show, filter.as_ref(), parameters),
            Statement::Define(definition) => {
                return blocking(|| self.define(definition, parameters)).map(Outcome::Done);
            }
            Statement::Account(account) => {
                return self.commit().and_then(|()| blocking(|| self.account_statement(account)));
            }
            Statement::Maintain { operation, tables } => {
                return self.commit().and_then(|()| blocking(|| self.maintain(operation, tables)));
            }
            Statement::Execute { name, arguments } => return self.execute_named(name, arguments),
            Statement::Call { procedure, arguments } => {
                let arguments: Vec<_> = self.evaluate(arguments, parameters)?.iter().map(Value::to_string).collect();
                return blocking(|| self.call_procedure(procedure, &arguments));
            }
            Statement::Do(exprs) => drop(self.evaluate(exprs, parameters)?),
            Statement::Set(assignments) => self.set_variables(assignments, parameters)?,
            Statement::Use(name) => self.use_database(name)?,
            Statement::Transaction(control) => self.control_transaction(control)?,
            Statement::Prepare { name, text } => self.prepare_named(name, text)?,
            Statement::Deallocate(name) => drop(self.take_named(name, "DEALLOCATE PREPARE")?),
            Statement::Kill { id, query_only } => self.kill(id, *query_only, parameters)?,
            Statement::Flush => self.commit()?,
            Statement::Empty => {}
        }
        Ok(Outcome::done())
    }

    fn select(
        &mut self,
        query: &ast::Query,
        into: Option<&SelectInto>,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Outcome> {
        let outcome = match self.variables.select_limit {
            _ if !query.locks.is_empty() => self.select_locking(query, parameters, cache)?,
            _ if effects::has_effects(query) => self.select_with_effects(query, parameters)?,
            Some(rows) if query.limit_clause.is_none() => {
                self.query(&queries::limited(query, rows), parameters, &mut PlanCache::default(), Sight::Snapshot)?
            }
            _ => self.query(query, parameters, cache, Sight::Snapshot)?,
        };
        let outcome = outcome.shown_in(self.settings.time_zone);
        match into {
            None => Ok(outcome),
            Some(SelectInto::Outfile { path, layout }) => blocking(|| self.select_into_file(outcome, path, layout)),
            Some(SelectInto::Variables(names)) => self.select_into_variables(outcome, names),
        }
    }

    fn select_into_variables(&mut self, outcome: Outcome, names: &[String]) -> Result<Outcome> {
        if outcome.columns().is_some_and(|columns| columns.len() != names.len()) {
            return Err(Error::new(1222, "21000", "The used SELECT statements have a different number of columns"));
        }
        let Some(row) = queries::only_row(outcome)? else {
            self.report("Warning", Error::new(1329, "02000", "No data - zero rows fetched, selected, or processed"));
            return Ok(Outcome::done());
        };
        names.iter().zip(row).for_each(|(name, value)| self.set_user_variable(name, value));
        Ok(Outcome::Done(Summary { affected_rows: 1, ..Summary::default() }))
    }

    fn prepare_named(&mut self, name: &str, text: &ast::Expr) -> Result<()> {
        self.named_statements.remove(name);
        let mut prepared = Prepared::parse(self.evaluate_one(text, &[])?.to_string().as_bytes())?;
        if matches!(
            prepared.parsed.statement,
            Statement::Prepare { .. } | Statement::Execute { .. } | Statement::Deallocate(_)
        ) {
            return Err(Error::new(
                1295,
                "HY000",
                "This command is not supported in the prepared statement protocol yet",
            ));
        }
        self.describe(&mut prepared)?;
        self.named_statements.insert(name.to_owned(), prepared);
        Ok(())
    }

    fn take_named(&mut self, name: &str, verb: &str) -> Result<Prepared> {
        let unknown =
            || Error::new(1243, "HY000", format!("Unknown prepared statement handler ({name}) given to {verb}"));
        self.named_statements.remove(name).ok_or_else(unknown)
    }

    fn execute_named(&mut self, name: &str, arguments: &[ast::Expr]) -> Result<Outcome> {
        let parameters = self.evaluate(arguments, &[])?;
        let mut prepared = self.take_named(name, "EXECUTE")?;
        let outcome = check_count(&prepared, &parameters)
            .and_then(|()| self.run(&prepared.parsed, &parameters, &mut prepared.cache));
        self.named_statements.insert(name.to_owned(), prepared);
        outcome
    }

    fn kill(&mut self, id: &ast::Expr, query_only: bool, parameters: &[Value]) -> Result<()> {
        let id = self.evaluate_one(id, parameters)?.to_string();
        let process = self.engine.processes().list().into_iter().find(|process| process.id.to_string() == id);
        let process = process.ok_or_else(|| Error::new(1094, "HY000", format!("Unknown thread id: {id}")))?;
        if !self.is_administrator() && process.activity.lock().user != self.user.name {
            return Err(Error::new(1095, "HY000", format!("You are not owner of thread {id}")));
        }
        if query_only {
            process.interrupt()
        } else {
            process.close()
        }
        Ok(())
    }
}

fn check_count(prepared: &Prepared, parameters: &[Value]) -> Result<()> {
    if parameters.len() == prepared.parameter_count() { Ok(()) } else { Err(Error::wrong_arguments("EXECUTE")) }
}
