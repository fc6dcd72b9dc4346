//! MySQL's dialect: text to statements, and queries to plans.
#![forbid(unsafe_code)]

pub mod parse;
