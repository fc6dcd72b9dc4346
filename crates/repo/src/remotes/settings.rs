//! The remotes that a repository knows.

use coppice_remote::{Address, Index, Link, RemoteFile, Source};
use coppice_store::{Chunk, Decoder, Encoder, Malformed, Node, Refs};

use crate::format::{kind, refs};
use crate::revision::check_name;
use crate::snapshot::named;
use crate::{Draft, Error, Repository, Result, Snapshot};

#[derive(Clone)]
pub struct Remote {
    pub name: String,
    pub address: Address,
    /// The branches that a plain fetch takes; all of them if this is empty.
    pub branches: Vec<String>,
    /// The remote's indexes when it was last seen. In a partial clone they are also its promise.
    indexes: Vec<(RemoteFile, Chunk)>,
}

impl Remote {
    pub const DEFAULT_NAME: &str = "origin";

    pub(super) fn new(name: &str, address: Address) -> Result<Self> {
        if check_name(name).is_err() || name.contains('/') {
            return Err(Error::InvalidRemoteName);
        }
        Ok(Self { name: name.to_owned(), address, branches: Vec::new(), indexes: Vec::new() })
    }

    fn load(name: &str, chunk: &Chunk) -> Result<Self> {
        Ok(chunk.decode(kind::REMOTE, |input, children| {
            Ok(Self {
                name: name.to_owned(),
                address: Address::parse(&input.text()?).map_err(|_| Malformed("a remote's address is wrong"))?,
                branches: input.list(Decoder::text)?,
                indexes: input.list(|input| Ok((RemoteFile::read(input)?, children.one()?)))?,
            })
        })?)
    }

    /// The default one first.
    pub(super) fn all(refs: &Refs) -> Result<Vec<Self>> {
        let load = |(name, reference): (&str, &coppice_store::Ref)| Self::load(name, &reference.chunk);
        let mut remotes = named(refs, refs::REMOTES).map(load).collect::<Result<Vec<_>>>()?;
        remotes.sort_by_key(|remote| remote.name != Self::DEFAULT_NAME);
        Ok(remotes)
    }

    /// As it was last seen.
    pub(super) fn source(&self, link: Link) -> Result<Source> {
        let indexes = self.indexes.iter().map(|(file, chunk)| Index::load(*file, chunk));
        Ok(Source { link, indexes: indexes.collect::<Result<_, _>>()? })
    }

    /// Whether a plain fetch takes this branch.
    pub(super) fn takes(&self, branch: &str) -> bool {
        self.branches.is_empty() || self.branches.iter().any(|taken| taken == branch)
    }

    /// The name here of one of its branches.
    pub(super) fn tracking_name(&self, branch: &str) -> String {
        format!("{}/{branch}", self.name)
    }
}

impl Snapshot {
    pub fn remotes(&self) -> Result<Vec<Remote>> {
        Remote::all(&self.state.refs)
    }

    pub fn remote(&self, name: &str) -> Result<Remote> {
        Remote::load(name, self.state.chunk(refs::REMOTES, name).ok_or_else(|| Error::unknown_remote(name))?)
    }

    /// The default is the remote that this branch tracks, or else `origin`, or else the only one.
    pub fn remote_or_default(&self, name: Option<&str>) -> Result<Remote> {
        let upstream = self.upstream(&self.branch)?.map(|upstream| upstream.remote);
        match (name.or(upstream.as_deref()), self.remotes()?.as_slice()) {
            (None, [only]) => Ok(only.clone()),
            (name, _) => self.remote(name.unwrap_or(Remote::DEFAULT_NAME)),
        }
    }
}

impl Draft {
    pub(super) fn set_remote(&mut self, remote: &Remote) -> Result<()> {
        let mut node = Node::new(kind::REMOTE);
        node.head.text(&remote.address.to_string()).list(remote.branches.iter().map(String::as_str), Encoder::text);
        node.head.size(remote.indexes.len());
        remote.indexes.iter().for_each(|(file, chunk)| _ = file.put(node.child(chunk)));
        self.move_ref(refs::REMOTES, &remote.name, Some(&node.put(&self.writer)?));
        Ok(())
    }

    /// Records the indexes that a remote has now.
    pub(super) fn note_indexes(&mut self, name: &str, seen: &Source) -> Result<()> {
        let mut remote = self.remote(name)?;
        let mut indexes = Vec::new();
        // A promise is never taken back, even if the remote was replaced or another process has seen it later.
        if self.partial()?.is_some() {
            for old in remote.source(seen.link.clone())?.indexes {
                indexes.extend((!seen.covers(&old)?).then_some(old));
            }
        }
        remote.indexes =
            indexes.iter().chain(&seen.indexes).map(|index| (index.file(), index.chunk().clone())).collect();
        self.set_remote(&remote)
    }

    /// As `set_ref`, but writes nothing if the ref is there already.
    pub(crate) fn move_ref(&mut self, prefix: &str, name: &str, chunk: Option<&Chunk>) {
        if self.state.chunk(prefix, name) != chunk {
            self.set_ref(prefix, name, chunk);
        }
    }
}

impl Repository {
    /// Touches no file or network but the repository's own.
    pub fn add_remote(&self, name: &str, url: &str) -> Result<()> {
        let remote = Remote::new(name, Address::parse(url)?)?;
        self.write_refs(|draft| match draft.state.chunk(refs::REMOTES, name) {
            Some(_) => Err(Error::RemoteExists(name.to_owned())),
            None => draft.set_remote(&remote),
        })
    }

    /// For a remote that has moved, or to read it through a mirror or an edge node.
    pub fn set_remote_url(&self, name: &str, url: &str) -> Result<()> {
        let address = Address::parse(url)?;
        self.write_refs(|draft| draft.set_remote(&Remote { address, ..draft.remote(name)? }))
    }

    /// Also removes its tracking branches. A partial clone keeps a remote that it cannot do without.
    pub fn remove_remote(&self, name: &str) -> Result<()> {
        self.exclusively(|| {
            let borrowed = self.borrowed_without(&format!("{}{name}/", refs::TRACKING))?;
            self.write_refs(|draft| {
                let prefix = draft.remote(name)?.tracking_name("");
                draft.set_ref(refs::REMOTES, name, None);
                let others = self.borrowing().sources(&draft.state.refs)?;
                for id in borrowed {
                    if !others.iter().try_fold(false, |is_kept, other| Ok::<_, Error>(is_kept || other.has(id)?))? {
                        return Err(Error::RemoteNeeded(name.to_owned()));
                    }
                }
                for branch in draft.tracking_names().into_iter().filter(|branch| branch.starts_with(&prefix)) {
                    draft.set_ref(refs::TRACKING, &branch, None);
                }
                for branch in draft.branches()? {
                    if draft.upstream(&branch.name)?.is_some_and(|upstream| upstream.remote == name) {
                        draft.set_upstream(&branch.name, None)?;
                    }
                }
                Ok(())
            })
        })?
    }
}
