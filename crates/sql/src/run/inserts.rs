//! INSERT and REPLACE, from VALUES, from a query or from a file.

use std::ops::ControlFlow;
use std::sync::Arc;

use coppice_dialect::parse::{Insert, InsertSource, OnDuplicate, TableName};
use coppice_expr::Expr;
use coppice_rows::{Batches, InsertPlan, SourceColumn, Tally, Writer};
use coppice_table::{Schema, same_name};
use coppice_types::{SqlType, Value};
use sqlparser::ast::{self, Query, SelectItem, SetExpr, TableFactor};

use super::cache::PlanCache;
use super::changes::{INLINE_ROWS_MAX, Scalars};
use crate::access::Access;
use crate::process::blocking;
use crate::session::Sight;
use crate::{Error, Outcome, Result, ResultColumn, Session, Summary};

/// Where rows from a file go.
pub(crate) struct InsertTarget {
    pub table: TableName,
    pub columns: Option<Vec<String>>,
    pub ignore: bool,
    pub replace: bool,
}

impl Session {
    pub(crate) fn insert(&mut self, insert: &Insert, parameters: &[Value], cache: &mut PlanCache) -> Result<Summary> {
        self.prepare_system_table(&insert.table)?;
        self.settings.strict = !insert.ignore;
        let rows = match &insert.source {
            InsertSource::Rows(rows) => rows,
            InsertSource::Query(query) => return blocking(|| self.insert_selected(insert, query, parameters, cache)),
        };
        let plan = match &cache.insert {
            Some(plan) if self.are_current(&plan.rules)? => plan.clone(),
            _ => {
                let (plan, is_cacheable) = self.plan_insert(insert, &[], parameters, &cache.placeholders())?;
                cache.insert = is_cacheable.then(|| plan.clone());
                plan
            }
        };
        let write = |writer: &mut Writer| plan.insert_values(rows, writer);
        let mut run = || self.write_insert(insert, &plan, parameters, write);
        if rows.len() > INLINE_ROWS_MAX { blocking(run) } else { run() }
    }

    fn plan_insert(
        &mut self,
        insert: &Insert,
        source: &[SourceColumn],
        values: &[Value],
        placeholders: &[Expr],
    ) -> Result<(Arc<InsertPlan>, bool)> {
        self.require(&self.database_of(&insert.table)?, Access::Insert)?;
        let Some(rules) = self.rules(&insert.table)? else {
            let message = format!("The target table {} of the INSERT is not insertable-into", insert.table.name);
            return Err(Error::new(1471, "HY000", message));
        };
        let mut scalars = Scalars { values, placeholders, are_cacheable: true };
        let plan = InsertPlan::new(rules, insert, source, &mut |expr, columns| scalars.bind(self, expr, columns))?;
        Ok((Arc::new(plan), scalars.are_cacheable))
    }

    fn insert_selected(
        &mut self,
        insert: &Insert,
        query: &Query,
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<Summary> {
        let (selected, types, plan) = match self.plan_selected(insert, query, &[], parameters, cache) {
            Err(unknown) if unknown.code() == 1054 => {
                let target = self.rules(&insert.table)?;
                let (query, extra) =
                    target.and_then(|it| with_update_columns(insert, query, &it.schema)).ok_or(unknown)?;
                self.plan_selected(insert, &query, &extra, parameters, &mut PlanCache::default())?
            }
            planned => planned?,
        };
        self.write_insert(insert, &plan, parameters, |writer| match selected {
            Outcome::Batches(mut batches) => plan.insert_batches(&mut || batches.next_blocking(), &types, writer),
            Outcome::Rows(rows) => plan.insert_rows(&rows.rows, &types, writer),
            Outcome::Done(_) | Outcome::LocalFile(_) => unreachable!("a query gives rows"),
        })
    }

    /// Starts the query, and gives the types of its columns. `extra` names the last of those.
    fn plan_selected(
        &mut self,
        insert: &Insert,
        query: &Query,
        extra: &[(String, String)],
        parameters: &[Value],
        cache: &mut PlanCache,
    ) -> Result<(Outcome, Vec<SqlType>, Arc<InsertPlan>)> {
        let selected = self.query(query, parameters, cache, Sight::Latest)?;
        let mut source = source_columns(query, selected.columns().expect("a query has columns"));
        if !extra.is_empty() {
            let mut names = extra.iter().cloned();
            for column in source.iter_mut().rev() {
                column.shows = names.next_back();
                column.is_extra = column.shows.is_some();
            }
        }
        let (plan, _) = self.plan_insert(insert, &source, parameters, &super::cache::literals(parameters))?;
        Ok((selected, source.into_iter().map(|column| column.ty).collect(), plan))
    }

    /// Inserts batches whose columns have `types`, converting their values as INSERT does.
    pub(crate) fn insert_from(
        &mut self,
        target: &InsertTarget,
        types: &[SqlType],
        batches: &mut Batches,
    ) -> Result<Summary> {
        let insert = Insert {
            table: target.table.clone(),
            columns: target.columns.clone(),
            source: InsertSource::Rows(Vec::new()),
            ignore: target.ignore,
            on_duplicate: if target.replace { OnDuplicate::Replace } else { OnDuplicate::Fail },
            row_alias: None,
        };
        self.settings.strict = !insert.ignore;
        let source: Vec<_> =
            types.iter().map(|ty| SourceColumn { ty: ty.clone(), shows: None, is_extra: false }).collect();
        let (plan, _) = self.plan_insert(&insert, &source, &[], &[])?;
        self.write_insert(&insert, &plan, &[], |writer| plan.insert_batches(batches, types, writer))
    }

    fn write_insert(
        &mut self,
        insert: &Insert,
        plan: &InsertPlan,
        parameters: &[Value],
        write: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<Summary> {
        let database = plan.rules.database.as_str();
        match insert.on_duplicate {
            OnDuplicate::Fail => {}
            OnDuplicate::Replace => self.require(database, Access::Delete)?,
            OnDuplicate::Update(_) => self.require(database, Access::Update)?,
        }
        let ((), tally) = self.write((database, Access::Insert), parameters, insert.ignore, write)?;
        let Tally { records, duplicates, warning_count, .. } = tally;
        let is_single_row = matches!(&insert.source, InsertSource::Rows(rows) if rows.len() == 1);
        Ok(Summary {
            affected_rows: tally.affected + if self.counts_found_rows { tally.unchanged } else { 0 },
            last_insert_id: tally.insert_id.unwrap_or(tally.last_id),
            info: match is_single_row {
                true => String::new(),
                false => format!("Records: {records}  Duplicates: {duplicates}  Warnings: {warning_count}"),
            },
        })
    }
}

fn source_columns(query: &Query, columns: &[ResultColumn]) -> Vec<SourceColumn> {
    // In `SELECT * FROM (...) AS new`, every column is the derived table's.
    let derived = query.body.as_select().and_then(|select| match (&select.projection[..], &select.from[..]) {
        ([SelectItem::Wildcard(_)], [only]) if only.joins.is_empty() => match &only.relation {
            TableFactor::Derived { alias, .. } => alias.as_ref(),
            _ => None,
        },
        _ => None,
    });
    let shows = |column: &ResultColumn| match (derived, &column.origin) {
        (Some(alias), _) => Some((alias.name.value.clone(), column.name.clone())),
        (None, origin) => origin.as_ref().map(|origin| (origin.table_alias.clone(), origin.column.clone())),
    };
    columns.iter().map(|column| SourceColumn { ty: column.ty.clone(), shows: shows(column), is_extra: false }).collect()
}

/// ON DUPLICATE KEY UPDATE may read columns of the query's tables that it does not select. Gives a query that selects
/// them last, and the table and name that each goes by.
fn with_update_columns(insert: &Insert, query: &Query, target: &Schema) -> Option<(Query, Vec<(String, String)>)> {
    let mut query = query.clone();
    let (OnDuplicate::Update(assignments), SetExpr::Select(select)) = (&insert.on_duplicate, &mut *query.body) else {
        return None;
    };
    let mut named = Vec::new();
    for value in assignments.iter().filter_map(|assignment| assignment.value.as_ref()) {
        let _ = ast::visit_expressions(value, |expr| {
            match expr {
                ast::Expr::Identifier(name)
                    if !name.value.starts_with('@') && target.position_named(&name.value).is_none() =>
                {
                    named.push(((String::new(), name.value.clone()), expr.clone()));
                }
                ast::Expr::CompoundIdentifier(parts) if parts[parts.len() - 2].value != insert.table.name => {
                    let [table, name] = [2, 1].map(|back| parts[parts.len() - back].value.clone());
                    named.insert(0, ((table, name), expr.clone()));
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
    let mut extra: Vec<(String, String)> = Vec::new();
    for ((table, name), expr) in named {
        if !extra.iter().any(|known| same_name(&known.1, &name) && (table.is_empty() || known.0 == table)) {
            select.projection.push(SelectItem::UnnamedExpr(expr));
            extra.push((table, name));
        }
    }
    (!extra.is_empty() && select.distinct.is_none()).then_some((query, extra))
}
