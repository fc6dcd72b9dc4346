//! Vectorised forms of the common operators. Each gives exactly the row definition's values, or declines with
//! `None`: for types it does not cover, and for a batch in which some row might fail.
//!
//! Kernels compute on NULL slots too, which may hold any bits, so they must not panic on any number.

pub(crate) mod arithmetic;
mod cast;
mod compare;
mod like;
mod logic;
pub(crate) mod narrow;
pub(crate) mod strings;
pub(crate) mod temporal;

use std::borrow::Cow;

use arrow_array::{ArrayRef, make_array, new_null_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use coppice_types::{Value, repeat_value};

use crate::function::Call;
use crate::{Expr, Op, Settings, Vector};

/// One operator and its evaluated arguments, of which at least one is an array.
pub(crate) struct Batch<'a> {
    pub expr: &'a Expr,
    pub args: &'a [Vector],
    pub rows: usize,
    pub settings: &'a Settings,
}

/// An argument as the numbers that store it.
enum Lane<T: ArrowNativeType> {
    Constant(T),
    Values(ScalarBuffer<T>),
}

impl Batch<'_> {
    pub fn run(&self) -> Option<ArrayRef> {
        let has_null_argument = self.args.iter().any(|arg| matches!(arg, Vector::Constant(Value::Null)));
        match self.expr.op() {
            Op::And | Op::Or | Op::Not | Op::IsNull => logic::connective(self),
            Op::Compare(comparison) => logic::compare(self, *comparison, 1).map(logic::shared),
            Op::InList => logic::in_list(self),
            Op::Case | Op::Coalesce => logic::choose(self),
            Op::Cast => cast::cast(self),
            Op::Like { escape } => like::like(self, *escape),
            Op::Call(function) if has_null_argument && function.passes_nulls_on() => {
                Some(new_null_array(&self.expr.ty().arrow(), self.rows))
            }
            Op::Call(function) => function.kernel?(self),
            _ => None,
        }
    }

    fn arg_scale(&self, index: usize) -> u8 {
        self.expr.args()[index].ty().scale()
    }

    fn array(&self, index: usize) -> Option<&ArrayRef> {
        if let Vector::Array(array) = &self.args[index] { Some(array) } else { None }
    }

    fn constant(&self, index: usize) -> Option<&Value> {
        if let Vector::Constant(value) = &self.args[index] { Some(value) } else { None }
    }

    /// An argument as an array, in which a constant is repeated `count` times.
    fn expanded(&self, index: usize, count: usize) -> ArrayRef {
        match &self.args[index] {
            Vector::Array(array) => array.clone(),
            Vector::Constant(value) => repeat_value(value, self.expr.args()[index].ty(), count),
        }
    }

    /// `None` unless the argument is stored in numbers as wide as `T`.
    fn values<T: ArrowNativeType>(&self, index: usize) -> Option<ScalarBuffer<T>> {
        let data = self.expanded(index, 1).to_data();
        let is_as_wide = data.data_type().primitive_width() == Some(size_of::<T>());
        is_as_wide.then(|| ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()))
    }

    fn lane<T: ArrowNativeType>(&self, index: usize) -> Option<Lane<T>> {
        let values = self.values(index)?;
        Some(if self.array(index).is_some() { Lane::Values(values) } else { Lane::Constant(values[0]) })
    }

    /// The rows in which some argument is NULL.
    fn nulls(&self) -> Option<NullBuffer> {
        let arrays = (0..self.args.len()).filter_map(|index| self.array(index));
        arrays.fold(None, |nulls, array| NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref()))
    }

    /// The result, from the numbers that store it.
    fn finish<T: ArrowNativeType>(
        &self,
        values: impl Into<ScalarBuffer<T>>,
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        let data = ArrayData::builder(self.expr.ty().arrow()).len(self.rows).add_buffer(Buffer::from(values.into()));
        data.nulls(nulls).build().ok().map(make_array)
    }

    /// Applies a function that cannot fail to the argument at `index`, which is the only array.
    pub fn map<T: ArrowNativeType, R: ArrowNativeType>(
        &self,
        index: usize,
        compute: impl Fn(T) -> R,
    ) -> Option<ArrayRef> {
        let values = self.array(index).and_then(|_| self.values::<T>(index))?;
        self.finish(coppice_simd::mapped(&values, compute), self.nulls())
    }

    /// `compute` also says whether the row definition must decide.
    fn try_map<T: ArrowNativeType, R: ArrowNativeType>(
        &self,
        index: usize,
        compute: impl Fn(T) -> (R, bool),
    ) -> Option<ArrayRef> {
        let values = self.array(index).and_then(|_| self.values::<T>(index))?;
        self.finish(unless_declined(values.iter().map(|value| compute(*value)))?, self.nulls())
    }

    /// As `try_map`, for the first two arguments.
    fn zip<A: ArrowNativeType, B: ArrowNativeType, R: ArrowNativeType>(
        &self,
        nulls: Option<NullBuffer>,
        compute: impl Fn(A, B) -> (R, bool),
    ) -> Option<ArrayRef> {
        let results = match (self.lane::<A>(0)?, self.lane::<B>(1)?) {
            (Lane::Values(left), Lane::Values(right)) => {
                unless_declined(left.iter().zip(right.iter()).map(|(left, right)| compute(*left, *right)))
            }
            (Lane::Values(left), Lane::Constant(right)) => {
                unless_declined(left.iter().map(|left| compute(*left, right)))
            }
            (Lane::Constant(left), Lane::Values(right)) => {
                unless_declined(right.iter().map(|right| compute(left, *right)))
            }
            (Lane::Constant(_), Lane::Constant(_)) => None,
        };
        self.finish(results?, nulls)
    }

    /// Lends `run` a call with the constant arguments, if all but the one at `varying` are constant.
    pub fn with_constants<R>(&self, varying: usize, run: impl FnOnce(&Call<'_>) -> Option<R>) -> Option<R> {
        let value = |index| {
            if index == varying { Some(Cow::Owned(Value::Null)) } else { self.constant(index).map(Cow::Borrowed) }
        };
        let values: Vec<_> = (0..self.args.len()).map(value).collect::<Option<_>>()?;
        run(&Call { expr: self.expr, values: &values, settings: self.settings })
    }
}

/// Looks at the flags only after the loop, which so has no branch.
#[inline]
fn unless_declined<R: ArrowNativeType>(results: impl Iterator<Item = (R, bool)>) -> Option<Vec<R>> {
    let mut is_declined = false;
    let values = results.map(|(value, declines)| {
        is_declined |= declines;
        value
    });
    let values = values.collect();
    (!is_declined).then_some(values)
}
