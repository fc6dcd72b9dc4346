//! Sessions: MySQL's statements, run against the repositories of one engine.
//!
//! Every call is synchronous. Short work runs on the caller's thread; waits and long work first tell tokio, if it is
//! there, that the thread will block. Only `analytic` knows DataFusion, which starts when a query first needs it.
#![forbid(unsafe_code)]

mod access;
mod analytic;
mod definition;
mod engine;
mod experiments;
mod listing;
mod metadata;
mod named_locks;
mod outcome;
mod process;
mod run;
mod session;
mod transfer;
mod versioning;

pub use access::{Accounts, Limits, Password, User};
pub use coppice_dialect::parse::{STATEMENT_BYTES_MAX, Script, split_statement};
pub use coppice_expr::{Error, Result};
pub use engine::Engine;
pub use outcome::{Batches, ColumnOrigin, Outcome, ResultColumn, Rows, Summary};
pub use process::{Interrupter, THREAD_STACK_BYTES, compute_generated, rows_breaking_check, runtime};
pub use run::Prepared;
pub use session::Session;
pub use transfer::LocalLoad;
pub use versioning::read_names;
