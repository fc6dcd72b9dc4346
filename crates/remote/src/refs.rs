//! The `refs` file: the one file of a remote that changes.

use std::collections::BTreeMap;

use coppice_store::{ChunkId, Decoder, Encoder, Malformed};

use crate::files::Kind;
use crate::{Error, RemoteFile, Result};

pub(crate) const FILE: &str = "refs";
pub(crate) const BYTES_MAX: u64 = 64 << 20;
const MAGIC: &[u8; 8] = b"COPPREFS";

/// What a remote has at one moment.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Listing {
    /// The branch that a clone starts on, if it is still there.
    pub default_branch: String,
    pub refs: BTreeMap<String, RemoteRef>,
    /// Oldest first. Together they list every chunk.
    pub indexes: Vec<RemoteFile>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RemoteRef {
    pub chunk: ChunkId,
    /// The commit that `chunk` is or names, so that a reader can judge a tag before fetching it.
    pub commit: ChunkId,
}

impl Listing {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::file(MAGIC);
        out.text(&self.default_branch).list(&self.indexes, |out, index| index.put(out));
        out.list(&self.refs, |out, (name, RemoteRef { chunk, commit })| {
            out.text(name).id(*chunk).optional((commit != chunk).then_some(*commit), Encoder::id)
        });
        out.sealed(0)
    }

    /// Errors name `url`.
    pub(crate) fn decode(bytes: &[u8], url: &str) -> Result<Self> {
        Decoder::check_file_header(bytes, MAGIC, url)?;
        Self::decode_fields(bytes).map_err(|reason| Error::damaged(url, reason))
    }

    fn decode_fields(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder::unsealed(bytes, 0)?;
        input.take(Decoder::FILE_HEADER_BYTES)?;
        let (default_branch, indexes) = (input.text()?, input.list(RemoteFile::read)?);
        if indexes.iter().any(|index| index.kind != Kind::Index) {
            return Err(Malformed("it lists a file that is no index"));
        }
        let refs = input.list(|input| {
            let (name, chunk) = (input.text()?, input.id()?);
            Ok((name, RemoteRef { chunk, commit: input.optional(Decoder::id)?.unwrap_or(chunk) }))
        })?;
        Ok(Self { default_branch, indexes, refs: refs.into_iter().collect() })
    }
}
