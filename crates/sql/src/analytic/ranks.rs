//! Which row groups of a table can hold the rows at some ranks of a sort, judged by the bounds of its first key.

use std::cmp::Ordering;
use std::ops::Range;

use coppice_dialect::plan::SortKey;
use coppice_table::Statistics;
use coppice_types::Value;

/// The groups to read, and the ranks that the wanted rows have among theirs.
pub(super) struct Narrowed {
    pub parts: Vec<usize>,
    pub ranks: Range<usize>,
}

/// No live row of the group sorts before `first` or after `last`.
struct Span<'a> {
    first: &'a Value,
    last: &'a Value,
    row_count: usize,
}

/// Each of `parts` is a group's statistics and its number of live rows. `None` if a bound is unknown.
pub(super) fn narrow_to_ranks(parts: &[(Statistics, usize)], key: &SortKey, ranks: &Range<usize>) -> Option<Narrowed> {
    let order = |left: &Value, right: &Value| match (left.is_null(), right.is_null()) {
        (false, false) if key.descending => right.cmp(left),
        (false, false) => left.cmp(right),
        (left, right) if key.nulls_first => right.cmp(&left),
        (left, right) => left.cmp(&right),
    };
    let mut spans = Vec::new();
    for (statistics, row_count) in parts {
        let mut values = Vec::from_iter((statistics.null_count > 0).then_some(&Value::Null));
        if statistics.null_count < statistics.row_count {
            values.extend([statistics.min.as_ref()?, statistics.max.as_ref()?]);
        }
        values.sort_by(|left, right| order(left, right));
        spans.push(Span { first: values.first()?, last: values.last()?, row_count: *row_count });
    }
    // Were all the rows of each group at one of its ends, this would be the key at `rank`.
    let key_at = |rank: usize, at_last: bool| {
        let mut ends: Vec<_> =
            spans.iter().map(|span| (if at_last { span.last } else { span.first }, span.row_count)).collect();
        ends.sort_by(|left, right| order(left.0, right.0));
        let mut rows = 0;
        ends.into_iter().find_map(|(value, row_count)| {
            rows += row_count;
            (rows > rank).then_some(value)
        })
    };
    let (earliest, latest) = (key_at(ranks.start, false), key_at(ranks.end - 1, true));
    let (mut kept, mut rows_before) = (Vec::new(), 0);
    for (part, span) in spans.iter().enumerate() {
        if earliest.is_none_or(|earliest| order(span.last, earliest) == Ordering::Less) {
            rows_before += span.row_count;
        } else if latest.is_none_or(|latest| order(span.first, latest) != Ordering::Greater) {
            kept.push(part);
        }
    }
    Some(Narrowed { parts: kept, ranks: ranks.start - rows_before..ranks.end - rows_before })
}
