//! Our operators against DataFusion's own.

mod aggregate;
mod join;
mod sort;
mod support;
mod window;
