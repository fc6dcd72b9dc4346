//! GROUP BY, its ROLLUP, and the rule for which columns a grouped query may show.

use coppice_expr::{Aggregate, AggregateKind, Arithmetic, Error, Expr, Op, Result};
use coppice_types::{SqlType, Value};
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::names::Clause;
use super::select::Outputs;
use super::subqueries::Deferred;
use super::{Binder, faults};
use crate::plan::{Dependencies, Field, IdSet, Node, Plan, SortKey};
use crate::rewrite::{as_result, combining};

pub(super) fn is_rollup(group_by: &GroupByExpr) -> Result<bool> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = group_by;
    match &modifiers[..] {
        [] => Ok(matches!(group_by, GroupByExpr::Expressions(keys, _) if rolled_up(keys).is_some())),
        [GroupByWithModifier::Rollup] => Ok(true),
        _ => Err(faults::unsupported("clause", group_by)),
    }
}

/// The keys of `GROUP BY ROLLUP (a, b)`.
fn rolled_up(keys: &[ast::Expr]) -> Option<Vec<&ast::Expr>> {
    match keys {
        [ast::Expr::Function(call)] if call.name.to_string().eq_ignore_ascii_case("rollup") => {
            let ast::FunctionArguments::List(list) = &call.args else { return None };
            list.args.iter().map(|arg| super::calls::plain_argument(arg).ok()).collect()
        }
        _ => None,
    }
}

/// Restates expressions over a group's rows as expressions over its keys and aggregates.
struct Grouping {
    keys: Vec<Expr>,
    key_fields: Vec<Field>,
    /// Under ROLLUP, whether each key is rolled up in a row.
    flags: Vec<Field>,
    aggregates: Vec<(Field, Aggregate)>,
    input: IdSet,
    /// The columns of the input that may be shown, because any row of a group will do.
    allowed: IdSet,
}

impl Binder<'_> {
    pub(super) fn group_by(&mut self, group_by: &GroupByExpr) -> Result<()> {
        self.block().clause = Clause::GroupBy;
        let keys: Vec<Expr> = match group_by {
            GroupByExpr::All(_) => {
                let block = self.block();
                let items = block.items.iter().map(|item| item.expr.clone());
                items
                    .filter(|item| !item.is_constant() && !block.reads_aggregate(item) && !block.reads_window(item))
                    .collect()
            }
            GroupByExpr::Expressions(keys, _) => {
                let keys = rolled_up(keys).unwrap_or_else(|| keys.iter().collect()).into_iter();
                keys.map(|key| self.item_at(key)?.map_or_else(|| self.expr(key), Ok)).collect::<Result<_>>()?
            }
        };
        let block = self.block();
        if keys.iter().any(|key| block.reads_aggregate(key) || block.reads_window(key)) {
            return Err(Error::new(1056, "42000", "Can't group on an aggregate or a window function"));
        }
        block.keys = keys;
        Ok(())
    }

    /// Groups `plan`, and restates `outputs` and the block's windows over the groups.
    pub(super) fn group(
        &mut self,
        mut plan: Plan,
        outputs: &mut Outputs,
        is_rollup: bool,
        is_distinct: bool,
    ) -> Result<Plan> {
        let written = std::mem::take(&mut self.block().keys);
        let keys = written.iter().map(|key| self.attach(&mut plan, key)).collect::<Result<Vec<_>>>()?;
        let (input, mut given) = (plan.ids(), plan.free_columns().iter().map(|field| field.id).collect::<IdSet>());
        given.extend(keys.iter().filter_map(Expr::as_column));
        let allowed = match (self.catalog.only_full_group_by(), is_rollup) {
            (false, _) => input.clone(),
            (true, true) => IdSet::new(),
            (true, false) => Dependencies::of(&plan, &self.slots, &self.shared).closure(given),
        };
        let (key_fields, flags) = if is_rollup {
            keys.iter()
                .map(|key| (self.ids.field(key.ty().clone(), true), self.ids.field(SqlType::BIGINT, false)))
                .unzip()
        } else {
            (self.ids.fields_for(&keys, &plan), Vec::new())
        };
        let aggregates = std::mem::take(&mut self.block().aggregates);
        let mut grouping = Grouping { keys: written, key_fields, flags, aggregates, input, allowed };
        self.restate_outputs(&mut grouping, outputs)?;

        let Grouping { key_fields, flags, aggregates, .. } = grouping;
        let (fields, mut aggregates): (Vec<_>, Vec<_>) = aggregates.into_iter().unzip();
        for arg in aggregates.iter_mut().flat_map(|aggregate| &mut aggregate.args) {
            *arg = self.attach(&mut plan, arg)?;
        }
        if !is_rollup {
            return Ok(Plan::new(Node::Aggregate { keys, aggregates }, vec![plan], [key_fields, fields].concat()));
        }
        if outputs.order.is_empty() && !is_distinct {
            // As in MySQL, each total follows the rows that it sums.
            let sorted = flags.iter().zip(&key_fields).flat_map(|(flag, key)| [flag, key]);
            outputs.order = sorted.map(|field| SortKey::new(field.expr(), false)).collect();
        }
        let levels = self.rollup_levels(plan, keys, &aggregates);
        Ok(Plan::new(Node::Union, levels, [key_fields, flags, fields].concat()))
    }

    /// A grouping for each prefix of `keys`. Each gives the keys, their flags and the aggregates.
    fn rollup_levels(&mut self, plan: Plan, keys: Vec<Expr>, written: &[Aggregate]) -> Vec<Plan> {
        let mut aggregates = written.to_vec();
        let kinds = written
            .iter()
            .map(|aggregate| combining(aggregate).filter(|_| !aggregate.distinct))
            .collect::<Option<Vec<_>>>();
        let key_count = keys.len();
        // Where they can, the totals add up the finest groups. If not, each level reads the rows again.
        let mut plan = match &kinds {
            Some(_) => plan.aggregate(keys, written.to_vec(), &mut self.ids),
            None => plan.project(
                keys.into_iter().chain(written.iter().flat_map(|aggregate| aggregate.args.clone())).collect(),
                &mut self.ids,
            ),
        };
        let mut keys = plan.column_exprs();
        let values = keys.split_off(key_count);
        if (kinds.is_some() || !plan.is_repeatable()) && plan.can_share(&self.shared) {
            plan = plan.share(&mut self.shared);
        }
        match kinds {
            Some(kinds) => {
                aggregates =
                    kinds.into_iter().zip(values).map(|(kind, part)| Aggregate::new(kind, vec![part], false)).collect()
            }
            None => aggregates
                .iter_mut()
                .flat_map(|aggregate| &mut aggregate.args)
                .zip(values)
                .for_each(|(arg, value)| *arg = value),
        }
        let level = |kept: usize| {
            let grouped = plan.clone().aggregate(keys[..kept].to_vec(), aggregates.clone(), &mut self.ids);
            let columns = grouped.column_exprs();
            let results =
                written.iter().zip(&columns[kept..]).map(|(aggregate, total)| as_result(aggregate, total.clone()));
            let nulls = keys[kept..].iter().map(|key| Expr::typed_literal(Value::Null, key.ty().clone()));
            let flags = (0..keys.len()).map(|key| Expr::literal(i64::from(key >= kept)));
            let row = columns[..kept].iter().cloned().chain(nulls).chain(flags).chain(results);
            grouped.project(row.collect(), &mut self.ids).renumbered(&mut self.ids)
        };
        (0..=keys.len()).rev().map(level).collect()
    }

    fn restate_outputs(&mut self, grouping: &mut Grouping, outputs: &mut Outputs) -> Result<()> {
        let mut windows = std::mem::take(&mut self.block().windows);
        let clauses: [(&str, Vec<&mut Expr>); 5] = [
            ("SELECT list", outputs.items.iter_mut().collect()),
            ("HAVING clause", outputs.having.iter_mut().collect()),
            ("QUALIFY clause", outputs.qualify.iter_mut().collect()),
            ("ORDER BY clause", outputs.order.iter_mut().map(|key| &mut key.expr).collect()),
            ("a window", windows.iter_mut().flat_map(|window| window.node.exprs_mut()).collect()),
        ];
        for (clause, exprs) in clauses {
            for (position, expr) in exprs.into_iter().enumerate() {
                *expr = self.restate(expr, grouping, Some((position + 1, clause)))?;
            }
        }
        self.block().windows = windows;
        Ok(())
    }

    /// `place` is where `expr` stands, unless it is within ANY_VALUE and so may show any column.
    fn restate(&mut self, expr: &Expr, grouping: &mut Grouping, place: Option<(usize, &str)>) -> Result<Expr> {
        expr.try_rewrite(&mut |node| {
            let key_of = |value: &Expr| grouping.keys.iter().position(|key| key == value);
            // A constant key is NULL in a total, but an equal constant within an expression is not.
            if let Some(key) = key_of(node).filter(|_| !node.is_constant() || node == expr) {
                return Ok(Some(grouping.key_fields[key].expr()));
            }
            match node.op() {
                Op::Subquery(id) if matches!(self.deferred[*id], Deferred::AnyValue) => {
                    self.restate(&node.args()[0], grouping, None).map(Some)
                }
                Op::Subquery(id) if matches!(self.deferred[*id], Deferred::Grouping) => {
                    let mut bits = Expr::literal(0_i64);
                    for arg in node.args() {
                        let fault = || Error::new(3602, "HY000", "An argument of GROUPING is not in GROUP BY");
                        let flag = grouping
                            .flags
                            .get(key_of(arg).ok_or_else(fault)?)
                            .map_or(Expr::literal(0_i64), Field::expr);
                        let doubled = Expr::arithmetic(Arithmetic::Multiply, bits, Expr::literal(2_i64));
                        bits = Expr::arithmetic(Arithmetic::Add, doubled, flag);
                    }
                    Ok(Some(bits))
                }
                Op::Column(id) if grouping.input.contains(id) => {
                    if let Some(place) = place.filter(|_| !grouping.allowed.contains(id)) {
                        return Err(self.ungrouped_column(*id, place, grouping.keys.is_empty()));
                    }
                    let mut any = Aggregate::new(AggregateKind::AnyValue, vec![node.clone()], false);
                    any.nullable = node.nullable() || grouping.keys.is_empty();
                    Ok(Some(super::calls::place(&mut grouping.aggregates, any, &mut self.ids)))
                }
                _ => Ok(None),
            }
        })
    }

    fn ungrouped_column(&mut self, id: usize, (position, clause): (usize, &str), has_no_keys: bool) -> Error {
        let name = self.block().scope.with_id(id).map_or(String::new(), |name| {
            let parts = [name.database.as_deref(), name.table.as_deref(), Some(&name.label.name)];
            parts.into_iter().flatten().collect::<Vec<_>>().join(".")
        });
        let (code, fault) = if has_no_keys {
            (
                1140,
                format!(
                    "In aggregated query without GROUP BY, expression #{position} of {clause} contains nonaggregated column '{name}'"
                ),
            )
        } else {
            let column = format!(
                "nonaggregated column '{name}' which is not functionally dependent on columns in GROUP BY clause"
            );
            (1055, format!("Expression #{position} of {clause} is not in GROUP BY clause and contains {column}"))
        };
        Error::new(code, "42000", format!("{fault}; this is incompatible with sql_mode=only_full_group_by"))
    }
}
