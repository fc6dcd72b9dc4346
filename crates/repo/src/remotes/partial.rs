//! Shallow and lazy clones. Both leave chunks at their remotes, and read those when they are wanted.

use coppice_remote::{CACHE_BYTES_MIN, FilePart, Watch, parts_needed};
use coppice_store::{Chunk, ChunkId, Node};

use super::fetch::Extent;
use crate::format::{kind, refs};
use crate::{Commit, Draft, Error, Repository, Result, Root, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partial {
    /// A fetch leaves the pages.
    pub is_lazy: bool,
    /// A fetch leaves the parents of commits no higher than this. Zero unless the clone is shallow.
    pub floor_height: u64,
    pub cache_bytes: u64,
}

impl Partial {
    pub const DEFAULT_CACHE_BYTES: u64 = 1 << 30;

    pub(super) fn load(chunk: &Chunk) -> Result<Self> {
        Ok(chunk.decode(kind::PARTIAL, |input, _| {
            Ok(Self { is_lazy: input.flag()?, floor_height: input.number()?, cache_bytes: input.number()? })
        })?)
    }

    pub fn is_shallow(&self) -> bool {
        self.floor_height > 0
    }
}

impl Snapshot {
    /// `None` if the repository holds all of its data.
    pub fn partial(&self) -> Result<Option<Partial>> {
        self.state.chunk(refs::PARTIAL, "").map(Partial::load).transpose()
    }
}

impl Draft {
    pub(super) fn set_partial(&mut self, partial: Partial) -> Result<()> {
        if partial.cache_bytes < CACHE_BYTES_MIN {
            return Err(Error::CacheTooSmall);
        }
        let mut node = Node::new(kind::PARTIAL);
        node.head.flag(partial.is_lazy).number(partial.floor_height).number(partial.cache_bytes);
        self.move_ref(refs::PARTIAL, "", Some(&node.put(&self.writer)?));
        Ok(())
    }
}

/// The commit's chunks of the tables named, or of all.
fn tables_of(commit: &Commit, names: &[String]) -> Result<Vec<Chunk>> {
    let (root, uncompacted) = (commit.root()?, commit.uncompacted_root()?);
    if let Some(unknown) = names.iter().find(|name| !root.tables.contains_key(*name)) {
        return Err(Error::UnknownTable(unknown.clone()));
    }
    let chunks_in = |root: &Root| {
        let wanted = root.tables.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
        wanted.filter_map(|(_, slot)| slot.chunk().cloned()).collect::<Vec<_>>()
    };
    Ok([chunks_in(&root), chunks_in(&uncompacted)].concat())
}

impl Repository {
    /// Takes effect in the processes that open the repository from now on.
    pub fn set_cache_bytes(&self, cache_bytes: u64) -> Result<()> {
        self.write_refs(|draft| {
            draft.set_partial(Partial { cache_bytes, ..draft.partial()?.ok_or(Error::NotPartial)? })
        })
    }

    /// Copies a revision's tables, or those named, into the repository, so that they can be read offline.
    pub fn prefetch(&self, branch: &str, revision: &str, tables: &[String], watch: Watch) -> Result<()> {
        let commit = self.snapshot(branch)?.commit_at(revision)?;
        let wanted = tables_of(&commit, tables)?;
        let mut left_out = |chunk: &Chunk| {
            let children = if chunk.is_kind(kind::ROOT)? { chunk.children()? } else { Vec::new() };
            let other_tables = children.iter().filter(|table| !wanted.contains(table)).map(Chunk::id);
            Ok(if chunk == commit.chunk() { commit.parent_ids().collect() } else { other_tables.collect() })
        };
        self.complete(&[commit.id()], &mut left_out, watch)
    }

    /// Copies all that the repository refers to, its whole history included.
    pub fn prefetch_all(&self, watch: Watch) -> Result<()> {
        let roots: Vec<_> = self.latest()?.refs.values().map(|reference| reference.chunk.id()).collect();
        self.complete(&roots, &mut |_| Ok(Vec::new()), watch)
    }

    fn complete(
        &self,
        roots: &[ChunkId],
        left_out: &mut dyn FnMut(&Chunk) -> coppice_store::Result<Vec<ChunkId>>,
        watch: Watch,
    ) -> Result<()> {
        let state = self.latest()?;
        if !state.chunks.has_lender() {
            return Ok(());
        }
        let extent = Extent { takes_pages: true, is_thorough: true };
        self.download(&self.borrowing().sources(&state.refs)?, roots, extent, left_out, watch).map(drop)
    }

    /// What a lazy clone of the default remote asks it for, to read a revision's tables or those named.
    pub fn remote_parts(&self, revision: &str, tables: &[String]) -> Result<Vec<FilePart>> {
        let snapshot = self.snapshot(&self.checked_out_branch()?)?;
        let remote = snapshot.remote_or_default(None)?;
        let source = remote.source(self.borrowing().link(&remote.address))?;
        Ok(parts_needed(&source, tables_of(&snapshot.commit_at(revision)?, tables)?)?)
    }
}
