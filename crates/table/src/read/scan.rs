//! Column scans: skip groups by their bounds, run the filters, then decode the other columns for what is left.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use super::ahead::ScanAhead;
use super::filter::{Filter, Filters, ScanFilter};
use crate::batch::BATCH_ROWS;
use crate::shape::Field;
use crate::storage::{FieldReader, Group, Part, Tree};
use crate::{Batch, Result, Statistics};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    NoRows,
    SomeRows,
    AllRows,
}

/// A scan reads its smallest columns through the page cache, up to this share of it, so that it neither evicts its own
/// pages nor all of everyone else's.
const CACHED_PERCENT: u64 = 40;

/// The parts are row groups, which can be read in any order on any thread.
pub struct Scan {
    tree: Tree,
    parts: Vec<Part>,
    /// Each field that is returned or filtered, once.
    fields: Vec<Field>,
    /// Which of `fields` each returned column is.
    returned: Arc<[usize]>,
    filters: Filters,
    /// Which of `fields` are wanted only for their lengths.
    measured: Vec<usize>,
    ahead: ScanAhead,
}

impl Scan {
    pub(crate) fn new(tree: Tree, positions: &[usize], filters: Vec<Arc<dyn ScanFilter>>) -> Result<Self> {
        let mut parts: Vec<_> = tree.parts().cloned().collect();
        parts.sort_by(|left, right| left.group.first_key.cmp(&right.group.first_key));
        let mut read: Vec<_> = filters.iter().flat_map(|filter| filter.positions()).chain(positions).copied().collect();
        read.sort_unstable();
        read.dedup();
        let places = |positions: &[usize]| -> Vec<_> {
            positions.iter().map(|position| read.partition_point(|other| other < position)).collect()
        };
        let filters = filters.iter().map(|filter| Filter::new(filter.clone(), places(filter.positions())));
        let filters = Filters::new(filters.collect(), parts.len());
        let mut fields = tree.shape.fields_at(&read);
        choose_cached(&mut fields, &parts, tree.stored_row_count())?;
        let (returned, ahead) = (places(positions).into(), ScanAhead::default());
        Ok(Self { fields, returned, tree, parts, filters, measured: Vec::new(), ahead })
    }

    /// Lets the strings at `positions` have any bytes, for the filters too, so long as they have the right lengths.
    pub fn wanting_only_lengths(mut self, positions: &[usize]) -> Self {
        let ids = positions.iter().map(|position| self.tree.shape.fields[*position].id);
        self.measured = ids.filter_map(|id| self.fields.iter().position(|field| field.id == id)).collect();
        self
    }

    /// Gives the decimals of these returned columns as their digits in 64 bits, which all of them must fit.
    pub fn unscaled(mut self, columns: &[usize]) -> Self {
        let mut returned = self.returned.to_vec();
        for column in columns {
            self.fields.push(Field { is_unscaled: true, ..self.fields[returned[*column]].clone() });
            returned[*column] = self.fields.len() - 1;
        }
        Self { returned: returned.into(), ..self }
    }

    /// Leaves out the other parts.
    pub fn only_parts(self, parts: &[usize]) -> Self {
        Self { parts: parts.iter().map(|part| self.parts[*part].clone()).collect(), ..self }
    }

    /// For each part, the statistics of one column, which count dead rows too, and the exact number of live rows.
    pub fn part_statistics(&self, position: usize) -> Result<Vec<(Statistics, usize)>> {
        let field = &self.tree.shape.fields[position];
        self.parts.iter().map(|part| Ok((part.group.summary(field)?.statistics(), part.slice().row_count()))).collect()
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

    /// Runs the filters at once, and decodes the rows that pass as they are asked for.
    pub fn read_part(&self, part: usize) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        let slice = self.parts[part].slice();
        let mut scan = PartScan { rows: 0..0, selection: None, readers: Vec::new(), returned: self.returned.clone() };
        let mut undecided = Vec::new();
        for (index, filter) in self.filters.all.iter().enumerate() {
            match filter.verdict(&slice.group, &self.fields)? {
                Verdict::NoRows => return Ok(scan),
                Verdict::SomeRows => undecided.push(index),
                Verdict::AllRows => {}
            }
        }
        if !self.fields.is_empty()
            && slice.group.may_borrow()?
            && !self.ahead.before(part, &self.parts, &self.fields, &self.filters, &undecided)?
        {
            return Ok(scan);
        }
        (scan.rows, scan.readers) = (0..slice.group.row_count, readers(&slice.group, &self.fields)?);
        self.measured.iter().for_each(|field| scan.readers[*field].want_only_lengths());
        for reader in undecided.iter().flat_map(|index| &self.filters.all[*index].readers) {
            scan.readers[*reader].keep_pages();
        }
        scan.selection = self.filters.run(undecided, &mut scan.readers, slice.selection, scan.rows.len())?;
        Ok(scan)
    }
}

/// Judges the columns' sizes by the largest part.
fn choose_cached(fields: &mut [Field], parts: &[Part], row_count: u64) -> Result<()> {
    let Some(sample) = parts.iter().map(|part| &part.group).max_by_key(|group| group.row_count) else { return Ok(()) };
    let mut sized = Vec::new();
    for field in fields {
        let bytes = sample.column(field.id)?.map_or(0, |column| column.encoded_bytes);
        sized.push((bytes.saturating_mul(row_count.div_ceil(sample.row_count as u64)), field));
    }
    sized.sort_by_key(|(bytes, _)| *bytes);
    let mut total: u64 = 0;
    for (bytes, field) in sized {
        total = total.saturating_add(bytes);
        field.is_cached = total <= coppice_store::page_cache_bytes() as u64 / 100 * CACHED_PERCENT;
    }
    Ok(())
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

/// Takes from `rows` the next stretch that has selected rows, up to a batch of them, with its part of `selection`
/// unless that is all of it.
pub(super) fn next_window(
    rows: &mut Range<usize>,
    selection: Option<&BooleanBuffer>,
) -> Option<(Range<usize>, Option<BooleanBuffer>)> {
    let (start, mut count) = (rows.start, 0);
    while rows.start < rows.end {
        let step = rows.len().min(BATCH_ROWS);
        let more = selection.map_or(step, |selection| selection.slice(rows.start, step).count_set_bits());
        if count + more > BATCH_ROWS {
            break;
        }
        (rows.start, count) = (rows.start + step, count + more);
    }
    let window = start..rows.start;
    let selection = selection.filter(|_| count < window.len()).map(|selection| selection.slice(start, window.len()));
    (count > 0).then_some((window, selection))
}

struct PartScan {
    rows: Range<usize>,
    selection: Option<BooleanBuffer>,
    readers: Vec<FieldReader>,
    returned: Arc<[usize]>,
}

impl Iterator for PartScan {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let (rows, selection) = next_window(&mut self.rows, self.selection.as_ref())?;
        let row_count = selection.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
        let columns = self.returned.iter().map(|index| self.readers[*index].read(rows.clone(), selection.as_ref()));
        Some(columns.collect::<Result<_>>().map(|columns| Batch { columns, row_count }))
    }
}
