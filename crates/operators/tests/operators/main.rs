//! Our operators against DataFusion's own.

mod aggregate;
