//! A whole query after binding.

use std::sync::Arc;

use coppice_expr::Expr;
use coppice_table::Schema;
use coppice_types::SqlType;

use super::{Ids, Plan};

/// Holds no data, so one that `is_cacheable` can run again with other parameters on other versions of its tables,
/// as long as their schemas are those of its slots.
#[derive(Clone, Debug)]
pub struct BoundQuery {
    /// Has a column for each of `columns`.
    pub plan: Plan,
    pub columns: Vec<ResultColumn>,
    /// Computed in order before `plan`. Each may read those before it.
    pub shared: Vec<Shared>,
    pub tables: Vec<TableSlot>,
    /// False if it read a view, a virtual table, a revision, a variable or a session function.
    pub is_cacheable: bool,
    pub(crate) ids: Ids,
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub ty: SqlType,
    pub nullable: bool,
    pub origin: Option<Origin>,
}

/// The table column that a result column shows unchanged.
#[derive(Clone, Debug)]
pub struct Origin {
    pub slot: usize,
    pub position: usize,
    /// What the query calls the table.
    pub alias: Arc<str>,
}

/// One mention of a table.
#[derive(Clone, Debug)]
pub struct TableSlot {
    /// Empty for a table function.
    pub database: String,
    pub name: String,
    pub schema: Arc<Schema>,
}

/// Rows that are computed once and read from several places, or from their own recursion.
#[derive(Clone, Debug)]
pub struct Shared {
    pub plan: Plan,
    pub recursion: Option<Recursion>,
}

#[derive(Clone, Debug)]
pub struct Recursion {
    /// Adds rows until it gives none. Where it scans its own `Shared`, it reads the rows added last.
    pub step: Plan,
    /// Whether a row that is already there is dropped.
    pub distinct: bool,
    /// Constants whose sum, if reached, is enough rows.
    pub enough: Vec<Expr>,
}

impl BoundQuery {
    /// The main plan, and those of the shared rows and their steps.
    pub fn plans_mut(&mut self) -> impl Iterator<Item = &mut Plan> {
        let shared = self.shared.iter_mut().flat_map(|shared| {
            std::iter::once(&mut shared.plan).chain(shared.recursion.as_mut().map(|recursion| &mut recursion.step))
        });
        shared.chain([&mut self.plan])
    }
}
