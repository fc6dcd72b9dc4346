//! Column scans: skip groups by their bounds, run the filters, then decode the other columns for what is left.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use crate::batch::BATCH_ROWS;
use crate::shape::Field;
use crate::storage::{FieldReader, Group, Part, Tree};
use crate::{Batch, BoxError, Error, Result, Statistics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    NoRows,
    SomeRows,
    AllRows,
}

/// A condition that a scan applies exactly.
pub trait ScanFilter: Send + Sync {
    fn positions(&self) -> &[usize];
    /// Judges a row group by the statistics of `positions`.
    fn verdict(&self, statistics: &[Statistics]) -> Verdict;
    /// Which rows to keep. It may be shown dead rows and rows that other filters reject, so it must not fail on
    /// any value.
    fn evaluate(&self, columns: &[ArrayRef], row_count: usize) -> Result<BooleanBuffer, BoxError>;
}

/// The parts are row groups, which can be read in any order on any thread.
pub struct Scan {
    tree: Tree,
    parts: Vec<Part>,
    fields: Vec<Field>,
    filters: Vec<Arc<dyn ScanFilter>>,
}

impl Scan {
    pub(crate) fn new(tree: Tree, positions: &[usize], filters: Vec<Arc<dyn ScanFilter>>) -> Self {
        let mut parts: Vec<_> = tree.parts().cloned().collect();
        parts.sort_by(|left, right| left.group.first_key.cmp(&right.group.first_key));
        Self { fields: tree.shape.fields_at(positions), tree, parts, filters }
    }

    pub fn part_count(&self) -> usize {
        self.parts.len()
    }

    /// Exact, before the filters.
    pub fn row_count(&self) -> u64 {
        self.tree.stored_row_count()
    }

    /// Whether the parts, read first to last, give the rows in key order.
    pub fn is_in_key_order(&self) -> bool {
        self.parts.windows(2).all(|pair| pair[0].group.last_key < pair[1].group.first_key)
    }

    pub fn read_part(&self, part: usize) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        let slice = self.parts[part].slice();
        let mut scan = PartScan { rows: 0..0, live: slice.selection, tests: Vec::new(), readers: Vec::new() };
        for filter in &self.filters {
            let fields = self.tree.shape.fields_at(filter.positions());
            let statistics = fields.iter().map(|field| Ok(slice.group.summary(field)?.statistics()));
            match filter.verdict(&statistics.collect::<Result<Vec<_>>>()?) {
                Verdict::NoRows => return Ok(scan),
                Verdict::SomeRows => {
                    scan.tests.push(Test { filter: filter.clone(), readers: readers(&slice.group, &fields)? })
                }
                Verdict::AllRows => {}
            }
        }
        Ok(PartScan { rows: 0..slice.group.row_count, readers: readers(&slice.group, &self.fields)?, ..scan })
    }
}

pub(super) fn readers(group: &Group, fields: &[Field]) -> Result<Vec<FieldReader>> {
    fields.iter().map(|field| group.reader(field)).collect()
}

/// Drops a selection that selects everything, which lets the codec decode without picking.
pub(super) fn read_columns(
    readers: &mut [FieldReader],
    rows: &Range<usize>,
    selection: Option<&BooleanBuffer>,
) -> Result<Batch> {
    let row_count = selection.map_or(rows.len(), BooleanBuffer::count_set_bits);
    let selection = selection.filter(|_| row_count < rows.len());
    let columns = readers.iter_mut().map(|reader| reader.read(rows.clone(), selection));
    Ok(Batch { columns: columns.collect::<Result<_>>()?, row_count })
}

struct Test {
    filter: Arc<dyn ScanFilter>,
    readers: Vec<FieldReader>,
}

impl Test {
    /// Those of `candidates` that pass.
    fn run(&mut self, rows: &Range<usize>, candidates: Option<&BooleanBuffer>) -> Result<BooleanBuffer> {
        let evaluate = |columns: &[ArrayRef], row_count| {
            self.filter.evaluate(columns, row_count).map_err(|error| Error::Filter(error.into()))
        };
        if let Some(few) = candidates.filter(|candidates| candidates.count_set_bits() * 8 < rows.len()) {
            let batch = read_columns(&mut self.readers, rows, Some(few))?;
            let mut passed = BooleanBufferBuilder::new(rows.len());
            passed.append_n(rows.len(), false);
            few.set_indices()
                .zip(&evaluate(&batch.columns, batch.row_count)?)
                .for_each(|(row, pass)| passed.set_bit(row, pass));
            return Ok(passed.finish());
        }
        let passed = match self.readers.as_mut_slice() {
            [reader] => reader.filter(rows.clone(), &|array| evaluate(std::slice::from_ref(array), array.len()))?,
            readers => evaluate(&read_columns(readers, rows, None)?.columns, rows.len())?,
        };
        Ok(candidates.map_or(passed.clone(), |candidates| candidates & &passed))
    }
}

struct PartScan {
    rows: Range<usize>,
    live: Option<BooleanBuffer>,
    tests: Vec<Test>,
    readers: Vec<FieldReader>,
}

impl PartScan {
    fn next_batch(&mut self) -> Result<Option<Batch>> {
        while !self.rows.is_empty() {
            let rows = self.rows.start..self.rows.end.min(self.rows.start + BATCH_ROWS);
            self.rows.start = rows.end;
            let mut selection = self.live.as_ref().map(|live| live.slice(rows.start, rows.len()));
            let is_empty =
                |selection: &Option<BooleanBuffer>| selection.as_ref().is_some_and(|rows| rows.count_set_bits() == 0);
            for test in &mut self.tests {
                if !is_empty(&selection) {
                    selection = Some(test.run(&rows, selection.as_ref())?);
                }
            }
            if !is_empty(&selection) {
                return read_columns(&mut self.readers, &rows, selection.as_ref()).map(Some);
            }
        }
        Ok(None)
    }
}

impl Iterator for PartScan {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
