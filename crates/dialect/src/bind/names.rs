//! What a column name means in each clause of a SELECT, and in the subqueries within it.

use std::fmt;
use std::sync::Arc;

use coppice_expr::{Aggregate, Expr, Result};
use coppice_table::same_name;
use sqlparser::ast::{self, Ident};

use super::subqueries::Deferred;
use super::windows::PendingWindow;
use super::{Binder, Label, faults};
use crate::plan::Field;

/// A column of a FROM clause.
#[derive(Clone)]
pub(super) struct Name {
    pub label: Label,
    pub field: Field,
    pub database: Option<Arc<str>>,
    /// None for the column that USING makes of two.
    pub table: Option<Arc<str>>,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Any,
    /// As `t.c` or in `t.*`: one of the two columns that USING merged.
    Qualified,
    /// By name, and in no wildcard.
    Hidden,
}

/// In the order of `*`.
#[derive(Clone, Default)]
pub(super) struct Scope(pub Vec<Name>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Clause {
    #[default]
    From,
    On,
    Where,
    Select,
    GroupBy,
    Having,
    Qualify,
    OrderBy,
    /// An expression outside any query.
    Lone,
}

#[derive(Clone)]
pub(super) struct Item {
    pub label: Label,
    pub expr: Expr,
}

/// One SELECT, while it is being bound.
#[derive(Default)]
pub(super) struct Block {
    pub scope: Scope,
    /// What a LATERAL table at this point of the FROM clause sees.
    pub preceding: Scope,
    pub clause: Clause,
    pub items: Vec<Item>,
    pub keys: Vec<Expr>,
    pub aggregates: Vec<(Field, Aggregate)>,
    pub windows: Vec<PendingWindow>,
    pub named_windows: Vec<ast::NamedWindowDefinition>,
    pub is_in_aggregate: bool,
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::From => "from clause",
            Self::On => "on clause",
            Self::Where => "where clause",
            Self::Select | Self::Lone => "field list",
            Self::GroupBy => "group statement",
            Self::Having => "having clause",
            Self::Qualify => "qualify clause",
            Self::OrderBy => "order clause",
        })
    }
}

impl Name {
    /// Whether `[database.]table` names its table. Unlike columns, tables and databases keep their letter case.
    pub fn is_of(&self, qualifier: &[&str]) -> bool {
        let is_system = self.database.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("information_schema"));
        let is = |own: &Option<Arc<str>>, given: &str| {
            own.as_deref().is_some_and(|own| own == given || (is_system && own.eq_ignore_ascii_case(given)))
        };
        match qualifier {
            [table] => is(&self.table, table),
            [database, table] => is(&self.table, table) && is(&self.database, database),
            _ => false,
        }
    }
}

impl Scope {
    pub fn find(&self, qualifier: &[&str], column: &str, clause: Clause) -> Result<Option<&Name>> {
        let mut found = self.matches(qualifier, column);
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(faults::ambiguous_column(column, clause)),
            (only, None) => Ok(only),
        }
    }

    fn matches<'a>(&'a self, qualifier: &[&str], column: &str) -> impl Iterator<Item = &'a Name> {
        self.0.iter().filter(move |name| {
            (if qualifier.is_empty() { name.reach != Reach::Qualified } else { name.is_of(qualifier) })
                && same_name(&name.label.name, column)
        })
    }

    pub fn with_id(&self, id: usize) -> Option<&Name> {
        self.0.iter().find(|name| name.field.id == id)
    }

    pub fn make_nullable(&mut self) {
        self.0.iter_mut().for_each(|name| name.field.nullable = true);
    }
}

impl Block {
    /// The value of the select item called `name`.
    pub fn item_named(&self, name: &str) -> Result<Option<Expr>> {
        let mut found = self.items.iter().filter(|item| same_name(&item.label.name, name));
        let Some(first) = found.next() else { return Ok(None) };
        if first.expr.as_column().is_some() && found.any(|item| item.expr != first.expr) {
            return Err(faults::ambiguous_column(name, self.clause));
        }
        Ok(Some(first.expr.clone()))
    }

    pub fn reads_aggregate(&self, expr: &Expr) -> bool {
        expr.columns().iter().any(|id| self.aggregates.iter().any(|(field, _)| field.id == *id))
    }

    pub fn reads_window(&self, expr: &Expr) -> bool {
        expr.columns().iter().any(|id| self.windows.iter().any(|window| window.field.id == *id))
    }

    fn resolve(
        &self,
        qualifier: &[&str],
        column: &str,
        is_enclosing: bool,
        in_aggregate: bool,
    ) -> Result<Option<Expr>> {
        let item = || if qualifier.is_empty() { self.item_named(column) } else { Ok(None) };
        if self.clause == Clause::Having && !in_aggregate {
            // HAVING sees the grouping columns first, then the select list, and nothing else.
            let columns = || self.scope.matches(qualifier, column).map(|name| name.field.expr());
            let selected = || columns().find(|column| self.items.iter().any(|item| item.expr == *column));
            return match columns().find(|column| self.keys.contains(column)) {
                None => Ok(item()?.or_else(selected)),
                key => Ok(key),
            };
        }
        match (self.scope.find(qualifier, column, self.clause), self.clause) {
            (Ok(Some(name)), _) => Ok(Some(name.field.expr())),
            (Err(ambiguous), Clause::GroupBy) => item()?.map(Some).ok_or(ambiguous),
            (Err(ambiguous), _) => Err(ambiguous),
            (_, Clause::GroupBy | Clause::Having | Clause::Qualify | Clause::OrderBy) => item(),
            (_, Clause::Select) if is_enclosing => item(),
            _ => Ok(None),
        }
    }
}

impl Binder<'_> {
    /// `[[database.]table.]column`, looked for in each SELECT from this one outwards.
    pub(super) fn column(&mut self, written: &[Ident]) -> Result<Expr> {
        let parts: Vec<_> = written.iter().map(|part| part.value.as_str()).collect();
        let (qualifier, column) = (&parts[..parts.len() - 1], parts[parts.len() - 1]);
        let mut in_aggregate = false;
        for (distance, block) in self.environment.blocks.iter().rev().enumerate() {
            in_aggregate |= block.is_in_aggregate;
            match block.resolve(qualifier, column, distance > 0, in_aggregate)? {
                Some(expr) if expr.args().is_empty() => {
                    self.mention_column(&written[written.len() - 1], &expr);
                    return Ok(expr);
                }
                Some(item) => return Ok(self.wrap(Deferred::Alias, item)),
                None => {}
            }
        }
        Err(faults::unknown_column(parts.join("."), self.block().clause))
    }
}

/// The parts of a dotted name.
pub(super) fn parts_of(name: &ast::ObjectName) -> Result<Vec<&str>> {
    let parts = name.0.iter().map(|part| part.as_ident().map(|ident| ident.value.as_str()));
    parts.collect::<Option<_>>().ok_or_else(|| faults::unsupported("name", name))
}
