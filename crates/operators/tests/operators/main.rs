//! Our operators against DataFusion's own.
