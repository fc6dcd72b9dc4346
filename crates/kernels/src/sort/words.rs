//! Sorts entries: not at all if they are in order, by quicksort if few, and otherwise by radix from the top.

use std::ops::Range;

use rayon::prelude::*;

use super::{overlap, relative};
use crate::columns::TASK_ROWS;

const QUICKSORT_ENTRIES_MAX: usize = 512;
/// More buckets than this would miss the cache at each write.
const RADIX_BITS_MAX: u32 = 11;

/// Puts the right entries in a range that covers the `wanted` ranks and cuts no tie, and returns that range. The
/// others may be overwritten. Entries with equal digits must come in order of their low `row_bits`.
#[inline]
pub(super) fn sort(entries: &mut [u64], row_bits: u32, wanted: Range<usize>) -> Range<usize> {
    if entries.len() <= QUICKSORT_ENTRIES_MAX {
        entries.sort_unstable();
        return 0..entries.len();
    }
    if entries.is_sorted() { 0..entries.len() } else { radix_sort(entries, row_bits, wanted) }
}

fn radix_sort(entries: &mut [u64], row_bits: u32, wanted: Range<usize>) -> Range<usize> {
    let length = entries.len();
    let task_count = (length / (2 * TASK_ROWS)).clamp(1, 4 * rayon::current_num_threads());
    let chunks = || entries.par_chunks(length.div_ceil(task_count));
    let differing = chunks().map(|chunk| chunk.iter().fold(0, |bits, entry| bits | (entry ^ entries[0])));
    // The entries are out of order, so their digits differ.
    let top = differing.reduce(|| 0, |left, right| left | right).ilog2() + 1;
    let shift = top.saturating_sub((length / 8).ilog2().min(RADIX_BITS_MAX)).max(row_bits);
    let bucket_count = 1 << (top - shift);
    let bucket_of = move |entry: u64| (entry >> shift) as usize & (bucket_count - 1);
    let count = |chunk: &[u64]| {
        let mut counts = vec![0u32; bucket_count];
        chunk.iter().for_each(|entry| counts[bucket_of(*entry)] += 1);
        counts
    };
    let counts: Vec<_> = chunks().map(count).collect();

    let (mut buckets, mut end) = (Vec::new(), 0);
    for bucket in 0..bucket_count {
        let range = end..end + counts.iter().map(|counts| counts[bucket] as usize).sum::<usize>();
        end = range.end;
        if !range.is_empty() && overlap(&range, &wanted) {
            buckets.push((bucket, range));
        }
    }
    let kept = buckets[0].1.start..buckets[buckets.len() - 1].1.end;

    let mut moved = vec![0; kept.len()];
    let mut slots: Vec<Vec<_>> = counts.iter().map(|_| (0..bucket_count).map(|_| [].iter_mut()).collect()).collect();
    let mut rest = &mut moved[..];
    for (bucket, _) in &buckets {
        for (slots, counts) in slots.iter_mut().zip(&counts) {
            slots[*bucket] = rest.split_off_mut(..counts[*bucket] as usize).unwrap_or_default().iter_mut();
        }
    }
    chunks().zip(slots).for_each(|(chunk, mut slots)| {
        for entry in chunk {
            if let Some(slot) = slots[bucket_of(*entry)].next() {
                *slot = *entry;
            }
        }
    });

    let mut rest = &mut entries[kept.clone()];
    let targets: Vec<_> = buckets.iter().filter_map(|(_, range)| rest.split_off_mut(..range.len())).collect();
    let finish = |(target, (_, range)): (&mut [u64], &(usize, Range<usize>))| {
        target.copy_from_slice(&moved[relative(range, kept.start)]);
        let sorted = sort(target, row_bits, relative(&wanted, range.start));
        range.start + sorted.start..range.start + sorted.end
    };
    let buckets_per_task = if kept.len() > TASK_ROWS { 1 } else { buckets.len() };
    let sorted = targets.into_par_iter().zip(&buckets).with_min_len(buckets_per_task).map(finish);
    sorted.reduce_with(|first, last| first.start..last.end).unwrap_or(kept)
}
