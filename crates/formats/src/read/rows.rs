//! Rows that have been read, and where each came from.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, UInt64Array};

use crate::{Place, ReadError, RowFault};

/// An origin is a line or row number, with the position of its file above these bits.
const NUMBER_BITS: u32 = 44;

/// Consecutive rows of a file.
pub struct Rows {
    /// An array for each target.
    pub columns: Vec<ArrayRef>,
    /// One fault for each row that was left out.
    pub skipped: Vec<RowFault>,
    origins: Origins,
    pub(super) remarks: Remarks,
}

pub(super) enum Origins {
    Counted(std::ops::Range<u64>),
    Listed(Vec<u64>),
}

/// What is worth a notice once all rows have been read.
#[derive(Default)]
pub(super) struct Remarks {
    /// The columns in which a marker such as `NA` became NULL.
    pub marked: Vec<usize>,
    pub empty_row_count: u64,
    pub ends_with_total: bool,
}

impl Rows {
    /// Leaves out the rows that have a fault. Each fault comes with its row's origin.
    pub(super) fn new(mut columns: Vec<ArrayRef>, mut origins: Origins, mut faults: Vec<(u64, RowFault)>) -> Self {
        if !faults.is_empty() {
            faults.sort_by_key(|(origin, _)| *origin);
            faults.dedup_by_key(|(origin, _)| *origin);
            let is_sound = |origin: &u64| faults.binary_search_by_key(origin, |(origin, _)| *origin).is_err();
            let mut listed = origins.listed();
            let sound: BooleanArray = listed.iter().map(is_sound).collect::<Vec<_>>().into();
            for column in &mut columns {
                *column = arrow_select::filter::filter(column, &sound).expect("a column has a value for each row");
            }
            listed.retain(is_sound);
            origins = Origins::Listed(listed);
        }
        let skipped = faults.into_iter().map(|(_, fault)| fault).collect();
        Self { columns, origins, skipped, remarks: Remarks::default() }
    }

    pub fn len(&self) -> usize {
        match &self.origins {
            Origins::Counted(range) => (range.end - range.start) as usize,
            Origins::Listed(origins) => origins.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A number for each row, which grows through the files. `Source::places` tells what it stands for.
    pub fn origins(&self) -> UInt64Array {
        self.origins.listed().into()
    }
}

impl Origins {
    fn listed(&self) -> Vec<u64> {
        match self {
            Self::Counted(range) => range.clone().collect(),
            Self::Listed(origins) => origins.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Places {
    /// Empty unless there are several.
    pub(super) files: Arc<[Arc<str>]>,
    /// `line` or `row`.
    pub(super) noun: &'static str,
}

impl Places {
    pub fn at(&self, origin: u64) -> Place {
        let file = self.files.get((origin >> NUMBER_BITS) as usize).cloned();
        Place { file, number: origin % (1 << NUMBER_BITS), noun: self.noun }
    }

    pub(super) fn origin(file: usize, number: u64) -> u64 {
        ((file as u64) << NUMBER_BITS) + number % (1 << NUMBER_BITS)
    }

    /// Names the file, where there are several and the error does not.
    pub(super) fn blame(&self, file: usize, error: ReadError) -> ReadError {
        match (self.files.get(file), error) {
            (None, error) => error,
            (_, error @ ReadError::InFile { .. }) => error,
            (_, ReadError::Row(fault)) if fault.place.file.is_some() => fault.into(),
            (Some(file), error) => ReadError::InFile { file: file.clone(), cause: error.into() },
        }
    }
}
