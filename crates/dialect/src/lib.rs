//! MySQL's dialect: text to statements, and queries to plans.
#![forbid(unsafe_code)]

pub mod bind;
pub mod parse;
pub mod plan;
pub mod rewrite;
