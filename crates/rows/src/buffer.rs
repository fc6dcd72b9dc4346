//! A small result, held as rows.

use coppice_types::Value;

/// Rows of one width, end to end.
#[derive(Clone, Debug, Default)]
pub struct RowBuffer {
    values: Vec<Value>,
    width: usize,
    count: usize,
}

impl RowBuffer {
    pub fn push(&mut self, row: impl IntoIterator<Item = Value>) {
        let before = self.values.len();
        self.values.extend(row);
        self.width = self.values.len() - before;
        self.count += 1;
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn row(&self, index: usize) -> &[Value] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn row_mut(&mut self, index: usize) -> &mut [Value] {
        &mut self.values[index * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[Value]> {
        (0..self.count).map(|index| self.row(index))
    }
}

impl<R: IntoIterator<Item = Value>> FromIterator<R> for RowBuffer {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut buffer = Self::default();
        rows.into_iter().for_each(|row| buffer.push(row));
        buffer
    }
}
