//! Tags: fixed names for commits.

use coppice_store::{Chunk, Node};

use crate::format::{kind, refs};
use crate::revision::check_name;
use crate::snapshot::named;
use crate::{Commit, Draft, Error, Identity, Result, Signature, Snapshot};

pub struct Tag {
    pub name: String,
    pub commit: Commit,
    pub tagger: Signature,
    pub message: String,
}

impl Tag {
    pub(crate) fn load(name: &str, chunk: &Chunk) -> Result<Self> {
        let (commit, tagger, message) =
            chunk.decode(kind::TAG, |input, children| Ok((children.one()?, Signature::read(input)?, input.text()?)))?;
        Ok(Self { name: name.to_owned(), commit: Commit::load(&commit)?, tagger, message })
    }
}

impl Snapshot {
    pub fn tags(&self) -> Result<Vec<Tag>> {
        named(&self.state.refs, refs::TAGS).map(|(name, reference)| Tag::load(name, &reference.chunk)).collect()
    }
}

impl Draft {
    pub fn create_tag(&mut self, name: &str, revision: &str, tagger: &Identity, message: &str) -> Result<()> {
        check_name(name)?;
        if self.state.chunk(refs::TAGS, name).is_some() {
            return Err(Error::TagExists(name.to_owned()));
        }
        let mut node = Node::new(kind::TAG);
        tagger.now().put(node.child(self.commit_at(revision)?.chunk())).text(message);
        self.set_ref(refs::TAGS, name, Some(&node.put(&self.writer)?));
        Ok(())
    }

    pub fn delete_tag(&mut self, name: &str) -> Result<()> {
        self.state.chunk(refs::TAGS, name).ok_or_else(|| Error::UnknownTag(name.to_owned()))?;
        self.set_ref(refs::TAGS, name, None);
        Ok(())
    }
}
