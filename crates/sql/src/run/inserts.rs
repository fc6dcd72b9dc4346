//! INSERT and REPLACE, from VALUES, from a query or from a file.

use std::sync::Arc;

use coppice_dialect::parse::{Insert, InsertSource, OnDuplicate, TableName};
use coppice_expr::Expr;
use coppice_rows::{Batches, InsertPlan, SourceColumn, Tally, Writer};
use coppice_types::{SqlType, Value};
use sqlparser::ast::{Query, SelectItem, TableFactor};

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
        let selected = self.query(query, parameters, cache, Sight::Latest)?;
        let source = source_columns(query, selected.columns().expect("a query has columns"));
        let types: Vec<_> = source.iter().map(|column| column.ty.clone()).collect();
        let (plan, _) = self.plan_insert(insert, &source, parameters, &super::cache::literals(parameters))?;
        self.write_insert(insert, &plan, parameters, |writer| match selected {
            Outcome::Batches(mut batches) => plan.insert_batches(&mut || batches.next_blocking(), &types, writer),
            Outcome::Rows(rows) => plan.insert_rows(&rows.rows, &types, writer),
            Outcome::Done(_) | Outcome::LocalFile(_) => unreachable!("a query gives rows"),
        })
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
        let source: Vec<_> = types.iter().map(|ty| SourceColumn { ty: ty.clone(), shows: None }).collect();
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
    columns.iter().map(|column| SourceColumn { ty: column.ty.clone(), shows: shows(column) }).collect()
}
