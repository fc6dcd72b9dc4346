//! The relational plan that both the row path and the analytic path run.
//!
//! Expressions name columns by `Field::id`, so that rewrites move them without renumbering. Invariant: an id stands
//! for one value throughout a query, except that an outer join may pad it with NULL.

mod build;
mod dependencies;
mod query;
mod repeatable;
mod walk;

use std::collections::BTreeSet;

pub(crate) use build::Ids;
use coppice_expr::{Aggregate, Context, Error, Expr, Result, WindowFunction};
use coppice_types::SqlType;
pub(crate) use dependencies::Dependencies;
pub use query::{BoundQuery, Origin, Recursion, ResultColumn, Shared, TableSlot};
pub(crate) use walk::{Substitution, reads_only};

pub type IdSet = BTreeSet<usize>;

#[derive(Clone, Debug)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    pub columns: Vec<Field>,
}

/// One column of a plan's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub id: usize,
    pub ty: SqlType,
    pub nullable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    /// A column for each of `positions` in the source's rows. A BIGINT column at the position of a decimal has its
    /// unscaled values.
    Scan {
        source: Source,
        positions: Vec<usize>,
    },
    /// Rows of expressions that read no column. One row of no values serves a SELECT without FROM.
    Values(Vec<Vec<Expr>>),
    /// The rows for which all hold. A condition may guard those after it against errors.
    Filter(Vec<Expr>),
    Project(Vec<Expr>),
    Join {
        kind: JoinKind,
        conditions: Vec<Expr>,
    },
    /// The keys and then the aggregates. With no keys, always one row. With no aggregates, DISTINCT.
    Aggregate {
        keys: Vec<Expr>,
        aggregates: Vec<Aggregate>,
    },
    /// The input's columns and then one for each call.
    Window(Window),
    /// Each row of the input once for each line of this text, and then the line.
    Lines(Expr),
    Sort(Vec<SortKey>),
    /// Constants, to be read with `row_limit`.
    Limit {
        offset: Expr,
        count: Expr,
    },
    /// The rows of every input, whose columns have the types of this node's, in order.
    Union,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// An index into `BoundQuery::tables`.
    Table(usize),
    /// An index into `BoundQuery::shared`.
    Shared(usize),
}

/// The first three give the left input's columns and then the right's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Each left row, and then whether it has a match, which is never NULL.
    Mark,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortKey {
    pub expr: Expr,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WindowCall {
    pub function: Windowed,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Windowed {
    Function(WindowFunction),
    Aggregate(Aggregate),
}

/// The first or last row of a frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FrameBound {
    Unbounded,
    /// So many rows after the current one, or before it if negative.
    Rows(i64),
    /// The first or last row that sorts equal to the current one.
    Peers,
    /// The first row whose `key` does not sort before the current row's `limit`, or the last that does not sort after.
    /// Where the key is NULL, as `Peers`.
    Range {
        key: Expr,
        limit: Expr,
    },
}

impl Field {
    pub fn expr(&self) -> Expr {
        Expr::column(self.id, self.ty.clone(), self.nullable)
    }
}

impl SortKey {
    /// NULL is the lowest value, as in MySQL.
    pub fn new(expr: Expr, descending: bool) -> Self {
        Self { expr, descending, nulls_first: !descending }
    }
}

/// The value of a LIMIT or OFFSET.
pub fn row_limit(limit: &Expr, context: &Context<'_>) -> Result<u64> {
    let value = limit.eval(&[], context)?;
    let count = value.as_integer().and_then(|count| count.try_into().ok()).or_else(|| value.as_str()?.parse().ok());
    count.ok_or_else(|| Error::wrong_arguments("LIMIT"))
}
