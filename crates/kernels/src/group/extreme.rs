//! MIN, MAX and ANY_VALUE, which each keep one of a group's values.

use std::cmp::Ordering;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use coppice_simd::{prefetch, vectorised};

use super::accumulate::{Accumulator, Function, Groups, Seen};
use super::strings::{Arena, NO_VIEW, as_bytes, bytes_of, is_string};
use super::{array_of, natives, nulls_of, with_integer};

pub(super) fn accumulator(function: Function, data_type: &DataType) -> Option<Box<dyn Accumulator>> {
    fn numbers<T: ArrowNativeType>(function: Function, data_type: &DataType, min: T, max: T) -> Box<dyn Accumulator> {
        let (worst, data_type) = (if function == Function::Min { max } else { min }, data_type.clone());
        Box::new(Numbers { kept: Vec::new(), is_taken: Vec::new(), seen: Seen::default(), worst, data_type })
    }
    Some(match data_type {
        _ if is_string(data_type) => Box::new(Texts {
            kept: Vec::new(),
            arena: Arena::default(),
            replaced_bytes: 0,
            data_type: data_type.clone(),
        }),
        DataType::Float32 => numbers(function, data_type, f32::NEG_INFINITY, f32::INFINITY),
        DataType::Float64 => numbers(function, data_type, f64::NEG_INFINITY, f64::INFINITY),
        DataType::Decimal128(..) => numbers(function, data_type, i128::MIN, i128::MAX),
        _ => with_integer!(data_type, Native => numbers(function, data_type, Native::MIN, Native::MAX), return None),
    })
}

struct Numbers<T> {
    kept: Vec<T>,
    /// Only for `Function::Any`.
    is_taken: Vec<bool>,
    seen: Seen,
    /// What any value replaces.
    worst: T,
    data_type: DataType,
}

impl<T: ArrowNativeType> Numbers<T> {
    #[inline(always)]
    fn keep(&mut self, array: &dyn Array, groups: Groups, better: impl Fn(T, T) -> T) {
        let (values, nulls) = (natives::<T>(array), nulls_of(array));
        if groups.ids.is_some() || nulls.is_some() {
            return groups.fold(&mut self.kept, &values, nulls.as_ref(), |kept, value| *kept = better(*kept, value));
        }
        self.kept[0] = vectorised(
            #[inline(always)]
            || values.iter().fold(self.kept[0], |kept, value| better(kept, *value)),
        );
    }
}

impl<T: ArrowNativeType> Accumulator for Numbers<T> {
    fn update(&mut self, function: Function, arguments: &[&dyn Array], groups: Groups) {
        let (array, nulls) = (arguments[0], nulls_of(arguments[0]));
        self.kept.resize(groups.group_count, self.worst);
        self.seen.note(groups, nulls.as_ref());
        match function {
            Function::Min => self.keep(array, groups, |kept, value| if value < kept { value } else { kept }),
            Function::Max => self.keep(array, groups, |kept, value| if value > kept { value } else { kept }),
            _ => {
                self.is_taken.resize(groups.group_count, false);
                for (row, value) in natives::<T>(array).iter().enumerate() {
                    let id = groups.id(row);
                    if !self.is_taken[id] && nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                        (self.kept[id], self.is_taken[id]) = (*value, true);
                    }
                }
            }
        }
    }

    fn memory_bytes(&self) -> usize {
        self.kept.capacity() * size_of::<T>() + self.is_taken.capacity()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Option<ArrayRef> {
        self.kept.resize(group_count, self.worst);
        Some(array_of(&self.data_type, self.kept, self.seen.finish(group_count)))
    }
}

/// With more groups most strings will be read, and after a join they lie anywhere, so they are fetched ahead.
const FETCHED_GROUPS_MIN: usize = 256;

struct Texts {
    /// For each group, a view into `arena`, or `NO_VIEW`.
    kept: Vec<u128>,
    arena: Arena,
    /// Of the strings in `arena` that better ones have replaced.
    replaced_bytes: usize,
    data_type: DataType,
}

impl Accumulator for Texts {
    fn update(&mut self, function: Function, arguments: &[&dyn Array], groups: Groups) {
        assert_eq!(*arguments[0].data_type(), self.data_type);
        self.kept.resize(groups.group_count, NO_VIEW);
        let strings = as_bytes(arguments[0]);
        let (buffers, arena, replaced_bytes) = (strings.data_buffers(), &mut self.arena, &mut self.replaced_bytes);
        if self.kept.len() > FETCHED_GROUPS_MIN {
            strings.views().iter().for_each(|view| prefetch(bytes_of(view, buffers).as_ptr()));
        }
        let wanted = if function == Function::Min { Ordering::Less } else { Ordering::Greater };
        groups.fold(&mut self.kept, strings.views(), strings.nulls(), |kept, view| {
            let prefix = |view: u128| ((view >> 32) as u32).swap_bytes();
            let order = || bytes_of(&view, buffers).cmp(bytes_of(kept, arena.blocks()));
            if *kept == NO_VIEW {
                *kept = arena.keep(&view, buffers);
            } else if function != Function::Any && prefix(view).cmp(&prefix(*kept)).then_with(order) == wanted {
                *replaced_bytes += *kept as u32 as usize;
                *kept = arena.keep(&view, buffers);
            }
        });
        if self.replaced_bytes > self.arena.memory_bytes() / 2 + size_of_val(&self.kept[..]) {
            let old = std::mem::take(&mut self.arena);
            for kept in self.kept.iter_mut().filter(|kept| **kept != NO_VIEW) {
                *kept = self.arena.keep(kept, old.blocks());
            }
            self.replaced_bytes = 0;
        }
    }

    fn memory_bytes(&self) -> usize {
        self.kept.capacity() * size_of::<u128>() + self.arena.memory_bytes()
    }

    fn finish(mut self: Box<Self>, group_count: usize) -> Option<ArrayRef> {
        self.kept.resize(group_count, NO_VIEW);
        let nulls = self.kept.contains(&NO_VIEW).then(|| self.kept.iter().map(|kept| *kept != NO_VIEW).collect());
        self.kept.iter_mut().filter(|kept| **kept == NO_VIEW).for_each(|kept| *kept = 0);
        // SAFETY: the views are zero or the arena's, and `update` let through only arrays of this type.
        Some(unsafe { self.arena.into_array(&self.data_type, self.kept, nulls) })
    }
}
