//! DataFusion execution plans that put the kernels to work on all cores.
//!
//! Invariant: nothing here knows tables or the SQL dialect.

pub mod aggregate;
pub mod operator;
mod spill;
