//! The inner loops of analytic queries, over Arrow arrays: grouping, sorting and joining.
//!
//! Invariant: nothing here knows SQL, tables or DataFusion.

pub mod columns;
pub mod group;
pub mod join;
mod key_column;
mod sieve;
pub mod sort;
pub mod window;

pub use key_column::{KeyColumn, hash_rows};
pub use sieve::{Outlook, Sieve, Sifter};
