//! Which columns of a plan decide which others: what ONLY_FULL_GROUP_BY allows, and when there is at most one row.

use coppice_expr::{Comparison, Expr, Op};

use super::{Field, IdSet, JoinKind, Node, Plan, Shared, Source, TableSlot};

/// Rows that agree on `from` agree on `to`. NULL counts as equal to NULL.
#[derive(Debug)]
struct Dependency {
    from: Vec<usize>,
    to: Vec<usize>,
    /// Whether some column of `from` is never NULL, so that it still holds once an outer join adds rows of NULLs.
    survives_padding: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Dependencies {
    known: Vec<Dependency>,
    /// Columns, perhaps no longer in the rows, on which no two rows agree.
    row_key: Option<Vec<usize>>,
}

impl Dependencies {
    pub fn of(plan: &Plan, tables: &[TableSlot], shared: &[Shared]) -> Self {
        let of_input = |side: usize| Self::of(&plan.inputs[side], tables, shared);
        match &plan.node {
            Node::Scan { source: Source::Table(slot), positions } => Self::of_table(plan, &tables[*slot], positions),
            Node::Scan { source: Source::Shared(index), positions } => {
                let Some(Shared { plan: rows, recursion: None }) = shared.get(*index) else { return Self::default() };
                let field = |id: &usize| {
                    Some(plan.columns[positions.iter().position(|read| Some(*read) == rows.position(*id))?].clone())
                };
                let key = Self::of(rows, tables, shared)
                    .row_key
                    .and_then(|key| key.iter().map(field).collect::<Option<Vec<_>>>());
                key.map_or_else(Self::default, |key| Self::default().keyed_by(&key, plan))
            }
            Node::Values(rows) if rows.len() <= 1 => Self::default().keyed_by(&[], plan),
            Node::Values(_) | Node::Union => Self::default(),
            Node::Filter(conditions) => of_input(0).assuming(conditions),
            Node::Project(exprs) => of_input(0).computing(&plan.columns, exprs),
            Node::Aggregate { keys, .. } => {
                of_input(0).computing(&plan.columns, keys).keyed_by(&plan.columns[..keys.len()], plan)
            }
            Node::Limit { count, .. } if count.as_literal().and_then(|count| count.as_integer()) == Some(1) => {
                of_input(0).keyed_by(&[], plan)
            }
            Node::Join { kind: kind @ (JoinKind::Inner | JoinKind::Left), conditions } => {
                let (mut left, mut right) = (of_input(0), of_input(1));
                left.row_key = left.row_key.zip(right.row_key.clone()).map(|keys| [keys.0, keys.1].concat());
                if *kind == JoinKind::Inner {
                    left.known.append(&mut right.known);
                    return left.assuming(conditions);
                }
                // Left rows that agree on all that the right side sees of them have the same matches.
                let right_ids = plan.inputs[1].ids();
                let from: IdSet = &plan.node.reads() - &right_ids;
                let lasting = right.known.len();
                let mut matched = right.assuming(conditions);
                let to = &matched.closure(from.clone()) - &plan.inputs[0].ids();
                matched.known.truncate(lasting);
                left.known.extend(matched.known.into_iter().filter(|dependency| dependency.survives_padding));
                if !conditions.iter().any(Expr::is_volatile) {
                    left.add(from, to, false);
                }
                left
            }
            Node::Lines(_) => Self { row_key: None, ..of_input(0) },
            Node::Join { kind: JoinKind::Full, .. } => Self::default(),
            Node::Join { .. } | Node::Window(_) | Node::Sort(_) | Node::Limit { .. } => of_input(0),
        }
    }

    fn of_table(plan: &Plan, table: &TableSlot, positions: &[usize]) -> Self {
        let schema = &table.schema;
        let unique = schema.indexes.iter().filter(|index| index.unique).map(|index| schema.positions(&index.columns));
        let mut found = Self::default();
        for key in unique.chain([schema.key_positions()]) {
            let field =
                |position: &usize| Some(plan.columns[positions.iter().position(|read| read == position)?].clone());
            if let Some(fields) = key.iter().map(field).collect::<Option<Vec<_>>>()
                && fields.iter().all(|field| !field.nullable)
            {
                found = found.keyed_by(&fields, plan);
            }
        }
        found
    }

    fn add(&mut self, from: impl IntoIterator<Item = usize>, to: impl IntoIterator<Item = usize>, survives: bool) {
        let (from, to) = (from.into_iter().collect(), to.into_iter().collect());
        self.known.push(Dependency { from, to, survives_padding: survives });
    }

    fn keyed_by(mut self, key: &[Field], plan: &Plan) -> Self {
        let ids: Vec<_> = key.iter().map(|field| field.id).collect();
        self.add(ids.clone(), plan.ids(), key.iter().any(|field| !field.nullable));
        Self { row_key: Some(ids), ..self }
    }

    fn decides(&mut self, expr: &Expr, id: usize) {
        if !expr.is_volatile() {
            self.add(expr.columns(), [id], expr.as_column().is_some());
        }
    }

    fn computing(mut self, fields: &[Field], exprs: &[Expr]) -> Self {
        for (field, expr) in fields.iter().zip(exprs).filter(|(field, expr)| expr.as_column() != Some(field.id)) {
            self.decides(expr, field.id);
            if let Some(source) = expr.as_column() {
                self.decides(&field.expr(), source);
            }
        }
        self
    }

    pub fn assuming(mut self, conditions: &[Expr]) -> Self {
        for condition in conditions.iter().flat_map(Expr::conjuncts) {
            if let (Op::Compare(Comparison::Eq), [left, right]) = (condition.op(), condition.args()) {
                for (decided, deciding) in [(left, right), (right, left)] {
                    if let Some(id) = decided.compared_column() {
                        self.decides(deciding, id);
                    }
                }
            }
        }
        self
    }

    /// The columns that `given` decide, themselves included.
    pub fn closure(&self, mut given: IdSet) -> IdSet {
        loop {
            let count = given.len();
            for dependency in &self.known {
                if dependency.from.iter().all(|id| given.contains(id)) {
                    given.extend(&dependency.to);
                }
            }
            if given.len() == count {
                return given;
            }
        }
    }

    /// Whether no two rows agree on `given`.
    pub fn is_unique(&self, given: IdSet) -> bool {
        let decided = self.closure(given);
        self.row_key.as_ref().is_some_and(|key| key.iter().all(|id| decided.contains(id)))
    }
}
