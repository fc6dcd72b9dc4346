//! A file's bytes as UTF-8, in chunks of whole rows that can be parsed apart.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::ROW_BYTES_MAX;
use crate::format::Compression;
use crate::{Progress, ReadError, ReadOptions};

/// Small enough that a chunk and its cells stay in the processor's cache.
const CHUNK_BYTES: usize = 1 << 20;

/// A file that can be read several times, also by several readers at once.
pub(super) struct Input {
    file: File,
    compression: Option<Compression>,
}

impl Input {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let file = if file.metadata()?.is_file() { file } else { Self::spool(file)?.file };
        Ok(Self { file, compression: Compression::of_path(path) })
    }

    /// Copies what can be read only once to a temporary file.
    pub(super) fn spool(mut stream: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut stream, &mut file)?;
        Ok(Self { file, compression: None })
    }

    /// The uncompressed bytes, for a format that needs to seek.
    pub(super) fn into_file(self) -> io::Result<File> {
        Ok(if self.compression.is_some() { Self::spool(self.bytes(None)?)?.file } else { self.file })
    }

    fn bytes(&self, progress: Option<Progress>) -> io::Result<Box<dyn Read + Send + '_>> {
        let raw = Pass { file: &self.file, offset: 0, length: self.file.metadata()?.len(), progress };
        Ok(match self.compression {
            None => Box::new(raw),
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(raw)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::new(raw)?),
        })
    }

    pub(super) fn text(&self, options: &ReadOptions) -> io::Result<impl Read + Send + use<'_>> {
        // UTF-8 passes through undecoded, so that bad bytes are found and not replaced.
        let encoding = options.encoding.map(|encoding| encoding.0).filter(|encoding| *encoding != encoding_rs::UTF_8);
        let bytes = self.bytes(options.progress.clone())?;
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes))
    }
}

struct Pass<'a> {
    file: &'a File,
    offset: u64,
    length: u64,
    progress: Option<Progress>,
}

impl Read for Pass<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        if let Some(progress) = &self.progress {
            progress(self.offset, self.length);
        }
        Ok(count)
    }
}

pub(super) struct Chunk {
    pub(super) bytes: Vec<u8>,
    pub(super) first_line: u64,
}

impl Chunk {
    pub(super) fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_line_ends(&self.bytes[..offset])
    }

    pub(super) fn text(&self) -> Result<&str, ReadError> {
        str::from_utf8(&self.bytes).map_err(|error| ReadError::NotUtf8 { line: self.line_at(error.valid_up_to()) })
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
