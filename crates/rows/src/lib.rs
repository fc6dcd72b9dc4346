//! The row path: lookups, short ranges and small joins run without a query engine; and every statement that
//! writes rows.
//!
//! Invariant: it gives the analytic path's answers, with the same expressions from `coppice_expr`. It knows no
//! sessions, and never links DataFusion.
#![forbid(unsafe_code)]

mod buffer;
mod error;
mod read;
mod write;

pub use buffer::RowBuffer;
pub use error::sql_error;
pub use read::{RowPlan, compares_parameter_with_date};
pub use write::*;
