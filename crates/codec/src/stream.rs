//! A stream is a sequence of values or dictionary codes, cut into pages. This is its directory, and a cursor that
//! fetches the pages which hold selected rows.

use std::ops::Range;

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};

use crate::Page;
use crate::error::{CodecError, Result, ensure};
use crate::input::{Input, put_count};
use crate::lanes::{Lane, Scale};
use crate::page::{NumberPage, OpenPage, WrittenPage};
use crate::selection::{NullCollector, Picked};

/// A stream of one page up to this size is kept in the head.
const INLINE_BYTES_MAX: usize = 512;
/// A scan that wants every row fetches at least this many pages at once, so that they decompress interleaved.
const READ_AHEAD_PAGES: usize = 4;

const WRONG_PAGE_COUNT: &str = "a column's pages do not match its head";

/// Where the pages and large values of one column come from. A damaged head may ask for one that does not exist,
/// which must be an error.
pub trait PageSource {
    /// Adjacent pages, in one read.
    fn pages(&self, range: Range<usize>) -> Result<Vec<Page>>;

    fn large_value(&self, index: usize) -> Result<Buffer>;

    /// One page, for direct access. A source with a cache overrides this, so that a hit allocates nothing.
    fn page(&self, index: usize) -> Result<Page> {
        self.pages(index..index + 1)?.pop().ok_or(CodecError::Damaged(WRONG_PAGE_COUNT))
    }
}

impl<S: PageSource + ?Sized> PageSource for &S {
    fn pages(&self, range: Range<usize>) -> Result<Vec<Page>> {
        (**self).pages(range)
    }

    fn large_value(&self, index: usize) -> Result<Buffer> {
        (**self).large_value(index)
    }

    fn page(&self, index: usize) -> Result<Page> {
        (**self).page(index)
    }
}

#[derive(Debug)]
pub(crate) struct Stream {
    /// The first row of each page, then the row count.
    starts: Vec<u32>,
    /// The index of this stream's first page among the column's.
    first_page: usize,
    inline: Option<Page>,
}

impl Stream {
    /// Writes the directory to `head`, and moves the pages to `head` or `pages`.
    pub fn write(written: Vec<WrittenPage>, head: &mut Vec<u8>, pages: &mut Vec<Vec<u8>>) {
        match &written[..] {
            [] => head.extend([0, 0]),
            [page] if page.bytes.len() <= INLINE_BYTES_MAX => {
                head.push(0);
                put_count(head, page.bytes.len());
                head.extend(&page.bytes);
            }
            [earlier @ .., _] => {
                put_count(head, written.len());
                earlier.iter().for_each(|page| put_count(head, page.row_count));
                pages.extend(written.into_iter().map(|page| page.bytes));
            }
        }
    }

    pub fn parse(input: &mut Input, row_count: usize, first_page: usize) -> Result<Self> {
        let page_count = input.count(row_count)?;
        let mut inline = None;
        if page_count == 0 {
            let size = input.count(input.0.len())?;
            inline = Some(Buffer::from_vec(input.bytes(size)?.to_vec()));
        }
        let (mut starts, mut start) = (vec![0], 0);
        for _ in 1..page_count {
            let rows = input.count(row_count - start - 1)?;
            ensure(rows > 0, "a page has no rows")?;
            start += rows;
            starts.push(start as u32);
        }
        starts.push(row_count as u32);
        Ok(Self { starts, first_page, inline })
    }

    pub fn row_count(&self) -> usize {
        self.starts[self.page_count()] as usize
    }

    /// The index that follows this stream's pages among the column's.
    pub fn end_page(&self) -> usize {
        self.first_page + if self.inline.is_some() { 0 } else { self.page_count() }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(&self.starts[..]) + self.inline.as_ref().map_or(0, Buffer::len)
    }

    fn page_count(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    fn page_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start as usize <= row) - 1
    }

    #[inline]
    fn rows_of(&self, page: usize) -> Range<usize> {
        self.starts[page] as usize..self.starts[page + 1] as usize
    }

    /// Calls `read` with the page that holds `row`, and the row's position in it.
    #[inline]
    pub fn with_row<R>(
        &self,
        source: &dyn PageSource,
        row: usize,
        read: impl FnOnce(&OpenPage, usize) -> Result<R>,
    ) -> Result<R> {
        let index = self.page_of(row);
        let fetched;
        let page = match &self.inline {
            Some(page) => page,
            None => {
                fetched = source.page(self.first_page + index)?;
                &fetched
            }
        };
        let rows = self.rows_of(index);
        read(&OpenPage::parse(page, rows.len())?, row - rows.start)
    }
}

/// The pages of one stream that a reader holds between calls.
pub(crate) struct HeldPages {
    pages: Vec<Option<Page>>,
    /// Where the last call ended, if it wanted every row.
    scanned_to: Option<usize>,
}

impl HeldPages {
    pub fn new(stream: &Stream) -> Self {
        Self { pages: vec![stream.inline.clone(); stream.page_count()], scanned_to: None }
    }

    /// Lets go of the pages that end at or before `row`.
    pub fn release_before(&mut self, stream: &Stream, row: usize) {
        if stream.inline.is_none() {
            self.pages[..stream.page_of(row)].fill(None);
        }
    }
}

/// One read of some rows of a stream.
pub(crate) struct StreamRead<'a> {
    pub source: &'a dyn PageSource,
    pub stream: &'a Stream,
    pub held: &'a mut HeldPages,
    pub rows: Range<usize>,
    pub selection: Option<&'a BooleanBuffer>,
}

impl StreamRead<'_> {
    pub fn numbers<T: Lane>(self, scale: Scale<T>) -> Result<(Vec<T>, Option<NullBuffer>)> {
        // Runs write a little past their end.
        let mut values = Vec::with_capacity(self.room() + 8);
        let nulls = self.visit(|_, page, picked| NumberPage::parse(page)?.decode(picked, scale, &mut values))?;
        Ok((values, nulls))
    }

    /// How many values to reserve. A dense selection decodes all rows before it drops some.
    pub fn room(&self) -> usize {
        self.selection.map_or(usize::MAX, |selection| selection.count_set_bits() * 6).min(self.rows.len())
    }

    /// Calls `decode` for each page with a selected row, and returns the NULLs of those rows.
    pub fn visit(
        mut self,
        mut decode: impl FnMut(&Page, &OpenPage, &Picked) -> Result<()>,
    ) -> Result<Option<NullBuffer>> {
        let wanted = self.wanted_pages();
        for adjacent in wanted.chunk_by(|left, right| left.0 + 1 == right.0) {
            self.fetch(adjacent[0].0..adjacent[0].0 + adjacent.len())?;
        }
        self.held.scanned_to = self.selection.is_none().then_some(self.rows.end);
        let mut nulls = NullCollector::default();
        for (index, picked) in &wanted {
            let bytes = self.held.pages[*index].as_ref().expect("wanted pages were fetched");
            let page = OpenPage::parse(bytes, self.stream.rows_of(*index).len())?;
            nulls.append(page.validity, picked);
            decode(bytes, &page, picked)?;
        }
        Ok(nulls.finish())
    }

    fn wanted_pages(&self) -> Vec<(usize, Picked)> {
        if self.rows.is_empty() {
            return Vec::new();
        }
        let pages = self.stream.page_of(self.rows.start)..=self.stream.page_of(self.rows.end - 1);
        let pick = |index| {
            let page = self.stream.rows_of(index);
            let (start, end) = (page.start.max(self.rows.start), page.end.min(self.rows.end));
            let mask = self.selection.map(|selection| selection.slice(start - self.rows.start, end - start));
            Some((index, Picked::new(start - page.start..end - page.start, mask)?))
        };
        pages.filter_map(pick).collect()
    }

    fn fetch(&mut self, wanted: Range<usize>) -> Result<()> {
        let pages = &mut self.held.pages;
        let is_scan = self.selection.is_none() && self.held.scanned_to == Some(self.rows.start);
        while let Some(start) = wanted.clone().find(|&index| pages[index].is_none()) {
            let limit = if is_scan { wanted.end.max(start + READ_AHEAD_PAGES).min(pages.len()) } else { wanted.end };
            let end = (start..limit).find(|&index| pages[index].is_some()).unwrap_or(limit);
            let fetched = self.source.pages(self.stream.first_page + start..self.stream.first_page + end)?;
            ensure(fetched.len() == end - start, WRONG_PAGE_COUNT)?;
            pages[start..end].iter_mut().zip(fetched).for_each(|(slot, page)| *slot = Some(page));
        }
        Ok(())
    }
}
