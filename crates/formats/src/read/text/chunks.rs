//! Text in chunks of whole rows that can be parsed apart.

use std::io::Read;

use crate::ReadError;
use crate::read::ROW_BYTES_MAX;

/// Small enough that a chunk and its cells stay in the processor's cache.
const CHUNK_BYTES: usize = 1 << 19;

pub(super) struct Chunk {
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
}

impl Chunk {
    pub(super) fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_line_ends(&self.bytes[..offset])
    }

    pub(super) fn text(&self) -> Result<&str, ReadError> {
        simdutf8::compat::from_utf8(&self.bytes)
            .map_err(|error| ReadError::NotUtf8 { line: self.line_at(error.valid_up_to()) })
    }
}

/// Says how many bytes of a chunk are whole rows. The flag tells that the file ends with the chunk.
pub(super) type Cutter = Box<dyn FnMut(&mut Chunk, bool) -> Result<usize, ReadError> + Send>;

pub(super) struct Chunks<R> {
    text: R,
    cut: Cutter,
    /// What has been read and not yet handed out. `None` after the end or an error.
    rest: Option<Chunk>,
}

impl<R: Read> Chunks<R> {
    /// `text` must be at the start of line `first_line`.
    pub(super) fn new(text: R, first_line: u64, cut: Cutter) -> Self {
        Self { text, cut, rest: Some(Chunk { bytes: Vec::new(), first_line }) }
    }

    fn fill(&mut self, mut chunk: Chunk) -> Result<Chunk, ReadError> {
        loop {
            if chunk.bytes.len() >= ROW_BYTES_MAX {
                return Err(ReadError::RowTooLong { line: chunk.first_line });
            }
            // Doubling keeps the search for the end of a long row linear.
            let wanted = CHUNK_BYTES.max(chunk.bytes.len()).min(ROW_BYTES_MAX - chunk.bytes.len());
            chunk.bytes.reserve_exact(wanted);
            let is_last = self.text.by_ref().take(wanted as u64).read_to_end(&mut chunk.bytes)? < wanted;
            let end = (self.cut)(&mut chunk, is_last)?;
            if is_last {
                return Ok(chunk);
            }
            if end > 0 {
                self.rest = Some(Chunk { first_line: chunk.line_at(end), bytes: chunk.bytes.split_off(end) });
                return Ok(chunk);
            }
        }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<Chunk, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.rest.take().map(|rest| self.fill(rest))
    }
}

/// A line ends with LF, CR LF or CR.
pub(super) fn count_line_ends(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n')).count();
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns) as u64
}

/// The offset after the last line end. A final CR does not count, since its LF may be yet to come.
pub(super) fn after_last_line_end(bytes: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).map(|at| at + 1)
}

/// The start of the text after `skip_lines`, with at least `lines_min` lines, and how many bytes were skipped.
pub(super) fn sample(mut text: impl Read, skip_lines: u64, lines_min: u64) -> Result<(Chunk, usize), ReadError> {
    const SAMPLE_BYTES_MIN: usize = 1 << 18;
    let mut bytes = Vec::new();
    loop {
        let wanted = SAMPLE_BYTES_MIN.max(bytes.len());
        let is_whole = text.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
        if is_whole || count_line_ends(&bytes) >= skip_lines.saturating_add(lines_min) {
            let skipped = after_lines(&bytes, skip_lines).ok_or(ReadError::Empty)?;
            return Ok((Chunk { bytes: bytes.split_off(skipped), first_line: skip_lines + 1 }, skipped));
        }
        if bytes.len() >= ROW_BYTES_MAX {
            return Err(ReadError::RowTooLong { line: count_line_ends(&bytes) + 1 });
        }
    }
}

/// The offset after the first `count` lines.
pub(super) fn after_lines(bytes: &[u8], count: u64) -> Option<usize> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1)).nth(count.try_into().ok()?)
}
