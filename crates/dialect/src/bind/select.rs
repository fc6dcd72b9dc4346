//! One SELECT: binds every clause over the columns of FROM, and then stacks the steps in the order that they run.

use coppice_expr::{Error, Expr, Op, Result};
use sqlparser::ast::{self, SelectItem};

use super::from::Joined;
use super::names::{Clause, Item, Reach, parts_of};
use super::query::Ending;
use super::subqueries::Deferred;
use super::{Binder, Label, Rows, faults};
use crate::plan::{Plan, SortKey};

/// The expressions that are computed after grouping.
pub(super) struct Outputs {
    pub items: Vec<Expr>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub order: Vec<SortKey>,
}

fn refuse_foreign_clauses(select: &ast::Select) -> Result<()> {
    faults::refuse([
        (matches!(select.distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
        (select.top.is_some(), "TOP"),
        (select.exclude.is_some(), "EXCLUDE"),
        (select.into.is_some(), "INTO in this place"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (select.value_table_mode.is_some(), "SELECT AS"),
        (select.flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
        (select.projection.is_empty(), "an empty select list"),
    ])
}

impl Binder<'_> {
    pub(super) fn select(&mut self, select: &ast::Select, ending: Ending<'_>) -> Result<Rows> {
        refuse_foreign_clauses(select)?;
        let Joined { mut plan, scope } = self.from(&select.from)?;
        self.block().scope = scope;
        if let Some(condition) = self.condition(select.selection.as_ref(), Clause::Where)? {
            plan = self.filter(plan, &condition)?;
        }
        let is_rollup = super::grouping::is_rollup(&select.group_by)?;
        if is_rollup {
            self.block().scope.make_nullable();
        }
        self.name_windows(&select.named_window)?;
        self.block().clause = Clause::Select;
        select.projection.iter().try_for_each(|item| self.add_item(item))?;
        self.group_by(&select.group_by)?;
        let having = self.condition(select.having.as_ref(), Clause::Having)?;
        if having.as_ref().is_some_and(|having| self.block().reads_window(having)) {
            return Err(faults::misplaced_window());
        }
        let qualify = self.condition(select.qualify.as_ref(), Clause::Qualify)?;
        let grouped_by = self.block().keys.len() + self.block().aggregates.len();
        let mut order = self.order_by(ending.order)?;
        self.check_order_has_no_aggregate(grouped_by)?;
        if grouped_by > 0 && self.block().keys.is_empty() {
            // There is one row, so any column may order it.
            order.clear();
        }
        let items = self.block().items.iter().map(|item| item.expr.clone()).collect();
        let mut outputs = Outputs { items, having, qualify, order };
        let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
        if grouped_by > 0 {
            plan = self.group(plan, &mut outputs, is_rollup, is_distinct)?;
        }
        self.finish(plan, outputs, is_distinct, ending.limit)
    }

    fn condition(&mut self, condition: Option<&ast::Expr>, clause: Clause) -> Result<Option<Expr>> {
        self.block().clause = clause;
        condition.map(|condition| Ok(self.expr(condition)?.condition())).transpose()
    }

    fn add_item(&mut self, item: &SelectItem) -> Result<()> {
        let is_plain = |options: &ast::WildcardAdditionalOptions| *options == ast::WildcardAdditionalOptions::default();
        let (syntax, name) = match item {
            SelectItem::Wildcard(options) if is_plain(options) => return self.add_wildcard(&[]),
            SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(table), options)
                if is_plain(options) =>
            {
                return self.add_wildcard(&parts_of(table)?);
            }
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            SelectItem::UnnamedExpr(expr @ ast::Expr::Identifier(name)) => (expr, name.value.clone()),
            SelectItem::UnnamedExpr(expr @ ast::Expr::CompoundIdentifier(parts)) => {
                (expr, parts[parts.len() - 1].value.clone())
            }
            SelectItem::UnnamedExpr(expr) => (expr, expr.to_string()),
            _ => return Err(faults::unsupported("select item", item)),
        };
        let mut expr = self.expr(syntax)?;
        match item {
            SelectItem::UnnamedExpr(ast::Expr::Identifier(name)) => self.mention_label(name),
            SelectItem::UnnamedExpr(ast::Expr::CompoundIdentifier(parts)) => {
                self.mention_label(&parts[parts.len() - 1])
            }
            _ => {}
        }
        if expr.is_volatile() {
            expr = self.wrap(Deferred::Once, expr);
        }
        let origin = expr.as_column().and_then(|id| self.block().scope.with_id(id)?.label.origin.clone());
        self.block().items.push(Item { label: Label { name, origin }, expr });
        Ok(())
    }

    /// `*` if `table` is empty.
    pub(super) fn add_wildcard(&mut self, table: &[&str]) -> Result<()> {
        let block = self.block();
        let names = block.scope.0.iter().filter(|name| match table {
            [] => name.reach == Reach::Any,
            _ => name.reach != Reach::Hidden && name.is_of(table),
        });
        let count = block.items.len();
        block.items.extend(names.map(|name| Item { label: name.label.clone(), expr: name.field.expr() }));
        match table {
            _ if block.items.len() > count => Ok(()),
            [] => Err(Error::new(1096, "HY000", "No tables used")),
            _ => Err(Error::new(1051, "42S02", format!("Unknown table '{}'", table.join(".")))),
        }
    }

    /// The select item that a whole number in GROUP BY or ORDER BY stands for.
    pub(super) fn item_at(&mut self, syntax: &ast::Expr) -> Result<Option<Expr>> {
        let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. }) = syntax else {
            return Ok(None);
        };
        let Ok(position) = digits.parse::<usize>() else { return Ok(None) };
        let block = self.block();
        let item =
            block.items.get(position.wrapping_sub(1)).ok_or_else(|| faults::unknown_column(digits, block.clause))?;
        Ok(Some(item.expr.clone()))
    }

    pub(super) fn order_by(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<SortKey>> {
        self.block().clause = Clause::OrderBy;
        let bind = |key: &ast::OrderByExpr| {
            // A name alone means a select item before a column. Within an expression it is the other way round.
            let item = match super::scalar::without_parentheses(&key.expr) {
                ast::Expr::Identifier(name) => self.block().item_named(&name.value)?,
                _ => self.item_at(&key.expr)?,
            };
            sort_key(item.map_or_else(|| self.expr(&key.expr), Ok)?, key)
        };
        keys.iter().map(bind).collect()
    }

    /// `grouped_by` counts the keys and aggregates that the other clauses have.
    pub(super) fn check_order_has_no_aggregate(&mut self, grouped_by: usize) -> Result<()> {
        if grouped_by == 0 && !self.block().aggregates.is_empty() {
            let message = "ORDER BY contains an aggregate function and applies to the result of a non-aggregated query";
            return Err(Error::new(3029, "HY000", message));
        }
        Ok(())
    }

    /// The steps that follow grouping.
    pub(super) fn finish(
        &mut self,
        mut plan: Plan,
        Outputs { mut items, having, qualify, mut order }: Outputs,
        is_distinct: bool,
        limit: Option<(Expr, Expr)>,
    ) -> Result<Rows> {
        if let Some(having) = having {
            plan = self.filter(plan, &having)?;
        }
        plan = self.compute_windows(plan)?;
        if let Some(qualify) = qualify {
            plan = self.filter(plan, &qualify)?;
        }
        if is_distinct {
            plan = self.distinct(plan, &mut items, &mut order)?;
        }
        for key in &mut order {
            key.expr = self.attach(&mut plan, &key.expr)?.sort_key();
        }
        // The select list is computed last, for just the rows that are left. Its subqueries lose their order.
        let is_limited = limit.is_some();
        if let Some((offset, count)) = limit {
            plan = plan.sort(order.clone()).limit(offset, count);
        }
        let depth = plan.depth();
        let items = items.iter().map(|item| self.attach(&mut plan, item)).collect::<Result<_>>()?;
        if !is_limited || (plan.depth() > depth && order.iter().all(|key| !key.expr.is_volatile())) {
            plan = plan.sort(order);
        }
        let labels = self.block().items.drain(..).map(|item| item.label).collect();
        Ok(Rows { plan: plan.project(items, &mut self.ids), labels })
    }

    fn distinct(&mut self, plan: Plan, items: &mut [Expr], order: &mut [SortKey]) -> Result<Plan> {
        let before = plan.ids();
        let plan = self.project(plan, items.to_vec())?.distinct(&mut self.ids);
        for (position, key) in order.iter_mut().enumerate() {
            key.expr = key.expr.try_rewrite(&mut |node| match items.iter().position(|item| item == node) {
                Some(item) if !node.is_constant() => Ok(Some(plan.columns[item].expr())),
                None if matches!(node.op(), Op::Column(id) if before.contains(id)) => {
                    let fault = "is not in SELECT list; this is incompatible with DISTINCT";
                    Err(Error::new(3065, "HY000", format!("Expression #{} of ORDER BY clause {fault}", position + 1)))
                }
                _ => Ok(None),
            })?;
        }
        items.clone_from_slice(&plan.column_exprs());
        Ok(plan)
    }
}

/// `value` in the direction that `syntax` gives.
pub(super) fn sort_key(value: Expr, syntax: &ast::OrderByExpr) -> Result<SortKey> {
    faults::refuse([(syntax.with_fill.is_some(), "WITH FILL")])?;
    let key = SortKey::new(value, syntax.options.asc == Some(false));
    Ok(SortKey { nulls_first: syntax.options.nulls_first.unwrap_or(key.nulls_first), ..key })
}
