//! The reflog: where each branch and tag has pointed. What it reaches survives garbage collection.

use coppice_store::{Chunk, ChunkWriter, Node};

use crate::commit::now_micros;
use crate::format::{kind, refs};
use crate::{Commit, Draft, Result, Snapshot, Tag};

pub struct ReflogEntry {
    /// `refs/heads/...` or `refs/tags/...`.
    pub reference: String,
    pub micros: i64,
    pub commit: Commit,
}

impl ReflogEntry {
    fn put(&self, previous: Option<&Chunk>, writer: &ChunkWriter) -> Result<Chunk> {
        let mut node = Node::new(kind::REFLOG);
        node.child(self.commit.chunk()).text(&self.reference).signed(self.micros);
        node.children(previous);
        Ok(node.put(writer)?)
    }
}

impl Snapshot {
    /// Newest first.
    pub fn reflog(&self) -> Result<Vec<ReflogEntry>> {
        let (mut entries, mut next) = (Vec::new(), self.state.chunk(refs::REFLOG, "").cloned());
        while let Some(chunk) = next {
            let (commit, reference, micros);
            (commit, reference, micros, next) = chunk.decode(kind::REFLOG, |input, children| {
                Ok((children.one()?, input.text()?, input.signed()?, children.counted(input)?.pop()))
            })?;
            entries.push(ReflogEntry { reference, micros, commit: Commit::load(&commit)? });
        }
        Ok(entries)
    }
}

/// Adds an entry for each branch and tag that the draft sets.
pub(crate) fn record(draft: &mut Draft) -> Result<()> {
    for reference in draft.changed_refs.clone() {
        let commit =
            match draft.state.chunk(&reference, "").filter(|chunk| draft.base.chunk(&reference, "") != Some(chunk)) {
                Some(chunk) if reference.starts_with(refs::HEADS) => Commit::load(chunk)?,
                Some(chunk) if reference.starts_with(refs::TAGS) => Tag::load(&reference, chunk)?.commit,
                _ => continue,
            };
        let entry = ReflogEntry { reference, micros: now_micros(), commit };
        let chunk = entry.put(draft.state.chunk(refs::REFLOG, ""), &draft.writer)?;
        draft.set_ref(refs::REFLOG, "", Some(&chunk));
    }
    Ok(())
}

pub(crate) fn expire(draft: &mut Draft, age: std::time::Duration) -> Result<()> {
    let oldest_micros = now_micros().saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX));
    let entries = draft.reflog()?;
    if entries.iter().any(|entry| entry.micros <= oldest_micros) {
        let mut kept = entries.iter().rev().filter(|entry| entry.micros > oldest_micros);
        let newest = kept.try_fold(None, |previous, entry| entry.put(previous.as_ref(), &draft.writer).map(Some))?;
        draft.set_ref(refs::REFLOG, "", newest.as_ref());
    }
    Ok(())
}
