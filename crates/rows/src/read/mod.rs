//! Runs a query row by row, for as long as that is cheaper than scanning columns.
//!
//! Estimates only pick among indexes. Whether a query is small is found out by running it on a budget.

mod access;
mod compile;
mod operator;

use std::cell::Cell;

use coppice_dialect::bind::TableData;
use coppice_dialect::plan::{BoundQuery, Node, Plan, Source, TableSlot};
use coppice_expr::{Context, Expr, Op, Result};
use coppice_table::Table;
use coppice_types::SqlType;

use crate::{RowBuffer, sql_error};
use compile::{Compiler, Demand};
use operator::{Operator, ROW_COST, Run, Stop};

/// Reading this many rows takes about as long as starting a scan of columns.
const BUDGET_ROWS: u64 = 2048;
/// Without its index a table is scanned whole, which costs as much as looking up one row in so many.
const SCANNED_PER_LOOKUP: u64 = 128;
/// Bounds the time for which the row path holds a server's thread, and the size of its result.
const BUDGET_ROWS_MAX: u64 = 65_536;
/// Both orders of each inner join are tried.
const JOINS_MAX: usize = 6;

#[derive(Debug)]
pub struct RowPlan {
    root: Operator,
    budget_rows: u64,
    /// For each slot, the positions that are read.
    positions: Vec<Vec<usize>>,
    /// Whether it calls a function such as SLEEP, which may take any time.
    pub is_volatile: bool,
    /// Whether it gives what it would if its parameters had been literals. A literal that meets a date is read,
    /// and checked, while binding.
    pub treats_parameters_as_literals: bool,
}

impl RowPlan {
    /// `None` if only the analytic path can run the query.
    pub fn compile(query: &BoundQuery, tables: &[TableData]) -> Result<Option<Self>> {
        let mut table_rows = Vec::new();
        for table in tables {
            let TableData::Stored(table) = table else { return Ok(None) };
            table_rows.push(table.estimated_rows().map_err(sql_error)?);
        }
        let (mut positions, mut joins) = (vec![Vec::new(); tables.len()], 0);
        query.plan.any(&mut |plan| {
            match &plan.node {
                Node::Scan { source: Source::Table(slot), positions: read } => positions[*slot].extend(read),
                node => joins += usize::from(matches!(node, Node::Join { .. })),
            }
            false
        });
        if joins > JOINS_MAX || !query.shared.is_empty() {
            return Ok(None);
        }
        let compiler = Compiler { slots: &query.tables, table_rows: &table_rows };
        Ok(compiler.compile(&query.plan.by_position(), &Demand::default()).map(|compiled| Self {
            root: compiled.operator,
            budget_rows: BUDGET_ROWS_MAX.min(BUDGET_ROWS + compiled.indexed_rows / SCANNED_PER_LOOKUP),
            positions,
            is_volatile: has_expr(&query.plan, Expr::is_volatile),
            treats_parameters_as_literals: !has_expr(&query.plan, compares_parameter_with_date),
        }))
    }

    /// `tables` are those of the query's slots. `None` if `has_budget` and the query turns out to be large.
    pub fn run(&self, tables: &[Table], context: &Context<'_>, has_budget: bool) -> Result<Option<RowBuffer>> {
        let budget = Cell::new(if has_budget { self.budget_rows * ROW_COST } else { u64::MAX });
        match self.root.collect(&Run { tables, context, budget }, &[]) {
            Ok(rows) => Ok(Some(rows)),
            Err(Stop::Failed(error)) => Err(error),
            Err(Stop::OverBudget | Stop::Enough) => Ok(None),
        }
    }

    pub fn positions_read(&self, slot: usize) -> &[usize] {
        &self.positions[slot]
    }

    /// A line for each operator.
    pub fn explain(&self, slots: &[TableSlot]) -> Vec<String> {
        let mut lines = Vec::new();
        explain(&self.root, slots, 0, &mut lines);
        lines
    }
}

fn has_expr(plan: &Plan, test: impl Fn(&Expr) -> bool) -> bool {
    plan.any(&mut |plan| plan.node.exprs().into_iter().any(&test))
}

/// Whether it may differ from the same expression with literals: see `RowPlan::treats_parameters_as_literals`.
pub fn compares_parameter_with_date(expr: &Expr) -> bool {
    let is_date = |ty: &SqlType| ty.is_temporal() || *ty == SqlType::Year;
    expr.any(&mut |node| {
        matches!(node.op(), Op::Compare(_) | Op::InList)
            && node.any(&mut |part| matches!(part.op(), Op::Parameter(_)) && !is_date(part.ty()))
            && node.any(&mut |part| is_date(part.ty()))
    })
}

fn explain(operator: &Operator, slots: &[TableSlot], depth: usize, lines: &mut Vec<String>) {
    let (line, inputs): (String, Vec<&Operator>) = match operator {
        Operator::Read(read) => {
            let slot = &slots[read.table];
            let paths: Vec<_> = read.paths.iter().map(|path| path.describe(&slot.schema)).collect();
            let direction = if read.descending { ", backwards" } else { "" };
            (format!("Read {}: {}{direction}", slot.name, paths.join(" or ")), Vec::new())
        }
        Operator::Values(rows) => (format!("Values: {} rows", rows.len()), Vec::new()),
        Operator::Filter(input, _) => ("Filter".to_owned(), vec![input]),
        Operator::Project(input, _) => return explain(input, slots, depth, lines),
        Operator::Join(join) => {
            let method = if join.looks_up { "Lookup" } else { "Nested loop" };
            (format!("{method} join: {:?}", join.matching), vec![&join.driver, &join.probed])
        }
        Operator::Group { input, .. } => ("Group".to_owned(), vec![input]),
        Operator::Sort { input, .. } => ("Sort".to_owned(), vec![input]),
        Operator::Limit { input, .. } => ("Limit".to_owned(), vec![input]),
        Operator::Union(inputs) => ("Union".to_owned(), inputs.iter().collect()),
    };
    lines.push(format!("{}{line}", "  ".repeat(depth)));
    inputs.into_iter().for_each(|input| explain(input, slots, depth + 1, lines));
}
