//! The one definition of every operator, cast, function and aggregate, with MySQL's meaning.
//!
//! The constructors of [`Expr`] apply MySQL's typing and insert every cast, so callers know no type rule. An
//! expression then runs on one row ([`Expr::eval`]) or on Arrow arrays ([`Expr::eval_batch`]).
//!
//! Invariant: nothing here knows SQL's syntax, tables or a query engine. The row definitions are the truth: a
//! vectorised kernel gives the same values or declines, and never reports an error of its own.
#![deny(unsafe_code)]

mod aggregate;
mod batch;
mod cast;
mod context;
mod display;
mod error;
mod fold;
mod function;
mod functions;
mod kernels;
mod like;
mod row;
mod store;
mod time_zone;
mod tree;
mod typing;
mod window;

pub use aggregate::{Accumulator, Aggregate, AggregateKind};
pub use batch::Vector;
pub use context::{Callback, Context, Settings};
pub use error::{Error, Result};
pub use function::Function;
pub use functions::{Arithmetic, IntervalUnit, JsonCell, JsonColumn, JsonFallback, JsonRows, TrimSide};
pub use store::{store, store_nearest};
pub use time_zone::TimeZone;
pub use tree::{Comparison, Expr, Op};
pub use typing::{Narrowed, common_type, narrow};
pub use window::{WindowFunction, WindowKind};
