//! Turns a plan into the row path's operators: picks indexes, which side drives each join, and which sorts to skip.

use coppice_dialect::plan::{JoinKind, Node, Plan, SortKey, Source, TableSlot};
use coppice_expr::{Aggregate, AggregateKind, Expr};
use coppice_types::Value;

use super::access::{AccessPath, Constraint};
use super::operator::{Join, Matching, Operator, ROW_COST, Read, SortColumn};

/// A table counts as at least this long, so that a plan made while it was small stays good as it grows.
const TABLE_ROWS_ASSUMED: f64 = 1000.0;
const LIMITED_ROWS_ASSUMED: f64 = 100.0;

/// What the operators above would like of a plan's rows. They rely on none of it, but for a reported order.
#[derive(Clone, Default)]
pub(super) struct Demand {
    constraints: Vec<Constraint>,
    order: Vec<usize>,
    descending: bool,
    is_limited: bool,
}

impl Demand {
    /// The same demand of an input, where `source` says which of its columns each of ours is.
    fn through(&self, source: impl Fn(usize) -> Option<usize>) -> Self {
        let moved = |constraint: &Constraint| Some(constraint.on_column(source(constraint.column)?));
        let order: Option<Vec<_>> = self.order.iter().map(|column| source(*column)).collect();
        Self {
            constraints: self.constraints.iter().filter_map(moved).collect(),
            is_limited: self.is_limited && order.is_some(),
            order: order.unwrap_or_default(),
            descending: self.descending,
        }
    }
}

pub(super) struct Compiled {
    pub operator: Operator,
    /// Guesses of the rows that it gives, and of those that it reads.
    rows: f64,
    cost: f64,
    reads_outer_row: bool,
    /// Whether its rows come in the order demanded, and one was.
    is_ordered: bool,
    /// The length of the longest table that it reads through an index or by lookups.
    pub indexed_rows: u64,
}

impl Compiled {
    fn new(operator: Operator, rows: f64) -> Self {
        Self { operator, rows, cost: rows, reads_outer_row: false, is_ordered: false, indexed_rows: 0 }
    }

    fn wrap(self, wrap: impl FnOnce(Operator) -> Operator) -> Self {
        Self { operator: wrap(self.operator), ..self }
    }

    fn unordered(self) -> Self {
        Self { is_ordered: false, ..self }
    }
}

pub(super) struct Compiler<'a> {
    pub slots: &'a [TableSlot],
    pub table_rows: &'a [u64],
}

impl Compiler<'_> {
    /// `plan` names columns by position. `None` if only the analytic path can run it.
    pub fn compile(&self, plan: &Plan, demand: &Demand) -> Option<Compiled> {
        let input = plan.inputs.first();
        Some(match &plan.node {
            Node::Scan { source: Source::Table(slot), positions } => self.read(*slot, positions, demand),
            Node::Values(rows) => Compiled::new(Operator::Values(rows.clone()), rows.len() as f64),
            Node::Filter(conditions) => {
                let constant = |value: &Expr| value.is_constant().then(|| value.clone());
                let mut demand = demand.clone();
                demand
                    .constraints
                    .extend(conditions.iter().filter_map(|it| Constraint::from_condition(it, &Some, &constant)));
                self.compile(input?, &demand)?.wrap(|input| Operator::Filter(Box::new(input), conditions.clone()))
            }
            Node::Project(exprs) => {
                let demand = demand.through(|column| exprs[column].as_column());
                self.compile(input?, &demand)?
                    .wrap(|operator| operator.project(exprs.clone(), plan.inputs[0].columns.len()))
            }
            Node::Join { kind, conditions } => self.best_join(*kind, conditions, plan, demand)?,
            Node::Aggregate { keys, aggregates } => self.group(input?, keys, aggregates)?.unordered(),
            Node::Sort(keys) => self.sort(input?, keys, demand)?.unordered(),
            Node::Limit { offset, count } => {
                let input = self.compile(input?, &Demand { is_limited: true, ..Demand::default() })?;
                input.wrap(|input| Operator::Limit {
                    input: Box::new(input),
                    offset: offset.clone(),
                    count: count.clone(),
                })
            }
            Node::Union => {
                let demand = Demand { is_limited: demand.is_limited && demand.order.is_empty(), ..Demand::default() };
                let inputs: Vec<_> =
                    plan.inputs.iter().map(|input| self.compile(input, &demand)).collect::<Option<_>>()?;
                let rows = inputs.iter().map(|input| input.cost).sum();
                let indexed_rows = inputs.iter().map(|input| input.indexed_rows).max()?;
                let union = Operator::Union(inputs.into_iter().map(|input| input.operator).collect());
                Compiled { indexed_rows, ..Compiled::new(union, rows) }
            }
            Node::Scan { source: Source::Shared(_), .. } | Node::Window(_) | Node::Lines(_) => return None,
        })
    }

    fn read(&self, slot: usize, positions: &[usize], demand: &Demand) -> Compiled {
        let Demand { constraints, order, descending, is_limited } = demand.through(|column| Some(positions[column]));
        let table_rows = TABLE_ROWS_ASSUMED.max(self.table_rows[slot] as f64);
        let is_ordered = |path: &AccessPath| !order.is_empty() && path.is_ordered_by(&order);
        let stops_early = |path: &AccessPath| is_limited && (order.is_empty() || is_ordered(path));
        let rows_of = |path: &AccessPath| match path.guessed_rows(table_rows) {
            rows if stops_early(path) && !path.is_constrained() => rows.min(4.0 * LIMITED_ROWS_ASSUMED),
            rows if stops_early(path) => rows.min(LIMITED_ROWS_ASSUMED),
            rows => rows,
        };
        let cost_of = |path: &AccessPath| {
            rows_of(path) * if path.index.is_some() { 1.2 } else { 1.0 } * if is_ordered(path) { 0.9 } else { 1.0 }
        };
        let mut paths = AccessPath::all(&self.slots[slot].schema, &constraints);
        paths.sort_by(|left, right| cost_of(left).total_cmp(&cost_of(right)));
        let best = paths.remove(0);
        let is_settled = best.is_unique() || best.reads_outer_row() || stops_early(&best) && is_ordered(&best);
        paths.retain(|path| !is_settled && path.is_constrained() && !path.reads_outer_row());
        paths.insert(0, best);
        let (rows, is_ordered) = (rows_of(&paths[0]), paths.iter().all(is_ordered));
        let reads_outer_row = paths[0].reads_outer_row();
        let is_indexed = reads_outer_row || paths.iter().any(|path| path.index.is_some());
        let read = Read {
            table: slot,
            positions: positions.to_vec(),
            descending: descending && is_ordered,
            is_limited: paths.iter().all(stops_early),
            paths,
        };
        let indexed_rows = if is_indexed { self.table_rows[slot] } else { 0 };
        Compiled { reads_outer_row, is_ordered, indexed_rows, ..Compiled::new(Operator::Read(read), rows) }
    }

    fn sort(&self, input: &Plan, keys: &[SortKey], demand: &Demand) -> Option<Compiled> {
        let descending = keys.first()?.descending;
        let is_plain = |key: &SortKey| key.descending == descending && key.nulls_first != descending;
        let order: Option<Vec<_>> = keys.iter().map(|key| key.expr.as_column().filter(|_| is_plain(key))).collect();
        let is_limited = demand.is_limited && demand.order.is_empty() && order.is_some();
        let demand = Demand { constraints: Vec::new(), order: order.unwrap_or_default(), descending, is_limited };
        let compiled = self.compile(input, &demand)?;
        if compiled.is_ordered {
            return Some(compiled);
        }
        let width = input.columns.len();
        let fields = input.columns.iter().enumerate();
        let mut exprs: Vec<_> =
            fields.map(|(index, field)| Expr::column(index, field.ty.clone(), field.nullable)).collect();
        let mut place = |key: &SortKey| {
            let column = key.expr.as_column().unwrap_or_else(|| {
                exprs.push(key.expr.clone());
                exprs.len() - 1
            });
            SortColumn { column, descending: key.descending, nulls_first: key.nulls_first }
        };
        let keys = keys.iter().map(&mut place).collect();
        Some(compiled.wrap(|input| Operator::Sort { input: Box::new(input.project(exprs, width)), keys, width }))
    }

    fn group(&self, input: &Plan, keys: &[Expr], aggregates: &[Aggregate]) -> Option<Compiled> {
        let compiled = match self.extreme_row(input, keys, aggregates) {
            Some(first_row) => first_row,
            None => self.compile(input, &Demand::default())?,
        };
        let mut exprs = keys.to_vec();
        let mut place = |aggregate: &Aggregate| {
            exprs.extend_from_slice(&aggregate.args);
            (aggregate.clone(), exprs.len() - aggregate.args.len()..exprs.len())
        };
        let aggregates = aggregates.iter().map(&mut place).collect();
        let rows = if keys.is_empty() { 1.0 } else { compiled.rows };
        let group = |operator: Operator| Operator::Group {
            input: Box::new(operator.project(exprs, input.columns.len())),
            key_count: keys.len(),
            aggregates,
        };
        Some(Compiled { rows, ..compiled.wrap(group) })
    }

    /// A lone MIN or MAX needs only the first row in an index's order.
    fn extreme_row(&self, input: &Plan, keys: &[Expr], aggregates: &[Aggregate]) -> Option<Compiled> {
        let ([], [Aggregate { kind, args, .. }]) = (keys, aggregates) else { return None };
        let descending = match kind {
            AggregateKind::Max => true,
            AggregateKind::Min if !args[0].nullable() => false,
            _ => return None,
        };
        let demand = Demand { order: vec![args[0].as_column()?], descending, is_limited: true, ..Demand::default() };
        let (offset, count) = (Expr::literal(Value::Int(0)), Expr::literal(Value::Int(1)));
        let ordered = self.compile(input, &demand).filter(|compiled| compiled.is_ordered)?;
        Some(ordered.wrap(|input| Operator::Limit { input: Box::new(input), offset, count }))
    }

    fn best_join(&self, kind: JoinKind, conditions: &[Expr], plan: &Plan, demand: &Demand) -> Option<Compiled> {
        let join = |matching| self.join(matching, conditions, plan, demand);
        match kind {
            JoinKind::Inner => {
                let (straight, swapped) = (join(Matching::Inner)?, join(Matching::InnerSwapped)?);
                Some(if swapped.cost < straight.cost { swapped } else { straight })
            }
            JoinKind::Left => join(Matching::Left),
            JoinKind::Semi => join(Matching::Semi),
            JoinKind::Anti => join(Matching::Anti),
            JoinKind::Mark => join(Matching::Mark),
            JoinKind::Full => None,
        }
    }

    fn join(&self, matching: Matching, conditions: &[Expr], plan: &Plan, demand: &Demand) -> Option<Compiled> {
        let left_width = plan.inputs[0].columns.len();
        let mut sides = [(&plan.inputs[0], 0), (&plan.inputs[1], left_width)];
        if matching == Matching::InnerSwapped {
            sides.reverse();
        }
        let [in_driver, in_probed] = sides.map(|(side, start)| {
            move |column: usize| column.checked_sub(start).filter(|column| *column < side.columns.len())
        });
        let driver = self.compile(sides[0].0, &demand.through(in_driver))?;
        let known = |value: &Expr| {
            let is_known =
                !value.is_volatile() && value.columns().into_iter().all(|column| in_driver(column).is_some());
            // It is computed before the other conditions, which may be its guards.
            (is_known && !value.can_fail(true)).then(|| value.map_columns(|column| column - sides[0].1))
        };
        let constraints =
            conditions.iter().filter_map(|it| Constraint::from_condition(it, &in_probed, &known)).collect();
        let probed = self.compile(sides[1].0, &Demand { constraints, ..Demand::default() })?;
        let looks_up = probed.reads_outer_row;
        let probing = match looks_up {
            true => driver.rows * probed.cost,
            false => probed.cost + driver.rows * probed.rows / ROW_COST as f64,
        };
        let keeps_pairs = matches!(matching, Matching::Inner | Matching::InnerSwapped | Matching::Left);
        Some(Compiled {
            rows: if keeps_pairs { driver.rows * probed.rows } else { driver.rows },
            cost: driver.cost + probing,
            reads_outer_row: driver.reads_outer_row,
            is_ordered: driver.is_ordered,
            indexed_rows: driver.indexed_rows.max(probed.indexed_rows),
            operator: Operator::Join(Box::new(Join {
                matching,
                driver: driver.operator,
                probed: probed.operator,
                probed_width: sides[1].0.columns.len(),
                looks_up,
                conditions: conditions.to_vec(),
            })),
        })
    }
}
