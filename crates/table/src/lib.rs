//! One version of one table.
#![allow(dead_code)]
mod schema;
pub use schema::*;
