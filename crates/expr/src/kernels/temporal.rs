//! Date arithmetic and formatting on arrays.

use arrow_array::ArrayRef;
use coppice_types::SqlType;
use coppice_types::temporal::{self, MICROS_PER_DAY};

use super::{Batch, strings};
use crate::function::Call;

/// Adds the lengths in argument 1, times the sign in argument 2, to dates or datetimes.
pub(crate) fn shift(batch: &Batch<'_>, add: impl Fn(i64, i64) -> Option<i64>) -> Option<ArrayRef> {
    let sign = batch.constant(2)?.as_integer()? as i64;
    let shifted = |start: i64, length: i64| {
        let end = add(start, length.saturating_mul(sign)).filter(|end| temporal::datetime_in_range(*end));
        (end.unwrap_or(0), end.is_none())
    };
    match batch.expr.ty() {
        SqlType::DateTime(_) => batch.zip(batch.nulls(), shifted),
        SqlType::Date => batch.zip(batch.nulls(), |days: i32, length| {
            let (end, overflows) = shifted(i64::from(days).wrapping_mul(MICROS_PER_DAY), length);
            (temporal::split_datetime(end).0, overflows)
        }),
        _ => None,
    }
}

/// Combines two signed 64-bit arguments into a BIGINT.
pub(crate) fn combine(batch: &Batch<'_>, compute: impl Fn(i64, i64) -> i64) -> Option<ArrayRef> {
    let is_signed = batch.expr.args().iter().all(|arg| !arg.ty().is_unsigned());
    is_signed.then(|| batch.zip(batch.nulls(), |left, right| (compute(left, right), false)))?
}

/// Maps dates to BIGINTs, by options that `read` takes from the constant arguments.
pub(crate) fn map_dates<T: Copy>(
    batch: &Batch<'_>,
    read: fn(&Call<'_>) -> T,
    compute: impl Fn(T, i32) -> i32,
) -> Option<ArrayRef> {
    let options = batch.with_constants(0, |call| Some(read(call)))?;
    batch.map(0, |days| i64::from(compute(options, days)))
}

/// Writes datetimes in a constant format.
pub(crate) fn format(batch: &Batch<'_>, write: impl Fn(i64, &[u8], &mut Vec<u8>) -> Option<()>) -> Option<ArrayRef> {
    let (format, datetimes) = (batch.constant(1)?.as_bytes()?, batch.values::<i64>(0)?);
    strings::build(batch, |row, out| write(datetimes[row], format, out))
}
