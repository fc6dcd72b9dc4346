//! A commit: a root, its parents, and who made it when and why.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use coppice_store::{Chunk, ChunkId, ChunkWriter, Decoder, Encoder, Malformed, Node};

use crate::format::kind;
use crate::{Result, Root};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    /// Reads `Name <email>`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, email) = text.trim().strip_suffix('>')?.split_once('<')?;
        Some(Self { name: name.trim().to_owned(), email: email.trim().to_owned() })
            .filter(|identity| !identity.name.is_empty())
    }

    pub fn now(&self) -> Signature {
        Signature { name: self.name.clone(), email: self.email.clone(), micros: now_micros() }
    }
}

pub(crate) fn now_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as i64)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    pub email: String,
    /// Since 1970, in UTC.
    pub micros: i64,
}

impl Signature {
    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), email: self.email.clone() }
    }

    pub(crate) fn put<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        out.text(&self.name).text(&self.email).signed(self.micros)
    }

    pub(crate) fn read(input: &mut Decoder) -> Result<Self, Malformed> {
        Ok(Self { name: input.text()?, email: input.text()?, micros: input.signed()? })
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Commit(Arc<Fields>);

struct Fields {
    chunk: Chunk,
    parents: Vec<Chunk>,
    root: Chunk,
    uncompacted_root: Option<Chunk>,
    height: u64,
    author: Signature,
    committer: Signature,
    message: String,
}

pub(crate) struct NewCommit<'a> {
    pub parents: Vec<Commit>,
    pub author: Signature,
    pub committer: Signature,
    pub message: &'a str,
}

impl Commit {
    pub(crate) fn write(
        new: NewCommit,
        root: &Chunk,
        uncompacted_root: Option<&Chunk>,
        writer: &ChunkWriter,
    ) -> Result<Self> {
        let mut node = Node::new(kind::COMMIT);
        node.child(root);
        node.children(uncompacted_root);
        node.children(new.parents.iter().map(Self::chunk))
            .number(new.parents.iter().map(Self::height).max().unwrap_or(0) + 1);
        new.committer.put(new.author.put(&mut node.head)).text(new.message);
        Self::load(&node.put(writer)?)
    }

    pub(crate) fn load(chunk: &Chunk) -> Result<Self> {
        Ok(Self::decode(chunk)?)
    }

    pub(crate) fn decode(chunk: &Chunk) -> coppice_store::Result<Self> {
        Ok(Self(Arc::new(chunk.decode(kind::COMMIT, |input, children| {
            Ok(Fields {
                chunk: chunk.clone(),
                root: children.one()?,
                uncompacted_root: children.counted(input)?.pop(),
                parents: children.counted(input)?,
                height: input.number()?,
                author: Signature::read(input)?,
                committer: Signature::read(input)?,
                message: input.text()?,
            })
        })?)))
    }

    pub(crate) fn chunk(&self) -> &Chunk {
        &self.0.chunk
    }

    pub fn id(&self) -> ChunkId {
        self.0.chunk.id()
    }

    pub fn parent_ids(&self) -> impl ExactSizeIterator<Item = ChunkId> {
        self.0.parents.iter().map(Chunk::id)
    }

    pub fn parent(&self, index: usize) -> Result<Option<Self>> {
        self.0.parents.get(index).map(Self::load).transpose()
    }

    pub fn parents(&self) -> Result<Vec<Self>> {
        self.0.parents.iter().map(Self::load).collect()
    }

    /// Leaves out those that a shallow clone has left at its remote, unless this commit is such a one too.
    pub(crate) fn parents_at_hand(&self) -> Result<Vec<Self>> {
        let mut parents = Vec::new();
        for parent in &self.0.parents {
            if !parent.is_borrowed()? || self.0.chunk.is_borrowed()? {
                parents.push(Self::load(parent)?);
            }
        }
        Ok(parents)
    }

    pub(crate) fn first_parent_at_hand(&self) -> Result<Option<Self>> {
        Ok(self.parents_at_hand()?.into_iter().next().filter(|parent| Some(parent.id()) == self.parent_ids().next()))
    }

    pub fn root(&self) -> Result<Root> {
        Root::load(&self.0.root)
    }

    /// The same contents as `root`, as they were stored before this commit compacted them. They differ on disk
    /// from the first parent's by just the change, so this is the root to compare with that parent's.
    pub fn uncompacted_root(&self) -> Result<Root> {
        Root::load(self.0.uncompacted_root.as_ref().unwrap_or(&self.0.root))
    }

    pub(crate) fn has_compacted(&self) -> bool {
        self.0.uncompacted_root.is_some()
    }

    /// One more than its highest parent's; 1 for the first commit.
    pub fn height(&self) -> u64 {
        self.0.height
    }

    pub fn author(&self) -> &Signature {
        &self.0.author
    }

    pub fn committer(&self) -> &Signature {
        &self.0.committer
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Commit {}

impl std::fmt::Debug for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id().fmt(f)
    }
}
