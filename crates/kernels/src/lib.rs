//! The inner loops of analytic queries, over Arrow arrays: grouping, sorting and joining.
//!
//! Invariant: nothing here knows SQL, tables, threads or DataFusion.

pub mod group;
