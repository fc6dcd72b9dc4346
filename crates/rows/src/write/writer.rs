//! The state of one statement that writes: its transaction, its counts and its warnings.

use coppice_expr::{Context, Error, Expr, Result};
use coppice_repo::Transaction;
use coppice_table::Row;
use coppice_types::Value;

use super::rules::TableRules;
use crate::sql_error;

/// As MySQL's `max_error_count`.
const WARNINGS_KEPT: usize = 1024;

#[derive(Debug, Default)]
pub struct Tally {
    /// The rows given to an INSERT, or matched by an UPDATE or DELETE.
    pub records: u64,
    /// As MySQL counts: 2 for a row that an INSERT replaces or updates.
    pub affected: u64,
    /// The rows that an update left as they were.
    pub unchanged: u64,
    pub duplicates: u64,
    /// What LAST_INSERT_ID() gives from now on: the first value generated, or one that was passed to it.
    pub insert_id: Option<u64>,
    /// The AUTO_INCREMENT value of the last row written, generated or not.
    pub last_id: u64,
    pub warnings: Vec<Error>,
    pub warning_count: u64,
}

pub struct Writer<'a> {
    pub transaction: &'a mut Transaction,
    pub context: Context<'a>,
    /// IGNORE: a value that does not fit is adjusted, and a row that breaks a constraint is skipped.
    pub ignores_faults: bool,
    /// NO_AUTO_VALUE_ON_ZERO, which dumps set.
    pub keeps_zero_ids: bool,
    /// Whether the statement is its own transaction, so that a lock on a whole table is soon released.
    pub commits_at_once: bool,
    pub tally: Tally,
}

/// `column = value`.
#[derive(Debug)]
pub(super) struct Step {
    pub position: usize,
    /// `None` is DEFAULT.
    pub value: Option<Expr>,
    /// Whether it was written `column = LAST_INSERT_ID(value)`.
    pub sets_insert_id: bool,
}

impl Writer<'_> {
    pub(super) fn claim(&mut self, rules: &TableRules) -> Result<()> {
        self.transaction.expect_schema(&rules.name, &rules.schema).map_err(sql_error)
    }

    pub(super) fn tolerate(&mut self, error: Error) -> Result<()> {
        if !self.ignores_faults {
            return Err(error);
        }
        self.tally.warning_count += 1;
        if self.tally.warnings.len() < WARNINGS_KEPT {
            self.tally.warnings.push(error);
        }
        Ok(())
    }

    /// Runs one row write, which changes nothing if it fails. False if it broke a key and IGNORE skips it.
    pub(super) fn attempt(&mut self, write: impl FnOnce(&mut Transaction) -> coppice_repo::Result<()>) -> Result<bool> {
        match write(self.transaction).map_err(sql_error) {
            Ok(()) => Ok(true),
            Err(error) if error.sql_state() == "23000" => self.tolerate(error).map(|()| false),
            Err(error) => Err(error),
        }
    }

    /// Applies `steps` from left to right and stores the result. `row` is a copy of `old`, then whatever else the
    /// steps read. Returns whether the stored row changed.
    pub(super) fn update(
        &mut self,
        rules: &TableRules,
        old: &Row,
        mut row: Vec<Value>,
        steps: &[Step],
    ) -> Result<bool> {
        for Step { position, value, sets_insert_id } in steps {
            match value {
                Some(value) => rules.assign(*position, value, &mut row, self)?,
                None => row[*position] = rules.default_value(*position, &row, self)?,
            }
            if *sets_insert_id {
                self.tally.insert_id = Some(row[*position].as_integer().unwrap_or(0) as u64);
            }
        }
        row.truncate(old.len());
        rules.generate(&mut row, &self.context)?;
        rules.require_values(&mut row, self)?;
        if row[..] == old[..] {
            self.tally.unchanged += 1;
            return Ok(false);
        }
        for (position, now) in &rules.on_update {
            if steps.iter().all(|step| step.position != *position) {
                row[*position] = now.eval(&row, &self.context)?;
                rules.generate(&mut row, &self.context)?;
            }
        }
        Ok(rules.passes_checks(&row, self)?
            && self.attempt(|transaction| transaction.update_row(&rules.name, old, row))?)
    }
}
