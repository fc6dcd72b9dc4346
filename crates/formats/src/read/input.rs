//! The files that a path names, and their bytes.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Cancellation, Compression, Encoding, FileType, Format, Progress, ReadError, ReadOptions};

/// Enough for the mark of any format.
const START_BYTES: u64 = 16;

/// The file of this name, or else those that it matches as a pattern with `*`, `**`, `?` or `[...]`, in order of name.
pub fn matching_files(pattern: &Path) -> Result<Vec<PathBuf>, ReadError> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let is_pattern = |text: &&str| text.contains(['*', '?', '[']) && !pattern.exists();
    let Some(Ok(matches)) = pattern.to_str().filter(is_pattern).map(|text| glob::glob_with(text, options)) else {
        return Ok(vec![pattern.to_owned()]);
    };
    let mut paths = matches.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    paths.retain(|path| !path.is_dir());
    paths.sort();
    if paths.is_empty() { Err(ReadError::NoMatch) } else { Ok(paths) }
}

/// A file that can be read several times, also by several readers at once.
#[derive(Clone)]
pub(super) struct Input {
    stored: Stored,
    compression: Option<Compression>,
    pub progress: Option<Progress>,
    cancellation: Option<Cancellation>,
}

#[derive(Clone)]
enum Stored {
    /// Opened for each pass, since a pattern may match more files than a process can hold open.
    At(PathBuf, Version),
    Open(Arc<File>),
}

/// What changes when a file is written or replaced.
type Version = (u64, u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Input {
    /// Gives its format too.
    pub fn open(path: &Path, options: &ReadOptions) -> Result<(Self, Format), ReadError> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        let stored = if metadata.is_file() { Stored::At(path.to_owned(), version(&metadata)) } else { spool(file)? };
        Self::new(stored, FileType::of_path(path), options)
    }

    pub fn of_stream(stream: impl Read, options: &ReadOptions) -> Result<(Self, Format), ReadError> {
        Self::new(spool(stream)?, None, options)
    }

    fn new(stored: Stored, named: Option<FileType>, options: &ReadOptions) -> Result<(Self, Format), ReadError> {
        let mut input = Self { stored, compression: None, progress: None, cancellation: options.cancellation.clone() };
        // A Native file starts with counts, which can look like any mark.
        if named != Some(Format::Native.into()) {
            input.compression = Compression::of_start(&input.start()?);
        }
        let (start, given) = (input.start()?, options.file_type.or(named).map(|file_type| file_type.format));
        match (Format::unreadable_kind(&start), given.unwrap_or_else(|| Format::of_start(&start))) {
            (Some(kind), _) => Err(ReadError::UnreadableKind(kind)),
            (None, format) => Ok((input, format)),
        }
    }

    fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes()?.take(START_BYTES).read_to_end(&mut start).map(|_| start)
    }

    /// For a format that does not read the file from end to end.
    pub fn report_progress(&self, done: u64, total: u64) {
        self.progress.iter().for_each(|progress| progress(done, total));
    }

    /// A file of other bytes that stands for this one.
    pub fn replaced_by(&self, file: File) -> Self {
        Self { stored: Stored::Open(file.into()), compression: None, ..self.clone() }
    }

    /// For a format that needs to seek.
    pub fn uncompressed(self) -> io::Result<Self> {
        match self.compression {
            Some(_) => Ok(Self { stored: spool(self.bytes()?)?, compression: None, ..self }),
            None => Ok(self),
        }
    }

    /// The bytes as they are stored.
    pub fn cursor(&self) -> io::Result<Cursor> {
        let file = match &self.stored {
            Stored::Open(file) => file.clone(),
            Stored::At(path, expected) => {
                let file = File::open(path)?;
                if version(&file.metadata()?) != *expected {
                    return Err(io::Error::other("the file changed while it was being read"));
                }
                file.into()
            }
        };
        Ok(Cursor { length: file.metadata()?.len(), file, offset: 0, cancellation: self.cancellation.clone() })
    }

    pub fn bytes(&self) -> io::Result<Box<dyn Read + Send>> {
        let stored = Watched(self.cursor()?, self.progress.clone());
        match self.compression {
            Some(compression) => compression.decoder(stored),
            None => Ok(Box::new(stored)),
        }
    }

    pub fn text(&self, encoding: Option<Encoding>) -> io::Result<impl Read + Send + use<>> {
        // UTF-8 passes through undecoded, so that bad bytes are found and not replaced.
        let encoding = encoding.map(|encoding| encoding.0).filter(|encoding| *encoding != encoding_rs::UTF_8);
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.bytes()?))
    }
}

/// Copies what can be read only once to a temporary file.
fn spool(mut stream: impl Read) -> io::Result<Stored> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    Ok(Stored::Open(file.into()))
}

/// Reads at its own offset: clones of a `File` share one, and threads would move it under each other.
#[derive(Clone)]
pub(super) struct Cursor {
    file: Arc<File>,
    pub length: u64,
    offset: u64,
    cancellation: Option<Cancellation>,
}

impl Cursor {
    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }

    /// Fails before it allocates, if the file does not have so many.
    pub fn bytes_at(&self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        if offset.saturating_add(count as u64) > self.length {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short"));
        }
        let mut bytes = vec![0; count];
        self.at(offset).read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancellation.as_ref().is_some_and(|is_cancelled| is_cancelled()) {
            return Err(io::Error::other("the reading was interrupted"));
        }
        self.file.read_at(buffer, self.offset).inspect(|count| self.offset += *count as u64)
    }
}

impl io::Seek for Cursor {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let offset = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(step) => self.length.checked_add_signed(step),
            io::SeekFrom::Current(step) => self.offset.checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

struct Watched(Cursor, Option<Progress>);

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(cursor, progress) = self;
        cursor.read(buffer).inspect(|_| progress.iter().for_each(|progress| progress(cursor.offset, cursor.length)))
    }
}
