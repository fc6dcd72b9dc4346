//! Changes to a plan that keep its result.

mod decorrelate;
mod early_grouping;
mod estimate;
mod groupings;
mod join_order;
mod periods;
mod prune;
mod pushdown;
mod specialize;
mod unscaled;

pub(crate) use decorrelate::Decorrelator;
pub use estimate::Estimator;
pub(crate) use groupings::{as_result, combining};
pub use specialize::{Specialized, specialize};

use crate::plan::BoundQuery;

/// The rewrites that need neither parameters nor statistics, and so hold for every run of the query.
pub(crate) fn simplify(query: &mut BoundQuery) {
    query.plans_mut().for_each(|plan| plan.replace_with(pushdown::push_filters));
    prune::prune(query);
}
