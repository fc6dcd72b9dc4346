//! The running result of one aggregate for every group, and COUNT.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::{extreme, natives, nulls_of, sum};

/// All skip the rows in which an argument is NULL, and all but the counts give NULL if no row is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Count,
    /// The sum of earlier counts.
    CountTotal,
    /// Exact for integers and decimals, as a decimal of up to 38 digits; or of doubles.
    Sum,
    Min,
    Max,
    /// The first value that a thread sees.
    Any,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    /// Positions in the input.
    pub arguments: Vec<usize>,
    pub result: DataType,
}

impl Function {
    /// The function that combines this one's results for parts of the input.
    pub fn combiner(self) -> Self {
        if self == Self::Count { Self::CountTotal } else { self }
    }
}

impl Call {
    /// `None` for a type that it does not cover.
    pub(super) fn accumulator(&self) -> Option<Box<dyn Accumulator>> {
        match self.function {
            Function::Count | Function::CountTotal => Some(Box::new(Counts(Vec::new()))),
            Function::Sum => sum::accumulator(&self.result),
            Function::Min | Function::Max | Function::Any => extreme::accumulator(self.function, &self.result),
        }
    }
}

/// Which group each row of a batch is in.
#[derive(Clone, Copy)]
pub(super) struct Groups<'a> {
    /// `None` if there are no keys, and so one group.
    pub ids: Option<&'a [u32]>,
    pub row_count: usize,
    pub group_count: usize,
    /// The rows of each group, if there are few groups.
    pub sizes: Option<&'a [i64]>,
}

/// Up to here a batch is first added up in an array for its id's one byte.
const FEW_GROUPS_MAX: usize = 256;
const STRIDE: usize = 8;

/// `visit` is also told the row's place in its stride. A stride's loads come first, since some CPUs hold a load back
/// until the addresses of earlier stores are known.
#[inline(always)]
fn for_each_in_strides<T: Copy>(ids: &[u32], values: &[T], mut visit: impl FnMut(usize, u32, T)) {
    let ((ids, last_ids), (values, last_values)) = (ids.as_chunks::<STRIDE>(), values.as_chunks::<STRIDE>());
    for (ids, values) in ids.iter().zip(values) {
        // SAFETY: each is a reference to an id. The reads are volatile only so that the compiler keeps them first.
        let ids = ids.each_ref().map(|id| unsafe { std::ptr::read_volatile(id) });
        for place in 0..STRIDE {
            visit(place, ids[place], values[place]);
        }
    }
    last_ids.iter().zip(last_values).for_each(|(id, value)| visit(0, *id, *value));
}

/// The wrapping sum of `term` over each group's rows, unless the groups are too many for this to pay. Neighbouring
/// rows add to different totals, so that they do not wait for each other.
#[inline(always)]
pub(super) fn few_sums<T: Copy>(
    ids: &[u32],
    group_count: usize,
    values: &[T],
    mut term: impl FnMut(T) -> i64,
) -> Option<Vec<i64>> {
    if group_count > FEW_GROUPS_MAX || ids.len() < 4 * FEW_GROUPS_MAX {
        return None;
    }
    let mut totals = [[0_i64; FEW_GROUPS_MAX + 1]; STRIDE];
    for_each_in_strides(ids, values, |place, id, value| {
        let total = &mut totals[place][usize::from(id as u8)];
        *total = total.wrapping_add(term(value));
    });
    Some((0..group_count).map(|id| totals.iter().fold(0_i64, |sum, totals| sum.wrapping_add(totals[id]))).collect())
}

impl Groups<'_> {
    #[inline(always)]
    pub fn id(self, row: usize) -> usize {
        self.ids.map_or(0, |ids| ids[row] as usize)
    }

    /// Calls `update` with the state of its group and the value of each row that is not NULL.
    #[inline(always)]
    pub fn fold<S, T: Copy>(
        self,
        states: &mut [S],
        values: &[T],
        nulls: Option<&NullBuffer>,
        mut update: impl FnMut(&mut S, T),
    ) {
        match (self.ids, nulls) {
            (Some(ids), None) => {
                for_each_in_strides(ids, values, |_, id, value| update(&mut states[id as usize], value))
            }
            (Some(ids), Some(nulls)) => {
                nulls.valid_indices().for_each(|row| update(&mut states[ids[row] as usize], values[row]));
            }
            (None, None) => values.iter().for_each(|value| update(&mut states[0], *value)),
            (None, Some(nulls)) => nulls.valid_indices().for_each(|row| update(&mut states[0], values[row])),
        }
    }

    /// A value for each row, for a `fold` that needs none.
    fn units(self) -> Vec<()> {
        vec![(); self.row_count]
    }
}

pub(super) trait Accumulator: Send {
    /// `function` is its own or that one's combiner.
    fn update(&mut self, function: Function, arguments: &[&dyn Array], groups: Groups);
    fn memory_bytes(&self) -> usize;
    /// `None` if a result is out of range.
    fn finish(self: Box<Self>, group_count: usize) -> Option<ArrayRef>;
}

struct Counts(Vec<i64>);

impl Accumulator for Counts {
    fn update(&mut self, function: Function, arguments: &[&dyn Array], groups: Groups) {
        self.0.resize(groups.group_count, 0);
        let nulls =
            arguments.iter().fold(None, |all, array| NullBuffer::union(all.as_ref(), nulls_of(*array).as_ref()));
        if function == Function::CountTotal {
            groups.fold(&mut self.0, &natives::<i64>(arguments[0]), nulls.as_ref(), |count, more| *count += more);
        } else if groups.ids.is_none() {
            self.0[0] += (groups.row_count - nulls.map_or(0, |nulls| nulls.null_count())) as i64;
        } else if let Some(sizes) = groups.sizes.filter(|_| nulls.is_none()) {
            self.0.iter_mut().zip(sizes).for_each(|(count, size)| *count += size);
        } else {
            groups.fold(&mut self.0, &groups.units(), nulls.as_ref(), |count, ()| *count += 1);
        }
    }

    fn memory_bytes(&self) -> usize {
        self.0.capacity() * size_of::<i64>()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Option<ArrayRef> {
        self.0.resize(group_count, 0);
        Some(Arc::new(Int64Array::from(self.0)))
    }
}

/// Which groups have had a value. A group is made by a row, so until a NULL comes they all have.
#[derive(Default)]
pub(super) struct Seen {
    group_count: usize,
    flags: Option<Vec<bool>>,
}

impl Seen {
    pub fn note(&mut self, groups: Groups, nulls: Option<&NullBuffer>) {
        if nulls.is_some() || self.flags.is_some() {
            let flags = self.flags.get_or_insert_with(|| vec![true; self.group_count]);
            flags.resize(groups.group_count, false);
            if groups.ids.is_none() {
                flags[0] |= nulls.map_or(0, NullBuffer::null_count) < groups.row_count;
            } else if flags.len() > groups.row_count || flags.contains(&false) {
                groups.fold(flags, &groups.units(), nulls, |flag, ()| *flag = true);
            }
        }
        self.group_count = groups.group_count;
    }

    pub fn finish(self, group_count: usize) -> Option<NullBuffer> {
        if self.group_count < group_count {
            // The one group of no keys and no rows.
            return Some(NullBuffer::new_null(group_count));
        }
        self.flags.map(NullBuffer::from).filter(|nulls| nulls.null_count() > 0)
    }
}
