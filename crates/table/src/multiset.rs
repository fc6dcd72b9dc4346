//! A keyless table is a multiset: rows are told apart by their contents, through a 128-bit hash.

use std::sync::LazyLock;

use arrow_array::ArrayRef;
use foldhash::HashMap;

use crate::Result;
use crate::keys::Keys;
use crate::read::read_sorted;
use crate::storage::Tree;

pub(crate) type RowHash = u128;

pub(crate) fn hash_rows(columns: &[ArrayRef], row_count: usize) -> Vec<RowHash> {
    // Hashes are never stored. A random seed keeps anyone from making two rows collide.
    static SEED: LazyLock<u64> = LazyLock::new(rand::random);
    Keys::of_columns(columns, row_count).iter().map(|row| xxhash_rust::xxh3::xxh3_128_with_seed(row, *SEED)).collect()
}

/// Visits each row of a keyless tree with its hash and its row number, in the order of arrival.
pub(crate) fn for_each_row(tree: &Tree, mut visit: impl FnMut(RowHash, i64)) -> Result<()> {
    use arrow_array::cast::AsArray;
    for batch in read_sorted(tree) {
        let batch = batch?;
        let (numbers, columns) = batch.columns.split_last().expect("the row number is the last field");
        let numbers = numbers.as_primitive::<arrow_array::types::Int64Type>().values();
        hash_rows(columns, batch.len()).into_iter().zip(numbers).for_each(|(hash, number)| visit(hash, *number));
    }
    Ok(())
}

/// The row numbers of the copies of each wanted row.
pub(crate) fn find_copies(
    tree: &Tree,
    wanted: impl IntoIterator<Item = RowHash>,
) -> Result<HashMap<RowHash, Vec<i64>>> {
    let mut copies: HashMap<_, _> = wanted.into_iter().map(|hash| (hash, Vec::new())).collect();
    if !copies.is_empty() {
        for_each_row(tree, |hash, number| copies.get_mut(&hash).into_iter().for_each(|numbers| numbers.push(number)))?;
    }
    Ok(copies)
}

/// Gives each incoming row the number of an equal stored row that no other has claimed.
pub(crate) struct Claims {
    /// Sorted by hash, whose halves pack tighter than the whole. The first of equal hashes counts their claims.
    rows: Vec<([u64; 2], i64, usize)>,
}

impl Claims {
    pub fn new(tree: &Tree) -> Result<Self> {
        let mut rows = Vec::with_capacity(tree.stored_row_count() as usize);
        for_each_row(tree, |hash, number| rows.push((halves(hash), number, 0)))?;
        rows.sort_unstable();
        Ok(Self { rows })
    }

    pub fn claim(&mut self, hash: RowHash) -> Option<i64> {
        let first = self.rows.partition_point(|row| row.0 < halves(hash));
        let (_, number, _) = *self
            .rows
            .get(first + self.rows.get(first)?.2)
            .filter(|row| row.0 == halves(hash) && self.rows[first].0 == row.0)?;
        self.rows[first].2 += 1;
        Some(number)
    }
}

fn halves(hash: RowHash) -> [u64; 2] {
    [(hash >> 64) as u64, hash as u64]
}
