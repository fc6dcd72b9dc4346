//! The hash that assigns units to experiments.

use coppice_experiments::{HashVersion, hash};
use coppice_types::Value;

use crate::Result;
use crate::function::Param::{Integer, Text};
use crate::function::{Call, Function, Returns};

pub(super) static FUNCTIONS: [Function; 1] =
    [Function::new("experiment_hash", &[Text, Text, Integer], Returns::Double, experiment_hash).optional(1).nullable()];

/// As in GrowthBook, an unknown version gives NULL.
fn experiment_hash(call: &Call<'_>) -> Result<Value> {
    let version = HashVersion::numbered(call.int_or(2, HashVersion::default() as i64));
    Ok(version.map(|version| hash(call.text(0), call.text(1), version)).into())
}
