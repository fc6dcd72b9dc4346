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
use crate::layout::{Class, ColumnLayout};
use crate::stream::{HeldPages, PageSource, Stream, StreamRead};

/// A dictionary is decoded whole once a reader has been asked for one row for every this many entries.
const ENTRIES_PER_SPARSE_ROW: usize = 4;
/// Testing this many codes in a row costs about as much as picking out and testing one value.
const CODES_PER_SPARSE_ROW: usize = 40;

pub struct ColumnReader<S: PageSource> {
    layout: Arc<ColumnLayout>,
    source: S,
    output: Output,
    row_pages: HeldPages,
    dictionary: Option<DictionaryCursor>,
    keeps_pages: bool,
}

impl<S: PageSource> ColumnReader<S> {
    /// Fails if the stored values are of another kind than `data_type`, or do not fit it.
    pub fn new(layout: Arc<ColumnLayout>, source: S, data_type: DataType) -> Result<Self> {
        let output = Output::new(&layout.class, data_type)?;
        let row_pages = HeldPages::new(&layout.rows);
        let dictionary = layout.dictionary.as_ref().map(DictionaryCursor::new);
        Ok(Self { layout, source, output, row_pages, dictionary, keeps_pages: false })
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

    /// From now on strings may have any bytes, so long as they have the right lengths, which saves decoding them.
    pub fn want_only_lengths(&mut self) {
        self.output.blanks_strings = true;
    }

    /// Holds every page that it fetches, rather than only those at and after the last read.
    pub fn keep_pages(&mut self) {
        self.keeps_pages = true;
    }

    /// Which of all the rows pass `test`, which returns one bit for each value it is given. It is given the column's
    /// dictionary, or every integer between the column's bounds, and then a NULL if there is one.
    ///
    /// `None` if testing the `wanted_rows` themselves would be quicker.
    pub fn filter_distinct(
        &mut self,
        wanted_rows: usize,
        test: &dyn Fn(&ArrayRef) -> Result<BooleanBuffer>,
    ) -> Result<Option<BooleanBuffer>> {
        let (layout, source, output) = (&*self.layout, &self.source, &self.output);
        let rows = 0..layout.row_count();
        if wanted_rows * CODES_PER_SPARSE_ROW < rows.len() || !layout.large_values.is_empty() {
            return Ok(None);
        }
        let distinct = match (&mut self.dictionary, &layout.class) {
            (Some(dictionary), _) if dictionary.entry_count <= 2 * wanted_rows => {
                dictionary.whole(layout, source, output)?.clone()
            }
            // Numbers count from zero, so they serve as codes.
            (None, Class::Integer(domain)) if domain.span < (wanted_rows.min(rows.len()) / 4) as u64 => {
                output.every_value(domain)
            }
            _ => return Ok(None),
        };
        let distinct = output.array(distinct);
        let passing = test(&distinct)?;
        assert_eq!(passing.len(), distinct.len(), "a test returns one bit for each value");
        let null_passes = if layout.has_nulls { Some(test(&output.null())?.value(0)) } else { None };
        let verdicts = Verdicts::new(&passing, null_passes);
        if let Some(passes) = verdicts.unanimous() {
            return Ok(Some(uniform(passes, rows.len())));
        }
        let read = StreamRead { source, stream: &layout.rows, held: &mut self.row_pages, rows, selection: None };
        let (codes, nulls) = read.numbers(Scale::identity())?;
        verdicts.apply(&codes, nulls).map(Some)
    }

    fn advance_to(&mut self, rows: &Range<usize>) -> Result<()> {
        let row_count = self.layout.row_count();
        if rows.start.max(rows.end) > row_count {
            return Err(CodecError::RowOutOfRange { row: rows.start.max(rows.end) - 1, row_count });
        }
        if !self.keeps_pages {
            self.row_pages.release_before(&self.layout.rows, rows.start);
        }
        Ok(())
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
        let mut selection = BooleanBufferBuilder::new(self.entry_count);
        selection.append_n(self.entry_count, false);
        codes.iter().for_each(|&code| selection.set_bit(code.into(), true));
        let (selection, mut in_use) = (selection.finish(), 0);
        let words = selection.bit_chunks().iter_padded().map(|word| {
            in_use += word.count_ones();
            (word, in_use)
        });
        let words: Vec<_> = words.collect();
        for code in &mut codes {
            let (word, in_use_to_its_end) = words[usize::from(*code) / 64];
            *code = (in_use_to_its_end - (word >> (*code % 64)).count_ones()) as u16;
        }
        output.gather(&self.decode(layout, source, output, Some(&selection))?, &codes, nulls)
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
