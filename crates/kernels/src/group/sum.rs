//! SUM.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType};
use coppice_simd::vectorised;

use super::accumulate::{Accumulator, Function, Groups, Seen, few_sums};
use super::{array_of, natives, nulls_of, with_integer};

pub(super) fn accumulator(result: &DataType) -> Option<Box<dyn Accumulator>> {
    match result {
        DataType::Float64 => Some(Box::<DoubleSums>::default()),
        DataType::Decimal128(..) => {
            let data_type = result.clone();
            Some(Box::new(ExactSums { sums: Vec::new(), seen: Seen::default(), overflowed: false, data_type }))
        }
        _ => None,
    }
}

struct ExactSums {
    sums: Vec<i128>,
    seen: Seen,
    overflowed: bool,
    data_type: DataType,
}

impl ExactSums {
    fn add<T: ArrowNativeType + Into<i128>>(&mut self, array: &dyn Array, groups: Groups) {
        let (values, nulls) = (natives::<T>(array), nulls_of(array));
        self.seen.note(groups, nulls.as_ref());
        let mut overflowed = false;
        let mut add = |sum: &mut i128, value: i128| {
            let (total, overflows) = sum.overflowing_add(value);
            *sum = total;
            if overflows {
                overflowed = true;
            }
        };
        if let Some(totals) = nulls.is_none().then(|| narrow_totals(&values, groups)).flatten() {
            self.sums.iter_mut().zip(totals).for_each(|(sum, total)| add(sum, total.into()));
        } else if groups.ids.is_some() || nulls.is_some() {
            groups.fold(&mut self.sums, &values, nulls.as_ref(), |sum, value| add(sum, value.into()));
        } else if size_of::<T>() <= size_of::<i32>() {
            // A batch has far fewer than 2^31 rows.
            let total = vectorised(
                #[inline(always)]
                || values.iter().map(|value| (*value).into() as i64).sum::<i64>(),
            );
            add(&mut self.sums[0], total.into());
        } else {
            let mut sum = self.sums[0];
            values.iter().for_each(|value| add(&mut sum, (*value).into()));
            self.sums[0] = sum;
        }
        self.overflowed |= overflowed;
    }
}

/// A batch's sum for each group, if the groups are few and the values so small that 64 bits cannot overflow.
fn narrow_totals<T: Copy + Into<i128>>(values: &[T], groups: Groups) -> Option<Vec<i64>> {
    let ids = groups.ids?;
    let (mut magnitudes, mut excess) = (0, 0);
    let totals = few_sums(ids, groups.group_count, values, |value| {
        let (low, high) = (value.into() as i64, (value.into() >> 64) as i64);
        if size_of::<T>() > size_of::<i32>() {
            magnitudes |= (low ^ high) as u64;
            excess |= high.wrapping_add(1) as u64;
        }
        low
    })?;
    let bound = u128::from(magnitudes.max(u32::MAX.into())) + 1;
    // The high word of a small number is 0 or -1.
    (excess <= 1 && bound * values.len() as u128 <= i64::MAX as u128).then_some(totals)
}

impl Accumulator for ExactSums {
    fn update(&mut self, _: Function, arguments: &[&dyn Array], groups: Groups) {
        self.sums.resize(groups.group_count, 0);
        let array = arguments[0];
        with_integer!(array.data_type(), Native => self.add::<Native>(array, groups), self.add::<i128>(array, groups));
    }

    fn memory_bytes(&self) -> usize {
        self.sums.capacity() * size_of::<i128>()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Option<ArrayRef> {
        const LIMIT: u128 = 10_u128.pow(DECIMAL128_MAX_PRECISION as u32);
        self.sums.resize(group_count, 0);
        let fits = !self.overflowed && self.sums.iter().all(|sum| sum.unsigned_abs() < LIMIT);
        fits.then(|| array_of(&self.data_type, self.sums, self.seen.finish(group_count)))
    }
}

/// Each thread adds in the order of its rows, so that a small table gives the same sum as a row at a time does.
#[derive(Default)]
struct DoubleSums {
    sums: Vec<f64>,
    seen: Seen,
}

impl Accumulator for DoubleSums {
    fn update(&mut self, _: Function, arguments: &[&dyn Array], groups: Groups) {
        self.sums.resize(groups.group_count, 0.0);
        let nulls = nulls_of(arguments[0]);
        self.seen.note(groups, nulls.as_ref());
        groups.fold(&mut self.sums, &natives::<f64>(arguments[0]), nulls.as_ref(), |sum, value| *sum += value);
    }

    fn memory_bytes(&self) -> usize {
        self.sums.capacity() * size_of::<f64>()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Option<ArrayRef> {
        self.sums.resize(group_count, 0.0);
        let fits = self.sums.iter().all(|sum| sum.is_finite());
        fits.then(|| array_of(&DataType::Float64, self.sums, self.seen.finish(group_count)))
    }
}
