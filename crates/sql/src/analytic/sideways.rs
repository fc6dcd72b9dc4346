//! Filters that a running operator hands to the scans below it: the keys of a join's table, and the worst row that
//! a top-N still wants. They only save work, so each may let any row pass.

use std::fmt;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use coppice_dialect::plan::Field;
use coppice_kernels::{KeyColumn, Outlook, Sieve, Sifter};
use coppice_table::{BoxError, ScanFilter, Statistics, Verdict};
use coppice_types::{ColumnBuilder, SqlType, Value};

/// A filter on one column of a plan, on its way down to a scan.
#[derive(Clone)]
pub(super) struct Sideways {
    pub column: usize,
    pub sieve: Arc<Sieve>,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Join,
    Top { descending: bool },
}

impl Sideways {
    pub fn new(column: usize, source: Source) -> Self {
        Self { column, sieve: Arc::default(), source }
    }

    /// The same filter on a column that has the same values.
    pub fn on(&self, column: usize) -> Self {
        Self { column, ..self.clone() }
    }

    pub fn wants_greatest(&self) -> bool {
        self.source == Source::Top { descending: true }
    }

    /// The filter for a scan that has `field` at `position`.
    pub fn at(&self, position: usize, field: &Field) -> Arc<dyn ScanFilter> {
        Arc::new(SieveFilter { position: [position], ty: field.ty.clone(), sifter: Sifter::new(self.sieve.clone()) })
    }
}

impl fmt::Display for Sideways {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kept = if self.source == Source::Join { "in a join's keys" } else { "within the top rows" };
        write!(f, "#{} {kept}", self.column)
    }
}

struct SieveFilter {
    position: [usize; 1],
    ty: SqlType,
    sifter: Sifter,
}

impl ScanFilter for SieveFilter {
    fn positions(&self) -> &[usize] {
        &self.position
    }

    fn verdict(&self, statistics: &[Statistics]) -> Verdict {
        let Statistics { min, max, null_count, .. } = &statistics[0];
        let bounds = ColumnBuilder::collect(&self.ty, [min, max].map(|bound| bound.as_ref().unwrap_or(&Value::Null)));
        match KeyColumn::new(&bounds).map(|bounds| self.sifter.outlook(&bounds, *null_count > 0)) {
            Ok(Outlook::NonePass) => Verdict::NoRows,
            Ok(Outlook::SomePass) => Verdict::SomeRows,
            Ok(Outlook::AllPass) | Err(_) => Verdict::AllRows,
        }
    }

    fn evaluate(&self, columns: &[ArrayRef], _: usize) -> Result<BooleanBuffer, BoxError> {
        Ok(self.sifter.test(&KeyColumn::new(&columns[0])?))
    }
}
