//! Questions about a plan's columns and expressions, and the rewrites that change no meaning.

use std::collections::HashMap;

use coppice_expr::{AggregateKind, Comparison, Expr, Op};
use coppice_types::SqlType;

use super::{Field, FrameBound, IdSet, Ids, Node, Plan, SortKey, Window, WindowCall, Windowed};

/// Lists a node's expressions, by shared or mutable reference as the node is given.
macro_rules! exprs_of {
    ($node:expr) => {{
        let mut found = Vec::new();
        match $node {
            Node::Scan { .. } | Node::Union => {}
            Node::Values(rows) => found.extend(IntoIterator::into_iter(rows).flatten()),
            Node::Filter(exprs) | Node::Project(exprs) | Node::Join { conditions: exprs, .. } => found.extend(exprs),
            Node::Aggregate { keys, aggregates } => {
                found.extend(keys);
                for coppice_expr::Aggregate { args, .. } in aggregates {
                    found.extend(args);
                }
            }
            Node::Window(Window { partition, order, calls }) => {
                found.extend(partition);
                found.extend(IntoIterator::into_iter(order).map(|SortKey { expr, .. }| expr));
                for WindowCall { function, start, end } in calls {
                    match function {
                        Windowed::Function(coppice_expr::WindowFunction { args, .. })
                        | Windowed::Aggregate(coppice_expr::Aggregate { args, .. }) => found.extend(args),
                    }
                    for bound in [start, end] {
                        if let FrameBound::Range { key, limit } = bound {
                            found.extend([key, limit]);
                        }
                    }
                }
            }
            Node::Sort(keys) => found.extend(IntoIterator::into_iter(keys).map(|SortKey { expr, .. }| expr)),
            Node::Lines(text) => found.push(text),
            Node::Limit { offset, count } => found.extend([offset, count]),
        }
        found
    }};
}

impl Node {
    pub fn exprs(&self) -> Vec<&Expr> {
        exprs_of!(self)
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        exprs_of!(self)
    }

    /// The columns that its expressions read.
    pub fn reads(&self) -> IdSet {
        self.exprs().into_iter().flat_map(Expr::columns).collect()
    }

    /// Whether the order of its input's rows can show in its results. `is_order_seen` says so of its own rows.
    pub fn sees_order(&self, is_order_seen: bool) -> bool {
        match self {
            Self::Filter(_) | Self::Project(_) | Self::Lines(_) | Self::Union => is_order_seen,
            Self::Limit { .. } => true,
            Self::Window(window) => window.order.is_empty() && window.partition.is_empty(),
            Self::Aggregate { aggregates, .. } => aggregates.iter().any(|aggregate| match &aggregate.kind {
                AggregateKind::GroupConcat { descending, .. } => descending.is_empty(),
                kind => matches!(kind, AggregateKind::JsonArray | AggregateKind::JsonObject),
            }),
            Self::Scan { .. } | Self::Values(_) | Self::Join { .. } | Self::Sort(_) => false,
        }
    }
}

impl Plan {
    pub fn position(&self, id: usize) -> Option<usize> {
        self.columns.iter().position(|field| field.id == id)
    }

    pub fn ids(&self) -> IdSet {
        self.columns.iter().map(|field| field.id).collect()
    }

    pub(crate) fn last_column(&self) -> Expr {
        self.columns[self.columns.len() - 1].expr()
    }

    pub(crate) fn column_exprs(&self) -> Vec<Expr> {
        self.columns.iter().map(Field::expr).collect()
    }

    /// A copy whose expressions name columns by their place in the input row: for a join, left and then right.
    pub fn by_position(&self) -> Self {
        let read: Vec<_> = self.inputs.iter().flat_map(|input| &input.columns).map(|field| field.id).collect();
        let mut node = self.node.clone();
        for expr in node.exprs_mut() {
            *expr = expr.map_columns(|id| read.iter().position(|read| *read == id).expect("no free columns are left"));
        }
        Self { node, inputs: self.inputs.iter().map(Self::by_position).collect(), columns: self.columns.clone() }
    }

    /// Whether this node or any below it passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.inputs.iter().any(|input| input.any(test))
    }

    pub(crate) fn has_exactly_one_row(&self) -> bool {
        match &self.node {
            Node::Project(_) => self.inputs[0].has_exactly_one_row(),
            Node::Aggregate { keys, .. } => keys.is_empty(),
            Node::Values(rows) => rows.len() == 1,
            _ => false,
        }
    }

    pub(crate) fn depth(&self) -> usize {
        1 + self.inputs.iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Changes this node and every one below it, in ways that keep their columns.
    pub(crate) fn change_nodes(&mut self, change: &mut impl FnMut(&mut Node)) {
        change(&mut self.node);
        self.inputs.iter_mut().for_each(|input| input.change_nodes(change));
    }

    /// The columns of enclosing queries that it reads, by id.
    pub(crate) fn free_columns(&self) -> Vec<Field> {
        let mut free: Vec<Field> = self.inputs.iter().flat_map(Self::free_columns).collect();
        let given: IdSet = self.inputs.iter().flat_map(Self::ids).collect();
        for expr in self.node.exprs() {
            expr.visit(&mut |node| {
                let id = node.as_column().filter(|id| !given.contains(id));
                free.extend(id.map(|id| Field { id, ty: node.ty().clone(), nullable: node.nullable() }));
            });
        }
        free.sort_by_key(|field| (field.id, !field.nullable));
        free.dedup_by_key(|field| field.id);
        free
    }

    /// A copy that can stand beside the original: all but its free columns have new ids.
    pub(crate) fn renumbered(&self, ids: &mut Ids) -> Self {
        fn renumber(plan: &mut Plan, renamed: &mut HashMap<usize, usize>, ids: &mut Ids) {
            plan.inputs.iter_mut().for_each(|input| renumber(input, renamed, ids));
            for expr in plan.node.exprs_mut() {
                *expr = expr.map_columns(|id| renamed.get(&id).copied().unwrap_or(id));
            }
            for field in &mut plan.columns {
                field.id = *renamed.entry(field.id).or_insert_with(|| ids.field(SqlType::Null, true).id);
            }
        }
        let mut copy = self.clone();
        renumber(&mut copy, &mut HashMap::new(), ids);
        copy
    }

    /// The sides of `condition` if it equates something of this plan's columns with something of `other`'s, and
    /// whether NULL equals NULL.
    pub fn join_key<'a>(&self, other: &Self, condition: &'a Expr) -> Option<(&'a Expr, &'a Expr, bool)> {
        let (Op::Compare(comparison @ (Comparison::Eq | Comparison::NullSafeEq)), [first, second]) =
            (condition.op(), condition.args())
        else {
            return None;
        };
        let is_of = |expr: &Expr, plan: &Self| !expr.is_constant() && !expr.is_volatile() && plan.provides(expr);
        let (ours, theirs) = if is_of(first, self) { (first, second) } else { (second, first) };
        (is_of(ours, self) && is_of(theirs, other)).then_some((ours, theirs, *comparison == Comparison::NullSafeEq))
    }

    /// Whether it has every column that `expr` reads.
    pub fn provides(&self, expr: &Expr) -> bool {
        reads_only(expr, |id| self.position(id).is_some())
    }
}

pub(crate) fn reads_only(expr: &Expr, is_allowed: impl Fn(usize) -> bool) -> bool {
    !expr.any(&mut |node| node.as_column().is_some_and(|id| !is_allowed(id)))
}

/// Expressions that stand in for columns.
#[derive(Debug, Default)]
pub(crate) struct Substitution(HashMap<usize, Expr>);

impl Substitution {
    pub fn new(fields: &[Field], exprs: impl IntoIterator<Item = Expr>) -> Self {
        Self(fields.iter().map(|field| field.id).zip(exprs).collect())
    }

    pub fn get(&self, id: usize) -> Option<&Expr> {
        self.0.get(&id)
    }

    pub fn apply(&self, expr: &Expr) -> Expr {
        expr.rewrite(&mut |node| self.0.get(&node.as_column()?).cloned())
    }

    pub fn apply_to_node(&self, node: &mut Node) {
        node.exprs_mut().into_iter().for_each(|expr| *expr = self.apply(expr));
    }

    pub fn apply_to_plan(&self, plan: &mut Plan) {
        plan.change_nodes(&mut |node| self.apply_to_node(node));
    }
}
