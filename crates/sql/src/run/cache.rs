//! The plans kept with a statement from one run to the next.
//!
//! Invariant: a plan holds no rows. Before each use its tables are fetched anew and their schemas compared with its own.

use std::sync::Arc;

use coppice_dialect::plan::TableSlot;
use coppice_expr::Expr;
use coppice_rows::{ChangePlan, InsertPlan, RowPlan, Steps};
use coppice_types::{SqlType, Value};

use crate::ResultColumn;

#[derive(Default)]
pub(crate) struct PlanCache {
    epoch: u64,
    parameter_types: Vec<SqlType>,
    pub(super) query: CachedQuery,
    pub(super) insert: Option<Arc<InsertPlan>>,
    pub(super) change: Option<Arc<ChangePlan>>,
    /// With the columns of the selection that they were made for.
    pub(super) steps: Option<(Arc<[ResultColumn]>, Arc<Steps>)>,
}

/// A query is first bound with its literals, which is all that one run needs. Only a second run pays for a plan
/// with parameters.
#[derive(Clone, Default)]
pub(super) enum CachedQuery {
    #[default]
    Unseen,
    SeenOnce,
    Planned(Arc<QueryPlan>),
    NeedsLiterals,
}

pub(super) struct QueryPlan {
    pub rows: RowPlan,
    pub slots: Vec<TableSlot>,
    pub columns: Arc<[ResultColumn]>,
}

impl PlanCache {
    /// Forgets the plans unless they suit these parameters. NULL suits any type.
    pub(super) fn admit(&mut self, epoch: u64, parameters: &[Value]) {
        let suits = |(value, ty): (&Value, &SqlType)| value.is_null() || value.natural_type() == *ty;
        let known = &self.parameter_types;
        if self.epoch == epoch && known.len() == parameters.len() && parameters.iter().zip(known).all(suits) {
            return;
        }
        let type_of = |(index, value): (usize, &Value)| match known.get(index) {
            Some(ty) if value.is_null() => ty.clone(),
            _ => value.natural_type(),
        };
        *self =
            Self { epoch, parameter_types: parameters.iter().enumerate().map(type_of).collect(), ..Self::default() };
    }

    pub(super) fn placeholders(&self) -> Vec<Expr> {
        self.parameter_types.iter().enumerate().map(|(index, ty)| Expr::parameter(index, ty.clone())).collect()
    }

    /// One that has admitted the same parameters, and holds no plan.
    pub(super) fn emptied(&self) -> Self {
        Self { epoch: self.epoch, parameter_types: self.parameter_types.clone(), ..Self::default() }
    }
}

pub(crate) fn literals(parameters: &[Value]) -> Vec<Expr> {
    parameters.iter().cloned().map(Expr::literal).collect()
}
