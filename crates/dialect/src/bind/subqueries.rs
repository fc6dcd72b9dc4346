//! Subqueries in expressions. Each is first a placeholder, and becomes a join once the step that computes it is known.

use coppice_expr::{Aggregate, AggregateKind, Comparison, Error, Expr, Op, Result};
use coppice_types::SqlType;
use sqlparser::ast;

use super::names::Clause;
use super::{Binder, faults};
use crate::plan::{Dependencies, Field, JoinKind, Node, Plan, Substitution};
use crate::rewrite::Decorrelator;

/// What an `Op::Subquery` placeholder stands for.
pub(super) enum Deferred {
    /// The placeholder's arguments are the `outer` columns that it reads, and then the row that it is compared with.
    Subquery {
        plan: Box<Plan>,
        outer: Vec<Field>,
        usage: Usage,
    },
    /// A select item named in another clause. Hidden so, it keeps its shape, and is still found among the keys.
    Alias,
    /// A value such as RAND() that every clause must see the same.
    Once,
    AnyValue,
    Grouping,
}

#[derive(Clone, Copy)]
pub(super) enum Usage {
    /// One value of its only row. The placeholder's last argument says which.
    Value,
    Exists,
    /// `row comparison ANY (subquery)`. IN is `= ANY`.
    Any(Comparison),
}

/// One use of a subquery, with columns of its own.
struct Instance {
    plan: Plan,
    row: Vec<Expr>,
    usage: Usage,
}

impl Instance {
    /// The rows that make EXISTS or ANY true, and the conditions that pick them.
    fn matches(self) -> Result<(Plan, Vec<Expr>)> {
        let Usage::Any(comparison) = self.usage else { return Ok((for_existence(self.plan), Vec::new())) };
        let holds = Expr::compare_rows(comparison, self.row, self.plan.column_exprs())?;
        Ok((self.plan, holds.conjuncts().to_vec()))
    }
}

/// Without the last steps that do not change whether there is a row.
fn for_existence(mut plan: Plan) -> Plan {
    let integer = |expr: &Expr| expr.as_literal().and_then(|value| value.as_integer());
    loop {
        match &plan.node {
            Node::Project(_) | Node::Sort(_) | Node::Window(_) => {}
            Node::Aggregate { keys, .. } if keys.is_empty() => return Plan::unit(),
            Node::Aggregate { .. } => {}
            Node::Limit { offset, count } if integer(offset) == Some(0) && integer(count) > Some(0) => {}
            _ => return plan,
        }
        plan = plan.inputs.remove(0);
    }
}

/// The placeholder for the value at `position` in the row of the subquery that `sibling` stands for.
fn value_of_row(sibling: &Expr, outer: &[Expr], position: usize, ty: SqlType) -> Expr {
    let Op::Subquery(id) = *sibling.op() else { unreachable!("a placeholder") };
    Expr::subquery(id, [outer, &[Expr::literal(position as u64)]].concat(), ty, true)
}

fn count(of: Vec<Expr>) -> Aggregate {
    Aggregate::new(AggregateKind::Count, of, false)
}

impl Binder<'_> {
    pub(super) fn defer(&mut self, deferred: Deferred, operands: Vec<Expr>, ty: SqlType, nullable: bool) -> Expr {
        self.deferred.push(deferred);
        Expr::subquery(self.deferred.len() - 1, operands, ty, nullable)
    }

    pub(super) fn wrap(&mut self, deferred: Deferred, value: Expr) -> Expr {
        let (ty, nullable) = (value.ty().clone(), value.nullable());
        self.defer(deferred, vec![value], ty, nullable)
    }

    fn subquery_plan(&mut self, query: &ast::Query) -> Result<Plan> {
        faults::refuse([(self.block().clause == Clause::Lone, "a subquery in this place")])?;
        Ok(self.query(query)?.plan)
    }

    fn placeholder(&mut self, plan: Plan, usage: Usage, row: Vec<Expr>) -> Expr {
        let outer = plan.free_columns();
        let operands = outer.iter().map(Field::expr).chain(row).collect();
        let nullable = !matches!(usage, Usage::Exists);
        self.defer(Deferred::Subquery { plan: Box::new(plan), outer, usage }, operands, SqlType::Truth, nullable)
    }

    /// EXISTS, or ANY with the `row` that is compared.
    pub(super) fn subquery(&mut self, query: &ast::Query, usage: Usage, row: Vec<Expr>) -> Result<Expr> {
        let plan = self.subquery_plan(query)?;
        if !row.is_empty() && plan.columns.len() != row.len() {
            return Err(Error::operand_columns(row.len()));
        }
        Ok(self.placeholder(plan, usage, row))
    }

    /// The values of a subquery's only row.
    pub(super) fn subquery_row(&mut self, query: &ast::Query) -> Result<Vec<Expr>> {
        let mut plan = self.subquery_plan(query)?;
        // AVG is rounded outside, so that arithmetic on it sees all its digits, as in MySQL.
        let mut rounding = None;
        if let Node::Project(values) = &mut plan.node
            && let [value] = &mut values[..]
            && let (Op::Cast, [exact]) = (value.op(), value.args())
            && matches!(exact.op(), Op::Call(function) if function.name() == "mean")
        {
            rounding = Some(std::mem::replace(value, exact.clone()));
            plan.columns[0] = self.ids.field_like(value);
        }
        let columns = plan.columns.clone();
        let whole = self.placeholder(plan, Usage::Value, Vec::new());
        let values = columns
            .into_iter()
            .enumerate()
            .map(|(position, field)| value_of_row(&whole, whole.args(), position, field.ty));
        Ok(rounding
            .map_or_else(|| values.clone().collect(), |rounding| vec![rounding.with_args(values.clone().collect())]))
    }

    pub(super) fn dependent_join(
        &mut self,
        left: Plan,
        kind: JoinKind,
        right: Plan,
        conditions: Vec<Expr>,
    ) -> Result<Plan> {
        Decorrelator { ids: &mut self.ids, shared: &mut self.shared }.join(left, kind, right, conditions)
    }

    /// Joins `right`, which may read the columns of `plan`, to it.
    fn add_join(&mut self, plan: &mut Plan, kind: JoinKind, right: Plan, conditions: Vec<Expr>) -> Result<()> {
        *plan = self.dependent_join(std::mem::replace(plan, Plan::unit()), kind, right, conditions)?;
        self.check_size(plan)
    }

    /// `plan` with the rows for which `condition` holds, and perhaps with more columns.
    pub(super) fn filter(&mut self, plan: Plan, condition: &Expr) -> Result<Plan> {
        let has_placeholder = |conjunct: &Expr| conjunct.any(&mut |node| matches!(node.op(), Op::Subquery(_)));
        let (deferred, plain): (Vec<_>, _) = condition.conjuncts().iter().cloned().partition(has_placeholder);
        let mut plan = plan.filter(plain);
        for conjunct in deferred {
            let (test, is_negated) =
                if *conjunct.op() == Op::Not { (&conjunct.args()[0], true) } else { (&conjunct, false) };
            let deferred = if let Op::Subquery(id) = test.op() { self.deferred.get(*id) } else { None };
            let Some(&Deferred::Subquery { usage: usage @ (Usage::Exists | Usage::Any(Comparison::Eq)), .. }) =
                deferred
            else {
                let condition = self.attach(&mut plan, &conjunct)?;
                plan = plan.filter(condition.conjuncts().to_vec());
                continue;
            };
            let test = self.with_operands_attached(&mut plan, test)?;
            let (rows, conditions) = self.instance(&test).matches()?;
            self.add_join(&mut plan, if is_negated { JoinKind::Anti } else { JoinKind::Semi }, rows, conditions)?;
            if is_negated && matches!(usage, Usage::Any(_)) {
                let is_unknown = self.has_unknown_match(&mut plan, &test)?;
                plan = plan.filter(vec![is_unknown.negated()]);
            }
        }
        Ok(plan)
    }

    pub(super) fn project(&mut self, mut plan: Plan, values: Vec<Expr>) -> Result<Plan> {
        let values = values.iter().map(|value| self.attach(&mut plan, value)).collect::<Result<_>>()?;
        Ok(plan.project(values, &mut self.ids))
    }

    /// `expr` without placeholders. `plan` gains the columns that replace them, and keeps its rows but not their order.
    pub(super) fn attach(&mut self, plan: &mut Plan, expr: &Expr) -> Result<Expr> {
        if !expr.any(&mut |node| matches!(node.op(), Op::Subquery(_))) {
            return Ok(expr.clone());
        }
        expr.try_rewrite(&mut |node| {
            let Op::Subquery(id) = *node.op() else { return Ok(None) };
            let earlier =
                self.attached.iter().rfind(|(placeholder, value)| placeholder == node && plan.provides(value));
            if let Some((_, value)) = earlier {
                return Ok(Some(value.clone()));
            }
            let placeholder = self.with_operands_attached(plan, node)?;
            let value = match self.deferred[id] {
                Deferred::Subquery { .. } => self.subquery_value(plan, node, &placeholder)?,
                Deferred::Alias | Deferred::Once | Deferred::AnyValue => placeholder.args()[0].clone(),
                Deferred::Grouping => return Err(faults::misplaced_aggregate()),
            };
            self.attached.push((node.clone(), value.clone()));
            Ok(Some(value))
        })
    }

    /// Operands are read several times, so a volatile one is computed ahead.
    fn with_operands_attached(&mut self, plan: &mut Plan, placeholder: &Expr) -> Result<Expr> {
        let mut operands = Vec::new();
        for operand in placeholder.args() {
            let mut operand = self.attach(plan, operand)?;
            if operand.is_volatile() {
                let field = self.ids.field_like(&operand);
                plan.replace_with(|plan| plan.extend([(field.clone(), operand)]));
                operand = field.expr();
            }
            operands.push(operand);
        }
        Ok(placeholder.with_args(operands))
    }

    fn instance(&mut self, placeholder: &Expr) -> Instance {
        let Op::Subquery(id) = *placeholder.op() else { unreachable!("a placeholder") };
        let Deferred::Subquery { plan, outer, usage } = &self.deferred[id] else { unreachable!("that of a subquery") };
        let (outer_values, row) = placeholder.args().split_at(outer.len());
        let mut plan = plan.renumbered(&mut self.ids);
        Substitution::new(outer, outer_values.iter().cloned()).apply_to_plan(&mut plan);
        Instance { plan, row: row.to_vec(), usage: *usage }
    }

    /// `placeholder` is `written` with its operands attached.
    fn subquery_value(&mut self, plan: &mut Plan, written: &Expr, placeholder: &Expr) -> Result<Expr> {
        let instance = self.instance(placeholder);
        match instance.usage {
            Usage::Value => {
                // All the values come from one join, and so from the same row.
                let outer = &written.args()[..written.args().len() - 1];
                let values = self.only_row(plan, instance.plan)?.into_iter().enumerate();
                let values: Vec<_> = values
                    .map(|(position, value)| (value_of_row(written, outer, position, value.ty().clone()), value))
                    .collect();
                let own =
                    values.iter().find(|(sibling, _)| sibling.args() == written.args()).map(|(_, value)| value.clone());
                self.attached.extend(values);
                Ok(own.expect("the position is one of the row's"))
            }
            Usage::Exists => self.has_match(plan, instance.matches()?),
            Usage::Any(Comparison::Eq) => {
                let found = self.has_match(plan, instance.matches()?)?;
                Ok(three_valued(found, self.has_unknown_match(plan, placeholder)?))
            }
            Usage::Any(comparison) => self.beats_an_extreme(plan, comparison, instance),
        }
    }

    fn has_match(&mut self, plan: &mut Plan, (rows, conditions): (Plan, Vec<Expr>)) -> Result<Expr> {
        self.add_join(plan, JoinKind::Mark, rows, conditions)?;
        Ok(plan.last_column())
    }

    /// The values of a subquery's one row: NULL if it has none, and an error, once they are read, if it has more.
    fn only_row(&mut self, plan: &mut Plan, rows: Plan) -> Result<Vec<Expr>> {
        let values = rows.column_exprs();
        if rows.has_exactly_one_row() {
            self.add_join(plan, JoinKind::Inner, rows, Vec::new())?;
            return Ok(values);
        }
        let given = rows.free_columns().iter().map(|field| field.id).collect();
        if Dependencies::of(&rows, &self.slots, &self.shared).is_unique(given) {
            let padded = rows.columns.iter().map(|field| Field { nullable: true, ..field.clone() }.expr()).collect();
            self.add_join(plan, JoinKind::Left, rows, Vec::new())?;
            return Ok(padded);
        }
        let any = values.into_iter().map(|value| Aggregate::new(AggregateKind::AnyValue, vec![value], false));
        let mut values = self.summarise(plan, rows, std::iter::once(count(Vec::new())).chain(any).collect())?;
        let has_several = Expr::compare(Comparison::Gt, values.remove(0), Expr::literal(1_i64))?;
        let checked =
            |value: Expr| Expr::case(vec![(has_several.clone(), Expr::too_many_rows(value.ty().clone()))], Some(value));
        Ok(values.into_iter().map(checked).collect())
    }

    /// The results of `aggregates` over the subquery's rows.
    fn summarise(&mut self, plan: &mut Plan, rows: Plan, aggregates: Vec<Aggregate>) -> Result<Vec<Expr>> {
        let summary = rows.aggregate(Vec::new(), aggregates, &mut self.ids);
        let results = summary.column_exprs();
        self.add_join(plan, JoinKind::Inner, summary, Vec::new())?;
        Ok(results)
    }

    /// Whether the comparison of ANY is NULL for some row of the subquery, where it is true for none.
    fn has_unknown_match(&mut self, plan: &mut Plan, placeholder: &Expr) -> Result<Expr> {
        let Instance { plan: rows, mut row, .. } = self.instance(placeholder);
        let equal = Expr::compare_rows(Comparison::Eq, row.clone(), rows.column_exprs())?;
        if !equal.nullable() {
            return Ok(Expr::boolean(false));
        }
        if row.len() > 1 {
            return self.has_match(plan, (rows, vec![equal.is_null()]));
        }
        let (sought, value) = Expr::comparable(row.remove(0), rows.last_column())?;
        let counts = self.summarise(plan, rows, vec![count(Vec::new()), count(vec![value])])?;
        meets_null(sought, &counts[0], &counts[1])
    }

    /// A comparison other than `=` holds for some value if it holds for the least or the greatest.
    fn beats_an_extreme(&mut self, plan: &mut Plan, comparison: Comparison, mut instance: Instance) -> Result<Expr> {
        let (sought, value) = Expr::comparable(instance.row.remove(0), instance.plan.last_column())?;
        let extreme = |kind| Aggregate::new(kind, vec![value.clone()], false);
        let aggregates = vec![
            count(Vec::new()),
            count(vec![value.clone()]),
            extreme(AggregateKind::Min),
            extreme(AggregateKind::Max),
        ];
        let results = self.summarise(plan, instance.plan, aggregates)?;
        let holds = results[2..].iter().map(|extreme| Expr::compare(comparison, sought.clone(), extreme.clone()));
        let found = Expr::or(holds.collect::<Result<Vec<_>>>()?);
        Ok(three_valued(found, meets_null(sought, &results[0], &results[1])?))
    }
}

/// Whether comparing `sought` with `rows` values, of which `known` are not NULL, gives a NULL.
fn meets_null(sought: Expr, rows: &Expr, known: &Expr) -> Result<Expr> {
    let has_rows = Expr::compare(Comparison::Gt, rows.clone(), Expr::literal(0_i64))?;
    Ok(Expr::or([Expr::and([has_rows, sought.is_null()]), Expr::compare(Comparison::Lt, known.clone(), rows.clone())?]))
}

fn three_valued(found: Expr, is_unknown: Expr) -> Expr {
    Expr::or([found.is_truth(true), Expr::and([is_unknown, Expr::null()])])
}
