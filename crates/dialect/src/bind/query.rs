//! A query's outer parts: WITH, a body, and the ORDER BY and LIMIT that end it.

use coppice_expr::{Error, Expr, Result, common_type};
use sqlparser::ast::{self, LimitClause, SetExpr};

use super::from::Joined;
use super::names::{Block, Clause, Name, Reach, Scope};
use super::{Binder, Label, Rows, faults};
use crate::plan::{Node, Plan};

/// What follows the body of a query.
#[derive(Clone, Default)]
pub(super) struct Ending<'q> {
    pub order: &'q [ast::OrderByExpr],
    /// The offset and the count.
    pub limit: Option<(Expr, Expr)>,
}

impl Ending<'_> {
    fn is_empty(&self) -> bool {
        self.order.is_empty() && self.limit.is_none()
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &ast::Query) -> Result<Rows> {
        self.with_common_tables(query, &|binder| {
            let ending = binder.ending(query)?;
            let rows = binder.body(&query.body, ending)?;
            binder.check_size(&rows.plan)?;
            Ok(rows)
        })
    }

    pub(super) fn ending<'q>(&mut self, query: &'q ast::Query) -> Result<Ending<'q>> {
        // The session takes the locks.
        let ast::Query {
            with: _,
            body: _,
            locks: _,
            order_by,
            limit_clause,
            fetch,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        faults::refuse([
            (fetch.is_some(), "FETCH: use LIMIT"),
            (for_clause.is_some(), "FOR XML, JSON or BROWSE"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "pipe operators"),
        ])?;
        let order = match order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(other) => return Err(faults::unsupported("clause", other)),
        };
        let (offset, count) = match limit_clause {
            None => return Ok(Ending { order, limit: None }),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                faults::refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
        };
        let mut number = |number: Option<&ast::Expr>, absent: u64| match number {
            None => Ok(Expr::literal(absent)),
            Some(ast::Expr::Value(value)) => self.literal(&value.value),
            Some(other) => Err(Error::syntax(format_args!("LIMIT takes whole numbers, not {other}"))),
        };
        Ok(Ending { order, limit: Some((number(offset, 0)?, number(count, u64::MAX)?)) })
    }

    pub(super) fn body(&mut self, body: &SetExpr, ending: Ending<'_>) -> Result<Rows> {
        let rows = match body {
            SetExpr::Select(select) => return self.within(Block::default(), |binder| binder.select(select, ending)),
            // Parentheses alone hide no column from the ORDER BY after them.
            SetExpr::Query(query) if query.with.is_none() && self.ending(query)?.is_empty() => {
                return self.body(&query.body, ending);
            }
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::SetOperation { left, op, set_quantifier, right } => match op {
                ast::SetOperator::Union => self.union(body)?,
                _ => self.intersect_or_except(left, *op, *set_quantifier, right)?,
            },
            SetExpr::Values(values) => self.within(Block::default(), |binder| binder.values(values))?,
            SetExpr::Table(table) => {
                let parts: Vec<_> = table.schema_name.iter().chain(&table.table_name).map(String::as_str).collect();
                let table = self.named_table(&parts, None, None)?;
                return self.select_all(table, ending);
            }
            _ => return Err(faults::unsupported("query", body)),
        };
        if ending.is_empty() {
            return Ok(rows);
        }
        let names = rows.labels.into_iter().zip(rows.plan.columns.clone());
        let names = names.map(|(label, field)| Name { label, field, database: None, table: None, reach: Reach::Any });
        self.select_all(Joined { scope: Scope(names.collect()), plan: rows.plan }, ending)
    }

    fn select_all(&mut self, Joined { plan, scope }: Joined, ending: Ending<'_>) -> Result<Rows> {
        self.within(Block { scope, ..Block::default() }, |binder| {
            binder.add_wildcard(&[])?;
            let order = binder.order_by(ending.order)?;
            binder.check_order_has_no_aggregate(0)?;
            let items = binder.block().items.iter().map(|item| item.expr.clone()).collect();
            binder.finish(
                plan,
                super::select::Outputs { items, having: None, qualify: None, order },
                false,
                ending.limit,
            )
        })
    }

    fn values(&mut self, values: &ast::Values) -> Result<Rows> {
        self.block().clause = Clause::From;
        let rows = values.rows.iter().map(|row| self.exprs(&row.content)).collect::<Result<Vec<_>>>()?;
        let width = rows.first().map_or(0, Vec::len);
        if let Some(row) = rows.iter().position(|row| row.len() != width || width == 0) {
            return Err(Error::new(
                1136,
                "21S01",
                format!("Column count doesn't match value count at row {}", row + 1),
            ));
        }
        let types: Vec<_> = (0..width).map(|column| common_type(rows.iter().map(|row| row[column].ty()))).collect();
        let cast = |row: Vec<Expr>| row.into_iter().zip(&types).map(|(value, ty)| value.cast(ty)).collect();
        let rows: Vec<Vec<_>> = rows.into_iter().map(cast).collect();
        let labels = (0..width).map(|column| Label { name: format!("column_{column}"), origin: None }).collect();
        if rows.iter().flatten().all(Expr::is_constant) {
            let nullable = |column: usize| rows.iter().any(|row| row[column].nullable());
            let fields =
                types.iter().enumerate().map(|(column, ty)| self.ids.field(ty.clone(), nullable(column))).collect();
            return Ok(Rows { plan: Plan::new(Node::Values(rows), Vec::new(), fields), labels });
        }
        let inputs = rows.into_iter().map(|row| self.project(Plan::unit(), row)).collect::<Result<_>>()?;
        Ok(Rows { plan: Plan::union(inputs, &mut self.ids), labels })
    }
}
