//! Runs a query: on the row path if it is small, and otherwise on the analytic path.

use std::sync::Arc;

use coppice_dialect::bind::{TableData, bind_query};
use coppice_dialect::parse::{InsertSource, Statement};
use coppice_dialect::plan::{BoundQuery, TableSlot};
use coppice_expr::{Context, Expr};
use coppice_rows::{RowBuffer, RowPlan, Seen, sql_error};
use coppice_table::Table;
use coppice_types::Value;
use smallvec::SmallVec;
use sqlparser::ast;

use super::cache::{CachedQuery, PlanCache, QueryPlan, literals};
use crate::listing::{Listing, row};
use crate::process::{block_on, blocking};
use crate::session::{QueryPath, SessionCatalog, Sight};
use crate::{Batches, Error, Outcome, Result, ResultColumn, Rows, Session, analytic};

type Tables = SmallVec<[Table; 1]>;

pub(super) enum Selection {
    Small(Small),
    /// Bound with its literals, and not yet run.
    Large(Box<(BoundQuery, Vec<TableData>)>),
}

pub(super) struct Small {
    pub plan: Arc<QueryPlan>,
    pub rows: RowBuffer,
}

impl Small {
    /// What it read of a table, given as it was then. A slot's own table may be another version, as with AS OF.
    pub fn readings_of<'a>(&'a self, table: &'a Table) -> Vec<Seen<'a>> {
        let slots = self.plan.slots.iter().enumerate().filter(|(_, slot)| Arc::ptr_eq(&slot.schema, table.schema()));
        slots.map(|(slot, _)| Seen { table, positions: self.plan.rows.positions_read(slot) }).collect()
    }
}

impl Session {
    pub(crate) fn bind(
        &mut self,
        query: &ast::Query,
        parameters: &[Expr],
        sight: Sight,
    ) -> Result<(BoundQuery, Vec<TableData>)> {
        bind_query(query, &mut SessionCatalog { session: self, sight }, parameters)
    }

    /// TIMESTAMP values in the result are in UTC.
    pub(crate) fn query(
        &mut self,
        query: &ast::Query,
        parameters: &[Value],
        cache: &mut PlanCache,
        sight: Sight,
    ) -> Result<Outcome> {
        Ok(match self.try_row_path(query, parameters, cache, sight)? {
            Selection::Small(Small { plan, rows, .. }) => Outcome::Rows(Rows { columns: plan.columns.clone(), rows }),
            Selection::Large(bound) => Outcome::Batches(self.run_analytic(bound.0, bound.1)),
        })
    }

    pub(super) fn try_row_path(
        &mut self,
        query: &ast::Query,
        parameters: &[Value],
        cache: &mut PlanCache,
        sight: Sight,
    ) -> Result<Selection> {
        let mut is_large = self.variables.path == QueryPath::Analytic;
        if let CachedQuery::Planned(plan) = &cache.query {
            match self.current_tables(&plan.slots, sight)? {
                Some(tables) => match self.run_rows(&plan.rows, &tables, parameters)? {
                    Some(rows) => return Ok(Selection::Small(Small { plan: plan.clone(), rows })),
                    None => is_large = true,
                },
                None => cache.query = CachedQuery::SeenOnce,
            }
        }
        let (bound, data) = self.bind(query, &literals(parameters), sight)?;
        if !is_large && let Some(plan) = RowPlan::compile(&bound, &data)? {
            let tables = stored_tables(&data);
            if let Some(rows) = self.run_rows(&plan, &tables, &[])? {
                cache.query = match cache.query {
                    CachedQuery::Unseen if bound.is_cacheable => CachedQuery::SeenOnce,
                    CachedQuery::SeenOnce => self
                        .plan_with_parameters(query, cache, sight)
                        .map_or(CachedQuery::NeedsLiterals, CachedQuery::Planned),
                    _ => CachedQuery::NeedsLiterals,
                };
                return Ok(Selection::Small(Small { plan: query_plan(plan, bound), rows }));
            }
        }
        Ok(Selection::Large(Box::new((bound, data))))
    }

    /// Runs a query on the row path however large it is. `None` if that path cannot run it.
    pub(super) fn force_row_path(&self, bound: BoundQuery, data: &[TableData]) -> Result<Option<Small>> {
        let Some(plan) = RowPlan::compile(&bound, data)? else { return Ok(None) };
        let tables = stored_tables(data);
        let rows = blocking(|| plan.run(&tables, &Context::new(self.settings, &[]), false))?;
        Ok(rows.map(|rows| Small { plan: query_plan(plan, bound), rows }))
    }

    fn plan_with_parameters(&mut self, query: &ast::Query, cache: &PlanCache, sight: Sight) -> Option<Arc<QueryPlan>> {
        let (bound, data) = self.bind(query, &cache.placeholders(), sight).ok()?;
        let plan = RowPlan::compile(&bound, &data).ok()??;
        (bound.is_cacheable && plan.treats_parameters_as_literals).then(|| query_plan(plan, bound))
    }

    /// `None` if a table has gone or has another schema.
    fn current_tables(&mut self, slots: &[TableSlot], sight: Sight) -> Result<Option<Tables>> {
        let mut tables = Tables::new();
        for slot in slots {
            self.prepare_to_read(&slot.database, &slot.name, sight)?;
            match self.readable_root(&slot.database, None, sight)?.table(&slot.name).map_err(sql_error)? {
                Some(table) if Arc::ptr_eq(table.schema(), &slot.schema) => tables.push(table),
                _ => return Ok(None),
            }
        }
        Ok(Some(tables))
    }

    fn run_rows(&self, plan: &RowPlan, tables: &[Table], parameters: &[Value]) -> Result<Option<RowBuffer>> {
        let has_budget = self.variables.path == QueryPath::Auto;
        let run = || plan.run(tables, &Context::new(self.settings, parameters), has_budget);
        if plan.is_volatile || !has_budget { blocking(run) } else { run() }
    }

    fn analytic_options(&self) -> analytic::Options {
        analytic::Options {
            memory: self.engine.memory().clone(),
            settings: self.settings,
            recursion_depth_max: self.number_variable("cte_max_recursion_depth"),
        }
    }

    pub(super) fn run_analytic(&self, query: BoundQuery, tables: Vec<TableData>) -> Batches {
        let (columns, options) = (ResultColumn::all_of(&query), self.analytic_options());
        let start = move || analytic::run(&query, tables.clone(), options.clone());
        Batches::new(columns, Arc::new(start), self.process.clone())
    }

    /// The values of expressions that stand outside any query. They may hold subqueries.
    pub(crate) fn evaluate(&mut self, exprs: &[ast::Expr], parameters: &[Value]) -> Result<Vec<Value>> {
        if exprs.is_empty() {
            return Ok(Vec::new());
        }
        let query = limited(&*coppice_rows::select(exprs.iter().cloned())?, 1);
        Ok(only_row(self.select(&query, None, parameters, &mut PlanCache::default())?)?.unwrap_or_default())
    }

    pub(crate) fn evaluate_one(&mut self, expr: &ast::Expr, parameters: &[Value]) -> Result<Value> {
        Ok(self.evaluate(std::slice::from_ref(expr), parameters)?.pop().unwrap_or_default())
    }

    /// For a statement that writes, explains the query that picks or gives its rows.
    pub(super) fn explain(&mut self, statement: &Statement, analyze: bool, parameters: &[Value]) -> Result<Outcome> {
        let query = match statement {
            Statement::Select { query, .. } => query.clone(),
            Statement::Update(update) => self.plan_update(update, parameters, &literals(parameters))?.0.query,
            Statement::Delete(delete) => self.plan_delete(delete)?.query,
            Statement::Insert(insert) => match &insert.source {
                InsertSource::Query(query) => query.clone(),
                InsertSource::Rows(_) => return Ok(Listing::new("EXPLAIN", vec![row!["Insert values"]]).into_outcome()),
            },
            _ => return Err(Error::unsupported("EXPLAIN of this statement")),
        };
        let lines = match self.try_row_path(&query, parameters, &mut PlanCache::default(), Sight::Snapshot)? {
            Selection::Small(Small { plan, .. }) => plan.rows.explain(&plan.slots),
            Selection::Large(bound) => block_on(self.process.unless_interrupted(analytic::explain(
                &bound.0,
                bound.1,
                self.analytic_options(),
                analyze,
            )))?,
        };
        Ok(Listing::new("EXPLAIN", lines.into_iter().map(|line| row![line]).collect()).into_outcome())
    }
}

fn stored_tables(data: &[TableData]) -> Tables {
    data.iter()
        .filter_map(|data| if let TableData::Stored(table) = data { Some(table.clone()) } else { None })
        .collect()
}

fn query_plan(rows: RowPlan, bound: BoundQuery) -> Arc<QueryPlan> {
    Arc::new(QueryPlan { rows, columns: ResultColumn::all_of(&bound), slots: bound.tables })
}

/// With this LIMIT in place of its own.
pub(super) fn limited(query: &ast::Query, rows: u64) -> ast::Query {
    let limit = Some(ast::Expr::value(ast::Value::Number(rows.to_string(), false)));
    let limit_clause = Some(ast::LimitClause::LimitOffset { limit, offset: None, limit_by: Vec::new() });
    ast::Query { limit_clause, ..query.clone() }
}

pub(super) fn only_row(outcome: Outcome) -> Result<Option<Vec<Value>>> {
    let mut only = None;
    outcome.for_each_row(|row| match only.replace(row.to_vec()) {
        Some(_) => Err(Error::new(1172, "42000", "Result consisted of more than one row")),
        None => Ok(()),
    })?;
    Ok(only)
}
