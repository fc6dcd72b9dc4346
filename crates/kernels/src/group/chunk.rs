//! Rows put in the order of their keys' hashes, so that each partition of the keys is one slice.

use std::ops::Range;

use arrow_array::UInt32Array;
use arrow_schema::ArrowError;
use coppice_simd::mapped;

use super::Rows;
use super::keys::hash_rows;

pub const PARTITION_COUNT: usize = 256;

pub struct Chunk {
    rows: Rows,
    /// Where each partition starts, and where the last one ends.
    starts: Vec<u32>,
    memory_bytes: usize,
}

impl Chunk {
    pub fn new(rows: &Rows, key_count: usize) -> Result<Self, ArrowError> {
        let partitions = mapped(&hash_rows(&rows.columns[..key_count], rows.count), |hash| (hash >> 56) as u8);
        let mut next = [0; PARTITION_COUNT];
        partitions.iter().for_each(|partition| next[usize::from(*partition)] += 1);
        let mut starts = vec![0];
        for (partition, next) in next.iter_mut().enumerate() {
            starts.push(starts[partition] + *next);
            *next = starts[partition];
        }
        let mut order = vec![0; rows.count];
        for (row, partition) in partitions.into_iter().enumerate() {
            let next = &mut next[usize::from(partition)];
            order[*next as usize] = row as u32;
            *next += 1;
        }
        let columns = arrow_select::take::take_arrays(&rows.columns, &UInt32Array::from(order), None)?;
        let rows = Rows { columns, ..*rows };
        // The strings of input may be a small part of their buffers.
        let rows = if rows.are_reduced { rows } else { rows.compacted() };
        Ok(Self { memory_bytes: rows.memory_bytes(), rows, starts })
    }

    /// `None` if it has no rows there.
    pub fn partitions(&self, partitions: Range<usize>) -> Option<Rows> {
        let (start, end) = (self.starts[partitions.start] as usize, self.starts[partitions.end] as usize);
        (start < end).then(|| self.rows.slice(start, end - start))
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn row_count(&self) -> usize {
        self.rows.count
    }
}
