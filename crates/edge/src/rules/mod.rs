//! What HTTP asks of a shared cache (RFC 9110 and 9111), as functions with no I/O.

pub mod conditions;
pub mod directives;
pub mod fields;
pub mod freshness;
