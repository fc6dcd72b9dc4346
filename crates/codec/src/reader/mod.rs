//! One scan's cursor over a column: decodes ranges of rows to Arrow, and filters on dictionaries.

mod output;
mod verdicts;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_schema::DataType;

use self::output::{Output, Values, check_codes};
use self::verdicts::{Verdicts, uniform};
use crate::error::{CodecError, Result};
use crate::lanes::Scale;
use crate::layout::ColumnLayout;
use crate::stream::{HeldPages, PageSource, Stream, StreamRead};

/// A dictionary is decoded whole once a reader has been asked for one row for every this many entries.
const ENTRIES_PER_SPARSE_ROW: usize = 16;

pub struct ColumnReader<S: PageSource> {
    layout: Arc<ColumnLayout>,
    source: S,
    output: Output,
    row_pages: HeldPages,
    dictionary: Option<DictionaryCursor>,
    verdicts: Option<Verdicts>,
}

impl<S: PageSource> ColumnReader<S> {
    /// Fails if the stored values are of another kind than `data_type`, or do not fit it.
    pub fn new(layout: Arc<ColumnLayout>, source: S, data_type: DataType) -> Result<Self> {
        let output = Output::new(&layout.class, data_type)?;
        let row_pages = HeldPages::new(&layout.rows);
        let dictionary = layout.dictionary.as_ref().map(DictionaryCursor::new);
        Ok(Self { layout, source, output, row_pages, dictionary, verdicts: None })
    }

    /// The selected rows of `rows`. Pages with no selected row are not read.
    ///
    /// # Panics
    /// If `selection` is not as long as `rows`.
    pub fn read(&mut self, rows: Range<usize>, selection: Option<&BooleanBuffer>) -> Result<ArrayRef> {
        assert!(selection.is_none_or(|selection| selection.len() == rows.len()), "one bit for each row");
        self.advance_to(&rows)?;
        let (layout, source, output) = (&*self.layout, &self.source, &self.output);
        let read =
            StreamRead { source, stream: &layout.rows, held: &mut self.row_pages, rows: rows.clone(), selection };
        let mut values = match &mut self.dictionary {
            None => output.decode(layout, read)?,
            Some(dictionary) => {
                let (codes, nulls) = read.numbers(Scale::identity())?;
                dictionary.look_up(layout, source, output, codes, nulls)?
            }
        };
        let large = self.large_values(rows, selection)?;
        if !large.is_empty() {
            values = output.insert_large(values, large)?;
        }
        Ok(output.array(values))
    }

    /// Which rows of `rows` pass `test`, which returns one bit for each value it is given.
    ///
    /// For dictionary or constant data, `test` sees the distinct values, and a NULL if there is one, only once for
    /// each reader. So use one reader with one test.
    pub fn filter(
        &mut self,
        rows: Range<usize>,
        test: &dyn Fn(&ArrayRef) -> Result<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        self.advance_to(&rows)?;
        if rows.is_empty() {
            return Ok(uniform(false, 0));
        }
        if self.verdicts.is_none() {
            self.verdicts = self.test_distinct_values(test)?;
        }
        let Some(verdicts) = &self.verdicts else { return test(&self.read(rows, None)?) };
        if let Some(passes) = verdicts.unanimous() {
            return Ok(uniform(passes, rows.len()));
        }
        // The numbers of a constant column are all zero, so they serve as codes.
        let (source, stream) = (&self.source, &self.layout.rows);
        let read = StreamRead { source, stream, held: &mut self.row_pages, rows, selection: None };
        let (codes, nulls) = read.numbers(Scale::identity())?;
        verdicts.apply(&codes, nulls)
    }

    fn advance_to(&mut self, rows: &Range<usize>) -> Result<()> {
        let row_count = self.layout.row_count();
        if rows.start.max(rows.end) > row_count {
            return Err(CodecError::RowOutOfRange { row: rows.start.max(rows.end) - 1, row_count });
        }
        self.row_pages.release_before(&self.layout.rows, rows.start);
        Ok(())
    }

    fn test_distinct_values(&mut self, test: &dyn Fn(&ArrayRef) -> Result<BooleanBuffer>) -> Result<Option<Verdicts>> {
        let layout = self.layout.clone();
        let distinct = match &mut self.dictionary {
            Some(dictionary) if layout.large_values.is_empty() => {
                self.output.array(dictionary.whole(&layout, &self.source, &self.output)?.clone())
            }
            None if layout.class.domain().is_some_and(|domain| domain.span == 0) => {
                let all = self.read(0..if layout.has_nulls { layout.row_count() } else { 1 }, None)?;
                let first_valid = all.nulls().and_then(|nulls| nulls.valid_indices().next());
                all.slice(first_valid.unwrap_or(0), 1)
            }
            _ => return Ok(None),
        };
        let passing = test(&distinct)?;
        assert_eq!(passing.len(), distinct.len(), "a test returns one bit for each value");
        let null_passes = if layout.has_nulls { Some(test(&self.output.null())?.value(0)) } else { None };
        Ok(Some(Verdicts::new(&passing, null_passes)))
    }

    /// The selected large values, each with its position among the selected rows.
    fn large_values(&self, rows: Range<usize>, selection: Option<&BooleanBuffer>) -> Result<Vec<(usize, Buffer)>> {
        let all = &self.layout.large_values;
        let first = all.partition_point(|large| large.row < rows.start);
        let (mut found, mut counted_to, mut position) = (Vec::new(), 0, 0);
        for (index, large) in all.iter().enumerate().skip(first).take_while(|(_, large)| large.row < rows.end) {
            let offset = large.row - rows.start;
            if selection.is_none_or(|selection| selection.value(offset)) {
                let gap = offset - counted_to;
                position += selection.map_or(gap, |selection| selection.slice(counted_to, gap).count_set_bits());
                counted_to = offset;
                found.push((position, self.layout.large_value(&self.source, index)?));
            }
        }
        Ok(found)
    }
}

/// Decodes a dictionary: only the entries in use while few rows are read, and otherwise all of it, once.
struct DictionaryCursor {
    pages: HeldPages,
    entry_count: usize,
    rows_served: usize,
    whole: Option<Values>,
}

impl DictionaryCursor {
    fn new(stream: &Stream) -> Self {
        Self { pages: HeldPages::new(stream), entry_count: stream.row_count(), rows_served: 0, whole: None }
    }

    fn look_up(
        &mut self,
        layout: &ColumnLayout,
        source: &dyn PageSource,
        output: &Output,
        mut codes: Vec<u16>,
        nulls: Option<NullBuffer>,
    ) -> Result<Values> {
        self.rows_served += codes.len();
        if self.whole.is_some() || self.rows_served * ENTRIES_PER_SPARSE_ROW >= self.entry_count {
            return output.gather(self.whole(layout, source, output)?, &codes, nulls);
        }
        check_codes(&codes, self.entry_count)?;
        let mut in_use = codes.clone();
        in_use.sort_unstable();
        in_use.dedup();
        let mut selection = BooleanBufferBuilder::new(self.entry_count);
        selection.append_n(self.entry_count, false);
        in_use.iter().for_each(|&code| selection.set_bit(code.into(), true));
        for code in &mut codes {
            *code = in_use.partition_point(|other| other < code) as u16;
        }
        output.gather(&self.decode(layout, source, output, Some(&selection.finish()))?, &codes, nulls)
    }

    fn whole(&mut self, layout: &ColumnLayout, source: &dyn PageSource, output: &Output) -> Result<&Values> {
        let whole = match self.whole.take() {
            Some(whole) => whole,
            None => self.decode(layout, source, output, None)?,
        };
        Ok(self.whole.insert(whole))
    }

    fn decode(
        &mut self,
        layout: &ColumnLayout,
        source: &dyn PageSource,
        output: &Output,
        selection: Option<&BooleanBuffer>,
    ) -> Result<Values> {
        let stream = layout.dictionary.as_ref().expect("a dictionary cursor has a dictionary");
        let read = StreamRead { source, stream, held: &mut self.pages, rows: 0..self.entry_count, selection };
        let entries = output.decode(layout, read)?;
        if selection.is_none() {
            self.pages.release_before(stream, self.entry_count);
        }
        Ok(entries)
    }
}
