//! Gives a query's names their meaning, and its clauses a plan.
//!
//! Invariant: no type rule is here; those belong to `coppice_expr`. What is not supported is refused by name.

mod calls;
mod catalog;
mod common_tables;
mod faults;
mod from;
mod grouping;
mod json_table;
mod mentions;
mod names;
mod query;
mod scalar;
mod select;
mod set_operations;
mod stored;
mod subqueries;
mod windows;

pub use catalog::{Batches, Catalog, Parts, Relation, TableData, VirtualTable};
use common_tables::CommonTable;
use coppice_expr::{Error, Expr, Result};
use coppice_types::{SqlType, Value};
pub use mentions::{Mention, mentions_in_query, mentions_in_stored_expr};
use names::{Block, Clause, Name, Reach, Scope};
use sqlparser::ast;
use sqlparser::tokenizer::Span;
pub use stored::bind_stored_expr;
use subqueries::Deferred;

use crate::plan::{BoundQuery, Ids, Origin, Plan, Recursion, ResultColumn, Shared, TableSlot};
use crate::rewrite;

/// What a query calls the hidden row number of a table that has no primary key. `*` leaves it out.
pub const ROW_NUMBER_COLUMN: &str = "#row";
/// Bounds the stack that a plan needs.
const PLAN_DEPTH_MAX: usize = 400;
/// Bounds the work on views, CTEs and subqueries that double at each level.
const FIELDS_MAX: usize = 500_000;

/// Binds and simplifies a query, and gives the table of each of its slots. The `n`th `?` stands for `parameters[n]`:
/// an `Expr::parameter` or a literal. If the query fails with the first, it may still succeed with the second.
pub fn bind_query(
    query: &ast::Query,
    catalog: &mut dyn Catalog,
    parameters: &[Expr],
) -> Result<(BoundQuery, Vec<TableData>)> {
    let mut binder = Binder::new(catalog, parameters);
    let Rows { mut plan, labels } = binder.query(query)?;
    binder.share_recursions(&mut plan)?;
    let columns = labels.into_iter().zip(&plan.columns).map(|(Label { name, origin }, field)| ResultColumn {
        name,
        ty: field.ty.clone(),
        nullable: field.nullable,
        origin,
    });
    let columns = columns.collect();
    let Binder { shared, slots: tables, is_cacheable, ids, data, .. } = binder;
    let mut query = BoundQuery { plan, columns, shared, tables, is_cacheable, ids };
    rewrite::simplify(&mut query);
    Ok((query, data))
}

/// A column that a lone expression may name, as `name` or `table.name`.
#[derive(Clone, Debug)]
pub struct NamedColumn<'a> {
    pub table: &'a str,
    pub name: &'a str,
    pub ty: SqlType,
    pub nullable: bool,
    /// Whether it answers to `table.name` alone.
    pub needs_table: bool,
}

#[derive(Clone, Debug)]
pub struct BoundExpr {
    /// Names columns by their place among those that it was bound with.
    pub expr: Expr,
    pub is_cacheable: bool,
}

/// Binds an expression outside any query, such as a default or a CHECK. It can have no subquery: select it instead.
pub fn bind_expr(
    expr: &ast::Expr,
    columns: &[NamedColumn<'_>],
    catalog: &mut dyn Catalog,
    parameters: &[Expr],
) -> Result<BoundExpr> {
    let mut binder = Binder::new(catalog, parameters);
    let expr = binder.lone_expr(expr, columns)?;
    Ok(BoundExpr { expr, is_cacheable: binder.is_cacheable })
}

/// A bound query or table, with a label for each column of its plan.
#[derive(Clone)]
struct Rows {
    plan: Plan,
    labels: Vec<Label>,
}

#[derive(Clone)]
struct Label {
    name: String,
    origin: Option<Origin>,
}

/// Where names are looked up. A view has its own.
#[derive(Default)]
struct Environment {
    /// The SELECT being bound is the last.
    blocks: Vec<Block>,
    common_tables: Vec<CommonTable>,
    database: Option<String>,
    revision: Option<Value>,
    view_depth: usize,
}

struct Binder<'a> {
    catalog: &'a mut dyn Catalog,
    parameters: &'a [Expr],
    environment: Environment,
    ids: Ids,
    deferred: Vec<Deferred>,
    /// The placeholders that have a value already.
    attached: Vec<(Expr, Expr)>,
    slots: Vec<TableSlot>,
    data: Vec<TableData>,
    shared: Vec<Shared>,
    /// How each recursive CTE runs, but for its step.
    recursions: Vec<Recursion>,
    is_cacheable: bool,
    /// Kept only if they are asked for.
    mentions: Option<Vec<Mention<Span>>>,
}

impl<'a> Binder<'a> {
    fn new(catalog: &'a mut dyn Catalog, parameters: &'a [Expr]) -> Self {
        let environment = Environment { database: catalog.database().map(str::to_owned), ..Environment::default() };
        Self {
            catalog,
            parameters,
            environment,
            ids: Ids::default(),
            deferred: Vec::new(),
            attached: Vec::new(),
            slots: Vec::new(),
            data: Vec::new(),
            shared: Vec::new(),
            recursions: Vec::new(),
            is_cacheable: true,
            mentions: None,
        }
    }

    /// The ids of `columns` are their places, so nothing may have been bound before.
    fn lone_expr(&mut self, expr: &ast::Expr, columns: &[NamedColumn<'_>]) -> Result<Expr> {
        let names = columns.iter().map(|column| {
            let field = self.ids.field(column.ty.clone(), column.nullable);
            let label = Label { name: column.name.to_owned(), origin: None };
            let reach = if column.needs_table { Reach::Qualified } else { Reach::Any };
            Name { label, field, database: None, table: Some(column.table.into()), reach }
        });
        let block = Block { scope: Scope(names.collect()), clause: Clause::Lone, ..Block::default() };
        self.within(block, |binder| binder.expr(expr))
    }

    fn within<T>(&mut self, block: Block, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.environment.blocks.push(block);
        let bound = bind(self);
        self.environment.blocks.pop();
        bound
    }

    fn block(&mut self) -> &mut Block {
        self.environment.blocks.last_mut().expect("expressions are bound within a block")
    }

    fn check_size(&self, plan: &Plan) -> Result<()> {
        if self.ids.count() > FIELDS_MAX || plan.depth() > PLAN_DEPTH_MAX {
            let limits = format!("more than {PLAN_DEPTH_MAX} steps deep, or has more than {FIELDS_MAX} columns in all");
            return Err(Error::new(1473, "HY000", format!("The query's plan is {limits}")));
        }
        Ok(())
    }
}
