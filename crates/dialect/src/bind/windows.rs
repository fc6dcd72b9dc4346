//! OVER clauses, named windows and frames.

use coppice_expr::{Arithmetic, Error, Expr, IntervalUnit, Result};
use coppice_table::same_name;
use coppice_types::SqlType;
use sqlparser::ast::{self, NamedWindowExpr, WindowFrameBound, WindowFrameUnits, WindowSpec};

use super::names::Clause;
use super::select::sort_key;
use super::{Binder, faults};
use crate::plan::{Field, FrameBound, Node, Plan, SortKey, Window, WindowCall, Windowed};

/// One call, until the rows that it runs over have a plan.
pub(super) struct PendingWindow {
    pub field: Field,
    /// A `Node::Window` with that call alone.
    pub node: Node,
}

/// A bound OVER clause.
pub(super) struct Over {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    start: FrameBound,
    end: FrameBound,
}

fn window_fault(code: u16, fault: impl std::fmt::Display) -> Error {
    Error::new(code, "HY000", format!("Window {fault}"))
}

impl Binder<'_> {
    pub(super) fn name_windows(&mut self, windows: &[ast::NamedWindowDefinition]) -> Result<()> {
        for window in windows {
            let named = &mut self.block().named_windows;
            if named.iter().any(|earlier| same_name(&earlier.0.value, &window.0.value)) {
                return Err(window_fault(3591, format_args!("'{}' is defined twice", window.0.value)));
            }
            named.push(window.clone());
        }
        Ok(())
    }

    /// `depth` counts the windows that led here.
    fn named_window(&mut self, name: &ast::Ident, depth: usize) -> Result<WindowSpec> {
        let named = &self.block().named_windows;
        if depth > named.len() {
            return Err(window_fault(3580, format_args!("'{}' depends on itself", name.value)));
        }
        match named.iter().find(|window| same_name(&window.0.value, &name.value)).map(|window| window.1.clone()) {
            Some(NamedWindowExpr::NamedWindow(other)) => self.named_window(&other, depth + 1),
            Some(NamedWindowExpr::WindowSpec(window)) => self.inherit(window, depth + 1),
            None => Err(window_fault(3579, format_args!("name '{}' is not defined", name.value))),
        }
    }

    fn inherit(&mut self, window: WindowSpec, depth: usize) -> Result<WindowSpec> {
        let Some(name) = &window.window_name else { return Ok(window) };
        let parent = self.named_window(name, depth)?;
        let (code, fault) = if !window.partition_by.is_empty() {
            (3581, "cannot be given another partitioning")
        } else if parent.window_frame.is_some() {
            (3582, "has a frame definition, so cannot be referenced by another window")
        } else if !parent.order_by.is_empty() && !window.order_by.is_empty() {
            (3583, "has an ORDER BY clause already")
        } else {
            let order_by = [parent.order_by, window.order_by].concat();
            return Ok(WindowSpec { window_name: None, partition_by: parent.partition_by, order_by, ..window });
        };
        Err(window_fault(code, format_args!("'{}' {fault}", name.value)))
    }

    pub(super) fn over(&mut self, over: &ast::WindowType) -> Result<Over> {
        let block = self.block();
        if block.is_in_aggregate || !matches!(block.clause, Clause::Select | Clause::Qualify | Clause::OrderBy) {
            return Err(faults::misplaced_window());
        }
        let window = match over {
            ast::WindowType::NamedWindow(name) => self.named_window(name, 0)?,
            ast::WindowType::WindowSpec(window) => self.inherit(window.clone(), 0)?,
        };
        // A named window could otherwise call itself without end.
        let named = std::mem::take(&mut self.block().named_windows);
        let mut partition = self.exprs(&window.partition_by)?;
        partition.retain(|key| !key.is_constant());
        let mut order =
            window.order_by.iter().map(|key| sort_key(self.expr(&key.expr)?, key)).collect::<Result<Vec<_>>>()?;
        self.block().named_windows = named;
        let (start, end) = match &window.window_frame {
            None => (FrameBound::Unbounded, FrameBound::Peers),
            Some(frame) => self.frame(frame, &order)?,
        };
        order.retain(|key| !key.expr.is_constant());
        Ok(Over { partition, order, start, end })
    }

    fn frame(&mut self, frame: &ast::WindowFrame, order: &[SortKey]) -> Result<(FrameBound, FrameBound)> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        faults::refuse([(frame.units == WindowFrameUnits::Groups, "GROUPS frames")])?;
        let (start, end) = (&frame.start_bound, frame.end_bound.as_ref().unwrap_or(&CurrentRow));
        if let (Following(None), _)
        | (_, Preceding(None))
        | (CurrentRow, Preceding(_))
        | (Following(_), Preceding(_) | CurrentRow) = (start, end)
        {
            return Err(window_fault(3586, "frame starts after it ends"));
        }
        let is_rows = frame.units == WindowFrameUnits::Rows;
        let mut bound = |bound: &WindowFrameBound| match bound {
            Preceding(None) | Following(None) => Ok(FrameBound::Unbounded),
            CurrentRow => Ok(if is_rows { FrameBound::Rows(0) } else { FrameBound::Peers }),
            Preceding(Some(distance)) | Following(Some(distance)) => {
                let precedes = matches!(bound, Preceding(_));
                if is_rows { self.rows_bound(distance, precedes) } else { self.range_bound(distance, precedes, order) }
            }
        };
        Ok((bound(start)?, bound(end)?))
    }

    fn rows_bound(&mut self, distance: &ast::Expr, precedes: bool) -> Result<FrameBound> {
        let rows = self.constant(distance)?.as_integer().filter(|rows| *rows >= 0).ok_or_else(bad_distance)?;
        let rows = i64::try_from(rows).unwrap_or(i64::MAX);
        Ok(FrameBound::Rows(if precedes { -rows } else { rows }))
    }

    fn range_bound(&mut self, distance: &ast::Expr, precedes: bool, order: &[SortKey]) -> Result<FrameBound> {
        let needs = |code: u16, need: &str| {
            Err(window_fault(code, format_args!("with RANGE N PRECEDING/FOLLOWING frame requires {need}")))
        };
        let [SortKey { expr: key, descending, .. }] = order else {
            return needs(3587, "exactly one ORDER BY expression");
        };
        let subtracts = precedes != *descending;
        let (amount, unit) = match distance {
            ast::Expr::Interval(interval) => (&*interval.value, Some(super::scalar::unit_of(interval)?)),
            _ => (distance, None::<IntervalUnit>),
        };
        let amount = self.constant(amount)?;
        if amount.is_null() || amount.to_string().starts_with('-') {
            return Err(bad_distance());
        }
        let limit = match unit {
            Some(unit) if key.ty().is_temporal() => key.clone().add_interval(Expr::literal(amount), unit, subtracts),
            None if key.ty().is_temporal() => return needs(3588, "an INTERVAL for a date or time"),
            Some(_) if key.ty().is_numeric() => return needs(3589, "a number, not an INTERVAL, for a numeric key"),
            None if key.ty().is_numeric() => {
                // A limit may lie outside the key's type.
                let wide = if key.ty().is_integer() {
                    key.clone().cast(&SqlType::Decimal { precision: 20, scale: 0 })
                } else {
                    key.clone()
                };
                Expr::arithmetic(
                    if subtracts { Arithmetic::Subtract } else { Arithmetic::Add },
                    wide,
                    Expr::literal(amount),
                )
            }
            _ => return needs(3587, "an ORDER BY expression of numeric or temporal type"),
        };
        let (key, limit) = Expr::comparable(key.clone(), limit)?;
        Ok(FrameBound::Range { key, limit })
    }

    /// The column that will hold the results of `function`.
    pub(super) fn place_window(&mut self, function: Windowed, over: &Over) -> Expr {
        let field = match &function {
            Windowed::Function(function) => self.ids.field(function.ty.clone(), function.nullable),
            Windowed::Aggregate(aggregate) => self.ids.field(aggregate.ty.clone(), aggregate.nullable),
        };
        let call = WindowCall { function, start: over.start.clone(), end: over.end.clone() };
        let node =
            Node::Window(Window { partition: over.partition.clone(), order: over.order.clone(), calls: vec![call] });
        let windows = &mut self.block().windows;
        let position = windows.iter().position(|window| window.node == node).unwrap_or(windows.len());
        if position == windows.len() {
            windows.push(PendingWindow { field, node });
        }
        windows[position].field.expr()
    }

    /// Adds a step for each distinct partitioning and order among the block's windows.
    pub(super) fn compute_windows(&mut self, mut plan: Plan) -> Result<Plan> {
        let pending = std::mem::take(&mut self.block().windows);
        let results: Vec<_> = pending.iter().map(|window| window.field.id).collect();
        let mut steps: Vec<(Window, Vec<Field>)> = Vec::new();
        for PendingWindow { field, mut node } in pending {
            if node.reads().iter().any(|id| results.contains(id)) {
                return Err(faults::misplaced_window());
            }
            for expr in node.exprs_mut() {
                *expr = self.attach(&mut plan, expr)?;
            }
            let Node::Window(mut window) = node else { continue };
            window.order.iter_mut().for_each(|key| key.expr = key.expr.clone().sort_key());
            match steps.iter_mut().find(|(step, _)| step.partition == window.partition && step.order == window.order) {
                Some((step, fields)) => {
                    step.calls.append(&mut window.calls);
                    fields.push(field);
                }
                None => steps.push((window, vec![field])),
            }
        }
        Ok(steps.into_iter().fold(plan, |plan, (window, fields)| Plan::new(Node::Window(window), vec![plan], fields)))
    }
}

fn bad_distance() -> Error {
    window_fault(3586, "frame start or end is negative, NULL or of non-integral type")
}
