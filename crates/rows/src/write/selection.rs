//! Builds the query that picks the rows which a statement changes or locks.

use std::ops::ControlFlow;
use std::sync::Arc;

use coppice_dialect::bind::ROW_NUMBER_COLUMN;
use coppice_dialect::parse::{Assignment, Delete, RowChoice, TableName, Update, parse_query};
use coppice_expr::{Aggregate, Error, Result};
use coppice_table::same_name;
use sqlparser::ast::{self, GroupByExpr, Query, Select, SelectItem, SetExpr, TableFactor, TableWithJoins};

use super::change::{Action, ChangePlan, NewValue, Setting, Target};
use super::rules::TableRules;
use super::scope::{BindScalar, Scope, has_subquery, qualified, without_insert_id};

/// Gives a stored table, or `None` for a view or system table.
pub type FindTable<'a> = dyn FnMut(&TableName) -> Result<Option<Arc<TableRules>>> + 'a;

/// `SELECT exprs`, with no FROM.
pub fn select(exprs: impl IntoIterator<Item = ast::Expr>) -> Result<Box<Query>> {
    let mut query = parse_query("SELECT 1")?;
    body(&mut query).projection = exprs.into_iter().map(SelectItem::UnnamedExpr).collect();
    Ok(query)
}

/// `SELECT items` from the rows that an UPDATE or DELETE picks.
pub fn select_chosen(rows: &RowChoice, items: impl IntoIterator<Item = SelectItem>) -> Result<Box<Query>> {
    let mut query = select([])?;
    query.with.clone_from(&rows.with);
    query.order_by = (!rows.order_by.is_empty())
        .then(|| ast::OrderBy { kind: ast::OrderByKind::Expressions(rows.order_by.clone()), interpolate: None });
    query.limit_clause = (rows.limit.clone()).map(|limit| ast::LimitClause::LimitOffset {
        limit: Some(limit),
        offset: None,
        limit_by: Vec::new(),
    });
    let select = body(&mut query);
    select.projection.extend(items);
    select.from.clone_from(&rows.from);
    select.selection.clone_from(&rows.filter);
    Ok(query)
}

fn body(query: &mut Query) -> &mut Select {
    let SetExpr::Select(select) = &mut *query.body else { unreachable!("only a plain SELECT is extended") };
    select
}

/// Adds a column to the query, and gives its place.
pub(super) fn add_column(query: &mut Query, expr: ast::Expr) -> usize {
    let projection = &mut body(query).projection;
    projection.push(SelectItem::UnnamedExpr(expr));
    projection.len() - 1
}

/// A table in FROM. It has no rules if it is not a stored table as it is now.
struct Mention {
    alias: String,
    rules: Option<Arc<TableRules>>,
}

fn mentions(from: &[TableWithJoins], with: Option<&ast::With>, find: &mut FindTable) -> Result<Vec<Mention>> {
    let mut found = Vec::new();
    for factor in
        from.iter().flat_map(|item| std::iter::once(&item.relation).chain(item.joins.iter().map(|join| &join.relation)))
    {
        match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                found.extend(mentions(std::slice::from_ref(table_with_joins), with, find)?);
            }
            TableFactor::Table { name, alias, args, version, .. } => {
                let mut parts = name.0.iter().rev().filter_map(|part| part.as_ident().map(|ident| ident.value.clone()));
                let table = TableName { name: parts.next().unwrap_or_default(), database: parts.next() };
                let is_named = |common: &ast::Cte| table.database.is_none() && common.alias.name.value == table.name;
                let is_stored = args.is_none()
                    && version.is_none()
                    && !with.is_some_and(|with| with.cte_tables.iter().any(is_named));
                let rules = if is_stored { find(&table)? } else { None };
                found.push(Mention {
                    alias: alias.as_ref().map_or(table.name, |alias| alias.name.value.clone()),
                    rules,
                });
            }
            TableFactor::Derived { alias: Some(alias), .. } => {
                found.push(Mention { alias: alias.name.value.clone(), rules: None });
            }
            _ => {}
        }
    }
    Ok(found)
}

impl ChangePlan {
    fn choosing(rows: &RowChoice) -> Result<Self> {
        let query = select_chosen(rows, [])?;
        let is_join = rows.from.len() > 1
            || rows
                .from
                .iter()
                .any(|item| !item.joins.is_empty() || !matches!(item.relation, TableFactor::Table { .. }));
        Ok(Self { query, targets: Vec::new(), is_join, keys_come_last: false })
    }

    fn add_target(&mut self, mention: &Mention, action: Action, verb: &str) -> Result<()> {
        let Some(rules) = mention.rules.clone() else {
            let message = format!("The target table {} of the {verb} is not updatable", mention.alias);
            return Err(Error::new(1288, "HY000", message));
        };
        if self.targets.iter().any(|target| target.rules.database != rules.database) {
            return Err(Error::unsupported(format_args!("one {verb} on tables of several databases")));
        }
        let start = body(&mut self.query).projection.len();
        for position in rules.schema.key_positions() {
            let name = rules.schema.columns.get(position).map_or(ROW_NUMBER_COLUMN, |column| &column.name);
            add_column(&mut self.query, qualified(&mention.alias, name));
        }
        let key = start..body(&mut self.query).projection.len();
        self.targets.push(Target { alias: mention.alias.clone(), rules, key, action });
        Ok(())
    }

    pub fn for_delete(delete: &Delete, find: &mut FindTable) -> Result<Self> {
        let mut plan = Self::choosing(&delete.rows)?;
        let mentions = mentions(&delete.rows.from, delete.rows.with.as_ref(), find)?;
        if delete.targets.is_empty() {
            mentions.iter().try_for_each(|mention| plan.add_target(mention, Action::Delete, "DELETE"))?;
        }
        for target in &delete.targets {
            let unknown = || Error::new(1109, "42S02", format!("Unknown table '{}' in MULTI DELETE", target.name));
            let mention = mentions.iter().find(|mention| mention.alias == target.name).ok_or_else(unknown)?;
            plan.add_target(mention, Action::Delete, "DELETE")?;
        }
        Ok(plan)
    }

    pub fn for_update(update: &Update, find: &mut FindTable, bind: &mut BindScalar) -> Result<Self> {
        let mut plan = Self::choosing(&update.rows)?;
        let mentions = mentions(&update.rows.from, update.rows.with.as_ref(), find)?;
        let owners: Vec<_> = update.assignments.iter().map(|it| owner(it, &mentions)).collect::<Result<_>>()?;
        for (index, mention) in mentions.iter().enumerate().filter(|(index, _)| owners.contains(index)) {
            let mut values = Vec::new();
            for (assignment, _) in update.assignments.iter().zip(&owners).filter(|(_, owner)| **owner == index) {
                let Some(rules) = &mention.rules else { break };
                let position = rules.position(&assignment.column)?;
                let (expr, sets_insert_id) = assignment.value.as_ref().map(without_insert_id).unzip();
                let value = match expr {
                    None => NewValue::Default,
                    Some(expr) => plan.value(expr, &mention.alias, rules, &values, bind)?,
                };
                values.push(Setting { position, value, sets_insert_id: sets_insert_id == Some(true) });
            }
            plan.add_target(mention, Action::Update(values), "UPDATE")?;
        }
        Ok(plan)
    }

    /// A value that reads only its own row is computed there, after the assignments to its left. Any other is
    /// selected along with the key.
    fn value(
        &mut self,
        expr: &ast::Expr,
        alias: &str,
        rules: &TableRules,
        earlier: &[Setting],
        bind: &mut BindScalar,
    ) -> Result<NewValue> {
        if !has_subquery(expr) {
            match Scope::of_table(alias, &rules.schema).bind(expr, bind) {
                Err(_) if self.is_join => {}
                bound => return bound.map(NewValue::Computed),
            }
        }
        let is_assigned = |name: &ast::Ident| {
            earlier.iter().any(|it| same_name(&rules.schema.columns[it.position].name, &name.value))
        };
        let reads_assigned = |expr: &ast::Expr| match expr {
            ast::Expr::Identifier(name) if is_assigned(name) => ControlFlow::Break(name.value.clone()),
            ast::Expr::CompoundIdentifier(parts) if parts[0].value == alias && is_assigned(&parts[1]) => {
                ControlFlow::Break(parts[1].value.clone())
            }
            _ => ControlFlow::Continue(()),
        };
        if let (false, ControlFlow::Break(name)) = (self.is_join, ast::visit_expressions(expr, reads_assigned)) {
            let advice = "qualify it if it is another table's";
            return Err(Error::unsupported(format_args!(
                "a subquery in SET that follows an assignment to '{name}' and names it; {advice}"
            )));
        }
        Ok(NewValue::Selected(add_column(&mut self.query, expr.clone())))
    }

    /// SELECT ... FOR UPDATE. Unless the query merges rows, the keys follow its own columns.
    pub fn for_locking(query: &Query, find: &mut FindTable) -> Result<Self> {
        let Some(select) = query.body.as_select() else {
            return Err(Error::unsupported("FOR UPDATE on a set operation"));
        };
        let is_aggregate = |expr: &ast::Expr| match expr {
            ast::Expr::Function(call) if Aggregate::is_name(&call.name.to_string()) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        let is_grouped = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let merges_rows = is_grouped
            || select.distinct.is_some()
            || select.having.is_some()
            || ast::visit_expressions(&select.projection, is_aggregate).is_break();
        let (with, from, filter) = (query.with.clone(), select.from.clone(), select.selection.clone());
        let mut plan = Self::choosing(&RowChoice { with, from, filter, order_by: Vec::new(), limit: None })?;
        if !merges_rows {
            (*plan.query, plan.keys_come_last) = (query.clone(), true);
        }
        let is_named = |mention: &Mention| {
            query
                .locks
                .iter()
                .any(|lock| lock.of.as_ref().is_none_or(|of| of.to_string().trim_matches('`') == mention.alias))
        };
        for mention in mentions(&select.from, query.with.as_ref(), find)? {
            if mention.rules.is_some() && is_named(&mention) {
                plan.add_target(&mention, Action::Lock, "FOR UPDATE")?;
            }
        }
        Ok(plan)
    }
}

/// Which of the tables an assignment is to.
fn owner(assignment: &Assignment, mentions: &[Mention]) -> Result<usize> {
    let Assignment { table, column, .. } = assignment;
    let has_column = |mention: &Mention| match &mention.rules {
        Some(rules) => rules.schema.position_named(column).is_some(),
        None => table.is_some() || mentions.len() == 1,
    };
    let is_owner =
        |mention: &Mention| table.as_ref().is_none_or(|table| *table == mention.alias) && has_column(mention);
    let mut owners = (0..mentions.len()).filter(|index| is_owner(&mentions[*index]));
    match (owners.next(), owners.next()) {
        (Some(only), None) => Ok(only),
        (Some(_), Some(_)) => Err(Error::new(1052, "23000", format!("Column '{column}' in field list is ambiguous"))),
        (None, _) => Err(Error::new(1054, "42S22", format!("Unknown column '{column}' in 'field list'"))),
    }
}
