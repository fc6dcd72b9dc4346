//! A diff for programs to read: SQL, JSON, CSV or Parquet.
use super::{Options, ViewDelta};
use crate::error::Result;
use coppice_repo::TableDelta;
pub(super) fn write(_deltas: &[TableDelta], _views: &[ViewDelta], _options: &Options) -> Result {
    Err(crate::error::CliError::new("this format is not written yet"))
}
