//! Functions that give a part of a string. Positions count characters in text and bytes in binary strings.

use memchr::memmem;

use super::strings::string;
use super::{Entry, Names};
use crate::function::Param::{Integer, String as Str};
use crate::function::{Call, Function, Returns};
use crate::kernels::strings as kernels;
use crate::{Expr, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TrimSide {
    Leading,
    Trailing,
    Both,
}

/// `$slicer` reads a call's later arguments, and gives the function that cuts the first.
macro_rules! slicing {
    ($name:literal, $params:expr, $slicer:expr) => {
        Function::new($name, $params, Returns::Substring, |call| string(call, $slicer(call)(call.bytes(0))))
            .vectorised(|batch| batch.with_constants(0, |call| kernels::slice(batch, $slicer(call))))
    };
}

/// The first three are in the order of `TrimSide`.
pub(super) static FUNCTIONS: [Function; 7] = [
    slicing!("ltrim", &[Str, Str], trim::<true, false>).optional(1),
    slicing!("rtrim", &[Str, Str], trim::<false, true>).optional(1),
    slicing!("trim", &[Str, Str], trim::<true, true>).optional(1),
    slicing!("left", &[Str, Integer], left),
    slicing!("right", &[Str, Integer], right),
    slicing!("substring", &[Str, Integer, Integer], substring).optional(1),
    slicing!("substring_index", &[Str, Str, Integer], substring_index),
];

pub(super) const NAMES: Names = &[("substr mid", Entry::Alias("substring"))];

impl Expr {
    /// `TRIM(side removed FROM self)`, which without `removed` takes spaces.
    pub fn trim(self, side: TrimSide, removed: Option<Self>) -> Result<Self> {
        FUNCTIONS[side as usize].bind(std::iter::once(self).chain(removed).collect())
    }
}

/// Whether a string's positions are characters or bytes.
#[derive(Clone, Copy)]
pub(super) struct Units {
    is_text: bool,
}

impl Units {
    pub fn of(call: &Call<'_>, index: usize) -> Self {
        Self { is_text: call.arg_type(index).is_text() }
    }

    #[inline]
    pub fn count(self, bytes: &[u8]) -> usize {
        if self.is_text && !bytes.is_ascii() {
            bytes.iter().filter(|byte| **byte as i8 >= -0x40).count()
        } else {
            bytes.len()
        }
    }

    /// The bytes that the first `count` positions take, or all if there are fewer.
    #[inline]
    pub fn head(self, bytes: &[u8], count: usize) -> usize {
        match bytes.get(..count) {
            Some(head) if !self.is_text || head.is_ascii() => count,
            Some(_) => starts(bytes).nth(count).unwrap_or(bytes.len()),
            None => bytes.len(),
        }
    }

    /// Where the last `count` positions start, if there are so many.
    #[inline]
    fn tail(self, bytes: &[u8], count: usize) -> Option<usize> {
        let start = bytes.len().checked_sub(count)?;
        if !self.is_text || bytes[start..].is_ascii() { Some(start) } else { starts(bytes).nth_back(count - 1) }
    }
}

fn starts(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    (0..text.len()).filter(|at| text[*at] & 0xC0 != 0x80)
}

fn left(call: &Call<'_>) -> impl Fn(&[u8]) -> &[u8] + use<> {
    let (units, count) = (Units::of(call, 0), call.int(1).max(0) as usize);
    move |bytes| &bytes[..units.head(bytes, count)]
}

fn right(call: &Call<'_>) -> impl Fn(&[u8]) -> &[u8] + use<> {
    let (units, count) = (Units::of(call, 0), call.int(1).max(0) as usize);
    move |bytes| &bytes[units.tail(bytes, count).unwrap_or(0)..]
}

fn substring(call: &Call<'_>) -> impl Fn(&[u8]) -> &[u8] + use<> {
    let (units, position, count) = (Units::of(call, 0), call.int(1), call.int_or(2, i64::MAX).max(0) as usize);
    move |bytes| {
        let start = match position {
            1 => 0,
            2.. => units.head(bytes, position as usize - 1),
            _ => units.tail(bytes, position.unsigned_abs() as usize).unwrap_or(bytes.len()),
        };
        let rest = &bytes[start..];
        &rest[..units.head(rest, count)]
    }
}

fn substring_index<'a>(call: &Call<'a>) -> impl Fn(&[u8]) -> &[u8] + use<'a> {
    let (delimiter, count) = (memmem::Finder::new(call.bytes(1)), call.int(2));
    move |bytes| match count {
        _ if count == 0 || delimiter.needle().is_empty() => &bytes[..0],
        1.. => &bytes[..delimiter.find_iter(bytes).nth(count as usize - 1).unwrap_or(bytes.len())],
        _ => {
            // MySQL finds the delimiters from the left, which matters where they overlap.
            let skipped = delimiter.find_iter(bytes).count().checked_sub(count.unsigned_abs() as usize);
            let found = skipped.and_then(|skipped| delimiter.find_iter(bytes).nth(skipped));
            &bytes[found.map_or(0, |at| at + delimiter.needle().len())..]
        }
    }
}

fn trim<'a, const LEADING: bool, const TRAILING: bool>(
    call: &Call<'a>,
) -> impl Fn(&[u8]) -> &[u8] + use<'a, LEADING, TRAILING> {
    let removed = if call.count() > 1 { call.bytes(1) } else { b" " };
    move |mut rest| {
        while let Some(shorter) = rest.strip_prefix(removed).filter(|_| LEADING && !removed.is_empty()) {
            rest = shorter;
        }
        while let Some(shorter) = rest.strip_suffix(removed).filter(|_| TRAILING && !removed.is_empty()) {
            rest = shorter;
        }
        rest
    }
}
