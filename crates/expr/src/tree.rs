//! The typed expression tree, and the questions and rewrites that need no type rule.

use std::cmp::Ordering;
use std::convert::Infallible;
use std::sync::Arc;

use coppice_types::{SqlType, Value, temporal};

use crate::function::{Failure, Function, Stability};
use crate::{Callback, Error, Result, cast};

/// An operator with its arguments and type. Cloning shares the arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    op: Op,
    args: Arc<[Expr]>,
    ty: SqlType,
    nullable: bool,
    pub(crate) note: Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Column(usize),
    Literal(Value),
    Parameter(usize),
    /// Stands for a subquery until the binder has made that a join. The arguments are its operands.
    Subquery(usize),
    /// Two or more truth values, read from the left until the answer is known.
    And,
    Or,
    Not,
    /// Two arguments of one Arrow type. A literal is on the right.
    Compare(Comparison),
    IsNull,
    /// The value sought and then the items, all of one Arrow type.
    InList,
    /// `[when, then, when, then, ..., else]`. Only the chosen result is evaluated.
    Case,
    /// The first argument that is not NULL. Later ones are not evaluated.
    Coalesce,
    /// To the node's type.
    Cast,
    /// `[subject, pattern]`, both text or both bytes.
    Like {
        escape: Option<char>,
    },
    Call(&'static Function),
    /// NULL if an argument is.
    Callback(Callback),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    /// `<=>`, for which NULL equals NULL.
    NullSafeEq,
}

/// What a node's operator and type do not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Note {
    None,
    /// A literal such as `0x41`: bytes, but a number wherever one is wanted.
    NumericBytes,
    /// An IN list whose items are distinct literals in ascending order.
    SortedItems,
    /// A cast that hides the spare digits of an average. As in MySQL, further arithmetic sees them.
    HidesDigits,
}

impl Comparison {
    /// The comparison that means the same with its operands exchanged.
    pub fn swapped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    /// The comparison that is true where this one is false, and NULL where it is NULL.
    pub fn negated(self) -> Option<Self> {
        Some(match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
            Self::NullSafeEq => return None,
        })
    }

    #[inline]
    pub fn holds(self, ordering: Ordering) -> bool {
        match self {
            Self::Eq | Self::NullSafeEq => ordering.is_eq(),
            Self::NotEq => ordering.is_ne(),
            Self::Lt => ordering.is_lt(),
            Self::LtEq => ordering.is_le(),
            Self::Gt => ordering.is_gt(),
            Self::GtEq => ordering.is_ge(),
        }
    }
}

impl Expr {
    pub fn column(index: usize, ty: SqlType, nullable: bool) -> Self {
        Self::leaf(Op::Column(index), ty, nullable)
    }

    pub fn parameter(index: usize, ty: SqlType) -> Self {
        Self::leaf(Op::Parameter(index), ty, true)
    }

    pub fn callback(callback: Callback, args: Vec<Self>, ty: SqlType) -> Self {
        Self::node(Op::Callback(callback), args, ty)
    }

    pub fn subquery(id: usize, operands: Vec<Self>, ty: SqlType, nullable: bool) -> Self {
        Self { args: operands.into(), ..Self::leaf(Op::Subquery(id), ty, nullable) }
    }

    /// `value` is NULL or of type `ty`.
    pub fn typed_literal(value: Value, ty: SqlType) -> Self {
        let nullable = value.is_null();
        Self::leaf(Op::Literal(value), ty, nullable)
    }

    fn leaf(op: Op, ty: SqlType, nullable: bool) -> Self {
        Self { op, args: Arc::default(), ty, nullable, note: Note::None }
    }

    /// A node over arguments that already have the types `op` needs. Over literals it is computed at once.
    pub(crate) fn node(op: Op, args: Vec<Self>, ty: SqlType) -> Self {
        Self::noted_node(op, args, ty, Note::None)
    }

    pub(crate) fn noted_node(op: Op, mut args: Vec<Self>, ty: SqlType, mut note: Note) -> Self {
        if op == Op::InList {
            note = if sort_literal_items(&mut args) { Note::SortedItems } else { Note::None };
        }
        let any_nullable = args.iter().any(Self::nullable);
        let nullable = match &op {
            Op::IsNull | Op::Compare(Comparison::NullSafeEq) => false,
            Op::Callback(_) => true,
            Op::Case => args.chunks(2).any(|branch| branch[branch.len() - 1].nullable),
            Op::Coalesce => args.iter().all(Self::nullable),
            Op::Cast => any_nullable || cast::may_give_null(args[0].ty(), &ty),
            Op::Call(function) => function.may_give_null(any_nullable),
            _ => any_nullable,
        };
        Self { op, args: args.into(), ty, nullable, note }.precomputed()
    }

    pub fn op(&self) -> &Op {
        &self.op
    }

    pub fn args(&self) -> &[Self] {
        &self.args
    }

    pub fn ty(&self) -> &SqlType {
        &self.ty
    }

    pub fn nullable(&self) -> bool {
        self.nullable
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Op::Column(index) = self.op { Some(index) } else { None }
    }

    pub fn as_literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    /// The same operator over other arguments of the same types. Nullability follows the new arguments.
    pub fn with_args(&self, args: Vec<Self>) -> Self {
        match self.op {
            _ if self.args.is_empty() => self.clone(),
            Op::Subquery(id) => Self::subquery(id, args, self.ty.clone(), self.nullable),
            _ => Self::noted_node(self.op.clone(), args, self.ty.clone(), self.note),
        }
    }

    /// Rebuilds the tree from the root down. Where `replace` gives an expression, that stands for the whole subtree.
    pub fn try_rewrite<E>(&self, replace: &mut impl FnMut(&Self) -> Result<Option<Self>, E>) -> Result<Self, E> {
        if let Some(replacement) = replace(self)? {
            return Ok(replacement);
        }
        Ok(self.with_args(self.args.iter().map(|arg| arg.try_rewrite(replace)).collect::<Result<_, E>>()?))
    }

    /// `try_rewrite` for a replacement that cannot fail.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        let Ok(rewritten) = self.try_rewrite(&mut |node| Ok::<_, Infallible>(replace(node)));
        rewritten
    }

    /// Renumbers the columns.
    pub fn map_columns(&self, mut renumber: impl FnMut(usize) -> usize) -> Self {
        self.rewrite(&mut |node| Some(Self::column(renumber(node.as_column()?), node.ty.clone(), node.nullable)))
    }

    /// Shows every node to `visitor`, parents first.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Self)) {
        visitor(self);
        self.args.iter().for_each(|arg| arg.visit(visitor));
    }

    /// Whether any node passes `test`.
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    /// The columns that it reads, in ascending order.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.visit(&mut |node| columns.extend(node.as_column()));
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The conditions that must all hold for this one to.
    pub fn conjuncts(&self) -> &[Self] {
        if self.op == Op::And { &self.args } else { std::slice::from_ref(self) }
    }

    /// Whether two evaluations on one row may differ, as those of RAND() do.
    pub fn is_volatile(&self) -> bool {
        self.any(&mut |node| node.stability() == Stability::Volatile)
    }

    /// Whether it is the same throughout a statement: it reads at most parameters and settings.
    pub fn is_constant(&self) -> bool {
        !self.any(&mut |node| node.stability() > Stability::Statement)
    }

    /// Whether its value follows from its row alone, as CHECK constraints need.
    pub fn is_deterministic(&self) -> bool {
        !self.any(&mut |node| !matches!(node.stability(), Stability::Pure | Stability::Row))
    }

    /// Whether some row could make it an error, so that it must not run on rows that a condition excludes.
    pub fn can_fail(&self, strict: bool) -> bool {
        self.any(&mut |node| {
            let failure = match node.op {
                Op::Subquery(_) | Op::Callback(_) => Failure::Possible,
                Op::Cast => cast::failure(node.args[0].ty(), &node.ty),
                Op::Call(function) => function.failure(),
                _ => Failure::Never,
            };
            failure == Failure::Possible || (strict && failure == Failure::WhenStrict)
        })
    }

    /// Of this node alone, whatever its arguments read.
    pub(crate) fn stability(&self) -> Stability {
        match self.op {
            Op::Column(_) | Op::Subquery(_) => Stability::Row,
            Op::Parameter(_) | Op::Callback(_) => Stability::Statement,
            Op::Cast if cast::reads_settings(self.args[0].ty(), &self.ty) => Stability::Statement,
            Op::Cast | Op::Call(_) if self.ty.is_temporal() && self.args.iter().any(Self::spells_offset) => {
                Stability::Statement
            }
            Op::Call(function) => function.stability(),
            _ => Stability::Pure,
        }
    }

    /// Whether it is a literal datetime with an offset from UTC, whose meaning depends on the session's zone.
    pub(crate) fn spells_offset(&self) -> bool {
        let parsed = self.as_literal().and_then(Value::as_str).and_then(temporal::parse_datetime);
        parsed.is_some_and(|parsed| parsed.has_offset)
    }

    /// Guards a form such as BETWEEN that repeats this operand, since nesting those doubles the tree each time.
    pub(crate) fn check_repeatable(&self) -> Result<()> {
        const REPEATED_NODES_MAX: usize = 10_000;
        let mut count = 0;
        if self.any(&mut |_| {
            count += 1;
            count > REPEATED_NODES_MAX
        }) {
            return Err(Error::unsupported(format_args!("an operand of more than {REPEATED_NODES_MAX} terms")));
        }
        Ok(())
    }
}

fn sort_literal_items(args: &mut Vec<Expr>) -> bool {
    if !args[1..].iter().all(|item| item.as_literal().is_some()) {
        return false;
    }
    let mut items = args.split_off(1);
    items.sort_by(|left, right| left.as_literal().cmp(&right.as_literal()));
    items.dedup_by(|left, right| left.as_literal() == right.as_literal());
    args.append(&mut items);
    true
}
