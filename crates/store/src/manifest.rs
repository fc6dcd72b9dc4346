//! The manifest: the live packs, the refs, and the journal that continues from there.

use crate::disk::Folder;
use crate::pack::PackName;
use crate::{ChunkId, Decoder, Encoder, Malformed, Result};

const MAGIC: &[u8; 8] = b"COPPMANI";
const FILE: &str = "manifest";
const NEXT_FILE: &str = "manifest.next";

#[derive(Default)]
pub(crate) struct Manifest {
    pub journal_number: u64,
    pub collection_count: u64,
    pub packs: Vec<PackName>,
    pub refs: Vec<(String, ChunkId)>,
}

impl Manifest {
    pub fn read(folder: &Folder) -> Result<Self> {
        let file = folder.open(FILE, false)?;
        let bytes = file.read_from(0)?;
        Decoder::check_file_header(&bytes, MAGIC, &file.path)?;
        Self::decode(&bytes).map_err(|reason| file.damaged(reason))
    }

    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Decoder::unsealed(bytes, 0)?;
        input.take(Decoder::FILE_HEADER_BYTES)?;
        Ok(Self {
            journal_number: input.number()?,
            collection_count: input.number()?,
            packs: input.list(|input| input.fixed().map(PackName))?,
            refs: input.list(|input| Ok((input.text()?, input.id()?)))?,
        })
    }

    /// Replaces the manifest in one step, durably.
    pub fn write(&self, folder: &Folder) -> Result<()> {
        let mut out = Encoder::file(MAGIC);
        out.number(self.journal_number).number(self.collection_count);
        out.list(&self.packs, |out, pack| out.fixed(&pack.0));
        out.list(&self.refs, |out, (name, id)| out.text(name).id(*id));
        let file = folder.create(NEXT_FILE)?;
        file.write(0, &out.sealed(0))?;
        file.sync()?;
        folder.rename(NEXT_FILE, FILE)
    }
}
