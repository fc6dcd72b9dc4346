//! WITH and WITH RECURSIVE.
//!
//! A recursion that reads an enclosing query cannot be shared until it is decorrelated. Until then it is a scan that
//! has its first rows and its step as inputs, and whose source counts down from `usize::MAX`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use coppice_expr::{Error, Result};
use coppice_types::SqlType;
use sqlparser::ast::{self, SetExpr, Visit};

use super::query::Ending;
use super::set_operations::{check_widths, union_operands};
use super::{Binder, Rows, faults};
use crate::plan::{Node, Plan, Recursion, Shared, Source};

pub(super) struct CommonTable {
    name: String,
    /// Copied for each mention.
    rows: Rows,
}

/// How many tables within `syntax` are called `name`.
fn mentions(syntax: &impl Visit, name: &str) -> usize {
    let mut count = 0;
    let _ = ast::visit_relations(syntax, |table| {
        count += usize::from(matches!(&table.0[..], [only] if only.as_ident().is_some_and(|only| only.value == name)));
        ControlFlow::<Infallible>::Continue(())
    });
    count
}

/// Whether running it again for each mention, with that mention's filters, beats keeping its rows.
fn is_cheap(plan: &Plan) -> bool {
    let is_costly =
        |plan: &Plan| !matches!(plan.node, Node::Scan { .. } | Node::Values(_) | Node::Filter(_) | Node::Project(_));
    !plan.any(&mut |plan| is_costly(plan)) && plan.is_repeatable()
}

impl Binder<'_> {
    /// Runs `bind` with the tables of the query's WITH clause in sight.
    pub(super) fn with_common_tables(
        &mut self,
        query: &ast::Query,
        bind: &dyn Fn(&mut Self) -> Result<Rows>,
    ) -> Result<Rows> {
        let Some(with) = &query.with else { return bind(self) };
        let enclosing = self.environment.common_tables.len();
        for table in &with.cte_tables {
            let name = &table.alias.name.value;
            faults::refuse([
                (table.from.is_some(), "FROM after a CTE"),
                (table.materialized.is_some(), "MATERIALIZED"),
            ])?;
            if self.environment.common_tables[enclosing..].iter().any(|earlier| earlier.name == *name) {
                return Err(faults::repeated_table(name));
            }
            let mut rows = if with.recursive && mentions(&table.query, name) > 0 {
                self.with_common_tables(&table.query, &|binder| binder.recursive(table))?
            } else {
                self.query(&table.query)?.aliased(&table.alias)?
            };
            if !is_cheap(&rows.plan) && mentions(query, name) > 1 && rows.plan.can_share(&self.shared) {
                rows.plan = rows.plan.share(&mut self.shared);
            }
            self.environment.common_tables.push(CommonTable { name: name.clone(), rows });
        }
        let rows = bind(self);
        self.environment.common_tables.truncate(enclosing);
        rows
    }

    pub(super) fn is_common_table(&self, name: &str) -> bool {
        self.environment.common_tables.iter().any(|table| table.name == name)
    }

    pub(super) fn common_table(&mut self, name: &str) -> Result<Option<Rows>> {
        let Some(table) = self.environment.common_tables.iter().rfind(|table| table.name == name) else {
            return Ok(None);
        };
        let rows = Rows { plan: table.rows.plan.renumbered(&mut self.ids), labels: table.rows.labels.clone() };
        self.check_size(&rows.plan)?;
        Ok(Some(rows))
    }

    fn recursive(&mut self, table: &ast::Cte) -> Result<Rows> {
        let name = &table.alias.name.value;
        let fault = |code: u16, fault: &str| {
            Error::new(code, "HY000", format!("Recursive Common Table Expression '{name}' {fault}"))
        };
        let Ending { order, limit } = self.ending(&table.query)?;
        faults::refuse([(!order.is_empty(), "ORDER BY over UNION in a recursive CTE")])?;
        let (operands, distinct_count) = union_operands(&table.query.body)?;
        let (anchors, steps) =
            operands.split_at(operands.iter().take_while(|operand| mentions(**operand, name) == 0).count());
        if operands.len() == 1 {
            return Err(fault(3573, "should contain a UNION"));
        }
        if anchors.is_empty() || steps.is_empty() || steps.iter().any(|step| mentions(*step, name) == 0) {
            return Err(fault(
                3574,
                "should have one or more non-recursive query blocks followed by one or more recursive ones",
            ));
        }
        if steps.iter().any(|step| mentions(*step, name) > 1) {
            return Err(fault(3577, "must be referenced only once in each recursive query block"));
        }
        faults::refuse([(
            distinct_count > anchors.len() && distinct_count < operands.len(),
            "UNION and then UNION ALL in a recursion",
        )])?;

        let (mut inputs, labels) = self.operands(anchors)?;
        if distinct_count > 0 {
            let distinct = Plan::union(inputs.drain(..distinct_count.min(anchors.len())).collect(), &mut self.ids);
            inputs.insert(0, distinct.distinct(&mut self.ids));
        }
        let anchor = Plan::union(inputs, &mut self.ids);
        // The first rows alone decide the types, and a truth value is an integer that later rows may exceed.
        let widened = anchor.column_exprs().into_iter();
        let widened =
            widened.map(|column| if *column.ty() == SqlType::Truth { column.cast(&SqlType::BIGINT) } else { column });
        let anchor = anchor.project(widened.collect(), &mut self.ids);
        let fields = anchor.columns.iter().map(|field| self.ids.field(field.ty.clone(), true)).collect();
        let number = self.recursions.len();
        let source = Source::Shared(usize::MAX - number);
        let enough = limit.clone().map_or(Vec::new(), |limit| vec![limit.0, limit.1]);
        self.recursions.push(Recursion { step: Plan::unit(), distinct: distinct_count == operands.len(), enough });
        let mut rows = Rows { plan: Plan::scan(source, fields), labels }.aliased(&table.alias)?;
        self.environment.common_tables.push(CommonTable { name: name.clone(), rows: rows.clone() });
        let steps = steps.iter().map(|step| self.step(step, &rows)).collect::<Result<_>>();
        self.environment.common_tables.pop();
        rows.plan.inputs = vec![anchor, Plan::union(steps?, &mut self.ids)];
        if rows.plan.free_columns().is_empty() {
            self.share_recursions(&mut rows.plan)?;
        } else {
            // The limit is on the rows for each outer row, not on them all.
            self.recursions[number].enough.clear();
        }
        if let Some((offset, count)) = limit {
            rows.plan = rows.plan.limit(offset, count);
        }
        Ok(rows)
    }

    /// Moves the recursions within `plan`, which read no enclosing query, to the shared plans.
    pub(super) fn share_recursions(&mut self, plan: &mut Plan) -> Result<()> {
        plan.inputs.iter_mut().try_for_each(|input| self.share_recursions(input))?;
        let (Node::Scan { source: Source::Shared(pending), .. }, [_, _]) = (&plan.node, &plan.inputs[..]) else {
            return Ok(());
        };
        let (pending, place) = (*pending, self.shared.len());
        plan.change_nodes(&mut |node| match node {
            Node::Scan { source: Source::Shared(index), .. } if *index == pending => *index = place,
            _ => {}
        });
        let (anchor, step) = (plan.inputs.remove(0), plan.inputs.remove(0));
        let recursion = Recursion { step: step.clone(), ..self.recursions[usize::MAX - pending].clone() };
        self.shared.push(Shared { plan: anchor.clone(), recursion: Some(recursion) });
        let stands_alone = anchor.can_share(&self.shared) && step.can_share(&self.shared);
        faults::refuse([(!stands_alone, "a recursive CTE that reads the rows of another from within that one")])
    }

    fn step(&mut self, step: &SetExpr, table: &Rows) -> Result<Plan> {
        let plan = self.body(step, Ending::default())?.plan;
        check_widths(&table.plan, &plan)?;
        let values = plan.column_exprs().into_iter().zip(&table.plan.columns).zip(&table.labels);
        let values = values.map(|((value, field), label)| value.assigned_to(&label.name, &field.ty)).collect();
        Ok(plan.project(values, &mut self.ids))
    }
}
