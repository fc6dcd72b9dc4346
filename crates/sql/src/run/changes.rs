//! UPDATE and DELETE: selects the rows, and has `coppice_rows` lock and change them.

use std::cell::RefCell;
use std::sync::Arc;

use coppice_dialect::bind::{NamedColumn, Relation, TableData, bind_expr};
use coppice_dialect::parse::{Delete, TableName, Update};
use coppice_expr::{Context, Expr};
use coppice_rows::{
    ChangePlan, Steps, TableRules, Tally, Writer, compares_parameter_with_date, has_subquery, sql_error,
};
use coppice_table::{Schema, Table};
use coppice_types::Value;
use sqlparser::ast;

use super::cache::{PlanCache, literals};
use super::queries::{Selection, Small, only_row};
use crate::access::Access;
use crate::definition::names_of;
use crate::process::blocking;
use crate::session::{SessionCatalog, Sight};
use crate::versioning::stored_name;
use crate::{Error, Result, ResultColumn, Session, Summary};

/// Writing more rows than this takes over a millisecond.
pub(super) const INLINE_ROWS_MAX: usize = 200;

/// Binds the expressions of one statement that writes, and notes whether they can serve again.
pub(super) struct Scalars<'a> {
    pub values: &'a [Value],
    pub placeholders: &'a [Expr],
    pub are_cacheable: bool,
}

impl Scalars<'_> {
    pub fn bind(&mut self, session: &mut Session, expr: &ast::Expr, columns: &[NamedColumn<'_>]) -> Result<Expr> {
        if has_subquery(expr) {
            self.are_cacheable = false;
            let outcome = session.query(
                &*coppice_rows::select([expr.clone()])?,
                self.values,
                &mut PlanCache::default(),
                Sight::Latest,
            )?;
            let ty = outcome.columns().map(|columns| columns[0].ty.clone()).expect("a query has columns");
            return Ok(Expr::typed_literal(only_row(outcome)?.and_then(|mut row| row.pop()).into(), ty));
        }
        let mut catalog = SessionCatalog { session, sight: Sight::Latest };
        match bind_expr(expr, columns, &mut catalog, self.placeholders) {
            Ok(bound) if bound.is_cacheable && !compares_parameter_with_date(&bound.expr) => Ok(bound.expr),
            _ => {
                let bound = bind_expr(expr, columns, &mut catalog, &literals(self.values))?;
                self.are_cacheable = false;
                Ok(bound.expr)
            }
        }
    }
}

impl Session {
    /// `None` for a view or system table.
    pub(crate) fn rules(&mut self, table: &TableName) -> Result<Option<Arc<TableRules>>> {
        let database = self.database_of(table)?;
        let stored =
            match self.root(&database, Sight::Latest).and_then(|root| root.table(&table.name).map_err(sql_error)) {
                Ok(Some(stored)) => stored,
                // This gives the right error, and tells nothing to a user who may not read the database.
                _ => match self.relation(&database, &table.name, None, Sight::Latest)? {
                    Relation::Table(TableData::Stored(stored)) => {
                        let name = stored_name(&self.root(&database, Sight::Latest)?, &table.name);
                        return self.rules_of(&database, name, stored.schema()).map(|rules| Some(Arc::new(rules)));
                    }
                    _ => return Ok(None),
                },
            };
        self.rules_of(&database, &table.name, stored.schema()).map(|rules| Some(Arc::new(rules)))
    }

    pub(crate) fn rules_of(&mut self, database: &str, table: &str, schema: &Arc<Schema>) -> Result<TableRules> {
        let mut catalog = SessionCatalog { session: self, sight: Sight::Latest };
        let mut bind =
            |expr: &ast::Expr, columns: &[NamedColumn<'_>]| Ok(bind_expr(expr, columns, &mut catalog, &[])?.expr);
        TableRules::new(database, table, schema, &mut bind)
    }

    pub(super) fn are_current(&mut self, rules: &TableRules) -> Result<bool> {
        let table = self.root(&rules.database, Sight::Latest)?.table(&rules.name).map_err(sql_error)?;
        Ok(table.is_some_and(|table| Arc::ptr_eq(table.schema(), &rules.schema)))
    }

    /// Runs `write` in the transaction on `database`, and keeps its warnings.
    pub(super) fn write<T>(
        &mut self,
        (database, access): (&str, Access),
        parameters: &[Value],
        ignores_faults: bool,
        write: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<(T, Tally)> {
        let (context, keeps_zero_ids) = (Context::new(self.settings, parameters), self.variables.keeps_zero_ids);
        let commits_at_once = self.autocommit() && !self.in_transaction();
        let transaction = self.writable(database, access)?;
        let mut writer =
            Writer { transaction, context, ignores_faults, keeps_zero_ids, commits_at_once, tally: Tally::default() };
        let written = write(&mut writer)?;
        let mut tally = writer.tally;
        self.history.diagnostics.kept.extend(tally.warnings.drain(..).map(|warning| ("Warning", warning)));
        self.history.diagnostics.count += tally.warning_count;
        self.history.last_insert_id = tally.insert_id.unwrap_or(self.history.last_insert_id);
        Ok((written, tally))
    }

    /// Also says whether the plan can be cached.
    pub(super) fn plan_update(
        &mut self,
        update: &Update,
        values: &[Value],
        placeholders: &[Expr],
    ) -> Result<(ChangePlan, bool)> {
        let (session, mut scalars) = (RefCell::new(self), Scalars { values, placeholders, are_cacheable: true });
        let plan =
            ChangePlan::for_update(update, &mut |table| session.borrow_mut().rules(table), &mut |expr, columns| {
                scalars.bind(&mut session.borrow_mut(), expr, columns)
            })?;
        Ok((plan, scalars.are_cacheable))
    }

    pub(super) fn plan_delete(&mut self, delete: &Delete) -> Result<ChangePlan> {
        ChangePlan::for_delete(delete, &mut |table| self.rules(table))
    }

    pub(super) fn change_plan(
        &mut self,
        cache: &mut PlanCache,
        plan: impl FnOnce(&mut Self, &PlanCache) -> Result<(ChangePlan, bool)>,
    ) -> Result<Arc<ChangePlan>> {
        if let Some(cached) = &cache.change
            && cached.tables().try_fold(true, |all, rules| self.are_current(rules).map(|this| all && this))?
        {
            return Ok(cached.clone());
        }
        *cache = cache.emptied();
        let (plan, is_cacheable) = plan(self, cache)?;
        let plan = Arc::new(plan);
        cache.change = is_cacheable.then(|| plan.clone());
        Ok(plan)
    }

    pub(super) fn update(&mut self, update: &Update, parameters: &[Value], cache: &mut PlanCache) -> Result<Summary> {
        if let Some(summary) = self.change_system_table(&update.rows, Some(&update.assignments), parameters)? {
            return Ok(summary);
        }
        self.settings.strict = !update.ignore;
        let plan =
            self.change_plan(cache, |session, cache| session.plan_update(update, parameters, &cache.placeholders()))?;
        self.check_safe(&plan)?;
        let tally = self.change(&plan, Access::Update, update.ignore, parameters, cache)?;
        let Tally { records, affected, warning_count, .. } = tally;
        Ok(Summary {
            affected_rows: if self.counts_found_rows { records } else { affected },
            last_insert_id: tally.insert_id.unwrap_or(0),
            info: format!("Rows matched: {records}  Changed: {affected}  Warnings: {warning_count}"),
        })
    }

    pub(super) fn delete(&mut self, delete: &Delete, parameters: &[Value], cache: &mut PlanCache) -> Result<Summary> {
        if let Some(summary) = self.change_system_table(&delete.rows, None, parameters)? {
            return Ok(summary);
        }
        self.settings.strict = !delete.ignore;
        let plan = self.change_plan(cache, |session, _| Ok((session.plan_delete(delete)?, true)))?;
        self.check_safe(&plan)?;
        let tally = self.change(&plan, Access::Delete, delete.ignore, parameters, cache)?;
        Ok(Summary { affected_rows: tally.affected, ..Summary::default() })
    }

    /// Under `sql_safe_updates`, a change needs a LIMIT, or a WHERE that names the first column of a key.
    fn check_safe(&self, plan: &ChangePlan) -> Result<()> {
        if !self.variables.wants_safe_updates || plan.query.limit_clause.is_some() {
            return Ok(());
        }
        let names =
            plan.query.body.as_select().and_then(|select| select.selection.as_ref()).map(names_of).unwrap_or_default();
        let has_named_key = |TableRules { schema, .. }: &TableRules| {
            let keys = schema.indexes.iter().map(|index| &index.columns).chain([&schema.primary_key]);
            keys.filter_map(|key| schema.names(key).into_iter().next())
                .any(|first| names.contains(&first.to_lowercase()))
        };
        let message =
            "You are using safe update mode and you tried to update a table without a WHERE that uses a KEY column.";
        plan.tables().any(|rules| has_named_key(rules)).then_some(()).ok_or_else(|| Error::new(1175, "HY000", message))
    }

    fn change(
        &mut self,
        plan: &ChangePlan,
        access: Access,
        ignore: bool,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Tally> {
        if let Some((_, tally)) = self.change_few(plan, access, ignore, parameters, cache)? {
            return Ok(tally);
        }
        blocking(|| {
            let database = self.lock_targets(plan, access)?;
            let (bound, data) = self.bind(&plan.bulk_query(), &literals(parameters), Sight::Latest)?;
            let mut batches = self.run_analytic(bound, data);
            let steps = steps_for(plan, batches.columns(), ignore)?;
            let apply = |writer: &mut Writer| plan.apply_to_batches(&mut || batches.next_blocking(), &steps, writer);
            Ok(self.write((database, access), parameters, ignore, apply)?.1)
        })
    }

    /// Selects without locks, then locks and changes; again, if another transaction got to a row first. The locks
    /// are kept, so each round comes nearer. `None` if the rows are too many for the row path.
    pub(super) fn change_few(
        &mut self,
        plan: &ChangePlan,
        access: Access,
        ignore: bool,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Option<(Small, Tally)>> {
        loop {
            let Selection::Small(small) = self.try_row_path(&plan.query, parameters, cache, Sight::Latest)? else {
                return Ok(None);
            };
            let steps = match &cache.steps {
                Some((columns, steps)) if Arc::ptr_eq(columns, &small.plan.columns) => steps.clone(),
                _ => cache
                    .steps
                    .insert((small.plan.columns.clone(), Arc::new(steps_for(plan, &small.plan.columns, ignore)?)))
                    .1
                    .clone(),
            };
            let tables = self.target_tables(plan)?;
            let (is_done, tally) = self.write((plan.database(), access), parameters, ignore, |writer| {
                let mut apply =
                    || plan.apply_to_rows(&small.rows, &steps, &|target| small.readings_of(&tables[target]), writer);
                if small.rows.len() > INLINE_ROWS_MAX { blocking(apply) } else { apply() }
            })?;
            if is_done {
                return Ok(Some((small, tally)));
            }
            self.process.check_interrupt()?;
        }
    }

    /// As the query that was just run saw them.
    pub(super) fn target_tables(&mut self, plan: &ChangePlan) -> Result<Vec<Table>> {
        let root = self.root(plan.database(), Sight::Latest)?;
        plan.tables().map(|rules| root.existing_table(&rules.name).map_err(sql_error)).collect()
    }

    /// Returns their database.
    pub(super) fn lock_targets<'p>(&mut self, plan: &'p ChangePlan, access: Access) -> Result<&'p str> {
        for rules in plan.tables() {
            let transaction = self.writable(&rules.database, access)?;
            transaction.lock_table(&rules.name).map_err(sql_error)?;
            transaction.expect_schema(&rules.name, &rules.schema).map_err(sql_error)?;
        }
        Ok(plan.database())
    }
}

fn steps_for(plan: &ChangePlan, columns: &[ResultColumn], ignore: bool) -> Result<Steps> {
    plan.steps(&columns.iter().map(|column| column.ty.clone()).collect::<Vec<_>>(), ignore)
}
