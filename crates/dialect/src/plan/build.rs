//! Putting plans together, and taking them apart.

use coppice_expr::{Aggregate, Expr, WindowFunction, WindowKind};
use coppice_types::SqlType;

use super::{Field, FrameBound, JoinKind, Node, Plan, Shared, SortKey, Source, Window, WindowCall, Windowed};

/// Hands out the ids of one query's columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ids {
    next: usize,
}

impl Ids {
    pub fn count(&self) -> usize {
        self.next
    }

    pub fn field(&mut self, ty: SqlType, nullable: bool) -> Field {
        self.next += 1;
        Field { id: self.next - 1, ty, nullable }
    }

    pub fn field_like(&mut self, expr: &Expr) -> Field {
        self.field(expr.ty().clone(), expr.nullable())
    }

    /// A field for each value. A bare column of `input` keeps its id, the first time.
    pub fn fields_for(&mut self, exprs: &[Expr], input: &Plan) -> Vec<Field> {
        let mut unused = input.ids();
        let field = |expr: &Expr| match expr.as_column() {
            Some(id) if unused.remove(&id) => Field { id, ty: expr.ty().clone(), nullable: expr.nullable() },
            _ => self.field_like(expr),
        };
        exprs.iter().map(field).collect()
    }
}

impl Node {
    /// How many of its inputs pass their columns on, ahead of those that it defines.
    fn inputs_passed(&self) -> usize {
        match self {
            Self::Scan { .. } | Self::Values(_) | Self::Project(_) | Self::Aggregate { .. } | Self::Union => 0,
            Self::Join { kind: JoinKind::Inner | JoinKind::Left | JoinKind::Full, .. } => 2,
            Self::Join { .. }
            | Self::Filter(_)
            | Self::Window(_)
            | Self::Lines(_)
            | Self::Sort(_)
            | Self::Limit { .. } => 1,
        }
    }
}

impl Plan {
    /// `defined` are the columns that the node computes, as opposed to those that it passes on.
    pub(crate) fn new(node: Node, inputs: Vec<Self>, defined: Vec<Field>) -> Self {
        let first_padded = match node {
            Node::Join { kind: JoinKind::Full, .. } => 0,
            Node::Join { kind: JoinKind::Left, .. } => 1,
            _ => usize::MAX,
        };
        let mut columns = Vec::new();
        for (side, input) in inputs[..node.inputs_passed()].iter().enumerate() {
            let padded = |field: &Field| Field { nullable: field.nullable || side >= first_padded, ..field.clone() };
            columns.extend(input.columns.iter().map(padded));
        }
        columns.extend(defined);
        Self { node, inputs, columns }
    }

    /// The columns that the node computes.
    pub fn defined(&self) -> &[Field] {
        let passed = self.inputs[..self.node.inputs_passed()].iter().map(|input| input.columns.len());
        &self.columns[passed.sum::<usize>()..]
    }

    /// The arguments of `new`.
    pub(crate) fn into_parts(self) -> (Node, Vec<Self>, Vec<Field>) {
        let defined = self.defined().to_vec();
        (self.node, self.inputs, defined)
    }

    pub(crate) fn map_inputs(self, change: impl FnMut(Self) -> Self) -> Self {
        let (node, inputs, defined) = self.into_parts();
        Self::new(node, inputs.into_iter().map(change).collect(), defined)
    }

    pub(crate) fn replace_with(&mut self, change: impl FnOnce(Self) -> Self) {
        *self = change(std::mem::replace(self, Self::unit()));
    }

    /// One row with no columns.
    pub(crate) fn unit() -> Self {
        Self::new(Node::Values(vec![Vec::new()]), Vec::new(), Vec::new())
    }

    pub(crate) fn empty(columns: Vec<Field>) -> Self {
        Self::new(Node::Values(Vec::new()), Vec::new(), columns)
    }

    pub(crate) fn filter(self, conditions: Vec<Expr>) -> Self {
        if conditions.is_empty() { self } else { Self::new(Node::Filter(conditions), vec![self], Vec::new()) }
    }

    pub(crate) fn project(self, exprs: Vec<Expr>, ids: &mut Ids) -> Self {
        let fields = ids.fields_for(&exprs, &self);
        Self::new(Node::Project(exprs), vec![self], fields)
    }

    /// With just these of its columns, in this order.
    pub(crate) fn select(self, fields: Vec<Field>) -> Self {
        if self.columns.iter().map(|field| field.id).eq(fields.iter().map(|field| field.id)) {
            return self;
        }
        Self::new(Node::Project(fields.iter().map(Field::expr).collect()), vec![self], fields)
    }

    /// With these columns too, unless it has them.
    pub(crate) fn extend(self, added: impl IntoIterator<Item = (Field, Expr)>) -> Self {
        let kept = self.columns.iter().map(|field| (field.clone(), field.expr()));
        let (fields, exprs): (Vec<_>, _) =
            kept.chain(added.into_iter().filter(|(field, _)| self.position(field.id).is_none())).unzip();
        if fields.len() == self.columns.len() { self } else { Self::new(Node::Project(exprs), vec![self], fields) }
    }

    /// Of any kind but `Mark`, which defines a column.
    pub(crate) fn join(self, kind: JoinKind, right: Self, conditions: Vec<Expr>) -> Self {
        Self::new(Node::Join { kind, conditions }, vec![self, right], Vec::new())
    }

    pub(crate) fn aggregate(self, keys: Vec<Expr>, aggregates: Vec<Aggregate>, ids: &mut Ids) -> Self {
        let mut fields = ids.fields_for(&keys, &self);
        fields.extend(aggregates.iter().map(|aggregate| ids.field(aggregate.ty.clone(), aggregate.nullable)));
        Self::new(Node::Aggregate { keys, aggregates }, vec![self], fields)
    }

    pub(crate) fn distinct(self, ids: &mut Ids) -> Self {
        let keys = self.column_exprs();
        self.aggregate(keys, Vec::new(), ids)
    }

    pub(crate) fn sort(self, mut keys: Vec<SortKey>) -> Self {
        keys.retain(|key| !key.expr.is_constant());
        if keys.is_empty() { self } else { Self::new(Node::Sort(keys), vec![self], Vec::new()) }
    }

    pub(crate) fn limit(self, offset: Expr, count: Expr) -> Self {
        Self::new(Node::Limit { offset, count }, vec![self], Vec::new())
    }

    /// With one more column, which counts the rows of each partition from 1.
    pub(crate) fn number_rows(self, partition: Vec<Expr>, order: Vec<SortKey>, ids: &mut Ids) -> Self {
        let ty = SqlType::BIGINT_UNSIGNED;
        let number = WindowFunction { kind: WindowKind::RowNumber, args: Vec::new(), ty: ty.clone(), nullable: false };
        let call =
            WindowCall { function: Windowed::Function(number), start: FrameBound::Unbounded, end: FrameBound::Peers };
        Self::new(Node::Window(Window { partition, order, calls: vec![call] }), vec![self], vec![ids.field(ty, false)])
    }

    /// Reads whole rows of `source` as `columns`.
    pub(crate) fn scan(source: Source, columns: Vec<Field>) -> Self {
        Self::new(Node::Scan { source, positions: (0..columns.len()).collect() }, Vec::new(), columns)
    }

    /// Whether it can be computed ahead of the rest: it reads no enclosing query and no recursion under way.
    pub(crate) fn can_share(&self, shared: &[Shared]) -> bool {
        let is_pending =
            |node: &Node| matches!(node, Node::Scan { source: Source::Shared(index), .. } if *index >= shared.len());
        self.free_columns().is_empty() && !self.any(&mut |plan| is_pending(&plan.node))
    }

    /// Moves it to `shared`, and gives a scan of it that has the same columns.
    pub(crate) fn share(self, shared: &mut Vec<Shared>) -> Self {
        let scan = Self::scan(Source::Shared(shared.len()), self.columns.clone());
        shared.push(Shared { plan: self, recursion: None });
        scan
    }

    /// `inputs` is not empty, and their columns have the same types.
    pub(crate) fn union(inputs: Vec<Self>, ids: &mut Ids) -> Self {
        let nullable = |position: usize| inputs.iter().any(|input| input.columns[position].nullable);
        let fields = inputs[0].columns.iter().enumerate();
        let fields = fields.map(|(position, field)| ids.field(field.ty.clone(), nullable(position))).collect();
        Self::new(Node::Union, inputs, fields)
    }
}
