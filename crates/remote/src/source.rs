//! A remote as a place to find chunks in.

use coppice_store::ChunkId;

use crate::index::Entry;
use crate::link::Request;
use crate::{Index, Link, Result};

#[derive(Clone)]
pub struct Source {
    pub link: Link,
    /// Oldest first.
    pub indexes: Vec<Index>,
}

impl Source {
    pub fn has(&self, id: ChunkId) -> Result<bool> {
        self.find(id).map(|entry| entry.is_some())
    }

    /// Whether it has every chunk of an index. It does when that index was merged into another.
    pub fn covers(&self, index: &Index) -> Result<bool> {
        if self.indexes.iter().any(|own| own.file() == index.file()) {
            return Ok(true);
        }
        index.entries()?.iter().try_fold(true, |has_all, entry| Ok(has_all && self.has(entry.id)?))
    }

    pub(crate) fn find(&self, id: ChunkId) -> Result<Option<Entry>> {
        self.indexes.iter().rev().find_map(|index| index.find(id).transpose()).transpose()
    }
}

/// The number of the first source that has the chunk, and where.
pub(crate) fn find_among(sources: &[Source], id: ChunkId) -> Result<Option<(usize, Entry)>> {
    let find = |(number, source): (usize, &Source)| Ok(source.find(id)?.map(|entry| (number, entry)));
    sources.iter().enumerate().find_map(|source| find(source).transpose()).transpose()
}

/// Sorts what `find_among` found into requests, each with the link to send it on.
pub(crate) fn plan_among<'a>(sources: &'a [Source], found: &[(usize, Entry)]) -> Vec<(&'a Link, Request)> {
    let of_source = |(number, source): (usize, &'a Source)| {
        let entries = found.iter().filter(|(holder, _)| *holder == number).map(|(_, entry)| *entry);
        Request::plan(entries.collect()).into_iter().map(|request| (&source.link, request))
    };
    sources.iter().enumerate().flat_map(of_source).collect()
}
