//! DataFusion execution plans that put the kernels to work on all cores.
//!
//! Invariant: nothing here knows tables or the SQL dialect.

pub mod aggregate;
mod held;
pub mod join;
pub mod operator;
pub mod sort;
mod spill;
mod stage;
pub mod window;

pub use stage::Expression;
